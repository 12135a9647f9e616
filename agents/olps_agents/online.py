"""Go on learning during a backtest, from the periods that have already ended."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from olps_agents.description import Description
from olps_agents.direct.inputs import WARM_UP
from olps_agents.direct.network import Direct
from olps_agents.direct.training import DirectTrainer
from olps_agents.networks.base import Network
from olps_agents.networks.rollout import RolloutNetwork
from olps_agents.randomness import seeded
from olps_agents.settings import LOG_GROWTH, algorithm
from olps_agents.trainers.gradient import GradientTrainer
from olps_agents.training_markets import TrainingMarkets
from olps_gym import InputError, Market, View
from olps_gym.envs.episodes import Schedule
from olps_gym.envs.simulator import Simulator
from olps_gym.markets.bars import BAR_FIELDS
from olps_gym.markets.status import OUTSIDE

EVERY = 50  # periods between two rounds of updates
_STEPS = 10  # in each round
_RECENT = 1500  # the rows that a round learns from
_SLOWDOWN = 3  # the learning rate is that of training, divided by this


def check(description: Description) -> None:
    """Refuse `online` for an agent whose training cannot be repeated from a view."""
    own = description.network or description.objective != LOG_GROWTH or description.layout.extras
    is_plain = not own and "init" not in description.environment
    can_learn = "online" in algorithm(description.algorithm).applicable and is_plain
    if description.settings.online and not can_learn:
        raise InputError(
            "only direct learns online, and from past prices alone: no other features, shown "
            "terms or account, and no network, objective or init"
        )


def learn_from_past(network: Network, view: View, description: Description) -> Network:
    """Return the network after learning from the most recent rows, under the terms of the test."""
    # It is trained from scratch, since cross-validation needs folds that have not seen these rows.
    from_scratch = not isinstance(network, RolloutNetwork)
    rows = max(description.data.periods, _RECENT) if from_scratch else _RECENT
    if view.period < view.terms.delay + (
        min(description.data.periods, _RECENT) if from_scratch else EVERY
    ):
        return network
    options = view.terms.changed(flow=0.0, drawdown_limit=None)
    options |= {"observation": description.observation, "window": network.layout.window}
    if view.terms.capital is not None:
        options["capital"] = min(max(view.terms.capital * view.balance, 1e-9), 1e18)
    recent = _recent(view, rows, description.data.periods_per_year)
    markets, settings = TrainingMarkets(recent, options, 0.0, Schedule()), description.settings
    seed = description.seed + view.period
    with torch.enable_grad(), seeded(seed):
        if from_scratch:
            fresh = Direct(network.layout, settings)
            trainer = DirectTrainer(fresh, markets, replace(settings, steps=_STEPS // 2), seed)
            trainer.prepare()
            for step in range(1, 1 + trainer.settings.steps):
                trainer.step(step)
            fresh.trade_in(view.terms.assets, view.terms.has_cash)
            _warm_up(fresh, markets.whole[0])
            return fresh
        slower = replace(settings, learning_rate=settings.learning_rate / _SLOWDOWN)
        gradient = GradientTrainer(network, markets, slower, seed)
        for _ in range(_STEPS):
            gradient.step()
    return network


def _warm_up(network: Network, simulator: Simulator) -> None:
    """Show a network the closes of a market, up to the one before its last."""
    rows = np.arange(len(simulator.market))[-WARM_UP:]
    for observation in simulator.observe(simulator.open_accounts(rows, rows)):
        network.remember(torch.from_numpy(observation[None]))


def _recent(view: View, rows: int, periods_per_year: float) -> Market:
    """Return the last rows of the view as a market, without cash."""
    first = max(view.period - rows, 1)  # a view has no bar for the very first close
    risky = slice(None if view.terms.cash is None else -1)
    fields = {n: view.fields[n][first - 1 :, risky].copy() for n in BAR_FIELDS if n in view.fields}
    bars: dict[str, Any] = {name: fields.get(name) for name in ("open", "high", "low", "close")}
    status = view.status[first:, risky]
    return Market(
        view.relatives[first:, risky].copy(),
        status & ~OUTSIDE,
        pd.RangeIndex(first, view.period + 1),
        view.terms.assets[risky],
        undated_periods_per_year=periods_per_year,
        money=fields["close"] * fields["volume"] if "volume" in fields else None,
        members=status < OUTSIDE if (status >= OUTSIDE).any() else None,
        **bars,
    )
