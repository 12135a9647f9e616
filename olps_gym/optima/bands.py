"""The best way to trade two assets under a proportional fee, by dynamic programming.

The state is what is known of the drift, and the first asset's holding. With Q the value of holding
each weight through the next period, the best trade moves the holding into a band: from where Q
stops rising by more than the fee, to where it falls by more. Relative value iteration finds Q.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from itertools import product

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.markets.processes import HiddenRegimes, Signals

_WEIGHTS, _BELIEFS, _MOST_STATES = 41, 201, 20_000
_REACH = 4.5  # of a signal's grid, in standard deviations
_TOLERANCE, _MOST_ROUNDS = 1e-8, 50_000


@dataclass(frozen=True, eq=False)
class Bands:
    """A solved programme.

    Attributes:
        grids: The values of each part of the state at which it is solved.
        weights: Those of the first asset.
        values: Q, for each point of the grids and each weight.
        toll: The log growth that moving all the money costs.
        growth: The long-run log growth a period.
    """

    grids: Sequence[Floats]
    weights: Floats
    values: Floats
    toll: float
    growth: float

    def weight(self, states: Floats, held: Floats) -> Floats:
        """Return the first asset's best weight, from (markets, parts) states and its holdings."""
        places = [_between(grid, own) for grid, own in zip(self.grids, states.T, strict=True)]
        values = np.zeros((len(states), len(self.weights)))
        for corner in product((0, 1), repeat=len(places)):
            sides = list(zip(places, corner, strict=True))
            share = math.prod(part if upper else 1 - part for (_, part), upper in sides)
            values += np.asarray(share)[:, None] * self.values[*(at + up for (at, _), up in sides)]
        slope = self.toll * self.weights
        low, high = (self.weights[(values + sign * slope).argmax(axis=1)] for sign in (-1, 1))
        return np.asarray(np.clip(held, low, high))


@lru_cache(maxsize=16)
def solve(process: Signals | HiddenRegimes, cost: float, least: float) -> Bands | None:
    """Return the bands where each asset has a weight of at least `least`; None for too many states.

    It treats the holding's drift within a period as independent of the next state.
    """
    weights, toll = np.linspace(least, 1 - least, _WEIGHTS), -math.log1p(-cost)
    if isinstance(process, Signals):
        grids = [_signal_grid(kept) for kept in process.persistence]
        if math.prod(map(len, grids)) > _MOST_STATES:
            return None
        moves = [*map(_signal_moves, grids, process.persistence)]
        drifts = reduce(np.add.outer, map(np.multiply, process.strength, grids))
        gains = _growth(drifts, weights, process.volatility)
    else:
        grids = [np.linspace(-1, 1, _BELIEFS)]
        moves, odds = [_belief_moves(grids[0], process)], (1 + grids[0][:, None]) / 2
        up, down = _growth(process.drift * np.array([1, -1]), weights, process.volatility)
        gains = odds * up + (1 - odds) * down

    nodes, chances = normal_nodes(15)
    grown = weights[:, None] * np.exp(2**0.5 * process.volatility * nodes)
    drifted = grown / (grown + 1 - weights[:, None])
    drift = _transitions(weights, drifted, chances).T
    gains = gains - toll * abs(drifted - drifted.clip(least, 1 - least)) @ chances

    worth, slope = np.zeros_like(gains), toll * weights
    for _ in range(_MOST_ROUNDS):
        later = worth
        for axis, matrix in enumerate(moves):
            later = np.moveaxis(np.tensordot(matrix, later, (1, axis)), 0, axis)
        values = gains + later @ drift
        selling = np.maximum.accumulate(values + slope, axis=-1) - slope
        buying = np.maximum.accumulate((values - slope)[..., ::-1], axis=-1)[..., ::-1] + slope
        change = np.maximum(selling, buying) - worth
        worth += change - change.flat[0]
        if np.ptp(change) < _TOLERANCE:
            return Bands(grids, weights, values, toll, float(change.mean()))
    return None


def normal_nodes(count: int) -> tuple[Floats, Floats]:
    """Return nodes and chances that stand for a standard normal number."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    return nodes, weights / weights.sum()


def _growth(drifts: Floats, weights: Floats, volatility: float) -> Floats:
    """Return the mean log growth of each weight, where the two assets have m = ± each drift."""
    nodes, chances = normal_nodes(9)
    half = drifts[..., None, None] + volatility * nodes / 2**0.5
    gross = weights[:, None] * np.exp(half) + (1 - weights[:, None]) * np.exp(-half)
    return np.asarray(np.log(gross) @ chances - volatility**2 / 2)


def _signal_grid(persistence: float) -> Floats:
    step = min(0.8 * math.sqrt(1 - persistence**2), 0.2)  # fine enough for one period's news
    return np.linspace(-_REACH, _REACH, 1 + 2 * math.ceil(_REACH / step))


def _signal_moves(grid: Floats, persistence: float) -> Floats:
    density = np.exp(-((grid - persistence * grid[:, None]) ** 2) / (2 * (1 - persistence**2)))
    return np.asarray(density / density.sum(axis=1, keepdims=True))


def _belief_moves(grid: Floats, process: HiddenRegimes) -> Floats:
    """Return how the mean of the hidden sign moves, as one more period is seen."""
    nodes, chances = normal_nodes(61)
    clarity = 2**0.5 * process.drift / process.volatility
    evidence = clarity * np.concatenate([nodes + clarity, nodes - clarity])
    before = np.arctanh(grid.clip(-1 + 1e-12, 1 - 1e-12))[:, None]
    odds = np.hstack([np.outer(1 + grid, chances), np.outer(1 - grid, chances)]) / 2
    return _transitions(grid, (2 * process.stay - 1) * np.tanh(before + evidence), odds)


def _transitions(grid: Floats, outcomes: Floats, chances: Floats) -> Floats:
    """Return the matrix that shares each point's outcomes between their neighbours on the grid."""
    below, part = _between(grid, outcomes)
    matrix, rows = np.zeros((len(grid), len(grid))), np.arange(len(grid))[:, None]
    np.add.at(matrix, (rows, below), chances * (1 - part))
    np.add.at(matrix, (rows, below + 1), chances * part)
    return matrix


def _between(grid: Floats, values: Floats) -> tuple[np.ndarray, Floats]:
    """Return the point of an even grid below each value, and the share of the way to the next."""
    place = np.clip((values - grid[0]) / (grid[1] - grid[0]), 0, len(grid) - 1 - 1e-9)
    below = place.astype(np.int64)
    return below, place - below
