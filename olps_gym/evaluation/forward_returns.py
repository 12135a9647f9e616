"""What an order earns over the periods after it: the target of a forecast."""

from typing import Any

import numpy as np
import pandas as pd

from olps_gym.accounting.frictions import Frictions, Prices
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats
from olps_gym.compiling import kernel
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT, TRADABLE, is_frozen


def forward_returns(market: Market, terms: Terms, horizon: int) -> Floats:
    """Return the return per period that an order at each close earns, from its fill on.

    If the horizon ends in a gap, the return runs to the next price. It is NaN where the asset
    cannot be bought, and where the market ends too soon.
    """
    at_open, assets = terms.fill == "open", slice(market.n_assets)
    returns = np.full(market.status.shape, np.nan)
    if (count := len(market) + 1 - terms.delay - horizon - at_open) <= 0:
        return returns

    def later(table: Any, periods: int) -> Any:
        return table[terms.delay + periods :][:count, assets]

    growth, is_held = returns[:count], np.empty((count, market.n_assets), np.bool_)
    rows = (np.ascontiguousarray(each[terms.delay :]) for each in (market.values, market.status))
    _compound.run(*rows, horizon, growth, is_held)
    onward = _to_the_next_price(market)
    if at_open:
        overnight = Frictions.of(market, terms, Prices.of(market, terms)).overnight[:, assets]
        # The sale is at the next open, or at the first price after it.
        has_open = ~np.isnan(np.asarray(market.overnight))
        onward = np.where(has_open, overnight, market.values * onward[1:])
        growth /= later(overnight, 0)
    np.multiply(growth, later(onward, horizon), out=growth, where=is_held)
    bought = (market.trading_status[:count] == TRADABLE) & (later(market.status, 0) == TRADABLE)
    growth -= 1
    growth /= horizon
    growth[~bought] = np.nan
    return returns


def _to_the_next_price(market: Market) -> Floats:
    """Return the price relative from each close to the next known price; NaN if there is none."""
    if not (frozen := is_frozen(market.status)).any():
        return np.broadcast_to(1.0, frozen.shape)
    ends_a_gap = frozen & ~np.roll(frozen, -1, axis=0)
    moves = np.where(frozen, np.nan, 1.0)
    moves[:-1][ends_a_gap[:-1]] = market.values[ends_a_gap[:-1]]
    return pd.DataFrame(moves).bfill().to_numpy()


@kernel
def _compound(
    relatives: Floats, status: Codes, horizon: int, growth: Floats, is_held: Flags
) -> None:
    for close in range(len(growth)):
        growth[close], is_held[close] = 1.0, True
        grown, held = growth[close], is_held[close]
        for row in range(close, close + horizon):
            moves, then = relatives[row], status[row + 1]
            for i in range(len(grown)):
                grown[i] *= moves[i] if held[i] else 1.0
                held[i] &= then[i] != ABSENT  # a new listing is not held
