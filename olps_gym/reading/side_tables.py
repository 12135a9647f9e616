"""The files that go beside prices: a value for each asset, or numbers by date."""

from __future__ import annotations

import codecs
import io
import os
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from olps_gym.errors import InputError
from olps_gym.markets.notes import Findings
from olps_gym.reading import files, table, timing
from olps_gym.reading.options import ReadingOptions

_FLAGS = {"1": 1, "1.0": 1, "true": 1, "0": 0, "0.0": 0, "false": 0, "": 0}


def is_file(given: Any) -> bool:
    """Whether a setting names a file, and is no value itself."""
    is_text = isinstance(given, str) and Path(given).suffix.lower() in (*files.SUFFIXES, ".zip")
    return is_text or isinstance(given, os.PathLike)


def by_name(path: str | os.PathLike[str]) -> pd.Series[Any]:
    """Return a file's second column, as text, by its first. Any header is the first entry."""
    with table.blaming(path):
        cells = _frame(Path(path).expanduser(), header=None, dtype=str, na_filter=False)
        if cells.shape[1] != 2:
            raise InputError(
                f"it must have two columns, the names and their values, not {cells.shape[1]}"
            )
    names, values = (cells.iloc[:, k].str.strip() for k in range(2))
    return values.set_axis(names)[(names + values != "").to_numpy()]


def as_numbers(texts: pd.Series[Any], known: Iterable[str]) -> pd.Series[Any]:
    """Convert what `by_name` returns, less any header, which has none of the known names."""
    numbers = pd.to_numeric(texts.str.replace(",", "."), errors="coerce").astype(object)
    is_label = pd.isna(numbers.iloc[0]) or texts.iloc[0] == "0"  # pandas' header for no name
    has_header = is_label and texts.index[0] not in set(known)
    return numbers.where(numbers.notna(), texts.to_numpy()).iloc[int(has_header) :]


def by_date(path: str | os.PathLike[str]) -> tuple[pd.Index[Any], list[table.Column]]:
    """Return when each row of a file was, read as for prices, and the other columns."""
    with table.blaming(path):
        return _dated(files.tables(Path(path).expanduser(), ReadingOptions(), Findings())[0])


def members(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Return a universe from a column of 1 and 0 for each asset, or from one of members' names."""
    path, options = Path(path).expanduser(), ReadingOptions()
    with table.blaming(path):
        if path.suffix.lower() in files.EXCEL:  # the reader of prices skips sheets without numbers
            when, columns = _dated(table.of_frame(_frame(path), "", options, from_file=True))
        else:
            when, columns = _dated(files.tables(path, options, Findings())[0])
        cells = pd.DataFrame({k: each.cells.to_numpy(object) for k, each in enumerate(columns)})
        flags = cells.map(lambda cell: _FLAGS.get(str(cell).strip().lower(), cell), "ignore")
        if len(columns) == 1 and not flags[0].dropna().isin([0, 1]).all():
            return _listed(cells[0].set_axis(when))
        if not all(column.name for column in columns):
            raise InputError('a column has no header: put a list of members in quotes, "AAPL,KO"')
    return flags.set_axis(when).set_axis([column.name for column in columns], axis=1)


def _listed(cells: pd.Series[Any]) -> pd.DataFrame:
    names = cells.fillna("").astype(str).str.split(",").explode().str.strip()
    listed = (pd.crosstab(names.index, names.to_numpy()) > 0).drop(columns="", errors="ignore")
    if listed.any(axis=1).sum() > 1 and listed.sum().max() == 1:
        raise InputError(
            "it names each asset on one date only, as a list of who joined does: give all the "
            "members for each date"
        )
    return listed


def _dated(found: table.Table) -> tuple[pd.Index[Any], list[table.Column]]:
    when = timing.find(found, ReadingOptions(), Findings())
    if when.rivals:
        raise InputError(
            f"it has dates in both {when.columns[0].title} and {when.rivals[0].title}: give one "
            "column of dates, and on each row all that holds for that date"
        )
    return when.rows(), [column for column in found.columns if column not in when.columns]


def _frame(path: Path, **how: Any) -> pd.DataFrame:
    """Read a workbook's first sheet, or delimited text."""
    try:
        files.check_bytes(path.stat().st_size)
        if path.suffix.lower() in files.EXCEL:
            return pd.DataFrame(pd.read_excel(path, **how))
        text = files.text_of(path, None, Findings()).lstrip("\r\n")
        first = text.partition("\n")[0]
        separator = next((mark for mark in "\t;|" if mark in first), ",")
        return pd.DataFrame(pd.read_csv(io.StringIO(text), sep=separator, **how))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read it as a CSV or Excel file: {error}") from error


def is_fama_and_french(path: Path) -> bool:
    """Whether a file begins as those of their library do, which hold percent."""
    with path.expanduser().open("rb") as file:
        return (
            file.read(64)
            .removeprefix(codecs.BOM_UTF8)
            .lstrip()
            .startswith(b"This file was created")
        )
