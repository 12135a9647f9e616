"""The twelve tasks of finance-v1. Once released, they never change: a change is a new version."""

from functools import partial
from typing import Any

from olps_gym import synthetic
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.suite.definition import Task
from olps_gym.suite.finance_v1 import markets
from olps_gym.suite.finance_v1.policies import BalancePlan, ConstantMix, DrawdownPlan
from olps_gym.suite.suites import Suite

_market = partial(Task, floor=0.0, cost=0.0, episode_length=1000, test_episodes=20)
_one_history = partial(_market, history=10_000)
_LEVERAGE: dict[str, Any] = {"cash": 0.0, "short": 4.0, "borrow": 0.0}
_NEUTRAL: dict[str, Any] = {"cash": 0.0, "exposure": 0.0, "borrow": 0.0}

_MARKETS = (
    _market(
        "merton",
        markets.merton,
        asks_for="Sizing correlated bets",
        about="Three assets have constant means and correlations, and money can be borrowed.",
        **_LEVERAGE,
    ),
    _market(
        "volatility",
        markets.volatility,
        test_episodes=50,
        asks_for="Timing the risk",
        about="One asset has a constant mean and a GARCH variance, and money can be borrowed.",
        **_LEVERAGE,
    ),
    _one_history(
        "timing",
        markets.timing,
        test_episodes=50,
        asks_for="Timing the market",
        about="A shown signal predicts five correlated assets alike, and there is cash.",
        cash=0.0,
        market_features=["signal"],
    ),
    _one_history(
        "rotation",
        markets.rotation,
        asks_for="Telling assets apart",
        about="Each of 8 assets responds in its own way to two shown signals of the market.",
        market_features=["first signal", "second signal"],
    ),
    _one_history(
        "followers",
        markets.followers,
        asks_for="Finding who follows whom",
        about="Each of 10 assets repeats a part of another's return of 2 to 4 periods ago.",
    ),
    _one_history(
        "pairs",
        markets.pairs,
        asks_for="Finding pairs",
        about="The prices of 8 assets form unknown pairs, whose spreads revert.",
    ),
    _one_history(
        "hedged",
        markets.hedged,
        asks_for="Hedging",
        about="Shown signals predict 12 assets, in a neutral book, under two large factors.",
        short=5.0,
        asset_features=["signal"],
        **_NEUTRAL,
    ),
    _market(
        "characteristics",
        markets.characteristics,
        history=180,
        episode_length=60,
        asks_for="Finding a few nonlinear effects among many features",
        about="Three of 50 characteristics predict 200 assets, and training has 180 months.",
        short=1.0,
        cap=0.02,
        window=0,
        asset_features=markets.CHARACTERISTICS,
        market_features=["signal"],
        **_NEUTRAL,
    ),
)


def _yearly(
    name: str, assets: dict[str, Any], years: int, mix: float, own: dict[str, Any], **rest: Any
) -> Task:
    """Return an account of a safe and a risky asset. `mix` is the best constant share at risk."""
    plan, shown = BalancePlan(**assets, years=years, **own), ["balance", "time_left"]
    return _market(
        name,
        synthetic.family(synthetic.lognormal, **assets, periods_per_year=1),
        episode_length=years,
        best=PolicyAgent(plan, "best", window=0, show_account=shown),
        baseline=ConstantMix((1 - mix, mix)),
        window=0,
        reward="goal" if "goal" in own else "utility",
        **own | rest,
    )


_BONDS_AND_STOCKS = {"mean": (0.015, 0.065), "volatility": (0.05, 0.18), "correlation": 0.1}
_WEEKS = 52

_ACCOUNTS = (
    _yearly(
        "goal",
        {"mean": (0.0526, 0.0886), "volatility": (0.037, 0.195), "correlation": 0.2},
        10,
        1.0,
        {"goal": 2.0},
        test_episodes=10_000,
        asks_for="Reaching a goal",
        about="The money must double within 10 years. 0 is the best constant mix.",
    ),
    _yearly(
        "retiree",
        _BONDS_AND_STOCKS,
        30,
        0.65,
        {"goal": 0.0, "flow": -0.045},
        test_episodes=12_000,
        asks_for="Making money last",
        about="4.5% of the first balance is spent in each of 30 years. 0 is the best constant mix.",
    ),
    _yearly(
        "saver",
        _BONDS_AND_STOCKS,
        30,
        0.5,
        {"risk_aversion": 5.0, "flow": 1.0},
        test_episodes=30_000,
        asks_for="Allowing for later savings",
        about="A cautious saver pays in for 30 years. 0 is the best constant mix.",
    ),
    _market(
        "stop-loss",
        synthetic.family(synthetic.lognormal, mean=0.08, volatility=0.16, periods_per_year=_WEEKS),
        episode_length=5 * _WEEKS,
        test_episodes=10_000,
        best=PolicyAgent(
            DrawdownPlan(0.08 / _WEEKS, 0.16 / _WEEKS**0.5, 5 * _WEEKS, 0.25, 4.0),
            "best",
            window=0,
            show_account=["drawdown", "time_left"],
        ),
        baseline=ConstantMix((1.0, 0.0)),
        asks_for="Growing within a drawdown limit",
        about="A drawdown of 25% within five years stops the account. 0 is the best constant mix.",
        cash=0.0,
        short=3.0,
        borrow=0.0,
        drawdown_limit=0.25,
        window=0,
        show_account=["drawdown", "time_left"],
    ),
)

SUITE = Suite("finance-v1", [*_MARKETS, *_ACCOUNTS])
