"""Minimising a quadratic over many weights, by moving many on and off their bounds at once.

This is block principal pivoting (Júdice and Pires 1994), with a budget. `quadratic.py` moves one
weight a round, which is quicker for a few dozen and far slower for hundreds.
"""

import numpy as np

from olps_baselines.maths.matrices import Dense, LowRank
from olps_baselines.maths.quadratic import TOLERANCE, minimise_quadratic
from olps_gym.arrays import Floats

_MANY = 64
_ROUNDS, _PATIENCE = 200, 3


def minimise(
    matrix: Dense | LowRank,
    linear: Floats,
    lower: Floats,
    upper: Floats,
    start: Floats,
    last: Floats | None = None,
) -> Floats:
    """Return what `minimise_quadratic` does, to the same bound.

    Args:
        matrix: The A of ½pᵀAp − linear·p.
        linear: Its linear term.
        lower: The least weights.
        upper: The greatest weights.
        start: Feasible weights, whose sum is kept.
        last: The answer to a like problem, feasible or not; `start` by default.
    """
    if len(start) > _MANY:
        try:
            found = _pivot(
                matrix, linear, lower, upper, start.sum(), start if last is None else last
            )
        except np.linalg.LinAlgError:
            found = None
        if found is not None:
            return found
    return minimise_quadratic(matrix.dense(), linear, lower, upper, start)


def _pivot(
    matrix: Dense | LowRank,
    linear: Floats,
    lower: Floats,
    upper: Floats,
    total: float,
    last: Floats,
) -> Floats | None:
    """Return the minimum, or None if it cannot be proved to be that."""
    slack = TOLERANCE * max(matrix.diagonal().max(), np.abs(linear).max()) / 2
    movable = lower < upper
    free = (lower < last) & (last < upper)
    point = np.where(last >= upper, upper, lower)
    slope, fewest, patience = matrix.times(point) - linear, len(point) + 1, _PATIENCE
    for _ in range(_ROUNDS):
        if not free.any():  # some weight must meet the budget: take the one that costs least
            side = 1 if point.sum() <= total else -1
            able = point < upper if side > 0 else point > lower
            free[np.where(able, side * slope, np.inf).argmin()] = True
        # Level the slopes of the free weights, whatever their bounds.
        rows = np.flatnonzero(free)
        sides = np.column_stack([slope[rows].mean() - slope[rows], np.ones(len(rows))])
        step, per_level = matrix.solve(rows, sides).T
        step = step + per_level * (total - point.sum() - step.sum()) / per_level.sum()
        point[rows] += step
        slope += matrix.rows_times(rows, step)

        above = slope - slope[rows].mean()
        held_back = ~free & movable & (np.where(point == upper, above, -above) > slack)
        wrong = np.flatnonzero(held_back | (point < lower) | (point > upper))
        if not len(wrong):
            return point if np.abs(above[rows]).max() <= slack else None
        fewest, patience = (
            (len(wrong), _PATIENCE) if len(wrong) < fewest else (fewest, patience - 1)
        )
        wrong = wrong if patience >= 0 else wrong[-1:]  # one at a time breaks a cycle
        bounded = np.minimum(np.maximum(point[wrong], lower[wrong]), upper[wrong])
        slope += matrix.rows_times(wrong, bounded - point[wrong])
        point[wrong], free[wrong] = bounded, ~free[wrong]
    return None
