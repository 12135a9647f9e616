import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from olps_gym import InputError, Market, PortfolioEnv, backtest, load_market, synthetic
from olps_gym.evaluation.backtest import Scripted


def flat(periods=10, assets=2):
    return Market.from_relatives(np.ones((periods, assets)))


def play(market, actions, **options):
    return backtest(Scripted(np.array(actions, float)), market, **{"floor": 0, **options})


@given(st.integers(0, 10**6), st.floats(0, 0.05), st.booleans())
def test_environment_and_harness_follow_the_formula(seed, cost, per_asset):
    random = np.random.default_rng(seed)
    relatives = np.exp(random.normal(0, 0.05, (12, 4)))
    targets = 0.05 + 0.8 * random.dirichlet(np.ones(4), 12)
    costs = cost * random.random(4) if per_asset else cost
    holdings, expected = np.full(4, 0.25), []
    for w, x in zip(targets, relatives, strict=True):
        expected.append((1 - np.sum(costs * np.abs(w - holdings)) / 2) * (w @ x))
        holdings = w * x / (w @ x)

    market = Market.from_relatives(relatives)
    result = play(market, targets, floor=0.05, cost=costs)
    env = PortfolioEnv(market, floor=0.05, cost=costs)
    env.reset()
    steps = [env.step(w) for w in targets]
    np.testing.assert_allclose(result.growth, expected, rtol=1e-13)
    np.testing.assert_allclose(env.holdings, holdings, rtol=1e-13)
    assert [step[4]["wealth"] for step in steps] == result.wealth.tolist()
    np.testing.assert_allclose([step[4]["fee"] for step in steps], result.fees, rtol=1e-13)
    assert np.exp(sum(step[1] for step in steps)) == pytest.approx(result.final_wealth, rel=1e-12)


def test_swapping_everything_costs_the_full_fee():
    result = play(flat(), [[0, 1], [1, 0]] * 5, cost=0.01, holdings=[1, 0])
    assert result.final_wealth == pytest.approx(0.99**10, rel=1e-14)


def test_a_cash_leg_is_free_and_so_is_holding():
    actions = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
    result = play(flat(4), actions, cost=0.01, cash=0, holdings=[0, 0, 1])
    np.testing.assert_allclose(result.fee_share, [0.005, 0, 0.01, 0.005])
    np.testing.assert_allclose(result.charged, [0.5, 0, 1, 0.5])


def test_cash_earns_its_rate_by_the_calendar_and_has_no_floor():
    market = load_market("sectors")["2001":"2004"]
    years = (market.closes[-1] - market.closes[0]).days / 365.25
    in_cash = np.tile(np.eye(6)[5], (len(market), 1))
    assert play(market, in_cash, cash=0.05, cost=0).final_wealth == pytest.approx(1.05**years)
    assert play(market, -in_cash, cash=0.05, floor=0.05).weights["cash"].max() == 0


def test_costs_by_name_go_by_name():
    result = play(
        flat(1, 3), [[0, 1, 0]], cost={"A3": 0.5, "A2": 0.04, "A1": 0.02}, holdings=[1, 0, 0]
    )
    assert result.final_wealth == pytest.approx(0.97)


def test_a_delayed_order_trades_later():
    actions = np.random.default_rng(0).dirichlet(np.ones(3), 8)
    result = play(flat(8, 3), actions, delay=2)
    np.testing.assert_array_equal(result.held[2:], actions[:-2])
    assert result.turnover[:2].tolist() == pytest.approx([0, 0], abs=1e-15)
    ledger = result.ledger
    assert (ledger.trade_date - ledger.decision_date).dropna().tolist() == [2] * 6


def test_a_delay_removes_the_edge_of_a_one_period_reversal():
    market = synthetic.planted(4000, strength=-0.3)
    prompt, late = (play(market, market.optimum, cost=0, delay=d).edge_share for d in (0, 1))
    assert prompt == pytest.approx(1)
    assert late < 0.1


def test_holding_stays_free_under_a_delay():
    class Hold:
        def reset(self, view): ...

        def act(self, view):
            return view.weights

    market = load_market("djia")
    result = backtest(Hold(), market, floor=0, cost=0.01, delay=3)
    assert result.final_wealth == pytest.approx(market.values.prod(axis=0).mean(), rel=1e-12)


@pytest.mark.parametrize(("assets", "floor"), [(2, 0.05), (10, 0.05), (11, 0.5 / 11), (50, 0.01)])
def test_default_floor(assets, floor):
    assert PortfolioEnv(flat(3, assets)).terms.floor == floor


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"floor": 0.2}, "below 1/5"),
        ({"floor": -0.1}, "floor must be at least 0, not -0.1"),
        ({"cost": -0.001}, "cost must be from 0 to 1, not -0.001"),
        ({"cost": float("nan")}, "cost must be a finite number"),
        ({"cost": "0.1%"}, "cost must be a finite number"),
        ({"cost": [0.1, 0.1]}, "each of 5 assets"),
        ({"cost": {"A1": 0.1}}, "no value for A2"),
        ({"cap": 0.19}, "at least 1/5"),
        ({"cap": 0.01, "cash": 0}, "cap must be from 0.05"),
        ({"cash": True}, "a yearly rate"),
        ({"delay": 0.5}, "delay must be a whole number"),
        ({"costs": 0.01}, "Did you mean 'cost'"),
        ({"reward": "sharp"}, "differential-sharpe"),
        ({"window": -1}, "window"),
    ],
)
def test_impossible_terms_are_refused(options, words):
    for make in (PortfolioEnv, lambda market, **options: play(market, np.ones((3, 5)), **options)):
        with pytest.raises(InputError, match=words):
            make(flat(3, 5), **{"floor": 0.05, **options})


def test_a_cap_must_be_met_while_few_assets_are_listed():
    prices = pd.DataFrame({"A": [10, 11, 12], "B": [20, 21, 22], "C": [None, 30, 31]})
    with pytest.raises(InputError, match="2 assets listed on"):
        PortfolioEnv(Market.from_prices(prices), cap=0.4)
