"""Quotes: a DataFrame of floats, with a row per date in order and a column per asset."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym import checks
from olps_gym.arrays import Flags
from olps_gym.errors import InputError
from olps_gym.markets import dates, timeline
from olps_gym.markets.names import few, numbered, repeated, tidy

MAX_ASSETS = 10_000
MAX_NUMBERS = 250_000_000  # dates times assets times fields
REMOVE_ONE = "Remove the wrong one"


def of(data: ArrayLike | pd.DataFrame, name: str) -> pd.DataFrame:
    """Take every column of a DataFrame, a Series or an array as an asset."""
    if isinstance(data, pd.Series):
        data = data.to_frame("A1" if data.name is None else data.name)
    frame = data if isinstance(data, pd.DataFrame) else _numbered(data, name)
    if frame.columns.nlevels > 1 or frame.index.nlevels > 1:
        raise InputError(f"{name} has labels on several levels: pass it to load_market")
    rows = None
    if not isinstance(frame.index, pd.RangeIndex):
        rows = _dates(frame.index.to_series(), str(frame.index.name).lower() == "date")
    if rows is None:
        for position, (label, column) in enumerate(frame.items()):
            labelled = str(label).lower() == "date"
            if (labelled or column.dtype.kind in "OMU") and (
                rows := _dates(column, labelled)
            ) is not None:
                frame = frame.iloc[:, np.arange(frame.shape[1]) != position]
                break
    if frame.empty:
        raise InputError(f"too few rows or columns: the table's shape is {frame.shape}")
    check_size(*frame.shape)
    if rows is None:
        check_order(frame.index, "the index")
    labels = pd.RangeIndex(len(frame)) if rows is None else rows.local
    frame = frame.set_axis(labels).set_axis([tidy(str(label)) for label in frame], axis=1)
    if any(dtype.kind in "bcmM" for dtype in frame.dtypes):
        raise InputError(
            f"{name} must hold numbers, but has columns of {set(map(str, frame.dtypes))}"
        )
    try:
        numbers = frame.astype(np.float64)
    except (TypeError, ValueError):
        numbers = frame.apply(pd.to_numeric, errors="coerce").astype(np.float64)
        refuse(frame, (numbers.isna() & frame.notna()).to_numpy(), "it is not a number")
    if (orphans := labels.isna() & numbers.notna().any(axis=1).to_numpy()).any():
        raise InputError(
            f"row {orphans.argmax()} has values but no date: add one or remove the row"
        )
    if rows is not None:
        numbers.index = rows.shared_closes(numbers.to_numpy())
    return ordered(numbers)


def ordered(frame: pd.DataFrame, advice: str = REMOVE_ONE) -> pd.DataFrame:
    """Sort the rows, drop those without a date, and merge those that share one."""
    if twice := repeated(list(frame.columns)):
        raise InputError(f"more than one column is named {few(twice)}: rename or remove one")
    if frame.index.hasnans:
        frame = frame[frame.index.notna()]
    if frame.index.is_unique:
        return frame if frame.index.is_monotonic_increasing else frame.sort_index()
    low, high = frame.groupby(level=0).min(), frame.groupby(level=0).max()
    if (conflicts := (low < high).to_numpy()).any():
        row, asset = np.argwhere(conflicts)[0].tolist()
        raise conflict(place(low, row, asset), low.iat[row, asset], high.iat[row, asset], advice)
    return low


def conflict(where: str, one: Any, other: Any, advice: str) -> InputError:
    return InputError(
        f"conflicting duplicate rows: {where} is both {one:.15g} and {other:.15g}. {advice}"
    )


def month_ends(frame: pd.DataFrame) -> pd.Index[Any] | None:
    """Give monthly series one date a month, if some use the last day and some a weekday."""
    if not isinstance(days := frame.index, pd.DatetimeIndex) or not timeline.are_days(days):
        return None
    months = np.asarray(days.year * 12 + days.month)
    at_end, at_start = np.asarray(days.days_in_month - days.day < 5), np.asarray(days.day < 6)
    if len(set(months)) in (1, 2, len(days)) or max(at_end.mean(), at_start.mean()) < 0.8:
        return None
    if frame.groupby(months).count().to_numpy().max() > 1:
        return None
    groups = [months, np.where(at_end, 32, np.where(at_start, 0, days.day))]
    latest = pd.Index(days.to_series().groupby(groups).transform("max"))
    return None if latest.is_unique else latest


def check_order(labels: pd.Index[Any], title: str) -> None:
    """Refuse the row labels of an undated table unless they count upwards."""
    if len(labels) and labels.dtype.kind not in "iuf":
        raise InputError(
            f"{title} holds text such as {labels[0]!r}, and no column holds dates: write dates as "
            "2015-06-30 with a row for each, or remove the text"
        )
    if not (labels.is_monotonic_increasing and labels.is_unique):
        raise InputError(
            f"there are no dates, and the row numbers in {title} are out of order: "
            "sort the rows oldest first and number them again, or add dates"
        )


def check_size(rows: int, assets: int, fields: int = 1) -> None:
    """Refuse a panel beyond the limits before anything that large is built."""
    if assets > MAX_ASSETS or rows * assets * fields > MAX_NUMBERS:
        each = f" by {fields} fields" if fields > 1 else ""
        raise InputError(
            f"{rows:,} dates by {assets:,} assets{each} are more than the limit of {MAX_ASSETS:,} "
            f"assets or {MAX_NUMBERS:,} numbers: choose some with assets (--assets), in load_market"
        )


def frequency(closes: pd.Index[Any], periods_per_year: float) -> float:
    """Check a stated frequency. Only a market whose closes do not give one may have it."""
    if checks.number("periods_per_year", periods_per_year) <= 0:
        raise InputError(f"periods_per_year must be above 0, not {periods_per_year}")
    if isinstance(closes, pd.DatetimeIndex) and len(closes.dropna()) > 1:
        raise InputError("periods_per_year does not apply: the dates give the frequency")
    return float(periods_per_year)


def on(row: object) -> str:
    return f"on {timeline.label(row)}" if isinstance(row, pd.Timestamp) else f"in row {row:.0f}"


def place(frame: pd.DataFrame, row: int, asset: int) -> str:
    """Name a cell for a message."""
    return f"{frame.columns[asset]} {on(frame.index[row])}"


def places(frame: pd.DataFrame, cells: Flags) -> str:
    """Name each asset's first marked cell. The marks may leave out the first row."""
    skipped, assets = len(frame) - len(cells), np.flatnonzero(cells.any(axis=0)).tolist()
    return few([place(frame, int(cells[:, i].argmax()) + skipped, i) for i in assets], 3)


def refuse(frame: pd.DataFrame, faults: Flags, reason: str) -> None:
    if faults.any():
        row, asset = np.argwhere(faults)[0].tolist()
        value = frame.iat[row, asset]
        shown = f"{value:.15g}" if isinstance(value, float) else repr(value)
        raise InputError(f"{place(frame, row, asset)} is {shown}: {reason}")


def _numbered(array: ArrayLike, name: str) -> pd.DataFrame:
    shape = "a table of numbers, with a row per period and a column per asset"
    try:
        if np.asarray(array).dtype.kind in "bcmM":
            raise TypeError(f"its type is {np.asarray(array).dtype}")
        values = np.ma.array(array, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {shape}: {error}") from error
    if values.ndim != 2:
        raise InputError(f"{name} must be {shape}, but its shape is {values.shape}")
    return pd.DataFrame(values, columns=[*numbered(values.shape[1])], copy=False)


def _dates(values: pd.Series[Any], labelled: bool) -> dates.Stamps | None:
    if values.dtype.kind in "iuf" and len(values) and values.max() > 1800:
        return dates.from_numbers(values.to_numpy(np.float64, na_value=np.nan), labelled)
    return dates.read(values)
