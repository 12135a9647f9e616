"""Deposits and withdrawals: one amount in every period, or amounts by date."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Flags, Floats, Ints
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.tuning import Range

MOST_FLOW = 1000.0  # a larger flow is probably money, and not a multiple of the starting wealth

DatedFlows = tuple[tuple[str, float], ...]  # each date, or row label, as text with its amount
Flow = float | DatedFlows


def checked(given: Any) -> Flow:
    """Return a number, or the amounts of a Series or a dict. Those of one date are added up."""
    if not is_dated(given):
        return _amount("flow", given)
    amounts: dict[str, float] = {}
    for key, amount in given.items():
        when = _label(key)
        amounts[when] = amounts.get(when, 0.0) + _amount(f"the flow of {when}", amount)
    return tuple(sorted(amounts.items())) or 0.0


def is_dated(given: Any) -> bool:
    return isinstance(given, Mapping | pd.Series)


def by_period(flow: Flow, closes: pd.Index[Any]) -> Floats:
    """Return each period's flow. A dated one comes at the first close on or after its date."""
    if not isinstance(flow, tuple):
        return np.full(len(closes) - 1, flow)
    periods, inside = _periods(flow, closes)
    amounts = np.array([amount for _, amount in flow])
    return np.bincount(periods[inside], amounts[inside], len(closes) - 1).astype(np.float64)


def ahead(flow: Flow, closes: pd.Index[Any], periods: int) -> Floats:
    """Return the flows of so many periods from the first of these closes, which may end sooner."""
    if not isinstance(flow, tuple):
        return np.full(periods, flow)
    known = by_period(flow, closes[: periods + 1]) if len(closes) > 1 else np.zeros(0)
    return np.pad(known, (0, periods - len(known)))


def check_dates(options: Mapping[str, Any], markets: Iterable[Market]) -> None:
    """Refuse a flow that lies in none of the markets, since it would silently be left out."""
    if not (flow := _dated(options)):
        return
    listed = list(markets)
    found = _in_any(flow, listed)
    if outside := [when for (when, _), is_in in zip(flow, found, strict=True) if not is_in]:
        raise InputError(
            f"flow has an amount dated {few(outside)}, outside {few([*map(str, listed)])}: a flow "
            "comes at the end of a period, so date it after the first close and by the last"
        )


def within(options: Mapping[str, Any], markets: Iterable[Market]) -> dict[str, Any]:
    """Return the options without the flows that are dated outside these parts of a market."""
    if not (flow := _dated(options)):
        return dict(options)
    kept = (pair for pair, is_in in zip(flow, _in_any(flow, markets), strict=True) if is_in)
    return {**options, "flow": dict(kept) or 0.0}


def _dated(options: Mapping[str, Any]) -> Any:
    """Return the dated flows among the options, or none."""
    given = options.get("flow", 0.0)
    flow = 0.0 if isinstance(given, Range) else checked(given)
    return flow if isinstance(flow, tuple) else ()


def in_words(flow: Flow) -> str:
    if not isinstance(flow, tuple):
        return f"flow {flow:+g} a period"
    return f"{len(flow):,} dated flow{'s' * (len(flow) > 1)}, {sum(dict(flow).values()):+g} in all"


def _amount(what: str, given: Any) -> float:
    if abs(amount := checks.number(what, given)) > MOST_FLOW:
        raise InputError(
            f"{what} is {amount:g} times the starting wealth: give flows in units of that wealth, "
            "where -0.04 takes out 4% of it"
        )
    return amount


def _label(key: Any) -> str:
    if isinstance(key, Integral) or (isinstance(key, str) and key.isdigit()):
        return str(int(key))
    try:
        if isinstance(key, pd.Period) or re.fullmatch(r"\d{4}-\d\d", str(key)):
            key = pd.Period(key).end_time.normalize()  # a month's flow comes at its end
        if isinstance(key, float) or (isinstance(key, str) and not key[:4].isdigit()):
            raise ValueError  # 03/04/2020 could be either month
        if pd.isna(stamp := pd.Timestamp(key)):
            raise ValueError
    except (TypeError, ValueError):
        raise InputError(
            f"cannot read {key!r} as the date of a flow: write it as 2015-06-30"
        ) from None
    return timeline.label(stamp)


def _in_any(flow: DatedFlows, markets: Iterable[Market]) -> Flags:
    return np.asarray(np.any([_periods(flow, market.closes)[1] for market in markets], axis=0))


def _periods(flow: DatedFlows, closes: pd.Index[Any]) -> tuple[Ints, Flags]:
    """Return the period that each flow ends, and whether there is one."""
    labels, is_dated_market = [when for when, _ in flow], isinstance(closes, pd.DatetimeIndex)
    if wrong := [when for when in labels if when.isdigit() == is_dated_market]:
        needed = "dates, such as 2015-06-30" if is_dated_market else "row numbers"
        raise InputError(f"flow is indexed by {few(wrong)}, but this market's rows have {needed}")
    times: Any = [*map(int, labels)] if not is_dated_market else _on_the_clock_of(closes, labels)
    periods = np.asarray(closes[1:].searchsorted(times))
    first = closes[0]
    if pd.isna(first):  # a table of returns does not say when its first period began
        first = closes[1] - pd.Timedelta(days=timeline.period_years(closes, 1)[0] * 365.25)
    return periods, (periods < len(closes) - 1) & np.asarray(pd.Index(times) > first)


def _on_the_clock_of(closes: pd.Index[Any], labels: list[str]) -> pd.DatetimeIndex:
    """Return times in the closes' zone. Among daily closes, only the day of a time counts."""
    zone, stamps = pd.DatetimeIndex(closes).tz, [*map(pd.Timestamp, labels)]
    local = pd.DatetimeIndex(
        [(x.tz_convert(zone) if x.tz and zone else x).tz_localize(None) for x in stamps]
    )
    if pd.DatetimeIndex(closes).dropna().is_normalized:
        local = local.normalize()
    surely_summer = np.ones(len(local), np.bool_)
    return local.tz_localize(zone, ambiguous=surely_summer, nonexistent="shift_forward")
