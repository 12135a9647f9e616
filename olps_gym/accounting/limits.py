"""The limits on a portfolio, and the one projection that brings any action within them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from olps_gym.accounting import groups as grouped
from olps_gym.accounting.levels import ABOVE, BELOW, LEVEL_ROWS, add_nearest, clip
from olps_gym.arrays import Codes, Flags, Floats
from olps_gym.compiling import inner, kernel
from olps_gym.markets.status import OUTSIDE, TRADABLE, is_frozen

ROUNDING = 1e-12
ANY_SIZE = 0.0  # as the wealth of a trade: with none, no trade is too large for its market
ANY_EXPOSURE = -np.inf, np.inf

# Rows of the scratch: the weights that can be reached, and those that are also allowed.
LOWEST, HIGHEST, LOW, HIGH, _ROWS = range(LEVEL_ROWS, LEVEL_ROWS + 5)


class Limits(NamedTuple):
    """What weights may be held. They also sum to 1. Build it with `Limits.of`.

    Attributes:
        least, most: Each asset's least and greatest weight; with `short`, often infinite. Those of
            cash hold the limits on the exposure.
        short: The most that the negative weights may add up to.
        one_floor: Whether all that binds is one floor, the same for every asset.
        groups: (3, assets): each asset's group, and that group's least and greatest sum. It has no
            rows where groups have no limits.
    """

    least: Floats
    most: Floats
    short: float
    one_floor: bool
    groups: Floats

    @classmethod
    def of(
        cls,
        floors: ArrayLike,
        caps: ArrayLike,
        short: float = 0.0,
        exposure: tuple[float, float] = ANY_EXPOSURE,
        groups: Floats | None = None,
    ) -> Limits:
        """With `short` there are no floors, and the caps bound both sides. Cash comes last."""
        most = np.array(caps, np.float64)
        least = -most if short else np.array(floors, np.float64)
        most = most if short else np.minimum(most, 1.0)
        if exposure != ANY_EXPOSURE:
            least[-1], most[-1] = np.clip(1 - np.array(exposure[::-1]), least[-1], most[-1])
        groups = np.empty((0, len(most))) if groups is None else np.ascontiguousarray(groups)
        plain = not (short or len(groups)) and (least == least[:1]).all() and (most == 1).all()
        return cls(least, most, float(short), bool(plain), groups)

    def kept_by(self, weights: Floats, slack: float, among: Flags | bool = True) -> Flags:
        """Say if each portfolio keeps the limits, but for rounding. Only some assets' may count."""
        in_all = slack * (1 + 2 * self.short)
        within = (weights >= self.least - slack) & (weights <= self.most + slack)
        kept = within.all(axis=-1, where=among) & (abs(weights.sum(axis=-1) - 1) <= in_all)
        if self.short:
            kept &= weights.clip(max=0).sum(axis=-1) >= -self.short - in_all
        if len(self.groups):
            members, least, most = grouped.by_group(self.groups)
            sums = weights @ members.T
            kept &= ((sums >= least - in_all) & (sums <= most + in_all)).all(axis=-1)
        return np.asarray(kept)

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
    out, assets = np.empty(len(actions)), len(holdings)
    if limits.one_floor and _usually.run(
        actions, no_trade, holdings, status, room, wealth, limits, out, None, None
    ):
        return out
    work = grouped.work_for(assets) if len(limits.groups) else None
    if (_generally if work is None else _in_groups).run(
        actions, no_trade, holdings, status, room, wealth, limits, out, scratch_for(assets), work
    ):
        return out
    raise FloatingPointError(f"an action must be {assets} finite numbers")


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
    work: Floats | None,
) -> bool:
    assets = len(limits.least)
    done = len(holdings) == len(status) == len(room) == assets
    for i in range(len(actions)):
        done &= abs(actions[i]) < np.inf
    first = 0
    while done and first < len(actions):
        action, weights = actions[first : first + assets], out[first : first + assets]
        done = len(action) == assets > 0 and project(
            action, no_trade, holdings, status, room, wealth, limits, weights, scratch, work
        )
        first += assets
    return done


# Without scratch, with it, and with work too.
_usually, _generally, _in_groups = (kernel(_project_each) for _ in range(3))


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
    work: Floats | None,
) -> bool:
    """Write the allowed weights nearest to a finite `action` into `out`, a different array.

    Frozen assets keep their holdings, absent ones get nothing, those outside the universe are sold,
    and no weight moves by more than its `room`, in money, over the `wealth`. Those come first. The
    limits on assets, then on groups, and then on shorts give way to them, evenly and by as little
    as they must. With `no_trade`, only what is gone is sold, whatever the limits.

    Without `scratch` only the usual case is compiled, in a third of the time: `one_floor`, with
    every asset tradable in any size. The result says whether that was enough. Groups need `work`.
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
                action, no_trade, holdings, status, room, wealth, limits, out, scratch, work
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
    work: Floats | None,
) -> None:
    short = limits.short
    lowest, highest, low, high, must_sell, allowed = _bound(
        action, holdings, status, room, wealth, limits, bounds
    )
    for i in range(len(action)):
        out[i] = action[i]
    if no_trade or ((lowest > 1.0 or highest < 1.0) and not allowed):
        _sell_what_is_gone(holdings, status, bounds[LOWEST], out)  # its money must go somewhere
        return

    # Where the floors or the caps give way, the action does not count: all give way alike.
    wanted, below, above = action, LOW, HIGH
    if low > 1.0 and not allowed:
        wanted, below, above = limits.least, LOWEST, LOW
    elif high < 1.0 and not allowed:
        wanted, below, above = limits.most, HIGH, HIGHEST
    elif work is not None:
        grouped.project(action, allowed, bounds[LOW], bounds[HIGH], limits.groups, short, work, out)
        return
    elif allowed:
        return
    # If one budget sells too much short, the longs and then the shorts get one of their own.
    least, most, budget = -np.inf, np.inf, 1.0
    while True:
        for i in range(len(action)):
            bounds[BELOW, i] = clip(bounds[below, i], least, most)
            bounds[ABOVE, i] = clip(bounds[above, i], least, most)
            out[i] = 0.0 if most > 0.0 else out[i]
        sold = add_nearest(wanted, bounds, budget, out)
        if least == 0.0:
            least, most, budget = -np.inf, 0.0, -must_sell
        elif most > 0.0 and below == LOW and sold > short:
            least, budget = 0.0, 1.0 + must_sell
        else:
            return


@inner(forceinline=False, fastmath={"reassoc"})
def _bound(
    action: Floats,
    holdings: Floats,
    status: Codes,
    room: Floats,
    wealth: float,
    limits: Limits,
    bounds: Floats,
) -> tuple[float, float, float, float, float, bool]:
    """Write each weight's four bounds.

    Return their sums, the most that may be sold short, and whether the action keeps to all that.
    """
    short, allowed = limits.short, True
    lowest = highest = low = high = total = sold = bought_at_least = sold_at_least = 0.0
    for i in range(len(action)):
        reach = np.inf if wealth == ANY_SIZE else room[i] / wealth
        least, most = reachable(holdings[i], status[i], reach, short)
        floor, cap = clip(limits.least[i], least, most), clip(limits.most[i], least, most)
        bounds[LOWEST, i], bounds[HIGHEST, i] = least, most
        bounds[LOW, i], bounds[HIGH, i] = floor, cap
        lowest, highest, low, high = lowest + least, highest + most, low + floor, high + cap
        bought_at_least += floor if floor > 0.0 else 0.0
        sold_at_least -= cap if cap < 0.0 else 0.0
        total += action[i]
        sold -= action[i] if action[i] < 0.0 else 0.0
        allowed &= (floor <= action[i]) & (action[i] <= cap)
    allowed &= abs(total - 1.0) <= ROUNDING and sold <= short + ROUNDING
    must_sell = clip(bought_at_least - 1.0, clip(sold_at_least, short, np.inf), np.inf)
    return lowest, highest, low, high, must_sell, allowed


@inner(forceinline=True)
def reachable(held: float, status: int, reach: float, short: float) -> tuple[float, float]:
    """Return the least and the greatest weight that one trade can lead to."""
    least, most = held - reach if short > 0.0 or held > reach else 0.0, held + reach
    stuck = held if is_frozen(status) else clip(0.0, least, most) if status == OUTSIDE else 0.0
    return (least, most) if status == TRADABLE else (stuck, stuck)


@inner(forceinline=True)
def _sell_what_is_gone(holdings: Floats, status: Codes, kept: Floats, out: Floats) -> None:
    """Give what the other assets do not keep to the long, tradable holdings, in proportion."""
    freed, invested, tradable = 0.0, 0.0, 0
    for i in range(len(holdings)):
        freed += holdings[i] - kept[i] if status[i] != TRADABLE else 0.0
        invested += holdings[i] if status[i] == TRADABLE and holdings[i] > 0.0 else 0.0
        tradable += status[i] == TRADABLE
    for i in range(len(holdings)):
        out[i] = kept[i] if status[i] != TRADABLE and tradable else holdings[i]
        if status[i] == TRADABLE:
            long = holdings[i] if holdings[i] > 0.0 else 0.0
            out[i] += freed * (long / invested if invested else 1.0 / tradable)
