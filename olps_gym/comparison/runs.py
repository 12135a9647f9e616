"""One agent's runs on one market at one cost, and the statistics that summarise them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.comparison.cells import CellResult
from olps_gym.comparison.statistics import interquartile_mean
from olps_gym.evaluation.metrics import alpha_error, finite_log_growths, log_growths
from olps_gym.evaluation.result import Result

NOTHING_LEFT = 5e-6  # under half a cent from $1,000


@dataclass(frozen=True, eq=False)
class AgentRuns:
    """An agent's results: for each seed, one for each rebalancing offset.

    Attributes:
        trials: How many settings were tried to arrive at them.
        notes: What training reported.
    """

    name: str
    seeds: Mapping[int, Sequence[Result]]
    trials: int = 1
    notes: Sequence[str] = ()

    @classmethod
    def gather(
        cls, name: str, cells: Mapping[tuple[int, int], CellResult], trials: int = 0
    ) -> AgentRuns:
        """Collect an agent's finished cells, which are keyed by seed and offset."""
        seeds, notes = defaultdict(list), []
        has_offsets = any(offset for _, offset in cells)
        for (seed, offset), cell in cells.items():
            seeds[seed].append(cell.result)
            run = f"seed {seed}, offset {offset}" if has_offsets else f"seed {seed}"
            for fold, note in enumerate(cell.notes, 1):
                where = f"{run}, fold {fold}" if len(cell.notes) > 1 else run
                if note:
                    notes.append(f"({where}) {note}")
        return cls(name, dict(seeds), max(trials, 1), notes)

    @cached_property
    def results(self) -> list[Result]:
        return [result for results in self.seeds.values() for result in results]

    @property
    def label(self) -> str:
        return f"{self.name} ({self.mark})" if self.mark else self.name

    @property
    def curves(self) -> list[Sequence[tuple[int, float]]]:
        return [curve for result in self.results for curve in result.curves]

    @property
    def unchecked_features(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.results for name in run.unchecked_features))

    @property
    def limits_gave_way(self) -> int:
        """The largest number of periods, in any one run, in which the limits were relaxed."""
        return max(result.limits_gave_way for result in self.results)

    @property
    def moved_by_limits(self) -> float:
        """The mean of `Result.moved_by_limits` over the runs."""
        return float(np.mean([result.moved_by_limits for result in self.results]))

    @property
    def rankable(self) -> bool:
        return all(result.rankable for result in self.results)

    @property
    def ended_early(self) -> bool:
        """Whether some account was depleted or stopped."""
        return any(result.depleted or result.stopped for result in self.results)

    @cached_property
    def ruins(self) -> int:
        """How many runs end with nothing."""
        return sum(result.final_wealth < NOTHING_LEFT for result in self.results)

    @property
    def mark(self) -> str:
        """The flags to show wherever these runs appear, or ""."""
        marks = [word for result in self.results for word in result.mark.split(", ") if word]
        marks += ["ruined"] * self.ruins
        count = len(self.results)
        return ", ".join(
            word if marks.count(word) == count else f"{word} in {marks.count(word)} of {count} runs"
            for word in dict.fromkeys(marks)
        )

    def by_seed(self, measure: Callable[[Result], float]) -> Floats:
        """Return a measure for each seed, averaged over offsets."""
        return np.array([np.mean([*map(measure, results)]) for results in self.seeds.values()])

    def typical(self, measure: Callable[[Result], float]) -> float:
        """Return a measure's interquartile mean over the seeds; after a ruin, its plain mean."""
        return self.typical_of(self.by_seed(measure))

    def typical_of(self, by_seed: Floats) -> float:
        if not len(defined := by_seed[~np.isnan(by_seed)]):
            return np.nan
        return float(defined.mean() if self.ruins else interquartile_mean(defined))

    @cached_property
    def log_wealth(self) -> float:
        return self.typical(lambda result: result.log_wealth[-1])

    @cached_property
    def log_fees(self) -> float:
        """The log of the typical fees, which stays finite where the fees overflow."""
        most = max(max(result.log_fees for result in self.results), 0.0)
        share = self.typical(lambda result: np.exp(result.log_fees - most))
        return most + float(log_growths(np.array(share)))

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The typical metrics. Wealth and growth are averaged as logs, so that they agree."""
        if len(self.results) == 1:
            return self.results[0].metrics
        metrics = {name: self.typical_of(values) for name, values in self.metrics_by_seed.items()}
        with np.errstate(over="ignore"):
            metrics["final_wealth"] = float(np.exp(self.log_wealth))
            metrics["annual_growth"] = float(np.expm1(metrics["log_growth"]))
        return metrics

    @cached_property
    def metrics_by_seed(self) -> dict[str, Floats]:
        return _by_seed([[run.metrics for run in runs] for runs in self.seeds.values()])

    def against(self, benchmark: AgentRuns) -> dict[str, Floats]:
        """Return each seed's measures against the benchmark's same seed, or its median one."""
        pairs = self._beside(benchmark)
        return _by_seed([[run.against(other) for run, other in offsets] for offsets in pairs])

    def alpha_error(self, benchmark: AgentRuns) -> float:
        """Return the standard error, over periods, of the mean alpha of the seeds."""
        errors = []
        for seeds in zip(*self._beside(benchmark), strict=True):  # for each offset
            own, theirs = np.mean([run.excess_with(other) for run, other in seeds], axis=0)
            errors.append(alpha_error(own, theirs, seeds[0][0].market.periods_per_year))
        return float(np.mean(errors))

    def _beside(self, benchmark: AgentRuns) -> list[list[tuple[Result, Result]]]:
        paired = benchmark.seeds.keys() == self.seeds.keys()
        return [
            list(zip(runs, benchmark.seeds[seed if paired else benchmark.median_seed], strict=True))
            for seed, runs in self.seeds.items()
        ]

    @cached_property
    def middle_seeds(self) -> list[int]:
        """The seeds that enter the interquartile mean of the wealth, lowest wealth first."""
        order = np.argsort(self.by_seed(lambda result: result.log_wealth[-1]), kind="stable")
        outer, seeds = 0 if self.ruins else len(order) // 4, list(self.seeds)
        return [seeds[k] for k in order[outer : len(order) - outer]]

    @property
    def median_seed(self) -> int:
        return self.middle_seeds[(len(self.middle_seeds) - 1) // 2]

    @property
    def middle_run(self) -> Result:
        """The median seed's first offset: a real run, to show what a mean cannot."""
        return self.seeds[self.median_seed][0]

    def paths(self, measure: Callable[[Result], pd.Series[float]]) -> pd.DataFrame:
        """Return a measure that starts at 0, by close and seed, averaged over the offsets."""

        def from_the_start(run: Result) -> pd.Series[float]:
            values = measure(run)
            path = pd.Series(np.append(0.0, values), values.index.insert(0, run.market.closes[0]))
            return path[path.index.notna()]

        def mean(runs: Sequence[Result]) -> pd.Series[float]:
            paths = pd.concat([*map(from_the_start, runs)], axis=1, sort=True)
            return paths.ffill().fillna(0.0).mean(axis=1)

        return pd.DataFrame({seed: mean(runs) for seed, runs in self.seeds.items()})

    def series(self, before_costs: bool = False) -> Floats:
        """Return (seeds, periods) whose row means are the yearly log growths."""

        def yearly(run: Result) -> Floats:
            growth = run.growth_before_costs if before_costs else run.growth
            return run.market.periods_per_year * finite_log_growths(growth)

        return self.by_period(yearly)

    def by_period(self, values_of: Callable[[Result], Floats]) -> Floats:
        """Return (seeds, periods) whose row means are those of each run's values.

        Offsets are averaged, lined up from their last periods.
        """
        periods = max(len(result.growth) for result in self.results)
        series = np.zeros((len(self.seeds), periods))
        for row, results in zip(series, self.seeds.values(), strict=True):
            for values in map(values_of, results):
                row[periods - len(values) :] += values * (periods / len(values) / len(results))
        return series

    @property
    def log_growth(self) -> float:
        return self._yearly(lambda run: run.growth)

    @property
    def log_growth_before_costs(self) -> float:
        return self._yearly(lambda run: run.growth_before_costs)

    def log_growth_at(self, cost: float) -> float:
        """Return the yearly log growth that the same trades would have earned at another cost."""
        return self._yearly(lambda run: run.growth_at(cost))

    def _yearly(self, growth: Callable[[Result], Floats]) -> float:
        return self.typical(lambda run: run.yearly(growth(run)))

    def replay(self, **terms: Any) -> AgentRuns:
        """Return the runs of the same orders under other terms."""
        seeds = {seed: [run.replay(**terms) for run in runs] for seed, runs in self.seeds.items()}
        return replace(self, seeds=seeds)


def _by_seed(measures: Sequence[Sequence[Mapping[str, float]]]) -> dict[str, Floats]:
    """Average each seed's measures over its offsets."""
    return {
        name: np.array([np.mean([each[name] for each in offsets]) for offsets in measures])
        for name in measures[0][0]
    }
