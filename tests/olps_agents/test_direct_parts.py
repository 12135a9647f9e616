"""Each part of `direct`, on a market where no other part can stand in for it."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from olps_agents import train
from olps_agents.direct.models import Regression
from olps_gym import Market, backtest, simulate, synthetic

FREE = {"floor": 0, "cost": 0}
ROWS, TESTED = 2000, 400


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal((ROWS + TESTED + 1, *shape))


def market_of(means, covariance=None, **fields):
    covariance = 1e-4 * np.eye(means.shape[1]) if covariance is None else covariance
    noise = np.linalg.cholesky(covariance) @ normal(0, means.shape[1], 1)[1:]
    known = {"expected": 1 + means, "covariance": covariance, "fields": fields}
    return Market.from_relatives(1 + means + noise[..., 0], **known)


def edge_share(market, features=None, window=0, **terms):
    terms = FREE | terms
    agent = train("direct", market[:ROWS], steps=2, window=window, **features or {}, **terms)
    return backtest(agent, market, start=ROWS, **terms).edge_share


LEVERED = {"cash": 0.0, "short": 20, "borrow": 0}
SIGNALS, SIGNAL = normal(1, 4), normal(2, 1)
OF_ASSETS, OF_MARKET = {"asset_features": "s"}, {"market_features": "s"}


@pytest.mark.parametrize(
    ("means", "shown", "terms", "least"),
    [
        pytest.param(0.001 * SIGNALS, OF_ASSETS, {}, 0.98, id="shared"),
        pytest.param(0.001 * SIGNAL, OF_MARKET, LEVERED, 0.93, id="market"),
        pytest.param(0.002 * SIGNAL * [1, -1, 2, 0], OF_MARKET, {}, 0.9, id="own response"),
        pytest.param(0.002 * np.roll(SIGNALS, 1, 1), OF_ASSETS, {}, 0.9, id="another's feature"),
        pytest.param(0.004 * abs(SIGNALS), OF_ASSETS, {}, 0.8, id="nonlinear"),
        pytest.param(
            0.004 * abs(SIGNAL) - 0.003, OF_MARKET, {"cash": 0.0}, 0.8, id="nonlinear market"
        ),
    ],
)
def test_it_finds_an_effect(means, shown, terms, least):
    market = market_of(means[:-1], s=SIGNALS if shown is OF_ASSETS else SIGNAL)
    assert edge_share(market, shown, **terms) > least


def test_it_finds_many_small_effects_across_assets_that_are_each_insignificant():
    signals, effects = normal(3, 20), np.random.default_rng(4).choice([-3e-4, 3e-4], (20, 20))
    assert edge_share(market_of(signals[:-1] @ effects, s=signals), OF_ASSETS) > 0.6


def test_it_learns_an_effect_that_differs_from_market_to_market_as_it_trades():
    family = synthetic.family(synthetic.switching, periods=200, strength=0.3, lags=2, stay=1.0)
    agent = train("direct", family, budget=20_000, steps=2, window=2, **FREE)
    assert np.mean([backtest(agent, family(k), **FREE).edge_share for k in range(3)]) > 0.7


def test_it_tells_a_sectors_momentum_from_an_assets_reversal_on_other_assets_too():
    def sectors(seed, prefix):
        shared, own = 0.01 * normal(seed, 3).repeat(4, axis=1), 0.01 * normal(seed + 1, 12)
        returns = lfilter([1], [1, -0.25], shared, 0) + lfilter([1], [1, 0.25], own, 0)
        market = Market.from_relatives(1 + returns).relatives.add_prefix(prefix)
        return Market.from_relatives(market, expected=1 + returns - shared - own)

    agent = train("direct", sectors(5, "x")[:ROWS], steps=2, window=1, **FREE)
    result = backtest(agent, sectors(7, "y"), start=ROWS, **FREE)
    assert result.metrics["luck_free_growth"] > 0.9


@pytest.mark.parametrize("window", [0, 1], ids=["as in training", "as in the test"])
def test_it_hedges_the_factors(window):
    signals = normal(5, 8)

    def market(seed):
        loadings = np.random.default_rng(seed).normal(0, 0.03, (8, 2))
        return market_of(0.0008 * signals[:-1], loadings @ loadings.T + 1e-4 * np.eye(8), s=signals)

    terms = FREE | {"cash": 0.0, "exposure": 0.0, "short": 30, "borrow": 0}
    agent = train("direct", market(6)[:ROWS], steps=2, window=window, **OF_ASSETS, **terms)
    tested = replace(market(7), assets=tuple("abcdefgh")) if window else market(6)
    assert backtest(agent, tested, start=ROWS, **terms).edge_share > 0.8


@pytest.mark.parametrize("shown", [{}, {"window": 0, **OF_MARKET}], ids=["clusters", "a feature"])
def test_it_holds_less_when_the_variance_is_high(shown):
    state = lfilter([0.25], [1, -0.97], SIGNAL, 0)
    variances = 1e-4 * np.exp(1.5 * state[:-1, :, None])
    market = market_of(np.full((ROWS + TESTED, 1), 0.001), variances, s=state)
    terms = FREE | {"cash": 0.0, "short": 100, "borrow": 0}
    agent = train("direct", market[:ROWS], steps=2, **shown, **terms)
    held = np.asarray(backtest(agent, market, start=ROWS, **terms).weights)[:, 0]
    assert np.polyfit(np.log(variances[ROWS:, 0, 0]), np.log(held), 1)[0] < -0.35


def test_no_move_like_those_of_its_history_can_ruin_it():
    returns = 0.01 * np.random.default_rng(0).standard_t(3, (ROWS + TESTED, 4)).clip(-40, 40)
    market = Market.from_relatives(1 + returns + 0.003 * SIGNALS[:-1], fields={"s": SIGNALS})
    terms = FREE | {"short": 100, "borrow": 0}
    agent = train("direct", market[:ROWS], steps=2, window=0, **OF_ASSETS, **terms)
    result = backtest(agent, market, **terms)
    assert result.growth.min() > 1 / 4 and result.metrics["log_growth"] > 3


def test_the_gradient_finds_a_mix_of_horizons_that_the_grid_lacks():
    speeds = {"strength": (0.003, 0.001), "persistence": (0.3, 0.97), "names": ("fast", "slow")}
    family = synthetic.family(synthetic.signals, periods=512, **speeds)
    options = {"asset_features": ["fast", "slow"], "window": 0, "floor": 0, "cost": 0.005}
    earned = []
    for rate in 0.02, 1e-12:
        agent = train("direct", family, budget=200_000, steps=20, learning_rate=rate, **options)
        played = simulate(agent, family, episodes=50, reward="luck-free-growth", **options)
        earned.append(played.table["reward"].mean())
    assert earned[0] > 1.01 * earned[1]


YEARS = {"mean": (0.0526, 0.0886), "volatility": (0.037, 0.195), "periods_per_year": 1}


@pytest.mark.parametrize(
    ("assets", "problem", "gain"),
    [
        pytest.param(YEARS, {"reward": "goal", "goal": 2}, 0.08, id="goal"),
        pytest.param(YEARS, {"reward": "goal", "goal": 0, "flow": -0.13}, 0.05, id="withdrawals"),
        pytest.param(
            YEARS,
            {"reward": "utility", "risk_aversion": 5, "flow": 1},
            0.001,
            id="utility",
            marks=pytest.mark.slow,
        ),
        pytest.param(
            {"mean": 0.08, "volatility": 0.16, "periods_per_year": 12},
            {"drawdown_limit": 0.2, "cash": 0.0, "short": 3, "borrow": 0, "episode_length": 100},
            0.01,
            id="limit",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_the_gradient_heeds_the_account_and_beats_every_constant_mix(assets, problem, gain):
    family = synthetic.family(synthetic.lognormal, periods=100, **assets)
    options = FREE | {"episode_length": 10, "window": 0} | problem

    def earned(agent):
        return simulate(agent, family, episodes=4000, **options).table["reward"].mean()

    shares = np.linspace(0, 3 if "short" in problem else 1, 7)
    constant = max(earned(lambda seen, x=x: np.tile([x, 1 - x], (len(seen), 1))) for x in shares)
    agent = train(
        "direct", family, budget=10_000 * min(options["episode_length"], 50), steps=50, **options
    )
    assert earned(agent) > constant + gain
    assert agent.training_note.endswith("sets its risk by the account")


def test_a_limit_that_stops_nothing_does_not_set_its_risk():
    market = synthetic.noise(200)
    agent = train("direct", market, steps=2, drawdown_limit=0.2, at_limit="continue")
    assert "account" not in agent.training_note


def test_no_rounding_of_a_held_out_fold_reaches_the_sums_of_the_others():
    """An asset that is in the universe for one fold alone would get a vast t-statistic from it."""
    values = np.array([1e-8, 1e3, 0], np.float32)
    problem = Regression([np.array([k]) for k in range(3)], None, values)
    (sums,) = problem.without_each_fold(1, lambda rows: [values[rows].sum()])
    assert sums.tolist() == [values[1], values[0], values[1]]
