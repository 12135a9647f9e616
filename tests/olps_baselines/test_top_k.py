import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

import olps_gym
from olps_baselines import ForecastTrader, TopK, supervised
from olps_gym import InputError, backtest, compare, load_market, synthetic
from olps_gym.studies import Study, run_study

FREE = {"floor": 0, "cost": 0}


def by_place(*scores):
    return lambda market: 0 * market.relatives + np.array(scores)


def reversal(market):
    return 1 - market.relatives


@pytest.mark.parametrize(
    ("legs", "terms", "weights"),
    [
        ((2,), {}, [0, 0.5, 0, 0.5, 0]),
        ((0.4,), {}, [0, 0.5, 0, 0.5, 0]),
        ((1,), {}, [0, 1, 0, 0, 0]),
        ((3,), {}, [1 / 6, 1 / 3, 0, 1 / 3, 1 / 6]),
        ((2,), {"floor": 0.1}, [0.1, 0.35, 0.1, 0.35, 0.1]),
        ((2,), {"cash": 0}, [0, 0.5, 0, 0.5, 0, 0]),
        ((2,), {"cash": 0, "exposure": 0.6}, [0, 0.3, 0, 0.3, 0, 0.4]),
        ((2,), {"short": 1, "cap": 0.35}, [0.1, 0.35, 0.1, 0.35, 0.1]),
        ((2, 1), {"short": 0.3}, [0, 0.65, -0.3, 0.65, 0]),
        ((2, 0.2), {"short": 1, "cash": 0}, [0, 0.5, -1, 0.5, 0, 1]),
    ],
)
def test_it_holds_equal_weights_in_the_best(legs, terms, weights):
    agent = TopK(by_place(2, 9, -1, 7, 2), *legs)
    result = backtest(agent, synthetic.noise(30), start=5, **FREE | terms)
    np.testing.assert_allclose(result.weights, [weights] * 25, atol=1e-12)


def test_a_share_is_of_the_assets_that_are_listed_and_have_a_forecast():
    prices = synthetic.noise(60, 8).relatives.cumprod().set_axis(pd.bdate_range("2020", periods=60))
    prices.iloc[:30, 5:] = np.nan
    agent = TopK(by_place(np.nan, *range(7)), 0.5)
    held = backtest(agent, load_market(100 * prices), start=2, **FREE).weights > 0
    assert held.iloc[0].tolist() == [0, 0, 0, 1, 1, 0, 0, 0]
    assert held.iloc[-1].tolist() == [0, 0, 0, 0, 1, 1, 1, 1]


def test_it_passes_the_audit():
    olps_gym.audit(TopK(reversal, 2, 2), synthetic.noise(80), short=1, delay=1)


def never(market):
    raise AssertionError("work has begun")


@pytest.mark.parametrize(
    "agent",
    [
        TopK(reversal, 6),
        TopK(reversal, 3, 3),
        {"use": TopK, "params": {"forecast": reversal, "k": 6}},
        supervised(Ridge(), reversal, top=6),
        {"use": supervised(Ridge(), reversal, top=2), "params": {"top": 6}},
        "top-k-trees(top=6)",
        "deeptrader(winners=6)",
    ],
)
def test_a_k_beyond_the_universe_is_refused_before_the_run(agent, tmp_path):
    market = synthetic.noise(100)
    with pytest.raises(InputError, match=r"universe.* 5"):
        compare([never, agent], market, short=1)
    with pytest.raises(InputError, match=r"universe.* 5"):
        run_study(Study(markets=[market], agents=[never, agent], short=1), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("legs", "terms", "cause"),
    [
        ((6,), {}, "at most 5"),
        ((0,), {}, "k must be"),
        ((2.5,), {}, "k must be"),
        ((0.6, 0.6), {"short": 1}, "sum to more"),
        ((2, 2), {}, "short=1"),
        ((2,), {"short": 1, "cash": 0, "exposure": 0}, "only buys"),
    ],
)
def test_bad_legs_are_refused(legs, terms, cause):
    with pytest.raises(InputError, match=cause):
        backtest(TopK(reversal, *legs), synthetic.noise(30), **terms)


@pytest.mark.parametrize("top", [None, 2])
def test_a_fitted_agents_table_holds_the_forecasts_that_it_trades(top):
    market = synthetic.planted(600, 6)
    agent = supervised(Ridge(1e-6), reversal, top=top)(market[:400], **FREE)
    table = agent.forecasts(market)
    assert table.index.tolist() == market.closes[400:].tolist()
    assert len(agent.forecasts(market, in_sample=True).dropna()) == 600
    twin = TopK(table, top) if top else ForecastTrader(table)
    wealths = [backtest(each, market, start=400, **FREE).final_wealth for each in (agent, twin)]
    assert wealths[0] == pytest.approx(wealths[1], rel=1e-9)
    assert olps_gym.analyse_forecast(table, market, [1]).table.t[1] > 3
    with pytest.raises(InputError, match="trained on all of"):
        agent.forecasts(market[:400])


def test_the_named_trees_take_most_of_a_planted_edge():
    ranking = compare(["top-k-trees"], synthetic.planted(1500, 5), **FREE)
    assert ranking.table.edge_share["top-k-trees"] > 0.7
