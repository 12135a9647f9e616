"""Run an agent on a market."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.evaluation.agent import Agent
from olps_gym.evaluation.backtester import Backtester
from olps_gym.evaluation.metrics import log_growths
from olps_gym.evaluation.result import Result
from olps_gym.evaluation.view import View
from olps_gym.markets.loading import Source, load_market


def backtest(
    agent: Agent,
    market: Source,
    *,
    start: object = 0,
    holdings: Any = None,
    **options: Any,
) -> Result:
    """Trade every period from `start` on, showing the agent only the past.

    Args:
        agent: Any object with `reset(view)` and `act(view)`.
        market: A market, or anything that `load_market` takes.
        start: The first period traded: a date, or a position (negative counts from the end).
            Earlier rows are history.
        holdings: The opening weights, in order or by name; equal weights by default.
        **options: `floor`, `cost` and the other keywords of `PortfolioEnv`.

    Raises:
        InputError: An option cannot be used, or the agent returned no weights.
        AgentError: The agent raised.
    """
    market = load_market(market)
    backtester = Backtester(agent, market, market.position(start), holdings, options)
    backtester.run(len(market))
    result = backtester.result()
    return replace(result, edge_share=edge_share(result))


class Scripted:
    """Plays one given action for each row of a market."""

    def __init__(self, actions: Floats) -> None:
        self.actions = actions

    def reset(self, view: View) -> None:
        pass

    def act(self, view: View) -> Floats:
        return view.project(self.actions[view.period])


def edge_share(result: Result) -> float | None:
    """Return the result's gain over equal weights as a share of the optimal policy's gain.

    Both yardsticks run on the same rows under the same floor and cap, without costs. The share
    is NaN where there is no edge to take, and None where the optimum is unknown.
    """
    market, terms = result.market, result.terms
    if market.optimum is None or terms.cash is not None:
        return None
    best, equal = (
        backtest(
            Scripted(actions),
            replace(market, optimum=None),
            floor=terms.floor,
            cap=terms.cap,
            cost=0,
        )
        for actions in (market.optimum, np.zeros_like(market.optimum))
    )
    taken, possible = (
        float((log_growths(run.growth) - log_growths(equal.growth)).sum()) for run in (result, best)
    )
    return taken / possible if possible > 1e-9 else math.nan
