"""Markets whose best past-only policy is known, and what that policy earns."""

import numpy as np

from olps_gym.envs.families import family
from olps_gym.errors import InputError
from olps_gym.evaluation.backtest import Scripted, backtest
from olps_gym.markets.market import Market
from olps_gym.markets.synthetic import (
    NAMES,
    alternating,
    bootstrap,
    bounce,
    crashes,
    hidden_regimes,
    kelly,
    lead_lag,
    noise,
    planted,
    regimes,
    signals,
    switching,
)

__all__ = [
    "NAMES",
    "alternating",
    "bootstrap",
    "bounce",
    "crashes",
    "family",
    "hidden_regimes",
    "kelly",
    "lead_lag",
    "noise",
    "optimal_growth",
    "planted",
    "regimes",
    "signals",
    "switching",
]


def optimal_growth(market: Market, floor: float = 0.0) -> float:
    """Return the log growth a period of the best policy on these rows, without costs."""
    if market.optimum is None:
        raise InputError(f"the best policy on {market.name} is not known")
    best = backtest(Scripted(market.optimum), market, floor=floor, cost=0)
    return float(np.log(best.growth).mean())
