"""Agents compared on the same periods and terms: `compare`, and the ranking that it returns."""

from __future__ import annotations

import json
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

from olps_gym import checks
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.lineup import DEFAULT_BENCHMARK, line_up, play
from olps_gym.comparison.verdict import verdict
from olps_gym.errors import InputError
from olps_gym.evaluation.result import Result
from olps_gym.markets.loading import Source, load_market
from olps_gym.reports import documents, escaping, tables
from olps_gym.reports import folder as run_folder

_INDEX = "results.json"


@dataclass(frozen=True, eq=False, repr=False)
class Ranking(Leaderboard):
    """Who did best, and how much of that is luck.

    Attributes:
        failures: Why each agent that is left out did not finish.
        interrupted: Whether Ctrl-C ended the comparison.
    """

    failures: Sequence[str] = ()
    interrupted: bool = False

    @cached_property
    def table(self) -> pd.DataFrame:
        """The columns of ranking.csv, indexed by agent, best first."""
        rows = tables.rows(self)
        return pd.DataFrame(rows).set_index("agent") if rows else pd.DataFrame()

    @property
    def verdict(self) -> str:
        return verdict(self)

    @property
    def results(self) -> dict[str, list[Result]]:
        """Each agent's result for every seed; in a study, for every offset of each seed."""
        return {standing.name: standing.runs.results for standing in self.standings}

    def to_json(self) -> str:
        """Return the contents of results.json."""
        return json.dumps(documents.summary(self, self.failures), indent=2) + "\n"

    def save(self, folder: str | Path | None = None) -> Path:
        """Write the report, the tables and the ledgers; by default to a new folder in runs/.

        An earlier ranking in the folder moves to `earlier/`. No other file is touched.
        """
        folder = _new_folder() if folder is None else Path(folder)
        files = {_INDEX: self.to_json(), **documents.render("Benchmark", [self], self.failures)}
        for ledgers in documents.ledgers(self).values():
            files |= {name: escaping.csv(result.ledger) for name, result in ledgers.items()}
        run_folder.replace_run(folder, files, check_folder(folder))
        return folder

    def __repr__(self) -> str:
        return f"Ranking on {self.title} ({self.conditions}). {self.verdict}"


def compare(
    agents: Sequence[Any] | Mapping[str, Any],
    market: Source,
    *,
    test_from: object = None,
    seeds: int | Sequence[int] = 1,
    against: Any = DEFAULT_BENCHMARK,
    in_sample: bool = False,
    progress: Callable[[str, float], None] | None = None,
    **options: Any,
) -> Ranking:
    """Let the agents learn from the early rows, and rank them on the later ones.

    An agent that fails is left out, with a warning. Ctrl-C ranks those that have finished.

    Args:
        agents: A list, or a dict by name. Each is a name, a saved agent's folder, module:Class,
            an agent, its class, or a function that builds or trains it.
        market: A market, or anything that `load_market` takes.
        test_from: The first period tested: a date, a row or a share. By default the last third.
        seeds: How many seeds each agent with anything random gets, or a list of them.
        against: The agent that the others are measured against.
        in_sample: Allow a trained agent on rows that it has seen. It is marked, and not ranked.
        progress: Called with an agent's name and the share of its work that is done.
        **options: `floor`, `cost` and the other keywords of `backtest`.
    """
    lineup = line_up(
        agents, against, load_market(market), test_from, checks.seeds(seeds), in_sample, options
    )
    played = play(lineup, progress or (lambda name, share: None))
    for failure in played.failures:
        warnings.warn(failure, stacklevel=2)
    return Ranking(**played._asdict())


def check_folder(folder: Path) -> list[str]:
    """Refuse a folder that a ranking cannot be saved in; return the files of the one it holds."""
    if run_folder.read_index(folder / "manifest.json", ("format", "cells")):
        raise InputError(f"{folder} holds a study, whose report this would replace: choose another")
    index: Any = run_folder.read_index(folder / _INDEX, ("benchmark", "verdict", "agents"))
    present = sorted(f"ledgers/{file.name}" for file in folder.glob("ledgers/*.csv"))
    if index is None:
        run_folder.check_free(folder, [_INDEX, *documents.NAMES, "ledgers/.csv", *present], ())
        return []
    listed = {name for agent in index["agents"] for name in agent["ledgers"]}
    # Version 0.1.0 wrote no tables, and left the ledgers of still earlier runs.
    ours = [_INDEX, *(documents.NAMES if "files" in index else ["report.html"])]
    ours += [name for name in present if name in listed or "files" not in index]
    run_folder.check_free(folder, documents.NAMES, ours)
    return ours


def _new_folder() -> Path:
    stem = Path("runs", time.strftime("benchmark-%Y%m%d-%H%M%S"))
    for attempt in count():
        try:
            (folder := Path(f"{stem}-{attempt}") if attempt else stem).mkdir(parents=True)
        except FileExistsError:
            continue
        break
    return folder
