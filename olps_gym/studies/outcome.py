"""A finished study, read back from its folder."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from olps_gym.comparison.cells import CellResult
from olps_gym.comparison.runs import AgentRuns
from olps_gym.errors import InputError
from olps_gym.evaluation.result import PER_PERIOD, Result
from olps_gym.markets import timeline
from olps_gym.ranking import Ranking
from olps_gym.reports import tables
from olps_gym.reports.folder import EARLIER
from olps_gym.studies import manifest, store


class Place(NamedTuple):
    """Which cell."""

    market: str
    offset: int
    cost: float
    agent: str
    seed: int


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a study found.

    Attributes:
        manifest: Its settings, seeds, versions and checksums.
        cells: Each finished cell's result, tuned parameters and training notes.
    """

    manifest: dict[str, Any]
    cells: dict[Place, CellResult]

    @property
    def failures(self) -> list[str]:
        return [cell["failure"] for cell in self.manifest["cells"] if cell["failure"]]

    @cached_property
    def results(self) -> pd.DataFrame:
        """The table of results.csv: each cell as a whole, and then fold by fold."""
        rows = []
        for place, cell in self.cells.items():
            starts = self._fold_starts(place.market, place.offset)
            params = [json.dumps(chosen, sort_keys=True) if chosen else "" for chosen in cell.tuned]
            rows.append(_row(place, "all", cell.result, params[0] if len(starts) == 1 else ""))
            if len(starts) > 1:
                # After a ruin there are fewer parameters than folds.
                spans = zip(starts, [*starts[1:], None], params, strict=False)
                for fold, (start, end, chosen) in enumerate(spans, 1):
                    rows.append(
                        _row(place, str(fold), _part(cell.result, slice(start, end)), chosen)
                    )
        return pd.DataFrame(rows)

    @cached_property
    def contests(self) -> list[Ranking]:
        """A ranking for each market and cost. An agent with a failed cell there is left out."""
        grouped: dict[tuple[str, float], dict[str, list[dict[str, Any]]]] = defaultdict(dict)
        for cell in self.manifest["cells"]:
            grouped[cell["market"], cell["cost"]].setdefault(cell["agent"], []).append(cell)
        rankings = []
        for (market, _), agents in grouped.items():
            failures = [c["failure"] for cells in agents.values() for c in cells if c["failure"]]
            finished = {
                name: AgentRuns.gather(
                    name,
                    {(c["seed"], c["offset"]): self.cells[_place(c)] for c in cells},
                    cells[0]["trials"],
                )
                for name, cells in agents.items()
                if not any(cell["failure"] for cell in cells)
            }
            if benchmark := finished.get(self.manifest["settings"]["benchmark"]):
                offsets = [m["offset"] for m in self.manifest["markets"] if m["name"] == market]
                folds = [self._fold_starts(market, offset) for offset in offsets]
                ranked = list(finished.values())
                rankings.append(Ranking(ranked, benchmark, folds, offsets, len(grouped), failures))
        return rankings

    def _fold_starts(self, market: str, offset: int) -> list[int]:
        markets = self.manifest["markets"]
        folds = next(m["folds"] for m in markets if (m["name"], m["offset"]) == (market, offset))
        return [fold["test_start"] - folds[0]["test_start"] for fold in folds]


def load_study(folder: str | Path) -> Outcome:
    """Open a study's folder. It needs neither the price files nor the agents' code."""
    folder = Path(folder)
    file = folder / manifest.NAME
    try:
        record = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{folder} holds no finished study: cannot read {manifest.NAME}"
        ) from error
    store.check_format(file, record)
    superseded = folder.resolve().parent.name == EARLIER and not (folder / "cells").is_dir()
    return open_cells(record, folder.resolve().parents[1] if superseded else folder)


def open_cells(record: dict[str, Any], folder: Path) -> Outcome:
    """Read the markets and cells that a manifest lists."""
    tested = {}
    for each in record["markets"]:
        market = store.read_market(folder, each)
        tested[each["name"], each["offset"]] = market[each["folds"][0]["test_start"] :]
    cells = {
        _place(cell): store.read_cell(
            store.cell_path(folder, cell["key"]),
            cell["agent"],
            tested[cell["market"], cell["offset"]],
        )
        for cell in record["cells"]
        if not cell["failure"]
    }
    return Outcome(record, cells)


def _place(cell: dict[str, Any]) -> Place:
    return Place(*(cell[field] for field in Place._fields))


def _part(result: Result, rows: slice) -> Result:
    arrays = {name: getattr(result, name)[rows] for name in PER_PERIOD}
    return replace(result, market=result.market[rows], edge_share=None, **arrays)


def _row(place: Place, fold: str, result: Result, params: str) -> dict[str, Any]:
    dates = result.market.dates
    return {
        **place._asdict(),
        "fold": fold,
        "floor": result.terms.floor,
        "first": timeline.label(dates[0]),
        "last": timeline.label(dates[-1]),
        "periods": len(dates),
        "mark": result.mark,
        **result.metrics,
        "tuned": params,
        **tables.caveats(result),
    }
