"""A table as it was saved: named columns whose meaning is not yet known."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olps_gym.arrays import Flags, Floats, Ints
from olps_gym.markets.reading import cells, vocabulary

Text: TypeAlias = Any  # an Arrow array of strings, null where a cell is empty

_MISSING = pa.array(sorted(cells.MISSING))
_SAMPLE = 20


@dataclass(eq=False)
class Column:
    """One column.

    Attributes:
        name: Its header; empty if it has none.
        owner: Under a two-level header, the asset that it belongs to.
        number: Its place in the file, from 1; 0 for a level of a DataFrame's index.
        content: Numbers where the source had typed them, and otherwise text.
    """

    name: str
    owner: str
    number: int
    content: Any  # Floats or Text

    @property
    def key(self) -> str:
        return vocabulary.key(self.name)

    @property
    def title(self) -> str:
        """What messages call it."""
        return self.name or (f"column {self.number}" if self.number else "the index")

    @property
    def typed(self) -> bool:
        return isinstance(self.content, np.ndarray)

    @cached_property
    def text(self) -> Text:
        """The text without surrounding spaces, and null for every mark of a missing value."""
        return without_marks(self.content)

    @cached_property
    def plain(self) -> Floats | None:
        """The numbers, if all are written as Python writes them."""
        if isinstance(self.content, np.ndarray):
            return self.content
        first = self.content.slice(0, _SAMPLE)
        if as_floats(first) is not None and (values := as_floats(self.content)) is not None:
            return values
        # Arrow is slow to fail, so the first cells are tried on their own.
        return None if as_floats(without_marks(first)) is None else as_floats(self.text)

    @cached_property
    def sample(self) -> list[str]:
        """The first filled cells of a column of text."""
        filled = without_marks(self.content.slice(0, _SAMPLE)).drop_null()
        return list((filled or self.text.drop_null().slice(0, _SAMPLE)).to_pylist())

    @cached_property
    def empty(self) -> bool:
        return self.plain is not None and bool(np.isnan(self.plain).all())

    @cached_property
    def numeric(self) -> bool:
        """Whether the column holds any number, however it is written."""
        if self.plain is not None or any(map(cells.is_number, self.sample)):
            return True
        if any(map(cells.is_date, self.sample)):
            return False
        return bool(matches(self.text.unique(), cells.NUMBER).any())

    @cached_property
    def whole(self) -> bool:
        """Whether the column holds whole numbers and nothing else."""
        if self.plain is None or self.empty:
            return False
        return not (np.floor(self.plain) < self.plain).any() and not np.isinf(self.plain).any()

    @property
    def filled(self) -> Flags:
        return ~np.isnan(self.content) if self.typed else matches(self.text, ".")

    def cell(self, row: int) -> str:
        """Return one cell as a message should quote it."""
        if self.typed:
            return f"{self.content[row]:.15g}"
        return str(self.content[row].as_py() or "").strip()


@dataclass
class Table:
    """The columns of one table.

    Attributes:
        name: The asset's name if the table holds one asset and does not name it.
        lines: The line of the file, or the row of the DataFrame, that each row came from.
        from_file: False for a DataFrame.
        point_by_default: Whether 1.234 has a decimal point when no other cell shows it.
    """

    name: str
    columns: list[Column]
    lines: Ints
    from_file: bool = True
    point_by_default: bool = True

    @property
    def has_header(self) -> bool:
        return any(column.name for column in self.columns)

    def place(self, row: int) -> str:
        return f"{'line' if self.from_file else 'row'} {self.lines[row]}"


def without_marks(text: Text) -> Text:
    trimmed = pc.utf8_trim_whitespace(text)
    return pc.if_else(pc.is_in(pc.ascii_lower(trimmed), _MISSING), None, trimmed)


def as_floats(text: Text) -> Floats | None:
    """Convert text to numbers exactly, with NaN for null; None if any cell is not a number."""
    try:
        return np.asarray(text.cast(pa.float64()).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def matches(text: Text, pattern: str) -> Flags:
    found = pc.match_substring_regex(text, pattern).fill_null(False)
    return np.asarray(found.to_numpy(zero_copy_only=False))


def distinct(text: Text) -> tuple[Ints, Text]:
    """Return each cell's code (-1 for null) and the distinct cells, in order of appearance."""
    values = text.unique().drop_null()
    codes = pc.index_in(text, values).fill_null(-1).to_numpy(zero_copy_only=False)
    return np.asarray(codes, dtype=np.int64), values
