"""The three rules of the article "Can a Bandit Beat Three Very Human Trading Rules?"."""

from abc import abstractmethod

import numpy as np

from olps_baselines.base import OccasionalTrader
from olps_gym import View, checks
from olps_gym.arrays import Floats
from olps_gym.markets.status import ABSENT, is_member
from olps_gym.tuning import Range

_ROUNDING = 1e-12  # a move of exactly a cutoff fires, though 1.015 − 1 < 0.015 in floats
_MARGIN = Range(0, 0.05)


class Rule(OccasionalTrader):
    """Reads the last period's returns, and when it fires makes one asset its favourite.

    Args:
        margin: The least gap between two returns that the rule reacts to; 0.01 is one point.
        share: The favourite's weight. The other tradable assets share the rest evenly.
        when_idle: "hold" makes no trade; "rebalance" returns to the last target.
    """

    def __init__(self, margin: float, share: float, when_idle: str) -> None:
        self.margin = checks.number("margin", margin, 0)
        self.share = checks.number("share", share, 0, 1)
        self.when_idle = checks.known("when_idle", when_idle, ("hold", "rebalance"))

    @abstractmethod
    def favourite(self, returns: Floats, largest: int | None) -> int | None:
        """Return a position among the returns, or None to do nothing.

        Args:
            returns: The last returns of the two or more tradable assets that have one.
            largest: The position of the largest holding, or None if it is not among them.
        """

    def reset(self, view: View) -> None:
        self._target = view.weights.copy()

    def order(self, view: View) -> Floats | None:
        holds = self.when_idle == "hold"
        favourite = self._fire(view, view.weights if holds else self._target)
        if favourite is not None:
            tradable = view.tradable
            self._target = tradable * (1 - self.share) / (np.count_nonzero(tradable) - 1)
            self._target[favourite] = self.share
        elif holds:
            return None
        return view.project(self._target, long_only=True)

    def _fire(self, view: View, weights: Floats) -> int | None:
        if view.period == 0:
            return None
        priced = np.flatnonzero(view.tradable & (view.status[-2] != ABSENT)).tolist()
        if len(priced) < 2:
            return None
        largest = int((weights * is_member(view.status[-1])).argmax())
        position = priced.index(largest) if largest in priced else None
        favourite = self.favourite(view.relatives[-1, priced] - 1, position)
        return None if favourite is None else int(priced[favourite])


class LossRule(Rule):
    """A rule that fires only once an asset has lost `loss`."""

    tuning = {"loss": Range(0, 0.1), "margin": _MARGIN}

    def __init__(
        self, loss: float = 0.02, margin: float = 0.01, share: float = 0.6, when_idle: str = "hold"
    ) -> None:
        super().__init__(margin, share, when_idle)
        self.loss = checks.number("loss", loss, 0, 1)


class PanicSeller(LossRule):
    """Flees to the best asset if its largest holding lost `loss` and trailed that by `margin`."""

    name = "panic-seller"
    about = "Flees to the best asset when its largest holding falls"

    def favourite(self, returns: Floats, largest: int | None) -> int | None:
        if largest is None or not _at_least(-returns[largest], self.loss):
            return None
        others = np.where(np.arange(len(returns)) == largest, -np.inf, returns)
        best = int(others.argmax())
        return best if _at_least(returns[best] - returns[largest], self.margin) else None


class PerformanceChaser(Rule):
    """Buys an asset that beat every other by `margin`."""

    name = "performance-chaser"
    about = "Buys the last period's clear winner"
    tuning = {"margin": _MARGIN}

    def __init__(self, margin: float = 0.015, share: float = 0.6, when_idle: str = "hold") -> None:
        super().__init__(margin, share, when_idle)

    def favourite(self, returns: Floats, largest: int | None) -> int | None:
        second, best = np.sort(returns)[-2:]
        return int(returns.argmax()) if _at_least(best - second, self.margin) else None


class DipBuyer(LossRule):
    """Buys the worst asset if it lost `loss` and trailed the next worst by `margin`."""

    name = "dip-buyer"
    about = "Buys the last period's clear loser"

    def favourite(self, returns: Floats, largest: int | None) -> int | None:
        worst, second = np.sort(returns)[:2]
        fires = _at_least(-worst, self.loss) and _at_least(second - worst, self.margin)
        return int(returns.argmin()) if fires else None


def _at_least(value: float, cutoff: float) -> bool:
    return value >= cutoff - _ROUNDING
