"""Columns that sit among the prices but are no asset: row numbers, volumes, remarks."""

import re

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.names import few
from olps_gym.markets.reading import vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.table import Column, Table

_VOLUME = re.compile(r"(?i)^volume[\W_]|[\W_]volume$")
_QUANTITY = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,8}")  # 12.5K, or 12.50 in an unknown currency


def without_row_labels(columns: list[Column], table: Table, dated: bool) -> list[Column]:
    """Drop the index that pandas or R saved, and refuse any other numbers without a header."""
    kept = []
    has_header = table.has_header
    for column in columns:
        nameless = has_header and column.number > 0 and not column.name
        if nameless and column.empty:
            continue
        if nameless and column.numeric and not _labels_rows(column):
            row = int(column.filled.argmax())
            raise InputError(
                f"{table.place(row)} has {column.cell(row)!r} in column {column.number}, which "
                "has no header: name the column or, if it is the rest of a number with a comma, "
                "put such numbers in quotes or set decimal"
            )
        in_index = not column.number and column.typed and column.key not in vocabulary.TICKERS
        named_counter = column.key in vocabulary.ROW_NUMBERS or column.name == "#"
        if (nameless and column.numeric) or in_index or (named_counter and _counts(column)):
            _check_order(column, dated)
        else:
            kept.append(column)
    return kept


def assets_among(
    columns: list[Column], table: Table, dated: bool, findings: Findings
) -> list[Column]:
    """Return the columns of a wide table that hold assets."""
    reasons = {column: _why_no_asset(column, table) for column in columns}
    for column, reason in reasons.items():
        if reason == "row numbers":
            _check_order(column, dated)
        if reason == "text" and not dated:
            raise InputError(
                f"{column.title} holds text such as {column.sample[0]!r}, and no column holds "
                "dates: write dates as 2015-06-30 with a row for each, or remove the text"
            )
    for reason in dict.fromkeys(filter(None, reasons.values())):
        titles = [column.title for column in columns if reasons[column] == reason]
        findings.warn(f"Left out {few(titles)} ({reason}).")
    return [column for column in columns if not reasons[column]]


def refuse_volumes(values: Floats, names: list[str]) -> None:
    """Refuse a column of large whole numbers that leap about as no price does."""
    head = values[:500]
    for position in np.flatnonzero(~(np.floor(head) < head).any(axis=0)):
        counts = head[np.isfinite(head[:, position]) & (head[:, position] > 0), position]
        varied = len(counts) >= 10 and len(np.unique(counts)) > 0.8 * len(counts)
        if varied and np.median(counts) > 500 and np.median(np.abs(np.diff(np.log(counts)))) > 0.12:
            raise InputError(
                f"{names[position]} looks like a volume, not a price: list the assets with assets "
                "(--assets), or name one asset's price with price_column"
            )


def _why_no_asset(column: Column, table: Table) -> str:
    if column.empty:
        return "no values" if table.from_file else ""
    named_volume = column.key in vocabulary.VOLUMES or _VOLUME.search(column.name)
    if named_volume or (column.key == "vol" and column.whole):
        return "a volume"
    if not column.numeric:
        quantities = sum(bool(_QUANTITY.fullmatch(cell)) for cell in column.sample)
        return "" if 2 * quantities > len(column.sample) else "text"
    if not column.number:
        return "part of the index"
    if column.key in vocabulary.CALENDAR and column.whole:
        return "part of the date"
    from_one = column.plain is not None and column.plain.min() in (0, 1)
    if table.from_file and from_one and len(table.lines) >= 10 and _counts(column):
        return "row numbers"
    return ""


def _check_order(numbers: Column, dated: bool) -> None:
    if not dated and numbers.plain is not None and (np.diff(numbers.plain) <= 0).any():
        raise InputError(
            f"there are no dates, and the row numbers in {numbers.title} are out of order: "
            "sort the rows oldest first and number them again, or add dates"
        )


def _labels_rows(column: Column) -> bool:
    if column.plain is None or not column.whole:
        return False
    steps = np.diff(column.plain)
    counts_up = column.plain[0] in (0, 1) and np.isin(steps, (0, 1)).all() and steps.any()
    return column.number == 1 or bool(counts_up)


def _counts(column: Column) -> bool:
    """Whether the values are consecutive whole numbers, in any order."""
    if column.plain is None or not column.whole:
        return False
    return bool((np.diff(np.sort(column.plain)) == 1).all())
