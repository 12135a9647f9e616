"""What a policy sees."""

import array_api_compat

from olps_gym.envs.observations import LEAST_BALANCE, MOST_BALANCE
from olps_gym.functional.arithmetic import clip
from olps_gym.functional.period import Accounts
from olps_gym.functional.tables import Array, Rules, Tables
from olps_gym.markets.status import TRADABLE


def observe(rules: Rules, tables: Tables, accounts: Accounts) -> Array:
    """Return the flat observations."""
    xp, layout, row, holdings = rules.xp, rules.layout, accounts.row, accounts.holdings
    status = tables.periods.status
    if not layout.short and (rules.has_gaps or rules.limits_trades or rules.has_caps):
        # Rounding in their projection can leave −1e-16, which would read as "cannot be traded".
        holdings = xp.where(holdings < 0, 0, holdings)
    columns = []
    if layout.extras > len(rules.account):
        columns.append(features(rules, tables, accounts.terms, row))
    if rules.account:
        account = account_as_shown(rules, accounts)[..., None, :]
        columns.append(xp.broadcast_to(account, (*holdings.shape, len(rules.account))))
    if layout.delay:
        # Where no order waits yet, the holdings are shown instead.
        waits = layout.delay - xp.arange(layout.delay, device=array_api_compat.device(row))
        placed = (
            xp.minimum(row - accounts.first, tables.terms_at(accounts.terms).delay)[..., None]
            >= waits
        )
        orders = xp.where(placed[..., None], accounts.orders, holdings[..., None, :])
        columns.append(xp.matrix_transpose(orders))
    tradable = None if status is None else status[row] == TRADABLE
    if layout.short:
        flags = xp.ones_like(holdings) if tradable is None else xp.astype(tradable, holdings.dtype)
        columns.append(flags[..., None])
    elif tradable is not None:
        holdings = xp.where(tradable, holdings, -1 - holdings)
    columns.append(holdings[..., None])
    table = rules.backend.beside_windows(tables.windows, row, layout.window, columns)
    return xp.reshape(table, (*table.shape[:-2], table.shape[-2] * table.shape[-1]))


def account_as_shown(rules: Rules, accounts: Accounts) -> Array:
    """Return (..., parts): what the observation shows of the account."""
    xp, balance = rules.xp, accounts.balance
    parts = [balance[..., None][..., :0]]
    for name in rules.account:
        if name == "balance":
            value = xp.log(clip(xp, balance, LEAST_BALANCE, MOST_BALANCE))
        elif name == "drawdown":
            value = 1 - accounts.of_peak
        else:
            value = (
                1 - xp.astype(accounts.row - accounts.first, balance.dtype) / rules.reward.deadline
            )
        parts.append(xp.broadcast_to(value, balance.shape)[..., None])
    return xp.concat(parts, axis=-1)


def features(rules: Rules, tables: Tables, terms: Array, rows: Array) -> Array:
    """Return (..., assets, extras): the markets' own features, and then these rows of terms."""
    xp, own, count = rules.xp, tables.extras[rows], tables.shown_terms.shape[-1]
    if not count:
        return own
    shown = xp.broadcast_to(tables.shown_at(terms)[..., None, :], (*own.shape[:-1], count))
    return xp.concat([own, shown], axis=-1)
