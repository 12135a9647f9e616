"""Pattern matching: find the past windows that resemble the latest, and bet on what followed."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np

from olps_baselines.base import Learner
from olps_baselines.maths.feasible_set import FeasibleSet
from olps_baselines.maths.log_optimal import nested_log_optimal
from olps_baselines.maths.pool import Pool
from olps_baselines.maths.signals import recent
from olps_baselines.maths.vectors import add_scaled, inner
from olps_gym import View
from olps_gym.arrays import Floats, Ints
from olps_gym.compiling import compiled

# Rows of the history, and for each of some experts how many of the first it takes, rising.
Match = tuple[Ints, Ints]


class MarketWindows:
    """The tradable assets' history, arranged for comparing windows of up to `depth` rows.

    A comparison of two windows is a sum over pairs of rows. Each new row is paired once with all
    earlier ones, and only the last `depth` such lists are kept, so every window length and every
    expert shares the work, and memory stays linear.

    Attributes:
        periods: How many rows it holds.
        assets: How many assets a row has.
        moments: (2, rows) each row's sum and sum of squares, of its relatives less 1.
    """

    periods: int

    def __init__(self, view: View, depth: int, *, by_distance: bool) -> None:
        self._depth, self._by_distance = depth, by_distance
        self._start_again(view)

    def catch_up(self, view: View) -> None:
        """Take in the rows that have ended since the last call."""
        fits = self.periods <= view.period <= len(self._returns)
        if not (fits and self._allowed.covers(view.tradable)):
            self._start_again(view)
        new = recent(view.relatives, view.status, view.period - self.periods)
        self._returns[self.periods : view.period] = self._allowed.returns_of_shares(new)
        moves = new.take(self._allowed.columns, axis=1) - 1
        _pair_up(moves, self.periods, self._by_distance, self._moves, self.moments, self._pairs)
        self.periods = view.period

    def against_latest(self, window: int) -> Floats:
        """For each row, compare the window before it with the latest; inf where it is short.

        That is their squared distance if `by_distance`, and otherwise the inner product of their
        relatives less 1.
        """
        return _window_sums(self._pairs, self.periods, window)

    def log_optimal(self, rows: Ints) -> Floats:
        """Return the feasible b that maximises Π b·x over these rows; equal weights for none."""
        best: Floats = self.portfolios([(rows, np.array([len(rows)]))])[0]
        return best

    def portfolios(self, matches: Iterable[Match]) -> Floats:
        """Return a row of log-optimal weights for each count of each match; equal ones for 0."""
        returns, room = self._returns, self._allowed.room
        shares = [nested_log_optimal(returns, *match, room, self._equal) for match in matches]
        return self._allowed.weights(np.concatenate(shares))

    def _start_again(self, view: View) -> None:
        self._allowed = FeasibleSet(view, view.tradable)
        self._equal = self._allowed.nearest_shares()
        capacity, assets = 2 * view.period + 40, len(self._equal)
        self.assets = assets
        self._returns = np.empty((capacity, assets))
        self._moves = np.empty((assets, capacity))  # x − 1, whose products cancel less than x's
        self.moments = np.empty((2, capacity))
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
    def matches(self, windows: MarketWindows) -> Iterator[Match]:
        """Yield the rows that the experts find similar, in the same order of experts each time."""

    def begin(self, view: View) -> None:
        self._windows = MarketWindows(view, self.max_window, by_distance=self.by_distance)
        self._pool = Pool(self.experts, self.target)

    def update(self, view: View) -> Floats:
        windows, pool = self._windows, self._pool
        pool.compound(view.relatives[-1])
        if not view.tradable.any():
            return view.project(view.weights, long_only=True)
        windows.catch_up(view)
        pool.portfolios = windows.portfolios(self.matches(windows))
        return view.project(pool.average(self.top), long_only=True)


@compiled
def within(scores: Floats, limits: Floats) -> Match:
    """Match, for each of the rising limits, the rows whose score is at most that."""
    levels, places = np.zeros(len(scores), np.int64), np.zeros(len(limits) + 2, np.int64)
    for limit in limits:
        for t in range(len(scores)):
            levels[t] += scores[t] > limit
    # A counting sort by level. Rows beyond every limit come last, where no count reaches them.
    for level in levels:
        places[level + 1] += 1
    for k in range(len(limits)):
        places[k + 1] += places[k]
    rows = np.empty(len(scores), np.int64)
    for t in range(len(scores)):
        rows[places[levels[t]]] = t
        places[levels[t]] += 1
    return rows, places[: len(limits)]


def whole_history(windows: MarketWindows) -> Match:
    """Return the match of the expert that takes every row, once there are two."""
    return np.arange(windows.periods), np.array([windows.periods * (windows.periods > 1)])


@compiled
def _pair_up(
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


@inner
def rolling_sum(values: Floats, window: int) -> Floats:
    """Return the sum of each run of `window` values, added up afresh so that no error builds."""
    sums = np.zeros(len(values) - window + 1)
    for lag in range(window):
        add_scaled(sums, 1.0, values[lag:])
    return sums
