"""From CSV and its relatives to a grid of cells."""

import csv
import re
from collections import Counter
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from olps_gym.errors import InputError
from olps_gym.markets.reading import cells
from olps_gym.markets.reading.grid import HEAD, Grid, columns_of, rows_of
from olps_gym.markets.reading.options import MAX_COLUMNS

_SEPARATORS = ",;\t| "
_LINE = re.compile(r"[^\r\n]+")


def split(text: str, decimal: str | None) -> Grid:
    """Split text into cells. Rows may differ in length, as titles and footers do."""
    head = [line.group() for line in islice(_LINE.finditer(text), HEAD)]
    if not any(line.strip() for line in head):
        raise InputError("the file is empty")
    separator = _separator(head, decimal)
    if separator == " ":
        text = re.sub(r"(?m)^ +| +(?= |\r|$)", "", text)
    elif any(f'{separator} "' in line for line in head):
        text = text.replace(f'{separator} "', f'{separator}"')
    widths = Counter(len(_row(line.strip(" "), separator)) for line in head)
    if max(widths) > MAX_COLUMNS:
        raise InputError(f"{max(widths):,} columns are more than the limit of {MAX_COLUMNS:,}")
    names = [str(position) for position in range(widths.most_common(1)[0][0])]
    uneven: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        uneven[row.number - 1] = _row(row.text, separator)
        return "skip"

    even = pyarrow.csv.read_csv(
        pa.BufferReader(text.encode()),
        # Rows are numbered only when one thread reads them.
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=1 << 26),
        pyarrow.csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            check_utf8=False,
        ),
    )
    _check_quotes(text)
    columns = _merged(even.columns, uneven) if uneven else even.columns
    lengths = np.full(len(columns[0]), len(names))
    lengths[list(uneven)] = [len(row) for row in uneven.values()]
    return Grid(columns, lengths, point_by_default=separator == ",")


def _row(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _separator(head: list[str], decimal: str | None) -> str:
    """Choose the separator that turns most of the text into dates and numbers.

    Counting separators, as `csv.Sniffer` does, cannot tell 1,5;2,5 from 1;5,2;5.
    """

    def misfit(separator: str) -> tuple[int, int]:
        pieces = [cell for line in head[-30:] for cell in _row(line[:200], separator)]
        rest = [cell for cell in pieces if not (cells.is_date(cell) or cells.is_number(cell))]
        return sum(map(len, rest)), len(rest) - len(pieces)

    commas_are_decimal = decimal == "," and not any('"' in line for line in head)
    return min(_SEPARATORS[commas_are_decimal:], key=misfit)


def _check_quotes(text: str) -> None:
    """A quote that never closes would swallow the rest of the file into one cell."""
    if '"' in text and text.count('"') % 2:
        for number, line in enumerate(text.splitlines(), 1):
            if line.count('"') % 2 and re.search(r'(^|[,;\t|])"[^"]*$', line):
                raise InputError(f"a quotation mark on line {number} is never closed")


def _merged(even: list[Any], uneven: dict[int, list[str]]) -> list[Any]:
    """Put the rows of another length back in their places."""
    extra = columns_of(list(uneven.values()), len(even))
    even = even + [pa.chunked_array([pa.nulls(len(even[0]), pa.string())])] * (
        len(extra) - len(even)
    )
    is_uneven = np.zeros(len(even[0]) + len(uneven), bool)
    is_uneven[list(uneven)] = True
    order = np.argsort(np.argsort(is_uneven, kind="stable"))
    both = zip(even, extra, strict=True)
    return rows_of([pa.chunked_array([*most.chunks, rest]) for most, rest in both], order)
