"""Run an agent on a market."""

import math
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from olps_gym.accounting.period import FEE_SHARE, GROWTH, ROW, TURNOVER
from olps_gym.arrays import Floats
from olps_gym.envs.options import Options
from olps_gym.evaluation.metrics import log_growths
from olps_gym.evaluation.passage import Passage
from olps_gym.evaluation.result import Result
from olps_gym.evaluation.view import Agent, View, name_of
from olps_gym.markets.loading import Source, load_market


def backtest(
    agent: Agent,
    market: Source,
    *,
    start: object = 0,
    holdings: Any = None,
    **options: Unpack[Options],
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
        InputError: An option, or an action of the agent, cannot be used.
        AgentError: The agent raised.
    """
    market = load_market(market)
    first = market.position(start)
    passage = Passage(agent, market, first, holdings, options)
    passage.run(len(market))
    simulator, trace = passage.simulator, passage.trace[1:]
    traded = trace[:, ROW] > 0  # after ruin nothing changes
    moves = np.abs(simulator.weights(trace) - simulator.holdings(passage.trace[:-1]))
    result = Result(
        name=name_of(agent),
        market=market[first:],
        terms=simulator.terms,
        held=simulator.weights(trace).copy(),
        turnover=trace[:, TURNOVER].copy(),
        charged=traded * moves[:, : market.n_assets].sum(axis=1) / 2,
        fee_share=trace[:, FEE_SHARE].copy(),
        growth=np.where(traded, trace[:, GROWTH], 1.0),
        final_holdings=simulator.holdings(trace[-1]).copy(),
        hindsight=bool(getattr(agent, "hindsight", False)),
        in_sample=hasattr(agent, "has_seen") and bool(agent.has_seen(market, first)),
    )
    return replace(result, edge_share=edge_share(result))


class Scripted:
    """Plays one given action for each row of a market."""

    def __init__(self, actions: Floats) -> None:
        self.actions = actions

    def reset(self, view: View) -> None:
        pass

    def act(self, view: View) -> Floats:
        action: Floats = self.actions[view.period]
        return action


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
