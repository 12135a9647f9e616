"""`olps-gym study`: a walk-forward comparison, fit to publish."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
import typer

from olps_cli import flags
from olps_cli.terminal import complain, inform, progress_bar
from olps_gym import InputError, Market, load_market
from olps_gym.markets.summary import describe

if TYPE_CHECKING:
    from olps_gym.studies import Study
    from olps_gym.studies.settings import MarketSettings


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
    reading: flags.ReadingFlags,
) -> None:
    """Run every market × agent × cost × seed × fold × offset, and write the report."""
    from olps_gym.studies.plan import plan
    from olps_gym.studies.runner import run_plan
    from olps_gym.studies.settings import read_study, study_file

    settings = read_study(name)
    if data:
        settings = _on_own_prices(settings, load_market(flags.source_of(data), **reading.options()))
    elif reading.options():
        raise InputError("reading flags go with --data; in a TOML file they go under markets.read")
    sources: list[Market] = []
    cells = plan(settings, study_file(name).parent, sources.append)
    for lines in dict.fromkeys(tuple(describe(market)) for market in sources):
        for line in lines:
            inform(line)

    with progress_bar() as bar:
        task = bar.add_task("Cells")

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, description=f"{done} of {total} cells")

        outcome = run_plan(settings, cells, out, jobs, scheduler, advance)

    from olps_cli.ranking import print_ranking

    for contest in outcome.contests:
        print_ranking(contest)
    for failure in outcome.failures:
        complain(f"Failed: {failure}")
    inform(f"Saved {out / 'report.html'}, with results.csv and the tables beside it.")
    if outcome.failures:
        raise typer.Exit(1)


def _on_own_prices(settings: "Study", market: Market) -> "Study":
    """Swap the source, and leave out the parts whose dates the prices do not cover."""
    if len({str(each.source) for each in settings.markets}) > 1:
        raise InputError(f"--data replaces one source, but {settings.name} has several")
    kept = []
    for each in settings.markets:
        if _covers(market, each, (each.walk_forward or settings.walk_forward).test_from):
            title = each.name and f"{market.name}: {each.name}"
            kept.append(each.model_copy(update={"source": market, "read": {}, "name": title}))
        else:
            inform(f"Left out {each.name or each.source}: {market} does not cover its dates.")
    if not kept:
        raise InputError(f"{market} covers none of the dates of {settings.name}")
    return settings.model_copy(update={"markets": kept})


def _covers(market: Market, part: "MarketSettings", test_from: Any) -> bool:
    dates = [str(day) for day in (test_from, part.until) if not isinstance(day, int | float | None)]
    if not dates or not market.dated:
        return not dates
    return all(market.dates[0] <= pd.Timestamp(day) <= market.dates[-1] for day in dates)
