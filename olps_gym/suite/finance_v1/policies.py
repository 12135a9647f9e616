"""The best policies and the baselines of finance-v1's accounts, as functions of observations.

Each plan is worked out by backward induction when it is first needed.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from olps_gym.arrays import Floats, Singles
from olps_gym.envs.backward_induction import AccountProblem, Lognormal, solved

_DRAWDOWNS, _SHARES = 200, 81  # the points of each grid


@dataclass(frozen=True)
class ConstantMix:
    weights: tuple[float, ...]

    def __call__(self, observations: Singles) -> Floats:
        return np.tile(self.weights, (len(observations), 1))


@dataclass(frozen=True)
class BalancePlan:
    """Splits the balance between a safe asset and a risky one, in yearly periods.

    The first two numbers of an observation must be the log balance and the time left.
    """

    mean: tuple[float, float]
    volatility: tuple[float, float]
    correlation: float
    years: int
    flow: float = 0.0
    goal: float | None = None
    risk_aversion: float = 1.0

    def __call__(self, observations: Singles) -> Floats:
        grid, shares = solved(self._problem)
        periods = self.years - np.rint(observations[:, 1] * self.years)
        share = _looked_up(grid, shares, periods, observations[:, 0])
        return np.column_stack([1 - share, share])

    @property
    def _problem(self) -> AccountProblem:
        safe, risky = (m - s**2 / 2 for m, s in zip(self.mean, self.volatility, strict=True))
        return AccountProblem(
            returns=Lognormal((risky, safe), self.volatility[::-1], self.correlation),
            flows=(self.flow,) * self.years,
            balance=1.0,
            paid_in=1 + self.years * max(self.flow, 0),
            most_share=1.0,
            goal=self.goal,
            risk_aversion=self.risk_aversion,
        )


@dataclass(frozen=True)
class DrawdownPlan:
    """Holds one asset against cash, for the greatest growth until the account is stopped.

    The first two numbers of an observation must be the drawdown and the time left.

    Attributes:
        mean, volatility: Those of one period.
    """

    mean: float
    volatility: float
    periods: int
    limit: float
    most_share: float

    def __call__(self, observations: Singles) -> Floats:
        grid, shares = _drawdown_shares(self)
        periods = self.periods - np.rint(observations[:, 1] * self.periods)
        # In single precision the log's last bit depends on the processor, and an account's path
        # amplifies that bit until it decides a stop.
        depths = -np.log1p(-observations[:, 0], dtype=np.float64)
        share = _looked_up(grid, shares, periods, depths)
        return np.column_stack([share, 1 - share])


@cache
def _drawdown_shares(plan: DrawdownPlan) -> tuple[Floats, Floats]:
    """Return a grid of the log of the peak over the wealth, and each period's best share on it."""
    grid, step = np.linspace(0, -math.log1p(-plan.limit), _DRAWDOWNS, retstep=True)
    choices, shocks = np.linspace(0, plan.most_share, _SHARES), np.linspace(-6, 6, 601)
    chances = np.exp(-(shocks**2) / 2) / np.exp(-(shocks**2) / 2).sum()
    returns = np.expm1(plan.mean - plan.volatility**2 / 2 + plan.volatility * shocks)
    growths = np.log1p(np.outer(choices, returns))
    # A move between two points is shared between them. One past the limit ends all growth.
    moves = np.zeros((_SHARES, _DRAWDOWNS * _DRAWDOWNS))
    for own, growth in zip(moves, growths, strict=True):
        places = ((grid[:, None] - growth) / step).clip(min=0)
        going_on = np.where(places <= _DRAWDOWNS - 1 + 1e-9, chances, 0.0)
        below = places.astype(np.int64).clip(max=_DRAWDOWNS - 2)
        cells, excess = below + _DRAWDOWNS * np.arange(_DRAWDOWNS)[:, None], places - below
        own += np.bincount(cells.ravel(), (going_on * (1 - excess)).ravel(), len(own))
        own += np.bincount(cells.ravel() + 1, (going_on * excess).ravel(), len(own))
    values, shares = np.zeros(_DRAWDOWNS), np.empty((plan.periods, _DRAWDOWNS))
    for period in reversed(range(plan.periods)):
        later = (moves.reshape(-1, _DRAWDOWNS) @ values).reshape(_SHARES, -1)
        expected = (growths @ chances)[:, None] + later
        values, shares[period] = expected.max(axis=0), choices[expected.argmax(axis=0)]
    return grid, shares


def _looked_up(grid: Floats, shares: Floats, periods: Floats, states: Floats | Singles) -> Floats:
    """Interpolate each episode's share in the row of its period."""
    found, rows = np.empty(len(states)), periods.astype(np.int64).clip(0, len(shares) - 1)
    for row in np.unique(rows):
        found[rows == row] = np.interp(states[rows == row], grid, shares[row])
    return found
