"""A market under given terms, as the tables that the compiled step reads."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats
from olps_gym.markets.bars import Liquidity
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT, FROZEN, OUTSIDE, TRADABLE, has_price, is_member
from olps_gym.portfolio import costs


class Prices(NamedTuple):
    """A market's relatives and statuses, with a last column for cash if there is any."""

    relatives: Floats
    status: Codes

    @classmethod
    def of(cls, market: Market, terms: Terms) -> Prices:
        interest = terms.cash_growth(market) if terms.cash else 1.0
        relatives = _with_cash(market.values, terms, interest)
        return cls(relatives, _with_cash(market.trading_status, terms, TRADABLE))


class Frictions(NamedTuple):
    """Trading frictions: delay, fill price, market impact and limits on the size of a trade.

    A table that the terms do not need has one row. Money is in units of the capital, as an
    account's wealth is.

    Attributes:
        has_cash: Whether the last asset is cash.
        delay: The most periods that an order waits.
        at_open: Whether orders are filled at the next open.
        has_impact: Whether the capital is known, so that large trades move prices.
        limits_trades: Whether `participation` limits the trades.
        has_short: Whether weights may be negative.
        status: (closes, assets): each asset's status when the order is filled. An asset that does
            not trade then is frozen, and one that was not a member when the order was placed is
            outside the universe.
        overnight: (periods, assets): each price at the fill over that at the close.
        after_the_open: (periods, assets): each price at the next close over that at the fill.
        impact, max_trade_value: (closes, assets): see `Depth`.
        years: Each period's length, for which shorts are charged.
    """

    has_cash: bool
    delay: int
    at_open: bool
    has_impact: bool
    limits_trades: bool
    has_short: bool
    status: Codes
    overnight: Floats
    after_the_open: Floats
    impact: Floats
    max_trade_value: Floats
    years: Floats

    @classmethod
    def of(cls, market: Market, terms: Terms, prices: Prices) -> Frictions:
        status = delayed(prices.status, terms.delay)
        overnight, impact = np.ones((1, len(terms.assets))), np.zeros((1, len(terms.assets)))
        after_the_open, max_trade_value = overnight, overnight * np.inf
        if terms.fill == "open":
            # Without an open, an order waits for the close; without that too, it lapses.
            opens, closed = np.asarray(market.overnight), market.status[1:] == TRADABLE
            moves = np.where(np.isnan(opens), np.where(closed, market.values, 1.0), opens)
            overnight = _with_cash(moves, terms, 1.0)
            after_the_open = prices.relatives / overnight
            status[:-1] = _frozen(status[:-1], _with_cash(np.isnan(opens) & ~closed, terms, False))
        if terms.capital is not None:
            money, volatility = market.liquidity
            liquidity = Liquidity(
                _with_cash(money, terms, np.inf), _with_cash(volatility, terms, 0)
            )
            status, impact, max_trade_value = Depth.of(terms, liquidity, status)
        return cls(
            has_cash=terms.cash is not None,
            delay=terms.delay,
            at_open=terms.fill == "open",
            has_impact=terms.capital is not None,
            limits_trades=terms.participation is not None,
            has_short=bool(terms.short),
            status=status,
            overnight=overnight,
            after_the_open=after_the_open,
            impact=impact,
            max_trade_value=max_trade_value,
            years=market.period_years,
        )


class Depth(NamedTuple):
    """What the assets' liquidity means for trades of a given capital.

    Attributes:
        status: As given, but frozen where there is no volume.
        impact: The rate of market impact. A delisted holding is settled, and has none.
        max_trade_value: The largest trade in each asset that `participation` allows, in money.
    """

    status: Codes
    impact: Floats
    max_trade_value: Floats

    @classmethod
    def of(cls, terms: Terms, liquidity: Liquidity, status: Codes) -> Depth:
        traded = liquidity.money > 0
        volume = np.where(traded, liquidity.money / (terms.capital or 1.0), np.inf)
        status = _frozen(status, ~traded)
        rate = costs.impact_rate(terms.impact, liquidity.volatility, volume)
        max_trade_value = (terms.participation or np.inf) * volume
        return cls(status, np.where(has_price(status), rate, 0.0), max_trade_value)


def delayed(status: Codes, delay: int) -> Codes:
    """Return the statuses at the fill, with membership as it was when the order was placed."""
    if not (delay and status.any()):
        return status.copy()
    when_ordered = status[np.maximum(np.arange(len(status)) - delay, 0)]
    outside = ~is_member(when_ordered) & (status != ABSENT)
    return np.asarray(status & ~np.int8(OUTSIDE) | outside * np.int8(OUTSIDE), np.int8)


def _frozen(status: Codes, no_market: Flags) -> Codes:
    return np.where(no_market & has_price(status), status | FROZEN, status).astype(np.int8)


def _with_cash(table: Any, terms: Terms, of_cash: Any) -> Any:
    """Return a copy of a table by asset, with a column for cash if the terms have it."""
    widened = np.empty((len(table), len(terms.assets)), table.dtype)
    widened[:, -1] = of_cash
    widened[:, : table.shape[1]] = table
    return widened
