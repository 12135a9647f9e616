"""`supervised` learns from the training rows alone, and from what a holder really earned."""

import numpy as np
import pandas as pd
import pytest

import olps_agents
from olps_baselines import make, supervised
from olps_gym import InputError, Market, backtest, load_market, synthetic
from olps_gym.accounting.terms import Terms
from olps_gym.evaluation.forward_returns import forward_returns

sklearn = pytest.importorskip("sklearn")
from sklearn.ensemble import RandomForestRegressor  # noqa: E402
from sklearn.linear_model import Lasso, Ridge, SGDRegressor  # noqa: E402
from sklearn.pipeline import make_pipeline  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::olps_gym.PriceWarning")
NOISE = synthetic.noise(300, 5)


def last(market):
    return market.relatives - 1


class Recorder:
    def fit(self, X, y):
        self.X, self.y = X, y

    def predict(self, X):
        self.asked = X
        return X.iloc[:, 0] * 0.01


def test_a_forest_that_was_fitted_on_all_rows_begins_anew():
    def forest():
        return RandomForestRegressor(5, warm_start=True, random_state=0)

    returns = NOISE.values - 1
    fitted = forest().fit(pd.DataFrame({"feature:last": returns[:-1].ravel()}), returns[1:].ravel())
    agents = (supervised(each, last)(NOISE[:200]) for each in (fitted, forest()))
    used, new = (backtest(agent, NOISE, start=200) for agent in agents)
    assert used.final_wealth == new.final_wealth
    assert not used.unchecked_features


def test_a_fit_that_no_copy_forgets_is_named():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    fitted = Ridge().fit(pd.DataFrame({"feature:last": [0.0, 1.0]}), [0.0, 0.1])
    for estimator in (frozen(fitted), make_pipeline(frozen(fitted))):
        result = backtest(supervised(estimator, last)(NOISE[:200]), NOISE, start=200)
        assert result.unchecked_features == ("an estimator that was fitted beforehand",)


def test_samples_are_indexed_by_date_and_asset_in_time_order():
    markets = [load_market("sectors")["2001":"2001"], load_market("tech5")["2000-06":"2001-06"]]
    agent = supervised(Recorder(), last, horizon=20)(markets)
    X = agent.estimator.X
    assert X.index.names == ["date", "asset"]
    assert X.index.get_level_values("date").is_monotonic_increasing
    date, relatives = pd.Timestamp("2001-03-01"), markets[0].relatives["Energy"]
    assert X.loc[(date, "Energy")].item() == pytest.approx(relatives[date] - 1)
    label = agent.estimator.y[X.index.get_loc((date, "Energy"))]
    ahead = markets[0].relatives.loc[date:].iloc[1:21].prod()
    assert label == pytest.approx((ahead["Energy"] - ahead.mean()) / 20)
    backtest(agent, load_market("sectors")["2002":"2002"])
    assert agent.estimator.asked.index[0] == (pd.Timestamp("2002-12-30"), "Technology")


def fair_bets(periods=3000, assets=6, seed=0, gaps=True):
    """Half of the assets gain 0.5% on most days, and lose all that on a day without a close."""
    random = np.random.default_rng(seed)
    relatives = 1 + random.normal(0, 0.01, (periods, assets))
    bad = (random.random(relatives.shape) < 0.05) & (np.arange(assets) < assets // 2)
    relatives[:, : assets // 2] += 0.005
    prices = np.vstack([np.ones(assets), np.cumprod(relatives - 0.1 * bad, axis=0)])
    prices[1:-1][bad[:-1] & gaps] = np.nan
    return Market.from_prices(prices)


@pytest.mark.parametrize(("horizon", "delay"), [(1, 0), (3, 0), (1, 2)])
def test_a_label_runs_to_the_next_price(horizon, delay):
    market = fair_bets()
    labels = forward_returns(market, Terms.of(market, delay=delay), horizon)
    prices = pd.DataFrame(market.close)
    expected = (prices.bfill().shift(-delay - horizon) / prices.shift(-delay) - 1) / horizon
    np.testing.assert_allclose(labels, expected.where(prices.notna()), atol=1e-12)
    assert abs(252 * np.nanmean(labels[:, :3])) < 0.15


def test_no_agent_takes_such_bets_for_an_edge():
    market = fair_bets()
    evidence = olps_agents.train("direct", market, floor=0, steps=1).description.evidence
    assert max(each.t for each in evidence.parts.values()) < 2
    for name in ("bayes-kelly", "mean-variance"):
        runs = (backtest(make(name), each, floor=0) for each in (market, fair_bets(gaps=False)))
        hidden, seen = (run.held[1000:, :3].sum(axis=1).mean() for run in runs)
        assert hidden == pytest.approx(seen, abs=0.15)  # to overlook those days is to hold all


class LikeCatBoost(Recorder):
    """Lists only the parameters that were set, and takes either of two names for its seed."""

    def __init__(self, depth=None, random_seed=None, random_state=None):
        given = {"depth": depth, "random_seed": random_seed, "random_state": random_state}
        self._params = {name: value for name, value in given.items() if value is not None}

    def get_params(self, deep=True):
        return dict(self._params)

    def set_params(self, **params):
        self._params |= params


def test_every_kind_of_estimator_gets_the_seed():
    def params(estimator, **given):
        return supervised(estimator, last)(NOISE, seed=7, **given).estimator.get_params()

    assert params(LikeCatBoost(), depth=2) == {"depth": 2, "random_state": 7}
    assert params(LikeCatBoost(random_seed=1)) == {"random_seed": 1}
    assert params(make_pipeline(SGDRegressor()))["sgdregressor__random_state"] == 7
    plain = Recorder()
    plain.seed = None
    assert supervised(plain, last)(NOISE, seed=7).estimator.seed == 7


def test_a_parameter_with_an_options_name_is_used_or_refused():
    assert supervised(SGDRegressor(), last)(NOISE, penalty="l1").estimator.penalty == "l1"
    of_the_reward = {"reward": "variance-penalty", "penalty": 2}
    assert supervised(SGDRegressor(), last)(NOISE, **of_the_reward).estimator.penalty == "l2"
    with pytest.raises(InputError, match="penalty must be a finite number"):
        supervised(Ridge(), last)(NOISE, penalty="l1")


def test_a_constant_forecast_is_said_wherever_the_result_stands():
    for estimator, mark in ((Lasso(), "constant forecast"), (Ridge(), "")):
        assert backtest(supervised(estimator, last)(NOISE[:200]), NOISE, start=200).mark == mark
