"""Arithmetic on a market's closes, which are dates or plain numbers."""

from __future__ import annotations

from datetime import date
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError

_YEAR = pd.Timedelta(days=365.25)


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


def rows_between(dates: pd.Index[Any], first: Any, last: Any) -> range:
    """Return the rows from one date to another, both included; None leaves an end open."""
    if isinstance(first, Integral) or isinstance(last, Integral):
        raise InputError(f"use two dates or two row numbers, not {first!r} and {last!r}")
    for end in (first, last):
        if isinstance(end, str) and not end[:4].isdigit():  # 03/04/2020 could be either month
            raise InputError(f"cannot read {end!r} as a date: write it as 2015 or 2015-06-30")
    # As text, a plain date covers its whole day, intraday closes included.
    first, last = (end.isoformat() if type(end) is date else end for end in (first, last))
    try:
        return range(len(dates))[dates.slice_indexer(first, last)]
    except (TypeError, ValueError, KeyError) as error:
        given = " or ".join(repr(end) for end in (first, last) if end is not None)
        raise InputError(
            f"cannot read {given} as a date: write it as 2015 or 2015-06-30"
        ) from error


def last_closes(closes: pd.Index[Any], frequency: str) -> Ints:
    """Return the position of the last close in each calendar period.

    An unknown first close is kept too, or monthly returns would lose their first month or quarter.
    """
    positions = pd.Series(np.arange(len(closes)), closes)[closes.notna()]
    try:
        offset = pd.tseries.frequencies.to_offset(frequency)
    except ValueError as error:
        raise InputError(
            f"unknown frequency {frequency!r}: use W-FRI for weeks, ME for months, QE for "
            "quarters, or a number of closes"
        ) from error
    if offset.n < 1:
        raise InputError(f"frequency {frequency!r} must be a positive length of time")
    last = positions.resample(offset).last().dropna().to_numpy(dtype=np.int64)
    return np.insert(last, 0, 0) if closes[0] is pd.NaT else last
