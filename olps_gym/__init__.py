"""Online portfolio selection: markets, Gymnasium environments and a fair harness."""

import importlib
from typing import TYPE_CHECKING, Any

from olps_gym import (
    suite,  # noqa: F401 - importing it registers the tasks with Gymnasium
    synthetic,
)
from olps_gym.envs.portfolio import PortfolioEnv
from olps_gym.envs.registration import register_environments
from olps_gym.envs.sources import baskets
from olps_gym.envs.vector import PortfolioVectorEnv
from olps_gym.errors import (
    AgentError,
    EpisodeError,
    InputError,
    LookAheadError,
    OlpsError,
    PriceWarning,
)
from olps_gym.evaluation.agent import Agent
from olps_gym.evaluation.allocation import next_weights
from olps_gym.evaluation.audit import audit
from olps_gym.evaluation.backtest import backtest
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.evaluation.result import Result
from olps_gym.evaluation.training import Training, TrainingSpan
from olps_gym.evaluation.view import View
from olps_gym.markets.market import Market
from olps_gym.markets.summary import describe
from olps_gym.reading.loading import load_market
from olps_gym.reading.universes import most_traded
from olps_gym.registry import make_agent
from olps_gym.simulation.outcomes import Simulation
from olps_gym.simulation.simulating import simulate
from olps_gym.spaces import Simplex
from olps_gym.tuning import Range

if TYPE_CHECKING:
    from olps_gym.evaluation.forecast_analysis import ForecastAnalysis, analyse_forecast
    from olps_gym.ranking import Ranking, compare

__all__ = [
    "Agent",
    "AgentError",
    "EpisodeError",
    "ForecastAnalysis",
    "InputError",
    "LookAheadError",
    "Market",
    "OlpsError",
    "PolicyAgent",
    "PortfolioEnv",
    "PortfolioVectorEnv",
    "PriceWarning",
    "Range",
    "Ranking",
    "Result",
    "Simplex",
    "Simulation",
    "Training",
    "TrainingSpan",
    "View",
    "analyse_forecast",
    "audit",
    "backtest",
    "baskets",
    "compare",
    "describe",
    "load_market",
    "make_agent",
    "most_traded",
    "next_weights",
    "simulate",
    "synthetic",
]

_SLOW_TO_IMPORT = dict.fromkeys(("Ranking", "compare"), ".ranking") | dict.fromkeys(
    ("ForecastAnalysis", "analyse_forecast"), ".evaluation.forecast_analysis"
)

register_environments()


def __getattr__(name: str) -> Any:
    if name not in _SLOW_TO_IMPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_SLOW_TO_IMPORT[name], __name__), name)
