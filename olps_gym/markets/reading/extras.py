"""Columns that sit among the prices but are no asset: row numbers, volumes, remarks."""

import re

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.names import few
from olps_gym.markets.reading import vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.table import Column, Table, matches

_QUANTITY = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,8}")  # 12.5K, or 12.50 in an unknown currency


def without_row_labels(columns: list[Column], table: Table, dated: bool) -> list[Column]:
    """Drop the index that pandas or R saved, and refuse any other numbers without a header."""
    kept = []
    has_header = table.has_header
    for column in columns:
        nameless = not column.name and (has_header or not column.number)
        if nameless and column.empty:
            continue
        if nameless and column.numeric:
            if column.number and not _labels_rows(column):
                row = int(np.argmax(~np.isnan(column.content) if column.typed else _digits(column)))
                raise InputError(
                    f"{table.place(row)} has {column.cell(row)!r} in column {column.number}, which "
                    "has no header: name the column or, if a comma splits a number, put it in quotes"
                )
        elif not (column.key in vocabulary.ROW_NUMBERS or column.name == "#") or not _counts(
            column
        ):
            kept.append(column)
            continue
        if not dated and column.plain is not None and (np.diff(column.plain) <= 0).any():
            raise InputError(
                f"there are no dates, and the row numbers in {column.title} are out of order: "
                "sort the rows oldest first and number them again, or add dates"
            )
    return kept


def assets_among(
    columns: list[Column], table: Table, dated: bool, findings: Findings
) -> list[Column]:
    """Return the columns of a wide table that hold assets."""
    reasons = {column: _why_no_asset(column, table) for column in columns}
    for column, reason in reasons.items():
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
    if column.key in vocabulary.VOLUMES or (column.key == "vol" and column.whole):
        return "a volume"
    if not column.numeric:
        quantities = sum(bool(_QUANTITY.fullmatch(cell)) for cell in column.sample)
        return "" if 2 * quantities > len(column.sample) else "text"
    if not column.number:
        return "part of the index"
    if column.key in vocabulary.CALENDAR and column.whole:
        return "part of the date"
    first = column.plain is not None and column.plain[0] in (0, 1)
    if table.from_file and first and len(table.lines) >= 10 and _counts(column):
        return "row numbers"
    return ""


def _digits(column: Column) -> np.ndarray:
    return matches(column.text, r"\d")


def _labels_rows(column: Column) -> bool:
    if column.plain is None or not column.whole:
        return False
    steps = np.diff(column.plain)
    return column.number == 1 or bool(np.isin(steps, (0, 1)).all() and steps.any())


def _counts(column: Column) -> bool:
    """Whether the values are consecutive whole numbers, in any order."""
    if column.plain is None or not column.whole:
        return False
    return bool((np.diff(np.sort(column.plain)) == 1).all())
