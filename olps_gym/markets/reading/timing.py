"""Find the columns that say when each row was."""

import re
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olps_gym.arrays import Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets.reading import cells, numerals, numeric_dates, spelled_dates, vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.spelled_dates import Moments, Spans, Stamps
from olps_gym.markets.reading.table import Column, Table


@dataclass(frozen=True)
class Timing:
    """When each row was.

    Attributes:
        when: Local times, or numbers that order the rows of an undated table. NaT or NaN where
            a row does not say.
        columns: The columns that hold dates or times, and so no prices.
        offsets: Each row's offset from UTC, where the table gives one.
        rivals: Other columns of dates that disagree with the one used.
    """

    when: Moments | Floats
    columns: list[Column]
    offsets: Spans | None = None
    rivals: tuple[Column, ...] = ()

    @property
    def dated(self) -> bool:
        return self.when.dtype.kind == "M"


def find(table: Table, options: ReadingOptions, findings: Findings) -> Timing:
    """Return the table's dates, or the order of its rows if it has none."""
    candidates = [column for column in table.columns if _holds_dates(column, table)]
    if parts := _calendar_parts(table, candidates):
        return parts
    if not candidates:
        return _undated(table, options, findings)
    column = min(candidates, key=_preference) if len(candidates) > 1 else candidates[0]
    stamps = _read(column, table, options, findings)
    rivals = tuple(
        other
        for other in candidates
        if other is not column and other.number and not _same_cells(other, column)
        if other.key not in vocabulary.CALENDAR
    )
    timing = Timing(stamps.local, candidates, stamps.offsets, rivals)
    for clock in table.columns:
        if clock not in candidates and (times := _times_of_day(clock)) is not None:
            _refuse_unread(clock, np.isnat(times), table, "a time of day")
            days = stamps.local.astype("M8[D]").astype("M8[us]")
            return replace(timing, when=days + times, columns=[*candidates, clock])
    return timing


def _numbers(column: Column) -> Floats:
    if column.plain is not None:
        return column.plain
    decimal = "," if any("," in cell for cell in column.sample) else "."
    return numerals.read(column, decimal).values


def _mostly(column: Column, pattern: str) -> bool:
    """Whether at least half of the first cells of a column of text match."""
    first = column.sample[:10] if column.plain is None else []
    return 2 * sum(re.match(pattern, cell) is not None for cell in first) >= max(len(first), 1)


def _holds_dates(column: Column, table: Table) -> bool:
    if _mostly(column, cells.DATE):
        return True
    if column.key == "t" and column.plain is not None and column.plain[0] > 1e9:
        return numeric_dates.read(column.plain, labelled=False) is not None  # as price APIs name it
    labelled = column.key in vocabulary.DATES
    leading = column is table.columns[0] and column.key not in vocabulary.FIELDS
    if column.owner or not (labelled or leading or not column.key) or not column.numeric:
        return False
    if column.key in (*vocabulary.TICKERS, *vocabulary.STEPS):
        return False
    values = _numbers(column)
    found = numeric_dates.read(values, _is_labelled(column, table))
    # Rows 20000, 20001, ... of a longer table are not days of 1954.
    counts = not labelled and len(values) > 12 and bool((np.diff(values) == 1).all())
    return found is not None and not (counts and 10_000 <= values[0] < 40_000)


def _is_labelled(column: Column, table: Table) -> bool:
    """Whether the header announces dates, as the empty corner above a run of years does."""
    if column.key or column is not table.columns[0] or not table.has_header:
        return column.key in vocabulary.DATES
    years = _numbers(column)
    consecutive = len(years) > 1 and (np.abs(np.diff(years)) == 1).all()
    return bool(consecutive and 1850 <= years.min() <= years.max() <= date.today().year)


def _preference(column: Column) -> tuple[bool, int, int]:
    """Prefer dates that vary most, not a listing or expiry date, and then a familiar header."""
    count = len(np.unique(column.content) if column.typed else column.content.unique())
    names = vocabulary.DATES
    rank = names.index(column.key) if column.key in names else len(names)
    return column.key != "date" and column.number > 0, -count, rank


def _same_cells(one: Column, other: Column) -> bool:
    if one.typed or other.typed:
        return one.typed and other.typed and np.array_equal(one.content, other.content, True)
    return pc.all(pc.equal(one.text, other.text)).as_py() is not False


def _read(column: Column, table: Table, options: ReadingOptions, findings: Findings) -> Stamps:
    if column.plain is None and any(map(cells.is_date, column.sample)):
        stamps = spelled_dates.read(column.text, options.dayfirst)
    else:
        found = numeric_dates.read(_numbers(column), _is_labelled(column, table))
        assert found is not None
        stamps = Stamps(found[0])
        if found[1]:
            findings.note(f"The dates were read as {found[1]}.")
    order = {None: "", True: " with the day first", False: " with the month first"}
    _refuse_unread(column, np.isnat(stamps.local), table, f"a date{order[options.dayfirst]}")
    return stamps


def _refuse_unread(column: Column, unread: Flags, table: Table, what: str) -> None:
    if unread.any() and (unread := unread & column.filled).any():
        row = int(unread.argmax())
        raise InputError(
            f"cannot read {column.cell(row)!r} on {table.place(row)} as {what}: write all "
            "dates in one way, such as 2015-06-30 or 2015-06-30 16:00"
        )


def _times_of_day(column: Column) -> Spans | None:
    """Read a separate column of times, as MetaTrader and Stooq write them."""
    if column.key == "time" and column.plain is not None and column.whole:
        digits = 4 if np.nanmax(column.plain) < 2400 else 6
        clocks = [f"{value:0{digits}.0f}" for value in np.nan_to_num(column.plain)]
        return spelled_dates.clock_times(pa.array(clocks))
    return spelled_dates.clock_times(column.text) if _mostly(column, cells.CLOCK) else None


def _calendar_parts(table: Table, candidates: list[Column]) -> Timing | None:
    """Join columns named year, month and day."""
    if [column.key for column in candidates] != ["year"]:
        return None
    parts = {c.key: c for c in table.columns if c.key in ("year", "month", "day") and c.whole}
    if "year" not in parts or "month" not in parts:
        return None
    number = _numbers(parts["year"]) * 100 + _numbers(parts["month"])
    if "day" in parts:
        number = number * 100 + _numbers(parts["day"])
    found = numeric_dates.read(number, labelled=True)
    moments = np.full(len(number), "NaT", "M8[us]") if found is None else found[0]
    return Timing(moments, list(parts.values()))


def _undated(table: Table, options: ReadingOptions, findings: Findings) -> Timing:
    names = [column.name for column in table.columns if column.number and column.name]
    if 2 * sum(map(cells.is_date, names)) > len(names):
        raise InputError("the dates run across the header: transpose it, to have a row per date")
    timing = Timing(np.arange(len(table.lines), dtype=np.float64), [])
    for column in table.columns:
        # T is also a ticker, so it must count from the start.
        steps = column.key in vocabulary.STEPS and (
            _counts_periods(column) if column.key == "t" else column.whole
        )
        if column.empty or not (steps or column.key in vocabulary.DATES):
            continue
        if column.plain is None or not (steps or _counts_periods(column)):
            row = int(column.filled.argmax())
            raise InputError(
                f"cannot read {column.title} as dates: {table.place(row)} has "
                f"{column.cell(row)!r}. Write them as 2015-06-30"
            )
        timing = Timing(column.plain, [column])
        break
    options.refuse("the table has no dates", "dayfirst")
    order = f"ordered by {timing.columns[0].title}" if timing.columns else "taken as oldest first"
    if table.from_file:
        findings.note(f"There are no dates, so the rows were {order}.")
    return timing


def _counts_periods(column: Column) -> bool:
    """Whether the values run 1, 2, 3 and so on, unlike dates such as 991231 and 000103."""
    if column.plain is None or not column.whole:
        return False
    distinct = np.unique(column.plain[column.filled])
    return bool(distinct[0] <= 1 and distinct[-1] <= 2 * len(distinct))
