"""What a policy sees."""

import array_api_compat

from olps_gym.functional.period import Accounts
from olps_gym.functional.tables import Array, Rules, Tables, Terms
from olps_gym.markets.status import TRADABLE


def observe(rules: Rules, tables: Tables, accounts: Accounts) -> Array:
    """Return the flat observations."""
    xp, layout, row, holdings = rules.xp, rules.layout, accounts.row, accounts.holdings
    terms, status = tables.terms_at(accounts.terms), tables.periods.status
    if not layout.short and (rules.has_gaps or rules.has_room or rules.has_caps):
        # Rounding in their projection can leave −1e-16, which would read as "cannot be traded".
        holdings = xp.where(holdings < 0, 0, holdings)
    past = rules.windows_at(xp, tables.windows, row, layout.window)
    columns = [xp.reshape(past, (*holdings.shape, layout.window * layout.channels))]
    if layout.extras:
        columns.append(features(rules, tables, terms, row))
    if layout.delay:
        # Where no order waits yet, the holdings stand in.
        waits = layout.delay - xp.arange(layout.delay, device=array_api_compat.device(row))
        placed = xp.minimum(row - accounts.first, terms.delay)[..., None] >= waits
        orders = xp.where(placed[..., None], accounts.orders, holdings[..., None, :])
        columns.append(xp.matrix_transpose(orders))
    tradable = None if status is None else status[row] == TRADABLE
    if layout.short:
        flags = xp.ones_like(holdings) if tradable is None else xp.astype(tradable, holdings.dtype)
        columns.append(flags[..., None])
    elif tradable is not None:
        holdings = xp.where(tradable, holdings, -1 - holdings)
    table = xp.concat([*columns, holdings[..., None]], axis=-1)
    return xp.reshape(table, (*table.shape[:-2], table.shape[-2] * table.shape[-1]))


def features(rules: Rules, tables: Tables, terms: Terms, rows: Array) -> Array:
    """Return (..., assets, extras): the markets' own features, and then the terms shown."""
    xp, own = rules.xp, tables.extras[rows]
    if not terms.shown.shape[-1]:
        return own
    shown = xp.broadcast_to(terms.shown[..., None, :], (*own.shape[:-1], terms.shown.shape[-1]))
    return xp.concat([own, shown], axis=-1)
