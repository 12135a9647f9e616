"""The test of a difference in CVaR or in maximum drawdown. Both depend on a few bad periods."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from olps_gym.arrays import Floats, Ints
from olps_gym.comparison.runs import AgentRuns
from olps_gym.comparison.statistics import LEVEL, Edge, excess_over, seed_margin, student
from olps_gym.compiling import kernel
from olps_gym.evaluation.metrics import log_growths, tail_count

_RESAMPLES = 1000
_BLOCKS = 10  # they must be long, to keep spells of high volatility together
_LEAST = 1e-6  # a smaller loss counts as this, so that it has a logarithm
_ROUNDING = 1e-9


def advantages(
    by: str, agents: Sequence[AgentRuns], benchmark: AgentRuns, level: float
) -> list[Edge]:
    """Return by how much each agent's risk is below the benchmark's.

    What is tested is the log of the ratio of the two losses in log wealth. Its error is that of a
    circular block bootstrap, with the same blocks for all runs. Holm's step-down allows for the
    number of agents.
    """
    theirs = _Risk.of(by, benchmark)
    risks = [theirs if runs is benchmark else _Risk.of(by, runs) for runs in agents]
    gains = [float(_log_loss(theirs.typical) - _log_loss(own.typical)) for own in risks]
    errors = [float((theirs.resampled - own.resampled).std(ddof=1)) for own in risks]
    seeds = [excess_over(own.by_seed, theirs.by_seed) for own in risks]

    def margin(k: int, level: float, with_seeds: bool = True) -> float:
        over_periods = student(level, _BLOCKS) * errors[k]
        return math.hypot(over_periods, seed_margin(seeds[k], level) * with_seeds)

    def significant(with_seeds: bool) -> set[int]:
        left, found = {k for k, own in enumerate(risks) if own is not theirs}, set[int]()
        while more := {
            k for k in left if abs(gains[k]) > margin(k, level / len(left), with_seeds) + _ROUNDING
        }:
            found, left = found | more, left - more
        return found

    def edge(k: int) -> Edge:
        own, value = _log_loss(risks[k].typical), theirs.typical - risks[k].typical
        with np.errstate(over="ignore"):
            kept = np.exp(-np.exp(own + margin(k, LEVEL) * np.array([1, 0, -1])))
        low, _, high = (value + kept - kept[1]).tolist()
        too_few = len(seeds[k]) if k in but_for_seeds - differ and len(seeds[k]) > 1 else 0
        return Edge(value, low, high, int(np.sign(gains[k])) * (k in differ), too_few)

    differ, but_for_seeds = significant(True), significant(False)
    return [*map(edge, range(len(agents)))]


class _Risk(NamedTuple):
    """An agent's metric, and the log of its loss for each seed and in each resample."""

    typical: float
    by_seed: Floats
    resampled: Floats

    @classmethod
    def of(cls, by: str, runs: AgentRuns) -> "_Risk":
        starts = np.random.default_rng(0).random((_RESAMPLES, _BLOCKS))
        losses = [
            _RESAMPLED[by](run.growth, (starts * len(run.growth)).astype(np.int64))
            for run in runs.results
        ]
        by_seed = runs.metrics_by_seed[by]
        return cls(runs.metrics[by], _log_loss(by_seed), _log_loss(np.array(losses)).mean(axis=0))


def _log_loss(share: Any) -> Floats:
    """Return the log of the fall in log wealth when this share is lost."""
    return np.asarray(np.log(np.maximum(-np.log1p(-np.minimum(share, 1 - 1e-16)), _LEAST)))


def _drawdowns(growth: Floats, starts: Ints) -> Floats:
    falls = np.empty(len(starts))
    _deepest_falls.run(np.tile(log_growths(growth), 2), starts, falls)
    return np.asarray(-np.expm1(-falls))


def _cvars(growth: Floats, starts: Ints) -> Floats:
    order, means = np.argsort(growth), np.empty(len(starts))
    _tail_means.run(growth[order], order, tail_count(len(growth)), starts, means)
    return 1 - means


_RESAMPLED: dict[str, Callable[[Floats, Ints], Floats]] = {
    "max_drawdown": _drawdowns,
    "cvar": _cvars,
}


@kernel
def _deepest_falls(twice: Floats, starts: Ints, falls: Floats) -> None:
    periods = len(twice) // 2
    for k in range(len(starts)):
        fall = deepest = 0.0
        for block in range(_BLOCKS):
            for t in range(starts[k, block], starts[k, block] + (periods + block) // _BLOCKS):
                fall = max(fall - twice[t], 0.0)
                deepest = max(deepest, fall)
        falls[k] = deepest


@kernel
def _tail_means(ordered: Floats, order: Ints, count: int, starts: Ints, means: Floats) -> None:
    """Take the periods from the worst up, each as often as a resample's blocks hold it."""
    periods = len(order)
    for k in range(len(starts)):
        left, total, rank = count, 0.0, 0
        while left:
            for block in range(_BLOCKS):
                place = order[rank] - starts[k, block]
                if left and place + periods * (place < 0) < (periods + block) // _BLOCKS:
                    left, total = left - 1, total + ordered[rank]
            rank += 1
        means[k] = total / count
