"""Generated markets whose best causal policy is known, and what that policy earns."""

import numpy as np

from olps_gym.envs.families import family
from olps_gym.errors import InputError
from olps_gym.evaluation.backtest import Scripted, backtest
from olps_gym.generators.alternating import alternating
from olps_gym.generators.bootstrap import bootstrap
from olps_gym.generators.bounce import bounce
from olps_gym.generators.catalogue import NAMES
from olps_gym.generators.crashes import crashes
from olps_gym.generators.hidden_regimes import hidden_regimes
from olps_gym.generators.kelly import kelly
from olps_gym.generators.lead_lag import lead_lag
from olps_gym.generators.lognormal import lognormal
from olps_gym.generators.planted import noise, planted
from olps_gym.generators.regimes import regimes
from olps_gym.generators.signals import signals
from olps_gym.generators.switching import switching
from olps_gym.markets.market import Market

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
    "lognormal",
    "noise",
    "optimal_growth",
    "planted",
    "regimes",
    "signals",
    "switching",
]


def optimal_growth(market: Market, floor: float = 0.0) -> float:
    """Return the log growth per period of the best policy on these rows, without costs."""
    if market.optimum is None:
        raise InputError(f"the best policy on {market.name} is not known")
    best = backtest(Scripted(market.optimum), market, floor=floor, cost=0)
    return float(np.log(best.growth).mean())
