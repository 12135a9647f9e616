"""Aggregates over seeds and tasks, with stratified bootstrap intervals.

They follow Agarwal and others (2021), "Deep reinforcement learning at the edge of the statistical
precipice". Scores are a matrix of tasks by seeds. A resample draws each task's seeds on their own,
with replacement, and an interval is the middle 95% of a statistic over the resamples.

Every resample of one seed is the same, which would give an interval of no width. Such scores say
nothing about other seeds, so their interval is NaN.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Floats, Ints, read_only
from olps_gym.comparison.statistics import interquartile_mean

RESAMPLES = 10_000
_FEWER = 2_000  # for profiles and pairs, of which there are many; as in rliable
_ENDS = 2.5, 97.5


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def mean(scores: Floats) -> Estimate:
    return _estimate(scores, lambda pooled: pooled.mean(axis=-1))


def iqm(scores: Floats) -> Estimate:
    """Return the mean of the middle half of all the runs."""
    return _estimate(scores, interquartile_mean)


def profile(scores: Floats, thresholds: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the share of runs above each threshold, and the low and high edges of its band."""
    above = (scores.reshape(-1, 1) > thresholds).astype(np.float64)
    low, high = np.full((2, len(thresholds)), np.nan)
    if scores.shape[1] > 1:
        shares = np.hstack([*_counts(*scores.shape, 0)]) @ above / scores.size
        low, high = np.percentile(shares, _ENDS, axis=0)
    return above.mean(axis=0), low, high


def improvement(scores: Floats, others: Floats) -> Estimate:
    """Return the chance that a run beats one of the others on a random task. A tie counts half."""
    wins = (1 + np.sign(scores[:, :, None] - others[:, None, :])) / 2
    if wins[0].size == 1:
        return Estimate(float(wins.mean()))
    # The two agents' seeds are unrelated, so each has its own stream of draws.
    own, theirs = _counts(*scores.shape, 0), _counts(*others.shape, 1)
    chances = np.einsum("trs,trs->r", own @ wins, theirs) / wins.size
    return Estimate(float(wins.mean()), *np.percentile(chances, _ENDS).tolist())


def _estimate(scores: Floats, statistic: Callable[[Floats], Floats]) -> Estimate:
    value, (tasks, seeds) = float(statistic(scores.ravel())), scores.shape
    if seeds == 1:
        return Estimate(value)
    resampled = scores[np.arange(tasks)[:, None], _draws(tasks, seeds, 0)]
    ends = np.percentile(statistic(resampled.reshape(RESAMPLES, -1)), _ENDS)
    return Estimate(value, *ends.tolist())


@lru_cache(maxsize=4)
def _draws(tasks: int, seeds: int, stream: int) -> Ints:
    """Return which seeds each resample draws. No interval depends on who else is on the card."""
    return read_only(np.random.default_rng(stream).integers(seeds, size=(RESAMPLES, tasks, seeds)))


@lru_cache(maxsize=16)
def _counts(tasks: int, seeds: int, stream: int) -> Floats:
    """Return how often each seed is drawn, by task and resample."""
    draws = _draws(tasks, seeds, stream)[:_FEWER].swapaxes(0, 1)
    counts = np.stack([(draws == seed).sum(axis=-1) for seed in range(seeds)], axis=-1)
    return read_only(counts.astype(np.float64))
