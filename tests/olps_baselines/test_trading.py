"""`ForecastTrader`, and `supervised`, which fits its forecasts."""

import numpy as np
import pandas as pd
import pytest

from olps_baselines import ForecastTrader, make, supervised
from olps_gym import (
    InputError,
    LookAheadError,
    OlpsError,
    Range,
    audit,
    backtest,
    compare,
    load_market,
    synthetic,
)
from olps_gym.accounting.terms import Terms
from olps_gym.evaluation.forward_returns import forward_returns
from olps_gym.studies import Study, run_study

NEUTRAL = {"short": 1, "cash": 0.0, "exposure": 0}


def last_relative_return(market):
    return market.relatives.sub(market.relatives.mean(axis=1), axis=0)


def reversal(market):
    return -0.2 * last_relative_return(market)


class LeastSquares:
    """A regressor with no library behind it, which keeps what it was given."""

    def __init__(self, ridge=0.0, random_state=None):
        self.ridge, self.random_state = ridge, random_state

    def get_params(self):
        return {"ridge": self.ridge, "random_state": self.random_state}

    def set_params(self, **params):
        vars(self).update(params)

    def fit(self, x, y):
        self.x, self.y = x.to_numpy(), y
        self.slopes = self.x.T @ y / ((self.x**2).sum(axis=0) + self.ridge)

    def predict(self, x):
        return x @ self.slopes


@pytest.fixture(scope="module")
def market():
    return synthetic.planted(3000, strength=-0.2, lag=1, seed=1)


def test_the_true_forecast_takes_the_planted_edge(market):
    result = backtest(ForecastTrader(reversal), market, floor=0, cost=0)
    assert result.edge_share > 0.97
    assert not result.unchecked_features
    from_table = backtest(ForecastTrader(reversal(market)), market, floor=0, cost=0)
    np.testing.assert_array_equal(from_table.held, result.held)
    assert from_table.unchecked_features


def test_it_trades_only_where_the_forecast_pays_within_its_horizon(market):
    steady = pd.DataFrame([[0.0004, -0.0004, 0, 0, 0]] * 3000, market.dates, market.assets)
    for horizon, trades in ((2, False), (3, True)):  # against a fee of 0.001 a side
        held = backtest(ForecastTrader(steady, horizon), market[:99], cost=0.002, **NEUTRAL).held
        assert held[:, :5].any() == trades
    assert held[-1, 0] > 0 > held[-1, 1]


def test_twice_the_aversion_bets_half_as_much(market):
    terms = NEUTRAL | {"cost": 0, "borrow": 0, "short": 100}
    bold, shy = (
        backtest(ForecastTrader(reversal, risk_aversion=a), market[:200], start=50, **terms).held
        for a in (50, 100)
    )
    np.testing.assert_allclose(bold[:, :5], 2 * shy[:, :5], atol=1e-6)
    assert abs(shy[:, :5]).sum(axis=1).mean() > 0.1


def test_its_forecast_is_checked_as_a_feature_is(market):
    with pytest.raises(LookAheadError):
        backtest(ForecastTrader(lambda m: reversal(m).rolling(9, center=True).mean()), market)
    with pytest.raises(InputError, match="next return"):
        backtest(ForecastTrader((market.relatives - 1).shift(-1)), market)
    with pytest.raises(OlpsError, match="not prices, ranks or percent"):
        backtest(ForecastTrader(lambda m: last_relative_return(m).rank(axis=1)), market)
    with pytest.raises(OlpsError, match="one table"):
        backtest(ForecastTrader(lambda m: {"a": reversal(m), "b": reversal(m)}), market)
    assert not audit(ForecastTrader(reversal), market[:100], **NEUTRAL)


@pytest.mark.parametrize(
    "terms", [{}, {"delay": 2}, {"fill": "open"}, {"fill": "open", "delay": 1}]
)
@pytest.mark.parametrize("horizon", [1, 3])
def test_a_label_is_what_the_order_would_earn(horizon, terms):
    market = load_market("tech5")[:30]
    labels = forward_returns(market, Terms.of(market, **terms), horizon)
    prices, wait = market.close, terms.get("delay", 0)
    if "fill" in terms:
        prices, wait = market.open, wait + 1
    expected = (prices[wait + horizon :] / prices[wait:-horizon] - 1) / horizon
    np.testing.assert_allclose(labels[: len(expected)], expected, atol=1e-12)
    assert np.isnan(labels[len(expected) :]).all()


def test_no_label_reaches_past_the_training_rows(market):
    trainer = supervised(LeastSquares(), last_relative_return, horizon=5)
    fitted = trainer(market[:100], cash=0).estimator
    assert len(fitted.y) == 5 * (100 - 5)  # the first close has no feature
    np.testing.assert_allclose(fitted.y[-5:], (market.values[95:100].prod(axis=0) - 1) / 5)
    np.testing.assert_allclose(fitted.x[-5:, 0], last_relative_return(market).iloc[94])


def test_it_learns_only_from_the_universe(market):
    inside = pd.DataFrame([[1, 1, 1, 0, 0]], market.closes[:1], market.assets)
    agent = supervised(LeastSquares(), last_relative_return)(
        load_market(market[:100], universe=inside)
    )
    np.testing.assert_array_equal(
        agent.estimator.x.reshape(-1, 3), last_relative_return(market).iloc[:99, :3]
    )


def test_it_learns_the_effect_and_is_flagged_on_its_own_rows(market):
    model = LeastSquares()
    agent = supervised(model, last_relative_return)(market[:2000], seed=7, floor=0)
    assert agent.estimator.slopes[0] == pytest.approx(-0.2, abs=0.03)
    assert (agent.estimator.random_state, vars(model)) == (7, vars(LeastSquares()))
    assert backtest(agent, market, start=1999).mark == "in-sample"
    assert not backtest(agent, market, start=2000).mark

    ranking = compare(
        [supervised(model, last_relative_return)], market, cost=0, borrow=0, cap=0.3, **NEUTRAL
    )
    assert ranking.table.loc["LeastSquares", "edge"] > 0
    assert ranking.table.loc["LeastSquares", "finding"]


def test_a_study_gives_it_folds_and_tuning(market, tmp_path):
    trainer = supervised(
        LeastSquares(), last_relative_return, tuning={"ridge": Range(0.1, 100, log=True)}
    )
    study = Study(
        markets=[market[:900]],
        agents=[trainer],
        trials=3,
        costs=[0],
        walk_forward={"test": 225},
        figures=False,
    )
    outcome = run_study(study, tmp_path, jobs=1)
    assert not outcome.failures
    assert outcome.trials.groupby("fold").size().tolist() == [3, 3]
    assert outcome.trials["validation_growth"].nunique() == 6


def test_scikit_learns_pipelines_are_seeded(market):
    pytest.importorskip("sklearn")
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.pipeline import make_pipeline

    trainer = supervised(make_pipeline(ExtraTreesRegressor(2, max_depth=3)), last_relative_return)
    first, same, other = (
        backtest(trainer(market[:200], seed=seed), market[:220], start=200).final_wealth
        for seed in (0, 0, 1)
    )
    assert first == same != other


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (
            lambda m: supervised(LeastSquares, last_relative_return),
            "an object with fit and predict",
        ),
        (lambda m: supervised(LeastSquares(), None), "needs features"),
        (lambda m: supervised(LeastSquares(), last_relative_return, 0), "horizon"),
        (
            lambda m: supervised(LeastSquares(), last_relative_return, 9)(m[:9]),
            "train on more rows",
        ),
        (lambda m: supervised(LeastSquares(), last_relative_return)(m, rigde=1), "rigde.*ridge"),
        (lambda m: ForecastTrader(reversal, risk_aversion=0), "risk_aversion"),
        (lambda m: backtest(make("pamr"), m, **NEUTRAL), "pamr is long only.*neutral"),
        (lambda m: compare(["bayes-kelly", "hrp"], m, **NEUTRAL), "hrp is long only"),
    ],
)
def test_bad_input_is_refused(market, attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt(market)


@pytest.mark.parametrize("terms", [{}, {"cash": 0.02}])
def test_a_bet_ends_with_its_forecast(market, terms):
    def for_a_while(market):
        known = (market.dates <= 50) | (market.dates > 150)
        return (0 * market.relatives + [0.01, 0, 0, 0, -0.01]).mul(
            np.where(known, 1, np.nan), axis=0
        )

    held = backtest(ForecastTrader(for_a_while), market[:200], floor=0, cost=0, **terms).held
    assert held[[50, 151], 0].min() > 0.9
    np.testing.assert_allclose(held[51:151, :5], 0 if terms else 0.2, atol=1e-6)


@pytest.mark.parametrize(("every", "days"), [("W-FRI", 5), ("ME", 21)])
def test_a_daily_covariance_is_refused_on_a_resampled_market(every, days):
    daily = load_market("sectors")[:1500]
    market, covariance = daily.resample(every), daily.relatives.cov()
    backtest(ForecastTrader(lambda m: 0 * m.relatives, covariance=days * covariance), market)
    with pytest.raises(OlpsError, match=r"only 0.* after any resampling"):
        backtest(ForecastTrader(lambda m: 0 * m.relatives, covariance=covariance), market)
