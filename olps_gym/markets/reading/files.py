"""From a path to a table: delimited text, Excel or Parquet."""

import csv
import gzip
import zipfile
import zlib
from pathlib import Path

import charset_normalizer
import numpy as np
import pandas as pd
import pyarrow as pa

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets.names import few
from olps_gym.markets.reading import delimited, frames, grid, vocabulary
from olps_gym.markets.reading.cells import is_number
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import MAX_BYTES, ReadingOptions
from olps_gym.markets.reading.table import Table

_EXCEL = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat", ".gz")
_UNSUPPORTED = {
    ".zip": "unpack it first",
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "save it as .xlsx or .csv"),
    **dict.fromkeys(
        (".json", ".jsonl", ".html", ".xml", ".pkl", ".feather", ".h5", ".npy", ".npz", ".mat"),
        "save it as .csv, or load it with pandas and pass the DataFrame",
    ),
}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what spreadsheets save
_DAMAGE = (OSError, EOFError, csv.Error, zlib.error, zipfile.BadZipFile, pa.ArrowException)


def stem(path: Path) -> str:
    """Return the file's name without its extension, or both of them for prices.csv.gz."""
    return vocabulary.tidy(Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem)


def in_folder(folder: Path) -> list[Path]:
    """Return the folder's price files, without hidden files and Excel's lock files."""
    suffixes = (*_TEXT, *_EXCEL, *_PARQUET, ".xls")  # .xls is refused, not passed over
    paths = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in suffixes and not path.name.startswith((".", "~$"))
    ]
    if not paths:
        raise InputError(f"{folder} holds no CSV, TSV, Excel or Parquet files")
    return sorted(paths, key=stem)


def read_table(path: Path, options: ReadingOptions, findings: Findings) -> Table:
    """Return the first table in a file."""
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        raise InputError(f"cannot read {suffix} files: {_UNSUPPORTED[suffix]}")
    if suffix not in _EXCEL:
        options.refuse("this is not an Excel workbook", "sheet")
    try:
        _check_bytes(path.stat().st_size)
        if suffix in _PARQUET:
            return frames.table_of(pd.read_parquet(path), stem(path), options, from_file=True)
        if suffix in _EXCEL:
            cells = _sheet(path, options.sheet, findings)
        else:
            cells = delimited.split(_text(path, options.encoding), options.decimal)
    except _DAMAGE as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read the file: {reason}") from error
    return grid.first_table(cells, stem(path), options, findings)


def _check_bytes(size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"the file holds more than the limit of {MAX_BYTES / 1e9:g} GB")


def _text(path: Path, encoding: str | None) -> str:
    if path.suffix.lower() == ".gz":
        with gzip.open(path) as file:
            content = file.read(MAX_BYTES + 1)
        _check_bytes(len(content))
    else:
        content = path.read_bytes()
    if encoding is not None:
        return content.decode(encoding)
    # Prices are no prose to judge by, so the sample is left too small to matter: a byte-order mark
    # decides, or else the first encoding in which the whole file is valid.
    text = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=1, cp_isolation=_ENCODINGS
    ).best()
    if text is None:
        raise InputError("this is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV UTF-8")
    return str(text)


def _sheet(path: Path, wanted: str | None, findings: Findings) -> grid.Grid:
    import openpyxl  # slow to import, and most files are not workbooks

    with path.open("rb") as file:
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        except (KeyError, SyntaxError, zipfile.BadZipFile) as error:
            raise InputError(f"this is not an Excel workbook, or is damaged: {error}") from error
        names = [sheet.title for sheet in book.worksheets]
        for name in names if wanted is None else [checks.known("sheet", wanted, names)]:
            sheet = book[name]
            sheet.reset_dimensions()  # some writers record a wrong size, which would cut rows off
            rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
            if sum(any(map(is_number, row)) for row in rows[: grid.HEAD]) > 1:
                break
        else:
            raise InputError(f"found no rows of prices on sheet {wanted or few(names)}")
    if wanted is None and len(names) > 1:
        others = few([other for other in names if other != name])
        findings.warn(f"Only the sheet {name} was read, not {others}: sheet chooses another.")
    columns = grid.columns_of(rows)
    return grid.Grid(columns, np.full(len(rows), len(columns)))
