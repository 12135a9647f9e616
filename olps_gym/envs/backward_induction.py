"""Backward induction over an account's balance, on a grid of its log."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.envs.rewards import LEAST_SHARE

_SHARES = 21  # the choices, from nothing at risk to the most
_DEVIATIONS = 5  # how far the returns and the grid reach
_POINTS_A_DEVIATION, _LEAST_POINTS, _MOST_POINTS = 25, 400, 2000
_TIE = 1e-9


class Lognormal(NamedTuple):
    """The means and deviations of a period's log growth in the risky and the safe part."""

    means: tuple[float, float]
    deviations: tuple[float, float]
    correlation: float

    @classmethod
    def fitted(cls, logs: Floats) -> Lognormal:
        covariance = np.cov(logs, rowvar=False)
        deviations = np.sqrt(covariance.diagonal())
        correlation = np.clip(covariance[0, 1] / max(deviations.prod(), 1e-300), -1, 1)
        return cls(tuple(logs.mean(axis=0).tolist()), tuple(deviations.tolist()), correlation)

    def quadrature(self) -> tuple[Floats, Floats]:
        """Return (2, nodes) growths of the two parts, and each node's probability."""
        grids = (np.linspace(-_DEVIATIONS, _DEVIATIONS, count) for count in (401, 41))
        own, other = (each.ravel() for each in np.meshgrid(*grids))
        shocks = own, self.correlation * own + math.sqrt(1 - self.correlation**2) * other
        logs = np.array(self.means)[:, None] + np.array(self.deviations)[:, None] * shocks
        density = np.exp(-(own**2 + other**2) / 2)
        return np.exp(logs), density / density.sum()


class AccountProblem(NamedTuple):
    """An account from now to its deadline.

    Attributes:
        flows: That of each period which is left.
        paid_in: The money that will have been paid in by the deadline.
        goal: The balance to reach, or None to maximise the utility of `risk_aversion`.
    """

    returns: Lognormal
    flows: tuple[float, ...]
    balance: float
    paid_in: float
    most_share: float
    goal: float | None
    risk_aversion: float


class BalancePolicy(NamedTuple):
    """The best share at risk at each log balance of a grid, in each period."""

    grid: Floats
    shares: Floats

    def share(self, periods_left: int, balance: float) -> float:
        return float(np.interp(math.log(balance), self.grid, self.shares[-periods_left]))


@lru_cache(maxsize=8)
def solved(problem: AccountProblem) -> BalancePolicy:
    grid, choices = _grid(problem), np.linspace(0, problem.most_share, _SHARES)
    checks.size("the plan", len(problem.flows) * len(grid), "use fewer, longer periods")
    reach, moves = _transition(problem.returns, choices, grid)
    shares, values = np.empty((len(problem.flows), len(grid))), None
    for period, flow in reversed([*enumerate(problem.flows)]):
        after = np.exp(grid) + flow
        if values is None:
            before_flow = _at_the_deadline(problem, grid, flow)
        else:
            before_flow = np.interp(np.log(after.clip(min=1e-300)), grid, values)
            before_flow[after <= 0] = (
                0 if problem.goal is not None else _utility(problem, 0 * after[0])
            )
        expected = sliding_window_view(np.pad(before_flow, reach, "edge"), len(moves)) @ moves
        values = expected.max(axis=1)
        # Of equally good shares, as where the goal is certain, the least is taken.
        shares[period] = choices[
            (expected >= (values - _TIE * abs(values))[:, None]).argmax(axis=1)
        ]
    return BalancePolicy(grid, shares)


def _grid(problem: AccountProblem) -> Floats:
    """Return log balances that cover where the account may go."""
    periods, flows, returns = len(problem.flows), np.array(problem.flows), problem.returns
    deviation = max(problem.most_share * max(returns.deviations), 1e-4)
    drift = problem.most_share * periods * np.array([0, *returns.means])
    spread = _DEVIATIONS * deviation * math.sqrt(periods)
    low = math.log(problem.balance) + drift.min() - spread
    if (flows < 0).any():
        low = min(low, math.log(-flows[flows < 0].max()) - _DEVIATIONS * deviation)
    high = math.log(problem.balance + flows.clip(min=0).sum()) + drift.max() + spread
    points = round(_POINTS_A_DEVIATION * (high - low) / deviation)
    return np.linspace(low, high, min(max(points, _LEAST_POINTS), _MOST_POINTS))


def _transition(returns: Lognormal, choices: Floats, grid: Floats) -> tuple[int, Floats]:
    """Return how many points a period may move, and (moves, choices): the chance of each move."""
    (risky, safe), probabilities = returns.quadrature()
    growths = np.outer(choices, risky) + np.outer(1 - choices, safe)
    steps = (np.log(growths.clip(min=1e-300)) / (grid[1] - grid[0])).clip(-len(grid), len(grid))
    reach, below = math.ceil(np.abs(steps).max()) + 1, np.floor(steps)
    moves = np.zeros((2 * reach + 1, len(choices)))
    # A move between two points is shared between them, which keeps its mean.
    for k, (point, excess) in enumerate(zip(below.astype(int) + reach, steps - below, strict=True)):
        moves[:, k] = np.bincount(point, probabilities * (1 - excess), len(moves))
        moves[:, k] += np.bincount(point + 1, probabilities * excess, len(moves))
    return reach, moves


def _at_the_deadline(problem: AccountProblem, grid: Floats, flow: float) -> Floats:
    """Return the reward of each log balance before the last flow."""
    if problem.goal is None:
        return _utility(problem, np.exp(grid) + flow)
    needed = math.log(max(problem.goal - flow, 1e-300))
    return np.asarray(np.clip((grid - needed) / (grid[1] - grid[0]) + 0.5, 0, 1))


def _utility(problem: AccountProblem, balances: Floats) -> Floats:
    """This leaves out the reward's constant, beside which large balances would all look alike."""
    shares, power = np.maximum(balances / problem.paid_in, LEAST_SHARE), 1 - problem.risk_aversion
    return np.asarray(shares**power / power if power else np.log(shares))
