"""Arithmetic on a market's closes, which are dates or plain numbers."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date, datetime
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from olps_gym.arrays import Floats
from olps_gym.errors import InputError

DAYS_A_YEAR, TRADING_DAYS = 365.25, 252.0
_YEAR = pd.Timedelta(days=DAYS_A_YEAR)
_DAY = 86_400.0  # seconds
_WEEK = 7 * _DAY
_SHORTEST_SESSION = 6.5 * 3600
_LONGEST_HOLIDAY = pd.Timedelta(days=12)  # from one close to the next


def label(close: object) -> str:
    """Write a close as a date, a date and time, or a number."""
    if isinstance(close, pd.Timestamp):
        return close.isoformat(sep=" ").removesuffix(" 00:00:00")
    return "" if close is pd.NaT else str(close)


def period_years(closes: pd.Index[Any], undated_periods_per_year: float) -> Floats:
    """Return the length of each period in years."""
    if not isinstance(closes, pd.DatetimeIndex):
        return np.full(len(closes) - 1, 1 / undated_periods_per_year)
    years = np.array((closes[1:] - closes[:-1]) / _YEAR, dtype=np.float64)
    if np.isnan(years[0]):  # a table of returns does not say when its first period began
        years[0] = years[1] if len(years) > 1 else 1 / undated_periods_per_year
    return years


def usual_gap(times: pd.DatetimeIndex) -> pd.Timedelta:
    """Return the median time from one of these to the next."""
    return pd.Timedelta(pd.Series(times[1:] - times[:-1]).median())


def longest_gap(times: pd.DatetimeIndex) -> pd.Timedelta:
    """Return the longest time from one of these to the next at which none is missing."""
    return max(1.5 * usual_gap(times), _LONGEST_HOLIDAY) if len(times) > 1 else _LONGEST_HOLIDAY


def bars_per_year(closes: pd.Index[Any]) -> float | None:
    """Return the bars in a trading year, or None unless there are several closes a day.

    Bars over the time that they span would leave out the night and the weekend after the last.
    """
    if not isinstance(closes, pd.DatetimeIndex) or len(times := closes.dropna()) < 2:
        return None
    seconds = np.asarray((times - times[0]) / pd.Timedelta(seconds=1))
    steps = np.diff(seconds)
    if (step := float(np.median(steps))) > 0.75 * _DAY:
        return None
    if (weeks := int(seconds[-1] // _WEEK)) >= 2:
        counts = np.diff(np.searchsorted(seconds, _WEEK * np.arange(weeks + 1)))
        # Less than a year does not hold its fair share of holidays, so a full week stands for all.
        per_week = counts.mean() if weeks >= 52 else np.quantile(counts, 0.75, method="higher")
        return float(per_week) * DAYS_A_YEAR / 7
    weekdays = set(times.day_of_week)
    at_night = len(weekdays) > 1 or times[0] == times[0].normalize() or min(weekdays) > 4
    if at_night and steps.max() < max(1.5 * step, _DAY / 6):
        return len(steps) / float(seconds[-1]) * _DAY * DAYS_A_YEAR  # round the clock
    per_day = float((np.searchsorted(seconds, seconds + _DAY) - np.arange(len(seconds))).max())
    if steps.max() < _DAY / 6 and steps.max() < 1.5 * step:
        per_day = max(per_day, _SHORTEST_SESSION / step)  # this may be only part of a session
    return per_day * (7 if weekdays >= {5, 6} else 5) * DAYS_A_YEAR / 7


def rows_between(dates: pd.Index[Any], first: Any, last: Any) -> range:
    """Return the rows from one date to another, both included; None leaves an end open."""
    if isinstance(first, Integral) or isinstance(last, Integral):
        raise InputError(f"use two dates or two row numbers, not {first!r} and {last!r}")
    for end in (first, last):
        if isinstance(end, str) and not end[:4].isdigit():  # 03/04/2020 could be either month
            raise InputError(f"cannot read {end!r} as a date: write it as 2015 or 2015-06-30")
    try:
        start = dates.slice_indexer(_bound(first, dates), None).start
        stop = dates.slice_indexer(None, _bound(last, dates)).stop
    except (TypeError, ValueError, KeyError) as error:
        given = " or ".join(repr(end) for end in (first, last) if end is not None)
        raise InputError(
            f"cannot read {given} as a date: write it as 2015 or 2015-06-30"
        ) from error
    return range(len(dates))[start:stop]


def _bound(end: Any, dates: pd.Index[Any]) -> Any:
    if type(end) is date:
        return end.isoformat()  # as text, it covers its whole day
    if isinstance(end, datetime | np.datetime64) and (stamp := pd.Timestamp(end)).tz is None:
        zone = getattr(dates, "tz", None)
        return stamp.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
    return end


def to_arrays(closes: pd.Index[Any]) -> dict[str, NDArray[Any]]:
    """Return the closes as plain arrays: times with a zone in UTC, beside the zone's name."""
    if not isinstance(closes, pd.DatetimeIndex) or closes.tz is None:
        return {"closes": closes.to_numpy()}
    zone = pa.array(closes[-1:]).type.tz  # one name for zoneinfo, dateutil, pytz and offsets
    return {"closes": closes.tz_convert(None).to_numpy(), "zone": np.array(zone)}


def from_arrays(arrays: Mapping[str, NDArray[Any]]) -> pd.Index[Any]:
    if "zone" in arrays:
        return pd.DatetimeIndex(arrays["closes"], tz="UTC").tz_convert(str(arrays["zone"]))
    closes: pd.Index[Any] = pd.Index(arrays["closes"])
    return closes


def are_days(closes: pd.Index[Any]) -> bool:
    """Whether these are plain dates, each of which stands for an unknown time of its day."""
    times = pd.DatetimeIndex(closes).dropna()
    return times.tz is None and times.is_normalized


def count_until(dates: pd.Index[Any], closes: pd.Index[Any], row: int) -> int:
    """Return how many of another market's dates are surely not later than `closes[row]`."""
    dates, close = pd.DatetimeIndex(dates), closes[row]
    if close is pd.NaT:
        return 0
    daily = are_days(dates), are_days(closes)
    if all(daily):  # on the same day, theirs may be the later close
        return int((dates < close).sum())
    if (dates.tz is None) == (close.tz is None) and not any(daily):
        return int((dates <= close).sum())
    # The clocks differ, so leave a whole day between them.
    day_before = close.tz_localize(None).normalize() - pd.Timedelta(days=1)
    return int((dates.tz_localize(None) < day_before).sum())
