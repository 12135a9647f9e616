"""The metrics by which agents can be ranked, tuned and tested."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.comparison.statistics import LEAST_PERIODS
from olps_gym.evaluation.result import Result

GROWTH = "log_growth"
_NOTHING = 1e-12  # a mean excess return below this is rounding


@dataclass(frozen=True)
class Criterion:
    """What `by` names.

    Attributes:
        title: What sentences call it.
        sign: 1 if more is better, and −1 if less is.
        least_periods: With fewer, its test does not hold its level, and there is no verdict.
        influence: What each period adds to its error, to first order: its influence function.
            The risks have none that serves, and are bootstrapped.
    """

    name: str
    title: str
    sign: int
    least_periods: int
    influence: Callable[[Result], Floats] | None = None

    def score(self, run: Result) -> float:
        """Return the metric, signed so that more is better. A ruin is worse than anything."""
        if run.ruined:
            return -math.inf
        if not math.isnan(value := run.metrics[self.name]):
            return self.sign * value
        # A ratio has no risk to divide by. That of cash itself counts as 0.
        gain = float(run.excess[: max(run.periods_traded, 1)].mean())
        return 0.0 if run.is_cash or abs(gain) < _NOTHING else math.copysign(math.inf, gain)

    def pseudovalues(self, run: Result) -> Floats:
        """Return a value for each period, whose mean is the score and has the score's error."""
        assert self.influence is not None
        if math.isnan(run.metrics[self.name]):
            return np.full(len(run.growth), self.score(run))
        influence = self.sign * self.influence(run)
        return np.asarray(self.score(run) + influence - influence.mean())


def _of_ratio(run: Result, deviations: Floats) -> Floats:
    """The delta method for a mean over the root of a mean square (Ledoit and Wolf, 2008)."""
    excess, squares = run.excess, deviations**2
    yearly = math.sqrt(run.market.periods_per_year / squares.mean())
    return np.asarray(yearly * (excess - excess.mean() * squares / (2 * squares.mean())))


def _of_sharpe(run: Result) -> Floats:
    return _of_ratio(run, run.excess - run.excess.mean())


def _of_sortino(run: Result) -> Floats:
    return _of_ratio(run, np.minimum(run.excess, 0.0))


CRITERIA = {
    each.name: each
    for each in (
        Criterion(GROWTH, "growth", 1, LEAST_PERIODS),
        Criterion("sharpe", "Sharpe ratio", 1, 60, _of_sharpe),
        Criterion("sortino", "Sortino ratio", 1, 60, _of_sortino),
        Criterion("cvar", "CVaR", -1, 1000),
        Criterion("max_drawdown", "maximum drawdown", -1, 60),
    )
}


def criterion(by: object) -> Criterion:
    return CRITERIA[checks.known("metric to rank by", by, CRITERIA)]
