import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import olps_agents
import olps_baselines
from olps_gym import InputError, Market, backtest, synthetic
from olps_gym.comparison.cells import Cell
from olps_gym.registry import AgentSpec, resolve
from olps_gym.studies.folds import cut
from olps_gym.studies.settings import WalkForward
from olps_gym.tuning import Range, search

MARKET = synthetic.planted(300, strength=-0.5)


def walk_forward(*cell, **keywords):
    return Cell(*cell, **keywords).run()


@given(
    st.integers(60, 299), st.integers(1, 300), st.none() | st.integers(30, 50), st.integers(0, 5)
)
def test_folds_tile_the_test_rows_and_keep_their_gaps(start, length, train, gap):
    folds = cut(MARKET, WalkForward(test_from=start, test=length, train=train, gap=gap), True)
    tested = [row for fold in folds for row in range(fold.test_start, fold.test_end)]
    assert tested == list(range(start, 300))
    for fold in folds:
        assert 0 <= fold.first < fold.train_end <= fold.validation_start < fold.known_end
        assert fold.validation_start - fold.train_end == fold.test_start - fold.known_end == gap
        assert fold.known_end - fold.first == (train or fold.known_end)


@pytest.mark.parametrize("rows", range(290, 300))
@pytest.mark.parametrize(("share", "count"), [(0.25, 2), (0.1, 5), (0.2, 3)])
def test_rounding_a_share_adds_no_fold(rows, share, count):
    folds = cut(MARKET[:rows], WalkForward(test_from=0.5, test=share))
    assert (len(folds), folds[-1].test_end) == (count, rows)


def test_impossible_folds_are_refused():
    with pytest.raises(InputError, match="train needs 200 rows, but 150"):
        cut(MARKET, WalkForward(train=200))
    with pytest.raises(InputError, match="leave none"):
        cut(MARKET, WalkForward(validation=150), tuned=True)


@pytest.mark.parametrize(
    ("name", "delay"),
    [
        ("buy-and-hold", 0),
        ("pamr", 0),
        ("pamr", 2),
        ("dip-buyer", 0),
        ("bcrp", 0),
        ("best-asset", 0),
    ],
)
def test_the_account_carries_over_so_folds_change_nothing_for_an_untuned_baseline(name, delay):
    folds, terms = cut(MARKET, WalkForward(test_from=100, test=30)), {"cost": 0.01, "delay": delay}
    walked = walk_forward(resolve(name), MARKET, folds, terms)
    whole = backtest(olps_baselines.make(name), MARKET, start=100, **terms)
    np.testing.assert_allclose(walked.result.growth, whole.growth, rtol=1e-12)
    assert len(walked.tuned) == len(folds)


@pytest.mark.parametrize("name", ["bayes-kelly", "dip-buyer"])
def test_an_agent_knows_the_orders_that_wait_from_the_last_fold(name):
    terms = {"delay": 2, "cost": 0.005, "floor": 0.1}
    market = synthetic.planted(900, strength=-0.5, lag=3)
    folds = cut(market, WalkForward(test_from=600, test=7))
    whole = backtest(olps_baselines.make(name), market, start=600, **terms)
    assert whole.turnover.sum() > 5
    np.testing.assert_allclose(
        walk_forward(resolve(name), market, folds, terms).result.held, whole.held, atol=1e-9
    )


@pytest.mark.parametrize("name", ["eg", "bandit", "ons", "anticor"])
def test_folds_change_nothing_when_delayed_orders_meet_a_gap_in_the_prices(name):
    prices = MARKET.relatives.cumprod()
    prices.iloc[110:115, 1] = np.nan
    market = Market.from_prices(prices)
    walked = walk_forward(
        resolve(name), market, cut(market, WalkForward(test_from=100, test=30)), {"delay": 2}
    )
    whole = backtest(olps_baselines.make(name), market, start=100, delay=2)
    np.testing.assert_allclose(walked.result.held, whole.held, rtol=0, atol=1e-12)


def test_a_small_budget_still_learns_from_its_trials():
    def tried(score):
        seen = []
        search(lambda p: seen.append(p) or score(p.get("x", 0.5)), {"x": Range(0, 1)}, 8, seed=0)
        return seen

    assert tried(lambda x: x) != tried(lambda x: -x)


def test_a_change_between_folds_pays_its_fee():
    def trainer(market):
        return olps_baselines.EqualWeight(np.eye(2)[len(market) % 2])

    flat = Market.from_relatives(np.ones((16, 2)))
    folds = cut(flat, WalkForward(test_from=10, test=3))
    walk = walk_forward(AgentSpec("x", trainer), flat, folds, {"floor": 0, "cost": 0.01})
    np.testing.assert_allclose(walk.result.fee_share, [0.005, 0, 0, 0.01, 0, 0])


def test_test_prices_change_no_tuned_parameter_and_no_trained_weight():
    def walk(market):
        trained = []

        def trainer(market, seed, learning_rate=1e-9, **keywords):
            keywords["learning_rate"] = learning_rate  # so poor a default that tuning changes it
            trained.append(
                olps_agents.train("eiie", market, seed=seed, steps=5, validation=0, **keywords)
            )
            return trained[-1]

        folds = cut(market, WalkForward(test_from=200, test=50))
        learned = AgentSpec(
            "direct", trainer, tuning={"learning_rate": Range(1e-3, 1e-1, log=True)}
        )
        chosen = [
            walk_forward(spec, market, folds, {}, trials=trials).tuned[0]
            for spec, trials in ((learned, 3), (resolve("performance-chaser"), 10))
        ]
        return chosen, [
            torch.cat([p.flatten() for p in each.network.parameters()]) for each in trained
        ]

    chosen, weights = walk(MARKET)
    other_chosen, other_weights = walk(
        Market.from_relatives(np.vstack([MARKET.values[:200], 1 / MARKET.values[200:]]))
    )
    assert chosen == other_chosen
    assert all(chosen)
    assert len(weights) == 8  # three trials and the final agent, in each of two folds
    assert all(map(torch.equal, weights[:4], other_weights[:4]))
    assert not torch.equal(weights[-1], other_weights[-1])


def test_a_trainer_cannot_reach_later_rows():
    def trainer(market):
        given.append((len(market), np.shares_memory(market.values, MARKET.values)))
        return olps_baselines.EqualWeight()

    given = []
    walk_forward(AgentSpec("x", trainer), MARKET, cut(MARKET, WalkForward(gap=5)), {})
    assert given == [(145, False)]
