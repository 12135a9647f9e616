"""Opens the tables that go beside the prices, by the same steps as prices up to their columns.

A file takes its options in brackets, as in "sectors.csv(value=Industry)". `dated_tables`,
`members` and `named_tables` say what the columns mean.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks, parameters
from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError
from olps_gym.markets.dates import Stamps
from olps_gym.markets.names import few, tidy
from olps_gym.markets.notes import Findings
from olps_gym.reading import conversion, files, numerals, timing
from olps_gym.reading import vocabulary as words
from olps_gym.reading.options import ReadingOptions
from olps_gym.reading.table import UNCOMPUTED, Column, Table, blaming, named, of_frame

_ROLES = ("date", "time", "ticker", "value", "start", "end")
_SPELLINGS = {"dayfirst": "true", "decimal": "comma", "encoding": "gbk", "sheet": "Sheet2"}
_MARKS = {"comma": ",", "point": "."}
PATHS = (str, os.PathLike)
FLAGS = dict.fromkeys(["true", "yes", "y", "in"], 1.0) | dict.fromkeys(
    ["false", "no", "n", "out"], 0.0
)


def is_file(given: Any) -> bool:
    """Whether a setting names a file, and is not a value itself."""
    if not isinstance(given, str):
        return isinstance(given, os.PathLike)
    return path_of(given).suffix.lower() in (*files.SUFFIXES, *files.UNSUPPORTED)


def path_of(given: str) -> Path:
    """Return a file's path, without the options after it."""
    return Path(_bracketed(given)[0])


def without_option(given: Any, option: str) -> tuple[Any, str | None]:
    """Take one option out of the brackets after a file's name, and return its value too."""
    if not isinstance(given, PATHS):
        return given, None
    name, brackets = _bracketed(os.fspath(given))
    items = parameters.split(brackets)
    own = [item for item in items if item.partition("=")[0].strip() == option]
    rest = ", ".join(item for item in items if item not in own)
    return f"{name}({rest})" if rest else name, own[-1].partition("=")[2].strip() if own else None


def _bracketed(text: str) -> tuple[str, str]:
    """Take a path from its options. They follow its extension, as a name may hold brackets too."""
    found = re.fullmatch(r"(.+\.\w+)\((.*=.*)\)", text.strip())
    return (found[1], found[2]) if found else (text, "")


def is_wide_frame(given: Any, dated: bool) -> bool:
    """Whether this is a DataFrame that needs no reading, being indexed like a market's rows."""
    if not isinstance(given, pd.DataFrame) or given.index.nlevels > 1:
        return False
    if not (isinstance(given.index, pd.DatetimeIndex) or (given.index.dtype.kind in "iu") > dated):
        return False
    repeats = given.index.has_duplicates
    for header, dtype in given.dtypes.items():
        is_headed = words.key(str(header)) in words.TICKERS and not words.like_ticker(str(header))
        if is_headed + (dtype.kind not in "biuf") + repeats > 1:
            return False
    return True


@dataclass(frozen=True)
class SideTable:
    """A table, and the options that it was given.

    Attributes:
        roles: The header or number that the user gave for each role.
        path: None for a DataFrame.
    """

    table: Table
    options: ReadingOptions
    roles: dict[str, str]
    findings: Findings
    path: Path | None

    def column(self, role: str, headers: Sequence[str], among: list[Column]) -> Column | None:
        """Return the column that the user named, or else that with the first of these headers."""
        if role in self.roles:
            return named(self.table.columns, self.roles[role]) if self.roles[role] else None
        found = [column for column in among if column.key in headers]
        return min(found, key=lambda column: headers.index(column.key), default=None)

    def unclear(self, role: str, what: str, among: list[Column]) -> InputError:
        """Return the error that asks which column has a role."""
        how = f"as in '{self.path.name}({role}={among[-1].handle})'" if self.path else ""
        return InputError(
            f"it is unclear which column holds {what}: "
            f"{f'name it, {how}' if self.path else 'leave the others out'}. Choose from: "
            f"{few([column.handle for column in among], 12)}"
        )

    def without_row_numbers(self, columns: list[Column]) -> list[Column]:
        """Drop the index that pandas or R saved, and refuse any other column without a header."""
        first = self.table.columns[0]
        for column in columns:
            is_label = column is first or not column.number
            if self.table.has_header and not (column.name or column.empty or is_label):
                raise InputError(
                    f"{self.table.first_cell(column)} in {column.title}, which has no header: "
                    "name the column or, if a cell holds commas, put it in quotes"
                )
        is_counter = first.key in words.ROW_NUMBERS and not first.like_ticker and first.numbers_rows
        is_index = (first.whole and not first.name) or is_counter
        return [c for c in columns if not (c is first and is_index and len(columns) > 1)]

    def when(self, dated: bool) -> tuple[pd.Index[Any], list[Column]]:
        """Return each row's time, or its number if the market is undated, and the other columns."""
        table = self.table
        if not (dated or "date" in self.roles or any(c.key in words.STEPS for c in table.columns)):
            for column in table.columns[:2]:  # the index, as it is or as pandas saved it
                if column.whole and not (column.name and column.number):
                    return pd.Index(column.numbers()).astype(np.int64), _without(table, [column])
        found = timing.find(table, self.options, self.findings)
        if not found.columns:
            raise InputError(
                "no column holds dates. It must be indexed by date, or have a column of dates, "
                "written as 2015-06-30"
            )
        if found.rivals:
            raise self.unclear("date", "the date of each row", [*found.rivals, found.columns[0]])
        rows = found.when.times if isinstance(found.when, Stamps) else found.when.astype(np.int64)
        in_index = [column for column in found.columns if not column.number]
        return rows, _without(table, in_index or found.columns)

    def dates(self, column: Column) -> pd.DatetimeIndex:
        """Return one of several columns of dates; NaT where a cell is empty."""
        if not column.filled.any():
            return pd.DatetimeIndex([pd.NaT] * len(column.cells))
        alone = replace(self.table, columns=[replace(column, name=column.name or "date")])
        options = replace(self.options, columns={"date": alone.columns[0].name})
        return pd.DatetimeIndex(timing.find(alone, options, self.findings).local)

    def numbers(self, columns: list[Column], percent: float = 0.01) -> list[Floats]:
        """Convert columns with the one decimal mark that they show. `percent` is what 1% means."""
        decimal, found = conversion.decimal_mark(self.table, columns, self.options), []
        for column in columns:
            values = column.numbers(decimal)
            if not column.typed and values is not column.plain:
                flags = column.text.str.lower().astype(object).map(FLAGS).to_numpy(float)
                values = np.where(numerals.matches(column.text, "%"), percent * values, values)
                values = np.where(np.isnan(flags), values, flags)
            if (unread := np.isnan(values) & column.filled).any():
                row = int(unread.argmax())
                is_formula = column.cell(row).startswith("=")
                raise InputError(
                    f"{column.title} has {column.cell(row)!r} on {self.table.place(row)}, which is "
                    + (UNCOMPUTED if is_formula else "not a number: correct the cell")
                )
            found.append(values)
        return found

    def names(self, column: Column) -> tuple[Ints, list[str]]:
        """Return each row's position among the column's names, or −1 if empty, and the names."""
        codes, written = pd.factorize(column.cells)  # not `text`, where the ticker NA is missing
        texts = pd.Index([f"{name:.15g}" if column.typed else tidy(name) for name in written])
        positions, names = pd.factorize(texts.where(texts != ""))
        owners = np.append(positions, -1)[codes]
        return owners, list(names)

    def refuse_rows(self, faulty: Any, fault: str) -> None:
        if faulty.any():
            raise InputError(f"{self.table.place(int(faulty.argmax()))} {fault}")


def _without(table: Table, taken: list[Column]) -> list[Column]:
    return [column for column in table.columns if column not in taken]


@contextmanager
def opened(given: Any, what: str, names: Collection[str] | None = None) -> Iterator[SideTable]:
    """Open a file, a DataFrame or a Series, and put its name in front of any error.

    Args:
        what: What to call a table that is not a file.
        names: For a table that need hold no numbers, any names that are expected in its rows.
    """
    findings = Findings()
    if isinstance(given, pd.DataFrame | pd.Series):
        frame, options = pd.DataFrame(given), ReadingOptions(kind="returns")
        frame = frame.astype({k: float for k, dtype in frame.dtypes.items() if dtype.kind == "b"})
        with blaming(what):
            yield SideTable(of_frame(frame, what, options, False), options, {}, findings, None)
        findings.issue(what)
        return
    name, brackets = _bracketed(os.fspath(given))
    path = Path(name).expanduser()
    with blaming(path), _pointing_to_brackets(path):
        settings = parameters.parse(parameters.split(brackets))
        for option in settings:
            checks.known("option", option, (*_ROLES, *_SPELLINGS))
        roles = {role: str(settings.pop(role)) for role in _ROLES if role in settings}
        settings = {k: v if k == "dayfirst" else str(v) for k, v in settings.items()}
        if "decimal" in settings:
            settings["decimal"] = _MARKS.get(settings["decimal"], settings["decimal"])
        options = ReadingOptions(
            kind="returns",  # so that, unlike prices, no column may be out by a factor of 1000
            columns={role: roles[role] for role in ("date", "time") if role in roles},
            **settings,
        )
        if names is None:
            table, *others = files.tables(path, options, findings)
            if others:
                raise InputError(f"it goes on in sheet {others[0].name}: put it on one sheet")
        else:
            table = files.table_of_names(path, options, findings, roles.values(), names)
        yield SideTable(table, options, roles, findings, path)
    findings.issue(path.name)


@contextmanager
def _pointing_to_brackets(path: Path) -> Iterator[None]:
    """The reader's messages name the options of `load_market`, which apply to the prices alone."""
    try:
        yield
    except InputError as error:
        if not (found := re.search(rf"\bset ({'|'.join(_SPELLINGS)})\b", str(error))):
            raise
        message = re.sub(r" \(--[^)]*\)(, in load_market)?|for prices ", "", str(error))
        example = f"{path.name}({found[1]}={_SPELLINGS[found[1]]})"
        raise InputError(f"{message}, in brackets after the file, as in '{example}'") from error
