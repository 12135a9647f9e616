"""The risk model heeds any covariance that the history shows, and users can give their own."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from olps_baselines import ForecastTrader
from olps_gym import AgentError, InputError, Market, backtest
from olps_gym.portfolio.risk import Covariance, RiskModel

SECTORS = np.arange(60) // 6
IN_SECTORS = 1e-4 * (1 + (SECTORS[:, None] == SECTORS) + np.eye(60))
SECTOR_BET = 2e-4 * (1.0 * (SECTORS == 0) - (SECTORS == 1))
NEUTRAL = {"short": 20, "cash": 0, "exposure": 0, "cost": 0, "borrow": 0}


def drawn(covariance, means, periods, seed=0):
    noise = np.random.default_rng(seed).normal(size=(periods, len(means)))
    return Market.from_relatives(1 + means + noise @ np.linalg.cholesky(covariance).T)


def trader(market, means, **settings):
    table = pd.DataFrame(np.tile(means, (len(market), 1)), market.dates, market.assets)
    return ForecastTrader(table, **settings)


def labelled(market, matrix):
    return pd.DataFrame(matrix, market.assets, market.assets)


@pytest.mark.parametrize("seed", range(2))
def test_a_sector_bet_takes_the_intended_risk(seed):
    market = drawn(IN_SECTORS, SECTOR_BET, 2000, seed)
    careful = backtest(trader(market, SECTOR_BET, risk_aversion=10), market, **NEUTRAL)
    assert careful.metrics["volatility"] == pytest.approx(0.042, abs=0.003)
    held = backtest(trader(market, SECTOR_BET), market, **NEUTRAL).held[:, :60]
    expected = held @ SECTOR_BET - np.einsum("ti,ij,tj->t", held, IN_SECTORS, held) / 2
    assert 252 * expected.mean() > 0.08  # the true covariance gives 0.0864


def structures(assets):
    places, random = np.arange(assets), np.random.default_rng(0)
    pairs, wave = (
        0.8 * (places[:, None] // 2 == places // 2) + 0.2 * np.eye(assets),
        np.sin(places / 3),
    )
    twins = np.eye(assets) + 0.5
    twins[0, 1] = twins[1, 0] = 1.48
    sizes = np.outer(*[np.geomspace(0.05, 3, assets)] * 2)
    yield "independent", np.eye(assets), random.normal(size=assets)
    yield "the market", np.eye(assets) + 1, np.ones(assets)
    yield "pairs", pairs, random.normal(size=assets)[places // 2]
    yield "twins", twins, 1.0 * (places == 0) - (places == 1)
    yield "neighbours", 0.9 ** abs(places[:, None] - places), wave
    yield "bonds beside stocks", (np.eye(assets) + 1) * sizes, np.sqrt(sizes.diagonal())


@pytest.mark.parametrize(
    ("covariance", "forecast"),
    [pytest.param(*rest, id=f"{n} {name}") for n in (2, 10, 60) for name, *rest in structures(n)],
)
def test_a_bet_earns_nearly_what_it_would_with_the_true_covariance(covariance, forecast):
    covariance, model, shares = 1e-5 * covariance, RiskModel(len(forecast)), []
    market = drawn(covariance, 0 * forecast, 1500)
    for period in range(1000, 1500, 25):
        model.read(market.values[:period], market.status)
        bet = np.linalg.solve(model.covariance(forecast, market.status[0]).dense(), forecast)
        shares.append(2 * bet @ forecast - bet @ covariance @ bet)
    assert np.mean(shares) > 0.9 * forecast @ np.linalg.solve(covariance, forecast)


def test_the_estimate_does_not_depend_on_when_it_is_asked():
    market, often, once = drawn(IN_SECTORS, SECTOR_BET, 1300), RiskModel(60), RiskModel(60)
    for period in range(1, 1301):
        often.read(market.values[:period], market.status)
    once.read(market.values, market.status)
    found = [each.covariance(SECTOR_BET, market.status[0]).dense() for each in (often, once)]
    np.testing.assert_array_equal(*found)


def test_a_loss_that_ends_a_gap_is_risk():
    prices = 1.001 ** np.arange(601.0)[:, None] * [1, 1]
    prices[:, 0] *= 0.9 ** (np.arange(601) // 20)
    prices[20::20, 0][:-1] = np.nan
    market, model = Market.from_prices(prices), RiskModel(2)
    model.read(market.values, market.status)
    variance = model.covariance(np.zeros(2), market.status[0]).dense()[0, 0]
    assert variance == pytest.approx(0.1**2 / 20, rel=0.3)


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(1, 20))
@example(99998, 11, 1)  # one variance is under a millionth of the largest
def test_any_covariance_is_split_into_own_risk_and_factors(seed, assets, rank):
    random = np.random.default_rng(seed)
    root = random.normal(size=(assets, rank)) * 10.0 ** random.uniform(-3, -1, (assets, 1))
    matrix = root @ root.T
    scale = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    np.testing.assert_allclose(Covariance.of(matrix).dense() / scale, matrix / scale, atol=2e-6)


@pytest.mark.parametrize("terms", [NEUTRAL, NEUTRAL | {"exposure": None}])
@pytest.mark.parametrize("as_function", [False, True])
def test_a_given_covariance_gives_the_textbook_weights(terms, as_function):
    market, means = drawn(IN_SECTORS, SECTOR_BET, 30), SECTOR_BET + 1e-4
    table = labelled(market, IN_SECTORS).iloc[::-1]
    agent = trader(
        market, means, risk_aversion=5, covariance=(lambda view: table) if as_function else table
    )
    result = backtest(agent, market, **terms)
    hedged = means if terms["exposure"] is None else SECTOR_BET
    expected = np.linalg.solve(5 * IN_SECTORS, hedged)
    np.testing.assert_allclose(result.held[-1, :60], expected, atol=1e-7)
    assert ("covariance" in result.unchecked_features) != as_function


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(index="A7"), "no value for A7"),
        (lambda table: 252 * table, "times that of the past returns"),
        (lambda table: table - 2e-4 * np.eye(60), "variance below 0"),
        (lambda table: table + np.triu(table), "not symmetric"),
        (lambda table: table.to_numpy(), "must be a DataFrame"),
    ],
)
def test_a_faulty_covariance_is_refused(change, message):
    market = drawn(IN_SECTORS, SECTOR_BET, 30)
    with pytest.raises((AgentError, InputError), match=message):
        backtest(
            trader(market, SECTOR_BET, covariance=change(labelled(market, IN_SECTORS))), market
        )
