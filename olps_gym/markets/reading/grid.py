"""Find the table in a grid of cells, among titles, footers and further tables."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from olps_gym.arrays import Flags, Ints
from olps_gym.errors import InputError
from olps_gym.markets.reading import cells, headers, vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column, Table, Text, matches, without_marks

HEAD = 200  # the table must begin within this many rows
_EDGE = 20  # the dates must be within this many columns of either side
_FEW_RUNS = 8
_SUMMARY = re.compile(r"(?i)\W*(total|sum|average|mean|median|min|max|std)")


@dataclass(frozen=True)
class Grid:
    """Every cell of a file or a sheet as text. `lengths` counts the cells written in each row."""

    columns: list[Text]
    lengths: Ints
    point_by_default: bool = True

    def row(self, position: int) -> list[str]:
        return [vocabulary.tidy(column[position].as_py() or "") for column in self.columns]


def columns_of(rows: Sequence[Sequence[str]], width: int = 0) -> list[Text]:
    """Turn rows of any lengths into at least `width` columns."""
    return [
        pa.array([row[i] or None if i < len(row) else None for row in rows], pa.string())
        for i in range(max([width, *map(len, rows)]))
    ]


def rows_of(columns: list[Text], rows: Ints) -> list[Text]:
    """Take rows from each column, without copying them if they form a few runs."""
    table = pa.Table.from_arrays(columns, [""] * len(columns))
    breaks = np.flatnonzero(np.diff(rows) != 1) + 1
    if len(breaks) > _FEW_RUNS:
        return list(table.take(rows).columns)
    runs = [table.slice(run[0], len(run)) for run in np.split(rows, breaks)]
    return list(pa.concat_tables(runs).columns)


def first_table(grid: Grid, name: str, options: ReadingOptions, findings: Findings) -> Table:
    """Return the first table of the grid."""
    anchor, dated = _anchor(grid)
    anchored = matches(grid.columns[anchor], cells.DATE if dated else cells.NUMBER)
    start = _first_row(grid, anchor, anchored, dated)
    above = _header_rows(grid, start)
    rows = _body(grid, anchor, anchored, dated, start, above, findings)
    _check_lengths(grid, rows, findings)
    if not above and not dated and len(rows) > 1:
        _refuse_numeric_header(grid.row(rows[0]), grid.row(rows[1]))
    if above and not dated and grid.point_by_default:
        _refuse_split_numbers(above[-1], grid.row(rows[0]))
    contents = rows_of(grid.columns, rows)
    if above and _omits_row_names(grid, above[-1], rows[0]):
        above[-1] = ["", *above[-1][:-1]]
    names, owners = headers.resolve(above, len(contents), anchor if dated else None, options)
    columns = [
        Column(names[i], owners[i], i + 1, content)
        for i, content in enumerate(contents)
        if names[i] or content.null_count < len(content)
    ]
    return Table(name, columns, rows + 1, point_by_default=grid.point_by_default)


def _anchor(grid: Grid) -> tuple[int, bool]:
    """Return the column that marks the rows of data, and whether it spells out dates."""
    width = len(grid.columns)
    edges = [i for i in range(width) if i < _EDGE or i >= width - _EDGE]
    heads = pa.chunked_array([_head(grid.columns[i]) for i in edges], pa.string())
    dates = matches(heads, cells.DATE).reshape(len(edges), -1)
    numbers = matches(heads, cells.NUMBER).reshape(len(edges), -1) & ~dates
    dated_rows = dates.sum(axis=1).max(initial=0)
    # One date above a table of numbers is a title, and one row of dates is a header.
    dated = dated_rows > 1 or bool(dated_rows and numbers.any(axis=0).sum() <= 1)
    dated = dated and dated_rows * 4 >= numbers.any(axis=0).sum()
    counts = (dates if dated else numbers).sum(axis=1)
    if not counts.any():
        raise InputError("found no rows of prices: a table needs a row of numbers for each date")
    return edges[int(np.argmax(counts * 2 > counts.max()))], bool(dated)


def _head(column: Text) -> Text:
    return pa.array(column.slice(0, HEAD).to_pylist(), pa.string())


def _first_row(grid: Grid, anchor: int, anchored: Flags, dated: bool) -> int:
    for start in np.flatnonzero(anchored[:HEAD]).tolist():
        row = grid.row(start)
        numbers = sum(map(cells.is_number, row))
        counts_columns = row == [str(i) for i in range(len(row))]  # pandas' default header
        lone_number = numbers == 1 and not dated and sum(not cells.is_missing(c) for c in row) > 1
        next_is_data = start + 1 < len(anchored) and anchored[start + 1]
        if numbers and not (counts_columns and start == 0) and (next_is_data or not lone_number):
            break
    else:
        start = int(anchored.argmax())
    # Earlier rows whose date or first price is missing or mistyped must not pass for a header.
    for earlier in range(start - 1, -1, -1):
        row = grid.row(earlier)
        if not any(row):
            continue
        has_numbers = any(map(cells.is_number, row))
        if dated:
            is_data = anchored[earlier] and earlier > 0
        else:
            is_data = has_numbers and earlier > 0 and cells.is_missing(row[anchor])
        mistyped = has_numbers and cells.has_digit(row[anchor]) and not anchored[earlier]
        if not (is_data or mistyped or any(map(cells.is_fraction, row))):
            break
        start = earlier
    return int(start)


def _header_rows(grid: Grid, start: int) -> list[list[str]]:
    """Return the nearest block of rows above the data."""
    block: list[list[str]] = []
    for position in range(start - 1, -1, -1):
        row = grid.row(position)
        if any(row):
            block.insert(0, row)
        elif any(sum(map(bool, row)) > 1 for row in block):
            break
    return block


def _body(
    grid: Grid,
    anchor: int,
    anchored: Flags,
    dated: bool,
    start: int,
    above: list[list[str]],
    findings: Findings,
) -> Ints:
    """Return the rows of the first table. A doubtful row stays in, to be refused by its line."""
    odd = np.flatnonzero(~anchored[start:]) + start
    keep = np.arange(len(anchored)) >= start
    filled, numbers = np.zeros((2, len(anchored)), np.int64)
    for part in rows_of(grid.columns, odd) if len(odd) else []:
        if part.null_count < len(odd):
            part = without_marks(part)
            filled[odd] += matches(part, ".")
            numbers[odd] += matches(part, cells.NUMBER)
    blank = keep & ~anchored & (filled == 0)
    keep &= ~blank
    is_data = keep & (anchored | (numbers > 0))
    last_data = int(np.flatnonzero(is_data).max(initial=start))
    last_anchored = int(np.flatnonzero(anchored).max())
    skipped: list[int] = []
    worded = (filled > numbers)[odd]
    for position in odd[worded].tolist():
        row = grid.row(position)
        comment = row[0].startswith("#") and row not in above
        after_blank = blank[position - 1] and len(row) > 1
        if row in above and is_data[position - 1]:
            keep[position] = False  # the header again, where files were pasted end to end
        elif numbers[position]:
            labelled = row[anchor] and not cells.has_digit(row[anchor]) and dated
            if position > last_anchored and (labelled or any(map(_SUMMARY.match, row))):
                skipped.append(position)
        elif position < last_data and not comment and (filled[position] > 1 or after_blank):
            keep[position:] = False
            findings.warn(f"Only the first table was read: another begins on line {position + 1}.")
            break
        elif len(row) > 1 or comment or position > last_data:
            skipped.append(position)
    keep[skipped] = False
    rows = np.flatnonzero(keep)
    if len(rows) == 0:
        raise InputError("found no rows of prices: a table needs a row of numbers for each date")
    if notable := [position for position in skipped if numbers[position] or position < rows[-1]]:
        text = " ".join(filter(None, grid.row(notable[0])))[:30]
        others = f" and {len(notable) - 1} more" if len(notable) > 1 else ""
        doubtful = any(numbers[i] and not any(map(_SUMMARY.match, grid.row(i))) for i in notable)
        tell = findings.warn if doubtful else findings.note
        tell(f"Skipped line {notable[0] + 1} ({text!r}){others}: it has no date.")
    return rows


def _check_lengths(grid: Grid, rows: Ints, findings: Findings) -> None:
    """Warn of rows that stop early, as the last one of a broken download does."""
    used = max(i for i, column in enumerate(grid.columns) if _has_cells(column, rows)) + 1
    for position in rows[(grid.lengths[rows] < used) & (grid.lengths[rows] > 1)].tolist():
        if not any(re.match(cells.EVENT, cell) for cell in grid.row(position)):
            findings.warn(
                f"Line {position + 1} has {grid.lengths[position]} of {used} cells: the last "
                "columns of short lines were read as missing."
            )
            return


def _has_cells(column: Text, rows: Ints) -> bool:
    part = column.slice(rows[0], rows[-1] - rows[0] + 1)
    return bool(part.null_count < len(part))


def _omits_row_names(grid: Grid, header: list[str], first: int) -> bool:
    """R writes no header cell above its row names, so its header is one cell short."""
    row = grid.row(first)
    short = grid.lengths[first - 1] == grid.lengths[first] - 1 and all(header[:-1])
    labels = cells.is_date(row[0]) and vocabulary.key(header[0]) not in vocabulary.DATES
    counts = row[0] == "1" and cells.is_date(row[min(1, len(row) - 1)])
    return bool(short and row[-1] and (labels or counts))


def _refuse_split_numbers(header: list[str], first: list[str]) -> None:
    """A lone column of 85,38 and the like also reads as a title above two columns."""
    if len(header) == 2 and not header[1] and all(cell.isdigit() for cell in first):
        raise InputError(
            f"{','.join(first)} could be one number or two: set decimal=',' (--decimal), or name "
            "both columns"
        )


def _refuse_numeric_header(first: list[str], second: list[str]) -> None:
    """Without dates, tickers such as 7203 look like a first row of prices."""
    distinct_codes = all(re.fullmatch(r"\d{4,6}", cell) for cell in first)
    if distinct_codes and len(set(first)) == len(first) and any(map(cells.is_fraction, second)):
        lengths = [len(re.split(r"[.,]", cell)[0]) for cell in second]
        if lengths != [len(cell) for cell in first]:
            raise InputError(
                f"the first row ({', '.join(first[:3])}) could be names or prices: add a column "
                "of dates, or a header with letters in it"
            )
