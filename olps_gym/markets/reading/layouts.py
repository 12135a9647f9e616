"""From a table to quotes: wide, long, one asset's bars, or bars under a two-level header."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import pandas as pd

from olps_gym.arrays import Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets.names import choose, few
from olps_gym.markets.reading import extras, fields, numerals, quotes, tickers, timing, vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions, check_size
from olps_gym.markets.reading.quotes import Quotes
from olps_gym.markets.reading.table import Column, Table, matches
from olps_gym.markets.reading.timing import Timing

_CRSP_RETURNS = ("ret", "retx", "dlyret", "mthret")


def read(table: Table, options: ReadingOptions, findings: Findings) -> Quotes:
    """Recognise the table's layout and return the quotes of the chosen assets."""
    times = timing.find(table, options, findings)
    columns = [column for column in table.columns if column not in times.columns]
    columns = extras.without_row_labels(columns, table, times.dated or bool(times.columns))
    if not columns:
        raise InputError("found no column of prices")
    if any(column.owner for column in columns):
        _refuse_rival_dates(times)
        chosen = _two_level(columns, options, findings)
    elif times.columns and (ticker := tickers.find(columns, times)):
        columns.remove(ticker)
        return _long(table, times, ticker, columns, options, findings)
    elif options.price_column is not None or (
        fields.are_fields(columns, options.holds_prices) and not _lists_columns(columns, options)
    ):
        if not times.columns:
            _refuse_undated_records(columns)
        chosen = [(table.name, fields.price_of(columns, options, findings))]
    else:
        _refuse_rival_dates(times)
        chosen = _wide(table, times, columns, options, findings)
    if options.assets is not None:
        chosen = [chosen[i] for i in choose(options.assets, [name for name, _ in chosen])]
    if not chosen:
        raise InputError("found no column of prices")
    names = [name for name, _ in chosen]
    check_size(len(table.lines), len(names))
    every_row = np.ones(len(table.lines), bool)
    values = _values(
        table, times, [column for _, column in chosen], lambda i, _: names[i], every_row, options
    )
    if options.assets is None and options.price_column is None and options.holds_prices:
        extras.refuse_volumes(values, names)
    return quotes.from_rows(values, times, names, findings)


def _lists_columns(columns: list[Column], options: ReadingOptions) -> bool:
    """Whether `assets` says that columns named like fields, such as LOW and OPEN, are assets."""
    names = {column.name.casefold() for column in columns}
    return options.assets is not None and all(name.casefold() in names for name in options.assets)


def _refuse_rival_dates(times: Timing) -> None:
    if times.rivals:
        raise InputError(
            f"column {times.rivals[0].number} holds other dates than the rest of its rows: "
            "keep one column of dates, or save each asset with its own dates in a file of its own"
        )


def _refuse_undated_records(columns: list[Column]) -> None:
    for column in columns:
        if not column.numeric and len(set(column.sample)) > 1:
            raise InputError(
                f"{column.title} holds text such as {column.sample[0]!r}, and no column holds "
                "dates: write dates as 2015-06-30, or remove the text"
            )


def _two_level(
    columns: list[Column], options: ReadingOptions, findings: Findings
) -> list[tuple[str, Column]]:
    owned = defaultdict(list)
    for column in columns:
        owned[column.owner].append(column)
    strays = owned.pop("", [])
    for owner, own in list(owned.items()):
        if not any(column.numeric or column.key in vocabulary.FIELDS for column in own):
            strays += owned.pop(owner)
    if strays:
        findings.warn(f"Left out {few([column.title for column in strays])} (no asset's field).")
    owners = list(owned)
    if options.assets is not None:
        owners = [owners[i] for i in choose(options.assets, owners)]
    chosen = []
    for owner in owners:
        try:
            chosen.append((owner, fields.price_of(owned[owner], options, findings)))
        except InputError as error:
            raise InputError(f"{owner}: {error}") from error
    return chosen


def _wide(
    table: Table, times: Timing, columns: list[Column], options: ReadingOptions, findings: Findings
) -> list[tuple[str, Column]]:
    if options.assets is None:
        check_size(1, len(columns))
        numeric = [column for column in columns if column.numeric]
        if options.holds_prices and 3 <= len(numeric) <= fields.MOST_FIELDS:
            decimal = options.decimal or numerals.decimal_mark(numeric, True, True)
            values = np.array([numerals.read(column, decimal).values for column in numeric]).T
            if fields.look_like_bars(values):
                reason = "this looks like the bars of one asset" + fields.SEPARATE
                raise fields.unknown_price(numeric, reason)
        columns = extras.assets_among(columns, table, bool(times.columns), findings)
    elif not times.columns:
        _refuse_undated_records(columns)
    return [(column.name or f"A{i}", column) for i, column in enumerate(columns, 1)]


def _long(
    table: Table,
    times: Timing,
    ticker: Column,
    columns: list[Column],
    options: ReadingOptions,
    findings: Findings,
) -> Quotes:
    price = fields.price_of(columns, options, findings)
    owners, assets = tickers.read(ticker, times, findings)
    if len(assets) > 1:
        findings.note(f"Assets are named by {ticker.title}.")
    nameless = owners < 0
    if options.assets is not None:
        chosen = choose(options.assets, assets)
        renumbered = np.full(len(assets) + 1, -1)
        renumbered[chosen] = np.arange(len(chosen))
        owners, assets = renumbered[owners], [assets[i] for i in chosen]
    values = _values(
        table, times, [price], lambda _, row: assets[owners[row]], owners >= 0, options
    )
    if (orphans := nameless & ~np.isnan(values[:, 0])).any():
        raise InputError(
            f"{table.place(int(orphans.argmax()))} has a price but nothing in {ticker.title}. "
            "If the ticker is NA, read the table with keep_default_na=False, or pass its path"
        )
    return quotes.from_records(values[:, 0], times, owners, assets, findings)


def _values(
    table: Table,
    times: Timing,
    columns: list[Column],
    asset_at: Callable[[int, int], str],
    wanted: Flags,
    options: ReadingOptions,
) -> Floats:
    """Convert the columns to a (rows, columns) array, refusing faults in the `wanted` rows."""

    def cell(position: int, faults: Flags) -> str:
        row = int(faults.argmax())
        date = f" {quotes.on(times.when[row])}" if times.dated and not undated[row] else ""
        return (
            f"{asset_at(position, row)}{date} ({table.place(row)}) "
            f"is {columns[position].cell(row)!r}"
        )

    if all(column.typed for column in columns):
        options.refuse("the numbers are not text", "decimal")
    decimal = options.decimal or numerals.decimal_mark(
        columns, table.point_by_default, options.holds_prices
    )
    undated = pd.isna(times.when)
    values = np.empty((len(table.lines), len(columns)), order="F")
    for position, column in enumerate(columns):
        numbers = numerals.read(column, decimal)
        values[:, position] = numbers.values
        if numbers.unreadable is not None:
            faults = numbers.unreadable & wanted
            if column.key in _CRSP_RETURNS:
                faults &= ~matches(column.text, "^[A-E]$")  # CRSP's codes for a missing return
            if faults.any():
                raise InputError(
                    f"{cell(position, faults)}, which is not a number with decimal={decimal!r}: "
                    "correct the cell, or empty it if there is no price"
                )
        if numbers.percent_signs is not None and (signs := numbers.percent_signs & wanted).any():
            if options.kind == "returns":
                values[signs, position] /= 100
            elif options.kind != "percent":
                raise InputError(
                    f"{cell(position, signs)}: for returns in percent, set kind='percent' (--kind)"
                )
        if (faults := undated & wanted & ~np.isnan(values[:, position])).any():
            raise InputError(f"{cell(position, faults)} but has no date: add one or remove the row")
    return values
