"""`direct` as a whole: its notes, its budget, its names and its optimiser."""

import numpy as np
import pytest
import torch

from olps_agents import load, train
from olps_gym import (
    InputError,
    Market,
    Range,
    backtest,
    compare,
    make_agent,
    simulate,
    suite,
    synthetic,
)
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
    assert few.parts["shared"].trust < 0.5 < 0.9 < many.parts["shared"].trust < 1.2
    (standing,) = compare(["direct(steps=5)"], market).standings
    assert "weights its forecasts by cross-validation: shared " in standing.runs.notes[0]


def test_reordering_the_assets_reorders_the_weights():
    market, order = synthetic.lead_lag(600, 6), [3, 1, 5, 0, 2, 4]
    agent = train("direct", market[:400], steps=5)
    one, other = (backtest(agent, m, start=400).held for m in (market, market.with_columns(order)))
    assert one.std() > 0.1
    np.testing.assert_allclose(one[:, order], other, atol=1e-3)


def test_what_it_learned_of_an_asset_goes_by_its_name(tmp_path):
    market = synthetic.lead_lag(1400, 6, strength=0.3)
    train("direct", market[:1000], steps=2, window=2, **FREE).save(tmp_path / "agent")
    agent = load(tmp_path / "agent")
    renamed = Market.from_relatives(market.relatives.add_prefix("other "), expected=market.expected)
    known, unknown, fewer = (
        backtest(agent, each, start=1000, **FREE).metrics["luck_free_growth"]
        for each in (market, renamed, market.with_columns([5, 0, 1, 2, 3]))
    )
    assert known > 0.95 and fewer > 0.7 and unknown < 0.3  # the best policy earns 1.0


def test_many_episodes_at_once_earn_what_each_does_in_a_backtest():
    market, terms = synthetic.lead_lag(700, 4, strength=0.3), {"cash": 0.0, "short": 1, "floor": 0}
    agent = train("direct", market[:400], steps=2, window=2, **terms)
    table = simulate(agent, market, episodes=3, episode_length=40, start=400, **terms).table
    starts = [market.dates.get_loc(each) for each in table["start"]]
    alone = [backtest(agent, market, start=s, episode_length=40, **terms) for s in starts]
    assert [each.final_wealth for each in alone] == pytest.approx(table["wealth"], rel=1e-4)


def test_too_many_features_for_the_rows_make_it_bet_less():
    random, signal = np.random.default_rng(0), np.random.default_rng(1).normal(size=(151, 5))
    relatives = 1 + 0.002 * signal[:-1] + random.normal(0, 0.01, (150, 5))
    fields = {"signal": signal} | {f"noise {k}": random.normal(size=(151, 5)) for k in range(1100)}
    market, sizes = Market.from_relatives(relatives, fields=fields), []
    for names in ["signal"], [*fields]:
        agent = train("direct", market, asset_features=names, window=0, steps=1, members=2, **FREE)
        sizes.append(np.abs(agent.network.fitted.forecasts[0].shared).sum())
    assert sizes[0] > 4 * sizes[1]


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
    market = synthetic.noise(800, seed=5)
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


def test_an_account_trains_under_a_delay_if_an_order_can_be_filled():
    problem = {"reward": "goal", "goal": 1.01, "delay": 2, "window": 0, "steps": 2}
    assert train("direct", synthetic.noise(200), episode_length=3, **problem).description.kept_step
    with pytest.raises(InputError, match="no order is filled within episode_length=2"):
        train("direct", synthetic.noise(200), episode_length=2, **problem)


@pytest.mark.parametrize(("name", "steps"), [("direct", 2), ("eiie", 2), ("ppo", 512)])
def test_a_flow_may_be_drawn(name, steps):
    agent = train(name, synthetic.noise(200), flow=Range(-0.001, 0.001), steps=steps, window=2)
    assert agent.description.kept_step


def test_constant_and_unlisted_assets_do_not_hide_an_effect():
    prices = synthetic.planted(600, assets=7, strength=-0.4).relatives.cumprod()
    prices["A1"], prices.loc[:300, "A2"], prices.loc[:550, "A3"] = 1.0, np.nan, np.nan
    agent = train("direct", Market.from_prices(prices)[:500], steps=1, **FREE)
    assert agent.description.evidence.parts["shared"].trust > 0.8
