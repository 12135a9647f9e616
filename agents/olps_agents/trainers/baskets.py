"""Split a wide market into baskets, on which a policy that all assets share can learn.

One reward says little about each of hundreds of noisy weights, and much about each of twenty.
"""

import math
from typing import Any

import numpy as np

from olps_gym import Market
from olps_gym.envs.simulator import Simulator
from olps_gym.markets.status import ABSENT, TRADABLE

WIDEST = 40  # a market of more assets is split
_SIZE = 20
_LEAST_ROWS = 20


def baskets(simulator: Simulator, seed: int) -> list[tuple[Market, dict[str, Any]]]:
    """Return random baskets that hold each asset once, each with its share of the money."""
    market, terms = simulator.market, simulator.terms
    if market.n_assets <= WIDEST:
        return [(market, simulator.options)]
    options: dict[str, Any] = (
        simulator.options | terms.keywords | {"trust_features": True}
    )  # checked already
    for name in ("asset_features", "market_features"):
        if callable(options.get(name)):  # a feature may compare an asset with all the others
            options[name] = options[name](market)
    priced = np.flatnonzero((market.status == TRADABLE).sum(axis=0) > _LEAST_ROWS + terms.delay)
    if len(priced) < _SIZE:
        return [(market, simulator.options)]
    shuffled, found = np.random.default_rng(seed).permutation(priced), []
    for chosen in np.array_split(shuffled, math.ceil(len(priced) / _SIZE)):
        basket = market.with_assets([market.assets[i] for i in chosen])
        share, own = len(chosen) / market.n_assets, dict(options)
        own["floor"] = terms.floor / share
        if terms.cap is not None:
            listed = (basket.status != ABSENT).sum(axis=1)
            own["cap"] = min(max(terms.cap / share, 1 / listed[listed > 0].min()), 1 + terms.short)
        if terms.capital is not None:
            own["capital"] = terms.capital * share
        if isinstance(own["cost"], dict):
            own["cost"] = {name: own["cost"][name] for name in basket.assets}
        found.append((basket, own))
    return found
