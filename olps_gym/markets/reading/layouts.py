"""From a table to quotes: wide, long, one asset's bars, or bars under a two-level header."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from olps_gym.arrays import Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets import quotes
from olps_gym.markets.dates import Stamps
from olps_gym.markets.names import choose, few
from olps_gym.markets.notes import Findings
from olps_gym.markets.reading import fields, numerals, tickers, timing, vocabulary, workbooks
from olps_gym.markets.reading.fields import PRICE
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column, Table

_CRSP_RETURNS = ("ret", "retx", "dlyret", "mthret")  # in which A to E mark a missing return


@dataclass(frozen=True)
class Panel:
    """A table's quotes, under `PRICE`, and those of each field that adjusts them or is kept."""

    fields: dict[str, pd.DataFrame]
    named_by: Literal["file", "header", "ticker"]
    held: int  # the assets in the table, chosen or not


def read(table: Table, options: ReadingOptions, findings: Findings, partial: bool) -> Panel | None:
    """Recognise the layout and return the chosen assets. A `partial` table may lack some or all."""

    def chosen(names: Sequence[str]) -> list[int]:
        if options.assets is None or (partial and len(names) == 1):
            return list(range(len(names)))
        held = {name.casefold() for name in names}
        return choose([a for a in options.assets if not partial or a.casefold() in held], names)

    times = timing.find(table, options, findings)
    times.refuse_rivals(namesakes_only=True)
    columns = [column for column in table.columns if column not in times.columns]
    if not (columns := fields.without_row_labels(columns, table, bool(times.columns))):
        raise InputError("found no column of prices")
    two_level = any(column.owner for column in columns)
    moments = times.when.local if isinstance(times.when, Stamps) else times.when
    if times.columns and not two_level and (ticker := tickers.find(columns, moments)):
        return _long(table, times, ticker, columns, chosen, options, findings)
    for column in () if times.columns else columns:
        if not column.numeric and not column.owner:
            quotes.check_order(pd.Index(column.sample), column.title)
    owned: list[tuple[str, list[Column]]]
    if two_level:
        owned = _by_owner(columns, findings)
    elif bars := fields.are_fields(columns, table.name, options, partial):
        owned = [(table.name, columns)]
        if options.price_column is None:
            fields.warn_of_tickers(columns, findings)
    else:
        columns = columns if options.assets else fields.assets_among(columns, table, findings)
        owned = [(column.name or f"A{i}", [column]) for i, column in enumerate(columns, 1)]
    if two_level or not bars:
        times.refuse_rivals()
    if not (held := len(owned)):
        raise InputError("found no column of prices")
    if not (owned := [owned[i] for i in chosen([name for name, _ in owned])]):
        return None
    quotes.check_size(len(table.lines), len(owned))
    if wide := not two_level and not bars:
        options.refuse("a wide table has only a price for each asset", "fields")
    names, found = [name for name, _ in owned], []
    for name, own in owned:
        try:
            found.append({PRICE: own[0]} if wide else fields.of_asset(own, options, findings))
        except InputError as error:
            raise InputError(f"{name}: {error}" if two_level else str(error)) from None
    prices, rows = [own[PRICE] for own in found], times.rows()
    decimal = _decimal(table, prices, options)
    values = np.empty((len(rows), len(names)), order="F")
    for i, column in enumerate(prices):
        values[:, i] = _values(table, column, rows, [names[i]], None, decimal, options)
    if wide and options.assets is None and options.holds_prices:
        fields.refuse_unnamed_fields(prices, values)
    advice = "Remove the wrong one"
    if not rows.is_unique and rows.nunique() < 0.75 * len(rows):
        advice = "If the rows are of several assets, add a column named ticker that says which"
    panel = {PRICE: quotes.ordered(pd.DataFrame(values, rows, names, copy=False), advice)}
    for key in [*dict.fromkeys(key for own in found for key in own)][1:]:
        events = {
            n: _events(own[key], decimal) for n, own in zip(names, found, strict=True) if key in own
        }
        panel[key] = pd.DataFrame(events, rows).groupby(level=0).max()
    return Panel(panel, "ticker" if two_level else "header" if wide else "file", held)


def _by_owner(columns: list[Column], findings: Findings) -> list[tuple[str, list[Column]]]:
    owned = defaultdict(list)
    for column in columns:
        owned[column.owner].append(column)
    strays = owned.pop("", [])
    for owner, own in list(owned.items()):
        if not any(column.numeric or column.key in vocabulary.FIELDS for column in own):
            strays += owned.pop(owner)
    if strays:
        findings.warn(f"Left out {few([column.title for column in strays])} (no asset's field).")
    return list(owned.items())


def _long(
    table: Table,
    times: timing.Timing,
    ticker: Column,
    columns: list[Column],
    chosen: Callable[[Sequence[str]], list[int]],
    options: ReadingOptions,
    findings: Findings,
) -> Panel | None:
    columns = [column for column in columns if column is not ticker]
    found = fields.of_asset(columns, options, findings)
    moments = times.when.local if isinstance(times.when, Stamps) else times.when
    owners, assets = tickers.read(ticker, moments, findings)
    if (held := len(assets)) > 1:
        findings.note(f"Assets are named by {ticker.title}.")
    price = found.pop(PRICE)
    if (owners < 0).any() and (orphans := (owners < 0) & price.text.notna().to_numpy()).any():
        raise InputError(
            f"{table.place(int(orphans.argmax()))} has a price but nothing in {ticker.title}. "
            "If the ticker is NA, read the table with keep_default_na=False, or pass its path"
        )
    if not (kept := chosen(assets)):
        return None
    owners, assets = pd.Index(kept).get_indexer(pd.Index(owners)), [assets[i] for i in kept]
    rows, decimal = times.rows(owners), _decimal(table, [price], options)
    records = {PRICE: _values(table, price, rows, assets, owners, decimal, options)}
    records |= {key: _events(column, decimal) for key, column in found.items()}
    codes, closes = pd.factorize(rows, sort=True)
    quotes.check_size(len(closes), len(assets))
    cells = np.where((codes >= 0) & (owners >= 0), codes * len(assets) + owners, -1)
    panel = {}
    for key, values in records.items():
        # This is DataFrame.pivot, at a tenth of its time and with equal duplicates allowed.
        given = np.flatnonzero((cells >= 0) & ~np.isnan(values))
        flat = np.full(len(closes) * len(assets), np.nan)
        flat[cells[given]] = values[given]
        panel[key] = pd.DataFrame(
            flat.reshape(len(closes), len(assets)), closes, assets, copy=False
        )
        if key == PRICE and len(lost := given[flat[cells[given]] != values[given]]):
            one, other = int(lost[0]), int(given[cells[given] == cells[lost[0]]][-1])
            labels = [
                c for c in (*columns, *times.rivals) if not c.numeric or c.key in vocabulary.TICKERS
            ]
            advice = "Remove the wrong one"
            if c := next((c for c in labels if c.cell(one) != c.cell(other)), None):
                advice = f"They differ in {c.title} ({c.cell(one)}, {c.cell(other)}): keep one"
            where = f"{assets[owners[one]]} {quotes.on(rows[one])}"
            raise quotes.conflict(where, values[one], values[other], advice)
    return Panel(panel, "ticker", held)


def _decimal(table: Table, prices: list[Column], options: ReadingOptions) -> str:
    written = [column for column in prices if not column.typed]
    if not written:
        options.refuse("the numbers are not text", "decimal")
    if options.decimal or (table.point_by_default and all(c.plain is not None for c in written)):
        return options.decimal or "."
    texts = [column.text for column in written]
    return numerals.decimal_mark(texts, table.point_by_default, options.holds_prices)


def _values(
    table: Table,
    column: Column,
    rows: pd.Index[Any],
    assets: list[str],
    owners: Any,
    decimal: str,
    options: ReadingOptions,
) -> Floats:
    """Convert a column of prices. In a long table, faults count only in rows with an owner."""

    def refuse(faults: Flags, reason: str) -> None:
        if (faults := faults if owners is None else faults & (owners >= 0)).any():
            row = int(faults.argmax())
            asset = assets[0 if owners is None else owners[row]]
            date = f" {quotes.on(rows[row])}" if isinstance(rows[row], pd.Timestamp) else ""
            raise InputError(f"{asset}{date} ({table.place(row)}) is {column.cell(row)!r}{reason}")

    values = column.numbers(decimal)
    if values is not column.plain and not column.typed:
        text = column.text
        if (unread := np.isnan(values) & text.notna().to_numpy()).any():
            codes = "|^[A-E]$" * (column.key in _CRSP_RETURNS)
            refuse(numerals.matches(text, "^="), f", {workbooks.UNCOMPUTED}")
            refuse(
                unread & ~numerals.matches(text, numerals.NO_VALUE + codes),
                f", which is not a number with decimal={decimal!r}: correct the cell, or empty it "
                "if there is no price",
            )
        signs = numerals.matches(text, "%")
        if options.kind == "returns":
            values = np.where(signs, values / 100, values)
        elif options.kind != "percent":
            refuse(signs, ": for returns in percent, set kind='percent' (--kind)")
    if rows.hasnans:
        refuse(rows.isna() & ~np.isnan(values), " but has no date: add one or remove the row")
    if fields.is_crsp(column) and options.price_column is not None and options.holds_prices:
        return np.where(values == 0, np.nan, np.abs(values))  # a minus marks a midpoint of quotes
    return values


def _events(column: Column, decimal: str) -> Floats:
    """Convert a column beside the price. A split may be written 2:1, and a volume 1.2M."""
    values = column.numbers(decimal)
    if column.plain is None and not column.typed and column.key in vocabulary.BARS["volume"]:
        parts = column.text.str.extract(r"^(?P<number>.*\d) ?(?P<unit>[KMB])$")
        units = parts["unit"].astype(object).map({"K": 1e3, "M": 1e6, "B": 1e9}).astype(float)
        return np.where(np.isnan(values), numerals.read(parts["number"], decimal) * units, values)
    if (
        column.plain is not None
        or column.typed
        or column.key not in (*vocabulary.FACTORS, *vocabulary.DIVIDENDS)
    ):
        return values
    ratio = column.text.str.extract(r"^(?P<new>[\d.,]+)\s*(?:[:/]|-?for-?)\s*(?P<old>[\d.,]+)$")
    with np.errstate(all="ignore"):
        ratios = numerals.read(ratio["new"], decimal) / numerals.read(ratio["old"], decimal)
    values = np.where(np.isnan(values), ratios, values)
    unread = np.isnan(values) & column.text.notna().to_numpy()
    return np.where(unread, np.inf, values)  # refused when it is applied
