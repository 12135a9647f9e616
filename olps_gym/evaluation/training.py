"""What a learned agent was trained on, and whether a test reaches into those rows."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.bundled import catalogue
from olps_gym.markets.market import Market

_LANDMARKS = 64


@dataclass(frozen=True)
class TrainingSpan:
    """The rows that training saw, those for validation included.

    `first` and `last` are the ends of the first and last periods: dates, or row labels.
    `landmarks` recognise these rows where there are no dates to go by.
    """

    name: str
    assets: tuple[str, ...]
    first: int | str
    last: int | str
    periods: int
    periods_per_year: float
    checksum: str
    landmarks: tuple[str, ...]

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
            landmarks=tuple(sorted(_landmarks(market.values[spread]))),
        )


@dataclass(frozen=True)
class Training:
    """An agent's `trained_on`.

    Attributes:
        span: The rows that it learned from: `TrainingSpan.of(market)`.
        terms: The terms that it learned under, as keywords of `backtest`.
        note: A sentence on how the training went.
        fell_back: Whether it holds equal weights in place of what it learned.
    """

    span: TrainingSpan
    terms: Mapping[str, Any] = field(default_factory=dict)
    note: str = ""
    fell_back: bool = False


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
    """Whether training saw the period at `start`, or a later one."""
    if isinstance(span.last, str) and market.dated:
        # A long period may end after the training rows and still begin inside them.
        last = pd.Timestamp(span.last)
        return bool(market.dates[start] <= last or market.closes[start] < last)
    if not set(span.landmarks).isdisjoint(_landmarks(market.values[start:])):
        return True
    # The same bundled market, rebalanced otherwise, shares its row labels but not its rows.
    same = market.name == span.name and span.name in catalogue() and not market.dated
    return same and isinstance(span.last, int) and market.closes[start] < span.last


def _landmarks(relatives: Floats) -> set[str]:
    """Fingerprint rows, whatever the order of their assets. Plain rows recur, so they are left."""
    return {
        hashlib.sha256(row.astype("<f8").tobytes()).hexdigest()[:16]
        for row in np.sort(relatives).round(9)
        if (row != row.round(3)).sum() >= 2
    }
