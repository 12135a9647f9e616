"""`olps-gym benchmark`: train on the early rows, and rank every agent on the later ones."""

from pathlib import Path
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import inform, print_ranking, progress_bar
from olps_gym import checks

DEFAULT_AGENTS = (
    "ppo,bayes-kelly,pamr,corn,bandit,panic-seller,performance-chaser,dip-buyer,"
    "equal-weight,buy-and-hold"
)


@flags.grouped
def benchmark(
    data: flags.Data = None,
    *,
    agents: Annotated[
        list[str] | None,
        typer.Option(
            help="Names, module:Class or saved agents' folders, separated by commas; parameters go "
            "in brackets, as olmar(window=10). "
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
    against: Annotated[
        str | None,
        typer.Option(
            help="The benchmark: an agent, cash, a fixed mix as SPY=0.6,AGG=0.4, or a file of an "
            "index's prices. By default equal-weight, or cash under a neutral mandate."
        ),
    ] = None,
    by: Annotated[
        str,
        typer.Option(
            help="What ranks and is tested: log_growth, sharpe, sortino, cvar or max_drawdown."
        ),
    ] = "log_growth",
    columns: Annotated[
        str | None,
        typer.Option(help="The columns of the saved Markdown and LaTeX tables, as sharpe,alpha."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Where to save the page and ledgers. By default a new folder in runs/."),
    ] = None,
    json: flags.Json = False,
    in_sample: Annotated[
        bool, typer.Option("--in-sample", help="Allow testing a saved agent on its training dates.")
    ] = False,
    terms: flags.Given,
    reading: flags.Given,
) -> None:
    """Rank agents on the same periods, under the same floor and costs."""
    from olps_gym.ranking import check_folder, compare  # the statistics are slow to import
    from olps_gym.reports.columns import checked

    chosen = None if columns is None else checked(flags.split([columns]))
    if out is not None:
        check_folder(out)
    market = flags.read_market(data, reading, rebalance)
    with progress_bar() as bar:
        task = bar.add_task("Testing", total=1)
        ranking = compare(
            list(dict.fromkeys(flags.split(agents or [DEFAULT_AGENTS]))),
            market,
            test_from=test_from and flags.position(market, "--test-from", test_from),
            seeds=checks.whole("--seeds", seeds, 1),
            against=against,
            by=by,
            in_sample=in_sample,
            progress=lambda name, share: bar.update(task, description=name, completed=share),
            **terms,
        )
    for standing in ranking.standings:
        for note in standing.runs.notes:
            inform(f"{standing.name} {note}.")
    try:
        # Save first, so that a closed pipe loses nothing, but print even if the disk is full.
        if ranking.standings:
            report = ranking.save(out, columns=chosen) / "report.html"
            inform(f"Saved {report}, with the tables, figures and ledgers beside it.")
    finally:
        if json:
            print(ranking.to_json(), end="")
        elif ranking.standings:
            print_ranking(ranking)
    if ranking.failures:
        raise typer.Exit(130 if ranking.interrupted else 1)
