"""The market: price relatives, and what is known at each close."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym import checks
from olps_gym.arrays import Codes, Floats, Ints, read_only
from olps_gym.errors import InputError
from olps_gym.markets import names, panel, timeline
from olps_gym.markets.panel import DEFAULT_MAX_GAP
from olps_gym.markets.reading.options import Options
from olps_gym.markets.status import TRADABLE

TRADING_DAYS = 252.0


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """T periods between T + 1 closes. Period t runs from close t to close t + 1.

    Build one with `load_market`, `from_prices` or `from_relatives`.

    Attributes:
        status: (T + 1, assets) codes of `olps_gym.markets.status`, each known at its close.
        closes: T + 1 labels: dates, or numbers for an undated market. The first is NaT where
            only the ends of the periods were given.
        assets: The assets' names.
        name: What tables call this market.
        notes: What the reader chose or noticed, a sentence each.
        undated_periods_per_year: The frequency to assume where there are no dates.
        optimum: For a synthetic market, (T, assets) actions whose projection is the best
            past-only policy without costs.
    """

    _values: Floats
    status: Codes
    closes: pd.Index[Any]
    assets: tuple[str, ...]
    name: str = "market"
    notes: tuple[str, ...] = ()
    undated_periods_per_year: float = TRADING_DAYS
    optimum: Floats | None = None

    def __post_init__(self) -> None:
        if len(self._values) == 0:
            raise InputError(f"{self.name} has too few rows: one period needs two prices")
        object.__setattr__(self, "_values", np.ascontiguousarray(self._values, dtype=np.float64))
        object.__setattr__(self, "status", read_only(np.ascontiguousarray(self.status)))

    @classmethod
    def from_prices(
        cls,
        prices: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        max_gap: int = DEFAULT_MAX_GAP,
    ) -> Market:
        """Make a market from closing prices: a row per date, a column per asset.

        The prices are copied, and read and checked as `load_market` does. NaN means no price.
        """
        from olps_gym.markets.reading import sources  # it builds on this module

        return sources.read_object(prices, name, Options(max_gap=max_gap))

    @classmethod
    def from_relatives(
        cls,
        relatives: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        periods_per_year: float = TRADING_DAYS,
        max_gap: int = DEFAULT_MAX_GAP,
    ) -> Market:
        """Make a market from price relatives (close over previous close), a row per period.

        The relatives are copied, and read and checked as `load_market` does. A DataFrame keeps
        its names and dates; `periods_per_year` is for a table without dates. NaN means that the
        period ended without a price, and 0 is a total loss that ends the asset.
        """
        from olps_gym.markets.reading import sources  # it builds on this module

        if checks.number("periods_per_year", periods_per_year) <= 0:
            raise InputError(f"periods_per_year must be above 0, not {periods_per_year}")
        market = sources.read_object(relatives, name, Options(kind="relatives", max_gap=max_gap))
        if not market.dated or len(market) == 1:
            return replace(market, undated_periods_per_year=float(periods_per_year))
        if periods_per_year != TRADING_DAYS:
            raise InputError("periods_per_year does not apply: the dates give the frequency")
        return market

    @property
    def values(self) -> Floats:
        """The relatives as a read-only (T, assets) array; 1 where an asset has no price."""
        return read_only(self._values)

    @property
    def relatives(self) -> pd.DataFrame:
        """The relatives, a row per period, labelled by the date it ends."""
        return pd.DataFrame(self.values, self.dates, list(self.assets), copy=False)

    @property
    def tradable(self) -> pd.DataFrame:
        """Whether each asset can be traded at the start of each period."""
        return pd.DataFrame(self.status[:-1] == TRADABLE, self.dates, list(self.assets))

    @property
    def dates(self) -> pd.Index[Any]:
        """The end of each period."""
        return self.closes[1:]

    @property
    def dated(self) -> bool:
        return isinstance(self.closes, pd.DatetimeIndex)

    @property
    def n_assets(self) -> int:
        return len(self.assets)

    @property
    def period_years(self) -> Floats:
        """The length of each period in years."""
        return timeline.period_years(self.closes, self.undated_periods_per_year)

    @property
    def periods_per_year(self) -> float:
        """The real frequency: periods over the years that they span."""
        if not self.dated:
            return self.undated_periods_per_year
        return len(self) / float(self.period_years.sum())

    @property
    def checksum(self) -> str:
        """SHA-256 of the relatives, statuses, closes and assets' names."""
        digest = hashlib.sha256(self._values.astype("<f8").tobytes())
        digest.update(self.status.tobytes())
        digest.update("\0".join([*self.assets, *map(timeline.label, self.closes)]).encode())
        return digest.hexdigest()

    def position(self, start: object) -> int:
        """Return the row of a position (negative counts from the end) or of a date.

        A date means the first period that ends on or after it.
        """
        if isinstance(start, bool):
            raise InputError(f"start must be a row number or a date, not {start!r}")
        if isinstance(start, Integral):
            row = int(start) + (len(self) if int(start) < 0 else 0)
        else:
            row = self._rows_between(start, None).start
        if not 0 <= row < len(self):
            raise InputError(f"start {start!r} is outside {self}")
        return row

    def resample(self, every: int | str, offset: int = 0) -> Market:
        """Keep fewer closes.

        Args:
            every: A pandas frequency such as "W-FRI" or "ME", for the last close of each calendar
                period, or a number k, for every k-th close counted back from the last.
            offset: With a number, how many of the last closes to leave out first.
        """
        if isinstance(every, str):
            if offset != 0:
                raise InputError(f"offset goes with a number of closes, not with {every!r}")
            if not self.dated:
                raise InputError(
                    f"{self.name} has no dates, so {every!r} means nothing: "
                    "give a number of closes, such as 5"
                )
            kept = timeline.last_closes(self.closes, every)
            return self._at_closes(kept, len(self) / max(len(kept) - 1, 1), every)
        step = checks.whole("the number of closes between trades", every, 1)
        last = len(self) - checks.whole("offset", offset)
        return self._at_closes(np.arange(last % step, last + 1, step), step, every)

    @contextmanager
    def _altered(self, first: int, values: Floats) -> Iterator[None]:
        """Swap rows in place for a while, so that `audit` reaches whoever holds this market."""
        original = self._values[first:].copy()
        try:
            self._values[first:] = values
            yield
        finally:
            self._values[first:] = original

    def _at_closes(self, kept: Ints, step: float, every: int | str) -> Market:
        if len(kept) < 2:
            raise InputError(f"{self} has too few rows to rebalance every {every!r}")
        if len(kept) == len(self.closes):
            return self
        return replace(
            self,
            _values=panel.compounded(self._values, self.status, kept),
            status=self.status[kept],
            closes=self.closes[kept],
            undated_periods_per_year=self.undated_periods_per_year / step,
            optimum=None,
        )

    def _with_assets(self, wanted: Sequence[str]) -> Market:
        """Keep some assets, without the closes at which none of them has a price."""
        chosen = names.choose(wanted, self.assets)
        market = replace(
            self,
            _values=self._values[:, chosen],
            status=self.status[:, chosen],
            assets=tuple(self.assets[i] for i in chosen),
            optimum=None,
        )
        quoted = (market.status == TRADABLE).any(axis=1)
        quoted[1:] |= (market.values != 1).any(axis=1)
        if quoted.sum() < 2:
            raise InputError(f"too few rows: {names.few(market.assets)} have under two prices")
        return market._at_closes(np.flatnonzero(quoted), 1, 1)

    def _rows_between(self, first: Any, last: Any) -> range:
        if not self.dated:
            given = last if first is None else first
            raise InputError(f"{self.name} has no dates: give a row number, not {given!r}")
        return timeline.rows_between(self.dates, first, last)

    def __getitem__(self, rows: slice) -> Market:
        """Slice by position, as a list does, or by date, with both ends included."""
        if not isinstance(rows, slice) or rows.step is not None:
            raise InputError(
                f"slice a market as market[:2000] or market['2010':'2015'], not with {rows!r}; "
                "resample() thins it out"
            )
        if all(end is None or isinstance(end, Integral) for end in (rows.start, rows.stop)):
            kept = range(len(self))[rows]
        else:
            kept = self._rows_between(rows.start, rows.stop)
        if not kept:
            raise InputError(f"too few rows: {rows.start!r} to {rows.stop!r} keeps none of {self}")
        periods, closes = slice(kept.start, kept.stop), slice(kept.start, kept.stop + 1)
        return replace(
            self,
            _values=self._values[periods],
            status=self.status[closes],
            closes=self.closes[closes],
            optimum=None if self.optimum is None else self.optimum[periods],
        )

    def __len__(self) -> int:
        return len(self._values)

    def __deepcopy__(self, memo: dict[int, Any]) -> Market:
        return self  # immutable, and environments copy their arguments

    def __repr__(self) -> str:
        first, last = timeline.label(self.dates[0]), timeline.label(self.dates[-1])
        return f"{self.name} ({len(self)} periods, {first} to {last}, {self.n_assets} assets)"
