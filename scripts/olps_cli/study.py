"""`olps-gym study`: a walk-forward comparison, fit to publish."""

from pathlib import Path
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import cell_progress, inform, print_ranking, say
from olps_gym import InputError, load_market


@flags.grouped
def study(
    name: Annotated[str, typer.Argument(help="smoke, sectors, classic, or a TOML file.")],
    *,
    out: Annotated[Path, typer.Option(help="The study's folder. Run again to resume.")],
    data: Annotated[
        list[str] | None,
        typer.Option(help="Your own prices, in place of the study's one source; may be repeated."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="How many worker processes. By default one for each core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
    reading: flags.Given,
) -> None:
    """Run every market × agent × cost × seed × fold × offset, and write the report."""
    from olps_gym.studies import run_study  # slow to import

    if reading and not data:
        raise InputError(
            "the flags for reading prices need --data; in a TOML file, put them under markets.read"
        )
    prices = load_market(flags.source_of(data), **reading) if data else None
    with cell_progress() as (advance, show):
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
    for ranking in outcome.contests:
        print_ranking(ranking)
    if len(outcome.contests) > 1:
        say()
        say(outcome.verdict, "bold")
    inform(f"Saved {out / 'report.html'}, with results.csv, main_table.tex and more beside it.")
    if outcome.failures:
        raise typer.Exit(1)
