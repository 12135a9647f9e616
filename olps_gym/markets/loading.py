"""One door for every source of prices."""

import pandas as pd

from olps_gym.markets.bundled import load_bundled
from olps_gym.markets.market import Market

Source = Market | pd.DataFrame | str


def load_market(source: Source) -> Market:
    """Return the market behind a bundled name or a DataFrame of prices."""
    if isinstance(source, Market):
        return source
    if isinstance(source, pd.DataFrame):
        return Market.from_prices(source)
    return load_bundled(source)
