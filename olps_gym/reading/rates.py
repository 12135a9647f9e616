"""Yearly rates by date from a file: FRED's, Kenneth French's, or any with one column of them."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting import rates
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.reading import factors, side_tables

_UNITS = {"percent": 0.01, "fraction": 1.0}
_FRED_HEADER = r"observation_date,.*|.*,((DTB|DGS|GS|TB)\d\w*|DFF|EFFR|FEDFUNDS|SOFR)"


def read(given: Any, what: str) -> dict[str, float | str]:
    """Return the rates of a file or a DataFrame, as the terms take them."""
    given, unit = side_tables.without_option(given, "unit")
    scale = None if unit is None else _UNITS[checks.known("unit", unit, _UNITS)]
    with side_tables.opened(given, what) as side:
        if rates.OF_FRENCH not in {column.title.strip() for column in side.table.columns}:
            return _of_column(side, what, scale)
        is_original = factors.is_from_french(side)
        if unit is None and not is_original:
            raise InputError(
                "its RF is each period's return, and may be in percent or not: give the file as "
                "French publishes it, or with its unit, "
                "as 'factors.csv(unit=percent)' or 'factors.csv(unit=fraction)'"
            )
    earned = factors.read(given, "returns" if scale == 1 else "percent", rates.OF_FRENCH, True)
    return rates.as_keyword(rates.schedule(what, _yearly(earned[factors.RISKLESS]), None, False))


def _of_column(
    side: side_tables.SideTable, what: str, scale: float | None
) -> dict[str, float | str]:
    rows, columns = side.when(True)
    numeric = [column for column in side.without_row_numbers(columns) if column.numeric]
    column = side.column("value", (what, "rate"), numeric)
    if column is None and len(numeric) != 1:
        raise side.unclear("value", "the rates", numeric or columns)
    column = column or numeric[0]
    (values,) = side.numbers([column], 0.01 / (scale or 1))
    is_marked = column.mostly(lambda cell: "%" in cell)
    header = f"{side.table.columns[0].title},{column.title}"
    if scale is None and not is_marked and re.fullmatch(_FRED_HEADER, header):
        # FRED quotes percent to two decimals. Low rates with more may be a copy divided by 100.
        is_rounded = np.allclose(values, values.round(2), 0, 1e-12, equal_nan=True)
        if not (is_rounded or np.nanmax(values) > rates.LIKE_PERCENT):
            raise InputError(
                "it has FRED's header, but its rates may be in percent or not: give their unit, as "
                "'rates.csv(unit=percent)' or 'rates.csv(unit=fraction)'"
            )
        scale = _UNITS["percent"]
    found = pd.Series(values * (scale or 1), rows)[~np.isnan(values)]
    return rates.as_keyword(rates.schedule(what, found, None, scale is None and not is_marked))


def _yearly(earned: pd.Series[float]) -> Any:
    """Turn each period's return into the yearly rate that holds from the period's beginning."""
    ends = pd.DatetimeIndex(earned.index)
    if len(ends) < 2:
        raise InputError("one row of RF does not say how long its period is")
    lengths = ends[1:] - ends[:-1]
    usual = timeline.usual_gap(ends)
    # After missing rows, a return is still that of one period.
    lengths = lengths.where(lengths <= timeline.longest_gap(ends), usual)
    first = ends[0].days_in_month if usual.days in range(28, 32) else lengths[0].days
    lengths = lengths.insert(0, pd.Timedelta(days=first))
    years = lengths / pd.Timedelta(days=timeline.DAYS_A_YEAR)
    yearly = pd.Series((1 + earned.to_numpy()) ** (1 / years.to_numpy()) - 1, ends - lengths)
    lapses = pd.Series(rates.UNKNOWN, ends[~ends.isin(yearly.dropna().index)])
    return pd.concat([yearly.dropna().astype(object), lapses])
