"""Weights that spend a budget within limits on each asset, on each group's sum, and on shorts.

Each asset has a *demand*: its best weight at a given pull. One price is taken off all pulls, so
that the weights sum to 1. A group that would then pass a limit gets the price that just meets it,
and shorts that would pass theirs pay a surcharge. The projection and the trade that pays differ
only in their demands.
"""

from collections.abc import Callable

import numpy as np

from olps_gym.accounting.levels import (
    ABOVE,
    BELOW,
    LEVEL_ROWS,
    ROUNDS,
    add_nearest,
    clip,
    next_price,
)
from olps_gym.arrays import Floats
from olps_gym.compiling import inner

GROUP, GROUP_LEAST, GROUP_MOST = range(3)  # the rows of `Limits.groups`; cash is group 0
WIDEST_ACTION = 1e4  # beyond this spread, prices could not be found to the last digits

# From the problem's own rows, an asset, its pull and the surcharge to a weight and its slope.
Demand = Callable[[Floats, int, float, float], tuple[float, float]]

# Rows of the work. By asset, in the order of the groups and without those that cannot move:
_PLACE, _PULL, _LOW, _HIGH, _WEIGHT, _SLOPE = range(LEVEL_ROWS, LEVEL_ROWS + 6)
# By group: where it begins there, its limits, what its assets can sum to, and their least longs and
# shorts; then the sum and the shorts of the assets that cannot move.
_FIRST, _LEAST, _MOST, _LOWEST, _HIGHEST, _LONG, _SHORT = range(_SLOPE + 1, _SLOPE + 8)
_FIXED, _FIXED_SHORT = _SHORT + 1, _SHORT + 2
# By group: the prices that meet its limits; the last one tried, with the sum and its slope there.
_CHEAPEST, _DEAREST, _PRICE, _SUM, _STEEPNESS = range(_FIXED_SHORT + 1, _FIXED_SHORT + 6)
_FOUND, _OWN = _STEEPNESS + 1, _STEEPNESS + 2  # the common price and the surcharge; the problem
_CLOSE = 1e-13


def work_for(assets: int, rows: int = 0) -> Floats:
    """Return the working space for problems with so many rows of their own."""
    return np.empty((_OWN + rows, assets + 2))


def by_group(groups: Floats) -> tuple[Floats, Floats, Floats]:
    """Return (groups, assets) of 1 for a member, and each group's least and greatest sum."""
    numbers, firsts = np.unique(groups[GROUP], return_index=True)
    members = (groups[GROUP] == numbers[:, None]).astype(np.float64)
    return members, groups[GROUP_LEAST, firsts], groups[GROUP_MOST, firsts]


@inner(forceinline=False)
def project(
    action: Floats,
    allowed: bool,
    low: Floats,
    high: Floats,
    groups: Floats,
    short: float,
    work: Floats,
    out: Floats,
) -> None:
    """Write the nearest weights. An action that the other limits allow is in `out` already."""
    if allowed and _within_limits(action, groups, work[_SUM]):
        return
    top, bottom = -np.inf, np.inf  # halves, whose difference cannot overflow
    for i in range(len(action)):
        top = action[i] / 2 if (low[i] < high[i]) & (action[i] / 2 > top) else top
        bottom = action[i] / 2 if (low[i] < high[i]) & (action[i] / 2 < bottom) else bottom
    scale = clip(WIDEST_ACTION / (top - bottom), 0.0, 2.0)
    for i in range(len(action)):
        out[i] = scale * (action[i] / 2 - top)
    count = arrange(work[:0], out, low, high, groups, work, out)
    solve(_nearest_demand, work, count, short, 1.0, False)
    for j in range(int(work[_FIRST, count])):
        out[int(work[_PLACE, j])] = work[_WEIGHT, j]


@inner(forceinline=True)
def _nearest_demand(problem: Floats, i: int, pull: float, surcharge: float) -> tuple[float, float]:
    sold = pull + surcharge
    weight = pull if pull >= 0.0 else sold if sold < 0.0 else 0.0
    return weight, 1.0 if (pull >= 0.0) | (sold < 0.0) else 0.0


@inner(forceinline=True)
def _within_limits(weights: Floats, groups: Floats, sums: Floats) -> bool:
    within = True
    for g in range(len(sums)):
        sums[g] = 0.0
    for i in range(len(weights)):
        sums[np.uint64(groups[GROUP, i])] += weights[i]
    for i in range(len(weights)):
        total = sums[np.uint64(groups[GROUP, i])]
        within &= groups[GROUP_LEAST, i] - 10 * _CLOSE <= total
        within &= total <= groups[GROUP_MOST, i] + 10 * _CLOSE
    return within


@inner(forceinline=False)
def arrange(
    problem: Floats,
    pulls: Floats,
    low: Floats,
    high: Floats,
    groups: Floats,
    work: Floats,
    weights: Floats,
) -> int:
    """Sort a problem into the work, and write the weights that cannot move. Count the groups."""
    count = 0
    for i in range(len(low)):
        count = int(groups[GROUP, i]) + 1 if groups[GROUP, i] >= count else count
    for g in range(count + 1):
        work[_FIRST, g], work[_FIXED, g], work[_FIXED_SHORT, g] = 0.0, 0.0, 0.0
        work[_LEAST, g], work[_MOST, g] = -np.inf, np.inf
    for i in range(len(low)):
        g = np.uint64(groups[GROUP, i])  # type: ignore[assignment]
        work[_LEAST, g], work[_MOST, g] = groups[GROUP_LEAST, i], groups[GROUP_MOST, i]
        if low[i] < high[i]:
            work[_FIRST, g] += 1.0
        elif low[i] != 0.0:
            work[_FIXED, g] += low[i]
            work[_FIXED_SHORT, g] -= clip(low[i], -np.inf, 0.0)
    for g in range(count):  # each group is filled from its end
        work[_FIRST, g + 1] += work[_FIRST, g]
    for i in range(len(low) - 1, -1, -1):
        if low[i] < high[i]:
            g = np.uint64(groups[GROUP, i])  # type: ignore[assignment]
            work[_FIRST, g] -= 1.0
            j = np.uint64(work[_FIRST, g])
            work[_PLACE, j], work[_PULL, j] = i, pulls[i]
            work[_LOW, j], work[_HIGH, j] = low[i], high[i]
            for row in range(len(problem)):
                work[_OWN + row, j] = problem[row, i]
        weights[i] = low[i]
    return count


@inner(forceinline=False)
def solve(demand: Demand, work: Floats, count: int, short: float, unit: float, warm: bool) -> bool:
    """Find the weights of an arranged problem, and say whether the limit on shorts binds.

    Args:
        unit: The size of a price that moves a weight far.
        warm: Whether the work holds the prices of a similar problem, to begin from.
    """
    limit = _give_way(work, count, short)
    if not warm:
        work[_FOUND, 0], work[_FOUND, 1] = 0.0, 0.0
        for g in range(count):
            work[_CHEAPEST, g], work[_DEAREST, g] = -np.inf, np.inf
    surcharge, cheap, dear, reach = work[_FOUND, 1], -np.inf, np.inf, unit
    for _ in range(ROUNDS):
        work[_FOUND, 1] = surcharge
        _price_the_groups(demand, work, count, unit)
        if short == 0.0:
            break
        sold, slope, noise = _sold(work, count)
        excess = sold - limit
        if abs(excess) <= noise:
            break
        cheap, dear = (surcharge, dear) if excess > 0.0 else (cheap, surcharge)
        if dear == 0.0 or dear - cheap <= 1e-15 * surcharge:
            break
        reach = clip(reach, surcharge, np.inf) * 2
        surcharge = clip(next_price(surcharge, excess / slope, cheap, dear, reach), 0.0, reach)
    return bool(work[_FOUND, 1] > 0.0)


@inner(forceinline=False)
def unpack(work: Floats, count: int, weights: Floats, slopes: Floats, pools: Floats) -> None:
    """Write each moving weight, its slope, and its group if that has its own price, or else 0."""
    for g in range(count):
        for j in range(int(work[_FIRST, g]), int(work[_FIRST, g + 1])):
            i = int(work[_PLACE, j])
            weights[i], slopes[i] = work[_WEIGHT, j], work[_SLOPE, j]
            pools[i] = g if _has_own_price(work, g) else 0


@inner(forceinline=True)
def _has_own_price(work: Floats, g: int) -> bool:
    return not work[_CHEAPEST, g] < work[_FOUND, 0] < work[_DEAREST, g]


@inner(forceinline=False, fastmath={"reassoc"})
def _give_way(work: Floats, count: int, short: float) -> float:
    """Loosen the groups' limits until they can be kept. Return the limit on shorts, likewise."""
    least = most = 0.0
    for g in range(count):
        lowest = highest = work[_FIXED, g]
        long, sold = work[_FIXED, g] + work[_FIXED_SHORT, g], work[_FIXED_SHORT, g]
        for j in range(np.uint64(work[_FIRST, g]), np.uint64(work[_FIRST, g + 1])):
            lowest, highest = lowest + work[_LOW, j], highest + work[_HIGH, j]
            long += work[_LOW, j] if work[_LOW, j] > 0.0 else 0.0
            sold -= work[_HIGH, j] if work[_HIGH, j] < 0.0 else 0.0
        work[_LOWEST, g], work[_HIGHEST, g] = lowest, highest
        work[_LONG, g], work[_SHORT, g] = long, sold
        least += clip(work[_LEAST, g], lowest, highest)
        most += clip(work[_MOST, g], lowest, highest)
    if least > 1.0 or most < 1.0:
        wanted, sums = work[_LEAST if least > 1.0 else _MOST, :count], work[_SUM, :count]
        for g in range(count):
            kept, sums[g] = clip(wanted[g], work[_LOWEST, g], work[_HIGHEST, g]), 0.0
            work[BELOW, g] = work[_LOWEST, g] if least > 1.0 else kept
            work[ABOVE, g] = kept if least > 1.0 else work[_HIGHEST, g]
        add_nearest(wanted, work, 1.0, sums)
        for g in range(count):
            work[_LEAST, g] = work[_MOST, g] = sums[g]
    longs = shorts = 0.0
    for g in range(count):
        work[_LEAST, g] = least = clip(work[_LEAST, g], work[_LOWEST, g], work[_HIGHEST, g])
        work[_MOST, g] = most = clip(work[_MOST, g], work[_LOWEST, g], work[_HIGHEST, g])
        longs += clip(least + work[_SHORT, g], work[_LONG, g], np.inf)
        shorts += clip(work[_LONG, g] - most, work[_SHORT, g], np.inf)
    return clip(longs - 1.0, clip(shorts, short, np.inf), np.inf)


@inner(forceinline=False)
def _price_the_groups(demand: Demand, work: Floats, count: int, unit: float) -> None:
    """Find the common price, and that of each group which would pass a limit at it.

    The price that meets a limit does not depend on the other groups, so it is found only once.
    """
    for g in range(count):
        work[_PRICE, g] = np.nan
    first_round = True
    while True:
        priced = False
        for g in range(count):
            is_pinned = work[_LEAST, g] == work[_MOST, g]
            for side in range(2 - is_pinned):
                row, limit = _CHEAPEST + side, work[_MOST - side, g]
                is_known = abs(work[row, g]) < np.inf
                if first_round:  # what bound the last problem is likely to bind this one
                    is_due = is_known or is_pinned
                else:
                    is_due = not is_known and (work[_SUM, g] - limit) * (1 - 2 * side) > _CLOSE
                if is_due:
                    start, priced = work[row, g] if is_known else work[_FOUND, 0], True
                    work[row, g] = _search(demand, work, g, g + 1, limit, start, unit, False)
            if is_pinned:
                work[_DEAREST, g] = work[_CHEAPEST, g]
        if not (priced or first_round):
            return
        work[_FOUND, 0] = _search(demand, work, 0, count, 1.0, work[_FOUND, 0], unit, True)
        first_round = False


@inner(forceinline=False, fastmath={"reassoc"})
def _search(
    demand: Demand,
    work: Floats,
    first: int,
    stop: int,
    budget: float,
    price: float,
    reach: float,
    is_common: bool,
) -> float:
    """Return the price at which some groups spend a budget, and write their weights there."""
    cheap, dear, surcharge, problem = -np.inf, np.inf, work[_FOUND, 1], work[_OWN:]
    for attempt in range(ROUNDS):
        excess, slope = -budget, 0.0
        for g in range(first, stop):
            own = clip(price, work[_CHEAPEST, g], work[_DEAREST, g]) if is_common else price
            if own != work[_PRICE, g]:
                total, steepness = work[_FIXED, g], 0.0
                # Longs pay half of the surcharge, so that the prices hardly move as it is sought.
                for j in range(np.uint64(work[_FIRST, g]), np.uint64(work[_FIRST, g + 1])):
                    pull = work[_PULL, j] - (own + surcharge / 2)
                    wanted, change = demand(problem, j, pull, surcharge)
                    work[_WEIGHT, j] = weight = clip(wanted, work[_LOW, j], work[_HIGH, j])
                    work[_SLOPE, j] = change = change if weight == wanted else 0.0
                    total, steepness = total + weight, steepness + change
                work[_PRICE, g], work[_SUM, g], work[_STEEPNESS, g] = own, total, steepness
            if own == price:
                excess, slope = excess + work[_SUM, g], slope + work[_STEEPNESS, g]
            else:
                excess += work[_MOST if own > price else _LEAST, g]
        resolution = 4e-16 * (abs(price) + surcharge)
        if abs(excess) <= _CLOSE + resolution * slope or dear - cheap <= resolution:
            break
        cheap, dear = (price, dear) if excess > 0.0 else (cheap, price)
        reach = clip(reach, abs(price), np.inf) * 2
        if attempt < ROUNDS - 1:
            price = next_price(price, excess / slope, cheap, dear, reach)
    return price


@inner(forceinline=False, fastmath={"reassoc"})
def _sold(work: Floats, count: int) -> tuple[float, float, float]:
    """Return how much is sold short, how fast a surcharge lowers that, and its rounding."""
    sold = slope = noise = shared_short = shared = 0.0
    for g in range(count):
        noise += _CLOSE + 1e-15 * (abs(work[_PRICE, g]) + work[_FOUND, 1]) * work[_STEEPNESS, g]
        sold, of_shorts = sold + work[_FIXED_SHORT, g], 0.0
        for j in range(np.uint64(work[_FIRST, g]), np.uint64(work[_FIRST, g + 1])):
            sold -= work[_WEIGHT, j] if work[_WEIGHT, j] < 0.0 else 0.0
            of_shorts += work[_SLOPE, j] if work[_WEIGHT, j] < 0.0 else 0.0
        if not _has_own_price(work, g):
            shared_short, shared = shared_short + of_shorts, shared + work[_STEEPNESS, g]
        elif of_shorts > 0.0:  # what shorts give up, the longs at the same price give up too
            slope += of_shorts * (1.0 - of_shorts / work[_STEEPNESS, g])
    slope += shared_short * (1.0 - shared_short / shared) if shared > 0.0 else 0.0
    return sold, slope, noise
