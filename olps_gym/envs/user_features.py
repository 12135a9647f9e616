"""Users' own features, aligned with a market's closes and never filled backwards."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.envs import feature_dates, foresight
from olps_gym.errors import InputError
from olps_gym.markets import timeline
from olps_gym.markets.market import Market

BOUND = 1e12
UNNAMED = "feature"  # a lone table; from a function, "feature:" and the function's name


class Feature(NamedTuple):
    """Values with a row for each close, and a column for each asset or one for all."""

    name: str
    values: Floats
    per_asset: bool


def aligned(market: Market, of_assets: Any, of_market: Any, trusted: bool) -> list[Feature]:
    """Return the asset features and then the market features; `trusted` ones are not doubted."""
    if not isinstance(trusted, bool):
        raise InputError(f"trust_features must be True or False, not {trusted!r}")
    features = _of_assets(market, of_assets, trusted) + _of_market(market, of_market, trusted)
    if not trusted:
        for name, values, _ in features:
            foresight.check(name, values, market)
    return features


def are_named_alike(ones: Sequence[str], others: Sequence[str]) -> bool:
    """Whether the names agree. A lone table may stand in for the function that made it."""
    pairs = map(sorted, zip(ones, others, strict=False))
    return len(ones) == len(others) and all(
        one == other or one == other.partition(":")[0] == UNNAMED for one, other in pairs
    )


def _of_assets(market: Market, given: Any, trusted: bool) -> list[Feature]:
    function = getattr(given, "__name__", "") if callable(given) else ""
    sole = f"{UNNAMED}:{function}" if function.isidentifier() else UNNAMED
    given = given(market) if callable(given) else given
    if isinstance(given, str | list | tuple):
        names = [given] if isinstance(given, str) else given
        market.require("asset_features", *names)
        given = {
            name: pd.DataFrame(market.at_closes(name), market.closes, market.assets)
            for name in names
        }
    tables = given if isinstance(given, Mapping) else {} if given is None else {sole: given}
    features = []
    for name, table in tables.items():
        what = f"asset feature {name!r}"
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"{what} must be a DataFrame, not {type(table).__name__}")
        table = table.rename(columns=str)
        if missing := [asset for asset in market.assets if asset not in table.columns]:
            raise InputError(f"{what} has no column for {', '.join(missing)}")
        values = _align(what, table[list(market.assets)], market, trusted)
        features.append(Feature(str(name), values, per_asset=True))
    return features


def _of_market(market: Market, given: Any, trusted: bool) -> list[Feature]:
    given = given(market) if callable(given) else given
    if given is None:
        return []
    if not isinstance(given, pd.DataFrame | pd.Series):
        raise InputError(
            f"market_features must be a DataFrame or a Series, not {type(given).__name__}"
        )
    table = pd.DataFrame(given)
    values = _align("market_features", table, market, trusted)
    return [Feature(str(name), values[:, [k]], per_asset=False) for k, name in enumerate(table)]


def _align(what: str, table: pd.DataFrame, market: Market, trusted: bool) -> Floats:
    """Give each close the latest value known at or before it, and 0 where there is none."""
    if table.columns.has_duplicates:
        raise InputError(f"{what} has two columns {table.columns[table.columns.duplicated()][0]!r}")
    table = table[table.index.notna()] if isinstance(table.index, pd.DatetimeIndex) else table
    table = table.set_axis(feature_dates.known_at(what, table.index, market, trusted))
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
