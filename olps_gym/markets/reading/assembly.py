"""From checked quotes to a market."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Codes, Flags, Floats
from olps_gym.errors import InputError
from olps_gym.markets import panel, splits
from olps_gym.markets.market import TRADING_DAYS, Market
from olps_gym.markets.names import few
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.quotes import Quotes
from olps_gym.markets.status import ABSENT, TRADABLE

_YEAR = pd.Timedelta(days=365.25)


def market_of(quotes: Quotes, name: str, options: ReadingOptions, findings: Findings) -> Market:
    """Drop the holidays, follow each asset's status, and issue the warnings."""
    missing = np.isnan(quotes.values)
    holidays = np.asarray(missing.all(axis=1))
    open_rows = np.flatnonzero(~holidays)
    if len(open_rows) < 1 + options.holds_prices:
        raise InputError(f"{name} has too few rows: one period needs two prices or one return")
    if empty := [quotes.assets[i] for i in np.flatnonzero(missing.all(axis=0))]:
        findings.warn(f"There are no values for {few(empty)}, which can never be traded.")
    # An empty first row, as pct_change leaves, dates the close before the first return.
    before = None if options.holds_prices or not holidays[0] else quotes.rows[open_rows[0] - 1]
    if dropped := int(holidays.sum()) - (before is not None):
        findings.note(f"Dropped {dropped} {'row' if dropped == 1 else 'rows'} without any price.")
    if holidays.any():
        quotes = Quotes(quotes.values[open_rows], quotes.rows[open_rows], quotes.assets)
        missing = missing[open_rows]

    closes = quotes.rows
    weekend = None
    if isinstance(closes, pd.DatetimeIndex):
        weekend = np.asarray(closes.day_of_week > 4)
        weekend = weekend if options.holds_prices else np.insert(weekend, 0, False)
    if options.holds_prices:
        relatives, status = panel.from_prices(quotes.values, options.max_gap, weekend)
        _check_prices(quotes, relatives, status, options.max_gap, findings)
    else:
        relatives, status = panel.from_relatives(quotes.values, options.max_gap, weekend)
        _check_returns(quotes, missing, bool((np.diff(open_rows) > 1).any()), findings)
        if quotes.dated:
            closes = closes.insert(0, pd.NaT if before is None else before)
    if not quotes.dated:
        closes = pd.RangeIndex(len(status))
    market = Market(
        relatives, status, closes, quotes.assets, name, tuple(findings.notes), _frequency(closes)
    )
    # `describe` lists the splits itself, so they are no note.
    found = splits.sentence(market) if options.holds_prices else None
    findings.warnings += [found] if found else []
    findings.issue(name)
    return replace(market, warnings=tuple(findings.warnings))


def _frequency(closes: pd.Index[Any]) -> float:
    """Return the periods a year to assume for a lone period whose start is unknown."""
    if len(closes) > 2 and closes[0] is pd.NaT:
        return float((len(closes) - 2) * (_YEAR / (closes[-1] - closes[1])))
    return TRADING_DAYS


def _places(quotes: Quotes, cells: Flags, first_row: int = 0) -> str:
    """Name each asset's first marked cell."""
    assets = np.flatnonzero(cells.any(axis=0))
    return few([quotes.place(int(cells[:, i].argmax()) + first_row, int(i)) for i in assets], 3)


def _check_prices(
    quotes: Quotes, relatives: Floats, status: Codes, max_gap: int | None, findings: Findings
) -> None:
    if np.isinf(relatives).any():
        raise InputError(f"the move of {_places(quotes, np.isinf(relatives), 1)} is too large")
    if not status.any():
        return
    if not (status[:-1] == TRADABLE).any():
        raise InputError("too few prices: no asset has one above zero before the last row")
    was_listed = np.logical_or.accumulate(status == TRADABLE, axis=0)
    back = (status[1:] == TRADABLE) & (status[:-1] == ABSENT) & was_listed[:-1]
    if not back.any():
        return
    wiped_out = np.logical_or.accumulate(relatives == 0, axis=0)
    if (back & wiped_out).any():
        findings.warn(
            f"A price of zero was booked as a total loss, yet prices resume for "
            f"{_places(quotes, back & wiped_out, 1)}. If zero means no price, empty those cells."
        )
    if (back & ~wiped_out).any():
        findings.warn(
            f"Prices resume after more than max_gap={max_gap} missing closes for "
            f"{_places(quotes, back & ~wiped_out, 1)}. Holdings were sold at the last price, so "
            "the move across the gap is not counted; a larger max_gap holds them through it."
        )


def _check_returns(quotes: Quotes, missing: Flags, holidays: bool, findings: Findings) -> None:
    resumed = missing[:-1] & ~missing[1:] & np.logical_or.accumulate(~missing, axis=0)[:-1]
    if resumed.any() or holidays:
        which = f"for {_places(quotes, resumed, 1)}" if resumed.any() else "after an empty row"
        findings.warn(
            f"Returns resume {which}. A move during a gap counts only if the next return includes "
            "it, and those of pct_change do not: use the prices if you have them."
        )
    wiped_out = np.logical_or.accumulate(quotes.values == 0, axis=0)[:-1]
    if (later := wiped_out & (quotes.values[1:] > 0) & (quotes.values[1:] != 1)).any():
        findings.warn(f"Returns after a total loss were ignored for {_places(quotes, later, 1)}.")
