"""The terms of trade that every agent in a comparison shares."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.accounting import costs
from olps_gym.accounting.labels import in_asset_order
from olps_gym.accounting.limits import Limits
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.markets.status import ABSENT, TRADABLE

DEFAULT_COST = 0.001
MAX_DELAY = 1000
MAX_SHORT = 100
CASH = "cash"


def _term(
    default: float | str | None, kind: type, meaning: str, shown: str = "", in_tables: bool = False
) -> Any:
    """Declare a term.

    Args:
        shown: How an observation scales it: "percent", "log", or not at all.
        in_tables: Whether it changes a market's tables, and not just an account's row of terms.
    """
    facts = {"kind": kind, "help": meaning, "shown": shown, "in_tables": in_tables}
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class Terms:
    """Checked terms for one market.

    The environments' options, the command's flags, a study's keys and a saved agent's description
    all follow these fields. Cash has no floor, cap or fee.

    Attributes:
        assets: The names of what can be held; "cash" comes last where there is a cash asset.
    """

    assets: tuple[str, ...]
    floor: float = _term(None, float, "Least weight (0.05; less above ten assets).")
    cost: float | tuple[float, ...] = _term(
        DEFAULT_COST,
        float,
        "Fee as a share of the money moved, half on each side (0.001).",
        "percent",
    )
    cap: float | None = _term(None, float, "Greatest weight, long or short (none).")
    cash: float | None = _term(
        None, float, "Add a cash asset with this yearly rate.", "percent", True
    )
    delay: int = _term(0, int, "Periods from a decision to its trade (0).")
    fill: str = _term("close", str, "Trade at the close just seen, or at the next open (close).")
    capital: float | None = _term(
        None, float, "The money at the start; turns market impact on.", "log", True
    )
    impact: float = _term(
        1.0, float, "Cost of trading a whole period's volume, in volatilities (1).", "", True
    )
    participation: float | None = _term(
        None, float, "Greatest share of the volume in one trade.", "", True
    )
    short: float = _term(0.0, float, "Most that may be sold short or borrowed, of the wealth (0).")
    borrow: float = _term(0.01, float, "Yearly fee on negative weights (0.01).", "percent", True)

    @classmethod
    def on(cls, market: Market, first: int = 0, /, **given: Any) -> Terms:
        """Return the terms for trading a market from close `first`, if its rows allow them."""
        terms = cls.of(market, **given)
        terms.check_rows(market, first)
        return terms

    @classmethod
    def of(cls, market: Market, /, **given: Any) -> Terms:
        """Check each term for a market's assets and fields, and fill in the floor."""
        asked = cls(market.assets, **given)
        short = checks.number("short", asked.short, 0, MAX_SHORT)
        floor = _checked_floor(asked.floor, market.n_assets, short)
        cash = _checked_cash(asked.cash, market)
        cap = None if short else 1.0
        if asked.cap is not None:
            cap = checks.number("cap", asked.cap, floor, MAX_SHORT + 1 if short else 1)
        if checks.known("fill", asked.fill, ("close", "open")) == "open":
            market.require("fill='open'", "open")
        return cls(
            assets=market.assets if cash is None else (*market.assets, CASH),
            floor=floor,
            cost=_checked_cost(asked.cost, market.assets),
            cap=cap,
            cash=cash,
            delay=checks.whole("delay", asked.delay, 0, MAX_DELAY),
            fill=asked.fill,
            **_checked_size(asked, market),
            short=short,
            borrow=checks.number("borrow, a yearly rate such as 0.01,", asked.borrow, 0, 10),
        )

    def check_rows(self, market: Market, first: int) -> None:
        """Refuse a cap that too few assets are listed for, and capital without their volumes."""
        if self.cash is None and self.cap is not None:
            _check_cap(market, first, self.cap)
        if self.capital is not None and (lacking := without_volume(market)):
            raise InputError(
                f"capital needs every asset's volume, but {market.name} has none for "
                f"{few(lacking)}, which could never be traded: leave such assets out, or capital"
            )

    def changed(self, **changes: Any) -> dict[str, Any]:
        """Return the keywords with some changed, less those that the changes make void."""
        void = ("impact", "participation") if changes.get("capital", self.capital) is None else ()
        kept = {name: value for name, value in self.keywords.items() if name not in void}
        if bool(changes.get("short", self.short)) != bool(self.short):
            kept |= {"floor": 0.0, "cap": self.cap if self.cap and self.cap < 1 else None}
        return kept | changes

    def shared_with(self, basket: Market) -> Terms:
        """Return the terms of some of the assets, which get their share of the money."""
        share = basket.n_assets / (len(self.assets) - (self.cash is not None))
        own: dict[str, Any] = self.keywords | {"floor": self.floor / share}
        if self.cap is not None:
            own["cap"] = min(self.cap / share, 1 + self.short)
        if self.capital is not None:
            own["capital"] = self.capital * share
        if isinstance(self.cost, tuple):
            own["cost"] = {name: own["cost"][name] for name in basket.assets}
        return Terms.of(basket, **own)

    @property
    def keywords(self) -> dict[str, Any]:
        """These terms as options of `backtest`; costs that differ by asset go by name."""
        keywords = {name: getattr(self, name) for name in TERM_NAMES}
        if isinstance(self.cost, tuple):
            keywords["cost"] = dict(zip(self.assets, self.cost, strict=False))
        return keywords

    @property
    def spread(self) -> Floats:
        """Each asset's fee on one side of a trade."""
        return self._by_asset(costs.one_side(np.asarray(self.cost)), of_cash=0.0)

    def limits(self, long_only: bool = False) -> Limits:
        """Return the limits on the weights; `long_only`, as if there were no `short`."""
        caps = self._by_asset(np.inf if self.cap is None else self.cap, of_cash=np.inf)
        floors = self._by_asset(self.floor, of_cash=0.0)
        return Limits.of(floors, caps, 0.0 if long_only else self.short)

    def _by_asset(self, values: Floats | float, of_cash: float) -> Floats:
        by_asset = np.full(len(self.assets), of_cash)
        by_asset[: None if self.cash is None else -1] = values
        return by_asset

    def __str__(self) -> str:
        cost = np.asarray(self.cost)
        a_side = f" ({_percents(costs.one_side(cost))} a side)" if cost.any() else ""
        parts = [f"floor {percent(self.floor)}", f"cost {_percents(cost)}{a_side}"]
        if self.cap is not None and (self.cap < 1 or self.short):
            parts.append(f"cap {percent(self.cap)}")
        if self.cash is not None:
            parts.append(f"cash at {percent(self.cash)}")
        if self.delay:
            parts.append(f"delay {self.delay}")
        if self.fill == "open":
            parts.append("filled at the next open")
        if self.capital is not None:
            parts.append(f"capital {self.capital:,.0f} with impact {self.impact:g}")
        if self.participation is not None:
            parts.append(f"at most {percent(self.participation)} of the volume")
        if self.short:
            parts.append(f"short up to {percent(self.short)} at {percent(self.borrow)} a year")
        return ", ".join(parts)


TERMS = tuple(each for each in fields(Terms) if each.metadata)
TERM_NAMES = tuple(each.name for each in TERMS)


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def _percents(shares: Floats) -> str:
    return " to ".join(dict.fromkeys([percent(shares.min()), percent(shares.max())]))


def per_asset(what: str, given: Any, assets: tuple[str, ...], low: float, high: float) -> Floats:
    """Return one number for each asset, from a sequence in their order or a mapping by name."""
    given = in_asset_order(what, given, assets)
    if np.shape(given) != (len(assets),):
        raise InputError(f"{what} needs one number for each of {len(assets)} assets, not {given!r}")
    pairs = zip(assets, given, strict=True)
    return np.array([checks.number(f"{what} of {name}", value, low, high) for name, value in pairs])


def without_volume(market: Market) -> list[str]:
    """Return the assets that have prices but never a volume, as funds and indices do."""
    priced = (market.status == TRADABLE).sum(axis=0) > min(len(market), 2)  # not just listed
    lacking = priced & ~(market.liquidity.money > 0).any(axis=0)
    return [market.assets[i] for i in np.flatnonzero(lacking)]


def _checked_floor(given: float | None, assets: int, short: float) -> float:
    if given is None:
        return 0.0 if short else min(0.05, 0.5 / assets)  # at most half of the money is tied up
    floor = checks.number("floor", given, 0)
    if floor and short:
        raise InputError(
            f"floor {floor:g} forbids what short {short:g} allows: leave the floor out"
        )
    if assets * floor >= 1:
        raise InputError(
            f"floor {floor:g} leaves nothing to decide: with {assets} assets it must be "
            f"below 1/{assets} = {1 / assets:.6g}"
        )
    return floor


def _checked_cash(rate: float | None, market: Market) -> float | None:
    if rate is None:
        return None
    if CASH in market.assets:
        raise InputError(f"{market.name} already has an asset named {CASH!r}: rename it")
    return checks.number("cash, a yearly rate such as 0.02,", rate, -0.5, 1)


def _checked_size(asked: Terms, market: Market) -> dict[str, Any]:
    """Check the capital, and the two terms that mean nothing without it."""
    impact, share = checks.number("impact", asked.impact, 0), asked.participation
    if asked.capital is None:
        if share is not None or impact not in (0, Terms.impact):
            needy = "impact" if share is None else "participation"
            raise InputError(f"{needy} needs capital, the money at the start, such as capital=1e6")
        return {"impact": impact}
    market.require("capital", "volume")
    return {
        "capital": checks.number("capital", asked.capital, 1e-9, 1e18),
        "impact": impact,
        "participation": None if share is None else checks.number("participation", share, 1e-9, 1),
    }


def _checked_cost(cost: Any, assets: tuple[str, ...]) -> float | tuple[float, ...]:
    if isinstance(cost, Mapping) or np.ndim(cost) > 0:
        return tuple(per_asset("cost", cost, assets, 0, 1).tolist())
    return checks.number("cost", cost, 0, 1)


def _check_cap(market: Market, first: int, cap: float) -> None:
    listed = (market.status[first : max(len(market), first + 1)] != ABSENT).sum(axis=1)
    short = np.flatnonzero((listed > 0) & (listed * cap < 1 - 1e-12))
    if len(short):
        count, close = listed[short[0]], timeline.label(market.closes[first + short[0]])
        when = "" if count == market.n_assets else f" listed on {close}"
        raise InputError(
            f"cap {cap:g} cannot be met by the {count} assets{when}: raise it to at least "
            f"1/{count} = {1 / count:.6g}, or add a cash asset with cash=0"
        )
