"""A finished study, read back from its folder."""

from __future__ import annotations

import json
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from olps_gym.errors import InputError
from olps_gym.evaluation.result import PER_PERIOD, Result
from olps_gym.markets import timeline
from olps_gym.studies import manifest, store
from olps_gym.studies.walk import Walk

if TYPE_CHECKING:
    from olps_gym.comparison.contest import Contest

EARLIER = "earlier"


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
        walks: Each finished cell's result, tuned parameters and training notes.
    """

    manifest: dict[str, Any]
    walks: dict[Place, Walk]

    @property
    def failures(self) -> list[str]:
        return [cell["failure"] for cell in self.manifest["cells"] if cell["failure"]]

    @cached_property
    def results(self) -> pd.DataFrame:
        """The table of results.csv: each cell as a whole, and then fold by fold."""
        rows = []
        for place, walk in self.walks.items():
            starts = self._fold_starts(place.market, place.offset)
            params = [
                json.dumps(chosen, sort_keys=True) if chosen else "" for chosen in walk.chosen
            ]
            rows.append(_row(place, "all", walk.result, params[0] if len(starts) == 1 else ""))
            if len(starts) > 1:
                # After a ruin there are fewer parameters than folds.
                spans = zip(starts, [*starts[1:], None], params, strict=False)
                for fold, (start, end, chosen) in enumerate(spans, 1):
                    rows.append(
                        _row(place, str(fold), _part(walk.result, slice(start, end)), chosen)
                    )
        return pd.DataFrame(rows)

    @cached_property
    def contests(self) -> list[Contest]:
        """A ranking for each market and cost. An agent with a failed cell there is left out."""
        from olps_gym.comparison.contest import Contest  # SciPy and arch are slow to import
        from olps_gym.comparison.entry import Entry

        grouped: dict[tuple[str, float], dict[str, list[dict[str, Any]]]] = defaultdict(dict)
        for cell in self.manifest["cells"]:
            grouped[cell["market"], cell["cost"]].setdefault(cell["agent"], []).append(cell)
        contests = []
        for (market, _), agents in grouped.items():
            entries = {
                name: Entry(name, *self._runs(cells))
                for name, cells in agents.items()
                if not any(cell["failure"] for cell in cells)
            }
            if benchmark := entries.get(self.manifest["settings"]["benchmark"]):
                offsets = [
                    each["offset"] for each in self.manifest["markets"] if each["name"] == market
                ]
                folds = [self._fold_starts(market, offset) for offset in offsets]
                field = list(entries.values())
                contests.append(
                    Contest.judge(market, field, benchmark, folds, offsets, len(grouped))
                )
        return contests

    def _runs(self, cells: list[dict[str, Any]]) -> tuple[list[list[Result]], int, list[str]]:
        by_seed, notes = defaultdict(list), []
        for cell in cells:
            walk = self.walks[_place(cell)]
            by_seed[cell["seed"]].append(walk.result)
            where = f"seed {cell['seed']}, offset {cell['offset']}, fold"
            notes += [f"{where} {fold} {note}" for fold, note in enumerate(walk.notes, 1) if note]
        return list(by_seed.values()), max(cells[0]["trials"], 1), notes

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
        path = store.market_path(folder, each["checksum"])
        market = store.read_market(path, each["name"], each["notes"], each["periods_per_year"])
        tested[each["name"], each["offset"]] = market[each["folds"][0]["test_start"] :]
    walks = {
        _place(cell): store.read_walk(
            store.cell_path(folder, cell["key"]),
            cell["agent"],
            tested[cell["market"], cell["offset"]],
        )
        for cell in record["cells"]
        if not cell["failure"]
    }
    return Outcome(record, walks)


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
    }
