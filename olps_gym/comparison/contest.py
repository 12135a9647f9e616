"""The ranking of agents that traded the same periods on the same terms."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.comparison import statistics
from olps_gym.comparison.entry import Entry, yearly_log_growth
from olps_gym.comparison.statistics import Edge
from olps_gym.evaluation.metrics import log_growths
from olps_gym.evaluation.result import Result
from olps_gym.markets import timeline

_TIE = 6  # decimals of yearly log growth


@dataclass(frozen=True, eq=False)
class Standing:
    """One row of a ranking. Marked entries have no rank and take no part in the statistics.

    Attributes:
        among_best: Whether it is in the model confidence set.
        seed_interval: On its yearly log growth; None with one seed.
        break_even_cost: Where its lead would end, were the trades the same.
    """

    entry: Entry
    rank: int | None
    metrics: dict[str, float]
    edge: Edge
    seed_interval: tuple[float, float] | None
    break_even_cost: float
    among_best: bool = False
    deflated_sharpe: float = math.nan


@dataclass(frozen=True, eq=False)
class Contest:
    """Standings, best first, against a benchmark.

    Attributes:
        title: The market's name.
        folds: For each offset, the row at which each fold begins.
        offsets: The rebalancing offsets, in the order of the runs.
        contests: Among how many contests the 5% chance of a false finding is shared.
    """

    title: str
    standings: list[Standing]
    benchmark: Entry
    folds: Sequence[Sequence[int]]
    offsets: Sequence[int]
    contests: int

    @classmethod
    def judge(
        cls,
        title: str,
        entries: Sequence[Entry],
        benchmark: Entry,
        folds: Sequence[Sequence[int]] = ((0,),),
        offsets: Sequence[int] = (0,),
        contests: int = 1,
    ) -> Contest:
        """Rank the entries by growth and work out their statistics."""
        growth = {entry: round(entry.metric("log_growth"), _TIE) for entry in entries}
        ordered = sorted(entries, key=lambda entry: (bool(entry.mark), -growth[entry]))
        ranked = [entry for entry in ordered if not entry.mark]
        judged = dict(zip(ranked, _luck(ranked, benchmark, contests), strict=True))
        standings = []
        for entry in ordered:
            unjudged = Edge(entry.metric("log_growth") - benchmark.metric("log_growth"))
            edge, among_best, deflated = judged.get(entry, (unjudged, False, math.nan))
            seeds = entry.series().mean(axis=1)
            ahead = sum(growth[other] > growth[entry] for other in ranked)
            standing = Standing(
                entry=entry,
                rank=None if entry.mark else 1 + ahead,
                metrics={name: entry.metric(name) for name in entry.runs[0][0].metrics},
                edge=edge,
                seed_interval=statistics.seed_interval(seeds) if len(seeds) > 1 else None,
                break_even_cost=_break_even(entry, benchmark),
                among_best=among_best,
                deflated_sharpe=deflated,
            )
            standings.append(standing)
        return cls(title, standings, benchmark, folds, offsets, contests)

    @property
    def ranked(self) -> list[Standing]:
        return [standing for standing in self.standings if standing.rank is not None]

    @property
    def sample(self) -> Result:
        """A run that shows the contest's periods and terms."""
        return self.benchmark.runs[0][0]

    @property
    def conditions(self) -> str:
        """The periods, floor and cost, which every table states."""
        market = self.sample.market
        first, last = timeline.label(market.dates[0]), timeline.label(market.dates[-1])
        span = f"ending {first} to {last}" if market.dated else f"numbered {first} to {last}"
        parts = [f"{len(market):,} periods {span}, {market.periods_per_year:.0f} a year"]
        parts += [f"{len(self.folds[0])} folds"] * (len(self.folds[0]) > 1)
        parts += [f"mean of {len(self.offsets)} offsets"] * (len(self.offsets) > 1)
        return "; ".join([*parts, str(self.sample.terms)])

    def growth_by_fold(self) -> Floats:
        """Return (ranked agents, folds) of yearly log growth, over the folds all offsets have."""
        count = min(map(len, self.folds))

        def in_fold(results: Sequence[Result], fold: int) -> float:
            parts = (
                (result, np.split(result.growth, list(starts[1:]))[fold])
                for result, starts in zip(results, self.folds, strict=True)
            )
            yearly = [log_growths(g).mean() * run.market.periods_per_year for run, g in parts]
            return float(np.mean(yearly))

        return self._tabulate(count, in_fold)

    def growth_by_offset(self) -> Floats:
        """Return (ranked agents, offsets) of yearly log growth."""
        return self._tabulate(len(self.offsets), lambda runs, k: yearly_log_growth(runs[k]))

    def _tabulate(self, columns: int, measure: Callable[[Sequence[Result], int], float]) -> Floats:
        table = np.empty((len(self.ranked), columns))
        for row, standing in zip(table, self.ranked, strict=True):
            by_seed = [[measure(runs, k) for runs in standing.entry.runs] for k in range(columns)]
            row[:] = statistics.interquartile_mean(np.array(by_seed))
        return table.round(_TIE)


def _luck(
    ranked: Sequence[Entry], benchmark: Entry, contests: int
) -> list[tuple[Edge, bool, float]]:
    """Return each entry's edge, whether it is among the best, and its deflated Sharpe ratio."""
    if not ranked:
        return []
    series, yardstick = [entry.series() for entry in ranked], benchmark.series().mean(axis=0)
    leads = [
        np.zeros_like(own) if entry is benchmark else own - yardstick
        for entry, own in zip(ranked, series, strict=True)
    ]
    edges = statistics.edges(leads, statistics.LEVEL / contests)
    best = statistics.confidence_set(np.array([own.mean(axis=0) for own in series]))

    sharpes = np.array(
        [entry.typical(lambda run: statistics.sharpe_per_period(run.excess)) for entry in ranked]
    )
    sharpes = sharpes[~np.isnan(sharpes)]
    # Similar agents have similar ratios, but luck is never less than one ratio's sampling error.
    variance = max(float(sharpes.var(ddof=1)) if len(sharpes) > 1 else 0.0, 1 / len(yardstick))
    hurdle = statistics.luckiest_sharpe(sum(entry.trials for entry in ranked), variance)
    deflated = [
        entry.typical(lambda run: statistics.deflated_sharpe(run.excess, hurdle))
        for entry in ranked
    ]
    return list(zip(edges, best.tolist(), deflated, strict=True))


def _break_even(entry: Entry, benchmark: Entry) -> float:
    return statistics.break_even(lambda c: entry.log_growth_at(c) - benchmark.log_growth_at(c))
