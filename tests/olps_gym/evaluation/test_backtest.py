import re
import time

import numpy as np
import pandas as pd
import pytest

from olps_gym import (
    AgentError,
    InputError,
    Market,
    PortfolioEnv,
    backtest,
    load_market,
    next_weights,
)
from olps_gym.evaluation import progress
from olps_gym.evaluation.backtest import Scripted


class Acting:
    name = "mine"

    def __init__(self, act):
        self.act = act

    def reset(self, view):
        self.history = len(view.relatives)


def buy_the_loser(view):
    return view.project(-50 * view.relatives[-1]) if view.period else view.weights


@pytest.fixture(scope="module")
def weekly():
    return load_market("sectors").resample("W-FRI")[:200]


def test_the_ledger_dates_each_weight_and_recomputes_the_wealth(weekly):
    result = backtest(Acting(buy_the_loser), weekly, start=50, cost=0.01)
    ledger, wealth = result.ledger, 1.0
    assert (ledger.decision_date == weekly.dates[49:-1]).all()
    for _, row in ledger.iterrows():
        weights = row.filter(like="weight:").to_numpy(float)
        assert weights.argmax() == weekly.relatives.loc[row.decision_date].argmin()
        assert row.fee == pytest.approx(0.01 * row.turnover * wealth)
        wealth = (wealth - row.fee) * (weights @ weekly.relatives.loc[row.return_date])
        assert row.wealth == pytest.approx(wealth, rel=1e-12)
    assert result.final_wealth == result.metrics["final_wealth"] == ledger.wealth.iloc[-1]


def test_start_is_a_row_or_a_date_and_earlier_rows_are_history(weekly):
    agent = Acting(buy_the_loser)
    runs = [backtest(agent, weekly, start=start) for start in (150, -50, weekly.dates[150])]
    assert len({run.final_wealth for run in runs}) == 1
    assert (agent.history, len(runs[0].wealth)) == (150, 50)
    with pytest.raises(InputError, match="outside"):
        backtest(agent, weekly, start=200)


def test_a_view_holds_only_the_past_and_cannot_be_written(weekly):
    env, views = PortfolioEnv(weekly, start=10), []

    def act(view):
        views.append(view)
        expected = env.reset()[0] if view.period == 10 else env.step(np.eye(5)[0])[0]
        assert (view.observation == expected).all()
        assert (view.weights == env.holdings).all()
        assert (view.relatives == weekly.values[: view.period]).all()
        assert not view.relatives.base[view.period :].any()
        assert not (view.relatives.flags.writeable or view.weights.flags.writeable)
        return np.eye(5)[0]

    backtest(Acting(act), weekly, start=10)
    assert [len(view.relatives) for view in views] == list(range(10, 200))
    assert (views[0].floor, views[0].cost, views[0].tradable.all()) == (0.05, 0.001, True)


def test_labelled_weights_go_by_their_labels(weekly):
    wanted = pd.Series([0.4, 0.3, 0.1, 0.15, 0.05], weekly.assets)
    result = backtest(Acting(lambda view: wanted.sort_values()), weekly)
    assert result.weights.iloc[0].tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("act", "error", "words"),
    [
        (
            lambda view: view.project([1 / (view.period - 3)] * 5),
            AgentError,
            "01-26: ZeroDivisionError",
        ),
        (lambda view: np.full(5, np.nan), InputError, "01-05: the action is nan"),
        (lambda view: None, InputError, "01-05: .* not None"),
    ],
)
def test_a_failing_agent_is_named_with_the_date(weekly, act, error, words):
    with pytest.raises(error, match=f"mine failed on 1990-{words}"):
        backtest(Acting(act), weekly)


def test_a_long_backtest_says_how_far_it_is(weekly, monkeypatch, caplog):
    monkeypatch.setattr(progress, "FIRST_SECONDS", 0.01)

    def act(view):
        while view.period == 50 and "25% of 200" not in caplog.text:
            time.sleep(0.01)
        return view.weights

    backtest(Acting(act), weekly)
    assert re.search(r"mine on sectors: \d+% of 200 periods, 0:\d\d:\d\d left", caplog.text)


def test_a_class_is_not_an_agent(weekly):
    with pytest.raises(InputError, match="not an agent"):
        backtest(Scripted, weekly)


def test_the_periods_after_a_ruin_are_no_returns():
    prices = pd.DataFrame({"A": [10.0, 11, 12, *[0] * 60], "B": np.linspace(40, 20, 63)})
    ruined, other, brief, brief_other = (
        backtest(Acting(lambda view, w=weights: w), Market.from_prices(rows), floor=0, cost=0)
        for rows in (prices, prices[:4])
        for weights in ([1, 0], [0, 1])
    )
    assert ruined.metrics == pytest.approx(brief.metrics)
    assert ruined.metrics["cvar"] == 1
    assert ruined.against(other) == pytest.approx(brief.against(brief_other))


def test_ruin_stays_on_the_books():
    prices = pd.DataFrame({"A": [10.0, 11, 0, 0, 0], "B": [20.0, 21, 22, 23, 24]})
    result = backtest(Acting(lambda view: [1, 0]), Market.from_prices(prices), floor=0, cost=0)
    assert result.wealth.tolist() == [1.1, 0, 0, 0]
    assert (result.metrics["max_drawdown"], result.metrics["annual_growth"]) == (1, -1)


def test_next_weights_are_what_the_backtest_would_hold(weekly):
    table = next_weights(Acting(buy_the_loser), weekly[:-1], holdings=[1, 0, 0, 0, 0])
    assert table.target.tolist() == backtest(Acting(buy_the_loser), weekly).held[-1].tolist()
    assert table.holding.tolist() == [1, 0, 0, 0, 0]


@pytest.mark.parametrize("closes", [3, np.int64(3)])
def test_an_agent_is_warmed_up_on_the_closes_that_it_asks_for(closes):
    seen = []
    agent = Acting(lambda view: seen.append(view.period) or view.weights)
    agent.warm_up = closes
    backtest(agent, load_market("djia")[:12], start=10)
    assert seen == [7, 8, 9, 10, 11]
