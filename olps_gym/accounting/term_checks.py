"""Validate each term of trade against a market's assets and rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting import rates
from olps_gym.accounting.labels import CASH, per_asset
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.markets.status import ABSENT, TRADABLE, is_member
from olps_gym.portfolio.constraints import ROUNDING, default_floor

DEFAULT_IMPACT, DEFAULT_BORROW = 1.0, 0.01

ByAsset = float | tuple[float, ...]


def without_volume(market: Market) -> list[str]:
    """Return the assets that have prices but never a volume, as funds and indices do."""
    closes = (market.trading_status == TRADABLE).sum(axis=0)
    priced = closes > min(len(market), 2)  # leaves out an asset that has only just listed
    lacking = priced & ~(market.liquidity.money > 0).any(axis=0)
    return [market.assets[i] for i in np.flatnonzero(lacking)]


def by_asset(what: str, given: Any, assets: tuple[str, ...], low: float, high: float) -> ByAsset:
    if isinstance(given, Mapping) or np.ndim(given) > 0:
        return tuple(per_asset(what, given, assets, low, high).tolist())
    return checks.number(what, given, low, high)


def checked_floor(given: Any, assets: tuple[str, ...], short: float) -> ByAsset:
    count = len(assets)
    if given is None:
        return 0.0 if short else default_floor(count)
    floor = by_asset("floor", given, assets, 0, np.inf)
    if np.any(floor) and short:
        raise InputError(
            f"floor {np.max(floor):g} forbids what short {short:g} allows: leave the floor out"
        )
    if isinstance(floor, tuple) and sum(floor) >= 1 - ROUNDING:
        raise InputError(f"the floors sum to {sum(floor):g}, which leaves nothing to decide")
    if isinstance(floor, float) and count * floor >= 1:
        raise InputError(
            f"floor {floor:g} leaves nothing to decide: with {count} assets it must be "
            f"below 1/{count} = {1 / count:.6g}"
        )
    return floor


def checked_share(what: str, given: Any, short: float) -> float:
    """Return a limit on weights. One that no portfolio could reach is probably in percent."""
    if abs(share := checks.number(what, given)) > 1 + short + ROUNDING:
        raise InputError(
            f"{what} is {share:g}, but with short={short:g} no weights sum to more than "
            f"{1 + short:g}: give a share of the wealth, where 0.3 is 30%, or raise short"
        )
    return share


def checked_cap(given: Any, floor: ByAsset, assets: tuple[str, ...], short: float) -> ByAsset:
    cap = by_asset("cap", given, assets, float(np.min(floor)), np.inf if short else 1)
    checked_share("cap", float(np.max(cap)), short)
    if len(below := np.flatnonzero(np.less(cap, floor))):
        raise InputError(f"the cap of {few([assets[i] for i in below])} is below its floor")
    return cap


def checked_borrow(given: Any, assets: tuple[str, ...], has_cash: bool) -> ByAsset:
    """Check the borrowing rates. Rates by asset end with that of cash, given or default."""
    if not (isinstance(given, Mapping) or np.ndim(given) > 0):
        return checks.number("borrow, a yearly rate such as 0.01,", given, 0, 10)
    of_cash = DEFAULT_BORROW
    if isinstance(given, Mapping | pd.Series) and CASH in given and CASH not in assets:
        of_cash = checks.number("borrow of cash", given[CASH], 0, 10)
        given = {name: rate for name, rate in given.items() if name != CASH}
    return (*per_asset("borrow", given, assets, 0, 10).tolist(), *[of_cash] * has_cash)


def checked_cash(rate: Any, market: Market) -> rates.Rate | None:
    if rate is None:
        return None
    if CASH in market.assets:
        raise InputError(f"{market.name} already has an asset named {CASH!r}: rename it")
    found = rates.checked("cash", rate, market)
    rates.check_known("cash", found, market)  # agents see what it earned before the first trade too
    return found


def checked_size(capital: Any, impact: Any, share: Any, market: Market) -> dict[str, Any]:
    """Check the capital, and the two terms that mean nothing without it."""
    impact = checks.number("impact", impact, 0)
    if capital is None:
        if share is not None or impact not in (0, DEFAULT_IMPACT):
            needy = "impact" if share is None else "participation"
            raise InputError(f"{needy} needs capital, the money at the start, such as capital=1e6")
        return {"impact": impact}
    market.require("capital", "volume")
    return {
        "capital": checks.number("capital", capital, 1e-9, 1e18),
        "impact": impact,
        "participation": None if share is None else checks.number("participation", share, 1e-9, 1),
    }


def checked_limit(limit: Any, at_limit: Any) -> dict[str, Any]:
    """Check the drawdown limit, and what happens past it."""
    checks.known("at_limit", at_limit, ("stop", "continue"))
    if limit is None:
        if at_limit != "stop":
            raise InputError("at_limit needs a drawdown_limit, such as drawdown_limit=0.2")
        return {}
    if not 0 < checks.number("drawdown_limit", limit) < 1:
        percent = f"; for {limit:g} percent, write {limit / 100:g}" if 1 <= limit < 100 else ""
        raise InputError(
            f"drawdown_limit must be a share above 0 and below 1, not {limit:g}{percent}"
        )
    return {"drawdown_limit": float(limit), "at_limit": at_limit}


def check_cap(market: Market, rows: slice, cap: ByAsset) -> None:
    listed = market.status[rows] != ABSENT
    counts = listed.sum(axis=1)
    sums = listed @ np.array(cap) if isinstance(cap, tuple) else counts * cap
    if len(short := np.flatnonzero((counts > 0) & (sums < 1 - ROUNDING))):
        count, close = counts[short[0]], timeline.label(market.closes[rows][short[0]])
        when = "" if count == market.n_assets else f" listed on {close}"
        if isinstance(cap, tuple):
            raise InputError(
                f"the caps of the {count} assets{when} sum to {sums[short[0]]:g}: raise them, or "
                "add a cash asset with cash=0"
            )
        raise InputError(
            f"cap {cap:g} cannot be met by the {count} assets{when}: raise it to at least "
            f"1/{count} = {1 / count:.6g}, or add a cash asset with cash=0"
        )


def check_universe(market: Market, rows: slice) -> None:
    if len(empty := np.flatnonzero(~is_member(market.trading_status[rows]).any(axis=1))):
        first, last = (timeline.label(market.closes[rows][k]) for k in empty[[0, -1]])
        raise InputError(
            f"the universe of {market.name} has no listed asset at {len(empty):,} closes, from "
            f"{first or 'the first'} to {last}: trade other rows, or add a cash asset with cash=0"
        )
