import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import olps_agents
import olps_baselines
from olps_gym import InputError, Market, backtest, synthetic
from olps_gym.studies.entrants import Entrant, resolve
from olps_gym.studies.folds import cut
from olps_gym.studies.settings import WalkForward
from olps_gym.studies.walk import walk_forward
from olps_gym.tuning import Range

MARKET = synthetic.planted(300, strength=-0.5)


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


def test_impossible_folds_are_refused():
    with pytest.raises(InputError, match="train needs 200 rows, but 150"):
        cut(MARKET, WalkForward(train=200))
    with pytest.raises(InputError, match="leave none"):
        cut(MARKET, WalkForward(validation=150), tuned=True)


@pytest.mark.parametrize("name", ["buy-and-hold", "pamr", "dip-buyer"])
def test_holdings_carry_over_so_folds_change_nothing_for_an_untuned_baseline(name):
    folds = cut(MARKET, WalkForward(test_from=100, test=30))
    walked = walk_forward(resolve(name), MARKET, folds, {"cost": 0.01}).result
    whole = backtest(olps_baselines.make(name), MARKET, start=100, cost=0.01)
    np.testing.assert_allclose(walked.growth, whole.growth, rtol=1e-12)


def test_a_change_between_folds_pays_its_fee():
    def trainer(market):
        return olps_baselines.EqualWeight(np.eye(2)[len(market) % 2])

    flat = Market.from_relatives(np.ones((16, 2)))
    folds = cut(flat, WalkForward(test_from=10, test=3))
    walk = walk_forward(Entrant("x", trainer), flat, folds, {"floor": 0, "cost": 0.01})
    np.testing.assert_allclose(walk.result.fee_share, [0.005, 0, 0, 0.01, 0, 0])


def test_test_prices_change_no_tuned_parameter_and_no_trained_weight():
    def walk(market):
        trained = []

        def trainer(market, seed, **keywords):
            trained.append(
                olps_agents.train("direct", market, seed=seed, steps=5, validation=0, **keywords)
            )
            return trained[-1]

        folds = cut(market, WalkForward(test_from=200, test=50))
        learned = Entrant("direct", trainer, tuning={"learning_rate": Range(1e-3, 1e-1, log=True)})
        chosen = [
            walk_forward(entrant, market, folds, {}, trials=trials).chosen[0]
            for entrant, trials in ((learned, 3), (resolve("performance-chaser"), 10))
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
        assert not np.shares_memory(market.values, MARKET.values)
        assert len(market) == 145
        return olps_baselines.EqualWeight()

    walk_forward(Entrant("x", trainer), MARKET, cut(MARKET, WalkForward(gap=5)), {})
