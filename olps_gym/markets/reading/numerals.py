"""Numbers as people write them: decimal commas, thousands marks, currency and percent signs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from olps_gym.arrays import Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets.reading import cells
from olps_gym.markets.reading.table import Column, Text, as_floats, matches


def _pattern(decimal: str, thousands: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}' ]\d{{2,3}})*[{thousands}' ]\d{{3}}"
    digits = rf"(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)"
    return rf"(?i)^[-+]?(?:{digits}(?:e[-+]?\d+)?|inf|infinity)$"


_THOUSANDS = {".": ",", ",": "."}
_VALID = {decimal: _pattern(decimal, thousands) for decimal, thousands in _THOUSANDS.items()}
_REWRITES = (
    ("[−–]", "-"),
    ("’", "'"),
    (rf"^([-+(]?) ?{cells.CURRENCY} ?", r"\1"),
    (rf" ?(?:{cells.CURRENCY}|%)(\)?)$", r"\1"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
)
_NO_VALUE = rf"{cells.EVENT}|^#N/A|^{cells.CURRENCY}\s*-$"
_SWAP_MARKS = bytes.maketrans(b",.", b".,")
_SAMPLE = 200


@dataclass(frozen=True)
class Numbers:
    """A column's values, NaN where a cell is missing or `unreadable`."""

    values: Floats
    unreadable: Flags | None = None
    percent_signs: Flags | None = None


def read(column: Column, decimal: str) -> Numbers:
    """Convert a column, given its decimal mark."""
    if column.typed or decimal == ".":
        if column.plain is not None:
            return Numbers(column.plain)
    elif (values := _with_bare_commas(column)) is not None:
        return Numbers(values)
    bare = _bare(column.text)
    valid = matches(bare, _VALID[decimal])
    digits = pc.if_else(valid, bare, None)
    for mark, replacement in ((_THOUSANDS[decimal], ""), ("'", ""), (" ", ""), (",", ".")):
        digits = pc.replace_substring(digits, mark, replacement)
    values = as_floats(digits)
    assert values is not None
    unreadable = matches(column.text, ".") & ~valid & ~matches(column.text, _NO_VALUE)
    return Numbers(values, unreadable, matches(column.text, "%"))


def decimal_mark(columns: Sequence[Column], point_by_default: bool, scale_free: bool) -> str:
    """Infer the decimal mark from the cells that can be read in only one way.

    Args:
        columns: The columns of prices.
        point_by_default: Whether to take the point if no cell decides.
        scale_free: Whether a whole column may be out by a factor of 1000, as prices may.
    """
    written = [column for column in columns if not column.typed]
    if point_by_default and all(column.plain is not None for column in written):
        return "."
    for length in (_SAMPLE, None):
        for column in written:
            bare = _bare(column.text.drop_null().slice(0, length))
            point, comma = matches(bare, _VALID["."]), matches(bare, _VALID[","])
            if (point != comma).any():
                return "." if point.sum() >= comma.sum() else ","
    for column in written:
        marked = matches(column.text, r"\d[.,]\d")
        all_marked = marked.sum() == len(column.text) - column.text.null_count
        if marked.any() and not point_by_default and not (scale_free and all_marked):
            raise InputError(
                f"{column.cell(int(marked.argmax()))!r} in {column.title} could have a decimal "
                "mark or a thousands mark: set decimal to '.' or ',' (--decimal)"
            )
    return "."


def _with_bare_commas(column: Column) -> Floats | None:
    """Convert the common case, 1234,5, without the cost of patterns."""
    text = pa.concat_arrays(getattr(column.content, "chunks", [column.content]))
    nulls, offsets, characters = text.buffers()
    swapped = pa.py_buffer(characters.to_pybytes().translate(_SWAP_MARKS))
    return as_floats(pa.Array.from_buffers(pa.string(), len(text), [nulls, offsets, swapped]))


def _bare(text: Text) -> Text:
    """Strip everything but the sign, the digits and the marks between them."""
    if not np.any(matches(text, r"[^\d.,]")):
        return text
    text = pc.utf8_normalize(text, "NFKC")
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
