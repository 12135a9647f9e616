"""Which closes a resampled market keeps, and what a holder earns between them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Codes, Floats, Ints
from olps_gym.errors import InputError
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

_LONGEST_HOLIDAY = pd.Timedelta(days=4)


def period_ends(closes: pd.Index[Any], every: int | str, offset: int) -> Ints:
    """Return the position of every k-th close, or of the last in each calendar period."""
    if not isinstance(every, str):
        count = checks.whole("the number of closes between trades", every, 1)
        last = len(closes) - 1 - checks.whole("offset", offset)
        return np.arange(last % count, last + 1, count)
    if offset != 0:
        raise InputError(f"offset goes with a number of closes, not with {every!r}")
    if not isinstance(closes, pd.DatetimeIndex):
        raise InputError(
            f"the market has no dates, so {every!r} means nothing: give a number of closes, such "
            "as 5"
        )
    try:
        frequency = pd.tseries.frequencies.to_offset(every)
    except ValueError as error:
        raise InputError(
            f"unknown frequency {every!r}: use W-FRI for weeks, ME for months, QE for "
            "quarters, or a number of closes"
        ) from error
    if frequency.n < 1:
        raise InputError(f"frequency {every!r} must be a positive length of time")
    positions = pd.Series(np.arange(len(closes)), closes)[closes.notna()]
    ends = positions.resample(frequency).last().dropna().to_numpy(dtype=np.int64)
    # An unknown first close is kept too, or monthly returns would lose their first month.
    return np.insert(ends, 0, 0) if closes.hasnans else ends


def best_quoted(status: Codes, ends: Ints, closes: pd.Index[Any]) -> Ints:
    """Return the last close with the fewest frozen assets near each end, and the last end.

    Weekends and holidays move a close. One asset's halt does not, or it would move everyone's.
    """
    if not isinstance(closes, pd.DatetimeIndex):
        return ends
    gaps, listed = status[: ends[-1] + 1] == FROZEN, status[: ends[-1] + 1] != ABSENT
    regular = gaps.sum(axis=0) >= 0.1 * listed.sum(axis=0)
    regular &= (gaps[1:] & ~gaps[:-1]).sum(axis=0) > 2
    others = gaps[:, ~regular].sum(axis=1)
    frozen = gaps[:, regular].sum(axis=1) + others * (others >= 0.2 * listed.sum(axis=1))
    period_end = closes[ends[np.searchsorted(ends, np.arange(len(gaps)))]]
    frozen[period_end - closes[: len(gaps)] > _LONGEST_HOLIDAY] = gaps.shape[1] + 1
    starts = np.insert(ends[:-1] + 1, 0, 0)
    fewest = np.repeat(np.minimum.reduceat(frozen, starts), ends - starts + 1)
    best = np.maximum.reduceat(np.where(frozen == fewest, np.arange(len(frozen)), 0), starts)
    return np.union1d(best, ends[-1:])


def compounded(relatives: Floats, status: Codes, kept: Ints) -> Floats:
    """Return what a holder earns from each kept close to the next.

    Once an asset is absent the holding is gone, so what it does after listing again, before the
    next kept close, is not earned.
    """
    relatives = relatives[kept[0] : kept[-1]]
    starts = kept[:-1] - kept[0]
    absent = status[kept[0] : kept[-1]] == ABSENT
    if absent.any():
        rows = np.arange(len(absent))[:, None]
        last_absent = np.maximum.accumulate(np.where(absent, rows, -1), axis=0)
        relatives = np.where(last_absent >= np.repeat(starts, np.diff(kept))[:, None], 1, relatives)
    return np.multiply.reduceat(relatives, starts, axis=0)


def shut_out(before: Codes, ends: Ints, after: Codes) -> Ints:
    """Return the assets that have a price in far more periods than they can now be traded in."""
    priced = np.logical_or.reduceat(before == TRADABLE, ends[:-1]).sum(axis=0)
    return np.flatnonzero(priced > 2 * (after == TRADABLE).sum(axis=0) + 4)
