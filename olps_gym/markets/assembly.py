"""From checked quotes to a market's relatives, statuses and closes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Codes, Floats
from olps_gym.errors import InputError
from olps_gym.markets import bars, panel, plausibility
from olps_gym.markets.names import few
from olps_gym.markets.notes import Findings
from olps_gym.markets.quotes import by_month, places
from olps_gym.markets.status import ABSENT, TRADABLE


def assemble(
    quotes: pd.DataFrame, kind: str | None, max_gap: int | None, findings: Findings
) -> tuple[Floats, Codes, pd.Index[Any]]:
    """Drop the holidays and follow each asset's status. Any kind but prices comes as relatives."""
    if max_gap is not None:
        checks.whole("max_gap", max_gap)
    if len(monthly := by_month(quotes)) < len(quotes):
        findings.note("The assets end their months on different days, so the latest was used.")
    quotes, are_prices = monthly, kind in (None, "prices")
    missing = np.isnan(quotes.to_numpy())
    open_rows = np.flatnonzero(~missing.all(axis=1))
    if len(open_rows) < 1 + are_prices:
        raise InputError("too few rows: one period needs two prices or one return")
    if empty := list(quotes.columns[missing.all(axis=0)]):
        findings.warn(f"There are no values for {few(empty)}, which can never be traded.")
    # An empty first row, as pct_change leaves, dates the close before the first return.
    before = pd.NaT if are_prices or open_rows[0] == 0 else quotes.index[open_rows[0] - 1]
    if dropped := len(quotes) - len(open_rows) - (before is not pd.NaT):
        findings.note(f"Dropped {dropped} {'row' if dropped == 1 else 'rows'} without any price.")
    if len(open_rows) < len(quotes):
        quotes = quotes.iloc[open_rows]
    closes: pd.Index[Any] = pd.RangeIndex(len(quotes) + (not are_prices))
    weekend = None
    if isinstance(quotes.index, pd.DatetimeIndex):
        closes = (quotes.index if are_prices else quotes.index.insert(0, before)).rename(None)
        weekend = np.asarray(pd.DatetimeIndex(closes).day_of_week > 4)
    if not are_prices:
        _check_returns(quotes, bool((np.diff(open_rows) > 1).any()), findings)
        return *panel.from_relatives(quotes.to_numpy(), max_gap, weekend), closes
    relatives, status = panel.from_prices(quotes.to_numpy(), max_gap, weekend)
    if np.isinf(relatives).any():
        raise InputError(f"the move of {places(quotes, np.isinf(relatives))} is too large")
    if kind is None:
        plausibility.refuse_other_units(quotes, relatives)
    if status.any():
        _check_exits(quotes, relatives, status, max_gap, findings)
    return relatives, status, closes


def field_arrays(
    quotes: pd.DataFrame,
    kind: str | None,
    fields: Mapping[str, pd.DataFrame],
    relatives: Floats,
    status: Codes,
    findings: Findings,
) -> dict[str, Any]:
    """Return the arrays of `Market` for the closes and for the other fields of the same table."""
    monthly = by_month(quotes)
    priced = ~np.isnan(monthly.to_numpy()).all(axis=1)

    def at_closes(frame: pd.DataFrame) -> Floats:
        if frame is not quotes:
            frame = frame.reindex_like(quotes)
        if len(monthly) < len(quotes):
            frame = frame.groupby(monthly.index[monthly.index.searchsorted(quotes.index)]).last()
        rows = frame.to_numpy(np.float64)[slice(None) if priced.all() else priced]
        if len(rows) == len(status):  # no copy, for the sake of large files
            return rows
        return np.pad(rows, ((len(status) - len(rows), 0), (0, 0)), constant_values=np.nan)

    aligned = {name: at_closes(frame) for name, frame in fields.items()}
    quoted = {name: aligned.pop(name) for name in bars.BAR_FIELDS if name in aligned}
    arrays: dict[str, Any] = {}
    if kind in (None, "prices"):
        raw, prices = quoted.get("close"), at_closes(quotes)
        quoted["close"] = prices if raw is None else np.where(np.isnan(raw), prices, raw)
        found, faults = bars.adjusted(quoted, relatives, status)
        arrays |= found
        for fault, cells in faults.items():
            findings.note(f"Counted as missing: {fault}, for {places(monthly[priced], cells)}.")
    if aligned:
        arrays["indicators"] = np.stack(list(aligned.values()), axis=-1)
        arrays["indicator_names"] = tuple(aligned)
    return arrays


def _check_exits(
    prices: pd.DataFrame, relatives: Floats, status: Codes, max_gap: int | None, findings: Findings
) -> None:
    if not (status[:-1] == TRADABLE).any():
        raise InputError("too few prices: no asset has one above zero before the last row")
    was_listed = np.logical_or.accumulate(status == TRADABLE, axis=0)
    back = (status[1:] == TRADABLE) & (status[:-1] == ABSENT) & was_listed[:-1]
    wiped_out = np.logical_or.accumulate(relatives == 0, axis=0)
    if wiped_out.any():
        resumed = back & wiped_out
        yet = f", yet prices resume for {places(prices, resumed)}" if resumed.any() else ""
        # `describe` lists the total losses itself, so they are no note.
        findings.warnings.append(
            f"The price of zero of {places(prices, relatives == 0)} was booked as a total "
            f"loss{yet}. If zero means no price, empty those cells."
        )
    if (back & ~wiped_out).any():
        findings.warn(
            f"Prices resume after more than max_gap={max_gap} missing closes for "
            f"{places(prices, back & ~wiped_out)}. Holdings were sold at the last price, so "
            "the move across the gap is not counted; without max_gap they are held through it."
        )


def _check_returns(relatives: pd.DataFrame, holidays: bool, findings: Findings) -> None:
    values = relatives.to_numpy()
    if not holidays and (values > 0).all():
        return
    missing = np.isnan(values)
    resumed = missing[:-1] & ~missing[1:] & np.logical_or.accumulate(~missing, axis=0)[:-1]
    if resumed.any() or holidays:
        which = f"for {places(relatives, resumed)}" if resumed.any() else "after an empty row"
        findings.warn(
            f"Returns resume {which}. A move during a gap counts only if the next return includes "
            "it, and those of pct_change do not: use the prices if you have them."
        )
    wiped_out = np.logical_or.accumulate(values == 0, axis=0)[:-1]
    if (later := wiped_out & (values[1:] > 0) & (values[1:] != 1)).any():
        findings.warn(f"Returns after a total loss were ignored for {places(relatives, later)}.")
