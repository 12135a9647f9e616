"""A finished study, read back from its folder."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, groupby, pairwise
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from olps_gym import checks
from olps_gym.comparison.cells import CellResult
from olps_gym.comparison.criteria import CRITERIA, GROWTH
from olps_gym.comparison.runs import AgentRuns
from olps_gym.errors import InputError
from olps_gym.evaluation import survival
from olps_gym.figures import notebook
from olps_gym.markets import timeline
from olps_gym.ranking import Ranking
from olps_gym.reports import escaping, overview, tables
from olps_gym.reports.charts import Charts, ranks_across, styles_of
from olps_gym.reports.folder import EARLIER, STUDY_INDEX
from olps_gym.reports.main_table import Block, Digits, MainTable, columns_of
from olps_gym.studies import store

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Place(NamedTuple):
    """Which cell."""

    market: str
    offset: int
    cost: float
    agent: str
    seed: int


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """What a study found.

    Attributes:
        manifest: Its settings, seeds, versions and checksums.
        cells: Each finished cell's result, tuned parameters and training notes.
        folder: Where the cells and the trained agents are.
        published: For a study of an earlier release, some figures of its ranking.csv, by market,
            cost and agent.
    """

    manifest: dict[str, Any]
    cells: dict[Place, CellResult]
    folder: Path
    published: dict[Any, Any] = field(default_factory=dict)

    @property
    def by(self) -> str:
        """The metric that ranks, tunes and is tested."""
        return str(self.manifest["settings"].get("by", GROWTH))

    @property
    def failures(self) -> list[str]:
        """A sentence for each cell that failed."""
        return [cell["failure"] for cell in self.manifest["cells"] if cell["failure"]]

    @property
    def unsaved(self) -> dict[str, str]:
        """Why some agents that were trained could not be kept, by their names."""
        return {place.agent: why for place, c in self.cells.items() for why in c.unsaved if why}

    @cached_property
    def results(self) -> pd.DataFrame:
        """The table of results.csv: each cell as a whole, and then fold by fold."""
        finished = [cell for cell in self.manifest["cells"] if not cell["failure"]]
        return pd.DataFrame(
            [row for cell in finished for row in self._rows(_place(cell), cell["key"])]
        )

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The table of trials.csv: every setting that tuning tried, the defaults first."""
        sign, name = CRITERIA[self.by].sign, self.by.removeprefix("log_")
        rows = [
            (*place, fold, trial, json.dumps(params, sort_keys=True), sign * score, params == best)
            for place, cell in self.cells.items()
            for fold, (tried, best) in enumerate(zip(cell.trials, cell.tuned, strict=False), 1)
            for trial, (params, score) in enumerate(tried, 1)
        ]
        columns = "fold", "trial", "params", f"validation_{name}", "chosen"
        return pd.DataFrame(rows, columns=[*Place._fields, *columns])

    @cached_property
    def contests(self) -> list[Ranking]:
        """A ranking for each market and cost. An agent with a failed cell there is left out."""
        grouped: dict[tuple[str, float], dict[str, list[dict[str, Any]]]] = defaultdict(dict)
        for cell in self.manifest["cells"]:
            grouped[cell["market"], cell["cost"]].setdefault(cell["agent"], []).append(cell)
        rankings = []
        for (market, cost), agents in grouped.items():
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
                rankings.append(
                    Ranking(
                        *(ranked, benchmark, folds, offsets, len(grouped), failures),
                        by=self.by,
                        left_out=[name for name in agents if name not in finished],
                        published={name: self._as_published(market, cost, name) for name in agents},
                    )
                )
        return rankings

    @property
    def verdict(self) -> str:
        """The answer over all the rankings."""
        return overview.sentence(self.contests)

    def ranking(self, market: str | None = None, cost: float | None = None) -> Ranking:
        """Return the first ranking with this market's name and this cost."""
        for each in self.contests:
            if market in (None, each.title) and cost in (None, each.sample.terms.cost):
                return each
        if not self.contests:
            raise InputError("this study has no ranking, since its benchmark failed: see failures")
        there = ", ".join(f"{each.title} at {each.sample.terms.cost}" for each in self.contests)
        raise InputError(f"no ranking has market {market!r} and cost {cost!r}. There are: {there}")

    def to_latex(
        self,
        metrics: Sequence[str] | None = None,
        digits: Digits = None,
        agents: Sequence[str] | None = None,
        markets: Sequence[str] | None = None,
        cost: float | None = None,
    ) -> str:
        """Return the main table, once for each cost. It needs the packages booktabs and graphicx.

        Each argument is by default that of the study's `table`, or else everything.

        Args:
            metrics: The columns of each market; by default growth, Sharpe ratio and drawdown.
            digits: The digits after the point, for all the metrics or by metric.
            agents, markets: The rows and the groups of columns, in this order.
        """
        found = self._main_tables(metrics, digits, agents, markets, cost)
        labels = (f"tab:main-{k}".removesuffix("-1") for k in count(1))
        return "\n".join(map(MainTable.latex, found, labels))

    def to_markdown(
        self,
        metrics: Sequence[str] | None = None,
        digits: Digits = None,
        agents: Sequence[str] | None = None,
        markets: Sequence[str] | None = None,
        cost: float | None = None,
    ) -> str:
        """Like `to_latex`."""
        found = self._main_tables(metrics, digits, agents, markets, cost)
        return "\n".join(table.markdown() for table in found)

    def _main_tables(
        self, metrics: Any, digits: Digits, agents: Any, markets: Any, cost: float | None
    ) -> Iterator[MainTable]:
        cells, usual = self.manifest["cells"], self.manifest["settings"].get("table", {})
        metrics = metrics or usual.get("metrics")
        if digits is None and isinstance(digits := usual.get("digits"), dict):
            shown = columns_of(metrics, None, self.by)
            digits = {name: own for name, own in digits.items() if name in shown}
        columns = columns_of(metrics, digits, self.by)
        names = _chosen("agent", agents or usual.get("agents"), _in_order(cells))
        titles = _chosen("market", markets, [cell["market"] for cell in cells])
        boards = {(each.title, each.sample.terms.cost): each for each in self.contests}
        for at in _chosen("cost", cost, [cell["cost"] for cell in cells]):
            failed: dict[str, dict[str, list[int]]] = {title: {} for title in titles}
            for market, _, own_cost, agent, seed in (_place(c) for c in cells if c["failure"]):
                if market in failed and own_cost == at:
                    failed[market][agent] = sorted({*failed[market].get(agent, ()), seed})
            blocks = [Block(title, boards.get((title, at)), failed[title]) for title in titles]
            yield MainTable(names, blocks, columns)

    def plot(
        self,
        kind: str = "wealth",
        agents: Sequence[str] | None = None,
        market: str | None = None,
        cost: float | None = None,
    ) -> Figure:
        """Return a figure of `ranking(market, cost)`; without those, "ranks" spans all."""
        from olps_gym.figures.drawing import draw  # slow to import

        only = [agents] if isinstance(agents, str) else agents or None
        if kind == "ranks" and market is None and cost is None and len(self.contests) > 1:
            return draw([ranks_across(self.manifest["settings"]["name"], self.contests, only)])
        return draw(Charts(self.ranking(market, cost), styles_of(self.contests), only).of(kind))

    def _repr_html_(self) -> str:
        cells = pd.DataFrame(overview.cells(self.contests) if self.contests else {"Agent": []})
        key = overview.key(self.contests)
        below = self.verdict, key, *overview.footnotes(self.contests), *self.failures
        return notebook.table(repr(self), cells.set_index("Agent"), *below)

    def __repr__(self) -> str:
        name, markets = self.manifest["settings"]["name"], {place.market for place in self.cells}
        agents = len({place.agent for place in self.cells})
        counts = f"{len(self.cells)} cells finished, {len(self.failures)} failed"
        return f"Outcome of {name} (agents: {agents}, markets: {len(markets)}; {counts})"

    def _rows(self, place: Place, key: str) -> Iterator[dict[str, Any]]:
        """Yield a cell's row for the whole test, and one for each fold if there are several."""
        cell, settings = self.cells[place], self.manifest["settings"]
        # A benchmark with nothing random has only the first seed, and one that failed has none.
        twin = place._replace(agent=settings["benchmark"])
        benchmark = self.cells.get(twin) or self.cells.get(twin._replace(seed=settings["seeds"][0]))

        def row(fold: str, span: slice, tuned: dict[str, Any], number: int) -> dict[str, Any]:
            result = cell.result.part(span)
            return {
                **place._asdict(),
                "fold": fold,
                "floor": result.terms.floors_in(result.market)[0],
                "first": timeline.label(result.market.dates[0]),
                "last": timeline.label(result.market.dates[-1]),
                "periods": len(result.market),
                "mark": result.mark,
                "unchecked_features": ", ".join(result.unchecked_features),
                **result.metrics,
                **(result.against(benchmark.result.part(span)) if benchmark else {}),
                "tuned": json.dumps(tuned, sort_keys=True) if tuned else "",
                "saved_agent": self._saved_agent(key, number),
                "not_saved": dict(enumerate(cell.unsaved, 1)).get(number, ""),
                **tables.caveats(result),
            }

        starts = self._fold_starts(place.market, place.offset)
        if len(starts) == 1:
            yield row("all", slice(None), cell.tuned[0], 1)
            return
        yield row("all", slice(None), {}, 0)
        # After a ruin there are fewer parameters than folds.
        folds = zip(pairwise([*starts, None]), cell.tuned, strict=False)
        for fold, (ends, tuned) in enumerate(folds, 1):
            yield row(str(fold), slice(*ends), tuned, fold)

    def _as_published(self, market: str, cost: float, agent: str) -> dict[Any, float]:
        key = escaping.defused(market), str(cost), escaping.defused(agent)
        return dict(self.published.get(key, {}))

    def _saved_agent(self, key: str, fold: int) -> str:
        path = store.agents_path(Path(), key) / f"fold{fold}"
        return path.as_posix() if (self.folder / path).exists() else ""

    def _fold_starts(self, market: str, offset: int) -> list[int]:
        markets = self.manifest["markets"]
        folds = next(m["folds"] for m in markets if (m["name"], m["offset"]) == (market, offset))
        return [fold["test_start"] - folds[0]["test_start"] for fold in folds]


def load_study(folder: str | Path) -> Outcome:
    """Open a study's folder. It needs neither the price files nor the agents' code."""
    folder = Path(folder)
    file = folder / STUDY_INDEX
    try:
        manifest = json.loads(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{folder} holds no finished study: cannot read {STUDY_INDEX}") from error
    store.check_format(file, manifest)
    superseded = folder.resolve().parent.name == EARLIER and not (folder / "cells").is_dir()
    outcome = open_cells(manifest, folder.resolve().parents[1] if superseded else folder)
    if manifest["format"] < 5 and (table := folder / "ranking.csv").is_file():
        return replace(outcome, published=_published(table))
    return outcome


def _published(table: Path) -> dict[Any, Any]:
    """Read the figures that a ranking works out as it opens, by methods that have since changed."""
    names = ["market", "cost", "agent"]
    figures = {*survival.TITLES, "capacity", "break_even_cost", "alpha_low", "alpha_high"}
    try:
        rows = pd.read_csv(table, dtype=str, keep_default_na=False).set_index(names)
        return rows[sorted(figures & {*rows})].replace("", "nan").astype(float).to_dict("index")
    except (KeyError, ValueError) as error:
        raise InputError(f"{table} was changed, and cannot be read: move it away") from error


def open_cells(manifest: dict[str, Any], folder: Path) -> Outcome:
    """Read the markets and cells that a manifest lists."""
    markets = {
        (each["name"], each["offset"]): (
            store.read_market(folder, each),
            each["folds"][0]["test_start"],
        )
        for each in manifest["markets"]
    }
    cells = {
        _place(cell): store.read_cell(
            store.cell_path(folder, cell["key"]),
            cell["agent"],
            *markets[cell["market"], cell["offset"]],
        )
        for cell in manifest["cells"]
        if not cell["failure"]
    }
    return Outcome(manifest, cells, folder)


def _chosen(what: str, given: Any, there: Sequence[Any]) -> list[Any]:
    known = {str(each): each for each in there}
    if given is None:
        return list(known.values())
    listed = given if isinstance(given, list | tuple) else [given]
    texts = (str(float(each) if isinstance(each, int) else each) for each in listed)
    return [known[checks.known(what, text, known)] for text in dict.fromkeys(texts)]


def _in_order(cells: Sequence[dict[str, Any]]) -> list[str]:
    """Return the agents as the study lists them, though a market may have only some."""
    order: list[str] = []
    for _, own in groupby(cells, itemgetter("market")):
        place = 0
        for name in dict.fromkeys(cell["agent"] for cell in own):
            if name not in order:
                order.insert(place, name)
            place = order.index(name) + 1
    return order


def _place(cell: dict[str, Any]) -> Place:
    return Place(*(cell[name] for name in Place._fields))
