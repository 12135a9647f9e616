"""From the rows above the data to each column's name and, under two levels, its asset."""

import re
from collections import Counter

from olps_gym.errors import InputError
from olps_gym.markets.names import few, repeated
from olps_gym.markets.reading import cells, vocabulary
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.vocabulary import key

_UNIT = re.compile(rf"[(\[]?(?:in )?(?:{cells.CURRENCY}|%|shares|units?|index|points)[)\]]?")
_PRICES = frozenset((*vocabulary.ADJUSTED, *vocabulary.CLOSES))
_JOINT = re.compile(r"[\s._:|,/'\"()-]+")


def resolve(
    rows: list[list[str]],
    width: int,
    dates: int | None,
    options: ReadingOptions,
    titled: bool = True,
) -> tuple[list[str], list[str]]:
    """Return each column's name and owner, either of which may be empty.

    Args:
        rows: Titles, headers and units, from the top down.
        width: The number of columns.
        dates: The column of dates, if it is known.
        options: The reader's settings.
        titled: Whether some rows may be titles. A DataFrame's are all headers.
    """
    rows = [["" if re.match(r"Unnamed: \d", cell) else cell for cell in row] for row in rows]
    if dates is None and len(rows) > 1 and key(rows[-1][0]) in vocabulary.DATES:
        dates = 0
    data = [i for i in range(width) if i != dates and any(row[i] for row in rows)]
    # A title fills only the first cell, and a row of units says nothing about the columns.
    headings = [row for row in rows if any(row[i] for i in data if i or width == 1)]
    if titled:
        headings = [row for row in headings if not _is_units(row, data, dates)] or headings[:1]
    if not headings:
        return [""] * width, [""] * width
    fields = max(headings, key=lambda row: _share_of_fields(row, data, options))
    owners = [""] * width
    if _share_of_fields(fields, data, options) and (
        levels := _two_levels(fields, headings, data, dates, titled)
    ):
        names, owners = levels
    else:
        names = list(_naming_row(headings, data, options))
        names, owners = _unflattened(names, data, options) or (names, owners)
    if dates is not None:
        labels = [row[dates] for row in rows if key(row[dates]) in vocabulary.DATES]
        names[dates] = labels[-1] if labels else "" if any(owners) else names[dates]
        owners[dates] = ""
    return names, owners


def _is_units(row: list[str], data: list[int], dates: int | None) -> bool:
    if dates is not None and key(row[dates]) in (*vocabulary.DATES, *vocabulary.TICKERS):
        return False  # Date,USD,EUR names exchange rates
    return all(not key(row[i]) or _UNIT.fullmatch(row[i]) for i in data)


def _is_field(name: str, options: ReadingOptions) -> bool:
    chosen = options.price_column
    return key(name) in vocabulary.FIELDS or (chosen is not None and key(name) == key(chosen))


def _share_of_fields(row: list[str], data: list[int], options: ReadingOptions) -> float:
    """Score a row as the level of Open, Close and so on; 0 if it names no price."""
    names = [row[i] for i in data if row[i]]
    prices = _PRICES | {key(options.price_column or "close")}
    share = sum(_is_field(name, options) for name in names) / len(names)
    return share if share > 0.5 or any(key(n) in prices for n in names) else 0


def _filled_rightwards(row: list[str], data: list[int]) -> list[str]:
    """Repeat the text of each merged cell over the columns that it spans."""
    filled, last = list(row), ""
    for i in data:
        last = filled[i] = row[i] or last
    return filled


def _two_levels(
    fields: list[str], headings: list[list[str]], data: list[int], dates: int | None, titled: bool
) -> tuple[list[str], list[str]] | None:
    at = headings.index(fields)
    others = sorted(enumerate(headings), key=lambda item: abs(item[0] - at))[1:]
    for position, row in others:
        # The upper level may have merged cells. A column that has only one label, such as the
        # dates of a DataFrame after reset_index, belongs to no asset.
        upper, lower = (fields, row) if position > at else (row, fields)
        paired = [i for i in data if lower[i] and key(lower[i]) not in vocabulary.DATES]
        spread = _filled_rightwards(upper, paired)
        names, owners = (spread, list(row)) if position > at else (list(fields), spread)
        pairs = [(owners[i], names[i]) for i in paired]
        if not pairs or not all(all(pair) for pair in pairs) or len(set(pairs)) < len(pairs):
            continue
        several = bool(repeated([name for _, name in pairs]))
        labelled = dates is not None and key(row[dates]) in vocabulary.TICKERS
        one_owner = len({row[i] for i in paired}) == 1 and (len(paired) > 1 or position > at)
        if several or labelled or one_owner or not titled:
            for i in set(data).difference(paired):
                names[i], owners[i] = lower[i] or upper[i], ""
            return names, owners
    return None


def _naming_row(headings: list[list[str]], data: list[int], options: ReadingOptions) -> list[str]:
    def rank(row: list[str]) -> tuple[bool, bool, bool, int]:
        names = [row[i] for i in data if row[i]]
        full = len(names) * 2 > len(data)
        names_dates = any(key(name) in vocabulary.DATES[:3] for name in row)
        has_price = _share_of_fields(row, data, options) > 0
        return full, has_price, names_dates and not repeated(names), len(set(names))

    best = max(reversed(headings), key=rank)
    if len(headings) > 1 and (twice := repeated([best[i] for i in data if best[i]])):
        raise InputError(
            f"the header has {len(headings)} rows and repeats {few(twice)}: give each asset one "
            "name, and name the field that holds the price with price_column (--price-column)"
        )
    return best


def _unflattened(
    names: list[str], data: list[int], options: ReadingOptions
) -> tuple[list[str], list[str]] | None:
    """Split headers such as AAPL.Close and Close_AAPL, where an asset has several of them."""
    chosen = options.price_column
    if any(key(names[i]) in _PRICES or names[i] == chosen for i in data):
        return None
    fields, owners = list(names), [""] * len(names)
    for i in data:
        owners[i], fields[i] = _owner_and_field(names[i], options)
    counts = Counter(owner for owner in owners if owner and key(owner) not in vocabulary.FIELDS)
    return (fields, owners) if counts and max(counts.values()) > 1 else None


def _owner_and_field(name: str, options: ReadingOptions) -> tuple[str, str]:
    bare = name.strip("()'\"")
    splits = [(bare[: joint.start()], bare[joint.end() :]) for joint in _JOINT.finditer(bare)]
    either_way = [*splits, *((right, left) for left, right in splits)]
    known = [(owner, field) for owner, field in either_way if owner and _is_field(field, options)]
    return max(known, key=lambda pair: len(pair[1]), default=("", name))
