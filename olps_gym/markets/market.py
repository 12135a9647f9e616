"""The market: price relatives, and what is known at each close."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym import checks
from olps_gym.arrays import Codes, Floats, Ints, read_only
from olps_gym.errors import InputError
from olps_gym.figures import notebook
from olps_gym.markets import assembly, bars, names, plausibility, quotes, resampling, timeline
from olps_gym.markets.named_arrays import (
    Array,
    ArrayRules,
    at_kept,
    declare,
    declared,
    invented,
    writable,
)
from olps_gym.markets.notes import Findings
from olps_gym.markets.status import ABSENT, TRADABLE

TRADING_DAYS = 252.0
_DERIVED = declare("<f8", per_close=True, alter=bars.scrambled, derived=True)


def _bar(resample: str, alter: Any, checksummed: bool = True) -> dict[str, ArrayRules]:
    rules = {"resample": bars.each_period(resample), "alter": alter, "checksummed": checksummed}
    return declare("<f8", per_close=True, **rules)


@dataclass(frozen=True, eq=False, repr=False)
class Market:
    """T periods between T + 1 closes. Period t runs from close t to close t + 1.

    Build one with `load_market`, `from_prices` or `from_relatives`.

    Attributes:
        values: (T, assets) relatives, read-only; 1 where an asset has no price.
        status: (T + 1, assets) codes of `olps_gym.markets.status`.
        closes: T + 1 labels: dates, or numbers for an undated market. The first is NaT where
            only the ends of the periods were given. Intraday times keep their zone.
        assets: The assets' names.
        name: What tables call this market.
        notes: What the reader chose or noticed, a sentence each.
        undated_periods_per_year: The frequency to assume where there are no dates.
        optimum: For a synthetic market, (T, assets) actions whose projection is the best
            past-only policy without costs.
        warnings: The sentences that were raised as `PriceWarning`.
        intraday_periods_per_year: For a slice of intraday bars, the frequency of the whole. A
            few hours alone do not show how long a trading day is.
        close, open, high, low, volume, indicators: The arrays behind `fields`, a row per close.
        money: The money traded in the period up to each close.
        mean_money, volatility: The arrays behind `liquidity`, kept so that a slice keeps them.
    """

    values: Floats = field(metadata=declare("<f8", resample=resampling.compounded, alter=invented))
    status: Codes = field(metadata=declare("i1", per_close=True, resample=at_kept))
    closes: pd.Index[Any]
    assets: tuple[str, ...]
    name: str = "market"
    notes: tuple[str, ...] = ()
    undated_periods_per_year: float = TRADING_DAYS
    optimum: Floats | None = field(default=None, metadata=declare("<f8", checksummed=False))
    warnings: tuple[str, ...] = ()
    intraday_periods_per_year: float | None = None
    close: Floats = field(default=None, metadata=_bar("last", bars.along_with_the_closes, False))  # type: ignore[arg-type]
    open: Floats | None = field(
        default=None, metadata=_bar("first", bars.apart_from_the_closes(-0.5))
    )
    high: Floats | None = field(default=None, metadata=_bar("max", bars.apart_from_the_closes(1)))
    low: Floats | None = field(default=None, metadata=_bar("min", bars.apart_from_the_closes(-1)))
    money: Floats | None = field(default=None, metadata=_bar("sum", bars.scrambled))
    indicators: Floats | None = field(default=None, metadata=_bar("last", bars.scrambled))
    indicator_names: tuple[str, ...] = ()
    volume: Floats | None = field(default=None, metadata=_DERIVED)
    mean_money: Floats | None = field(default=None, metadata=_DERIVED)
    volatility: Floats | None = field(default=None, metadata=_DERIVED)

    def __post_init__(self) -> None:
        if len(self.values) == 0:
            raise InputError(f"{self.name} has too few rows: one period needs two prices")
        if self.close is None:
            object.__setattr__(self, "close", bars.levels(self.values, self.status))
        if self.money is not None and self.mean_money is None:
            found = bars.liquidity(self.money, self.values, self.status, self.periods_per_year)
            volume = self.money / np.where(self.close > 0, self.close, np.nan)
            vars(self).update(volume=volume, mean_money=found.money, volatility=found.volatility)
        for name, array, rules in self._arrays():
            object.__setattr__(self, name, read_only(writable(array, rules.dtype)))

    @classmethod
    def from_prices(
        cls,
        prices: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        max_gap: int | None = None,
    ) -> Market:
        """Make a market from closing prices: a row per date, a column per asset.

        Every column is an asset, whatever its name. The prices are copied, and their values and
        dates are checked as `load_market` does. NaN means no price.
        """
        findings = Findings()
        checked = plausibility.checked(quotes.of(prices, name), None, findings)
        return cls.from_quotes(checked, name, None, max_gap, findings)

    @classmethod
    def from_relatives(
        cls,
        relatives: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        periods_per_year: float = TRADING_DAYS,
        max_gap: int | None = None,
    ) -> Market:
        """Make a market from price relatives (close over previous close), a row per period.

        The relatives are copied, and checked as `load_market` does. A DataFrame keeps
        its names and dates; `periods_per_year` is for a table without dates. NaN means that the
        period ended without a price, and 0 is a total loss that ends the asset.
        """
        if checks.number("periods_per_year", periods_per_year) <= 0:
            raise InputError(f"periods_per_year must be above 0, not {periods_per_year}")
        findings = Findings()
        checked = plausibility.checked(quotes.of(relatives, name), "relatives", findings)
        market = cls.from_quotes(checked, name, "relatives", max_gap, findings)
        if not market.dated or len(market) == 1:
            return replace(market, undated_periods_per_year=float(periods_per_year))
        if periods_per_year != TRADING_DAYS:
            raise InputError("periods_per_year does not apply: the dates give the frequency")
        return market

    @classmethod
    def from_quotes(
        cls,
        checked: pd.DataFrame,
        name: str,
        kind: str | None,
        max_gap: int | None,
        found: Findings,
        fields: Mapping[str, pd.DataFrame] | None = None,
        moves_are_real: bool = False,
    ) -> Market:
        """Make a market from `plausibility.checked` and any raw fields, and raise its warnings."""
        parts = assembly.assemble(checked, fields or {}, kind, max_gap, moves_are_real, found)
        found.issue(name)
        market = cls(name=name, notes=tuple(found.notes), warnings=tuple(found.warnings), **parts)
        if len(market) > 1 and market.closes[0] is pd.NaT:  # for a slice of the first period
            return replace(market, undated_periods_per_year=market[1:].periods_per_year)
        return market

    @classmethod
    def from_arrays(
        cls,
        arrays: Mapping[str, Array],
        *,
        assets: Sequence[str],
        name: str,
        notes: Sequence[str] = (),
        warnings: Sequence[str] = (),
        periods_per_year: float = TRADING_DAYS,
    ) -> Market:
        """Rebuild a market from `to_arrays`. `periods_per_year` counts where there are no dates."""
        frequency = arrays.get("intraday_periods_per_year")
        return cls(
            closes=timeline.from_arrays(arrays),
            assets=tuple(assets),
            name=name,
            notes=tuple(notes),
            undated_periods_per_year=periods_per_year,
            warnings=tuple(warnings),
            indicator_names=tuple(map(str, arrays.get("indicator_names", ()))),
            intraday_periods_per_year=None if frequency is None else float(frequency),
            **{key: np.array(arrays[key]) for key in declared(cls) if key in arrays},
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the market's numbers as arrays that NumPy stores without pickling."""
        arrays = {name: array for name, array, _ in self._arrays()}
        if self.intraday_periods_per_year is not None:
            arrays["intraday_periods_per_year"] = np.array(self.intraday_periods_per_year)
        if self.indicator_names:
            arrays["indicator_names"] = np.array(self.indicator_names)
        return arrays | timeline.to_arrays(self.closes)

    def copy(self) -> Market:
        """Return a market with memory of its own. A slice shares that of its later rows."""
        arrays: dict[str, Any] = {name: array.copy() for name, array, _ in self._arrays()}
        return replace(self, closes=self.closes.copy(deep=True), **arrays)

    @property
    def relatives(self) -> pd.DataFrame:
        """The relatives, a row per period, labelled by the date it ends."""
        return pd.DataFrame(self.values, self.dates, list(self.assets), copy=False)

    @property
    def field_names(self) -> tuple[str, ...]:
        """The keys of `fields`."""
        present = (name for name in bars.BAR_FIELDS if getattr(self, name) is not None)
        return (*present, *self.indicator_names)

    def at_closes(self, name: str) -> Floats:
        """Return a field as an array with a row for every close, the first one included."""
        self.require("this", name)
        if name in self.indicator_names:
            return np.asarray(self.indicators)[..., self.indicator_names.index(name)]
        return np.asarray(getattr(self, name))

    @property
    def fields(self) -> dict[str, pd.DataFrame]:
        """Adjusted prices, volumes and indicators, indexed like `relatives`; NaN if unknown."""
        return {
            name: pd.DataFrame(self.at_closes(name)[1:], self.dates, list(self.assets), copy=False)
            for name in self.field_names
        }

    @property
    def overnight(self) -> Floats:
        """Each period's open over the last price before it; NaN where there is no such open."""
        with np.errstate(divide="ignore", invalid="ignore"):
            moves = self.values * self.at_closes("open")[1:] / self.close[1:]
        return np.where(
            (self.status[:-1] != ABSENT) & (moves > 0) & (moves < np.inf), moves, np.nan
        )

    @property
    def liquidity(self) -> bars.Liquidity:
        """Each asset's liquidity at every close, from that close and earlier ones."""
        self.require("liquidity", "volume")
        return bars.Liquidity(np.asarray(self.mean_money), np.asarray(self.volatility))

    def require(self, what: str, *fields: str) -> None:
        """Refuse something that needs fields which this market lacks."""
        if missing := [repr(name) for name in fields if name not in self.field_names]:
            raise InputError(
                f"{what} needs the field {' and '.join(missing)}, but {self.name} has only "
                f"{', '.join(self.field_names)}. Load bars, such as 'tech5'; other columns of a "
                "file are kept with load_market(..., fields=[...])"
            )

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
        """Whether the rows have dates, and not just numbers."""
        return isinstance(self.closes, pd.DatetimeIndex)

    @property
    def n_assets(self) -> int:
        return len(self.assets)

    @property
    def period_years(self) -> Floats:
        """The length of each period in years."""
        return timeline.period_years(self.closes, self.undated_periods_per_year)

    @cached_property
    def periods_per_year(self) -> float:
        """The real frequency: periods over the years that they span, or bars in a trading year."""
        if not self.dated:
            return self.undated_periods_per_year
        return self._intraday_frequency() or len(self) / float(self.period_years.sum())

    @property
    def checksum(self) -> str:
        """SHA-256 of the relatives, statuses, closes and assets' names."""
        digest = hashlib.sha256()
        for _, array, rules in self._arrays():
            if rules.checksummed:
                digest.update(array.tobytes())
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

        Where assets follow different calendars, each period ends at its last close with the
        fewest missing prices. The very last close is kept as well, so that no move is lost.
        Times without a zone that all fall on midnight become the dates of the days that they end.

        Args:
            every: A pandas frequency such as "W-FRI" or "ME", for the last close of each calendar
                period, or a number k, for every k-th close counted back from the last.
            offset: With a number, how many of the last closes to leave out first.
        """
        ends = resampling.period_ends(self.closes, every, offset)
        if len(ends) < 2:
            raise InputError(f"{self} has too few rows to rebalance every {every!r}")
        step = len(self) / (len(ends) - 1) if isinstance(every, str) else every
        market = self._at_closes(resampling.best_quoted(self.status, ends, self.closes), step)
        if self.dated and timeline.are_days(market.closes) and not timeline.are_days(self.closes):
            market = replace(market, closes=pd.DatetimeIndex(market.closes) - pd.Timedelta(days=1))
        if not (shut_out := resampling.shut_out(self.status, ends, market.status)).size:
            return market
        findings = Findings()
        findings.warn(
            f"Rebalanced every {every!r}, {names.few([self.assets[i] for i in shut_out])} can "
            "seldom be traded, having no price at the same time as the other assets."
        )
        findings.issue(self.name)
        return replace(market, warnings=(*self.warnings, *findings.warnings))

    @contextmanager
    def altered(self, close: int, relatives: Floats) -> Iterator[None]:
        """Give the periods after a close other relatives, for a while.

        The rows change in place, so that `audit` reaches whoever holds this market or its arrays.
        """
        true = self.values[close:].copy()
        saved = []
        try:
            for _, array, rules in self._arrays():
                if rules.alter is not None:
                    rows = writable(array, rules.dtype)[close + rules.per_close :]
                    saved.append((rows, rows.copy()))
                    rows[:] = rules.alter(rows, true, relatives)
            yield
        finally:
            for rows, original in saved:
                rows[:] = original

    def _arrays(self) -> Iterator[tuple[str, Array, ArrayRules]]:
        for name, rules in declared(self).items():
            if (array := getattr(self, name)) is not None:
                yield name, array, rules

    def _intraday_frequency(self) -> float | None:
        return self.intraday_periods_per_year or timeline.bars_per_year(self.closes)

    def _at_closes(self, kept: Ints, step: float) -> Market:
        if len(kept) == len(self.closes):
            return self
        arrays: dict[str, Any] = {
            name: rules.resample(array, self.status, kept) if rules.resample else None
            for name, array, rules in self._arrays()
        }
        return replace(
            self,
            closes=self.closes[kept],
            undated_periods_per_year=self.undated_periods_per_year / step,
            intraday_periods_per_year=None,
            **arrays,
        )

    def with_assets(self, wanted: Sequence[str]) -> Market:
        """Keep some assets, without the closes at which none of them has a price."""
        chosen = names.choose(wanted, self.assets)
        arrays: dict[str, Any] = {
            name: array[:, chosen] if rules.resample or rules.derived else None
            for name, array, rules in self._arrays()
        }
        market = replace(self, assets=tuple(self.assets[i] for i in chosen), **arrays)
        quoted = (market.status == TRADABLE).any(axis=1)
        quoted[1:] |= (market.values != 1).any(axis=1)
        if quoted.sum() < 2:
            raise InputError(f"too few rows: {names.few(market.assets)} have under two prices")
        return market._at_closes(np.flatnonzero(quoted), 1)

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
        arrays: dict[str, Any] = {
            name: array[kept.start : kept.stop + rules.per_close]
            for name, array, rules in self._arrays()
        }
        closes = self.closes[kept.start : kept.stop + 1]
        return replace(
            self, closes=closes, intraday_periods_per_year=self._intraday_frequency(), **arrays
        )

    def __len__(self) -> int:
        return len(self.values)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Market:
        return self  # immutable, and environments copy their arguments

    def _repr_html_(self) -> str:
        priced = self.status[:-1] != ABSENT
        with np.errstate(divide="ignore"):
            logs = pd.DataFrame(np.log(self.values), columns=list(self.assets)).where(priced)
        yearly = {
            "periods": logs.count(),
            "yearly log growth": logs.mean() * self.periods_per_year,
            "volatility": np.expm1(logs).std() * self.periods_per_year**0.5,
        }
        below = f"Fields: {', '.join(self.field_names)}.", *self.notes[:8], *self.warnings
        return notebook.table(repr(self), pd.DataFrame(yearly), *dict.fromkeys(below))

    def __repr__(self) -> str:
        first, last = timeline.label(self.dates[0]), timeline.label(self.dates[-1])
        return f"{self.name} ({len(self)} periods, {first} to {last}, {self.n_assets} assets)"
