"""Dates written as text. Day and month are never guessed."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow.compute as pc
from numpy.typing import NDArray

from olps_gym.errors import InputError
from olps_gym.markets.reading import cells
from olps_gym.markets.reading.table import Text, distinct

Moments = NDArray[np.datetime64]
Spans = NDArray[np.timedelta64]

_STAMP = (
    r"(?i)^(?P<day>.*?)(?:(?:[t:]|,?\s+)"
    r"(?P<clock>(?:\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?|\d\d\.\d\d\.\d\d|\d{6})(?:\s*[ap]m)?)"
    r"\s*(?P<zone>z|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?|[a-z_/]{3,})?)?$"
)
_CLOCK = re.compile(r"(?i)(\d{1,2})[:.]?(\d\d)(?:[:.]?(\d\d(?:\.\d+)?))?\s*([ap]m)?")
_MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
_PLAIN = ("%Y-%m-%d", "%Y%m%d", "%d-M%m-%Y", "M%m-%d-%Y", "%Y-M%m-%d", "%d-M%m-%y", "M%m-%d-%y")
_MONTHLY = ("%Y-%m", "%m-%Y", "M%m-%Y", "%Y-M%m")
_DAY_FIRST = ("%d-%m-%Y", "%d-%m-%y")
_MONTH_FIRST = ("%m-%d-%Y", "%m-%d-%y")
_YEAR_FIRST = ("%y-%m-%d", "%y-M%m-%d")


@dataclass(frozen=True)
class Stamps:
    """Local times, NaT where unreadable, with their offsets from UTC where the text gives them."""

    local: Moments
    offsets: Spans | None = None


def read(text: Text, dayfirst: bool | None) -> Stamps:
    """Read a column of dates, each with or without a time of day and a time zone."""
    codes, stamps = distinct(text)
    parts = pc.extract_regex(pc.utf8_normalize(stamps, "NFKC"), _STAMP)
    day_codes, days = distinct(pc.struct_field(parts, "day"))
    local = _spread(_days(days.to_pylist(), dayfirst), day_codes)
    local = local + clock_times(pc.struct_field(parts, "clock"))
    zone_codes, zones = distinct(pc.struct_field(parts, "zone"))
    if not any(zones.to_pylist()):
        return Stamps(_spread(local, codes))
    offsets = np.array([_offset(zone) for zone in zones.to_pylist()], "m8[m]")
    return Stamps(_spread(local, codes), offsets[zone_codes][codes])


def clock_times(text: Text) -> Spans:
    """Read times of day. An empty cell is midnight, and an unreadable one is NaT."""
    codes, clocks = distinct(text)
    return np.array([*map(_clock_time, clocks.to_pylist()), 0], "m8[us]")[codes]


def last_days(periods: Moments) -> Moments:
    """Return the last day of each month or year."""
    following = periods + np.ones(len(periods), periods.dtype.str.replace("M8", "m8"))
    return np.asarray(following.astype("M8[us]") - np.timedelta64(1, "D"))


def _spread(moments: Moments, codes: NDArray[np.int64]) -> Moments:
    return np.append(moments, np.datetime64("NaT", "us"))[codes]


def _clock_time(clock: str) -> int | str:
    if not (found := _CLOCK.fullmatch(clock)):
        return "NaT" if clock else 0
    hour, minute, second = int(found[1]), int(found[2]), float(found[3] or 0)
    if found[4]:
        hour = hour % 12 + 12 * (found[4].lower() == "pm")
    if hour > 24 or minute > 59 or second > 60:
        return "NaT"
    return round((hour * 3600 + minute * 60 + second) * 1e6)


def _offset(zone: str) -> int:
    found = re.search(r"([-+])(\d\d):?(\d\d)?", zone)
    return int(f"{found[1]}1") * (int(found[2]) * 60 + int(found[3] or 0)) if found else 0


def _days(written: list[str], dayfirst: bool | None) -> Moments:
    iso = _parsed(written, _PLAIN[:1])
    if not np.isnat(iso).any():
        return iso
    days = [_dashed(day) for day in written]
    plain = _parsed(days, _PLAIN)
    month_ends = last_days(_months(days).astype("M8[M]"))
    plain = np.where(np.isnat(plain), month_ends, plain)
    readings = {
        order: np.where(np.isnat(plain), _parsed(days, formats), plain)
        for order, formats in ((True, _DAY_FIRST), (False, _MONTH_FIRST))
    }
    chosen = readings[_order(readings, written) if dayfirst is None else dayfirst]
    if np.isnat(chosen).any():
        return chosen
    _refuse_short_year_first(days, written, chosen, dayfirst)
    if 0 < np.isnat(plain).sum() < len(plain) and not _in_order(chosen):
        # A spreadsheet with the other convention converts the dates that it can, wrongly.
        raise InputError(
            f"the dates mix spellings, such as {written[np.isnat(plain).argmin()]!r} and "
            f"{written[np.isnat(plain).argmax()]!r}, and are out of order, so some may have day "
            "and month swapped: write them all as 2015-06-30"
        )
    return chosen


def _months(days: list[str]) -> Moments:
    """Read months. Mar-23 counts as one only in a run of months, for it may be a day."""
    short = _parsed(days, ("M%m-%y",))
    is_run = len(days) > 1 and not np.isnat(short).any() and _in_order(short)
    if is_run and np.abs(np.diff(short)).max() < np.timedelta64(100, "D"):
        return short
    return _parsed(days, _MONTHLY)


def _dashed(day: str) -> str:
    """Rewrite 'Wed, March 1st 2023' as 'M3-1-2023', which no locale reads differently."""
    day = re.sub(rf"^{cells.WEEKDAY}|(?<=\d)(st|nd|rd|th|m(?=\d))", " ", day.lower())
    words = re.findall(r"[a-z]+|\d+", day)
    return "-".join(word if word.isdigit() else _month(word) for word in words)


def _month(word: str) -> str:
    numbers = [n for n, name in enumerate(_MONTHS, 1) if len(word) > 2 and name.startswith(word)]
    return f"M{numbers[0]}" if numbers else "?"


def _parsed(days: list[str], formats: tuple[str, ...]) -> Moments:
    """Read each day with the first format that fits it."""
    text = np.array(days, dtype=object)
    # pandas reads the words "now" and "today" under every format.
    pending = np.array([day[-1:].isdigit() for day in days], dtype=bool)
    moments = np.full(len(days), "NaT", "M8[us]")
    for spelling in formats:
        found = pd.to_datetime(pd.Index(text[pending]), format=spelling, errors="coerce")
        if "%y" in spelling:  # strptime puts '62 in 2062, but prices lie in the past
            future = found.year > pd.Timestamp.now().year + 1
            found = found.where(~future, found - pd.DateOffset(years=100))
        moments[pending] = found.where(found.year >= 1678).to_numpy(dtype="M8[us]")
        pending &= np.isnat(moments)
    return moments


def _order(readings: dict[bool, Moments], written: list[str]) -> bool:
    """Return whether the day comes first, where only one order fits every date."""
    failures = {order: int(np.isnat(moments).sum()) for order, moments in readings.items()}
    differ = readings[True] != readings[False]
    if not any(failures.values()) and differ.any():
        raise InputError(
            f"dates such as {written[differ.argmax()]!r} fit both day-first and month-first: "
            "set dayfirst to True or False (--dayfirst or --monthfirst)"
        )
    return failures[True] <= failures[False]


def _in_order(moments: Moments) -> bool:
    steps = np.diff(moments).astype(np.int64)
    return bool((steps >= 0).all() or (steps <= 0).all())


def _refuse_short_year_first(
    days: list[str], written: list[str], chosen: Moments, dayfirst: bool | None
) -> None:
    """23/03/01, 23/03/02 also read as the 23rd of March in successive years."""
    other = _parsed(days, _YEAR_FIRST)
    if len(days) < 2 or np.isnat(other).any() or not _in_order(other):
        return
    yearly = np.median(np.abs(np.diff(chosen))) > np.timedelta64(360, "D")
    if not _in_order(chosen) or (yearly and dayfirst is None):
        raise InputError(
            f"dates such as {written[0]!r} may begin with the year: write the years with four "
            "digits, or set dayfirst if they come last"
        )
