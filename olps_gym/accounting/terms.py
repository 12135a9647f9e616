"""The terms of trade that every agent in a comparison shares."""

# ruff: noqa: RUF009 - `_term` declares a field, as `field` does

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym import checks
from olps_gym.accounting import flows, mandate, rates, term_checks
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.term_checks import DEFAULT_BORROW, DEFAULT_IMPACT, ByAsset
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.markets.status import TRADABLE, is_member
from olps_gym.portfolio import costs
from olps_gym.portfolio.constraints import (
    ANY_EXPOSURE,
    ROUNDING,
    USUAL_FLOOR,
    Constraints,
    default_floor,
)
from olps_gym.portfolio.costs import Fees
from olps_gym.portfolio.problem import Conditions

DEFAULT_COST = 0.001
MAX_DELAY = 1000
MAX_SHORT = 100


def _term(
    default: float | str | None,
    kind: type,
    meaning: str,
    shown: str = "",
    in_tables: bool = False,
    by: str = "",
) -> Any:
    """Declare a term.

    Args:
        shown: How an observation scales it: "percent", "log", or not at all.
        in_tables: Whether it changes a market's tables, and not just an account's row of terms.
        by: How it may be given other than as one number: by "asset", "group" or "date", or as a
            "pair".
    """
    facts = {"kind": kind, "help": meaning, "shown": shown, "in_tables": in_tables, "by": by}
    return field(default=default, metadata=facts)


@dataclass(frozen=True)
class Terms:
    """Checked terms for one market.

    The environments' options, the command's flags, a study's keys and a saved agent's description
    all follow these fields. Cash has no floor, cap or fee.

    Attributes:
        assets: The names of what can be held; "cash" comes last where there is a cash asset.
        default_floor: Whether the floor was left to its default, and rises above `floor` at a close
            at which fewer assets can be traded.
    """

    assets: tuple[str, ...]
    floor: ByAsset = _term(None, float, "Least weight (0.05; less above ten assets).", by="asset")
    cost: ByAsset = _term(
        DEFAULT_COST,
        float,
        "Fee as a share of the money moved, half on each side (0.001).",
        "percent",
        by="asset",
    )
    cap: ByAsset | None = _term(None, float, "Greatest weight, long or short (none).", by="asset")
    cash: rates.Rate | None = _term(
        None, float, "Add a cash asset with this yearly rate.", "percent", True, by="date"
    )
    delay: int = _term(0, int, "Periods from a decision to its trade (0).")
    fill: str = _term("close", str, "Trade at the close just seen, or at the next open (close).")
    capital: float | None = _term(
        None, float, "The money at the start; turns market impact on.", "log", True
    )
    impact: float = _term(
        DEFAULT_IMPACT,
        float,
        "Cost of trading a whole period's volume, in volatilities (1).",
        "",
        True,
    )
    participation: float | None = _term(
        None, float, "Greatest share of the volume in one trade.", "", True
    )
    short: float = _term(
        0.0, float, "Most that may be sold short or borrowed, as a share of the wealth (0)."
    )
    borrow: ByAsset = _term(
        DEFAULT_BORROW, float, "Yearly fee on negative weights (0.01).", "percent", by="asset"
    )
    groups: tuple[str, ...] | None = _term(None, str, "Each asset's group.", by="asset")
    group_floor: mandate.GroupBound = _term(None, float, "Least sum of a group.", by="group")
    group_cap: mandate.GroupBound = _term(None, float, "Greatest sum of a group.", by="group")
    exposure: float | tuple[float, float] | None = _term(
        None, float, "Sum of all weights but cash, or LOW,HIGH; 0 is dollar-neutral.", by="pair"
    )
    max_turnover: float | None = _term(
        None, float, "Greatest share of the wealth that one trade moves (none).", "percent"
    )
    flow: flows.Flow = _term(
        0.0,
        float,
        "Money added after each period, in units of the starting wealth; below 0 it is taken out.",
        "percent",
        by="date",
    )
    drawdown_limit: float | None = _term(
        None, float, "Deepest drawdown allowed, such as 0.2 (none).", "percent"
    )
    at_limit: str = _term("stop", str, "Past that limit, stop or continue (stop).")
    riskless: rates.Rate | None = _term(
        None, float, "Yearly rate for the Sharpe ratio and alpha (that of cash, or 0).", by="date"
    )
    default_floor: bool = False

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
        floor = term_checks.checked_floor(asked.floor, market.assets, short)
        cash = term_checks.checked_cash(asked.cash, market)
        cap: ByAsset | None = None if short else 1.0
        if asked.cap is not None:
            cap = term_checks.checked_cap(asked.cap, floor, market.assets, short)
        bounds = {"group_floor": asked.group_floor, "group_cap": asked.group_cap}
        if checks.known("fill", asked.fill, ("close", "open")) == "open":
            market.require("fill='open'", "open")
        return cls(
            assets=market.assets if cash is None else (*market.assets, CASH),
            floor=floor,
            default_floor=asked.floor is None and not short and floor != USUAL_FLOOR,
            cost=term_checks.by_asset("cost", asked.cost, market.assets, 0, 1),
            cap=cap,
            cash=cash,
            delay=checks.whole("delay", asked.delay, 0, MAX_DELAY),
            fill=asked.fill,
            **term_checks.checked_size(asked.capital, asked.impact, asked.participation, market),
            short=short,
            borrow=term_checks.checked_borrow(asked.borrow, market.assets, cash is not None),
            **mandate.checked_groups(asked.groups, bounds, market.assets, short),
            exposure=mandate.checked_exposure(asked.exposure, cash is not None, short),
            max_turnover=None
            if asked.max_turnover is None
            else checks.number("max_turnover", asked.max_turnover, 0, 1 + short),
            flow=flows.checked(asked.flow),
            **term_checks.checked_limit(asked.drawdown_limit, asked.at_limit),
            riskless=None
            if asked.riskless is None
            else rates.checked("riskless", asked.riskless, market, is_usual=True),
        )

    def check_rows(self, market: Market, first: int) -> None:
        """Refuse limits that cannot hold from close `first` on, and data that is lacking."""
        rates.check_known("riskless", self.riskless, market, first)
        rows = slice(first, max(len(market), first + 1))
        if self.cash is None and self.cap is not None:
            term_checks.check_cap(market, rows, self.cap)
        if self.cash is None and market.members is not None:
            term_checks.check_universe(market, rows)
        if self.has_mandate or market.members is not None:
            self._check_limits(market)
        if self.capital is not None and (lacking := term_checks.without_volume(market)):
            raise InputError(
                f"capital needs every asset's volume, but {market.name} has none for "
                f"{few(lacking)}, which could never be traded: leave such assets out, or capital"
            )

    def _check_limits(self, market: Market) -> None:
        """Refuse limits that are infeasible at every close.

        Limits that are infeasible only at some closes are accepted, and relaxed at those closes.
        """
        for name, floor in self.group_floor if isinstance(self.group_floor, tuple) else ():
            if floor > 0 and name not in self.group_names:
                raise InputError(f"{name} has a group_floor, but no asset in {market.name}")
        members = is_member(market.trading_status)
        changes = np.flatnonzero((members != np.roll(members, 1, axis=0)).any(axis=1))
        widest = members.sum(axis=1).argmax()
        why = partial(
            mandate.conflict, self.constraints(), self.group_names, has_cash=self.has_cash
        )
        if (cause := why(members[widest])) and all(why(members[row]) for row in changes):
            count = members[widest].sum()
            among = "" if count == market.n_assets else f" with at most {count} assets at a time"
            raise InputError(f"the limits can never hold together{among}: {cause}")
        if not self.short and abs(self.constraints().bounds()[0].sum() - 1) <= ROUNDING:
            raise InputError(
                "the floors and the exposure leave nothing to decide: for a dollar-neutral book, "
                "allow shorts with short=1"
            )

    def changed(self, **changes: Any) -> dict[str, Any]:
        """Return the keywords with some changed, dropping those that then have no meaning."""
        void: tuple[str, ...] = ()
        if changes.get("capital", self.capital) is None:
            void += "impact", "participation"
        if changes.get("groups", self.groups) is None:
            void += "group_floor", "group_cap"
        if changes.get("drawdown_limit", self.drawdown_limit) is None:
            void += ("at_limit",)
        kept = {name: value for name, value in self.keywords.items() if name not in void}
        if bool(changes.get("short", self.short)) != bool(self.short):
            is_void = isinstance(self.cap, float) and self.cap >= 1
            kept |= {"floor": 0.0, "cap": None if is_void else kept["cap"]}
        if isinstance(short := changes.get("short", self.short), Real):
            for name in kept.keys() & {
                "cap",
                "group_floor",
                "group_cap",
                "exposure",
                "max_turnover",
            }:
                kept[name] = _clipped_limit(name, kept[name], 1 + float(short))
        return kept | changes

    def shared_with(self, basket: Market) -> Terms:
        """Return the terms for a subset of the assets, which gets a proportional share of money.

        This works only for limits that are the same for all assets.
        """
        share = basket.n_assets / (len(self.assets) - self.has_cash)
        own = for_assets(self.keywords, basket.assets)
        own["floor"] = self.floor / share  # type: ignore[operator]
        if self.default_floor and own["floor"] < USUAL_FLOOR:
            own["floor"] = None  # the default gives the same floor, and adapts to the basket's gaps
        if self.cap is not None:
            own["cap"] = min(own["cap"] / share, 1 + self.short)
        if self.capital is not None:
            own["capital"] = self.capital * share
        return Terms.of(basket, **own)

    @property
    def keywords(self) -> dict[str, Any]:
        """These terms as options of `backtest`. Values by asset, group or date are dicts."""
        keywords = {name: getattr(self, name) for name in TERM_NAMES}
        for term in TERMS:
            given, by = keywords[term.name], term.metadata["by"]
            if isinstance(given, tuple) and by == "asset":
                keywords[term.name] = dict(zip(self.assets, given, strict=False))
            elif isinstance(given, tuple) and by == "group":
                keywords[term.name] = {k: bound for k, bound in given if k in self.group_names}
            elif isinstance(given, tuple) and by == "date":
                keywords[term.name] = dict(given)
        return keywords | {"floor": None} if self.default_floor else keywords

    @property
    def has_cash(self) -> bool:
        return self.cash is not None

    @property
    def has_dated_flows(self) -> bool:
        return isinstance(self.flow, tuple)

    @property
    def withdraws(self) -> bool:
        return min(dict(self.flow).values() if isinstance(self.flow, tuple) else [self.flow]) < 0

    @property
    def tracks_account(self) -> bool:
        """Whether there are flows or a drawdown limit, which every period must settle."""
        return bool(self.flow) or self.drawdown_limit is not None

    @property
    def stops(self) -> bool:
        """Whether a breach of the drawdown limit ends the account."""
        return self.drawdown_limit is not None and self.at_limit == "stop"

    @property
    def is_frictionless(self) -> bool:
        """Whether trades are free and of any size, and only the market's assets can be held."""
        borrow = self.borrow_rates * bool(self.short)
        fees = Fees(self.spread, self.capital is not None, borrow)
        is_prompt = self.fill == "close" and self.max_turnover is None
        return not any(map(np.any, fees)) and self.cash is None and is_prompt

    @property
    def limits_groups(self) -> bool:
        return self.group_floor is not None or self.group_cap is not None

    @property
    def tells_assets_apart(self) -> bool:
        """Whether the limits differ from asset to asset, or bind groups of them."""
        return self.limits_groups or isinstance(self.floor, tuple) or isinstance(self.cap, tuple)

    @property
    def has_mandate(self) -> bool:
        """Whether there are limits beyond one floor, one cap and the limit on shorts."""
        return self.tells_assets_apart or (self.exposure, self.max_turnover) != (None, None)

    @property
    def group_names(self) -> list[str]:
        return sorted(set(self.groups or ()))

    @property
    def exposures(self) -> tuple[float, float]:
        """The least and the greatest `exposure`."""
        if self.exposure is None:
            return ANY_EXPOSURE
        return self.exposure if isinstance(self.exposure, tuple) else (self.exposure,) * 2

    @property
    def is_neutral(self) -> bool:
        """Whether the limits centre the net exposure on zero, or below it."""
        low, high = self.exposures
        if self.limits_groups:
            floors, caps = self._group_bounds(self.group_names)
            low, high = max(low, float(floors.sum())), min(high, float(caps.sum()))
        return bool(self.short) and (high <= 0 or -np.inf < low <= -high)

    @property
    def opening_share(self) -> tuple[float, float]:
        """The bounds on the share of the wealth that starts outside cash."""
        low, high = (0.0, 0.0) if self.is_neutral else np.clip(self.exposures, 0, 1).tolist()
        return low, high

    @property
    def why_not_long_only(self) -> str:
        """Why an agent that never sells short or borrows cannot trade on these terms, or ""."""
        if not (self.short and self.has_mandate):
            return ""
        if self.is_neutral:
            return "the mandate is neutral, so it would hold little but cash"
        every = np.ones(len(self.assets) - self.has_cash, bool)
        is_levered = self.exposures[0] > 1
        if is_levered or mandate.conflict(
            self.constraints(True), self.group_names, every, self.has_cash
        ):
            return "the limits can be met only by selling short or borrowing"
        return ""

    @property
    def spread(self) -> Floats:
        """Each asset's fee on one side of a trade."""
        return self._by_asset(costs.one_side(np.asarray(self.cost)), of_cash=0.0)

    @property
    def borrow_rates(self) -> Floats:
        """Each asset's yearly fee on a negative weight, that of cash included."""
        return np.full(len(self.assets), self.borrow)

    @property
    def floors(self) -> Floats:
        return self._by_asset(self.floor, of_cash=0.0)

    @property
    def caps(self) -> Floats:
        return self._by_asset(np.inf if self.cap is None else self.cap, of_cash=np.inf)

    @property
    def cash_rate(self) -> float:
        """The yearly rate of cash, or 0 without cash. Of rates by date, it is the first."""
        return rates.first_known(self.cash or 0.0)

    def cash_growth(self, market: Market) -> Floats:
        """Return each period's growth of cash: 1 where there is no cash asset."""
        return rates.growth(self.cash or 0.0, market)

    def riskless_growth(self, market: Market) -> Floats:
        """Return each period's growth at the riskless rate, which by default is that of cash."""
        if self.riskless is None:
            return self.cash_growth(market)
        return rates.growth(self.riskless, market)

    def riskless_in_words(self, market: Market) -> str:
        return _rate_in_words(
            (self.cash or 0.0) if self.riskless is None else self.riskless, market
        )

    def keywords_on(self, market: Market) -> dict[str, Any]:
        """As `keywords`, with the default floor as its number if that holds at every close."""
        is_fixed = self.default_floor and not market.trading_status.any()
        return self.keywords | ({"floor": self.floor} if is_fixed else {})

    def constraints(self, long_only: bool = False) -> Constraints:
        """Return the limits on the weights; `long_only`, as if there were no `short`."""
        groups = {}
        if self.groups is not None and self.limits_groups:
            floors, caps = self._group_bounds(self.groups)
            groups = {
                "group": self._by_asset(1 + np.searchsorted(self.group_names, self.groups), 0.0),
                "group_floor": self._by_asset(floors, -np.inf),
                "group_cap": self._by_asset(caps, np.inf),
            }
        return Constraints(
            self.floors,
            self.caps,
            **groups,
            short=0.0 if long_only else self.short,
            least_exposure=self.exposures[0],
            most_exposure=self.exposures[1],
            default_floor=self.default_floor,
            max_turnover=np.inf if self.max_turnover is None else self.max_turnover,
        )

    def conditions(self, periods_per_year: float) -> Conditions:
        """Return the constraints and fees of a decision, without the parts that vary by close."""
        count = len(self.assets)
        fees = Fees(self.spread, np.zeros(count), self.borrow_rates / periods_per_year)
        status, max_trade = np.zeros(count, np.int8), np.full(count, np.inf)
        return Conditions(self.constraints(), fees, status, max_trade, self.opening_share)

    def floor_among(self, tradable: int) -> ByAsset:
        """Return the floor at a close at which `tradable` assets other than cash can be traded."""
        return default_floor(max(tradable, 1)) if self.default_floor else self.floor

    def _group_bounds(self, names: Sequence[str]) -> tuple[Floats, Floats]:
        floors = mandate.bounds_of(self.group_floor, names, -np.inf)
        return floors, mandate.bounds_of(self.group_cap, names, np.inf)

    def _by_asset(self, values: ArrayLike, of_cash: float) -> Floats:
        by_asset = np.full(len(self.assets), of_cash)
        by_asset[: None if self.cash is None else -1] = values
        return by_asset

    def __str__(self) -> str:
        return self._in_words(self.floor)

    def floors_in(self, market: Market) -> list[ByAsset]:
        """Return the floors that hold at some close of this market, the least first."""
        counts = np.unique((market.trading_status[:-1] == TRADABLE).sum(axis=1))[::-1]
        return [*map(self.floor_among, counts[counts > 0].tolist())] or [self.floor]

    def in_words(self, market: Market) -> str:
        """Describe the terms, with the range that a default floor has in this market."""
        return self._in_words(self.floors_in(market), market)

    def _in_words(self, floors: Any, market: Market | None = None) -> str:
        cost = np.asarray(self.cost)
        a_side = f" ({percents(costs.one_side(cost))} a side)" if cost.any() else ""
        parts = [f"floor {percents(floors)}", f"cost {percents(cost)}{a_side}"]
        if self.cap is not None and (np.min(self.cap) < 1 or self.short):
            parts.append(f"cap {percents(self.cap)}")
        if self.cash is not None:
            parts.append(f"cash at {_rate_in_words(self.cash, market)}")
        if self.delay:
            parts.append(f"delay {self.delay}")
        if self.fill == "open":
            parts.append("filled at the next open")
        if self.capital is not None:
            parts.append(f"capital {self.capital:,.0f} with impact {self.impact:g}")
        if self.participation is not None:
            parts.append(f"at most {percent(self.participation)} of the volume")
        if self.short:
            parts.append(f"short up to {percent(self.short)} at {percents(self.borrow)} a year")
        if self.exposure is not None:
            parts.append(f"exposure {percents(self.exposure)}")
        if self.max_turnover is not None:
            parts.append(f"turnover at most {percent(self.max_turnover)}")
        if self.flow:
            parts.append(flows.in_words(self.flow))
        if self.drawdown_limit is not None:
            kind = "stopped past a drawdown of" if self.stops else "drawdown limit"
            parts.append(f"{kind} {percent(self.drawdown_limit)}")
        bounds = zip(("least", "most"), self._group_bounds(self.group_names), strict=True)
        said = [
            f"at {word} {percents(b[abs(b) < np.inf])}"
            for word, b in bounds
            if any(abs(b) < np.inf)
        ]
        if said:
            parts.append(f"{len(self.group_names)} groups of {' and '.join(said)}")
        if self.riskless is not None:
            parts.append(f"riskless rate {_rate_in_words(self.riskless, market)}")
        return ", ".join(parts)


TERMS = tuple(each for each in fields(Terms) if each.metadata)
TERM_NAMES = tuple(each.name for each in TERMS)


def _clipped_limit(name: str, limit: Any, most: float) -> Any:
    """Clip a limit that is too loose ever to bind into the range that the checks accept."""
    if isinstance(limit, Mapping):
        return {key: _clipped_limit(name, each, most) for key, each in limit.items()}
    if isinstance(limit, tuple | list):  # the least and the greatest exposure
        return max(limit[0], -most), min(limit[1], most)
    if limit is None or name == "exposure":
        return limit
    return max(limit, -most) if name == "group_floor" else min(limit, most)


def _rate_in_words(rate: rates.Rate, market: Market | None) -> str:
    if not isinstance(rate, tuple):
        return percent(rate)
    if market is None:
        return "a rate by date"
    mean = np.log(rates.growth(rate, market)).sum() / market.period_years.sum()
    return f"{np.expm1(mean):z.2%} on average (by date)"


def percent(share: float) -> str:
    return f"{100 * share:.4g}%"


def percents(shares: Any) -> str:
    """Return one share, or the range of several."""
    return " to ".join(dict.fromkeys([percent(np.min(shares)), percent(np.max(shares))]))


def check_named_assets(options: Mapping[str, Any], markets: Iterable[Market]) -> None:
    """Refuse a number for an asset that none of the markets has: its name is probably misspelt."""
    assets = [*dict.fromkeys(asset for market in markets for asset in market.assets), CASH]
    for name, given in _numbers_by_asset(options).items():
        for asset in sorted({*map(str, given.keys())} - {*assets}):
            checks.known(f"asset in {name}", asset, assets)


def _numbers_by_asset(options: Mapping[str, Any]) -> dict[str, Any]:
    names = (t.name for t in TERMS if t.metadata["by"] == "asset" and t.metadata["kind"] is float)
    return {n: options[n] for n in names if isinstance(options.get(n), Mapping | pd.Series)}


def for_assets(options: Mapping[str, Any], assets: tuple[str, ...]) -> dict[str, Any]:
    """Return the options without the numbers that they give for other assets than these."""
    own, kept = dict(options), {*assets, CASH}
    for name, given in _numbers_by_asset(options).items():
        own[name] = {k: v for k, v in given.items() if str(k) in kept} or given
    return own
