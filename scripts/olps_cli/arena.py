"""The work behind `olps-gym benchmark`: one split, every agent, and the files it leaves."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from rich.progress import Progress

from olps_cli.terminal import inform, progress_bar, strict_json
from olps_gym import InputError, Market
from olps_gym.comparison.contest import Contest
from olps_gym.comparison.entry import Entry
from olps_gym.comparison.verdict import verdict
from olps_gym.files import write_durably
from olps_gym.markets import timeline
from olps_gym.reports import escaping, tables
from olps_gym.reports.page import page
from olps_gym.studies.entrants import Entrant, Ready, resolve
from olps_gym.studies.folds import cut
from olps_gym.studies.scheduling import explain
from olps_gym.studies.settings import WalkForward
from olps_gym.studies.walk import walk_forward

YARDSTICK = "equal-weight"


def entrants(references: Sequence[str]) -> list[Entrant]:
    """Find each agent. Two of the same name go by what was typed."""
    if not references:
        raise InputError("--agents is empty: name some, as `olps-gym list` shows them")
    found = {reference: resolve(reference) for reference in references}
    names = [YARDSTICK] * (YARDSTICK not in found) + [each.name for each in found.values()]
    return [
        replace(each, name=reference) if names.count(each.name) > 1 else each
        for reference, each in found.items()
    ]


def check_split(field: Sequence[Entrant], market: Market, start: int, in_sample: bool) -> None:
    """Refuse a test that leaves nothing to train on, or that a saved agent has seen."""
    for entrant in field:
        if entrant.trains and start == 0:
            raise InputError(f"{entrant.name} has no rows to train on: set --test-from later")
        saved = entrant.build.agent if isinstance(entrant.build, Ready) else None
        if saved is None or not hasattr(saved, "check_fit") or not hasattr(saved, "description"):
            continue
        saved.check_fit(market)
        if saved.has_seen(market, start) and not in_sample:
            data = saved.description.data
            raise InputError(
                f"{entrant.name} was trained on {data.name} from {data.first} to {data.last}, "
                f"and the test begins at {timeline.label(market.dates[start])}: set --test-from "
                "later, or pass --in-sample to have the result marked as such"
            )


def play(
    field: Sequence[Entrant], market: Market, start: int, terms: Mapping[str, Any], seeds: int
) -> tuple[Contest, list[str]]:
    """Return the ranking of the agents that finished, and why the others did not."""
    entries, failures = {}, []
    with progress_bar() as bar:
        testing = bar.add_task("Testing", total=len(field))
        for entrant in field:
            try:
                entries[entrant.name] = _entry(entrant, market, start, terms, seeds, bar)
            except (Exception, SystemExit) as error:  # a user's agent may fail in any way
                failures.append(f"{entrant.name} is left out. {explain(error)}")
            bar.advance(testing)
        yardstick = entries.get(YARDSTICK) or _entry(
            resolve(YARDSTICK), market, start, terms, 1, bar
        )
    for entry in entries.values():
        for note in entry.notes:
            inform(f"{entry.name} {note}.")
    return Contest.judge(market.name, list(entries.values()), yardstick), failures


def _entry(
    entrant: Entrant,
    market: Market,
    start: int,
    terms: Mapping[str, Any],
    seeds: int,
    bar: Progress,
) -> Entry:
    folds, count = cut(market, WalkForward(test_from=start)), seeds if entrant.varies else 1
    task = bar.add_task(f"Training {entrant.name}", total=count, visible=entrant.trains)
    runs, notes = [], []
    for seed in range(count):

        def advance(share: float, seed: int = seed) -> None:
            bar.update(task, completed=seed + share)

        walk = walk_forward(entrant, market, folds, terms, seed, progress=advance)
        advance(1.0)
        runs.append([walk.result])
        notes += [f"(seed {seed}) {note}" for note in walk.notes if note]
    return Entry(entrant.name, runs, notes=notes)


def summary(contest: Contest, failures: Sequence[str]) -> dict[str, Any]:
    """Return the contents of results.json."""
    tested = contest.sample.market
    ranking = zip(tables.records(contest), contest.standings, _ledger_names(contest), strict=True)
    return {
        "market": contest.title,
        "first": timeline.label(tested.dates[0]),
        "last": timeline.label(tested.dates[-1]),
        "periods": len(tested),
        "periods_per_year": tested.periods_per_year,
        **asdict(contest.sample.terms),
        "benchmark": contest.benchmark.name,
        "verdict": verdict(contest),
        "agents": [
            row | {"notes": each.entry.notes, "ledgers": files} for row, each, files in ranking
        ],
        "failures": list(failures),
    }


def save(contest: Contest, results: Mapping[str, Any], folder: Path) -> None:
    (folder / "ledgers").mkdir(exist_ok=True)
    for standing, files in zip(contest.standings, _ledger_names(contest), strict=True):
        for (result,), file in zip(standing.entry.runs, files, strict=True):
            write_durably(folder / file, escaping.csv(result.ledger))
    write_durably(folder / "results.json", json.dumps(strict_json(results), indent=2) + "\n")
    write_durably(folder / "report.html", page("Benchmark", [contest], results["failures"]))


def _ledger_names(contest: Contest) -> list[list[str]]:
    """Name a file for each run: safe on any system, and distinct even where case is not."""
    names, taken = [], set()
    for entry in (standing.entry for standing in contest.standings):
        stem = re.sub(r"[^\w-]+", "_", "-".join(filter(None, [entry.name[:80], entry.mark])))
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        seeds = [f".seed{seed}" for seed in range(len(entry.runs))] if len(entry.runs) > 1 else [""]
        names.append([f"ledgers/{stem}{seed}.csv" for seed in seeds])
    return names
