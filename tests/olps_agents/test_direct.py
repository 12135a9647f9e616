"""`direct`: its cross-validation, its memory, and its optimiser."""

import numpy as np
import pytest
import torch
from olps_agents.networks.planner import Planner
from olps_agents.trainers.samples import Samples
from olps_agents.trainers.shrinking import out_of_fold_shrinkage, sparse_fit

from olps_agents import train
from olps_agents.networks import memory
from olps_agents.training_markets import TrainingMarkets
from olps_gym import InputError, Market, backtest, compare, make_agent, suite, synthetic
from olps_gym.envs.episodes import Schedule
from olps_gym.meter import METER

FREE = {"floor": 0, "cost": 0}


def test_on_noise_it_does_not_bet_and_is_no_fallback():
    market = synthetic.noise(6000, seed=7)
    agent = train("direct", market[:3000], floor=0)
    own, equal = (
        backtest(a, market, start=3000, floor=0) for a in (agent, make_agent("equal-weight"))
    )
    assert agent.training_note.startswith("does not bet: cross-validation found no significant")
    assert own.mark == ""
    assert own.turnover.mean() < equal.turnover.mean() / 2
    assert own.metrics["luck_free_growth"] > equal.metrics["luck_free_growth"]


def test_a_short_history_says_so_and_holds_equal_weights():
    market = synthetic.planted(200, strength=-0.9)
    agent = train("direct", market[:60], **FREE)
    assert (
        agent.training_note == "does not bet: 60 rows are too few to cross-validate its forecasts"
    )
    np.testing.assert_allclose(backtest(agent, market, **FREE).held, 0.2, atol=1e-6)


def test_it_shrinks_less_with_more_data_and_says_so_in_the_tables():
    market = synthetic.planted(6000, strength=-0.08, seed=3)
    few, many = (
        train("direct", market[:rows], steps=5).description.evidence for rows in (400, 6000)
    )
    assert few.trust < 0.5 < 0.9 < many.trust <= 1
    (standing,) = compare(["direct(steps=5)"], market).standings
    assert "of their size (out-of-fold t = " in standing.runs.notes[0]


def test_a_fold_trains_on_no_row_near_those_that_it_holds_out():
    markets = TrainingMarkets(
        [synthetic.noise(203), synthetic.noise(100, seed=1)], {}, 0, Schedule()
    )
    samples = Samples.of(Planner(markets.whole[0].tables.layout, 2, 5), markets, np.inf, 0)
    fold_of, trains_on, leak_free = samples.folds(5, 7, by_episode=False)
    for rows in (slice(203), slice(203, None)):
        for fold in range(5):
            out, used = (x.nonzero() for x in (fold_of[rows] == fold, trains_on[fold, rows]))
            assert (out - used.T).abs().min() == 8
            assert torch.equal(leak_free[fold, rows].nonzero()[:, 0], used[used < out.min()])


def test_an_estimate_keeps_its_share_by_its_t():
    moments = np.array([19.0, -40.0, 100.0])
    found = sparse_fit(100 * np.eye(3), moments, np.full(3, 10.0), np.full(3, 2.0))
    np.testing.assert_allclose(found, [0, -0.4 * (1 - 4 / 16), 1 - 4 / 100])
    random = np.random.default_rng(0)
    forecasts, noise = torch.tensor(random.normal(size=(2, 4000, 3)))
    factor, t = out_of_fold_shrinkage(forecasts, 0.1 * forecasts + noise, torch.ones(1))
    assert (factor, t) == pytest.approx((0.1, 0.1 * 12_000**0.5), rel=0.2)
    assert out_of_fold_shrinkage(forecasts, noise - forecasts, torch.ones(1))[0] == 0


@pytest.mark.parametrize(
    ("market", "feature_index"),
    [
        (synthetic.planted(1500, lag=4), memory.LAGS_SPARSE),
        (synthetic.lead_lag(1500, strength=0.3), memory.PEERS_SPARSE),
    ],
)
def test_its_memory_finds_an_effect_by_itself_in_parts_or_at_once(market, feature_index):
    returns, tradable = np.log(market.values)[None], np.ones((1, *market.values.shape), bool)
    whole = memory.Memory.blank(1, market.n_assets, 20).see(returns, tradable)
    drifts = np.log(market.expected[501:])
    relative = drifts - drifts.mean(axis=1, keepdims=True)
    assert np.corrcoef(whole[0, 500:-1, :, feature_index].ravel(), relative.ravel())[0, 1] > 0.9
    again = memory.Memory.blank(1, market.n_assets, 20)
    parts = [again.see(returns[:, rows], tradable[:, rows]) for rows in (slice(7), slice(7, None))]
    np.testing.assert_array_equal(np.concatenate(parts, 1), whole)


def test_it_learns_what_is_not_linear():
    random = np.random.default_rng(0)
    signal = random.normal(size=(3001, 4))
    moves = 0.004 * (abs(signal[:-1]) - 0.8) + random.normal(0, 0.01, (3000, 4))
    market = Market.from_relatives(np.exp(moves))
    feature = {"asset_features": market.relatives * 0 + signal[1:], "window": 0}
    agent = train("direct", market[:2000], **feature, **FREE)
    assert agent.description.evidence.added_trust > 0.7
    assert backtest(agent, market, start=2000, **FREE).metrics["log_growth"] > 0.5


def test_reordering_the_assets_reorders_the_weights():
    market, order = synthetic.lead_lag(600, 6), [3, 1, 5, 0, 2, 4]
    agent = train("direct", market[:400], steps=5)
    one, other = (backtest(agent, m, start=400).held for m in (market, market.with_columns(order)))
    assert one.std() > 0.1
    np.testing.assert_allclose(one[:, order], other, atol=1e-3)


@pytest.mark.parametrize("name", ["direct", "eiie", "ppo", "td3"])
@pytest.mark.parametrize("market", [synthetic.planted, synthetic.planted(400)], ids=["many", "one"])
def test_a_budget_is_kept(name, market):
    before = METER.steps
    steps = {"direct": 5, "eiie": 5, "td3": 2048}.get(name, 10**6)
    agent = train(name, market, budget=20_000, steps=steps, window=2)
    assert 2000 <= agent.description.env_steps == METER.steps - before <= 20_000


def test_environment_steps_are_not_taken_for_updates():
    with pytest.raises(InputError, match="give environment steps as budget"):
        train("direct", synthetic.planted, steps=suite.task("signal").steps)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "make", "terms", "least"),
    [
        ("direct", synthetic.signals, {"asset_features": "signal", "window": 0}, 0.93),
        ("direct", synthetic.hidden_regimes, {"window": 1}, 0.85),
        ("ppo", synthetic.signals, {"asset_features": "signal", "window": 0}, 0.75),
    ],
)
def test_it_plans_around_a_fee(name, make, terms, least):
    agent = train(name, make, floor=0, cost=0.012, budget=10**6, **terms)
    assert backtest(agent, make(20_000, seed=7), floor=0, cost=0.012).edge_share > least


@pytest.mark.slow
@pytest.mark.parametrize("cost", [0.0, 0.0002])
@pytest.mark.parametrize("seed", [101, 102])
def test_a_lasting_edge_is_not_levered_up_to_the_limit(cost, seed):
    family = synthetic.family(synthetic.crashes, periods=500, loss=0.24, chance=0.0021)
    terms = {"cash": 0.0, "short": 3.0, "borrow": 0.0, "cost": cost}
    agent = train("direct", family, budget=10**6, seed=seed, **terms)
    leverage = np.median(np.asarray(backtest(agent, family(5), **terms).weights)[:, 0])
    assert 1 < leverage < 3  # the best is about 2.1, and the limit is 4


@pytest.mark.parametrize(
    ("keywords", "words"),
    [
        ({"objective": "sharpe"}, "bets on whatever raised sharpe"),
        ({"online": True}, "is retrained as it trades"),
    ],
)
def test_the_note_denies_bets_only_where_there_are_none(keywords, words):
    market = synthetic.noise(600, seed=1)
    plain, other = (train("direct", market, steps=10, **k) for k in ({}, keywords))
    assert plain.training_note.startswith("does not bet")
    assert "does not bet" not in other.training_note and words in other.training_note


def test_tables_tell_an_own_network_or_objective_from_the_default():
    def tiny(features):
        return torch.nn.Sequential(torch.nn.Linear(features, 1), torch.nn.Flatten(-2))

    market, changes = synthetic.noise(300), ({}, {"objective": "sharpe"}, {"network": tiny})
    trained = [train("direct", market[:200], steps=2, **each) for each in changes]
    untrained = [{"use": "direct", "params": {"steps": 2} | each} for each in changes]
    for agents in (trained, untrained):
        names = set(compare(agents, market, test_from=200).table.index)
        assert names == {"direct", "direct(objective=sharpe)", "direct(network=tiny)"}
