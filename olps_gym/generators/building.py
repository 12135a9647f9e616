"""What every generator needs: checks of its constants, and a market from its draws."""

from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import quotes
from olps_gym.markets.market import Market
from olps_gym.markets.names import numbered
from olps_gym.markets.status import TRADABLE


def seeded(seed: int) -> np.random.Generator:
    return np.random.default_rng(checks.whole("seed", seed))


def checked_assets(assets: int) -> int:
    return checks.whole("assets", assets, 2, quotes.MAX_ASSETS)


def checked_volatility(volatility: float) -> float:
    return checks.number("volatility", volatility, 1e-6, 0.2)


def checked_periods(periods: int, assets: int, fields: int = 1) -> int:
    count = checks.whole("periods", periods, 1)
    what, numbers = f"{count:,} periods of {assets:,} assets", count * assets * fields
    checks.size(what, numbers, "ask for fewer periods or assets", quotes.MAX_NUMBERS)
    return count


def one_or_more(given: Any) -> list[Any]:
    return list(given) if np.ndim(given) else [given]


def check_paired(what: str, *constants: tuple[Any, ...]) -> None:
    if len(set(counts := [len(each) for each in constants])) > 1 or not counts[0]:
        raise InputError(f"{what} need one value each for every effect or asset, but have {counts}")


def generated_market(name: str, relatives: Floats, expected: Floats, **known: Any) -> Market:
    """Return an undated market without gaps, with each period's mean relatives."""
    periods, assets = relatives.shape
    status, closes = np.full((periods + 1, assets), TRADABLE), pd.RangeIndex(periods + 1)
    return Market(relatives, status, closes, numbered(assets), name, expected=expected, **known)
