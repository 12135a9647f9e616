"""Pattern matching: find the past windows that resemble the latest, and bet on what followed."""

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np

from olps_baselines.base import Learner
from olps_baselines.maths.log_optimal import nested_log_optimal
from olps_baselines.maths.menu import Menu
from olps_baselines.maths.pool import Pool
from olps_baselines.maths.signals import recent
from olps_gym import View
from olps_gym.arrays import Floats, Ints, compiled

_ROUNDING = 1e-12


class Memory:
    """The tradable assets' history, arranged for comparing windows of up to `depth` rows.

    A comparison of two windows is a sum over pairs of rows. Each new row is paired once with all
    earlier ones, and only the last `depth` such lists are kept, so every window length and every
    expert shares the work, and memory stays linear.

    Attributes:
        periods: How many rows it holds.
    """

    def __init__(self, view: View, depth: int, *, by_distance: bool) -> None:
        self._depth, self._by_distance = depth, by_distance
        self._start_again(view)

    def catch_up(self, view: View) -> None:
        """Take in the rows that have ended since the last call."""
        if not self.periods <= view.period <= len(self._returns) or not self._menu.offers(
            view.tradable
        ):
            self._start_again(view)
        new = recent(view.relatives, view.status, view.period - self.periods)
        self._returns[self.periods : view.period] = self._menu.returns_of_shares(new)
        moves = new[:, self._menu.columns] - 1
        _remember(moves, self.periods, self._by_distance, self._moves, self._moments, self._pairs)
        self.periods = view.period

    def correlations(self, window: int) -> Floats:
        """For each row, correlate the window before it with the latest window.

        The Pearson correlation is −inf where either window is short or has no variance.
        """
        crosses = _window_sums(self._pairs, self.periods, window)
        return _correlations(crosses, self._moments, window, window * len(self._moves))

    def squared_distances(self, window: int) -> Floats:
        """For each row, the squared distance of the window before it from the latest, or inf."""
        return _window_sums(self._pairs, self.periods, window)

    def portfolios(self, rows: Ints, counts: Ints) -> Floats:
        """Return the log-optimal weights on the first `rows`, for each of the rising `counts`.

        Without any row they are equal weights.
        """
        menu = self._menu
        shares = nested_log_optimal(self._returns, rows, counts, menu.room, self._equal)
        return menu.weights(shares)

    def _start_again(self, view: View) -> None:
        self._menu = Menu(view, view.tradable)
        self._equal = self._menu.equal_shares()
        capacity, assets = 2 * view.period + 40, len(self._equal)
        self._returns = np.empty((capacity, assets))
        self._moves = np.empty((assets, capacity))  # x − 1, whose products cancel less than x's
        self._moments = np.empty((2, capacity))  # each row's sum and sum of squares
        self._pairs = np.empty((min(self._depth, capacity), capacity))  # a ring
        self.periods = 0


class PatternPool(Learner):
    """Averages, by their wealth, experts that each bet on the rows they find similar.

    Attributes:
        max_window: The experts' windows run from 1 to this.
        experts: How many there are.
        top: Only this many of the richest are averaged; all of them if None.
        by_distance: Whether they compare windows by distance, not by correlation.
    """

    max_window: int
    experts: int
    top: int | None = None
    by_distance = False

    @abstractmethod
    def matches(self, memory: Memory) -> Iterator[tuple[Ints, Ints]]:
        """Yield lists of rows, each with how many of its first rows some experts take, rising."""

    def begin(self, view: View) -> None:
        self._memory = Memory(view, self.max_window, by_distance=self.by_distance)
        self._pool = Pool(self.experts, self.target)

    def update(self, view: View) -> Floats:
        memory, pool = self._memory, self._pool
        pool.compound(view.relatives[-1])
        if not view.tradable.any():
            return view.project(view.weights)
        memory.catch_up(view)
        pool.portfolios = np.vstack([memory.portfolios(*found) for found in self.matches(memory)])
        return view.project(pool.average(self.top))


def within(scores: Floats, limits: Floats) -> tuple[Ints, Ints]:
    """Return rows in order of score, and how many are at or below each of the rising limits."""
    rows = np.flatnonzero(scores <= limits[-1])
    if len(limits) == 1:
        return rows, np.array([len(rows)])
    rows = rows[np.argsort(scores[rows])]
    return rows, np.searchsorted(scores[rows], limits, side="right")


def whole_history(memory: Memory) -> tuple[Ints, Ints]:
    """Return the match of the expert that takes every row, once there are two."""
    return np.arange(memory.periods), np.array([memory.periods * (memory.periods > 1)])


@compiled
def _remember(
    new: Floats, first: int, by_distance: bool, moves: Floats, moments: Floats, pairs: Floats
) -> None:
    end = first + len(new)
    for t in range(first, end):
        total, squares = 0.0, 0.0
        for i in range(len(moves)):
            move = moves[i, t] = new[t - first, i]
            total += move
            squares += move * move
        moments[0, t], moments[1, t] = total, squares
    for t in range(max(first, end - len(pairs)), end):
        paired = pairs[t % len(pairs)]
        for s in range(t):
            paired[s] = 0.0
        for i in range(len(moves)):
            latest, earlier = moves[i, t], moves[i]
            if by_distance:
                for s in range(t):
                    paired[s] += (earlier[s] - latest) * (earlier[s] - latest)
            else:
                for s in range(t):
                    paired[s] += earlier[s] * latest


@compiled
def _window_sums(pairs: Floats, periods: int, window: int) -> Floats:
    """Sum the pairs over each row's window: inf without a full one, or with one row to match."""
    sums = np.empty(periods)
    short = window if periods > window + 1 else periods
    for t in range(periods):
        sums[t] = np.inf if t < short else 0.0
    full = sums[short:]
    for lag in range(window):
        paired = pairs[(periods - window + lag) % len(pairs), lag:]
        for t in range(len(full)):
            full[t] += paired[t]
    return sums


@compiled
def _correlations(crosses: Floats, moments: Floats, window: int, size: int) -> Floats:
    """Turn the windows' inner products with the latest into correlations, in place."""
    periods = len(crosses)
    windows = periods - window + 1 if periods > window + 1 else 0  # the last is the latest
    totals, spreads = np.empty(windows), np.empty(windows)
    for t in range(windows):
        totals[t] = spreads[t] = 0.0
    for lag in range(window):
        sums, squares = moments[0, lag:], moments[1, lag:]
        for t in range(windows):
            totals[t] += sums[t]
            spreads[t] += squares[t]
    for t in range(windows):
        spread = spreads[t] - totals[t] * totals[t] / size
        spreads[t] = spread if spread > _ROUNDING * spreads[t] + size * 1e-28 else 0.0

    for t in range(window if windows else periods):
        crosses[t] = -np.inf
    if windows:
        full, mean, latest = crosses[window:], totals[-1] / size, spreads[-1]
        for t in range(len(full)):
            scale = np.sqrt(spreads[t] * latest)
            # The allowance keeps a correlation that equals a threshold from rounding below it.
            correlation = (full[t] - totals[t] * mean) / scale + _ROUNDING
            full[t] = correlation if scale > 0.0 else -np.inf
    return crosses
