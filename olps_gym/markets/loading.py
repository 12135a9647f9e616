"""One door for every source of prices."""

import os
from collections.abc import Sequence

import pandas as pd

from olps_gym.markets.bundled import load_bundled
from olps_gym.markets.market import Market
from olps_gym.markets.panel import DEFAULT_MAX_GAP

Source = Market | pd.DataFrame | str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def load_market(
    source: Source,
    *,
    price_column: str | None = None,
    kind: str | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    assets: Sequence[str] | None = None,
    max_gap: int = DEFAULT_MAX_GAP,
) -> Market:
    """Return the market behind a bundled name or a DataFrame of prices."""
    if isinstance(source, Market):
        return source
    if isinstance(source, pd.DataFrame):
        return Market.from_prices(source)
    return load_bundled(str(source))
