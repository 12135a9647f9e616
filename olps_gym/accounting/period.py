"""One period of one account.

An account is a row of float64: the fields below, then the holdings, the weights last traded to,
and one block for each order that waits out the delay, oldest first.
"""

import numpy as np

from olps_gym.accounting.costs import fee, share_kept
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
    # With a delay, one more block takes the new order while the oldest is traded.
    return FIELDS + assets * (2 + delay + (delay > 0))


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
) -> None:
    """Rebalance, pay the fee, and let the period's prices move the holdings."""
    assets = len(action)
    holdings, weights = block(account, 0, assets), block(account, 1, assets)
    if len(account) > FIELDS + 2 * assets:
        _pass_through_queue(account, action, no_trade, status, limits)
    elif no_trade:
        hold(holdings, status, weights)
    else:
        project(action, holdings, status, limits, weights)

    moved, fee_share, gross = 0.0, 0.0, 0.0
    for i in range(assets):
        change = weights[i] - holdings[i]
        moved += abs(change)
        fee_share += fee(limits[FEE, i], change)
        gross += weights[i] * relatives[i]
    shrink = 1.0 / gross if gross > 0.0 else 0.0
    for i in range(assets):
        holdings[i] = weights[i] * relatives[i] * shrink

    growth = share_kept(fee_share) * gross
    account[TURNOVER] = 0.5 * moved
    account[FEE_SHARE] = fee_share
    account[FEE_PAID] = fee_share * account[WEALTH] if fee_share > 0.0 else 0.0
    account[GROWTH] = growth
    account[WEALTH] *= growth
    account[ROW] += 1.0


@outlined
def _pass_through_queue(
    account: Floats, action: Floats, no_trade: bool, status: Codes, limits: Floats
) -> None:
    """Queue the action and set the weights from the oldest order, under today's limits."""
    assets = len(action)
    holdings, oldest = block(account, 0, assets), block(account, 2, assets)
    newest = account[len(account) - assets :]
    project(action, holdings, status, limits, newest)
    if no_trade:
        newest[0] = NO_TRADE
    if is_order(oldest):
        project(oldest, holdings, status, limits, block(account, 1, assets))
    else:
        hold(holdings, status, block(account, 1, assets))
    for i in range(FIELDS + 2 * assets, len(account) - assets):
        account[i] = account[i + assets]


@inlined
def is_order(waiting: Floats) -> bool:
    return not np.isnan(waiting[0])


@inlined
def all_finite(action: Floats) -> bool:
    finite = True
    for i in range(len(action)):
        finite &= abs(action[i]) < np.inf
    return finite
