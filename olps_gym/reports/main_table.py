"""A paper's main table: a row for each agent, and some metrics on each market."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.comparison.criteria import GROWTH
from olps_gym.comparison.leaderboard import Leaderboard, Standing
from olps_gym.comparison.verdict import too_few_seeds
from olps_gym.errors import InputError
from olps_gym.markets.names import few, repeated
from olps_gym.reports import escaping, tables
from olps_gym.reports.numbers import NONE


class Metric(NamedTuple):
    """A column. `sign` is 1 if more is better, −1 if less is, and 0 if neither is."""

    title: str
    sign: int
    digits: int = 2
    in_percent: bool = False


METRICS = {
    "final_wealth": Metric("Wealth", 1),
    "annual_growth": Metric("Growth", 1, 1, True),
    "log_growth": Metric("Log growth", 1),
    "volatility": Metric("Volatility", -1, 1, True),
    "sharpe": Metric("Sharpe", 1),
    "sortino": Metric("Sortino", 1),
    "calmar": Metric("Calmar", 1),
    "max_drawdown": Metric("Drawdown", -1, 1, True),
    "cvar": Metric("CVaR", -1, 2, True),
    "turnover": Metric("Turnover", 0, 1, True),
    "alpha": Metric("Alpha", 1, 1, True),
    "beta": Metric("Beta", 0),
    "tracking_error": Metric("Tracking error", 0, 1, True),
    "information_ratio": Metric("Information ratio", 1),
    "win_rate": Metric("Win rate", 1, 0, True),
}
_USUAL = "annual_growth", "sharpe", "max_drawdown"
_OF_GROWTH = GROWTH, "annual_growth", "final_wealth"  # any of these can carry the test of growth
_MARKS = {1: "*", -1: "†", 0: ""}
_LARGEST = 1e6  # a larger number is written with an exponent

Digits = int | Mapping[str, int] | None


def columns_of(metrics: Sequence[str] | None, digits: Digits, by: str) -> dict[str, Metric]:
    """Check a user's metrics and digits. The metric that is tested is added if it is lacking."""
    if isinstance(metrics, str):
        raise InputError(f"metrics must be a list of names, such as [{metrics!r}]")
    names = [checks.known("metric", name, METRICS) for name in metrics or _USUAL]
    if twice := repeated(names):
        raise InputError(f"{few(twice)} is among the metrics twice")
    if by not in names and not (by == GROWTH and {*names} & {*_OF_GROWTH}):
        names.append(by)
    own = digits if isinstance(digits, Mapping) else dict.fromkeys(names, digits)
    chosen = {name: METRICS[name] for name in names}
    for name, count in own.items():
        if count is not None:
            metric = chosen[checks.known("metric in digits", name, names)]
            chosen[name] = metric._replace(digits=checks.whole("digits", count, 0, 10))
    return chosen


class Block(NamedTuple):
    """One market's columns.

    Attributes:
        board: None if its benchmark failed.
        failed: The seeds on which each agent failed.
    """

    market: str
    board: Leaderboard | None
    failed: Mapping[str, Sequence[int]]


class _Entry(NamedTuple):
    mean: str
    error: str = ""
    mark: str = ""
    is_best: bool = False


@dataclass(frozen=True, eq=False)
class MainTable:
    """These agents, in this order, on some markets at one cost."""

    agents: Sequence[str]
    blocks: Sequence[Block]
    columns: Mapping[str, Metric]

    def latex(self, label: str) -> str:
        """It needs the packages booktabs and graphicx."""

        def cell(entry: _Entry) -> str:
            mean, error = (escaping.latex(text.replace("-", "−")) for text in entry[:2])
            mark = entry.mark and rf"\textsuperscript{{{escaping.latex(entry.mark)}}}"
            text = rf"\textbf{{{mean}}}" if entry.is_best else mean
            return text + (error and rf"\,$\pm$\,{error}") + mark

        width, extra = len(self.columns), self._last_heading
        spans = (
            rf"\multicolumn{{{width}}}{{c}}{{{escaping.latex(b.market)}}}" for b in self.blocks
        )
        firsts = range(2, 2 + width * len(self.blocks), width)
        titles = ["Agent", *self._titles * len(self.blocks), *extra]
        head = [
            tables.latex_row(["", *spans]),
            " ".join(rf"\cmidrule(lr){{{first}-{first + width - 1}}}" for first in firsts),
            tables.latex_row([*map(escaping.latex, titles)]),
        ]
        body = self._rows(escaping.latex, cell)
        notes = escaping.latex(" ".join(self._notes()))
        below = rf"\label{{{label}}}", rf"\par\smallskip{{\footnotesize\raggedright {notes}\par}}"
        return tables.latex_float("l" + "r" * (len(titles) - 1), head, body, self._key(), below)

    def markdown(self) -> str:
        def cell(entry: _Entry) -> str:
            text = f"**{entry.mean}**" if entry.is_best else entry.mean
            return text + (entry.error and f" ± {entry.error}") + escaping.markdown(entry.mark)

        titles = [f"{block.market}: {title}" for block in self.blocks for title in self._titles]
        body = self._rows(escaping.markdown, cell)
        table = tables.markdown_rows(["Agent", *titles, *self._last_heading], body)
        below = (escaping.markdown(" ".join(each)) for each in (self._key(), self._notes()))
        return "\n\n".join([table, *below]) + "\n"

    @property
    def _titles(self) -> list[str]:
        return [each.title + " (%)" * each.in_percent for each in self.columns.values()]

    @property
    def _last_heading(self) -> list[str]:
        return ["Mean rank"] * (len(self.blocks) > 1)

    @property
    def _boards(self) -> list[Leaderboard]:
        return [block.board for block in self.blocks if block.board is not None]

    def _standings(self, board: Leaderboard | None) -> dict[str, Standing]:
        listed = () if board is None else board.standings_with_benchmark
        return {each.name: each for each in listed if each.name in self.agents}

    def _rows(self, text: Callable[[str], str], cell: Callable[[_Entry], str]) -> list[list[str]]:
        columns = [self._column(block, name) for block in self.blocks for name in self.columns]
        columns += [self._mean_ranks() for _ in self._last_heading]
        return [[text(name), *(cell(each[name]) for each in columns)] for name in self.agents]

    def _column(self, block: Block, name: str) -> dict[str, _Entry]:
        entries = {a: _Entry("failed" if a in block.failed else NONE) for a in self.agents}
        if block.board is None:
            return entries
        metric, standings = self.columns[name], self._standings(block.board)
        tested = _OF_GROWTH if block.board.by == GROWTH else [block.board.by]
        is_tested = name == next(each for each in tested if each in self.columns)
        scores = {}
        for agent, standing in standings.items():
            scale = 100 if metric.in_percent else 1
            mean, error = (scale * each for each in _over_seeds(standing, name))
            mark = _MARKS[standing.advantage.sign * is_tested]
            entries[agent] = _Entry(_written(mean, metric) or NONE, _written(error, metric), mark)
            if standing.runs.rankable and metric.sign and not math.isnan(mean):
                scores[agent] = metric.sign * round(mean, metric.digits)
        return _with_best(entries, scores)

    def _mean_ranks(self) -> dict[str, _Entry]:
        """The ranks are among the agents that are ranked on every market, so that they compare."""
        places = [
            {name: each.rank for name, each in self._standings(block.board).items() if each.rank}
            for block in self.blocks
        ]
        ranked = [name for name in self.agents if all(name in each for each in places)]
        means = np.mean([rankdata([each[name] for name in ranked]) for each in places], axis=0)
        entries = dict.fromkeys(self.agents, _Entry(NONE))
        entries |= {name: _Entry(f"{mean:.1f}") for name, mean in zip(ranked, means, strict=True)}
        return _with_best(entries, dict(zip(ranked, -means, strict=True)))

    def _notes(self) -> list[str]:
        notes = list[str]()
        for market, board, failed in self.blocks:
            notes.append(f"{market}: {board.conditions if board else 'the benchmark failed'}.")
            runs = [
                f"{name} (seed{'s' * (len(failed[name]) > 1)} {', '.join(map(str, failed[name]))})"
                for name in self.agents
                if name in failed
            ]
            standings = self._standings(board).values()
            flagged = [each.runs.label for each in standings if each.runs.mark]
            for word, names in (("Failed", runs), ("Flagged", flagged)):
                notes += [f"{word}: {few(names, len(names))}."] * bool(names)
            if board is not None:
                notes += [*_untested(board), *too_few_seeds(board), *tables.doubts(board)]
        return notes

    def _key(self) -> list[str]:
        if not self._boards:
            return ["No ranking could be made."]
        board = self._boards[0]
        counts = {len(e.runs.seeds) for b in self._boards for e in self._standings(b).values()}
        seeds = " or ".join(map(str, sorted(counts - {1})))
        title = board.criterion.title
        return [
            *[f"Mean ± standard error over {seeds} seeds, where the seed matters."] * bool(seeds),
            "Bold is the best in its column, and need not be significantly so.",
            f"The {title} is significantly better (*) or worse (†) than that of "
            f"{board.benchmark.name}, at 5% over all the study's agents, markets and costs.",
            *[f"Ranks are by {title}."] * len(self._last_heading),
        ]


def _untested(board: Leaderboard) -> list[str]:
    if len(board.sample.growth) < board.criterion.least_periods:
        return [f"Nothing is tested, since that needs {board.criterion.least_periods:,} periods."]
    rivals = (each for each in board.ranked if not each.runs.ruins)
    names = [each.name for each in rivals if math.isnan(each.advantage.low)]
    return [f"Not tested: {few(names, len(names))}."] * bool(names)


def _over_seeds(standing: Standing, name: str) -> tuple[float, float]:
    """Return a metric's mean and its error. As in a ranking, wealth and growth average as logs."""
    if name == "final_wealth":
        logs = standing.runs.by_seed(lambda run: run.log_wealth[-1])
    elif name == "annual_growth":
        logs = standing.by_seed[GROWTH]
    else:
        return _mean_and_error(standing.by_seed[name])
    mean, error = _mean_and_error(logs)
    with np.errstate(over="ignore"):
        level = float(np.exp(mean))
    return level - (name == "annual_growth"), level * error


def _mean_and_error(values: Floats) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        error = values.std(ddof=1) / math.sqrt(len(values)) if len(values) > 1 else math.nan
        return float(values.mean()) if len(values) else math.nan, float(error)


def _written(value: float, metric: Metric) -> str:
    if math.isnan(value):
        return ""
    return f"{value:z.{metric.digits}{'f' if abs(value) < _LARGEST else 'e'}}"


def _with_best(entries: dict[str, _Entry], scores: Mapping[str, float]) -> dict[str, _Entry]:
    best = (name for name, score in scores.items() if score == max(scores.values()))
    return entries | {name: entries[name]._replace(is_best=True) for name in best}
