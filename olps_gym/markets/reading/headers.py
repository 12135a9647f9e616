"""From the rows above the data to each column's name and, under two levels, its asset."""

import re
from collections import Counter

import pandas as pd

from olps_gym.errors import InputError
from olps_gym.markets.names import few, repeated
from olps_gym.markets.reading.numerals import CURRENCY
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.vocabulary import DATES, FIELDS, PRICES, TICKERS, key

_UNIT = re.compile(rf"[(\[]?(?:in )?(?:{CURRENCY}|%|shares|units?|index|points)[)\]]?")
_JOINT = re.compile(r"[\s._:|,/'\"()-]+")
Header = tuple[list[str], list[str]]


def resolve(
    rows: list[list[str]],
    width: int,
    dates: int | None,
    options: ReadingOptions,
    titled: bool = True,
) -> Header:
    """Return each column's name and owner, either of which may be empty.

    Args:
        rows: Titles, headers and units, from the top down.
        width: The number of columns.
        dates: The column of dates, if it is known.
        options: The reader's settings.
        titled: Whether some rows may be titles. A DataFrame's are all headers.
    """
    rows = [["" if re.match(r"Unnamed: \d", cell) else cell for cell in row] for row in rows]
    if dates is None and len(rows) > 1 and key(rows[-1][0]) in DATES:
        dates = 0
    data = [i for i in range(width) if i != dates and any(row[i] for row in rows)]
    prices = {*PRICES, key(options.price_column or "close")}

    def share_of_fields(row: list[str]) -> float:
        keys = [key(row[i]) for i in data if row[i]]
        share = sum(each in FIELDS or each in prices for each in keys) / len(keys)
        return share if share > 0.5 or prices.intersection(keys) else 0

    def is_units(row: list[str]) -> bool:
        labelled = dates is not None and key(row[dates]) in (*DATES, *TICKERS)  # Date,USD,EUR
        return not labelled and all(not key(row[i]) or _UNIT.fullmatch(row[i]) for i in data)

    def rank(row: list[str]) -> tuple[bool, bool, bool, int]:
        names = [row[i] for i in data if row[i]]
        names_dates = any(key(name) in DATES[:3] for name in row) and not repeated(names)
        return len(names) * 2 > len(data), share_of_fields(row) > 0, names_dates, len(set(names))

    # A title fills only the first cell, and a row of units says nothing about the columns.
    headings = [row for row in rows if any(row[i] for i in data if i or width == 1)]
    headings = [row for row in headings if not (titled and is_units(row))] or headings[:1]
    if not headings:
        return [""] * width, [""] * width
    fields = max(headings, key=share_of_fields)
    header = _two_levels(fields, headings, data, dates, titled) if share_of_fields(fields) else None
    if header is None:
        names = max(reversed(headings), key=rank).copy()
        if len(headings) > 1 and (twice := repeated([names[i] for i in data if names[i]])):
            raise InputError(
                f"the header has {len(headings)} rows and repeats {few(twice)}: give each asset "
                "one name, or name the field that holds the price with price_column"
            )
        header = _unflattened(names, data, prices) or (names, [""] * width)
    names, owners = header
    if dates is not None:
        labels = [row[dates] for row in rows if key(row[dates]) in DATES]
        names[dates] = labels[-1] if labels else "" if any(owners) else names[dates]
        owners[dates] = ""
    return names, owners


def _two_levels(
    fields: list[str], headings: list[list[str]], data: list[int], dates: int | None, titled: bool
) -> Header | None:
    at = headings.index(fields)
    for position, row in sorted(enumerate(headings), key=lambda item: abs(item[0] - at))[1:]:
        upper, lower = (fields, row) if position > at else (row, fields)
        # A merged cell spans the columns to its right. A column that has only one label, such as
        # the dates of a DataFrame after reset_index, belongs to no asset.
        paired = [i for i in data if lower[i] and key(lower[i]) not in DATES]
        spread = pd.Series([cell or None for cell in upper]).ffill().fillna("").tolist()
        names, owners = (spread, list(row)) if position > at else (list(fields), spread)
        pairs = [(owners[i], names[i]) for i in paired]
        if not pairs or not all(map(all, pairs)) or len(set(pairs)) < len(pairs):
            continue
        labelled = dates is not None and key(row[dates]) in TICKERS
        one_owner = len({row[i] for i in paired}) == 1 and (len(paired) > 1 or position > at)
        if repeated([name for _, name in pairs]) or labelled or one_owner or not titled:
            for i in set(range(len(names))).difference(paired):
                names[i], owners[i] = lower[i] or upper[i], ""
            return names, owners
    return None


def _unflattened(names: list[str], data: list[int], prices: set[str]) -> Header | None:
    """Split headers such as AAPL.Close and Close_AAPL, where an asset has several of them."""
    if any(key(names[i]) in prices for i in data):
        return None
    fields, owners, known = list(names), [""] * len(names), FIELDS | prices
    for i in data:
        bare = names[i].strip("()'\"")
        halves = [(bare[: joint.start()], bare[joint.end() :]) for joint in _JOINT.finditer(bare)]
        halves += [(right, left) for left, right in halves]
        found = [(owner, field) for owner, field in halves if owner and key(field) in known]
        owners[i], fields[i] = max(found, key=lambda pair: len(pair[1]), default=("", names[i]))
    counts = Counter(owner for owner in owners if owner and key(owner) not in FIELDS)
    return (fields, owners) if counts and max(counts.values()) > 1 else None
