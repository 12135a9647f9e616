"""The Euclidean projection of an action on the portfolios that may be held."""

import numpy as np

from olps_gym.accounting.terms import CAP, FLOOR
from olps_gym.arrays import Codes, Floats, inlined
from olps_gym.markets.status import FROZEN, TRADABLE

ROUNDING = 1e-12
_OPEN = -1.0  # marks a weight that is not settled yet


@inlined
def project(action: Floats, holdings: Floats, status: Codes, limits: Floats, out: Floats) -> None:
    """Write the feasible weights nearest to a finite `action` into `out`, a different array.

    Frozen assets keep their holdings, absent ones get nothing, and the tradable ones share the
    rest within their floors and caps. Where frozen holdings leave too little for the floors or
    too much for the caps, those limits give way in proportion.
    """
    free, floors, caps = 1.0, 0.0, 0.0
    total, feasible = 0.0, True
    for i in range(len(action)):
        total += action[i]
        if status[i] == TRADABLE:
            out[i] = _OPEN
            floors += limits[FLOOR, i]
            caps += limits[CAP, i]
            feasible &= (limits[FLOOR, i] <= action[i]) & (action[i] <= limits[CAP, i])
        else:
            out[i] = holdings[i] if status[i] == FROZEN else 0.0
            free -= out[i]
            feasible &= action[i] == out[i]

    if feasible and abs(total - 1.0) <= ROUNDING:
        for i in range(len(action)):
            out[i] = action[i]
    elif caps == 0.0:  # nothing can be bought, so nothing can be sold
        for i in range(len(action)):
            out[i] = holdings[i]
    elif free <= floors:
        _scale_open(limits[FLOOR], free / floors if free > 0.0 else 0.0, out)
    elif free >= caps:
        _scale_open(limits[CAP], free / caps, out)
    else:
        _share_open(action, limits, free - floors, out)


@inlined
def _scale_open(limit: Floats, factor: float, out: Floats) -> None:
    for i in range(len(out)):
        if out[i] == _OPEN:
            out[i] = factor * limit[i]


@inlined
def _share_open(action: Floats, limits: Floats, spare: float, out: Floats) -> None:
    """Share `spare`, the money above the floors, among the open weights."""
    while True:
        # Measuring from the largest entry keeps huge actions from losing their precision.
        top = -np.inf
        for i in range(len(out)):
            top = max(top, action[i] if out[i] == _OPEN else -np.inf)
        level = _water_level(action, limits, top, spare, out)
        # A weight above its cap here is at its cap in the solution; the others start again.
        capped = False
        for i in range(len(out)):
            if out[i] == _OPEN and action[i] - top - level > limits[CAP, i]:
                out[i] = limits[CAP, i]
                spare -= limits[CAP, i] - limits[FLOOR, i]
                capped = True
        if not capped:
            break
    for i in range(len(out)):
        if out[i] == _OPEN:
            out[i] = max(action[i] - top - level, limits[FLOOR, i])


@inlined
def _water_level(action: Floats, limits: Floats, top: float, spare: float, out: Floats) -> float:
    """Solve Σ max(action − top − floor − level, 0) = spare by Michelot's rising iteration."""
    level = -spare - limits[FLOOR, 0]
    before = len(out) + 1
    while True:
        total, above = 0.0, 0
        for i in range(len(out)):
            excess = action[i] - top - limits[FLOOR, i]
            counts = (out[i] == _OPEN) & (excess >= level)
            total += excess if counts else 0.0
            above += counts
        if above == 0 or above >= before:
            return level
        level, before = (total - spare) / above, above
