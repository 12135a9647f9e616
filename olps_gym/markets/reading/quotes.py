"""A number for each date and asset, in order of time, before any check on the numbers."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.names import few, repeated
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import check_size
from olps_gym.markets.reading.timing import Timing


@dataclass(frozen=True)
class Quotes:
    """Prices, returns or relatives.

    Attributes:
        values: (rows, assets), NaN where there is none.
        rows: Increasing dates, or numbers for an undated table.
        assets: The assets' names.
        offsets: The offsets from UTC that the table's times came with, in minutes.
    """

    values: Floats
    rows: pd.Index[Any]
    assets: tuple[str, ...]
    offsets: frozenset[int] = frozenset()

    @property
    def dated(self) -> bool:
        return isinstance(self.rows, pd.DatetimeIndex)

    @property
    def intraday(self) -> bool:
        return isinstance(self.rows, pd.DatetimeIndex) and not self.rows.is_normalized

    def place(self, row: int, asset: int) -> str:
        """Name a cell for a message."""
        return f"{self.assets[asset]} {on(self.rows[row])}"

    def only(self, assets: list[int]) -> Quotes:
        names = tuple(self.assets[i] for i in assets)
        return replace(self, values=self.values[:, assets], assets=names)


def on(moment: object) -> str:
    if isinstance(moment, np.datetime64 | pd.Timestamp):
        return f"on {timeline.label(pd.Timestamp(moment))}"
    return f"in row {moment:.0f}"


def from_rows(values: Floats, timing: Timing, assets: list[str], findings: Findings) -> Quotes:
    """Sort a wide table's rows, and merge those that share a date."""
    if twice := repeated(assets):
        raise InputError(f"more than one column is named {few(twice)}: rename or remove one")
    present = ~pd.isna(timing.when)
    rows, codes = _distinct_rows(timing, present, None, findings)
    if not present.all():
        values = values[present]
    if len(rows) < len(codes):
        cells = codes[:, None] * len(assets) + np.arange(len(assets))
        quotes = _scattered(values.ravel(), cells.ravel(), rows, assets)
    else:
        in_order = (np.diff(codes) > 0).all()
        quotes = Quotes(values if in_order else values[np.argsort(codes)], rows, tuple(assets))
    return replace(quotes, offsets=_offsets(timing))


def from_records(
    values: Floats, timing: Timing, owners: Ints, assets: list[str], findings: Findings
) -> Quotes:
    """Pivot a long table. `owners` holds each row's asset, or -1 for a row to leave out."""
    present = ~pd.isna(timing.when) & (owners >= 0)
    rows, codes = _distinct_rows(timing, present, owners[present], findings)
    check_size(len(rows), len(assets))
    quotes = _scattered(values[present], codes * len(assets) + owners[present], rows, assets)
    return replace(quotes, offsets=_offsets(timing))


def joined(parts: dict[str, Quotes]) -> Quotes:
    """Join the quotes of several files by date."""
    first_name, first = next(iter(parts.items()))
    for name, part in parts.items():
        if not part.dated:
            raise InputError(f"{name} has no dates, so it cannot be joined with other files")
        if part.intraday != first.intraday:
            raise InputError(
                f"one of {first_name} and {name} has several prices a day and the other has one: "
                "give them the same frequency"
            )
        if part.intraday and part.offsets and first.offsets and not part.offsets & first.offsets:
            raise InputError(
                f"{first_name} and {name} have times in different zones: convert both to one"
            )
    assets = [asset for part in parts.values() for asset in part.assets]
    if twice := repeated(assets):
        raise InputError(f"more than one file holds {few(twice)}: rename or remove one")
    rows = pd.DatetimeIndex(np.unique(np.concatenate([part.rows for part in parts.values()])))
    check_size(len(rows), len(assets))
    values = np.full((len(rows), len(assets)), np.nan, order="F")
    start = 0
    for part in parts.values():
        values[rows.get_indexer(part.rows), start : start + len(part.assets)] = part.values
        start += len(part.assets)
    return Quotes(values, rows, tuple(assets))


def _offsets(timing: Timing) -> frozenset[int]:
    if timing.offsets is None:
        return frozenset()
    return frozenset(pd.unique(timing.offsets.astype(np.int64)).tolist())


def _distinct_rows(
    timing: Timing, present: np.ndarray, owners: Ints | None, findings: Findings
) -> tuple[pd.Index[Any], Ints]:
    """Return the sorted dates, and the position among them of each row that is `present`."""
    when: np.ndarray = timing.when[present]
    if not timing.dated:
        codes, steps = pd.factorize(when, sort=True)
        return pd.Index(steps.astype(np.int64)), codes.astype(np.int64)
    days = when.astype("M8[D]").astype(when.dtype)
    if (days != when).any():
        if _count(days, owners) == _count(when, owners):
            when = days  # one price a day: closing times differ between markets and on half days
        elif timing.offsets is not None:
            utc = when - timing.offsets[present]
            if not (pd.factorize(when, sort=True)[0] == pd.factorize(utc, sort=True)[0]).all():
                findings.note("Times are in UTC, because the local ones repeat or overlap.")
                when = utc
    codes, moments = pd.factorize(when, sort=True)
    return pd.DatetimeIndex(moments), codes.astype(np.int64)


def _count(when: np.ndarray, owners: Ints | None) -> int:
    """Count the distinct pairs of a time and an asset."""
    codes, moments = pd.factorize(when)
    return len(moments if owners is None else pd.unique(codes + owners * len(moments)))


def _scattered(values: Floats, cells: Ints, rows: pd.Index[Any], assets: list[str]) -> Quotes:
    quoted = ~np.isnan(values)
    values, cells = values[quoted], cells[quoted]
    panel = np.full(len(rows) * len(assets), np.nan)
    panel[cells] = values
    quotes = Quotes(panel.reshape(len(rows), len(assets)), rows, tuple(assets))
    if (overwritten := panel[cells] != values).any():
        first = int(overwritten.argmax())
        raise InputError(
            f"conflicting duplicate rows: {quotes.place(*divmod(int(cells[first]), len(assets)))} "
            f"is both {values[first]:.15g} and {panel[cells[first]]:.15g}. Remove the wrong one"
        )
    return quotes
