"""`train(init=...)`, and the assets that SB3's shared policies tell apart."""

from pathlib import Path

import numpy as np
import pytest

from olps_agents import load, train
from olps_gym import InputError, Market, backtest, simulate, synthetic

FREE = {"floor": 0, "cost": 0}
OWN = FREE | {"window": 2}
STEPS = {"direct": 2, "eiie": 40, "ppo": 10_000, "td3": 3000}
GENERATED = synthetic.planted(1000, strength=-0.5, seed=1)
REAL = synthetic.planted(500, assets=4, strength=-0.5, seed=2)


@pytest.mark.parametrize("name", STEPS)
def test_what_was_pretrained_carries_over_to_a_history_too_short_to_learn_from(name, tmp_path):
    first = train(name, GENERATED, steps=STEPS[name], validation=0, **OWN)
    first.save(tmp_path / "first")
    brief = {"steps": 1 if STEPS[name] < 100 else 512, "learning_rate": 1e-5, "validation": 0}
    tuned, alone = (
        train(name, REAL[:60], init=init, **brief, **OWN | {"cash": 0.0})
        for init in (tmp_path / "first", None)
    )
    shares = [backtest(each, REAL, start=60, **FREE).edge_share for each in (first, tuned, alone)]
    assert shares[1] > 0.9 * shares[0] > shares[2] + 0.1
    assert tuned.training_steps == first.training_steps + alone.training_steps
    marks = [
        backtest(tuned, m, start=s).mark for m, s in ((GENERATED, 900), (REAL, 59), (REAL, 60))
    ]
    assert marks == ["in-sample", "in-sample", ""]


def test_direct_drops_a_pretrained_forecast_that_the_new_rows_contradict(tmp_path):
    first, opposite = (
        train("direct", GENERATED, steps=2, **OWN),
        synthetic.planted(900, strength=0.5),
    )
    tuned = train("direct", opposite[:600], init=first, steps=2, **OWN)
    assert tuned.description.evidence.pretrained == 0
    assert tuned.training_note.startswith("keeps 0% of its pretrained forecasts")
    tuned.save(tmp_path / "tuned")
    assert backtest(load(tmp_path / "tuned"), opposite, start=600, **FREE).edge_share > 0.9


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("eiie", {}, "algorithm='direct', but this training has 'eiie'"),
        ("direct", {"window": 3}, "window=2, but this training has 3"),
        ("direct", {"delay": 1}, "delay=0"),
        ("direct", {"short": 1}, "short=0"),
        ("direct", {"drawdown_limit": 0.2}, r"show_account=\[\]"),
        ("direct", {"asset_features": {"last": REAL.relatives}}, "differs in last"),
        ("direct", {"online": True}, "no network, objective or init"),
        ("direct", {"init": 3}, "init must be an agent"),
    ],
)
def test_an_init_with_another_observation_is_refused(name, change, cause):
    with pytest.raises(InputError, match=cause):
        train(name, REAL, **OWN | {"init": train("direct", REAL[:60], steps=1, **OWN)} | change)


UTILITY = {"reward": "utility", "risk_aversion": 10, "show_account": [], "episode_length": 5}


@pytest.mark.parametrize("other", [{"objective": "sharpe"}, UTILITY], ids=["objective", "account"])
def test_direct_keeps_nothing_that_it_learned_for_another_aim(other):
    noise, terms = synthetic.noise(90), OWN | {"cash": 0.0}
    first = train("direct", noise, steps=3, **terms, **other)
    tuned = train("direct", noise, init=first, steps=1, **terms)
    earlier, later = (backtest(each, noise, **terms).held for each in (first, tuned))
    assert abs(earlier - 1 / 6).max() > 0.01 > abs(later - 1 / 6).max()


def test_rows_that_were_pretrained_on_do_not_inflate_a_forecast():
    first = train("direct", synthetic.noise(800, seed=6), steps=1, **FREE)
    assert first.description.evidence.kept
    again = train("direct", synthetic.noise(800, seed=6), init=first, steps=1, **FREE)
    assert again.description.evidence.pretrained == 1


def test_the_direct_of_an_earlier_release_is_no_init():
    folder, market = Path(__file__).parent / "saved/format-4/all-terms", synthetic.planted(100)
    same = {"window": load(folder).network.layout.window, "market_features": market.relatives.A5}
    with pytest.raises(InputError, match="direct of an earlier release"):
        train("direct", market, init=folder, delay=1, hidden=2, **same)


def test_ppo_tells_cash_from_an_asset():
    random = np.random.default_rng(0)
    signal = random.normal(size=1201)
    returns = 0.003 * signal[:-1, None] + random.normal(0, 0.012, (1200, 2))
    market, terms = Market.from_relatives(1 + returns, fields={"s": signal}), FREE | {"cash": 0.0}
    agent = train("ppo", market[:1000], steps=20_000, window=0, market_features="s", **terms)
    cash = np.asarray(backtest(agent, market, start=1000, **terms).weights)[:, -1]
    assert np.corrcoef(cash, signal[1000:-1])[0, 1] < -0.6
    assert backtest(agent, market, start=1000, **FREE).held.std() < 0.01


@pytest.mark.slow
def test_ppo_reaches_a_goal_more_often_than_any_constant_mix_and_knows_the_assets_by_name(tmp_path):
    assets = {"mean": (0.0526, 0.0886), "volatility": (0.037, 0.195), "periods_per_year": 1}
    family = synthetic.family(synthetic.lognormal, periods=10, **assets)
    problem = FREE | {"reward": "goal", "goal": 2, "episode_length": 10}
    train("ppo", family, steps=150_000, window=0, **problem).save(tmp_path / "agent")
    agent = load(tmp_path / "agent")
    assert agent.description.settings.gamma == 1
    assert simulate(agent, family, episodes=4000, **problem).table["reward"].mean() > 0.57
    one, other = (backtest(agent, family(3).with_columns(x), **problem) for x in ([0, 1], [1, 0]))
    np.testing.assert_allclose(one.held, other.held[:, ::-1], atol=1e-5)
