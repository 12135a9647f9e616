"""The Euclidean projection of an action on the portfolios that may be held."""

import numpy as np

from olps_gym.accounting.terms import CAP, FLOOR
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inlined, outlined
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

ROUNDING = 1e-12


@inlined
def project(action: Floats, holdings: Floats, status: Codes, limits: Floats, out: Floats) -> None:
    """Write the feasible weights nearest to a finite `action` into `out`, a different array.

    Frozen assets keep their holdings, absent ones get nothing, and the tradable ones share the
    rest within their floors and caps. Where frozen holdings leave too little for the floors or
    too much for the caps, those limits give way in proportion.

    The rows of `limits` hold one floor and one cap for all assets but a last one of cash.
    """
    assets, floor = len(action), limits[FLOOR, 0]
    total, top, bottom, untradable = 0.0, action[0], action[0], 0
    for i in range(assets):
        total += action[i]
        top = action[i] if action[i] > top else top
        bottom = action[i] if action[i] < bottom else bottom
        untradable |= status[i]
    if untradable or limits[CAP, 0] < 1.0 or limits[FLOOR, assets - 1] != floor:
        _project_in_general(action, holdings, status, limits, out)
        return

    # The usual case, and the hot one: every asset has the same floor and nothing else binds.
    shift = (total - 1.0) / assets
    if bottom - shift >= floor - ROUNDING and abs(top) <= 2.0:
        if abs(total - 1.0) <= ROUNDING and bottom >= floor:
            shift = 0.0  # feasible weights are executed exactly
        for i in range(assets):
            out[i] = _larger(action[i] - shift, floor)
    else:
        # Only entries within `spare` of the top can rise above the floor, and those are few.
        spare, near = 1.0 - assets * floor, np.uint64(0)
        for i in range(assets):
            out[near] = height = action[i] - top  # so that huge actions keep their precision
            near += np.uint64(height > -spare)
        level = _water_level(out[:near], 0.0, spare)
        for i in range(assets):
            out[i] = floor + _larger(action[i] - top - level, 0.0)


@outlined
def hold(holdings: Floats, status: Codes, out: Floats) -> None:
    """Write the weights after no trade into `out`: the holdings, whatever the floor and the cap.

    Only an asset that is gone is sold. Its money goes to the long, tradable ones in proportion.
    """
    freed, invested, tradable = 0.0, 0.0, 0
    for i in range(len(holdings)):
        freed += holdings[i] if status[i] == ABSENT else 0.0
        invested += max(holdings[i], 0.0) if status[i] == TRADABLE else 0.0
        tradable += status[i] == TRADABLE
    for i in range(len(holdings)):
        out[i] = 0.0 if status[i] == ABSENT and tradable else holdings[i]
        if status[i] == TRADABLE:
            out[i] += freed * (max(holdings[i], 0.0) / invested if invested else 1.0 / tradable)


@outlined
def _project_in_general(
    action: Floats, holdings: Floats, status: Codes, limits: Floats, out: Floats
) -> None:
    free, floors, caps = 1.0, 0.0, 0.0
    total, feasible = 0.0, True
    for i in range(len(action)):
        total += action[i]
        if status[i] == TRADABLE:
            floors += limits[FLOOR, i]
            caps += limits[CAP, i]
            feasible &= limits[FLOOR, i] <= action[i] <= limits[CAP, i]
        else:
            stuck = holdings[i] if status[i] == FROZEN else 0.0
            free -= stuck
            feasible &= action[i] == stuck

    exact = feasible and abs(total - 1.0) <= ROUNDING
    if not exact and floors < free < caps:
        _share(action, status, limits, free - floors, out)
    for i in range(len(action)):
        if exact:
            out[i] = action[i]
        elif status[i] == FROZEN or caps == 0.0:  # with nothing to buy, nothing can be sold
            out[i] = holdings[i]
        elif status[i] != TRADABLE or free <= 0.0:
            out[i] = 0.0
        elif free <= floors:
            out[i] = limits[FLOOR, i] * free / floors
        elif free >= caps:
            out[i] = limits[CAP, i] * free / caps


@inlined
def _share(action: Floats, status: Codes, limits: Floats, spare: float, out: Floats) -> None:
    """Share `spare`, the money above the floors, among the tradable assets."""
    for i in range(len(out)):
        out[i] = 0.0 if status[i] == TRADABLE else -np.inf  # −inf marks a settled weight
    capped, level = True, 0.0
    while capped:
        top = -np.inf
        for i in range(len(out)):
            if out[i] > -np.inf:
                top = max(top, action[i])
        for i in range(len(out)):
            if out[i] > -np.inf:
                out[i] = max(action[i] - top - limits[FLOOR, i], -4.0)  # finite, yet hopeless
        level, capped = _water_level(out, -limits[FLOOR, 0], spare), False
        # A weight above its cap here is at its cap in the solution; the others start again.
        for i in range(len(out)):
            room = limits[CAP, i] - limits[FLOOR, i]
            if out[i] - level > room:
                out[i], spare, capped = -np.inf, max(spare - room, 0.0), True
    for i in range(len(out)):
        settled = out[i] == -np.inf
        out[i] = limits[CAP, i] if settled else limits[FLOOR, i] + max(out[i] - level, 0.0)


@inlined
def _water_level(heights: Floats, peak: float, water: float) -> float:
    """Solve Σ max(height − level, 0) = water by Michelot's rising iteration.

    `peak` is the greatest height, or less.
    """
    level, before = peak - water, len(heights) + 1
    while True:
        total, above = 0.0, 0
        for i in range(len(heights)):
            counts = heights[i] >= level
            total += heights[i] if counts else 0.0
            above += counts
        if above == 0 or above >= before:
            return level
        level, before = (total - water) / above, above


@inlined
def _larger(a: float, b: float) -> float:
    return a if a > b else b  # one instruction, where `max` also looks for NaN
