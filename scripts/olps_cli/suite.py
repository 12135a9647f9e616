"""`olps-gym suite`: train and score agents on tasks whose best policies are known."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import cell_progress, inform, print_card, say
from olps_gym import checks
from olps_gym.registry import resolve
from olps_gym.suite.catalogue import DEFAULT, find


def suite(
    name: Annotated[
        str, typer.Argument(help="core-v1, finance-v1, a package's suite, or module:NAME.")
    ] = DEFAULT,
    *,
    agents: Annotated[
        list[str],
        typer.Option(
            help="Names, or module:function for a trainer of (task, seed), separated by commas; "
            "parameters go in brackets, as ppo(gamma=0.9)."
        ),
    ],
    seeds: Annotated[int, typer.Option(help="How many seeds each trainer gets.")] = 5,
    tasks: Annotated[
        list[str] | None, typer.Option(help="Run only these tasks, as signal,tails.")
    ] = None,
    out: Annotated[
        Path, typer.Option(help="The folder of the card and the runs. Run again to resume.")
    ] = Path("runs/suite"),
    entries: Annotated[
        Path | None, typer.Option(help="A folder in which to write each agent's leaderboard card.")
    ] = None,
    known_tasks: Annotated[
        list[str] | None,
        typer.Option(
            help="For --entries: the tasks that were known when the agents were designed or tuned. "
            "Give all, none, or their names."
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(help="How many worker processes. By default one for each core.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(help="A Dask scheduler's address.")] = None,
) -> None:
    """Score agents on a suite of tasks, from 0 for the baseline to 1 for the best policy."""
    from olps_gym.studies.filling import checked_jobs  # slow to import
    from olps_gym.suite.evaluating import evaluate
    from olps_gym.suite.reporting.scoreboard import failures_of

    uses = list(dict.fromkeys(flags.split(agents)))
    chosen = flags.split(tasks) if tasks else None
    found, known = find(name), None if known_tasks is None else flags.split(known_tasks)
    if known == ["none"]:
        known = []
    elif known is not None:
        known = [each.name for each in found.chosen(None if known == ["all"] else known)]
    with cell_progress() as (advance, show):
        card = evaluate(
            uses,
            found,
            seeds=checks.whole("--seeds", seeds, 1),
            tasks=chosen,
            out=out,
            jobs=jobs if scheduler else checked_jobs(jobs, None),
            scheduler=scheduler,
            progress=advance,
            running=show,
            inform=inform,
        )
    if card.runs:
        for use, spec in zip(uses, map(resolve, uses), strict=True):
            if entries is not None and spec.name in card.agents:
                own = {run.seed for run in card.runs if run.agent == spec.name}
                count = seeds if failures_of(spec.name, card.failures) else len(own)
                command = shlex.join(
                    ["olps-gym", "suite", name, "--agents", use, "--seeds", str(count)]
                )
                command += f" --tasks {shlex.quote(','.join(chosen))}" if chosen else ""
                entry = card.entry(spec.name, about=spec.about, command=command, known_tasks=known)
                entry.write(entries / (re.sub(r"[^\w.=-]+", "_", spec.name) + ".json"))
        print_card(card)
        say(card.verdict, "bold")
        inform(f"Saved {out / 'report.html'}, with the card, its tables and figures beside it.")
    if card.failures:
        raise typer.Exit(1)
