"""The strategies that are fitted to a trailing window, with skfolio as the oracle."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from olps_baselines import Refitted, make
from olps_gym import AgentError, InputError, Market, audit, backtest, compare, load_market
from olps_gym.markets.status import ABSENT


def oracle(name, linkage="single", **limits):
    pytest.importorskip("skfolio")
    from skfolio import cluster, moments, optimization, prior, seriation

    shrunk = prior.EmpiricalPrior(covariance_estimator=moments.LedoitWolf())
    exact = {"solver_params": {"tol_gap_abs": 1e-12, "tol_gap_rel": 1e-12}}
    if name == "mean-variance":
        sharpe = optimization.ObjectiveFunction.MAXIMIZE_RATIO
        return optimization.MeanRisk(sharpe, prior_estimator=shrunk, **exact, **limits)
    if name == "risk-parity":
        return optimization.RiskBudgeting(prior_estimator=shrunk, **exact)
    tree = cluster.HierarchicalClustering(linkage_method=cluster.LinkageMethod(linkage))
    order = seriation.HierarchicalSeriation(hierarchical_clustering_estimator=tree)
    return optimization.HierarchicalRiskParity(seriation_estimator=order)


@pytest.mark.parametrize(
    ("name", "params", "floor", "cap"),
    [
        ("mean-variance", {}, 0, 1),
        ("mean-variance", {}, 0.01, 0.15),
        ("risk-parity", {}, 0, 1),
        ("hrp", {}, 0, 1),
        ("hrp", {"linkage": "ward"}, 0, 1),
    ],
)
def test_skfolio_finds_the_same_weights(name, params, floor, cap):
    market = load_market("us20")[:800]
    held = backtest(make(name, **params), market, floor=floor, cap=cap).held
    for close in (252, 525, 777):
        fitted = oracle(name, **params, min_weights=floor, max_weights=cap)
        fitted.fit(market.values[close - 252 : close] - 1)
        assert_allclose(held[close : close + 21], [fitted.weights_] * 21, atol=2e-5)


def test_a_refitted_estimator_trades_as_our_own_does():
    market = load_market("us20")[:330]
    ours, theirs = make("hrp"), Refitted(oracle("hrp"))
    expected = backtest(ours, market, start=260, floor=0).held
    assert_allclose(backtest(theirs, market, start=260, floor=0).held, expected, atol=1e-12)


def test_mean_variance_without_a_rising_asset_holds_the_least_variance(noisy):
    market = Market.from_relatives(noisy(61) * 0.95)
    held = backtest(make("mean-variance", window=60, every=1), market).held
    assert_allclose(held[-1], backtest(make("minimum-variance"), market).held[-1], atol=1e-10)


def test_mean_variance_counts_returns_above_cash(noisy):
    relatives, daily = noisy(61) * [1.01, 1.015, 1.02, 1.012], 2 ** (1 / 252) - 1
    agent = make("mean-variance", window=60, every=60)
    held = backtest(agent, Market.from_relatives(relatives), cash=1, floor=0).held[-1]
    expected = backtest(agent, Market.from_relatives(relatives - daily), floor=0).held[-1]
    assert_allclose(held, [*expected, 0], atol=1e-9)


def test_momentum_holds_the_best_fifth_without_the_last_month(noisy):
    relatives = noisy(280, 10, volatility=0.001)
    relatives[0, 3], relatives[230, 7], relatives[231, 5], relatives[100, 1] = 2, 2, 3, 1.5
    held = backtest(make("momentum"), Market.from_relatives(relatives), floor=0).held
    assert_allclose(held[:252], 0.1)
    assert_allclose(held[252:273, [3, 7]], 0.5)
    assert_allclose(held[273:, [5, 7]], 0.5)


class Calmest:
    """Gives all to the asset that moved least, and answers by name in another order."""

    def fit(self, returns):
        assert not hasattr(self, "weights_")
        assert returns.notna().all(axis=None)
        self.weights_ = (returns.std() == returns.std().min())[::-1].astype(float)


@pytest.mark.parametrize(
    "agent", [Refitted(Calmest(), window=10, every=3), make("momentum", window=10, every=3, skip=2)]
)
def test_a_ragged_panel_is_traded_from_the_past_alone(agent, ragged):
    audit(agent, ragged)
    held = backtest(agent, ragged, floor=0).held
    assert not held[ragged.status[:-1] == ABSENT].any()
    assert not held[27:36, 0].any()  # listed, but too young
    assert held[12:].max(axis=1).mean() > 0.8


def test_an_estimator_sees_the_window_and_is_ranked_by_its_name(noisy):
    relatives = noisy(60)
    market, agent = Market.from_relatives(relatives), Refitted(Calmest(), window=10, every=1)
    calmest = pd.DataFrame(relatives).rolling(10).std().to_numpy()[9:-1].argmin(axis=1)
    assert_array_equal(backtest(agent, market, floor=0).held[10:].argmax(axis=1), calmest)
    assert "Calmest" in compare([agent], market).table.index


class Fixed:
    def __init__(self, weights):
        self.weights = weights

    def fit(self, returns):
        self.weights_ = self.weights


@pytest.mark.parametrize("terms", [{}, {"cash": 0}])
def test_long_weights_stay_long_and_invested_around_a_frozen_holding(terms):
    prices = pd.DataFrame(100.0, range(9), list("ABCD"))
    prices.loc[6:7, "A"] = np.nan
    agent, market = Refitted(Fixed([0, 1, 0, 0]), window=5, every=1), Market.from_prices(prices)
    holdings = [0.9, 0.1, 0, 0] + [0] * len(terms)
    result = backtest(agent, market, start=6, holdings=holdings, short=0.3, **terms)
    assert_allclose(result.held[0, :4], [0.9, 0.1, 0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("weights", "words", "terms", "held"),
    [
        ([0.3, 0.2], "pass cash=", {"cash": 0}, [0.3, 0.2, 0.5]),
        ([1.2, -0.2], "pass short=", {"short": 0.5}, [1.2, -0.2]),
        ([0.5, np.nan], "2 finite numbers", None, None),
        (None, "2 finite numbers", None, None),
    ],
)
def test_weights_that_the_terms_forbid_are_refused(weights, words, terms, held, noisy):
    agent, market = Refitted(Fixed(weights), window=5, every=1), Market.from_relatives(noisy(9, 2))
    with pytest.raises(AgentError, match=words):
        backtest(agent, market)
    if terms:
        assert_allclose(backtest(agent, market, **terms).held[-1], held)


@pytest.mark.parametrize("given", [Fixed, "hrp"])
def test_what_is_no_estimator_is_refused(given):
    with pytest.raises(InputError, match="estimator"):
        Refitted(given)
