"""`olps-gym study`: a walk-forward comparison, fit to publish."""

from pathlib import Path
from typing import Annotated

import typer
from rich.progress import TaskID

from olps_cli import flags
from olps_cli.terminal import inform, print_ranking, progress_bar, say
from olps_gym import InputError, load_market
from olps_gym.reports.escaping import one_line


@flags.grouped
def study(
    name: Annotated[str, typer.Argument(help="smoke, sectors, classic, or a TOML file.")],
    *,
    out: Annotated[Path, typer.Option(help="The study's folder. Run again to resume.")],
    data: Annotated[
        list[str] | None,
        typer.Option(help="Your own prices, in place of the study's one source; may be repeated."),
    ] = None,
    jobs: Annotated[int | None, typer.Option(help="Worker processes; one for each core.")] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    reading: flags.Given,
) -> None:
    """Run every market × agent × cost × seed × fold × offset, and write the report."""
    from olps_gym.studies import run_study  # slow to import

    if reading and not data:
        raise InputError("reading flags go with --data; in a TOML file they go under markets.read")
    prices = load_market(flags.source_of(data), **reading) if data else None
    with progress_bar() as bar:
        task, shown = bar.add_task("Cells"), dict[str, TaskID]()

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, description=f"{done} of {total} cells")

        def show(cells: list[str]) -> None:
            for cell in shown.keys() - cells:
                bar.remove_task(shown.pop(cell))
            for cell in [cell for cell in cells if cell not in shown]:
                shown[cell] = bar.add_task(one_line(cell), total=None)
                if not bar.console.is_terminal:  # a log shows no bars
                    inform(f"Running {cell}")

        outcome = run_study(
            name,
            out,
            prices=prices,
            jobs=jobs,
            scheduler=scheduler,
            progress=advance,
            running=show,
            inform=inform,
        )
        show([])
    for ranking in outcome.contests:
        print_ranking(ranking)
    if len(outcome.contests) > 1:
        say()
        say(outcome.verdict, "bold")
    inform(f"Saved {out / 'report.html'}, with results.csv and the tables beside it.")
    if outcome.failures:
        raise typer.Exit(1)
