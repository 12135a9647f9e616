"""Users' own features, aligned with a market's closes and never filled backwards."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market

BOUND = 1e12


def aligned_asset_features(market: Market, given: Any) -> dict[str, Floats]:
    """Return a (closes, assets) array for each feature, from tables with a column per asset."""
    given = given(market) if callable(given) else given
    tables = given if isinstance(given, Mapping) else {} if given is None else {"feature": given}
    aligned = {}
    for name, table in tables.items():
        what = f"asset feature {name!r}"
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"{what} must be a DataFrame, not {type(table).__name__}")
        table = table.rename(columns=str)
        if missing := [asset for asset in market.assets if asset not in table.columns]:
            raise InputError(f"{what} has no column for {', '.join(missing)}")
        aligned[str(name)] = _align(what, table[list(market.assets)], market)
    return aligned


def aligned_market_features(market: Market, given: Any) -> dict[str, Floats]:
    """Return a (closes, 1) array for each column of a table of market-wide features."""
    given = given(market) if callable(given) else given
    if given is None:
        return {}
    if not isinstance(given, pd.DataFrame | pd.Series):
        raise InputError(
            f"market_features must be a DataFrame or a Series, not {type(given).__name__}"
        )
    table = pd.DataFrame(given)
    values = _align("market_features", table, market)
    return {str(name): values[:, [k]] for k, name in enumerate(table.columns)}


def _align(what: str, table: pd.DataFrame, market: Market) -> Floats:
    """Give each close the latest value dated at or before it, and 0 where there is none."""
    if table.columns.has_duplicates:
        raise InputError(f"{what} has two columns {table.columns[table.columns.duplicated()][0]!r}")
    if isinstance(table.index, pd.DatetimeIndex):
        table = table.tz_localize(None)[table.index.notna()]
    _check_dates(what, table.index, market)
    try:
        table = table.sort_index().astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold numbers only: {error}") from error
    beyond = np.argwhere(np.abs(table.to_numpy()) > BOUND)
    if len(beyond):
        row, column = beyond[0]
        raise InputError(
            f"{what} is {table.to_numpy()[row, column]} for {table.columns[column]} on "
            f"{timeline.label(table.index[row])}: rescale it to within ±{BOUND:g}"
        )
    known = np.asarray(market.closes.notna())
    values = np.zeros((len(known), table.shape[1]))
    values[known] = table.ffill().reindex(market.closes[known], method="ffill").fillna(0.0)
    return values


def _check_dates(what: str, dates: "pd.Index[Any]", market: Market) -> None:
    if dates.has_duplicates:
        raise InputError(f"{what} has two rows for {timeline.label(dates[dates.duplicated()][0])}")
    way_out = "Index it like market.relatives, each row dated by the close at which it is known"
    comparable = isinstance(dates, pd.DatetimeIndex) if market.dated else dates.dtype.kind in "iu"
    if not comparable or not dates.isin(market.closes).any():
        raise InputError(f"the dates of {what} match none of {market}. {way_out}")
    dates = dates.sort_values()
    # Numbered rows that stop one short were counted from 0, and would show the next period.
    slack = (dates[1:] - dates[:-1]).max() if market.dated and len(dates) > 1 else None
    last_needed = market.closes[-1] if slack is None else market.closes[-1] - slack
    if dates[-1] < last_needed:
        raise InputError(
            f"the dates of {what} end on {timeline.label(dates[-1])}, before {market} does. "
            f"{way_out}, or slice the market"
        )
