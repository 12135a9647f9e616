from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from olps_baselines import BayesKelly, forecasts, make
from olps_gym import InputError, Market, PortfolioEnv, audit, backtest, load_market, synthetic


def edge(market, agent=None, **terms):
    """Return the yearly log growth above equal weights, and the result."""
    result, equal = (
        backtest(each, market, **{"floor": 0, **terms})
        for each in (agent or BayesKelly(), make("equal-weight"))
    )
    return result.metrics["log_growth"] - equal.metrics["log_growth"], result


def distance_from_equal(result):
    return np.abs(result.held - 1 / result.held.shape[1]).sum(axis=1).mean() / 2


@pytest.mark.parametrize(("strength", "lag"), [(-0.2, 1), (0.2, 3), (-0.2, 10), (0.2, 20)])
def test_it_takes_a_planted_edge_and_says_what_it_found(strength, lag):
    agent, market = BayesKelly(), synthetic.planted(4000, strength=strength, lag=lag, seed=7)
    assert backtest(agent, market, start=2000, floor=0, cost=0).metrics["edge_share"] > 0.8
    last = agent.beliefs().iloc[-1].unstack()
    largest = last.loc[last["strength"].abs().idxmax()]
    assert largest.name == ("lead in the last period" if lag == 1 else f"lead {lag} periods ago")
    assert largest["strength"] == pytest.approx(strength, abs=0.04)
    assert largest["low"] * largest["high"] > 0


def test_on_noise_it_stays_near_equal_weights():
    runs = [edge(synthetic.noise(2000, 10, seed=seed), cost=0.001) for seed in range(10, 15)]
    assert np.mean([found for found, _ in runs]) > -0.02
    assert np.mean([distance_from_equal(result) for _, result in runs]) < 0.1


def test_its_bets_grow_with_the_evidence():
    result = edge(synthetic.planted(1500, strength=0.1), cost=0)[1]
    assert_allclose(result.held[:16], 0.2, atol=0.01)
    assert np.abs(result.held[-200:] - 0.2).sum(axis=1).mean() / 2 > 0.5


def test_it_trades_less_as_the_fee_rises():
    market = synthetic.planted(1500)
    runs = [edge(market, cost=cost) for cost in (0, 0.002, 0.01, 0.1)]
    turnovers = [result.metrics["turnover"] for _, result in runs]
    assert turnovers == sorted(turnovers, reverse=True)
    assert turnovers[-1] < 0.005
    assert runs[1][0] > 0.3


def test_an_effect_of_single_assets_is_learned():
    # Asset 0 follows the market a period late, as an exchange that closes earlier does.
    random = np.random.default_rng(0)
    common, moves = random.normal(0, 0.01, 1501), random.normal(0, 0.01, (1500, 8))
    moves[:, 0] += common[:-1]
    moves[:, 1:] += common[1:, None]
    assert edge(Market.from_relatives(np.exp(moves)), cost=0, start=500)[0] > 0.5


def test_assets_that_move_together_share_one_bet():
    # Assets 0 to 2 each have the drift and the risk of asset 3, but they are nearly one asset.
    moves = np.random.default_rng(0).normal(0, 0.05, (4000, 12))
    moves[:, :3] = moves[:, [4]] * 0.97 + moves[:, :3] * 0.25
    moves = np.delete(moves, 4, axis=1)
    moves[:, :4] += 0.01 - moves[:, :4].mean(axis=0)
    held = edge(Market.from_relatives(np.exp(moves)), cost=0, short=100, start=3000)[1].held
    assert 0 < held[:, :3].mean() < 0.6 * held[:, 3].mean()


def test_a_yearly_borrowing_fee_weighs_less_on_shorter_periods():
    relatives = synthetic.planted(1500, strength=-0.2).values
    daily, hourly = (
        edge(Market.from_relatives(relatives, periods_per_year=each), short=0.5, borrow=10)[1]
        for each in (252, 8760)
    )
    assert daily.held.min() > -1e-12
    assert hourly.held.min() < -0.4


def test_it_sells_short_up_to_the_limit_unless_borrowing_is_dear():
    market = synthetic.planted(1000)
    long_only, (levered, result) = edge(market)[0], edge(market, short=0.5, cap=0.9)
    assert levered > 1.2 * long_only
    assert np.maximum(-result.held, 0).sum(axis=1).max() == pytest.approx(0.5)
    assert np.abs(result.held).max() == pytest.approx(0.9)
    assert edge(market, short=0.5, borrow=10)[1].held.min() > -1e-12


@pytest.mark.parametrize(("drift", "least", "most"), [(-0.003, 0.9, 1), (0.003, 0, 0.05)])
def test_it_holds_cash_where_the_market_keeps_falling(drift, least, most):
    market = Market.from_relatives(synthetic.noise(1000).values + drift)
    assert least <= edge(market, cash=0, start=500)[1].held[:, -1].mean() <= most


def test_it_sizes_its_trades_to_its_capital():
    market = synthetic.bounce(1000)
    careless = edge(market)[1].replay(capital=1e6)
    found, careful = edge(market, capital=1e6)
    assert found > 0.1
    assert careful.final_wealth > 2 * careless.final_wealth
    limited = edge(market, capital=1e7, impact=0, participation=0.02)[1]
    assert_allclose(limited.orders[-100:], limited.held[-100:], atol=1e-9)


@pytest.mark.parametrize("late", [{"fill": "open"}, {"delay": 1}])
def test_it_does_not_chase_what_is_gone_before_its_fill(late):
    market = synthetic.bounce(1000)
    assert edge(market)[1].metrics["turnover"] > 0.5
    assert edge(market, **late)[1].metrics["turnover"] < 0.05


def test_it_learns_what_outlasts_a_delay():
    market = synthetic.planted(2000, lag=3)
    assert edge(market, delay=2, start=1000)[0] > 0.8 * edge(market, start=1000)[0] > 0.3


def test_it_learns_what_outlasts_the_night():
    market = synthetic.planted(2000)
    opens = np.vstack([market.close[:1], market.close[:-1]])
    found = edge(replace(market, open=opens), fill="open", start=1000)[0]
    assert found > 0.8 * edge(market, start=1000)[0] > 0.3


def test_it_passes_the_audit_under_every_term():
    terms = {"fill": "open", "capital": 1e6, "participation": 0.1, "short": 0.3, "cash": 0.02}
    audit(BayesKelly(), synthetic.bounce(120), delay=1, **terms)


def test_its_beliefs_are_thinned_and_end_with_the_last_update():
    agent = BayesKelly()
    with pytest.raises(InputError, match="no beliefs yet"):
        agent.beliefs()
    backtest(agent, synthetic.noise(7000, 2), start=-1)
    beliefs = agent.beliefs()
    assert 200 <= len(beliefs) <= 401
    assert (beliefs.index[0], beliefs.index[-1]) == (0, 6992)
    low, strength, high = (
        beliefs.xs(part, axis=1, level=1) for part in ("low", "strength", "high")
    )
    assert ((low < strength) & (strength < high)).all(axis=None)
    assert (high - low).iloc[-1, 0] < (high - low).iloc[0, 0]


def test_the_forecasts_are_near_the_truth_and_say_how_near():
    market = synthetic.planted(3000)
    found = {name: table.to_numpy()[1000:-1] / 100 for name, table in forecasts(market).items()}
    truth = market.optimum[1000:] * 0.02**2
    assert np.corrcoef(found["forecast"].ravel(), truth.ravel())[0, 1] > 0.95
    assert 0.3 < ((found["forecast"] - truth) / found["uncertainty"]).std() < 2


def test_the_forecasts_pass_the_audit(ragged):
    for market in (ragged, synthetic.planted(100)):
        assert audit(make("equal-weight"), market, asset_features=forecasts) == []


@pytest.mark.parametrize("source", ["msci", "synthetic:bounce", "synthetic:regimes"])
def test_good_forecasts_are_not_taken_for_foresight(source):
    env = PortfolioEnv(load_market(source)[:1500], asset_features=forecasts)
    assert {"forecast", "uncertainty"} <= set(env.feature_names)
