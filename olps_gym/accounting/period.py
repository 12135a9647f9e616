"""One period of one account.

An account is a row of float64: the fields below, then the holdings, the weights last traded to,
and one block for each order that waits out the delay, oldest first.
"""

import numpy as np

from olps_gym.accounting import costs
from olps_gym.accounting.bounded_projection import project_within
from olps_gym.accounting.frictions import BORROW, IMPACT, OVERNIGHT, ROOM, Frictions
from olps_gym.accounting.projection import hold, project
from olps_gym.accounting.terms import FEE
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inlined, outlined, spliced

(
    ROW,  # the next period to trade
    END,  # the period after the episode's last
    WEALTH,
    TURNOVER,
    FEE_PAID,  # in units of the starting wealth
    FEE_SHARE,  # of the wealth at the decision
    GROWTH,
    REWARD,
    MEAN,  # MEAN, SQUARE and OF_PEAK are the rewards' memory
    SQUARE,
    OF_PEAK,
    FIELDS,
) = range(12)

NO_TRADE = np.nan  # in the first place of a waiting order; no weight can be mistaken for it


def account_width(assets: int, delay: int) -> int:
    # With a delay, one more block takes the new order in and the oldest out.
    return FIELDS + assets * (2 + delay + (delay > 0))


@inlined
def delay_of(account: Floats, assets: int) -> int:
    return max((len(account) - FIELDS) // assets - 3, 0)


@spliced
def block(account: Floats, index: int, assets: int) -> Floats:
    """Return the holdings (0), the last weights (1) or a waiting order (2 and up)."""
    return account[FIELDS + index * assets : FIELDS + (index + 1) * assets]


@inlined
def trade(
    account: Floats,
    action: Floats,
    no_trade: bool,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
) -> None:
    """Rebalance, pay the fee, and let the period's prices move the holdings.

    Numba compiles this once with `frictions`, and once without their branches.
    """
    assets, row, wealth = len(action), int(account[ROW]), account[WEALTH]
    holdings, weights = block(account, 0, assets), block(account, 1, assets)
    if len(account) > FIELDS + 2 * assets:
        no_trade = _pass_through_queue(account, action, no_trade, status, limits, frictions)
        action = account[len(account) - assets :]

    overnight = 1.0
    if frictions is None:
        if no_trade:
            hold(holdings, status, weights)
        else:
            project(action, holdings, status, limits, weights)
    else:
        today, status = frictions.table[row], frictions.status[row]
        overnight = _move_to_the_fill(holdings, today[OVERNIGHT])
        value = min(wealth * overnight, 1e300)
        if no_trade or overnight == 0.0:
            hold(holdings, status, weights)
        else:
            bounds, short = frictions.bounds, frictions.short
            project_within(action, holdings, status, bounds, short, today[ROOM], value, weights)

    moved, fee, gross = 0.0, 0.0, 0.0
    for i in range(assets):
        change, relative = weights[i] - holdings[i], relatives[i]
        moved += abs(change)
        fee += costs.fee(limits[FEE, i], change)
        if frictions is not None:
            fee += costs.impact(today[IMPACT, i], change, value)
            fee += costs.borrow(today[BORROW, i], weights[i])
            relative /= today[OVERNIGHT, i]
        holdings[i] = weights[i] * relative
        gross += holdings[i]
    shrink = 1.0 / gross if gross > 0.0 else 0.0
    for i in range(assets):
        holdings[i] *= shrink

    growth = overnight * costs.share_kept(fee) * (gross if gross > 0.0 else 0.0)
    account[TURNOVER] = 0.5 * moved
    account[FEE_SHARE] = fee = min(fee, 1.0)
    account[FEE_PAID] = fee * overnight * wealth if fee > 0.0 else 0.0
    account[GROWTH] = growth
    account[WEALTH] = wealth * growth
    account[ROW] += 1.0


@inlined
def _move_to_the_fill(holdings: Floats, moves: Floats) -> float:
    """Let the holdings drift until the order is filled. Return their growth, or 0 for ruin."""
    gain = 0.0  # summed apart from the 1, so that no move is exactly no change
    for i in range(len(holdings)):
        gain += holdings[i] * (moves[i] - 1.0)
    if gain <= -1.0:
        return 0.0
    for i in range(len(holdings)):
        holdings[i] *= moves[i] / (1.0 + gain)
    return 1.0 + gain


@outlined
def _pass_through_queue(
    account: Floats,
    action: Floats,
    no_trade: bool,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
) -> bool:
    """Queue the action, and leave the oldest order in the last block. Return if it is no trade."""
    assets = len(action)
    holdings, last = block(account, 0, assets), account[len(account) - assets :]
    if no_trade:
        last[0] = NO_TRADE
    elif frictions is None:
        project(action, holdings, status, limits, last)
    else:  # how far the order may move the weights is settled when it is due
        room = frictions.table[0, ROOM]
        project_within(action, holdings, status, frictions.bounds, frictions.short, room, 0.0, last)
    for i in range(FIELDS + 2 * assets, len(account) - assets):
        account[i], account[i + assets] = account[i + assets], account[i]
    return not is_order(last)


@inlined
def is_order(waiting: Floats) -> bool:
    return not np.isnan(waiting[0])


@inlined
def all_finite(action: Floats) -> bool:
    finite = True
    for i in range(len(action)):
        finite &= abs(action[i]) < np.inf
    return finite
