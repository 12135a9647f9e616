"""From a table of prices, gaps and all, to price relatives and each asset's status."""

import numpy as np
import pandas as pd

from olps_gym.arrays import Codes, Floats
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

DEFAULT_MAX_GAP = 5


def relatives_and_status(prices: Floats, max_gap: int) -> tuple[Floats, Codes]:
    """Turn T + 1 closes (NaN where there is no price) into T relatives and T + 1 statuses."""
    quoted = ~np.isnan(prices)
    closes = np.arange(len(prices))[:, None]
    silence = closes - np.maximum.accumulate(np.where(quoted, closes, -1), axis=0)
    last = pd.DataFrame(prices).ffill().to_numpy()
    listed = (last > 0) & (silence <= max_gap)
    status = np.where(listed, np.where(quoted, TRADABLE, FROZEN), ABSENT).astype(np.int8)
    relatives = np.ones_like(prices[1:])
    np.divide(last[1:], last[:-1], out=relatives, where=listed[:-1])
    return relatives, status
