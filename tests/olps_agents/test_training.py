import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch

import olps_agents
from devices import NEEDS_GPU, ON_EACH_DEVICE
from olps_agents import train
from olps_agents.networks.base import Network
from olps_gym import (
    AgentError,
    InputError,
    Market,
    audit,
    backtest,
    load_market,
    make_agent,
    synthetic,
)
from olps_gym.registry import resolve

BRIEF = dict.fromkeys(("ppo", "ppo-dirichlet", "a2c"), 4096)
BRIEF |= dict.fromkeys(("sac", "td3", "ddpg"), 2048)
BRIEF |= dict.fromkeys(("direct", "eiie", "attention", "alphastock", "deeptrader"), 10)
STRONG = synthetic.planted(400, strength=-0.6)
# One agent of each family is quick, and the others are slow.
EVERY = [
    pytest.param(name, marks=[pytest.mark.slow] * (name not in ("direct", "ppo", "td3")))
    for name in BRIEF
]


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
            + [
                (name, -0.2, 2, 0.6)
                for name in ("ppo-dirichlet", "a2c", "sac", "td3", "ddpg", "eiie")
            ]
        ),
    ],
)
@ON_EACH_DEVICE
def test_defaults_learn_a_planted_signal(name, strength, lag, least, device):
    market = synthetic.planted(8000, strength=strength, lag=lag, seed=7)
    agent = train(name, market[:4000], floor=0, cost=0, device=device)
    result = backtest(agent, market, start=4000, floor=0, cost=0)
    assert result.edge_share > least
    assert not result.in_sample


@pytest.mark.parametrize("name", ["direct", pytest.param("ppo", marks=pytest.mark.slow)])
def test_a_hurdle_finds_nothing_in_noise(name):
    market = synthetic.noise(6000, seed=7)
    agent = train(name, market[:3000], floor=0, hurdle=1)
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


@pytest.mark.slow
@pytest.mark.parametrize("seed", [7, 8])
def test_direct_does_not_fit_the_noise_around_a_weak_edge(seed):
    market = synthetic.kelly(8000, win=0.56, seed=seed)
    agent = train("direct", market[:4000], floor=0, cost=0)
    stakes = backtest(agent, market[:5000], start=4000, floor=0, cost=0).held[:, 1]
    assert stakes.mean() > 0.8  # Kelly stakes everything


@pytest.mark.parametrize("name", ["direct", "ppo"])
def test_the_validation_edge_is_that_of_a_backtest(name):
    terms = {"delay": 1, "cost": 0.002, "cash": 0.02}
    market = synthetic.planted(601, strength=-0.6, lag=2)
    agent = brief(name, market, validation=0.25, **terms)
    own, equal = (
        np.log(backtest(each, market, start=400, **terms).growth[-150:])
        for each in (agent, make_agent("equal-weight"))
    )
    edge = dict(agent.trained_on.curve)[agent.description.kept_step]
    assert edge == pytest.approx(252 * (own - equal).mean(), rel=1e-3)


@pytest.mark.parametrize("name", EVERY)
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
    result = backtest(agent, STRONG, cash=0)
    assert "kept equal weights" in agent.training_note
    assert result.fell_back
    np.testing.assert_allclose(result.held, 1 / 6, atol=1e-6)


@pytest.mark.parametrize("name", EVERY)
def test_the_best_trained_checkpoint_is_kept_even_if_it_loses(name):
    later = synthetic.planted(133, strength=0.6, seed=1)  # validation punishes what was learned
    market = Market.from_relatives(np.vstack([STRONG.values, later.values]))
    agent = brief(name, market, validation=0.25, cost=0)
    best = max(agent.description.checkpoints, key=lambda each: each.edge)
    result = backtest(agent, STRONG)
    assert best.edge < 0
    assert agent.description.kept_step == best.step
    assert not result.fell_back
    assert result.held.std() > 1e-4


def test_a_cleared_hurdle_is_no_fallback():
    agent = train("direct", STRONG, steps=10, hurdle=1)
    assert same_weights(agent, train("direct", STRONG, steps=10, validation=0.25))
    assert not backtest(agent, STRONG).fell_back


@pytest.mark.slow
def test_every_reward_and_seed_gives_its_own_result():
    market = synthetic.noise(300)
    wealths = {
        backtest(train("ppo", market, steps=2048, reward=reward, seed=seed), market).final_wealth
        for reward in ("excess-growth", "variance-penalty", "differential-sharpe")
        for seed in range(3)
    }
    assert len(wealths) == 9


@pytest.mark.parametrize("validation", [0, 0.25])
@pytest.mark.parametrize(("name", "share"), [("direct", 0), ("ppo", 0), ("sac", 0.3)])
def test_an_agent_stopped_before_it_has_a_trained_checkpoint_is_flagged(name, share, validation):
    def interrupt(done):
        if done >= share:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="before its first checkpoint"):
        agent = train(name, STRONG, steps=2048, validation=validation, progress=interrupt)
    assert backtest(agent, STRONG).fell_back


def global_generators():
    legacy = np.random.get_state()  # noqa: NPY002
    return random.getstate(), legacy[1].tolist(), legacy[2:], torch.get_rng_state().tolist()


@pytest.mark.parametrize("name", BRIEF)
def test_the_callers_generators_are_left_alone(name, tmp_path):
    before, during = global_generators(), []
    brief(name, progress=lambda _: during.append(global_generators())).save(tmp_path)
    olps_agents.load(tmp_path)
    assert during
    assert all(state == before for state in [*during, global_generators()])


def test_the_callers_draws_during_progress_go_on_from_its_own_seed():
    drawn = []
    torch.manual_seed(5)
    brief("direct", progress=lambda _: drawn.append(torch.rand(1)))
    drawn.append(torch.rand(1))
    torch.manual_seed(5)
    assert drawn == [torch.rand(1) for _ in range(11)]


@pytest.mark.parametrize("name", EVERY)
def test_threads_and_the_callers_draws_change_nothing(name):
    def disturb(_):
        torch.rand(1), np.random.rand(), random.random()  # noqa: NPY002

    alone = brief(name)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(lambda _: brief(name, progress=disturb), range(2)))
    assert all(same_weights(alone, each) for each in together)


@pytest.mark.parametrize("name", ["direct", "ppo"])
@pytest.mark.parametrize("feature", ["return[5d]", "order[flow]"])
def test_a_features_name_changes_nothing(name, feature):
    def run(called):
        features = {"asset_features": lambda m: {called: m.relatives.rolling(5).mean().fillna(1)}}
        return backtest(brief(name, **features), STRONG, **features).final_wealth

    assert run(feature) == run("plain")


def test_truncated_episodes_are_valued_as_sb3_values_them(monkeypatch):
    def weights():
        agent = brief("ppo", STRONG[:24], steps=1024)
        return torch.nn.utils.parameters_to_vector(agent.network.parameters())

    batched = weights()
    monkeypatch.setattr("olps_agents.trainers.sb3._Callback._on_step", lambda self: True)
    torch.testing.assert_close(batched, weights())


def test_validation_rows_choose_but_do_not_teach():
    agent = train("attention", STRONG, steps=40)
    description = agent.description
    best = max(description.checkpoints, key=lambda each: each.edge)
    assert description.kept_step == best.step
    assert same_weights(agent, train("attention", STRONG[:300], steps=best.step, validation=0))


def test_ctrl_c_keeps_the_best_checkpoint():
    def interrupt(share):
        if share > 0.55:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        agent = train("direct", STRONG, steps=40, progress=interrupt)
    assert agent.description.interrupted
    assert 0 < agent.description.kept_step <= 20
    with pytest.warns(UserWarning, match="interrupted"), pytest.raises(KeyboardInterrupt):
        resolve("direct").build(STRONG, 0, interrupt, steps=10)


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


def test_ppo_logs_its_finished_episodes(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    olps_agents.train("ppo", synthetic.noise(60), steps=800, validation=0, log_dir=tmp_path)
    lengths = EventAccumulator(str(tmp_path)).Reload().Scalars("rollout/ep_len_mean")
    assert 0 < lengths[-1].value <= 60


SECTORS = {"groups": dict(zip(STRONG.assets, "xyxzy", strict=True)), "group_cap": 0.45}


@NEEDS_GPU
@pytest.mark.parametrize("name", BRIEF)
@pytest.mark.parametrize(
    ("market", "terms"),
    [
        (STRONG, {}),
        (STRONG, {"cost": 0.002, "cash": 0.0, "exposure": (0.6, 0.9), **SECTORS}),
        (
            synthetic.bounce(400),
            {"short": 0.3, "fill": "open", "capital": 1e7, "participation": 0.1, "delay": 1},
        ),
    ],
    ids=["plain", "mandate", "real"],
)
def test_a_gpu_trains_an_agent_for_the_cpu(name, market, terms, tmp_path):
    agent = brief(name, market, device="cuda", validation=0.25, **terms)
    agent.save(tmp_path / "agent")
    held = backtest(agent, market, **terms).held
    assert held.std() > 0
    np.testing.assert_array_equal(
        held, backtest(olps_agents.load(tmp_path / "agent"), market, **terms).held
    )


@NEEDS_GPU
def test_an_agent_from_the_gpu_learns_as_it_trades():
    online, fixed = (
        brief("direct", STRONG[:200], device="cuda", online=way) for way in (True, False)
    )
    assert not np.allclose(*(backtest(each, STRONG, start=200).held for each in (online, fixed)))


@NEEDS_GPU
@pytest.mark.parametrize("name", BRIEF)
def test_a_seed_fixes_a_training_on_the_gpu(name):
    assert same_weights(*(brief(name, synthetic.planted, device="cuda") for _ in range(2)))


def test_results_on_training_rows_are_flagged():
    dated, undated = load_market("sectors")[:400], load_market("djia")
    for market in (dated, undated):
        agent = brief("direct", market[100:300])
        marks = [backtest(agent, market, start=start).mark for start in (0, 299, 300)]
        assert marks == ["in-sample", "in-sample", ""]
    assert backtest(agent, Market.from_relatives(undated.values[250:, ::-1])).in_sample
    assert not backtest(agent, "msci").in_sample


def test_a_saved_agent_knows_its_undated_file_less_one_column(tmp_path):
    prices = (50 * STRONG.relatives.cumprod()).set_axis(list("PQRST"), axis=1)
    prices.to_csv(tmp_path / "all.csv", index=False)
    prices.drop(columns="Q").round(2).to_csv(tmp_path / "fewer.csv", index=False)
    brief("direct", load_market(tmp_path / "all.csv")[:300]).save(tmp_path / "agent")
    agent = olps_agents.load(tmp_path / "agent")
    marks = [backtest(agent, tmp_path / "fewer.csv", start=row).mark for row in (0, 299, 300)]
    assert marks == ["in-sample", "in-sample", ""]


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


def test_every_algorithm_is_tested_here():
    assert set(olps_agents.ALGORITHMS) == set(BRIEF)


def test_the_algorithms_are_listed_without_torch():
    code = "import sys, olps_agents.specs; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("name", ["direct", "ppo"])
def test_one_network_is_built(name, monkeypatch):
    built, build = [], Network.__init__
    monkeypatch.setattr(Network, "__init__", lambda *given: built.append(build(*given)))
    brief(name)
    assert len(built) == 1
