"""Whether columns are assets or one asset's fields, and which of them hold prices."""

import re
from collections.abc import Sequence
from itertools import permutations

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import quotes
from olps_gym.markets.names import few
from olps_gym.markets.notes import Findings
from olps_gym.markets.reading import bar_columns
from olps_gym.markets.reading import vocabulary as words
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column, Table

PRICE = ""  # the key of the price among an asset's fields
_MOST_FIELDS = 16  # a table with more columns than this is not searched for unnamed bars
_VOLUME = re.compile(r"(?i)^volume[\W_]|[\W_]volume$")
_QUANTITY = re.compile(r"\D{0,4}\d[\d.,' ]*\D{0,8}")  # 12.5K, or 12.50 in an unknown currency


def are_fields(
    columns: Sequence[Column], name: str, options: ReadingOptions, partial: bool
) -> bool:
    """Whether the headers describe one asset. PX, LOW and OPEN are tickers too."""
    if options.price_column is not None:
        return True
    numeric = [c for c in columns if c.numeric and (c.key in words.FIELDS or not c.empty)]
    known = [column for column in numeric if column.key in words.FIELDS]
    keys, all_known = {column.key for column in known}, len(known) == len(numeric)
    has_price = not keys.isdisjoint(words.PRICES)
    wanted = {asset.casefold() for asset in options.assets or ()}
    listed = wanted & {column.name.casefold() for column in columns}
    # In a folder of bars, LOW is the name of a file and not of its column.
    plainly_bars = has_price and len(known) > 1 and (partial or listed != wanted)
    if listed and not (plainly_bars or (has_price and name.casefold() in wanted)):
        return False
    like_tickers = all(column.like_ticker for column in known)
    if has_price:
        sure = all_known or "close" in keys or not like_tickers
        if sure and (all_known or len(known) > 1):
            return True
    elif not options.holds_prices and keys.isdisjoint(words.RETURNS):
        return False  # returns have no bars, and "low" and "high" are usual names for portfolios
    elif len(numeric) < 2:
        return bool(known) and not like_tickers
    elif len(keys.intersection(words.RANGES)) >= 3:
        if all_known or not like_tickers:
            return True
    elif all_known:
        if not like_tickers:
            return True
    elif like_tickers or (
        keys.isdisjoint((*words.PREVIOUS_CLOSES, *words.FACTORS, *words.DIVIDENDS))
        and 2 * len(keys.difference(words.VOLUMES)) <= len(numeric)
    ):
        return False
    raise _ambiguous(numeric, "the columns may be assets, or the fields of one")


def of_asset(
    columns: Sequence[Column], options: ReadingOptions, findings: Findings
) -> dict[str, Column]:
    """Return one asset's price, and by their keys the columns that adjust it or are kept too."""
    found = _price_and_events(columns, options, findings)
    return found | bar_columns.find(found[PRICE], columns, options, findings)


def _price_and_events(
    columns: Sequence[Column], options: ReadingOptions, findings: Findings
) -> dict[str, Column]:
    chosen = (
        _best(columns, options)
        if options.price_column is None
        else _named(columns, options.price_column)
    )
    if not chosen.empty:
        findings.note(f"Column used: {chosen.title}.")
    others = [column for column in columns if column is not chosen and not column.empty]
    if chosen.key == "ret" and (delisting := [c for c in others if c.key == "dlret"]):
        if options.kind != "returns":
            raise InputError("CRSP's RET and DLRET are fractions: set kind='returns' (--kind)")
        return {PRICE: chosen, "dlret": delisting[0]}
    if not options.holds_prices or any(c.key in words.ADJUSTED for c in (chosen, *others)):
        return {PRICE: chosen}
    for column in others if options.price_column is None and options.adjust is not False else ():
        twin = column.key.rstrip("0123456789xy") == chosen.key
        hints = re.search("(?<!un)adj|split|dividend(?!yield)", column.key) and column.numeric
        if twin or (hints and column.key not in words.FIELDS):
            reason = f"{column.title} may be another price, or may adjust {chosen.title}"
            raise _ambiguous([chosen, column], reason, separate=False)
    events = words.EVENTS.difference(words.RETURNS if is_crsp(chosen) else ())
    return {PRICE: chosen} | {column.key: column for column in others if column.key in events}


def is_crsp(column: Column) -> bool:
    return column.key in ("prc", "dlyprc", "mthprc")


def without_row_labels(columns: list[Column], table: Table, dated: bool) -> list[Column]:
    """Drop the index that pandas or R saved, and refuse any other numbers without a header."""
    kept = []
    for column in columns:
        nameless = table.has_header and column.number > 0 and not column.name and column.numeric
        if nameless and column.empty:
            continue
        if nameless and not _labels_rows(column):
            row = int(column.text.notna().to_numpy().argmax())
            raise InputError(
                f"{table.place(row)} has {column.cell(row)!r} in column {column.number}, which "
                "has no header: name the column or, if it is the rest of a number with a comma, "
                "put such numbers in quotes"
            )
        in_index = not column.number and column.typed and column.key not in words.TICKERS
        counter = (column.key in words.ROW_NUMBERS or column.name == "#") and _counts(column)
        counter = counter and (column.numbers().min() < 2 or not column.like_ticker)
        if not (nameless or in_index or counter):
            kept.append(column)
        elif not dated:
            quotes.check_order(pd.Index(column.numbers()), column.title)
    return kept


def assets_among(columns: list[Column], table: Table, findings: Findings) -> list[Column]:
    """Return the columns of a wide table that hold assets, and name the others."""
    reasons = {column: _why_no_asset(column, table) for column in columns}
    for reason in dict.fromkeys(filter(None, reasons.values())):
        titles = [column.title for column in columns if reasons[column] == reason]
        findings.warn(f"Left out {few(titles)} ({reason}).")
    return [column for column in columns if not reasons[column]]


def warn_of_tickers(columns: list[Column], findings: Findings) -> None:
    """Name the columns among one asset's bars that may as well be other assets."""
    known = {*words.FIELDS, *words.TICKERS}
    others = [c for c in columns if c.like_ticker and c.key not in known and c.numeric]
    if names := [column.name for column in others if not column.empty]:
        findings.warn(f"Left out {few(names)} (no known field): assets lists separate assets.")


def refuse_unnamed_fields(columns: list[Column], values: Floats) -> None:
    """Refuse would-be assets that move as a high, a low and a close do, or as a volume does."""
    head = values[:1000]
    for position in np.flatnonzero(~(np.floor(head) < head).any(axis=0)):
        counts = head[np.isfinite(head[:, position]) & (head[:, position] > 0), position]
        varied = len(counts) >= 10 and len(np.unique(counts)) > 0.8 * len(counts)
        if varied and np.median(counts) > 500 and np.median(np.abs(np.diff(np.log(counts)))) > 0.12:
            raise _ambiguous(columns, f"{columns[position].title} looks like a volume, not a price")
    head = head[:, (head > 0).mean(axis=0) > 0.8]
    logs = np.log(head[((head > 0) & np.isfinite(head)).all(axis=1)]).T
    if len(columns) > _MOST_FIELDS or len(logs) < 3 or logs.shape[1] < 5 or np.ptp(logs[:, 0]) == 0:
        return
    # Assets at different levels also keep their order. In bars, the outer columns are close and
    # move together, while the one inside jumps about from row to row.
    for high, low in permutations(logs, 2):
        spread, ups, downs = high - low, np.diff(high), np.diff(low)
        together = ups @ downs > 0.25 * np.linalg.norm(ups) * np.linalg.norm(downs)
        if together and (spread >= 0).mean() >= 0.98 and 0 < np.median(spread) < 0.3:
            places = (logs - low) / np.maximum(spread, 1e-12)
            inside = places[((places >= 0) & (places <= 1)).mean(axis=1) >= 0.98]
            inside = inside[((inside > 0) & (inside < 1)).any(axis=1)]
            crossings = np.diff(inside[:, None] > inside).sum(axis=2).max(initial=0)
            jumps = (np.abs(np.diff(inside)).mean(axis=1) > 0.2).any()
            if jumps or crossings >= max(2, 0.25 * len(spread)):
                raise _ambiguous(columns, "this looks like the bars of one asset")


def _ambiguous(columns: Sequence[Column], reason: str, separate: bool = True) -> InputError:
    titles = [column.name or str(column.number) for column in columns]
    assets = ", or list separate assets with assets (--assets)" if separate else ""
    return InputError(
        f"{reason}: name the column that holds the price with price_column (--price-column)"
        f"{assets}. Choose from: {few(titles, _MOST_FIELDS)}"
    )


def _named(columns: Sequence[Column], name: str) -> Column:
    found = (
        [column for column in columns if column.name == name.strip()]
        or [column for column in columns if column.key and column.key == words.key(name)]
        or [column for column in columns if not column.name and str(column.number) == name]
    )
    if not found:
        raise _ambiguous(columns, f"there is no column {name!r}", separate=False)
    return _only(found)


def _only(found: list[Column]) -> Column:
    if len(found) > 1:
        raise InputError(
            f"more than one column is named {found[0].title}: head each with its asset's name"
        )
    return found[0]


def _best(columns: Sequence[Column], options: ReadingOptions) -> Column:
    keys = {column.key for column in columns}
    ranked = (
        *(() if options.holds_prices else words.RETURNS),
        *words.PRICES,
        *words.DOUBTFUL_CLOSES,
    )
    groups = [[column for column in columns if column.key == key] for key in ranked if key in keys]
    if not groups:
        numeric = [column for column in columns if column.numeric and not column.empty]
        if options.holds_prices and keys.intersection(words.RETURNS):
            raise InputError(
                "the table has a column of returns and none of prices: set kind to 'returns' or "
                "'percent' (--kind)"
            )
        if len(numeric) == 1 and numeric[0].key not in words.FIELDS:
            return numeric[0]
        raise _ambiguous(numeric or columns, "no column is named as a close", separate=False)
    # yfinance leaves an empty Adj Close beside a Close that is already adjusted.
    chosen = _only(next((group for group in groups if not group[0].empty), groups[0]))
    if is_crsp(chosen) and options.holds_prices:
        returns = "use its returns with kind='returns', or " * (not keys.isdisjoint(words.RETURNS))
        raise InputError(
            f"CRSP's {chosen.title} is not adjusted for splits or dividends: {returns}insist with "
            f"price_column={chosen.name!r}"
        )
    return chosen


def _why_no_asset(column: Column, table: Table) -> str:
    if column.empty:
        return "no values" if table.from_file else ""
    if column.key in words.VOLUMES or _VOLUME.search(column.name):
        return "a volume"
    if not column.numeric:
        quantities = sum(bool(_QUANTITY.fullmatch(cell)) for cell in column.sample)
        return "" if 2 * quantities > len(column.sample) else "text"
    if not column.number:
        return "part of the index"
    # DAY and VOL are tickers too, and nothing but its name is held against a column.
    if column.key in (*words.CALENDAR, "vol") and column.whole and not column.like_ticker:
        return "a volume" if column.key == "vol" else "part of the date"
    if (
        table.from_file
        and len(table.lines) >= 10
        and _counts(column)
        and column.numbers().min() < 2
    ):
        return "row numbers"
    return ""


def _labels_rows(column: Column) -> bool:
    steps = np.diff(values := column.numbers())
    counts_up = values[0] in (0, 1) and np.isin(steps, (0, 1)).all() and steps.any()
    return column.whole and (column.number == 1 or bool(counts_up))


def _counts(column: Column) -> bool:
    """Whether the values are consecutive whole numbers, in any order."""
    return column.whole and bool((np.diff(np.sort(column.numbers())) == 1).all())
