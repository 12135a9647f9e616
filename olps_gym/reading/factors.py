"""Factors' returns by date, and the riskless rate among them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets import dates, timeline
from olps_gym.markets.names import few, repeated
from olps_gym.markets.notes import Findings
from olps_gym.reading import dated_tables, files, side_tables
from olps_gym.reading import vocabulary as words

RISKLESS = "the riskless rate"  # its column's name in what `read` returns
_KINDS = ("returns", "percent", "relatives")
_VALUES = (*words.RETURNS, "value")
_MISSING = -99.99, -999.0  # as Fama and French mark it


def read(given: Any, kind: str | None, riskless: str | bool, dated: bool) -> pd.DataFrame:
    """Return the factors as fractions, in the order of their dates."""
    if kind is not None:
        checks.known("kind", kind, _KINDS)
    if isinstance(given, side_tables.PATHS):
        table, kind = _of_file(given, kind, dated)
    elif isinstance(given, pd.DataFrame | pd.Series):
        found = dated_tables.read(given, "the factors", dated, _VALUES, _one_percent(kind))
        (table,) = found.frames.values()
    else:
        raise InputError(
            f"factors must be a DataFrame, a Series or a file, not a {type(given).__name__}"
        )
    table = table.rename(columns=lambda name: str(name).strip())[table.index.notna()]
    if twice := repeated(["alpha", *table.columns]):
        raise InputError(f"each factor needs a name of its own, other than alpha: {few(twice)}")
    if table.empty:
        raise InputError("the factors have no rows, or no columns")
    if (stamps := dates.from_typed(table.index.to_series())) is not None:
        table = table.set_axis(stamps.closes())
    if table.index.has_duplicates:
        date = timeline.label(table.index[table.index.duplicated()][0])
        raise InputError(f"the factors have two rows for {date}")
    try:
        table = table.sort_index().astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"the factors must be numbers, indexed by date: {error}") from error
    table = _with_riskless(table.mask(table.isin(_MISSING) | np.isinf(table)), riskless)
    table = table - 1 if kind == "relatives" else table
    _refuse_levels(table, kind, has_rate=RISKLESS in table or riskless is False)
    return table / 100 if kind == "percent" else table


def _one_percent(kind: str | None) -> float:
    return 1 if kind == "percent" else 0.01


def _of_file(given: Any, kind: str | None, dated: bool) -> tuple[pd.DataFrame, str | None]:
    with side_tables.opened(given, "the factors") as side:
        if is_from_french(side):
            kind = kind or "percent"
        (table,) = dated_tables.of_table(side, dated, _VALUES, _one_percent(kind)).frames.values()
    return table, kind


def is_from_french(side: side_tables.SideTable) -> bool:
    """Whether it is one of Fama and French's files, which are in percent.

    They repeat their months by year below them, so no warning of those rows is kept.
    """
    if side.path is None or side.path.suffix.lower() in (*files.EXCEL, *files.PARQUET):
        return False
    text = files.text_of(side.path, side.options.encoding, Findings())
    if found := text.lstrip('" \t\r\n').startswith("This file was created"):
        side.findings.warnings.clear()
    return found


def _with_riskless(table: pd.DataFrame, riskless: str | bool) -> pd.DataFrame:
    if not isinstance(riskless, bool):
        return table.rename(columns={checks.known("column", riskless, [*table.columns]): RISKLESS})
    found = [name for name in table.columns if riskless and words.key(name) in words.RISKLESS]
    if len(found) > 1:
        raise InputError(f"{few(found)} may each be the riskless rate: keep one")
    return table.rename(columns=dict.fromkeys(found, RISKLESS))


def _refuse_levels(table: pd.DataFrame, kind: str | None, has_rate: bool) -> None:
    """A factor's returns scatter around zero. Prices, relatives and rates stay above it."""
    for name, column in table.items():
        values = column.dropna().to_numpy()
        if name == RISKLESS or len(values) < 3 or values.min() < -0.1 * values.mean():
            continue
        swings = values - values.mean()
        is_lasting = swings[1:] @ swings[:-1] > 0.7 * (swings @ swings)
        if not (is_lasting or values.mean() > 3 * values.std()):
            continue
        if np.median(values) > 0.5 and (kind != "percent" or has_rate or values.min() > 0.8):
            raise InputError(
                f"{name} looks like prices or price relatives, not returns. For relatives, where "
                "1.01 is 1%, pass kind='relatives'; for prices, pass their pct_change()"
            )
        if not has_rate:
            raise InputError(
                f"{name} is never below zero and changes slowly, as a riskless rate does. If it is "
                f"that rate, pass riskless={name!r}; if it is a factor, pass riskless=False"
            )
