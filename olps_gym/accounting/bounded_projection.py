"""The projection where weights may be negative, or may move only so far."""

import numpy as np

from olps_gym.accounting.frictions import LEAST, MOST
from olps_gym.accounting.projection import ROUNDING, hold
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inlined, outlined
from olps_gym.markets.status import FROZEN, TRADABLE

_LOW, _HIGH, _LOWEST, _HIGHEST, _SIDE_LOW, _SIDE_HIGH, _SHORTS = range(MOST + 1, MOST + 8)
_FAR = 1e150  # differences beyond this cannot change the result, and might overflow


@outlined
def project_within(
    action: Floats,
    holdings: Floats,
    status: Codes,
    bounds: Floats,
    short: float,
    room: Floats,
    wealth: float,
    out: Floats,
) -> None:
    """Write the feasible weights nearest to a finite `action` into `out`, a different array.

    What cannot be traded, and the `room` of each trade, come first: the floor, the cap and the
    limit on shorts give way to them as little as they must. A `wealth` of 0 lifts the room.
    """
    low, high, lowest, highest = bounds[_LOW], bounds[_HIGH], bounds[_LOWEST], bounds[_HIGHEST]
    feasible = abs(_sum(action) - 1.0) <= ROUNDING and _shorts(action) <= short + ROUNDING
    for i in range(len(action)):
        if status[i] == TRADABLE:
            reach = room[i] / wealth
            lowest[i], highest[i] = holdings[i] - reach, holdings[i] + reach
            lowest[i] = lowest[i] if short > 0.0 else max(lowest[i], 0.0)
        else:
            lowest[i] = highest[i] = holdings[i] if status[i] == FROZEN else 0.0
        low[i] = min(max(bounds[LEAST, i], lowest[i]), highest[i])
        high[i] = min(max(bounds[MOST, i], lowest[i]), highest[i])
        feasible &= low[i] <= action[i] <= high[i]
        out[i] = action[i]
    if feasible:
        return
    if _sum(lowest) > 1.0 or _sum(highest) < 1.0:  # a delisted holding's money must go somewhere
        hold(holdings, status, out)
    elif _sum(low) > 1.0:
        _fit_evenly(lowest, low, out)
    elif _sum(high) < 1.0:
        _fit_evenly(high, highest, out)
    else:
        _fit_between(action, bounds, -np.inf, np.inf, 1.0, out)
        if _shorts(out) > short:
            # The limit binds, so the longs and the shorts each have a budget of their own.
            sold = max(short, _shorts(high), _sum_above_zero(low) - 1.0)
            _fit_between(action, bounds, 0.0, np.inf, 1.0 + sold, out)
            _fit_between(action, bounds, -np.inf, 0.0, -sold, bounds[_SHORTS])
            for i in range(len(out)):
                out[i] += bounds[_SHORTS, i]


@inlined
def _fit_evenly(low: Floats, high: Floats, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = 0.0
    _fit(out, low, high, 1.0, out)


@inlined
def _fit_between(
    action: Floats, bounds: Floats, least: float, most: float, total: float, out: Floats
) -> None:
    for i in range(len(action)):
        bounds[_SIDE_LOW, i] = min(max(bounds[_LOW, i], least), most)
        bounds[_SIDE_HIGH, i] = min(max(bounds[_HIGH, i], least), most)
    _fit(action, bounds[_SIDE_LOW], bounds[_SIDE_HIGH], total, out)


@outlined
def _fit(action: Floats, low: Floats, high: Floats, total: float, out: Floats) -> None:
    """Solve Σ clip(action − level, low, high) = total, by Bitran and Hax's fixing of variables.

    A weight is fixed by closing its bounds on it, so `low` and `high` are used up.
    """
    origin, level, fixed = 0.0, 0.0, True
    while fixed:
        free, excess = 0, -total
        for i in range(len(action)):
            if low[i] < high[i]:
                origin = origin if free else action[i]  # so that huge actions keep their precision
                free += 1
                excess += _offset(action[i], origin)
            else:
                excess += low[i]
        level, excess, fixed = excess / max(free, 1), -total, False
        for i in range(len(action)):
            excess += min(max(_offset(action[i], origin) - level, low[i]), high[i])
        # If the sum is too large the level must rise, so what is under its bound now stays there.
        for i in range(len(action)):
            weight = _offset(action[i], origin) - level
            if low[i] < high[i] and excess > 0.0 and weight < low[i]:
                high[i], fixed = low[i], True
            elif low[i] < high[i] and excess < 0.0 and weight > high[i]:
                low[i], fixed = high[i], True
    for i in range(len(action)):
        out[i] = min(max(_offset(action[i], origin) - level, low[i]), high[i])


@inlined
def _offset(value: float, origin: float) -> float:
    return min(max(value - origin, -_FAR), _FAR)


@inlined
def _sum(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total


@inlined
def _sum_above_zero(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += max(values[i], 0.0)
    return total


@inlined
def _shorts(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total -= min(values[i], 0.0)
    return total
