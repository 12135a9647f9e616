"""The limits on a portfolio, and the one projection that brings any action within them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inner, kernel
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

ROUNDING = 1e-12
ANY_SIZE = 0.0  # as the wealth of a trade: with none, no trade is too large for its market

# Rows of the scratch: the weights that can be reached, those that are also allowed, and the bounds
# and the action as the search sees them.
_LOWEST, _HIGHEST, _LOW, _HIGH, _BELOW, _ABOVE, _HEIGHT, _ROWS = range(8)
_NEAR = 8.0  # levels up to this lose no precision that matters
_FAR = 1e150  # differences beyond this cannot change the result, and might overflow


class Limits(NamedTuple):
    """What weights may be held. They also sum to 1. Build it with `Limits.of`.

    Attributes:
        least, most: Each asset's least and greatest weight; with `short`, often infinite.
        short: The most that the negative weights may add up to.
        one_floor: Whether all that binds is one floor, the same for every asset.
    """

    least: Floats
    most: Floats
    short: float
    one_floor: bool

    @classmethod
    def of(cls, floors: ArrayLike, caps: ArrayLike, short: float = 0.0) -> Limits:
        """With `short` there are no floors, and the caps bound both sides."""
        most = np.array(caps, np.float64)
        least = -most if short else np.array(floors, np.float64)
        most = most if short else np.minimum(most, 1.0)
        one_floor = not short and bool((least == least[:1]).all() and (most == 1).all())
        return cls(least, most, float(short), one_floor)

    @property
    def floors(self) -> Floats:
        return np.maximum(self.least, 0.0)

    def among(self, columns: ArrayLike) -> Limits:
        """Return the limits of a portfolio of only these assets. Caps that are too low give way."""
        floors, caps = self.least[np.asarray(columns)], self.most[np.asarray(columns)]
        return Limits.of(floors, caps / caps.sum() if 0 < caps.sum() < 1 else caps, self.short)

    def allow(self, weights: Floats, slack: float) -> bool:
        """Whether every portfolio along the last axis is within the limits, but for rounding."""
        in_all = slack * (1 + 2 * self.short)
        return bool(
            ((weights >= self.least - slack) & (weights <= self.most + slack)).all()
            and (abs(weights.sum(axis=-1) - 1) <= in_all).all()
            and (not self.short or (weights.clip(max=0).sum(axis=-1) >= -self.short - in_all).all())
        )

    def nearest(
        self,
        action: Floats | None,
        holdings: Floats | None = None,
        status: Codes | None = None,
        room: Floats | None = None,
        wealth: float = ANY_SIZE,
    ) -> Floats:
        """Return `project` of an action or of each row of them; of None, as if with `no_trade`.

        By default every asset can be traded, in any size.

        Raises:
            FloatingPointError: An action is not finite.
        """
        assets = len(self.least)
        held = np.ascontiguousarray(np.zeros(assets) if holdings is None else holdings, np.float64)
        status = np.ascontiguousarray(np.zeros(assets) if status is None else status, np.int8)
        wanted = np.ascontiguousarray(held if action is None else action, np.float64)
        size = ANY_SIZE if room is None else float(wealth)
        room = np.ascontiguousarray(held if room is None else room, np.float64)
        weights = nearest(wanted.ravel(), action is None, held, status, room, size, self)
        return weights.reshape(wanted.shape)


def scratch_for(assets: int) -> Floats:
    """Return the working space that `project` needs for all but its usual case."""
    return np.empty((_ROWS, assets))


def nearest(
    actions: Floats,
    no_trade: bool,
    holdings: Floats,
    status: Codes,
    room: Floats,
    wealth: float,
    limits: Limits,
) -> Floats:
    """`Limits.nearest` for arrays that are flat, contiguous and of just these types."""
    out = np.empty(len(actions))
    if limits.one_floor and _usually.run(
        actions, no_trade, holdings, status, room, wealth, limits, out, None
    ):
        return out
    if _generally.run(
        actions, no_trade, holdings, status, room, wealth, limits, out, scratch_for(len(holdings))
    ):
        return out
    raise FloatingPointError(f"an action must be {len(holdings)} finite numbers")


def _project_each(
    actions: Floats,
    no_trade: bool,
    holdings: Floats,
    status: Codes,
    room: Floats,
    wealth: float,
    limits: Limits,
    out: Floats,
    scratch: Floats | None,
) -> bool:
    assets = len(limits.least)
    done = len(holdings) == len(status) == len(room) == assets
    for i in range(len(actions)):
        done &= abs(actions[i]) < np.inf
    first = 0
    while done and first < len(actions):
        action, weights = actions[first : first + assets], out[first : first + assets]
        done = len(action) == assets > 0 and project(
            action, no_trade, holdings, status, room, wealth, limits, weights, scratch
        )
        first += assets
    return done


_usually, _generally = kernel(_project_each), kernel(_project_each)  # without scratch, and with


@inner(forceinline=True)
def project(
    action: Floats,
    no_trade: bool,
    holdings: Floats,
    status: Codes,
    room: Floats,
    wealth: float,
    limits: Limits,
    out: Floats,
    scratch: Floats | None,
) -> bool:
    """Write the allowed weights nearest to a finite `action` into `out`, a different array.

    Frozen assets keep their holdings, absent ones get nothing, and no weight moves by more than its
    `room`, in money, over the `wealth`. Those come first: the floor, the cap and the limit on
    shorts give way to them, evenly and by as little as they must. With `no_trade`, only what is
    gone is sold, whatever the limits.

    Without `scratch` only the usual case is compiled, in a third of the time: `one_floor`, with
    every asset tradable in any size. The result says whether that was enough.
    """
    assets, floor = len(action), limits.least[0]
    total, top, bottom, untradable = 0.0, action[0], action[0], 0
    for i in range(assets):
        total += action[i]
        top = action[i] if action[i] > top else top
        bottom = action[i] if action[i] < bottom else bottom
        untradable |= status[i]
    if no_trade and not untradable:
        for i in range(assets):
            out[i] = holdings[i]
        return True
    if untradable or wealth != ANY_SIZE or not limits.one_floor:
        if scratch is not None:
            _project_in_general(
                action, no_trade, holdings, status, room, wealth, limits, out, scratch
            )
        return scratch is not None

    # The usual case, and the one that must be fast: the answer is the action, lowered by one level.
    level = (total - 1.0) / assets
    if bottom - level >= floor - ROUNDING and abs(top) <= 2.0:
        if abs(total - 1.0) <= ROUNDING and bottom >= floor:
            level = 0.0  # allowed weights are executed exactly
        for i in range(assets):
            out[i] = action[i] - level if action[i] - level > floor else floor
        return True
    # Only entries within `spare` of the top can rise above the floor, and those are few.
    spare, near = 1.0 - assets * floor, np.uint64(0)
    for i in range(assets):
        out[near] = height = action[i] - top  # so that huge actions keep their precision
        near += np.uint64(height > -spare)
    level, before = -spare, assets + 1
    while True:  # Michelot's iteration raises the level until no more entries drop below it
        total, above = 0.0, 0
        for i in range(np.int64(near)):
            counts = out[i] >= level
            total += out[i] if counts else 0.0
            above += counts
        if above == 0 or above >= before:
            break
        level, before = (total - spare) / above, above
    for i in range(assets):
        height = action[i] - top - level
        out[i] = floor + (height if height > 0.0 else 0.0)
    return True


@inner(forceinline=False)
def _project_in_general(
    action: Floats,
    no_trade: bool,
    holdings: Floats,
    status: Codes,
    room: Floats,
    wealth: float,
    limits: Limits,
    out: Floats,
    bounds: Floats,
) -> None:
    short = limits.short
    lowest = highest = low = high = total = sold = bought_at_least = sold_at_least = 0.0
    allowed = True
    for i in range(len(action)):
        reach = np.inf if wealth == ANY_SIZE else room[i] / wealth
        least, most = reachable(holdings[i], status[i], reach, short)
        floor, cap = clip(limits.least[i], least, most), clip(limits.most[i], least, most)
        bounds[_LOWEST, i], bounds[_HIGHEST, i] = least, most
        bounds[_LOW, i], bounds[_HIGH, i] = floor, cap
        lowest, highest, low, high = lowest + least, highest + most, low + floor, high + cap
        bought_at_least += floor if floor > 0.0 else 0.0
        sold_at_least -= cap if cap < 0.0 else 0.0
        total += action[i]
        sold -= action[i] if action[i] < 0.0 else 0.0
        allowed &= (floor <= action[i]) & (action[i] <= cap)
        out[i] = action[i]
    if allowed and not no_trade and abs(total - 1.0) <= ROUNDING and sold <= short + ROUNDING:
        return
    if no_trade or lowest > 1.0 or highest < 1.0:  # a delisted holding's money must go somewhere
        _sell_what_is_gone(holdings, status, out)
        return

    # Where the floors or the caps give way, the action does not count: all give way alike.
    below, above, heed = _LOW, _HIGH, 1.0
    if low > 1.0:
        below, above, heed = _LOWEST, _LOW, 0.0
    elif high < 1.0:
        below, above, heed = _HIGH, _HIGHEST, 0.0
    must_sell = clip(bought_at_least - 1.0, clip(sold_at_least, short, np.inf), np.inf)
    # If one budget sells too much short, the longs and then the shorts get one of their own.
    least, most, budget = -np.inf, np.inf, 1.0
    while True:
        for i in range(len(action)):
            bounds[_BELOW, i] = clip(bounds[below, i], least, most)
            bounds[_ABOVE, i] = clip(bounds[above, i], least, most)
            out[i] = 0.0 if most > 0.0 else out[i]
        sold = _add_nearest(action, heed, bounds, budget, out)
        if least == 0.0:
            least, most, budget = -np.inf, 0.0, -must_sell
        elif most > 0.0 and heed and sold > short:
            least, budget = 0.0, 1.0 + must_sell
        else:
            return


@inner(forceinline=True)
def reachable(held: float, status: int, reach: float, short: float) -> tuple[float, float]:
    """Return the least and the greatest weight that one trade can lead to."""
    if status != TRADABLE:
        stuck = held if status == FROZEN else 0.0
        return stuck, stuck
    return held - reach if short > 0.0 or held > reach else 0.0, held + reach


@inner(forceinline=False, fastmath={"reassoc"})  # sums in any order use vector instructions
def _add_nearest(action: Floats, heed: float, bounds: Floats, budget: float, out: Floats) -> float:
    """Add clip(heed·action − level, below, above) to `out`, at the level that spends the budget.

    This is Bitran and Hax's method, which fixes a weight by closing its bounds on it. Returns how
    much is sold short.
    """
    below, above, heights = bounds[_BELOW], bounds[_ABOVE], bounds[_HEIGHT]
    for i in range(len(action)):
        heights[i] = heed * clip(action[i], -_FAR, _FAR)
    level, before, centred = 0.0, -1, False
    while True:
        free, total = 0, -budget
        for i in range(len(action)):
            free += below[i] < above[i]
            total += heights[i] if below[i] < above[i] else below[i]
        if free == before or free == 0:
            break
        level = total / free
        if abs(level) > _NEAR and not centred:  # measure huge actions from one that is still free
            origin, centred = 0.0, True
            for i in range(len(action)):
                origin = action[i] if below[i] < above[i] else origin
            for i in range(len(action)):
                heights[i] = heed * clip(action[i] - origin, -_FAR, _FAR)
            continue
        before, centred, excess = free, False, -budget
        for i in range(len(action)):
            excess += clip(heights[i] - level, below[i], above[i])
        # If the sum is too large the level must rise, so what is under its bound now stays there.
        for i in range(len(action)):
            weight, low, high = heights[i] - level, below[i], above[i]
            above[i] = low if (excess > 0.0) & (weight < low) else high
            below[i] = high if (excess < 0.0) & (weight > high) else low
    sold = 0.0
    for i in range(len(action)):
        out[i] += clip(heights[i] - level, below[i], above[i])
    for i in range(len(action)):
        sold -= clip(out[i], -np.inf, 0.0)
    return sold


@inner(forceinline=True)
def _sell_what_is_gone(holdings: Floats, status: Codes, out: Floats) -> None:
    """Give the money of absent assets to the long, tradable holdings, in proportion."""
    freed, invested, tradable = 0.0, 0.0, 0
    for i in range(len(holdings)):
        freed += holdings[i] if status[i] == ABSENT else 0.0
        invested += holdings[i] if status[i] == TRADABLE and holdings[i] > 0.0 else 0.0
        tradable += status[i] == TRADABLE
    for i in range(len(holdings)):
        out[i] = 0.0 if status[i] == ABSENT and tradable else holdings[i]
        if status[i] == TRADABLE:
            long = holdings[i] if holdings[i] > 0.0 else 0.0
            out[i] += freed * (long / invested if invested else 1.0 / tradable)


@inner
def clip(value: float, low: float, high: float) -> float:
    raised = value if value > low else low  # `max` compiles slowly, and also looks for NaN
    return raised if raised < high else high
