"""The classic strategies, and the registry that makes them by name."""

import inspect
from typing import Any

from olps_baselines.accounts.base import AccountRule as AccountRule
from olps_baselines.allocator import Allocator as Allocator
from olps_baselines.base import Baseline as Baseline
from olps_baselines.base import Learner as Learner
from olps_baselines.base import OccasionalTrader as OccasionalTrader
from olps_baselines.forecasting.features import forecasts as forecasts
from olps_baselines.refitted import Refitted as Refitted
from olps_baselines.supervising import supervised as supervised
from olps_baselines.top_k import TopK as TopK
from olps_baselines.trading import ForecastTrader as ForecastTrader
from olps_baselines.trees import top_k_trees as top_k_trees
from olps_gym import checks
from olps_gym.errors import SolverError as SolverError
from olps_gym.tuning import Range

# The registry: importing a class here registers it under its `name`, in this order.
# isort: off
from olps_baselines.strategies.constant import EqualWeight as EqualWeight, BuyAndHold as BuyAndHold
from olps_baselines.strategies.rules import PanicSeller as PanicSeller
from olps_baselines.strategies.rules import PerformanceChaser as PerformanceChaser
from olps_baselines.strategies.rules import DipBuyer as DipBuyer
from olps_baselines.strategies.bandit import Bandit as Bandit
from olps_baselines.strategies.bayes_kelly import BayesKelly as BayesKelly
from olps_baselines.strategies.pamr import PAMR as PAMR, PAMR1 as PAMR1, PAMR2 as PAMR2
from olps_baselines.strategies.olmar import OLMAR as OLMAR, OLMAR2 as OLMAR2
from olps_baselines.strategies.rmr import RMR as RMR
from olps_baselines.strategies.rprt import RPRT as RPRT
from olps_baselines.strategies.ppt import PPT as PPT
from olps_baselines.strategies.sspo import SSPO as SSPO
from olps_baselines.strategies.aictr import AICTR as AICTR
from olps_baselines.strategies.cwmr import CWMRVar as CWMRVar, CWMRStdev as CWMRStdev
from olps_baselines.strategies.anticor import Anticor as Anticor, Anticor2 as Anticor2
from olps_baselines.strategies.tco import TCO1 as TCO1, TCO2 as TCO2
from olps_baselines.strategies.corn import CORN as CORN, CORNU as CORNU, CORNK as CORNK
from olps_baselines.strategies.bk import BK as BK
from olps_baselines.strategies.bnn import BNN as BNN
from olps_baselines.strategies.up import UP as UP
from olps_baselines.strategies.eg import EG as EG
from olps_baselines.strategies.ons import ONS as ONS
from olps_baselines.strategies.low_risk import InverseVolatility as InverseVolatility
from olps_baselines.strategies.low_risk import MinimumVariance as MinimumVariance
from olps_baselines.strategies.mean_variance import MeanVariance as MeanVariance
from olps_baselines.strategies.risk_parity import RiskParity as RiskParity
from olps_baselines.strategies.hrp import HRP as HRP
from olps_baselines.strategies.momentum import Momentum as Momentum
from olps_baselines.strategies.hindsight import BestAsset as BestAsset, BCRP as BCRP
from olps_baselines.accounts.schedules import ConstantMix as ConstantMix, GlidePath as GlidePath
from olps_baselines.accounts.cppi import CPPI as CPPI
from olps_baselines.accounts.volatility_target import VolatilityTarget as VolatilityTarget
from olps_baselines.accounts.dynamic_programming import DynamicProgramming as DynamicProgramming
# isort: on

_REGISTRY: dict[str, type[Baseline]] = {
    found.name: found
    for found in list(globals().values())
    if isinstance(found, type) and issubclass(found, Baseline) and hasattr(found, "name")
}


def names() -> list[str]:
    """Return the name of every baseline that can trade any market, family by family."""
    return [name for name in _REGISTRY if name not in account_rules()]


def account_rules() -> list[str]:
    """Return the names of the rules for an account, which need a safe asset."""
    return [name for name, found in _REGISTRY.items() if issubclass(found, AccountRule)]


def make(name: str, /, **params: Any) -> Baseline:
    """Return a new baseline.

    Raises:
        InputError: The name or a parameter is unknown, or a value is out of range.
    """
    strategy = _find(name)
    for parameter in params:
        checks.known(f"{name} parameter", parameter, inspect.signature(strategy).parameters)
    return strategy(**params)


def about(name: str) -> str:
    """Return a baseline's idea in one short line."""
    return _find(name).about


def tuning(name: str) -> dict[str, Range]:
    """Return the ranges over which a baseline's parameters may be tuned."""
    return dict(_find(name).tuning)


def _find(name: str) -> type[Baseline]:
    return _REGISTRY[checks.known("baseline", name, _REGISTRY)]
