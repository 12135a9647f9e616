"""Correlations and quantiles across the assets, at every close."""

import math
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Floats, Ints
from olps_gym.compiling import compiled, inner

LEAST_ASSETS = 3


class Ordered(NamedTuple):
    """A table of (closes, assets), and the columns that sort each row."""

    values: Floats
    order: Ints

    @classmethod
    def of(cls, values: Floats) -> "Ordered":
        # NumPy's vectorised sort gives way to a far slower one at any NaN.
        keys = np.where(missing, np.inf, values) if (missing := np.isnan(values)).any() else values
        return cls(np.ascontiguousarray(values), np.ascontiguousarray(keys.argsort(axis=1)))


def compared(
    scores: Ordered, returns: Ordered, quantiles: int, lag: int = 0
) -> tuple[Floats, Floats]:
    """Compare each close's scores with the returns `lag` rows on, among the assets that have both.

    Returns:
        (closes, 2) of Pearson's and Spearman's correlations, and (closes, quantiles) of returns
        above the mean. Assets whose scores tie share the quantiles that they span.
    """
    correlations, means = (np.full((len(scores.values), n), np.nan) for n in (2, quantiles))
    _compare(*scores, returns.values[lag:], returns.order[lag:], correlations, means)
    return correlations, means


@compiled
def _compare(
    scores: Floats, by_score: Ints, returns: Floats, by_return: Ints, found: Floats, means: Floats
) -> None:
    assets = scores.shape[1]
    kept, others = np.empty(assets, np.int64), np.empty(assets, np.int64)
    score_ranks, return_ranks = np.empty(assets), np.empty(assets)
    for t in range(len(returns)):
        x, y = scores[t], returns[t]
        count = _rank(x, y, by_score[t], kept, score_ranks)
        if count < LEAST_ASSETS or x[kept[0]] == x[kept[count - 1]]:
            continue
        _rank(y, x, by_return[t], others, return_ranks)
        found[t, 0] = _correlation(x, y, kept[:count], others[:count])
        found[t, 1] = _correlation(score_ranks, return_ranks, kept[:count], others[:count])
        _quantile_means(x, y, kept[:count], means[t])


@inner
def _rank(values: Floats, other: Floats, order: Ints, kept: Ints, ranks: Floats) -> int:
    """List the assets that have both values, in order, and give ties their mean rank."""
    count = 0
    for i in order:
        kept[count] = i
        count += 0 if np.isnan(values[i] + other[i]) else 1
    first = 0
    for end in range(1, count + 1):
        if end == count or values[kept[end]] != values[kept[first]]:
            for place in range(first, end):
                ranks[kept[place]] = (first + end) / 2
            first = end
    return count


@inner
def _correlation(x: Floats, y: Floats, by_x: Ints, by_y: Ints) -> float:
    if y[by_y[0]] == y[by_y[-1]]:
        return np.nan
    # Sums around the medians lose no digits, and need only one pass.
    x_middle, y_middle = x[by_x[len(by_x) // 2]], y[by_y[len(by_y) // 2]]
    x_sum = y_sum = xx = yy = xy = 0.0
    for i in by_x:
        a, b = x[i] - x_middle, y[i] - y_middle
        x_sum, y_sum, xx, yy, xy = x_sum + a, y_sum + b, xx + a * a, yy + b * b, xy + a * b
    n = len(by_x)
    return (n * xy - x_sum * y_sum) / math.sqrt((n * xx - x_sum**2) * (n * yy - y_sum**2))


@inner
def _quantile_means(scores: Floats, returns: Floats, kept: Ints, means: Floats) -> None:
    """Read the returns' running sum at each quantile's end. Along a tie, it rises evenly."""
    size, first, group = len(kept) / len(means), 0, 0
    before = running = passed = 0.0
    for end in range(1, len(kept) + 1):
        running += returns[kept[end - 1]]
        if end == len(kept) or scores[kept[end]] != scores[kept[first]]:
            while (group + 1) * len(kept) <= end * len(means):
                reached = before + (running - before) * ((group + 1) * size - first) / (end - first)
                means[group], passed, group = (reached - passed) / size, reached, group + 1
            before, first = running, end
    for group in range(len(means)):
        means[group] -= running / len(kept)
