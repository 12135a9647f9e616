"""The files that go beside prices: a value for each asset, or numbers by date."""

from __future__ import annotations

import csv
import os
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
    """Return a CSV file's second column, as text, by its first. The first line is a header."""
    with table.blaming(path):
        try:
            cells = pd.read_csv(
                path, sep=None, engine="python", dtype=str, na_filter=False, encoding="utf-8-sig"
            )
        except (OSError, ValueError, csv.Error) as error:
            raise InputError(f"cannot read it as a CSV file: {error}") from error
        if cells.shape[1] != 2:
            raise InputError(
                f"it must have two columns, the names and their values, not {cells.shape[1]}"
            )
    names, values = (cells.iloc[:, k].str.strip() for k in range(2))
    return values.set_axis(names)


def by_date(path: str | os.PathLike[str]) -> tuple[pd.Index[Any], list[table.Column]]:
    """Return when each row of a file was, read as for prices, and the other columns."""
    options, findings = ReadingOptions(), Findings()
    with table.blaming(path):
        found = files.tables(Path(path).expanduser(), options, findings)[0]
        when = timing.find(found, options, findings)
    return when.rows(), [column for column in found.columns if column not in when.columns]


def members(path: str | os.PathLike[str]) -> pd.DataFrame:
    """Return a universe from a column of 1 and 0 for each asset, or from one of members' names."""
    when, columns = by_date(path)
    cells = pd.DataFrame({k: column.cells.to_numpy(object) for k, column in enumerate(columns)})
    flags = cells.map(lambda cell: _FLAGS.get(str(cell).strip().lower(), cell), "ignore")
    if len(columns) == 1 and not flags[0].dropna().isin([0, 1]).all():
        names = cells[0].set_axis(when).fillna("").astype(str).str.split(",").explode().str.strip()
        listed = pd.crosstab(names.index, names.to_numpy()) > 0
        return listed.drop(columns="", errors="ignore")
    return flags.set_axis(when).set_axis([column.name for column in columns], axis=1)


def is_fama_and_french(path: Path) -> bool:
    """Whether a file begins as those of their library do, which hold percent."""
    with path.expanduser().open("rb") as file:
        return file.read(64).lstrip().startswith(b"This file was created")
