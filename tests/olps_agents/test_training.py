import numpy as np
import pandas as pd
import pytest
import torch

import olps_agents
from olps_agents import train
from olps_agents.entrants import entrant
from olps_gym import AgentError, InputError, Market, audit, backtest, load_market, synthetic

BRIEF = {"ppo": 4096, "ppo-dirichlet": 4096, "sac": 2048, "td3": 2048, "direct": 10, "eiie": 10}
STRONG = synthetic.planted(400, strength=-0.6)


def brief(name, market=STRONG, **keywords):
    return train(name, market, **{"steps": BRIEF[name], "validation": 0, **keywords})


def same_weights(one, other):
    return all(map(torch.equal, one.network.parameters(), other.network.parameters()))


@pytest.mark.parametrize(
    ("name", "strength", "lag", "least"),
    [
        ("direct", -0.2, 1, 0.85),
        ("ppo", 0.2, 4, 0.70),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("direct", 0.2, 15, 0.85), ("ppo", -0.2, 9, 0.70)]
            + [(name, -0.2, 2, 0.6) for name in ("ppo-dirichlet", "sac", "td3", "eiie")]
        ),
    ],
)
def test_defaults_learn_a_planted_signal(name, strength, lag, least):
    market = synthetic.planted(8000, strength=strength, lag=lag, seed=7)
    agent = train(name, market[:4000], floor=0, cost=0)
    result = backtest(agent, market, start=4000, floor=0, cost=0)
    assert result.edge_share > least
    assert not result.in_sample


@pytest.mark.parametrize("name", ["direct", pytest.param("ppo", marks=pytest.mark.slow)])
def test_defaults_find_nothing_in_noise(name):
    market = synthetic.noise(6000, seed=7)
    agent = train(name, market[:3000], floor=0)
    result = backtest(agent, market, start=3000, floor=0)
    assert (
        result.metrics["log_growth"] > 252 * np.log(market.values[3000:].mean(axis=1)).mean() - 0.02
    )
    assert len(agent.description.checkpoints) == 10


@pytest.mark.slow
@pytest.mark.parametrize(
    "market", [synthetic.kelly(8000, win=0.6), synthetic.regimes(8000)], ids=repr
)
def test_direct_learns_other_kinds_of_market(market):
    agent = train("direct", market[:4000], floor=0, cost=0)
    assert backtest(agent, market, start=4000, floor=0, cost=0).edge_share > 0.6


@pytest.mark.parametrize("name", BRIEF)
def test_seeds_reproduce_and_agents_pass_the_audit(name):
    one, again, other = (brief(name, seed=seed) for seed in (1, 1, 2))
    assert same_weights(one, again)
    assert not same_weights(one, other)
    audit(one, STRONG[:40])


@pytest.mark.parametrize("name", BRIEF)
def test_every_agent_trains_and_trades_on_a_ragged_panel_under_all_terms(name):
    prices = 50 * synthetic.planted(200).relatives.cumprod()
    prices.iloc[:60, 1] = prices.iloc[80:83, 2] = prices.iloc[150:, 3] = np.nan
    prices.iloc[100:, 0] = 0
    market = Market.from_prices(prices.set_index(pd.bdate_range("2020", periods=200)))
    terms = {"cap": 0.6, "cash": 0.01, "delay": 1, "market_features": lambda m: m.relatives.A5}
    result = backtest(brief(name, market, **terms), market, **terms)
    np.testing.assert_allclose(result.held.sum(axis=1), 1)
    assert (result.weights.A2[:60] == 0).all()
    assert result.weights.A5[:59].std() > 0


@pytest.mark.parametrize("name", ["ppo", "ppo-dirichlet", "td3", "direct", "eiie"])
def test_the_untrained_candidate_is_equal_weights(name):
    agent = brief(name, validation=0.25, hurdle=1e9, cash=0)
    assert "kept equal weights" in agent.training_note
    np.testing.assert_allclose(backtest(agent, STRONG, cash=0).held, 1 / 6, atol=1e-6)


def test_validation_rows_choose_but_do_not_teach():
    agent = train("direct", STRONG, steps=40)
    description = agent.description
    best = max(description.checkpoints, key=lambda each: each.edge)
    assert description.kept_step == best.step
    assert same_weights(agent, train("direct", STRONG[:300], steps=best.step, validation=0))


def test_ctrl_c_keeps_the_best_checkpoint():
    def interrupt(share):
        if share > 0.55:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        agent = train("direct", STRONG, steps=40, progress=interrupt)
    assert agent.description.interrupted
    assert 0 < agent.description.kept_step <= 20
    with pytest.warns(UserWarning, match="interrupted"), pytest.raises(KeyboardInterrupt):
        entrant("direct", {"steps": 10}).make(STRONG, 0, {}, {}, interrupt)


@pytest.mark.parametrize("name", ["direct", "ppo", "ppo-dirichlet", "sac", "td3"])
def test_a_nan_loss_stops_with_its_cause(name):
    with pytest.raises(AgentError, match=r"loss became (nan|inf).*learning_rate"):
        brief(name, learning_rate=1e37)


def test_online_learning_follows_a_change_from_the_past_alone():
    later = synthetic.planted(1200, strength=0.5, seed=1)
    market = Market.from_relatives(np.vstack([STRONG.values, later.values]))
    fixed, online = (brief("direct", steps=30, cost=0, online=flag) for flag in (False, True))
    growths = [backtest(each, market, start=400, cost=0).growth[600:] for each in (fixed, online)]
    assert growths[0].prod() < 1 < growths[1].prod()
    assert same_weights(fixed, online)
    audit(online, market[:470], start=400, cuts=1)


def test_tensorboard_logs(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for name, loss in (("direct", "train/loss"), ("ppo", "train/value_loss")):
        brief(name, validation=0.25, log_dir=tmp_path / name)
        tags = EventAccumulator(str(tmp_path / name)).Reload().Tags()["scalars"]
        assert {"validation/edge", loss} <= set(tags)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", BRIEF)
def test_a_gpu_trains_an_agent_for_the_cpu(name):
    assert backtest(brief(name, device="cuda"), STRONG).held.std() > 0


def test_results_on_training_rows_are_marked():
    dated, undated = load_market("sectors")[:400], load_market("djia")
    for market in (dated, undated):
        agent = brief("direct", market[100:300])
        marks = [backtest(agent, market, start=start).mark for start in (0, 299, 300)]
        assert marks == ["in-sample", "in-sample", ""]
    assert backtest(agent, Market.from_relatives(undated.values[250:, ::-1])).in_sample
    assert not backtest(agent, "msci").in_sample


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: train("dqn", STRONG), "unknown learned agent 'dqn'"),
        (lambda: train("ppo", STRONG, step=10), "Did you mean 'steps'"),
        (lambda: train("ppo", STRONG, online=True), "unknown option 'online'"),
        (lambda: train("ppo", STRONG, steps=0), "steps must be at least 1"),
        (lambda: train("ppo", STRONG[:12]), "too few rows"),
        (lambda: train("ppo", STRONG, device="cuda:99"), "cannot use device 'cuda:99'"),
        (lambda: train("direct", STRONG, reward="variance-penalty"), "drop reward"),
        (lambda: backtest(brief("direct"), STRONG.resample(5)), "252 periods a year"),
        (lambda: backtest(brief("direct"), STRONG, window=5), "trained with window=20"),
    ],
)
def test_bad_input(call, words):
    with pytest.raises(InputError, match=words):
        call()


def test_the_names_are_the_designs():
    assert set(olps_agents.ALGORITHMS) == set(BRIEF)
