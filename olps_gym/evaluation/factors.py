"""Regress a run's returns on the user's factors, after aligning their periods."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting.rates import LIKE_PERCENT
from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError
from olps_gym.evaluation.books import Books
from olps_gym.evaluation.regression import regressed
from olps_gym.markets import calendars, timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.reading.factors import RISKLESS, read

_MOST_VOLATILITY = 2.0  # yearly; above this, the factors are assumed to be in percent
_LEAST_PERIODS = 12


def regress(
    books: Books, factors: Any, kind: str | None, lags: int | None, rate: str | bool
) -> pd.DataFrame:
    """Do the work of `Result.regress`."""
    if books.ruined:
        raise InputError(f"{books.name} lost everything, so it has no returns to explain")
    if books.periods_traded < len(books.growth):
        raise InputError(
            f"the account of {books.name} ended early, and its flat periods would hide its "
            f"exposures: regress result.part(slice({books.periods_traded})) instead"
        )
    table = read(factors, kind, rate, books.market.dated)
    ends, returns = _over_periods(table, books.market)
    years = books.market.period_years[ends[0] : ends[-1]].sum()
    per_year = (len(ends) - 1) / years
    if ends[-1] - ends[0] == len(ends) - 1:
        per_year = books.market.periods_per_year
    _refuse_percent(returns, per_year)

    def compounded(growth: Floats) -> Floats:
        return np.multiply.reduceat(growth[: ends[-1]], ends[:-1]) - 1

    riskless = compounded(books.terms.riskless_growth(books.market))
    if RISKLESS in returns:  # cash earned the run's own rate, and the rest forgoes that of the file
        in_cash = books.held[:, -1] * books.terms.has_cash
        share = np.add.reduceat(in_cash[: ends[-1]], ends[:-1]) / np.diff(ends)
        earned = compounded(books.terms.cash_growth(books.market))
        riskless = share * earned + (1 - share) * returns.pop(RISKLESS).to_numpy()
    if len(returns) < (least := max(_LEAST_PERIODS, 2 * returns.shape[1] + 2)):
        raise InputError(f"{len(returns)} periods are too few to regress: {least} are needed")
    if np.linalg.matrix_rank(returns.assign(alpha=1.0)) <= returns.shape[1]:
        raise InputError(f"one of {few(list(returns.columns))} is constant, or a sum of the others")
    lags = None if lags is None else checks.whole("lags", lags, 0, len(returns) - 1)
    estimates, errors = regressed(compounded(books.growth) - riskless, returns.to_numpy(), lags)
    found = pd.DataFrame({"estimate": estimates, "error": errors}, ["alpha", *returns])
    found.loc["alpha"] *= per_year
    return found.assign(t=found["estimate"] / found["error"])


def _over_periods(table: pd.DataFrame, market: Market) -> tuple[Ints, pd.DataFrame]:
    """Return the closes that end the periods which both have, and each factor's return in them.

    The first close only begins a period.
    """
    ends, labels, stamps = _on_one_calendar(table.index, market)
    rows = stamps.get_indexer(labels)
    if len(ends) < 2:
        raise InputError(f"{market} holds no whole period of the factors")
    spanned = stamps[rows[int(rows[0] < 0)] : rows[-1] + 1]
    if (rows[1:] >= 0).all() and rows[0] < 0:  # enough, if they begin with the first period
        is_alike = len(rows) > 2 and (np.diff(rows[1:]) == 1).all()
        if isinstance(stamps, pd.PeriodIndex) and stamps[0] == labels[0] + 1:
            table, spanned = pd.concat([table[:1], table]), stamps[: rows[-1] + 1]
            rows = rows + 1
        elif is_alike and (rows[1] == 0 or pd.isna(labels[0])):
            table = pd.concat([table[:1], table[rows[1] :]])
            rows = np.arange(len(rows))
    lacking = [timeline.label(each) or "the first close" for each in labels[rows < 0]]
    lacking = lacking or _skipped(spanned, market.original)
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
    """Return the rows that are missing between these, by their own frequency or the market's."""
    if isinstance(stamps, pd.PeriodIndex):  # months, or every third for quarters
        step = int(np.gcd.reduce(np.diff(stamps.year * 12 + stamps.month)))
        expected = pd.period_range(stamps[0], stamps[-1])[::step]
        return [*map(str, expected.difference(stamps))]
    closes = market.closes.dropna()
    if isinstance(stamps, pd.DatetimeIndex) and timeline.are_days(stamps):
        closes = pd.DatetimeIndex(closes).tz_localize(None).normalize().unique()
        if gaps := _long_gaps(stamps, closes):
            return gaps
        closes = closes[closes.day_of_week < 5]
    closes = closes[(closes > stamps[0]) & (closes < stamps[-1])]
    skipped = closes.difference(stamps)  # if that is most of them, the factors are slower
    return [*map(timeline.label, skipped)] if 2 * len(skipped) < len(closes) else []


def _long_gaps(stamps: pd.DatetimeIndex, closes: pd.DatetimeIndex) -> list[str]:
    """Return the gaps that no holiday explains, unless equally frequent prices have them too."""
    is_long = stamps[1:] - stamps[:-1] > timeline.longest_gap(stamps)
    if timeline.usual_gap(closes) <= timeline.usual_gap(stamps):
        is_long &= np.diff(closes.searchsorted(stamps)) > 1
    return [
        f"the days between {timeline.label(stamps[k])} and {timeline.label(stamps[k + 1])}"
        for k in np.flatnonzero(is_long).tolist()
    ]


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
    quoted = pd.DatetimeIndex(market.original.closes).dropna().tz_localize(None).normalize()
    if by_start := _are_monthly_bars_dated_by_their_start(quoted):
        days = days.where(days.day > 4, days + pd.offsets.MonthEnd(0))
    months = stamps.to_period("M")
    if months.has_duplicates or len(months) < 2:
        if by_start or calendars.are_month_ends(quoted):  # some of which were no trading days
            days = calendars.last_closes(stamps, days)
        ends = every[~days.duplicated(keep="last")]
        return ends, days[ends], stamps
    labels = days.to_period("M")
    ends = every[~labels.duplicated(keep="last") & days.notna()]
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


def _are_monthly_bars_dated_by_their_start(closes: pd.DatetimeIndex) -> bool:
    """Vendors date a month's bar by its first day, though its close is that of the last.

    The latest bar may be dated by the day of the download.
    """
    days = closes[:-1]
    return len(days) > 2 and bool((days.day <= 4).all()) and days.to_period("M").is_unique


def _refuse_percent(returns: pd.DataFrame, per_year: float) -> None:
    wild = returns.std() * per_year**0.5 > _MOST_VOLATILITY
    if RISKLESS in returns:
        wild[RISKLESS] |= returns[RISKLESS].mean() * per_year > LIKE_PERCENT
    if wild.any():
        raise InputError(
            f"{few(list(returns.columns[wild]))} would be too large for returns, where 0.01 is 1%. "
            "If the factors are in percent, as Fama and French's are, pass kind='percent'"
        )
