"""One agent's runs on one market at one cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.comparison.statistics import interquartile_mean
from olps_gym.evaluation.metrics import finite_log_growths, log_growths
from olps_gym.evaluation.result import Result


@dataclass(frozen=True, eq=False)
class Entry:
    """An agent's results: for each seed, one for each rebalancing offset.

    Attributes:
        trials: How many settings were tried to arrive at them.
        notes: What training reported.
    """

    name: str
    runs: Sequence[Sequence[Result]]
    trials: int = 1
    notes: Sequence[str] = ()

    @property
    def mark(self) -> str:
        return max(result.mark for results in self.runs for result in results)

    def by_seed(self, measure: Callable[[Result], float]) -> Floats:
        """Return a measure for each seed, averaged over offsets."""
        return np.array([np.mean([measure(result) for result in results]) for results in self.runs])

    def typical(self, measure: Callable[[Result], float]) -> float:
        """Return a measure's interquartile mean over the seeds for which it is defined."""
        values = self.by_seed(measure)
        defined = values[~np.isnan(values)]
        return float(interquartile_mean(defined)) if len(defined) else np.nan

    def metric(self, name: str) -> float:
        """Return a typical metric. Wealth and growth are averaged as logs, so that they agree."""
        with np.errstate(over="ignore"):
            if name == "final_wealth" and len(self.runs) * len(self.runs[0]) > 1:
                return float(np.exp(self.typical(lambda result: log_growths(result.growth).sum())))
            if name == "annual_growth":
                return float(np.expm1(self.metric("log_growth")))
        return self.typical(lambda result: result.metrics[name])

    @property
    def middle_run(self) -> Result:
        """The first offset of the seed with the median growth: a real run, to be drawn."""
        order = np.argsort(self.by_seed(yearly_log_growth), kind="stable")
        return self.runs[int(order[(len(order) - 1) // 2])][0]

    def series(self) -> Floats:
        """Return (seeds, periods) whose row means are the yearly log growths.

        Offsets are averaged, lined up from their last periods. Ruin counts as a finite loss.
        """
        periods = max(len(result.growth) for result in self.runs[0])
        series = np.zeros((len(self.runs), periods))
        for row, results in zip(series, self.runs, strict=True):
            for result in results:
                logs = finite_log_growths(result.growth)
                scale = result.market.periods_per_year * periods / len(logs) / len(results)
                row[periods - len(logs) :] += scale * logs
        return series

    def log_growth_at(self, cost: float) -> float:
        """Return the yearly log growth that the same trades would have earned at another cost."""

        def repriced(result: Result) -> float:
            kept = (1 - cost * result.charged) / np.maximum(1 - result.fee_share, 1e-300)
            logs = finite_log_growths(result.growth * kept)
            return float(logs.mean()) * result.market.periods_per_year

        return self.typical(repriced)


def yearly_log_growth(result: Result) -> float:
    return result.metrics["log_growth"]
