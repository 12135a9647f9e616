"""The market: price relatives, and what is known at each close."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym.arrays import Codes, Floats
from olps_gym.errors import InputError
from olps_gym.figures import notebook
from olps_gym.markets import (
    assembly,
    bars,
    calendars,
    generated,
    moments,
    names,
    plausibility,
    quotes,
    resampling,
    timeline,
)
from olps_gym.markets.named_arrays import NamedArrays
from olps_gym.markets.notes import Findings
from olps_gym.markets.status import ABSENT, OUTSIDE, TRADABLE, is_member
from olps_gym.markets.timeline import TRADING_DAYS


class Market(NamedArrays):
    """Price relatives and what is known at each close, as tables that can be sliced and resampled.

    Build one with `load_market`, `from_prices` or `from_relatives`.
    """

    @classmethod
    def from_prices(
        cls,
        prices: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        periods_per_year: float | None = None,
        max_gap: int | None = None,
    ) -> Market:
        """Make a market from closing prices: a row per date, a column per asset.

        Every column is an asset, whatever its name. The prices are copied, and their values and
        dates are checked as `load_market` does. NaN means no price. `periods_per_year` is for a
        table without dates.
        """
        findings = Findings()
        checked = plausibility.checked(quotes.of(prices, name), None, findings)
        return cls.from_quotes(
            checked, findings, name=name, max_gap=max_gap, periods_per_year=periods_per_year
        )

    @classmethod
    def from_relatives(
        cls,
        relatives: ArrayLike | pd.DataFrame,
        *,
        name: str = "market",
        periods_per_year: float = TRADING_DAYS,
        max_gap: int | None = None,
        expected: ArrayLike | pd.DataFrame | None = None,
        covariance: ArrayLike | pd.DataFrame | Mapping[str, ArrayLike] | None = None,
        fields: Mapping[str, ArrayLike | pd.DataFrame] | None = None,
    ) -> Market:
        """Make a market from price relatives (close over previous close), a row per period.

        The relatives are copied, and checked as `load_market` does. A DataFrame keeps
        its names and dates; `periods_per_year` is for a table without dates. NaN means that the
        period ended without a price, and 0 is a total loss that ends the asset.

        Args:
            expected: For a generated market, the mean of each relative, given all earlier draws.
                It gives luck-free growth. No agent sees it.
            covariance: That of the returns around those means: one matrix, or one for each period.
                For many assets, give `{"specific": variances, "loadings": loadings}`, which stands
                for `diag(variances) + loadings @ loadings.T`. It gives the best weights without
                costs. No agent sees it.
            fields: Tables by name, with a column for each asset or one for all. Row t is known at
                the end of period t, so it can predict row t + 1 of the relatives. A table with one
                row more begins with the first close.
        """
        findings = Findings()
        market = cls.from_quotes(
            plausibility.checked(quotes.of(relatives, name), "relatives", findings),
            findings,
            name=name,
            kind="relatives",
            max_gap=max_gap,
            periods_per_year=None if periods_per_year == TRADING_DAYS else periods_per_year,
        )
        if expected is None and covariance is None and fields is None:
            return market
        known = generated.known_arrays(market, relatives, expected, covariance, fields)
        market = replace(market, **known)
        if expected is not None:
            moments.check_draws([market], thorough=False)
        return market

    @classmethod
    def from_quotes(
        cls,
        checked: pd.DataFrame,
        found: Findings,
        *,
        name: str,
        kind: str | None = None,
        max_gap: int | None = None,
        periods_per_year: float | None = None,
        fields: Mapping[str, pd.DataFrame] | None = None,
        moves_are_real: bool = False,
    ) -> Market:
        """Make a market from `plausibility.checked` and any raw fields, and raise its warnings."""
        parts = assembly.assemble(checked, fields or {}, kind, max_gap, moves_are_real, found)
        if periods_per_year is not None:
            parts["undated_periods_per_year"] = quotes.frequency(parts["closes"], periods_per_year)
        found.issue(name)
        market = cls(name=name, notes=tuple(found.notes), warnings=tuple(found.warnings), **parts)
        if len(market) > 1 and market.closes[0] is pd.NaT:  # for a slice of the first period
            return replace(market, undated_periods_per_year=market[1:].periods_per_year)
        return market

    @property
    def relatives(self) -> pd.DataFrame:
        """The relatives, a row per period, labelled by the date it ends."""
        return pd.DataFrame(self.values, self.dates, list(self.assets), copy=False)

    @property
    def covariance(self) -> Floats | None:
        """For a generated market, (periods, assets, assets): that of each period's returns."""
        shape = len(self), self.n_assets, self.n_assets
        return np.broadcast_to(self.covariances.dense(), shape) if self.covariances else None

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
    def liquidity(self) -> bars.Liquidity:
        """Each asset's liquidity at every close, from the rows up to it before any resampling."""
        self.require("liquidity", "volume")
        if self.source is not None:
            return bars.Liquidity(*(each[self.source_rows] for each in self.original.liquidity))
        return bars.Liquidity(np.asarray(self.mean_money), np.asarray(self.volatility))

    def require(self, what: str, *fields: str) -> None:
        """Refuse something that needs fields which this market lacks."""
        if missing := [repr(name) for name in fields if name not in self.field_names]:
            raise InputError(
                f"{what} needs the field {' and '.join(missing)}, but {self.name} has only "
                f"{', '.join(self.field_names)}. Load bars, such as 'tech5'. In load_market, "
                "columns={'open': 'HEADER'} (--column open=HEADER) names a file's open, high, low "
                "or volume, and fields=[...] (--fields) keeps any other column"
                + "".join(f". {each[:-1]}" for each in self.warnings if "--column" in each)
            )

    @property
    def tradable(self) -> pd.DataFrame:
        """Whether each asset can be bought and sold at the start of each period."""
        return pd.DataFrame(self.trading_status[:-1] == TRADABLE, self.dates, list(self.assets))

    @property
    def universe(self) -> pd.DataFrame:
        """Whether each asset is listed and in the universe at a close, indexed like `relatives`."""
        return pd.DataFrame(is_member(self.trading_status[1:]), self.dates, list(self.assets))

    @property
    def trading_status(self) -> Codes:
        """`status`, with `OUTSIDE` added where a listed asset is outside the universe."""
        if self.members is None:
            return self.status
        outside = ~self.members & (self.status != ABSENT)
        return np.asarray(self.status | outside * np.int8(OUTSIDE), np.int8)

    @property
    def original(self) -> Market:
        """The market before any resampling, up to this one's last close."""
        return cast(Market, self.source or self)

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

    @cached_property
    def periods_per_year(self) -> float:
        """The real frequency: periods over the years that they span, or bars in a trading year."""
        if not self.dated:
            return self.undated_periods_per_year
        return self._intraday_frequency() or len(self) / float(self.period_years.sum())

    @property
    def frequency(self) -> str:
        """`periods_per_year` in words, which say if it is an assumption."""
        if self.dated:
            return f"{self.periods_per_year:.0f} a year"
        return f"no dates, taken as {round(self.periods_per_year, 2):.10g} a year"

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

        Where assets follow different calendars, each period ends at its last close at which
        the fewest are usually closed. The very last close is kept as well, so that no move is lost.
        Times without a zone that all fall on midnight become the dates of the days that they end.

        Args:
            every: A pandas frequency such as "W-FRI" or "ME", for the last close of each calendar
                period, or a number k, for every k-th close counted back from the last.
            offset: With a number, how many of the last closes to leave out first.
        """
        return self.on_schedule(calendars.schedule(self.closes, self.status, every, offset), every)

    def on_schedule(self, schedule: calendars.TradingCloses, every: int | str) -> Market:
        """Keep the closes of a schedule, which was made for the frequency `every`."""
        ends, kept, unfinished = schedule
        if len(ends) < 2:
            raise InputError(f"{self} has too few rows to rebalance every {every!r}")
        step = len(self) / (len(ends) - 1) if isinstance(every, str) else every
        market = self
        if self.source is None and len(kept) < len(self.closes):
            market = replace(self, source=self, source_rows=np.arange(len(self.closes)))
        market = market._with_closes(kept, step)
        if kept[-1] < len(self):
            market = market._without_what_follows()
        is_known = self.source is None or isinstance(every, str)
        market = replace(
            market, every=every if is_known else None, unfinished=unfinished or market.unfinished
        )
        if self.dated and timeline.are_days(market.closes) and not timeline.are_days(self.closes):
            market = replace(market, closes=pd.DatetimeIndex(market.closes) - pd.Timedelta(days=1))
        if not (seldom := resampling.seldom_tradable(self.status, ends, market.status)).size:
            return market
        findings = Findings()
        findings.warn(
            f"Rebalanced every {every!r}, {names.few([self.assets[i] for i in seldom])} can seldom "
            "be traded, having no price at the same time as the other assets."
        )
        findings.issue(self.name)
        return replace(market, warnings=(*self.warnings, *findings.warnings))

    def with_assets(self, wanted: Sequence[str]) -> Market:
        """Keep some assets, without the closes at which none of them has a price."""
        market = self.with_columns(names.choose(wanted, self.assets))
        quoted = (market.status == TRADABLE).any(axis=1)
        quoted[1:] |= (market.values != 1).any(axis=1)
        if quoted.sum() < 2:
            raise InputError(f"too few rows: {names.few(market.assets)} have under two prices")
        return market._with_closes(np.flatnonzero(quoted), 1)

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
        return self._with_periods(kept)

    def _repr_html_(self) -> str:
        priced = self.status[:-1] != ABSENT
        with np.errstate(divide="ignore"):
            logs = pd.DataFrame(np.log(self.values), columns=list(self.assets)).where(priced)
        yearly = {
            "periods": logs.count(),
            "yearly log growth": logs.mean() * self.periods_per_year,
            "volatility": np.expm1(logs).std() * self.periods_per_year**0.5,
        }
        about = f"Periods: {self.frequency}. Fields: {', '.join(self.field_names)}."
        below = about, *self.notes[:8], *self.warnings
        return notebook.table(repr(self), pd.DataFrame(yearly), *dict.fromkeys(below))

    def __repr__(self) -> str:
        first, last = timeline.label(self.dates[0]), timeline.label(self.dates[-1])
        return f"{self.name} ({len(self)} periods, {first} to {last}, {self.n_assets} assets)"
