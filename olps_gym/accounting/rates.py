"""Yearly rates of interest: one number, or rates that each hold from their date on."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting.flows import is_dated
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market

UNKNOWN = "unknown"  # in place of a rate: the rate before it ends at this date
LIKE_PERCENT = 0.25  # a higher yearly rate is taken for a mistake
OF_FRENCH = "RF"  # Kenneth French's name for each period's riskless return
_POSSIBLE, _USUAL = (-0.5, 1.0), (-0.05, LIKE_PERCENT)
_DAY = np.timedelta64(1, "D")

DatedRates = tuple[tuple[str, float | str], ...]  # in the order of their dates; the last is UNKNOWN
Rate = float | DatedRates


def checked(what: str, given: Any, market: Market, is_usual: bool = False) -> Rate:
    """Return a number, or those rates of a Series or a dict that the market's dates need.

    Args:
        is_usual: Whether one number, too, must be a rate that is usual.
    """
    if not is_dated(given):
        low, high = _USUAL if is_usual else _POSSIBLE
        rate = checks.number(f"{what}, a yearly rate such as 0.02,", given)
        if not low <= rate <= high:
            raise InputError(
                f"{what} is a yearly rate from {low:g} to {high:g}, where 0.02 is 2%: for {rate:g} "
                f"percent, write {rate / 100:g}"
            )
        return rate
    if not market.dated:
        raise InputError(f"{what} is given by date, but {market.name} has no dates: give one rate")
    rates, closes = schedule(what, given, pd.DatetimeIndex(market.closes).tz), _closes(market)
    first = max(int(rates.index.searchsorted(closes[0], "right")) - 1, 0)
    return _as_pairs(_until(rates.iloc[first:], closes[-1]))


def schedule(what: str, given: Any, zone: Any = None, checks_unit: bool = True) -> pd.Series[float]:
    """Return the rates by the time from which each holds, and NaN from where none is known.

    Unless some date is marked as UNKNOWN, a rate holds until the next one is overdue.
    """
    refuse_returns(what, given)
    pairs = given if isinstance(given, pd.Series) else pd.Series(dict(given), dtype=object)
    ends = np.array([isinstance(rate, str) and rate == UNKNOWN for rate in pairs], np.bool_)
    try:
        values = pairs.astype(object).mask(ends | pairs.isna(), np.nan).to_numpy(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold yearly rates such as 0.02: {error}") from error
    rates = pd.Series(values, _times(what, pairs.index, zone))[ends | ~np.isnan(values)]
    rates = rates[~rates.reset_index().duplicated().to_numpy()].sort_index()
    if rates.index.has_duplicates:
        twice = rates.index[rates.index.duplicated()][0]
        raise InputError(f"{what} has two rates for {timeline.label(twice)}")
    if not rates.notna().any():
        raise InputError(f"{what} has no rate for these dates")
    low, high = _USUAL if checks_unit and not ends.any() else _POSSIBLE
    if len(beyond := rates[(rates < low) | (rates > high)]):
        when: Any = beyond.abs().idxmax()
        raise InputError(
            f"{what} is {beyond[when]:g} on {timeline.label(when)}, so it seems to be in percent: "
            "give yearly rates where 0.02 is 2%, or a file with its unit, as "
            "'rates.csv(unit=percent)' or 'rates.csv(unit=fraction)'"
        )
    times = pd.DatetimeIndex(rates.index)
    overdue = times + timeline.longest_gap(times)
    lapses = np.append((overdue[:-1] < times[1:]) & ~ends.any(), not np.isnan(rates.iloc[-1]))
    return pd.concat([rates, pd.Series(np.nan, overdue[lapses])]).sort_index()


def refuse_returns(what: str, given: Any) -> None:
    if isinstance(given, pd.Series) and given.name == OF_FRENCH:
        raise InputError(
            f"{what} takes yearly rates, but French's RF is each period's return: give the path "
            "of his file instead. If these are yearly rates, rename the Series"
        )


def as_keyword(rates: pd.Series[float]) -> dict[str, float | str]:
    """Return a schedule in the form in which the terms take it."""
    return dict(_as_pairs(rates))


def known_by(given: Any, markets: Iterable[Market]) -> Any:
    """Return `cash` without the rates that are dated after these markets' rows."""
    if not is_dated(given) or not (dated := [market for market in markets if market.dated]):
        return given
    rates = schedule("cash", given, pd.DatetimeIndex(dated[0].closes).tz)
    return as_keyword(_until(rates, max(_closes(market)[-1] for market in dated)))


def growth(rate: Rate, market: Market) -> Floats:
    """Return each period's growth at this rate. A period without a rate earns nothing."""
    if not isinstance(rate, tuple):
        return (1 + rate) ** market.period_years
    return np.asarray(np.exp(np.nan_to_num(_log_rates(rate, market)) * market.period_years))


def check_known(what: str, rate: Rate | None, market: Market, first: int = 0) -> None:
    """Refuse rates that leave out some of the time from close `first` on."""
    if not isinstance(rate, tuple):
        return
    if len(lacking := first + np.flatnonzero(np.isnan(_log_rates(rate, market)[first:]))):
        begin, end = (timeline.label(market.dates[row]) for row in lacking[[0, -1]])
        when = f"the period that ends on {begin}"
        if len(lacking) > 1:
            when = f"{len(lacking):,} periods, which end between {begin} and {end}"
        raise InputError(
            f"{what} has no rate for {when}: add the missing dates, or leave those rows of "
            f"{market.name} out"
        )


def first_known(rate: Rate) -> float:
    if not isinstance(rate, tuple):
        return rate
    return next((value for _, value in rate if isinstance(value, float)), 0.0)


def _log_rates(rates: DatedRates, market: Market) -> Floats:
    """Return the mean of log(1 + rate) over the time of each period; NaN if part of it has none."""
    dates, values = zip(*rates, strict=True)
    times, closes = np.array(dates, "M8[us]"), _closes(market).to_numpy("M8[us]", copy=True)
    if pd.isna(market.closes[0]):  # its beginning is a guess, so any rate up to its end will do
        closes[0] = max(closes[0], min(times[0], closes[1]))
    knots, closes = (times - times[0]) / _DAY, (closes - times[0]) / _DAY
    logs = np.log1p([np.nan if value == UNKNOWN else value for value in values])

    def over_periods(daily: Floats) -> Floats:
        so_far = np.append(0.0, np.cumsum(daily[:-1] * np.diff(knots)))
        return np.asarray(np.diff(np.interp(closes, knots, so_far)))

    days, at_start = np.diff(closes), logs[np.searchsorted(knots, closes[:-1], "right") - 1]
    means = np.divide(over_periods(np.nan_to_num(logs)), days, out=at_start, where=days > 0)
    lacking = (over_periods(1.0 * np.isnan(logs)) > 0) | (closes[:-1] < 0)
    return np.where(lacking | (closes[1:] > knots[-1]), np.nan, means)


def _closes(market: Market) -> pd.DatetimeIndex:
    """Return the closes on the local clock. The first period begins somewhere, even if undated."""
    closes = pd.DatetimeIndex(market.closes).tz_localize(None)
    if not pd.isna(closes[0]):
        return closes
    length = pd.Timedelta(days=market.period_years[0] * timeline.DAYS_A_YEAR).round("s")
    return closes[1:].insert(0, closes[1] - length)


def _times(what: str, labels: pd.Index[Any], zone: Any) -> pd.DatetimeIndex:
    if isinstance(labels, pd.PeriodIndex):
        labels = labels.to_timestamp()
    try:
        if not isinstance(labels, pd.DatetimeIndex):
            labels = pd.to_datetime(labels.astype(str), format="ISO8601")
        if labels.hasnans:
            raise ValueError
    except ValueError:
        raise InputError(f"{what} must be indexed by dates, written as 2015-06-30") from None
    times = pd.DatetimeIndex(labels)
    return (times.tz_convert(zone) if times.tz and zone else times).tz_localize(None)


def _until(rates: pd.Series[float], end: pd.Timestamp) -> pd.Series[float]:
    return pd.concat([rates[rates.index < end], pd.Series(np.nan, pd.DatetimeIndex([end]))])


def _as_pairs(rates: pd.Series[float]) -> DatedRates:
    """Leave out each rate that repeats the one before."""
    levels = rates.fillna(np.inf)
    changes = rates[levels != levels.shift()]
    values = (UNKNOWN if np.isnan(rate) else rate for rate in changes.tolist())
    return tuple(zip(map(timeline.label, changes.index), values, strict=True))
