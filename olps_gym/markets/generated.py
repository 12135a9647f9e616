"""The tables that a generator gives with its relatives, lined up with the market's rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import bars, moments, quotes
from olps_gym.markets.covariances import Covariances
from olps_gym.markets.named_arrays import NamedArrays
from olps_gym.markets.status import TRADABLE


def known_arrays(
    market: NamedArrays, given: Any, expected: Any, covariance: Any, fields: Any
) -> dict[str, Any]:
    """Return the arguments of `Market` for these tables. `given` is its table of relatives."""
    relatives, arrays = np.asarray(given), dict[str, Any]()
    is_listed = market.status[:-1] == TRADABLE
    is_same = relatives.shape == market.values.shape and relatives.dtype.kind in "fiu"
    if not is_same or not ((relatives == market.values) | ~is_listed & (relatives >= 0)).all():
        raise InputError(
            "with expected, covariance or fields, the relatives must be a table of numbers in time "
            "order, with no empty cell, and with any dates as its index"
        )
    labels = given if isinstance(given, pd.DataFrame) else None
    if expected is not None:
        means = _numbers("expected", expected, labels)
        if means.shape != relatives.shape:
            raise InputError(
                f"expected must have the shape of the relatives, {relatives.shape}, with a row for "
                f"each period and a column for each asset, but its shape is {means.shape}"
            )
        arrays["expected"] = means = np.where(is_listed, means, 1.0)
        moments.check_expected(means, market.values)
    if covariance is not None:
        if expected is None:
            raise InputError("covariance needs expected too: give each period's mean relatives")
        arrays["covariances"] = _covariances(covariance, labels, *relatives.shape)
    return arrays | (_indicators(market, fields, labels) if fields is not None else {})


def _covariances(given: Any, labels: pd.DataFrame | None, periods: int, assets: int) -> Covariances:
    if isinstance(given, Mapping):
        if given.keys() != {"specific", "loadings"}:
            raise InputError(
                f"a covariance by factors has the keys specific and loadings, not {[*given]}"
            )
        parts = (_numbers(name, given[name], None) for name in ("specific", "loadings"))
        return Covariances.of_factors(next(parts), next(parts), periods, assets)
    if isinstance(given, pd.DataFrame) and labels is not None:
        given = _by_label("covariance", given.T, labels.columns).T
        given = _by_label("covariance", given, labels.columns)
    return Covariances.of_matrices(_numbers("covariance", given, None), periods, assets)


def _indicators(market: NamedArrays, fields: Any, labels: pd.DataFrame | None) -> dict[str, Any]:
    if not isinstance(fields, Mapping):
        raise InputError(f"fields must be a dict of tables by name, not a {type(fields).__name__}")
    periods, assets = market.values.shape
    quotes.check_size(periods, assets, 1 + len(fields))
    indicators = np.full((periods + 1, assets, len(fields)), np.nan)
    for k, (name, table) in enumerate(fields.items()):
        if name in bars.BAR_FIELDS:
            raise InputError(f"the field {name!r} has the name of a part of a bar: choose another")
        values = _numbers(f"the field {name!r}", table, labels)
        columns = values[:, None] if values.ndim == 1 else values
        if columns.shape not in [(periods + extra, n) for extra in (0, 1) for n in (assets, 1)]:
            raise InputError(
                f"the field {name!r} has the shape {values.shape}, but needs a row for each of the "
                f"{periods} periods or {periods + 1} closes, and one column or {assets}"
            )
        indicators[-len(columns) :, :, k] = columns
    return {"indicators": indicators, "indicator_names": tuple(map(str, fields))} if fields else {}


def _numbers(what: str, table: Any, labels: pd.DataFrame | None) -> Floats:
    """Return a copy. Where it and the relatives both have labels, it is put in their order."""
    if labels is not None and isinstance(table, pd.DataFrame | pd.Series):
        table = _by_label(what, table, labels.index)
        if table.ndim == 2 and table.shape[1] > 1:
            table = _by_label(what, table.T, labels.columns).T
    try:
        return np.array(table, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be a table of numbers: {error}") from error


def _by_label(what: str, table: Any, labels: "pd.Index[Any]") -> Any:
    if table.index.equals(labels):
        return table
    if table.index.has_duplicates or len(labels.symmetric_difference(table.index, sort=False)):
        raise InputError(
            f"{what} is not labelled like the relatives: give it their dates and assets, or pass "
            "its values as an array"
        )
    return table.reindex(labels)
