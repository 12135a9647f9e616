"""The ten tasks of core-v1. They are released, and never change: a change is a new version."""

from collections.abc import Callable
from typing import Any

from olps_gym import synthetic
from olps_gym.markets.market import Market
from olps_gym.suite.definition import Task
from olps_gym.suite.suites import Suite

_USUAL: dict[str, Any] = {"floor": 0.0, "cost": 0.0, "window": 20, "episode_length": 1000}


def _task(
    name: str,
    asks_for: str,
    about: str,
    generator: Callable[..., Market],
    constants: dict[str, Any],
    **options: Any,
) -> Task:
    markets = synthetic.family(generator, **{"volatility": 0.02} | constants)
    return Task(name, markets, asks_for=asks_for, about=about, **_USUAL | options)


_TASKS = (
    _task(
        "signal",
        "Reading a signal",
        "Among 5 assets, the last period's relative returns partly reverse.",
        synthetic.planted,
        {"assets": 5, "strength": -0.2, "lag": 1},
        floor=0.05,
    ),
    _task(
        "wide",
        "Scale",
        "Among 200 assets, relative returns recur weakly three periods later.",
        synthetic.planted,
        {"assets": 200, "strength": 0.05, "lag": 3},
    ),
    _task(
        "peers",
        "Looking across assets",
        "Each of 10 assets repeats a part of another's last return.",
        synthetic.lead_lag,
        {"assets": 10, "strength": 0.2, "ring": (4, 6, 2, 7, 3, 5, 9, 0, 8, 1)},
    ),
    _task(
        "late",
        "Credit for a delayed action",
        "Orders are filled two periods late, so only the weaker of two effects can be traded.",
        synthetic.planted,
        {"assets": 5, "strength": (-0.3, 0.1), "lag": (1, 5)},
        delay=2,
    ),
    _task(
        "scarce",
        "Not overfitting",
        "A weak reversal must be learned from one history of 1,000 rows.",
        synthetic.planted,
        {"assets": 10, "strength": -0.1, "lag": 2},
        history=1000,
        new_test_markets=True,
    ),
    _task(
        "adapt",
        "Learning within an episode",
        "Each episode has momentum or reversal at a lag of its own, which is not shown.",
        synthetic.switching,
        {"assets": 5, "strength": 0.2, "lags": 5, "stay": 1.0},
        window=5,
        episode_length=250,
    ),
    _task(
        "patience",
        "Planning around a fee",
        "A shown signal predicts the returns, but a trade costs 1%.",
        synthetic.signals,
        {"strength": 0.002, "persistence": 0.9, "names": "signal"},
        cost=0.01,
        window=0,
        asset_features=["signal"],
    ),
    _task(
        "two-speeds",
        "Telling a lasting signal from a brief one",
        "Two signals are shown, a trade costs 2%, and the stronger signal soon fades.",
        synthetic.signals,
        {"strength": (0.003, 0.001), "persistence": (0.3, 0.97), "names": ("fast", "slow")},
        cost=0.02,
        window=0,
        asset_features=["fast", "slow"],
    ),
    _task(
        "memory",
        "Inferring a hidden state",
        "An unseen regime favours one of two assets, and only the last return is shown.",
        synthetic.hidden_regimes,
        {"assets": 2, "drift": 0.003, "stay": 0.98},
        cost=0.02,
        window=1,
    ),
    _task(
        "tails",
        "Sizing against rare crashes",
        "One rising asset may be bought with borrowed money, and now and then loses 25%.",
        synthetic.crashes,
        {"drift": 0.0013, "loss": 0.25, "chance": 0.002, "volatility": 0.01},
        cash=0.0,
        short=3.0,
        borrow=0.0,
    ),
)

SUITE = Suite("core-v1", _TASKS)
