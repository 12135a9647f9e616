"""A run's returns beside the user's factors, over the same spans of time."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError
from olps_gym.evaluation.books import Books
from olps_gym.evaluation.regression import regressed
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few, repeated
from olps_gym.reading import side_tables

RISKLESS = "RF"
_SCALES = {"returns": 1, "percent": 100}
_MISSING = -99.99, -999.0  # as Fama and French mark it
_MOST_VOLATILITY = 2.0  # a year; more is taken for percent
_MOST_RATE = 0.25  # of the riskless asset, a year
_LEAST_PERIODS = 12


def regress(books: Books, factors: Any, kind: str | None, lags: int | None) -> pd.DataFrame:
    """Do the work of `Result.regress`."""
    if books.ruined:
        raise InputError(f"{books.name} lost everything, so it has no returns to explain")
    table = _table(factors, kind)
    ends, returns = _over_periods(table, books.market)
    years = books.market.period_years[ends[0] : ends[-1]].sum()
    per_year = (len(ends) - 1) / years
    if ends[-1] - ends[0] == len(ends) - 1:
        per_year = books.market.periods_per_year
    _refuse_percent(returns, per_year)

    def compounded(growth: Floats) -> Floats:
        return np.multiply.reduceat(growth[: ends[-1]], ends[:-1]) - 1

    riskless = compounded(books.terms.riskless(books.market))
    if RISKLESS in returns:  # cash earned the run's own rate, and the rest forgoes RF
        in_cash = books.held[:, -1] * books.terms.has_cash
        share = np.add.reduceat(in_cash[: ends[-1]], ends[:-1]) / np.diff(ends)
        riskless = share * riskless + (1 - share) * returns.pop(RISKLESS).to_numpy()
    if len(returns) < (least := max(_LEAST_PERIODS, 2 * returns.shape[1] + 2)):
        raise InputError(f"{len(returns)} periods are too few to regress: {least} are needed")
    if np.linalg.matrix_rank(returns.assign(alpha=1.0)) <= returns.shape[1]:
        raise InputError(f"one of {few(list(returns.columns))} is constant, or a sum of the others")
    lags = None if lags is None else checks.whole("lags", lags, 0, len(returns) - 1)
    estimates, errors = regressed(compounded(books.growth) - riskless, returns.to_numpy(), lags)
    found = pd.DataFrame({"estimate": estimates, "error": errors}, ["alpha", *returns])
    found.loc["alpha"] *= per_year
    return found.assign(t=found["estimate"] / found["error"])


def _table(factors: Any, kind: str | None) -> pd.DataFrame:
    """Return the factors as fractions, in the order of their dates."""
    if isinstance(factors, str | os.PathLike):
        when, columns = side_tables.by_date(factors)
        kind = kind or ("percent" if side_tables.is_fama_and_french(Path(factors)) else None)
        numbers = np.array([each.numbers() for each in columns]).reshape(-1, len(when))
        factors = pd.DataFrame(numbers.T, when, [each.title for each in columns])
    if not isinstance(factors, pd.DataFrame | pd.Series):
        raise InputError(
            f"factors must be a DataFrame, a Series or a file, not a {type(factors).__name__}"
        )
    table = pd.DataFrame(factors).rename(columns=lambda name: str(name).strip())
    table = table.rename(columns={RISKLESS.lower(): RISKLESS})
    if isinstance(table.index, pd.PeriodIndex):
        table = table.set_axis(table.index.to_timestamp(how="end").normalize())
    if twice := repeated(["alpha", *table.columns]):
        raise InputError(f"each factor needs a name of its own, other than alpha: {few(twice)}")
    if table.index.has_duplicates:
        date = timeline.label(table.index[table.index.duplicated()][0])
        raise InputError(f"the factors have two rows for {date}")
    try:
        table = table[table.index.notna()].sort_index().astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the factors must be numbers, indexed by date: {error}") from error
    if table.empty:
        raise InputError("the factors have no rows, or no columns")
    scale = _SCALES[checks.known("kind", kind or "returns", _SCALES)]
    return table.mask(table.isin(_MISSING) | np.isinf(table)) / scale


def _over_periods(table: pd.DataFrame, market: Market) -> tuple[Ints, pd.DataFrame]:
    """Return the closes that end the periods which both have, and each factor's return in them.

    The first close only begins a period.
    """
    ends, labels, stamps = _on_one_calendar(table.index, market)
    rows = stamps.get_indexer(labels)
    if len(ends) < 2:
        raise InputError(f"{market} holds no whole period of the factors")
    if (rows[1:] >= 0).all() and rows[0] < 0:  # enough, if they have just these periods
        is_alike = len(rows) > 2 and (np.diff(rows[1:]) == 1).all()
        if is_alike and (rows[1] == 0 or pd.isna(labels[0])):
            table = pd.concat([table[:1], table[rows[1] :]])
            rows = np.arange(len(rows))
    lacking = [timeline.label(each) or "the first close" for each in labels[rows < 0]]
    lacking = lacking or _skipped(stamps[rows[0] : rows[-1] + 1], market.original)
    if not lacking:
        growths = 1 + table[rows[0] + 1 : rows[-1] + 1]
        lacking = [*map(timeline.label, growths.index[growths.isna().any(axis=1)])]
    if lacking:
        first, last = (timeline.label(each) for each in table.index[[0, -1]])
        raise InputError(
            f"the factors have no value for {few(lacking)}, which {market} needs. Their rows run "
            f"from {first} to {last}"
        )
    compounded = np.multiply.reduceat(growths.to_numpy(), rows[:-1] - rows[0]) - 1
    return ends, pd.DataFrame(compounded, columns=table.columns)


def _skipped(stamps: pd.Index[Any], market: Market) -> list[str]:
    """Return the weekdays that the market has between these dates, if they are most of its own."""
    if not (isinstance(stamps, pd.DatetimeIndex) and market.dated and timeline.are_days(stamps)):
        return []
    days = pd.DatetimeIndex(market.closes).tz_localize(None).normalize().unique()
    days = days[(days > stamps.min()) & (days < stamps.max()) & (days.day_of_week < 5)]
    skipped = days.difference(stamps)
    return [*map(timeline.label, skipped)] if 2 * len(skipped) < len(days) else []


def _on_one_calendar(
    stamps: pd.Index[Any], market: Market
) -> tuple[Ints, pd.Index[Any], pd.Index[Any]]:
    """Return the closes that can end a factor's period, their labels, and those of its rows."""
    closes, every = market.closes, np.arange(len(market) + 1)
    if not isinstance(stamps, pd.DatetimeIndex) and isinstance(closes, pd.DatetimeIndex):
        raise InputError(
            "the factors must be indexed by date: give the path of their file, or set the index"
        )
    if not (isinstance(stamps, pd.DatetimeIndex) and isinstance(closes, pd.DatetimeIndex)):
        return every, closes, stamps
    if not timeline.are_days(stamps.tz_localize(None)):
        return every, closes, stamps
    days, stamps = closes.tz_localize(None).normalize(), stamps.tz_localize(None)
    months = stamps.to_period("M")
    by_month = not months.has_duplicates and len(months) > 1
    labels: pd.Index[Any] = days.to_period("M") if by_month else days
    ends = every[~labels.duplicated(keep="last")]
    if not by_month:
        return ends, labels[ends], stamps
    ends = ends[days[ends].notna()]
    last_days = (days[ends] + pd.offsets.MonthEnd(0)).to_numpy("M8[D]")
    days_left = np.busday_count(days[ends].to_numpy("M8[D]") + 1, last_days + 1)
    whole = ends[: None if days_left[-1] == 0 else -1]  # the last month may go on
    is_weekly = 5 < 365.25 * np.median(market.period_years) < 25
    if is_weekly or (days_left[:-1] > 7).any():
        raise InputError(
            f"the factors are monthly, but {market} has no close at each month's end: give "
            "daily ones"
        )
    return whole, labels[whole], months


def _refuse_percent(returns: pd.DataFrame, per_year: float) -> None:
    wild = returns.std() * per_year**0.5 > _MOST_VOLATILITY
    if RISKLESS in returns:
        wild[RISKLESS] |= returns[RISKLESS].mean() * per_year > _MOST_RATE
    if wild.any():
        raise InputError(
            f"{few(list(returns.columns[wild]))} would be too large for returns, where 0.01 is 1%. "
            "If the factors are in percent, as Fama and French's are, pass kind='percent'"
        )
