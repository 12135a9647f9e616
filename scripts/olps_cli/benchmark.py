"""`olps-gym benchmark`: train on the early rows, and rank every agent on the later ones."""

import time
from pathlib import Path
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import complain, inform, print_json
from olps_gym import InputError, checks
from olps_gym.accounting.terms import Terms

DEFAULT_AGENTS = (
    "ppo,pamr,corn,bandit,panic-seller,performance-chaser,dip-buyer,equal-weight,buy-and-hold"
)


@flags.grouped
def benchmark(
    data: flags.Data = None,
    *,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            help="Names, module:Class or saved agents' folders, separated by commas. "
            f"By default {DEFAULT_AGENTS.replace(',', ', ')}."
        ),
    ] = None,
    rebalance: flags.Rebalance = None,
    test_from: Annotated[
        str | None,
        typer.Option(
            help="The first period tested, as a date or a row. By default the last third."
        ),
    ] = None,
    seeds: Annotated[int, typer.Option(help="How many seeds each learned agent trains with.")] = 1,
    out: Annotated[
        Path | None, typer.Option(help="Where to save the page and ledgers; a new folder in runs/.")
    ] = None,
    json: flags.Json = False,
    in_sample: Annotated[
        bool, typer.Option("--in-sample", help="Allow testing a saved agent on its training dates.")
    ] = False,
    terms: flags.TermFlags,
    reading: flags.ReadingFlags,
) -> None:
    """Rank agents on the same periods, under the same floor and costs."""
    from olps_cli import arena, ranking  # the statistics are slow to import

    entrants = arena.entrants(flags.split(agents or [DEFAULT_AGENTS]))
    checks.whole("--seeds", seeds, 1)
    market = flags.read_market(data, reading, rebalance)
    agreed = Terms.on(market, **terms.options())
    start = 2 * len(market) // 3
    if test_from is not None:
        start = flags.position(market, "--test-from", test_from)
    arena.check_split(entrants, market, start, in_sample)
    if out is not None and (out / "manifest.json").exists():
        raise InputError(
            f"{out} holds a study, whose report this would replace: choose another --out"
        )
    if out is not None:
        out.mkdir(parents=True, exist_ok=True)

    contest, failures = arena.play(entrants, market, start, agreed.keywords, seeds)
    summary = arena.summary(contest, failures)
    try:
        # Saved first, so that a closed pipe loses nothing; printed even if the disk is full.
        if contest.standings:
            folder = out or _new_folder()
            arena.save(contest, summary, folder)
            inform(f"Saved {folder / 'report.html'}, with results.json and the ledgers beside it.")
    finally:
        if json:
            print_json(summary)
        elif contest.standings:
            ranking.print_ranking(contest)
        for failure in failures:
            complain(failure)
    if failures:
        raise typer.Exit(1)


def _new_folder() -> Path:
    Path("runs").mkdir(exist_ok=True)
    while True:
        folder = Path("runs", time.strftime("benchmark-%Y%m%d-%H%M%S"))
        try:
            folder.mkdir()
        except FileExistsError:
            time.sleep(0.5)
        else:
            return folder
