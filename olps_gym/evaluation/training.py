"""What a learned agent was trained on, and whether a test reaches into those rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError
from olps_gym.evaluation.fingerprint import Fingerprint, Pairs
from olps_gym.markets import synthetic, timeline
from olps_gym.markets.bundled import catalogue
from olps_gym.markets.market import Market

_LANDMARKS = 64
_UNNAMED = ("market", *synthetic.NAMES)  # names that unrelated markets have in common


@dataclass(frozen=True)
class TrainingSpan:
    """The rows that training saw, those for validation included.

    Attributes:
        first, last: The ends of the first and last periods: dates, or row labels.
        landmarks: Hashes of a few whole rows.
        fingerprint: Each asset's returns, coarsely. Agents saved in format 1 may have none.
        others: The rows of any further markets in the same training.
    """

    name: str
    assets: tuple[str, ...]
    first: int | str
    last: int | str
    periods: int
    periods_per_year: float
    checksum: str
    landmarks: tuple[str, ...] = field(repr=False)
    fingerprint: Fingerprint | None = field(default=None, repr=False)
    others: tuple[TrainingSpan, ...] = ()

    @classmethod
    def of(cls, market: Market) -> TrainingSpan:
        first, last = (timeline.label(e) if market.dated else int(e) for e in market.dates[[0, -1]])
        spread = np.linspace(0, len(market) - 1, _LANDMARKS).round().astype(int)
        return cls(
            name=market.name,
            assets=market.assets,
            first=first,
            last=last,
            periods=len(market),
            periods_per_year=market.periods_per_year,
            checksum=market.checksum,
            landmarks=tuple(sorted(_landmarks(_distinctive(market.values, spread)))),
            fingerprint=Fingerprint.of(market.values),
        )


@dataclass(frozen=True)
class Training:
    """An agent's `trained_on`.

    Attributes:
        span: The rows that it learned from: `TrainingSpan.of(market)`.
        terms: The terms that it learned under, as keywords of `backtest`.
        note: A sentence on how the training went.
        fell_back: Whether it holds equal weights in place of what it learned.
        curve: Each checkpoint's step, and its yearly log growth above equal weights on the
            validation rows.
    """

    span: TrainingSpan
    terms: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    fell_back: bool = False
    curve: tuple[tuple[int, float], ...] = ()


def check_frequency(name: str, span: TrainingSpan, market: Market) -> None:
    """Refuse a market whose periods are of quite another length than those of training."""
    trained, given = span.periods_per_year, market.periods_per_year
    comparable = isinstance(span.last, str) == market.dated and len(market) >= 10
    if comparable and not 0.5 < given / trained < 2:
        raise InputError(
            f"{name} was trained on {trained:.0f} periods a year, but {market.name} has "
            f"{given:.0f}: resample it to match (--rebalance at the command line)"
        )


def has_seen(span: TrainingSpan, market: Market, start: int) -> bool:
    """Whether training saw the period at `start`, or a later one, in any of its markets."""
    return any(_has_seen(each, market, start) for each in (span, *span.others))


def _has_seen(span: TrainingSpan, market: Market, start: int) -> bool:
    both_dated = isinstance(span.last, str) and market.dated
    if both_dated and _is_earlier(span, market, start):
        return True
    pairs = [(span.assets.index(a), j) for j, a in enumerate(market.assets) if a in span.assets]
    tested = market.values[start:]
    if len(pairs) == len(span.assets):
        tested = tested[:, [column for _, column in pairs]]
    if not set(span.landmarks).isdisjoint(_landmarks(tested)):
        return True
    if span.fingerprint is None:
        return not both_dated and _may_have_seen(span, market, start, len(pairs))
    if not pairs and market.n_assets == len(span.assets):
        pairs = [(column, column) for column in range(market.n_assets)]
    return (
        _has_earlier_label(span, market, start, pairs)
        or (bool(pairs) and span.fingerprint.shares_an_end(market.values, start, pairs))
        or span.fingerprint.shares_a_run(market.values, start)
    )


def _is_earlier(span: TrainingSpan, market: Market, start: int) -> bool:
    """Whether the period begins before training ended, by their dates."""
    last = pd.Timestamp(span.last)
    by_day = span.periods_per_year < 400 and ":" not in f"{span.first}{span.last}"
    if by_day and not timeline.are_days(market.closes):
        last += pd.Timedelta(hours=23, minutes=59)  # that day's close may have been at any time
    times = last, market.closes[start], market.dates[start]
    readings: list[Sequence[Any]] = [times]
    if (times[0].tz is None) != (times[2].tz is None):
        # Times without a zone are local or UTC. Between the two, shared assets decide.
        in_utc = [time.tz_convert("UTC") if time.tz else time for time in times]
        readings = [[time.tz_localize(None) for time in each] for each in (times, in_utc)]
    # A long period may end after the training rows and still begin inside them.
    earlier = [end <= last or begin < last for last, begin, end in readings]
    can_tell = span.fingerprint is not None and not set(span.assets).isdisjoint(market.assets)
    return all(earlier) if can_tell else any(earlier)


def _has_earlier_label(span: TrainingSpan, market: Market, start: int, pairs: Pairs) -> bool:
    """Whether this is training's own undated table, at a row before the end of training."""
    first, last = span.first, span.last
    if isinstance(first, str) or isinstance(last, str) or market.dated:
        return False
    if market.closes[start] >= last:
        return False
    if market.dates[-1] < first:  # no row in common can tell, so go by the names
        own_names = any(
            not re.fullmatch(r"A\d+", name) for name in {*span.assets} & {*market.assets}
        )
        return own_names or (market.name == span.name and market.name not in synthetic.NAMES)
    step = (last - first) / max(span.periods - 1, 1) or 1
    offset, rest = divmod(market.dates[0] - first, step)
    if rest or (np.diff(market.closes) != step).any():  # rebalanced otherwise
        return market.name == span.name and market.name not in _UNNAMED
    assert span.fingerprint is not None
    return bool(pairs) and span.fingerprint.agrees(market.values, int(offset), pairs)


def _may_have_seen(span: TrainingSpan, market: Market, start: int, shared: int) -> bool:
    """Without a fingerprint or dates: whether nothing rules it out, where the names are alike."""
    known = (*catalogue(), *synthetic.NAMES)
    if market.name != span.name and (not shared or market.name in known):
        return False
    begin, end = (start, len(market)) if market.dated else market.closes[[start, -1]]
    if isinstance(span.first, str) or isinstance(span.last, str):
        overlap, length = end - begin, span.periods  # the test could lie anywhere in training
    elif begin >= span.last:
        return False
    else:
        overlap, length = min(end, span.last) - max(begin, span.first), span.last - span.first
    if market.name == span.name and market.name not in _UNNAMED and isinstance(span.last, int):
        return True
    # With all of training's assets, an overlap this long would have shown a landmark.
    return not (shared == len(span.assets) and overlap > length / max(len(span.landmarks) - 1, 1))


def _distinctive(relatives: Floats, rows: Ints) -> Floats:
    """Leave out the rows that may recur on a grid of ticks: those of a few, familiar values."""
    values, counts = np.unique(np.unique(relatives.round(9), axis=0), return_counts=True)
    chosen = np.sort(relatives[rows]).round(9)
    unique = (counts[np.searchsorted(values, chosen)] == 1).sum(axis=1)
    kept: Floats = chosen[(unique >= 3) | (np.count_nonzero(np.diff(chosen), axis=1) >= 10)]
    return kept


def _landmarks(relatives: Floats) -> set[str]:
    """Hash rows, whatever the order of their assets. Plain rows recur, so they are left."""
    return {
        hashlib.sha256(row.astype("<f8").tobytes()).hexdigest()[:16]
        for row in np.sort(relatives).round(9)
        if (row != row.round(3)).sum() >= 2
    }
