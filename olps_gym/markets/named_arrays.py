"""A market's arrays, and how each is sliced, resampled, stored and altered."""

# ruff: noqa: RUF009 - `_optional` declares a field, as `field` does

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from olps_gym.arrays import Codes, Flags, Floats, Ints, read_only
from olps_gym.errors import InputError
from olps_gym.markets import bars, futures, resampling, timeline
from olps_gym.markets.covariances import Covariances
from olps_gym.markets.timeline import TRADING_DAYS

Array = NDArray[Any]
_SOURCE = "source."  # before the names of its arrays


@dataclass(frozen=True)
class ArrayRules:
    """The rules of an array with a column per asset.

    Attributes:
        resample: Without this, the array does not survive resampling or a choice of assets.
        alter: How it follows an invented future. Without this, its rows stay.
        per_close: Whether it has a row per close, and so one more than there are periods.
        checksummed: Whether it is part of the market's identity.
        derived: Whether it is worked out anew after resampling, yet survives a choice of assets.
        dtype: Its type, in memory and in the checksum.
    """

    resample: resampling.Rule | None = None
    alter: futures.Rule | None = None
    per_close: bool = True
    checksummed: bool = True
    derived: bool = False
    dtype: str = "<f8"


def declare(*rules: Any, **named: Any) -> dict[str, ArrayRules]:
    """Return the metadata that makes a field an array with these `ArrayRules`."""
    return {"rules": ArrayRules(*rules, **named)}


def _optional(*rules: Any, **named: Any) -> Any:
    return field(default=None, metadata=declare(*rules, **named))


_FIRST, _LAST, _MAX, _MIN, _SUM = map(resampling.aggregated, ("first", "last", "max", "min", "sum"))


@dataclass(frozen=True, eq=False, repr=False)
class NamedArrays:
    """T periods between T + 1 closes. Period t runs from close t to close t + 1.

    Attributes:
        values: (T, assets) relatives, read-only; 1 where an asset has no price.
        status: (T + 1, assets) codes of `olps_gym.markets.status`.
        closes: T + 1 labels: dates, or numbers for an undated market. The first is NaT where
            only the ends of the periods were given. Intraday times keep their zone.
        assets: The assets' names.
        name: What tables call this market.
        notes: What the reader chose or noticed, a sentence each.
        undated_periods_per_year: The frequency to assume where there are no dates.
        optimum: For a synthetic market, (T, assets) actions whose projection is the best causal
            policy without costs.
        expected: For a generated market, each period's mean relatives, given all that the generator
            knew.
        covariances: For a generated market, those of each period's returns. They are not stored
            with it.
        process: The `generators.process.Process` that drew it, if there is one.
        warnings: The sentences that were raised as `PriceWarning`.
        intraday_periods_per_year: For a slice of intraday bars, the frequency of the whole. A
            few hours alone do not show how long a trading day is.
        close, open, high, low, volume, indicators: The arrays behind `fields`, a row per close.
        quoted: The closes as the file gives them, before any adjustment.
        overnight: Each period's open over the last price before it; NaN without such an open.
        every: The frequency or the number of closes by which it was resampled from `source`.
        unfinished: After resampling, the kind of period, such as "month", that the last close
            does not end.
        reopens: The next close, if holidays are known to follow the last.
        money: The money traded in the period up to each close.
        mean_money, volatility: The arrays behind `liquidity`, kept so that a slice keeps them.
        members: The array behind `universe`, if there is one.
        next_members: The date and the flags of the universe's first row after the last close.
        source, source_rows: After resampling, the market before, and each close's row in it.
    """

    values: Floats = field(
        metadata=declare(resampling.compounded, futures.relatives, per_close=False)
    )
    status: Codes = field(metadata=declare(resampling.at_kept, futures.statuses, dtype="i1"))
    closes: pd.Index[Any]
    assets: tuple[str, ...]
    name: str = "market"
    notes: tuple[str, ...] = ()
    undated_periods_per_year: float = TRADING_DAYS
    optimum: Floats | None = _optional(per_close=False, checksummed=False)
    warnings: tuple[str, ...] = ()
    intraday_periods_per_year: float | None = None
    every: int | str | None = None
    unfinished: str = ""
    reopens: pd.Timestamp | None = None
    close: Floats = _optional(_LAST, futures.closes, checksummed=False)
    quoted: Floats | None = _optional(_LAST, futures.closes, checksummed=False)
    open: Floats | None = _optional(_FIRST, futures.bar_prices(-0.5))
    high: Floats | None = _optional(_MAX, futures.bar_prices(1))
    low: Floats | None = _optional(_MIN, futures.bar_prices(-1))
    overnight: Floats | None = _optional(
        resampling.to_the_first_open, futures.scrambled, per_close=False, checksummed=False
    )
    money: Floats | None = _optional(_SUM, futures.scrambled)
    indicators: Floats | None = _optional(_LAST, futures.scrambled)
    indicator_names: tuple[str, ...] = ()
    volume: Floats | None = _optional(alter=futures.scrambled, derived=True)
    mean_money: Floats | None = _optional(alter=futures.scrambled, derived=True)
    volatility: Floats | None = _optional(alter=futures.scrambled, derived=True)
    expected: Floats | None = _optional(per_close=False, checksummed=False, derived=True)
    covariances: Covariances | None = None
    process: Any = None
    members: Flags | None = _optional(resampling.at_kept, futures.members, dtype="?")
    next_members: tuple[pd.Timestamp, Flags] | None = None
    source: Self | None = None
    source_rows: Ints | None = None

    def __post_init__(self) -> None:
        if len(self.values) == 0:
            raise InputError(f"{self.name} has too few rows: one period needs two prices")
        own = vars(self)  # the class is frozen
        if self.close is None:
            own["close"] = bars.levels(self.values, self.status)
        if self.open is not None and self.overnight is None:
            own["overnight"] = bars.overnight(self.open, self.close, self.values, self.status)
        if self.money is not None and self.mean_money is None:
            found = bars.liquidity(self.money, self.values, self.status, self.period_years)
            volume = self.money / np.where(self.close > 0, self.close, np.nan)
            own.update(volume=volume, mean_money=found.money, volatility=found.volatility)
        for name, array, rules in self._arrays():
            own[name] = read_only(_writable(array, rules.dtype))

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
    ) -> Self:
        """Rebuild a market from `to_arrays`. `periods_per_year` counts where there are no dates."""
        frequency = arrays.get("intraday_periods_per_year")
        known: dict[str, Any] = {
            key: np.array(arrays[key]) for key in cls._declared() if key in arrays
        }
        if "source_rows" in arrays:
            finer = {k.removeprefix(_SOURCE): arrays[k] for k in arrays if k.startswith(_SOURCE)}
            known["source_rows"] = np.array(arrays["source_rows"])
            known["source"] = cls.from_arrays(
                finer, assets=assets, name=name, periods_per_year=float(finer["periods_per_year"])
            )
        return cls(
            unfinished=str(arrays.get("unfinished", "")),
            closes=timeline.from_arrays(arrays),
            assets=tuple(assets),
            name=name,
            notes=tuple(notes),
            undated_periods_per_year=periods_per_year,
            warnings=tuple(warnings),
            indicator_names=tuple(map(str, arrays.get("indicator_names", ()))),
            intraday_periods_per_year=None if frequency is None else float(frequency),
            **known,
        )

    def to_arrays(self) -> dict[str, Array]:
        """Return the market's numbers as arrays that NumPy stores without pickling."""
        arrays = {name: array for name, array, _ in self._arrays()}
        if self.intraday_periods_per_year is not None:
            arrays["intraday_periods_per_year"] = np.array(self.intraday_periods_per_year)
        if self.indicator_names:
            arrays["indicator_names"] = np.array(self.indicator_names)
        if self.unfinished:
            arrays["unfinished"] = np.array(self.unfinished)
        if self.source is not None:
            finer = self.source.to_arrays()
            finer["periods_per_year"] = np.array(self.source.undated_periods_per_year)
            arrays |= {_SOURCE + name: array for name, array in finer.items()}
            arrays["source_rows"] = np.asarray(self.source_rows)
        return arrays | timeline.to_arrays(self.closes)

    def copy(self) -> Self:
        """Return a market with memory of its own. A slice shares that of its later rows."""
        arrays: dict[str, Any] = {name: array.copy() for name, array, _ in self._arrays()}
        own = self.with_source(lambda source: source.copy())
        return replace(own, closes=self.closes.copy(deep=True), **arrays)

    def blinded(self) -> Self:
        """Return the market without what only its generator knows, as an agent's code gets it."""
        own = self.with_source(lambda source: source.blinded())
        if self.expected is None and self.optimum is None:
            return own
        return replace(own, expected=None, covariances=None, optimum=None, process=None)

    def with_source(self, change: Callable[[Self], Self]) -> Self:
        """Return the market with a change made to any source, which keeps its closes."""
        changed = None if self.source is None else change(self.source)
        return self if changed is self.source else replace(self, source=changed)

    @property
    def period_years(self) -> Floats:
        """The length of each period in years."""
        return timeline.period_years(self.closes, self.undated_periods_per_year)

    @property
    def checksum(self) -> str:
        """SHA-256 of the relatives, statuses, closes and assets' names."""
        digest = hashlib.sha256()
        for _, array, rules in self._arrays():
            if rules.checksummed:
                digest.update(array.tobytes())
        digest.update("\0".join([*self.assets, *map(timeline.label, self.closes)]).encode())
        return digest.hexdigest()

    @contextmanager
    def altered(self, close: int, relatives: Floats, status: Codes) -> Iterator[None]:
        """Give the periods after a close other relatives, and their ends other statuses.

        The rows change in place, so that `audit` affects any code that holds this market or its
        arrays. They are put back afterwards.
        """
        future, saved = futures.Future(relatives, status, self.values[close:].copy()), []
        try:
            for _, array, rules in self._arrays():
                if rules.alter is not None:
                    rows = _writable(array, rules.dtype)[close + rules.per_close :]
                    saved.append((rows, rows.copy()))
                    rows[:] = rules.alter(rows, future)
            with ExitStack() as within:
                if self.source is not None and self.source_rows is not None:
                    finer = futures.finer(future, np.diff(self.source_rows[close:]))
                    within.enter_context(self.source.altered(self.source_rows[close], *finer))
                yield
        finally:
            for rows, original in saved:
                rows[:] = original

    @classmethod
    def _declared(cls) -> dict[str, ArrayRules]:
        return {each.name: each.metadata["rules"] for each in fields(cls) if each.metadata}

    def _arrays(self) -> Iterator[tuple[str, Array, ArrayRules]]:
        for name, rules in self._declared().items():
            if (array := getattr(self, name)) is not None:
                yield name, array, rules

    def _intraday_frequency(self) -> float | None:
        return self.intraday_periods_per_year or timeline.bars_per_year(self.closes)

    def _with_periods(self, kept: range) -> Self:
        arrays: dict[str, Any] = {
            name: array[kept.start : kept.stop + rules.per_close]
            for name, array, rules in self._arrays()
        }
        return replace(
            self if kept.stop == len(self) else self._without_what_follows(),
            closes=self.closes[kept.start : kept.stop + 1],
            intraday_periods_per_year=self._intraday_frequency(),
            covariances=self.covariances and self.covariances.of_rows(kept),
            **self._source_of(np.arange(kept.start, kept.stop + 1)),
            **arrays,
        )

    def _without_what_follows(self) -> Self:
        if not (self.unfinished or self.reopens or self.next_members):
            return self
        return replace(self, unfinished="", reopens=None, next_members=None)

    def _with_closes(self, kept: Ints, step: float) -> Self:
        """Keep some closes, which lie `step` of the present periods apart."""
        if len(kept) == len(self.closes):
            return self
        arrays: dict[str, Any] = {
            name: rules.resample and rules.resample(array, self.values, self.status, kept)
            for name, array, rules in self._arrays()
        }
        return replace(
            self,
            closes=self.closes[kept],
            undated_periods_per_year=self.undated_periods_per_year / step,
            intraday_periods_per_year=None,
            covariances=None,
            process=None,
            **self._source_of(kept),
            **arrays,
        )

    def _source_of(self, kept: Ints) -> dict[str, Any]:
        """Return the source of a market that keeps these closes. It has no row after the last."""
        if self.source is None or self.source_rows is None:
            return {}
        rows = self.source_rows[kept]
        first, source = rows[0] if kept[0] else 0, self.source
        if rows[-1] - first < len(source):
            source = source._with_periods(range(first, rows[-1]))
        return {"source": source, "source_rows": rows - first}

    def with_columns(self, chosen: list[int]) -> Self:
        """Keep the assets at these positions, and every close."""
        arrays: dict[str, Any] = {
            name: array[:, chosen] if rules.resample or rules.derived else None
            for name, array, rules in self._arrays()
        }
        own = self.with_source(lambda source: source.with_columns(chosen))
        arrays["covariances"] = self.covariances and self.covariances.of_assets(chosen)
        if self.next_members:
            arrays["next_members"] = self.next_members[0], self.next_members[1][chosen]
        return replace(own, assets=tuple(self.assets[i] for i in chosen), process=None, **arrays)

    def __len__(self) -> int:
        return len(self.values)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # immutable, and environments copy their arguments


def _writable(array: ArrayLike, dtype: str) -> Array:
    """Return a writable view, or a copy where the memory itself is read-only."""
    view = np.ascontiguousarray(array, dtype).view()
    try:
        view.flags.writeable = True
    except ValueError:  # joblib hands large arrays to its workers as read-only maps
        return view.copy()
    return view
