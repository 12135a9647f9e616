"""From an Excel workbook to the tables on its sheets."""

import zipfile
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets.names import few, tidy
from olps_gym.markets.notes import Findings
from olps_gym.markets.reading import grid, vocabulary
from olps_gym.markets.reading.numerals import is_number
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Table

UNCOMPUTED = "a formula that was never computed: open the workbook in a spreadsheet and save it"


def tables(path: Path, name: str, options: ReadingOptions, findings: Findings) -> list[Table]:
    """Return the first sheet's table, and those that continue it with other assets or dates."""
    sheets, epoch = _sheets(path, options.sheet, computed=False)
    formulas = {title: _formulas(rows) for title, rows in sheets.items()}
    computed = _sheets(path, options.sheet, computed=True)[0] if any(formulas.values()) else sheets
    found: dict[str, Table] = {}
    left_out = []
    for title, rows in sheets.items():
        results = [computed[title][row][column] for row, column in formulas[title]]
        for (row, column), result in zip(formulas[title], results, strict=True):
            # Libraries store nothing, or zero, as the result of every formula.
            if any(results) or result == "":
                rows[row][column] = result if result is not None else rows[row][column]
        text = [[_text(cell, options.decimal) for cell in row] for row in rows]
        if sum(row[0].startswith("=") for row in text if row) > 1 and not found:
            raise InputError(f"the first column of sheet {title} holds {UNCOMPUTED}")
        if sum(any(is_number(c) or c[:1] == "=" for c in row) for row in text[: grid.HEAD]) < 2:
            findings.note(f"The sheet {title} holds no table of prices.")
            continue
        cells, own = grid.cells_of(text), Findings()
        sheet = grid.Grid(cells, np.zeros(len(cells), np.int64))
        left_out.append(title)
        with suppress(InputError) if found else nullcontext():
            table = replace(grid.first_table(sheet, tidy(title), options, own), epoch=epoch)
            if not found or _continues(next(iter(found.values())), table, options):
                found[left_out.pop()] = table
                findings.include(own)
    if not found:
        raise InputError(f"found no rows of prices on sheet {few(list(sheets))}")
    if left_out:
        read = (
            f"sheet {few(list(found))} was"
            if len(found) == 1
            else f"sheets {few(list(found))} were"
        )
        findings.warn(f"Only the {read} read, not {few(left_out)}: sheet chooses another.")
    return [table if len(found) > 1 else replace(table, name=name) for table in found.values()]


def _continues(first: Table, other: Table, options: ReadingOptions) -> bool:
    """Whether both hold bars, or one header over other dates, or one asset named as its sheet."""
    both = first, other
    prices = {*vocabulary.PRICES, vocabulary.key(options.price_column or "close")}
    if all(any(c.key in prices or c.name == each.name for c in each.columns) for each in both):
        return True
    one, two = ([column.name for column in each.columns] for each in both)
    shared = other.columns[0].cells.isin(first.columns[0].cells)
    return one == two and shared.mean() < 0.5


def _sheets(
    path: Path, wanted: str | None, computed: bool
) -> tuple[dict[str, list[list[Any]]], pd.Timestamp]:
    """Return each sheet's rows, with formulas or with their results, and the dates' origin."""
    import openpyxl  # slow to import, and most files are not workbooks

    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=computed)
        except (KeyError, SyntaxError, zipfile.BadZipFile) as error:
            raise InputError(f"this is not an Excel workbook, or is damaged: {error}") from error
        titles = [sheet.title for sheet in book.worksheets]
        sheets = {}
        for title in titles if wanted is None else [checks.known("sheet", wanted, titles)]:
            book[title].reset_dimensions()  # some writers record a wrong size, which cuts rows off
            sheets[title] = [[_value(cell) for cell in row] for row in book[title].rows]
    return sheets, pd.Timestamp(book.epoch)


def _value(cell: Any) -> Any:
    if cell.data_type == "f" and not isinstance(cell.value, str):
        return "={}"  # an array formula
    return "" if cell.value is None and cell.data_type in ("s", "str") else cell.value


def _formulas(rows: list[list[Any]]) -> list[tuple[int, int]]:
    cells = ((i, j, cell) for i, row in enumerate(rows) for j, cell in enumerate(row))
    return [(i, j) for i, j, cell in cells if isinstance(cell, str) and cell.startswith("=")]


def _text(cell: object, decimal: str | None) -> str:
    if isinstance(cell, float):
        return repr(cell).replace(".", decimal or ".")
    return "" if cell is None else str(cell)
