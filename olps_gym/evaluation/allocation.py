"""An agent's decision at a market's last close."""

from typing import Any, Unpack

import pandas as pd

from olps_gym.envs.options import Options
from olps_gym.errors import InputError
from olps_gym.evaluation.passage import Passage
from olps_gym.evaluation.view import Agent, name_of
from olps_gym.markets.loading import Source, load_market


def next_weights(
    agent: Agent, market: Source, *, holdings: Any = None, **options: Unpack[Options]
) -> pd.DataFrame:
    """Return each asset's `holding` and `target` for the period after the market ends.

    The whole market is the agent's history. The arguments are those of `backtest`.
    """
    if getattr(agent, "hindsight", False):
        raise InputError(f"{name_of(agent)} needs the future, so it cannot allocate")
    market = load_market(market)
    passage = Passage(agent, market, len(market), holdings, options)
    passage.run(len(market))
    view = passage.view
    columns = {"holding": view.weights, "target": view.project(passage.decide()[0])}
    return pd.DataFrame(columns, list(view.terms.assets))
