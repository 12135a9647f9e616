"""The keywords that the environments, `backtest`, `audit` and training all accept."""

from collections.abc import Callable, Mapping
from typing import Any, TypedDict

import pandas as pd

from olps_gym import checks
from olps_gym.accounting.terms import Cost
from olps_gym.envs.rewards import RewardFunction
from olps_gym.markets.market import Market

AssetFeatures = pd.DataFrame | Mapping[str, pd.DataFrame]
MarketFeatures = pd.DataFrame | pd.Series


class TermOptions(TypedDict, total=False):
    floor: float | None
    cost: Cost
    cap: float
    cash: float | None
    delay: int


class ObservationOptions(TypedDict, total=False):
    observation: str
    window: int
    asset_features: AssetFeatures | Callable[[Market], AssetFeatures] | None
    market_features: MarketFeatures | Callable[[Market], MarketFeatures] | None


class RewardOptions(TypedDict, total=False):
    reward: str | RewardFunction
    penalty: float
    memory: float


class Options(TermOptions, ObservationOptions, RewardOptions, total=False):
    """See docs/environment.md for each keyword and its default."""


def check_names(options: Mapping[str, Any]) -> None:
    """Refuse a misspelt keyword, which would otherwise leave a default in force."""
    for name in options:
        checks.known("option", name, Options.__annotations__)


def only(group: type, options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that belong to one of the groups above."""
    return {name: value for name, value in options.items() if name in group.__annotations__}
