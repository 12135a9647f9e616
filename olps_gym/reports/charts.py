"""The charts of leaderboards, which both the page and the figures draw."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from olps_gym import checks
from olps_gym.accounting.terms import percents
from olps_gym.arrays import Floats
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.runs import AgentRuns
from olps_gym.errors import InputError
from olps_gym.evaluation.result import Result
from olps_gym.figures import chart
from olps_gym.figures.chart import Chart, Line, Style
from olps_gym.markets import timeline
from olps_gym.reports import tables

KINDS = ("wealth", "drawdown", "allocation", "cost", "survives", "learning", "ranks", "beliefs")
_LACKS = {
    "allocation": "no agent holds anything",
    "survives": "the runs were stored without their orders",
    "learning": "no agent was trained with validation rows",
    "ranks": "none of these agents is ranked",
    "beliefs": "no agent says what it has learned, as bayes-kelly does",
}
_MOST_ALLOCATIONS = 6  # agents in a figure, unless they are named
_PARTS = 4  # a test of one fold is cut into this many parts, to show whether ranks persist


def styles_of(boards: Sequence[Leaderboard]) -> dict[str, Style]:
    """Give each agent one style in all charts, by the order of the list and not by rank."""
    benchmarks = {board.benchmark.name: chart.BENCHMARK for board in boards}
    names = dict.fromkeys(runs.name for board in boards for runs in board.agents)
    others = (name for name in names if name not in benchmarks)
    return benchmarks | {name: Style.number(k) for k, name in enumerate(others)}


@dataclass(frozen=True, eq=False)
class Charts:
    """A method for each of `KINDS`. Each returns its panels: none if there is nothing to show."""

    board: Leaderboard
    styles: Mapping[str, Style]
    only: Sequence[str] | None = None

    def of(self, kind: str) -> list[Chart]:
        """Return the panels of a figure that was asked for, or say why there are none."""
        for name in self.only or ():
            checks.known("agent", name, self.styles)
        if not (panels := self.for_a_figure(checks.known("kind of plot", kind, KINDS))):
            raise InputError(f"there is no {kind!r} plot here: {_LACKS[kind]}")
        return panels

    def for_a_figure(self, kind: str) -> list[Chart]:
        panels: list[Chart] = getattr(self, kind)()
        return panels[:_MOST_ALLOCATIONS] if kind == "allocation" and self.only is None else panels

    @property
    def note(self) -> str:
        return f"{self.board.title}: {self.board.conditions}"

    @property
    def agents(self) -> list[AgentRuns]:
        """Best first, and the benchmark whether or not it is ranked."""
        everyone = (each.runs for each in self.board.standings_with_benchmark)
        return [runs for runs in everyone if self.only is None or runs.name in self.only]

    def wealth(self) -> list[Chart]:
        paths = self._paths(lambda run: pd.Series(run.log_wealth, run.market.dates), chart.money)
        return [chart.wealth(*paths)]

    def drawdown(self) -> list[Chart]:
        note, closes, lines = self._paths(lambda run: -run.drawdown, np.asarray)
        if self._several_runs:
            note += "; the mean of several runs has a shallower drawdown than the single runs"
        return [chart.drawdown(note, closes, lines)]

    def allocation(self) -> list[Chart]:
        """An asset has one colour in all the panels."""
        shown = {runs: runs.middle_run for runs in self.agents if not runs.middle_run.is_index}
        sizes = np.sum([np.abs(run.held).mean(axis=0) for run in shown.values()], axis=0)
        note, has_cash = self._note_on_one_run, self.board.sample.terms.has_cash
        return [
            chart.allocation(runs.label, note, run.weights, run.market.closes[0], has_cash, sizes)
            for runs, run in shown.items()
        ]

    def cost(self) -> list[Chart]:
        lines = [self._line(runs, [*map(runs.log_growth_at, chart.COSTS)]) for runs in self.agents]
        return [chart.cost(self.note, lines)]

    def survives(self) -> list[Chart]:
        edges = tables.survival_edges(self.board)
        lines = [
            self._line(runs, 100 * edges.loc[runs.name])
            for runs in self.agents
            if runs.name in edges.index
        ]
        note = f"{self.note}; against {self.board.benchmark.name}"
        label = "Edge (points a year)"
        return [chart.survives(note, list(edges.columns), lines, label)] if lines else []

    def learning(self) -> list[Chart]:
        curves = [(r.label, self.styles[r.name], r.curves) for r in self.agents if r.curves]
        return [chart.learning(self.note, curves)] if curves else []

    def ranks(self) -> list[Chart]:
        """By fold, or by quarter of a test that is one fold; and by offset if there are several."""
        board = self.board
        if not any(each.runs in self.agents for each in board.ranked):
            return []
        what, starts = "Fold", board.folds
        if len(starts[0]) == 1:
            lengths = [len(run.growth) for run in next(iter(board.benchmark.seeds.values()))]
            what = "Quarter of the test"
            starts = [np.unique(np.arange(_PARTS) * rows // _PARTS).tolist() for rows in lengths]
        scores, market = board.scores_by_part(starts), board.sample.market
        when = "from" if market.dated else "from period"
        labels = [
            f"{k}, {when} {timeline.label(market.dates[row])}"
            for k, row in enumerate(starts[0][: scores.shape[1]], 1)
        ]
        panels = [self._ranks(what, labels, scores)]
        if len(board.offsets) > 1:
            offsets = [str(offset) for offset in board.offsets]
            panels.append(
                self._ranks("Day of rebalancing (offset)", offsets, board.scores_by_offset())
            )
        return panels

    def beliefs(self) -> list[Chart]:
        return [
            panel
            for runs in self.agents
            if (table := runs.middle_run.beliefs) is not None
            for panel in chart.beliefs(runs.label, self._note_on_one_run, table)
        ]

    @property
    def _several_runs(self) -> bool:
        return any(len(runs.results) > 1 for runs in self.agents)

    @property
    def _note_on_one_run(self) -> str:
        return (
            self.note
            + "; where there are several runs, this is the median seed's first offset"
            * self._several_runs
        )

    def _ranks(self, what: str, labels: list[str], scores: Floats) -> Chart:
        ranks = zip(self.board.ranked, rankdata(-scores, method="min", axis=0), strict=True)
        lines = [self._line(each.runs, row) for each, row in ranks if each.runs in self.agents]
        return _rank_chart(self.board, self.note, labels, lines, what)

    def _line(
        self, runs: AgentRuns, values: object, band: tuple[Floats, Floats] | None = None
    ) -> Line:
        y = np.array(values, np.float64)
        return Line(runs.label, np.where(np.isfinite(y), y, np.nan), self.styles[runs.name], band)

    def _paths(
        self, measure: Callable[[Result], pd.Series[float]], shown: Callable[[Floats], Floats]
    ) -> tuple[str, pd.Index[int], list[Line]]:
        lines = []
        for runs in self.agents:
            by_seed = runs.paths(measure)
            values = by_seed.to_numpy()
            band = (shown(values.min(1)), shown(values.max(1))) if len(runs.seeds) > 1 else None
            middle = by_seed[runs.middle_seeds].to_numpy().mean(axis=1)
            lines.append(self._line(runs, shown(middle), band))
        banded = "; bands span the seeds" * any(line.band is not None for line in lines)
        return self.note + banded, by_seed.index, lines


def ranks_across(
    title: str, boards: Sequence[Leaderboard], only: Sequence[str] | None = None
) -> Chart:
    """Return each agent's rank on each market and cost of a study."""
    ranks = pd.DataFrame([{each.name: each.rank for each in board.ranked} for board in boards])
    styles = styles_of(boards)
    ranked = [*map(str, ranks)]
    names = [checks.known("agent", name, ranked) for name in only or ranked]
    lines = [Line(name, ranks[name].to_numpy(float), styles[name]) for name in names]
    samples = [board.sample for board in boards]
    floors = dict.fromkeys(percents(each.terms.floors_in(each.market)) for each in samples)
    note = f"{title}; floor {', '.join(floors)}"
    labels = [tables.heading(board) for board in boards]
    return _rank_chart(boards[0], note, labels, lines, "Market and cost")


def _rank_chart(
    board: Leaderboard, note: str, labels: list[str], lines: list[Line], what: str
) -> Chart:
    title, by = f"Rank by {what.lower()}", f"Rank by {board.criterion.title}"
    return Chart(title, note, pd.Index(labels), lines, what, by, "category", "rank")
