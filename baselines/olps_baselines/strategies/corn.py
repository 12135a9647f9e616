"""Correlation-driven nonparametric learning.

Li, Hoi and Gopalkrishnan, "CORN: Correlation-driven nonparametric learning approach for portfolio
selection", ACM Transactions on Intelligent Systems and Technology 2(3), 2011.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from olps_baselines.base import Baseline
from olps_baselines.maths.patterns import MarketWindows, Match, PatternPool, rolling_sum, within
from olps_gym import View, checks
from olps_gym.arrays import Floats
from olps_gym.compiling import compiled
from olps_gym.tuning import Range

_ROUNDING = 1e-12  # keeps a correlation that equals ρ from rounding below it


def corn(X: MarketWindows, w: int, rho: float) -> Floats:
    """Return the portfolio of the expert (w, ρ), given the market so far."""
    C = np.flatnonzero(correlations(X, w) >= rho)  # the correlation-similar set
    return X.log_optimal(C)  # argmax of Π b·x_i over i in C


def correlations(X: MarketWindows, w: int) -> Floats:
    """For each period i, correlate the w rows before it with the latest w; −inf if undefined."""
    if X.periods <= w + 1:
        return np.full(X.periods, -np.inf)
    return _pearson(X.against_latest(w), X.moments, w, w * X.assets)


@compiled
def _pearson(xy: Floats, moments: Floats, w: int, n: int) -> Floats:
    """Return cov/(std·std) from sums over windows of n numbers, of which the last is the latest."""
    x, xx = rolling_sum(moments[0, : len(xy)], w), rolling_sum(moments[1, : len(xy)], w)
    var = xx - x * x / n
    var = var * (var > _ROUNDING * xx + n * 1e-28)  # a flat window's rounding is no variance
    cov, stds = xy[w:] - x[:-1] * (x[-1] / n), np.sqrt(var[:-1] * var[-1])
    corr = np.full(len(xy), -np.inf)
    full = corr[w:]  # the periods with a whole window before them
    for i in range(len(full)):
        full[i] = cov[i] / stds[i] + _ROUNDING if stds[i] > 0.0 else -np.inf
    return corr


class CORN(Baseline):
    """Holds the log-optimal portfolio of the periods that followed windows like the latest.

    Args:
        window: How many periods a window has.
        rho: The least correlation with the latest window that counts as a match.
    """

    name = "corn"
    about = "Bets on what followed the past windows that correlate with the latest"
    tuning: ClassVar[dict[str, Range]] = {
        "window": Range(1, 20, integer=True),
        "rho": Range(0, 0.8),
    }

    def __init__(self, window: int = 5, rho: float = 0.1) -> None:
        self.window = checks.whole("window", window, 1)
        self.rho = checks.number("rho", rho, -1, 1)

    def reset(self, view: View) -> None:
        self._windows = MarketWindows(view, self.window, by_distance=False)

    def act(self, view: View) -> Floats:
        if not view.tradable.any():
            return view.weights
        self._windows.catch_up(view)
        return view.project(corn(self._windows, self.window, self.rho), long_only=True)


class CORNU(PatternPool):
    """Averages by wealth the CORN experts with windows from 1 to `max_window` and one `rho`."""

    name = "corn-u"
    about = "CORN averaged over several windows"
    tuning: ClassVar[dict[str, Range]] = {
        "max_window": Range(1, 10, integer=True),
        "rho": Range(0, 0.8),
    }

    def __init__(self, max_window: int = 5, rho: float = 0.1) -> None:
        self.max_window = self.experts = checks.whole("max_window", max_window, 1)
        self.rho = checks.number("rho", rho, -1, 1)

    def matches(self, windows: MarketWindows) -> Iterator[Match]:
        for window in range(1, self.max_window + 1):
            C = np.flatnonzero(correlations(windows, window) >= self.rho)
            yield C, np.array([len(C)])


class CORNK(PatternPool):
    """Averages by wealth the richest of a grid of CORN experts.

    Args:
        max_window: The experts' windows run from 1 to this (the paper's W).
        levels: Their `rho` takes this many even steps from 0 to below 1 (P).
        top: How many of the richest are averaged, with those tied with them (K).
    """

    name = "corn-k"
    about = "The richest few of many CORN experts"
    tuning: ClassVar[dict[str, Range]] = {
        "max_window": Range(1, 8, integer=True),
        "levels": Range(2, 10, integer=True),
        "top": Range(1, 10, integer=True),
    }

    def __init__(self, max_window: int = 5, levels: int = 10, top: int = 5) -> None:
        self.max_window = checks.whole("max_window", max_window, 1)
        self.levels = checks.whole("levels", levels, 1)
        self.top = checks.whole("top", top, 1)
        self.experts = self.max_window * self.levels

    def matches(self, windows: MarketWindows) -> Iterator[Match]:
        rhos = np.arange(self.levels)[::-1] / self.levels
        for window in range(1, self.max_window + 1):
            yield within(-correlations(windows, window), -rhos)
