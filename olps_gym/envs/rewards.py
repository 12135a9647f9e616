"""Rewards. They read the accounts and never change the wealth."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from olps_gym import checks
from olps_gym.accounting.period import GROWTH, MEAN, OF_PEAK, REWARD, SQUARE
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inlined
from olps_gym.markets.status import TRADABLE

NAMES = (
    "log-growth",
    "excess-growth",
    "differential-sharpe",
    "variance-penalty",
    "drawdown-penalty",
)
_LOG, _EXCESS, _SHARPE, _VARIANCE, _DRAWDOWN = range(len(NAMES))
_KIND, _PENALTY, _RATE = range(3)

RUIN = math.log(1e-12)  # stands in for log 0, which no learner can use
FIRST_SQUARE = 1e-4  # the differential Sharpe ratio starts from a volatility of 1% a period
_LEAST_VARIANCE = 1e-8


@dataclass(frozen=True)
class Period:
    """What a reward function learns about the period just ended.

    Attributes:
        row: The period's position in the market.
        weights: The weights held through it.
        relatives: Its price relatives.
        turnover: The share of the money that moved.
        growth: Wealth after over wealth before, net of the fee.
        wealth: Wealth after, from 1 at the episode's start.
    """

    row: int
    weights: Floats
    relatives: Floats
    turnover: float
    growth: float
    wealth: float


RewardFunction = Callable[[Period], float]


def reward_settings(
    *, reward: str | RewardFunction = "log-growth", penalty: float = 1.0, memory: float = 100.0
) -> Floats:
    """Check a reward's options and pack them for `score`."""
    kind = _LOG if callable(reward) else NAMES.index(checks.known("reward", reward, NAMES))
    penalty = checks.number("penalty", penalty, 0)
    return np.array([kind, penalty, 1 / checks.number("memory", memory, 2)])


@inlined
def score(account: Floats, relatives: Floats, status: Codes, settings: Floats) -> None:
    """Write the reward for the period that the account has just traded."""
    growth, kind = account[GROWTH], settings[_KIND]
    reward = _log(growth)
    if kind == _EXCESS:
        reward -= _log(_equal_weight_growth(relatives, status))
    elif kind == _SHARPE:  # Moody and Saffell, IEEE Trans. Neural Networks 2001
        mean, square = account[MEAN], account[SQUARE]
        mean_change, square_change = growth - 1.0 - mean, (growth - 1.0) ** 2 - square
        variance = max(square - mean**2, _LEAST_VARIANCE)
        reward = (square * mean_change - 0.5 * mean * square_change) / variance**1.5
        account[MEAN] += settings[_RATE] * mean_change
        account[SQUARE] += settings[_RATE] * square_change
    elif kind == _VARIANCE:
        surprise = reward - account[MEAN]
        account[MEAN] += settings[_RATE] * surprise
        reward -= settings[_PENALTY] * surprise**2
    elif kind == _DRAWDOWN:
        before = account[OF_PEAK]
        account[OF_PEAK] = min(before * growth, 1.0)
        reward -= settings[_PENALTY] * max(before - account[OF_PEAK], 0.0)
    account[REWARD] = reward


@inlined
def _log(growth: float) -> float:
    return math.log(growth) if growth > 0.0 else RUIN


@inlined
def _equal_weight_growth(relatives: Floats, status: Codes) -> float:
    total, count = 0.0, 0
    for i in range(len(relatives)):
        if status[i] == TRADABLE:
            total += relatives[i]
            count += 1
    return total / count if count else 1.0
