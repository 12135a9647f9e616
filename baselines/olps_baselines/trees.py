"""The supervised ranker that papers compare with: boosted trees, and the top of their forecasts."""

from typing import Any

import pandas as pd

from olps_baselines.fitted import ModelTopK, ModelTrader
from olps_baselines.supervising import Supervised, supervised
from olps_gym import Market, Range, checks
from olps_gym.accounting.terms import Terms
from olps_gym.envs.options import only
from olps_gym.markets.status import TRADABLE
from olps_gym.registry import AgentSpec

_NAME = "top-k-trees"
_SPANS = 5, 20, 60, 250
_OWN = "top", "bottom", "horizon", "features"
_TUNING = {"max_depth": Range(1, 6, integer=True), "learning_rate": Range(0.01, 0.3, log=True)}


def past_returns(market: Market) -> dict[str, pd.DataFrame]:
    """Return each asset's rank among the tradable ones by its past returns and its volatility."""
    tradable = market.trading_status[1:] == TRADABLE
    returns = (market.relatives - 1).where(market.status[1:] == TRADABLE)
    tables = {"return": returns, "volatility": returns.pow(2).ewm(span=_SPANS[1]).mean()}
    tables |= {f"mean {span}": returns.ewm(span=span).mean() for span in _SPANS}
    return {name: table.where(tradable).rank(axis=1, pct=True) for name, table in tables.items()}


def top_k_trees(
    top: float = 0.2, bottom: float = 0, horizon: int = 1, features: Any = past_returns
) -> Supervised:
    """Return the trainer that is named "top-k-trees"."""
    from sklearn.ensemble import HistGradientBoostingRegressor  # slow to import

    # Early stopping would hold out random samples, whose neighbours in time are trained on.
    trees = HistGradientBoostingRegressor(
        learning_rate=0.05,
        max_depth=3,
        min_samples_leaf=100,
        max_features=0.5,
        early_stopping=False,
    )
    legs: dict[str, Any] = {"top": top, "bottom": bottom}
    return supervised(trees, features, horizon, tuning=_TUNING, name=_NAME, **legs)


def _train(market: Any, seed: int, **keywords: Any) -> ModelTrader | ModelTopK:
    rest = {name: value for name, value in keywords.items() if name not in _OWN}
    return top_k_trees(**only(_OWN, keywords))(market, seed=seed, **rest)


def _check(**params: Any) -> None:
    known = top_k_trees(**only(_OWN, params)).estimator.get_params()
    for name in params:
        checks.known(f"{_NAME} parameter", name, [*_OWN, "seed", "trust_features", *known])


def _check_market(market: Market, terms: Terms, **params: Any) -> None:
    top_k_trees(**only(_OWN, params)).check_market(market, terms)


SPEC = AgentSpec(
    _NAME,
    _train,
    tuning=_TUNING,
    about="Boosted trees on past returns, and equal weights in their best fifth",
    family="Supervised learner",
    check=_check,
    check_market=_check_market,
)
