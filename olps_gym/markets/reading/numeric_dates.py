"""Dates written as numbers: 20230301, 202303, Unix time and spreadsheet serials."""

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.markets.reading.spelled_dates import Moments, last_days

_SERIAL_ORIGIN = np.datetime64("1899-12-30", "us")
_SERIAL_RANGE = (10_000, 80_000)  # 1927 to 2119
_UNIX_RANGE = (3e8, 5e9)  # seconds, 1979 to 2128


def read(values: Floats, labelled: bool) -> tuple[Moments, str] | None:
    """Return the dates and the name of their spelling, or None if the numbers are not dates.

    Args:
        values: The column, NaN where it is empty.
        labelled: Whether the header says that these are dates. Otherwise the numbers must show
            it themselves, for 44986 may as well be a price.
    """
    known = values[~np.isnan(values)]
    if len(known) == 0 or not np.isfinite(known).all():
        return None
    distinct, codes = np.unique(known, return_inverse=True)
    found = _distinct_dates(distinct, labelled, known)
    if found is None:
        return None
    moments = np.full(len(values), "NaT", "M8[us]")
    moments[~np.isnan(values)] = found[0][codes]
    return moments, found[1]


def _distinct_dates(values: Floats, labelled: bool, rows: Floats) -> tuple[Moments, str] | None:
    low, high = values[0], values[-1]
    whole = bool((values == np.floor(values)).all())
    if not labelled and not (whole and len(values) > 2):
        return None
    steps = np.diff(rows)
    trusted = labelled or bool((steps >= 0).all() or (steps <= 0).all())
    for digits, spelling in ((8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")):
        if whole and 1800 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2200:
            moments = _formatted(values, spelling)
            if labelled or not np.isnat(moments).any():
                return moments, ""
    if whole and 180_001 <= low <= high <= 219_912:
        months = _formatted(values, "%Y%m").astype("M8[M]")
        if labelled or not np.isnat(months).any():
            return last_days(months), "months, each dated by its last day"
    if whole and labelled and 1800 <= low <= high < 2200:
        return last_days(_formatted(values, "%Y").astype("M8[Y]")), "years"
    if _SERIAL_RANGE[0] <= low <= high <= _SERIAL_RANGE[1]:
        if labelled or _steps_like_a_calendar(values, trusted):
            seconds = np.round(values * 86_400).astype("m8[s]")
            return _SERIAL_ORIGIN + seconds, "spreadsheet serial numbers"
    elif trusted and (seconds_since := _unix_seconds(values, labelled)) is not None:
        return np.round(seconds_since * 1e3).astype("M8[ms]").astype("M8[us]"), "Unix time, in UTC"
    return None


def _formatted(values: Floats, spelling: str) -> Moments:
    text = pd.Index(values.astype(np.int64)).astype(str)
    return pd.to_datetime(text, format=spelling, errors="coerce").to_numpy(dtype="M8[us]")


def _steps_like_a_calendar(values: Floats, in_order: bool) -> bool:
    steps = np.diff(values)
    regular = np.isin(steps, (1, 2, 3, 4, 7, 28, 29, 30, 31, 32, 33)).mean() > 0.9
    return bool(regular and len(values) > (4 if in_order else 20))


def _unix_seconds(values: Floats, labelled: bool) -> Floats | None:
    """Infer the unit from the size: seconds, or milli-, micro- or nanoseconds."""
    units = 1000.0 ** np.searchsorted([1e10, 1e13, 1e16], np.abs(values))
    seconds = values / units  # unit by unit, because Binance changed its own in 2025
    if _UNIX_RANGE[0] <= seconds.min() and seconds.max() <= _UNIX_RANGE[1]:
        return seconds
    seconds = values / units.max()
    return seconds if labelled and 1e8 <= np.abs(seconds).max() <= _UNIX_RANGE[1] else None
