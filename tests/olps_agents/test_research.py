"""SB3's own keywords, the discount, the callback, and resuming."""

import pytest
import torch

import olps_agents
from devices import ON_EACH_DEVICE
from olps_agents import train
from olps_agents.trainers import sb3
from olps_cli.app import main
from olps_gym import InputError, PortfolioEnv, backtest, synthetic

STRONG = synthetic.planted(400, strength=-0.6)
STEPS = {"direct": 20, "eiie": 20, "ppo": 8000, "sac": 4096}


def models(monkeypatch):
    built, learn = [], sb3.SB3Trainer.learn
    monkeypatch.setattr(
        sb3.SB3Trainer, "learn", lambda self, *a: built.append(self.model) or learn(self, *a)
    )
    return built


def test_sb3s_own_keywords_reach_it_and_are_saved(monkeypatch, tmp_path):
    built, given = models(monkeypatch), {"clip_range": 0.1, "n_steps": 4, "batch_size": 40}
    train("ppo", STRONG, steps=800, **given).save(tmp_path)
    train("td3", STRONG, steps=128, tau=0.5)
    assert (built[0].clip_range(1), built[0].n_steps, built[0].batch_size) == (0.1, 4, 40)
    assert built[1].tau == 0.5
    assert olps_agents.load(tmp_path).description.settings.sb3 == given
    with pytest.raises(InputError, match="unknown option 'clip_range'"):
        train("sac", STRONG, clip_range=0.1)
    with pytest.raises(InputError, match=r"SB3 refuses \{'batch_size': 1\}"):
        train("ppo", STRONG, batch_size=1)


def test_the_discount_and_the_rollout_follow_the_terms(monkeypatch):
    built = models(monkeypatch)
    for terms in (
        {"cost": 0},
        {"cost": 0, "delay": 3},
        {"cost": 0.02},
        {"cost": 0.02, "gamma": 0.3},
    ):
        train("ppo", STRONG, steps=800, **terms)
    free, late, dear, given = built
    assert given.gamma == 0.3 < free.gamma == 0.5 < late.gamma < 0.95 < dear.gamma
    assert free.n_steps < dear.n_steps


@pytest.mark.parametrize("name", ["direct", "ppo"])
def test_a_callback_gets_environment_steps_and_numbers(name):
    calls = []
    agent = train(name, STRONG, steps=STEPS[name], callback=lambda *call: calls.append(call))
    edges = [(step, each["validation/edge"]) for step, each in calls if "validation/edge" in each]
    assert [edge for _, edge in edges] == [edge for _, edge in agent.trained_on.env_curve]
    assert 1000 < edges[0][0] < edges[-1][0] == agent.description.env_steps
    assert any("train/loss" in each for _, each in calls)
    assert {type(value) for _, each in calls for value in each.values()} == {float}


def interrupted(name, market=STRONG, **keywords):
    def interrupt(share):
        if share > 0.55:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        return train(name, market, steps=STEPS[name], progress=interrupt, **keywords)


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize(
    "market", [STRONG, synthetic.family(synthetic.planted, strength=-0.6)], ids=["one", "many"]
)
@ON_EACH_DEVICE
def test_a_training_goes_on_from_where_it_was(name, market, device, tmp_path):
    first, shares = interrupted(name, market, device=device), []
    first.save(tmp_path)
    given = {"steps": STEPS[name], "device": device}
    agent = train(name, market, resume=tmp_path, progress=shares.append, **given)
    before, after = first.description, agent.description
    assert 0.55 < shares[0] < 0.7
    assert (after.interrupted, after.reached_step, agent.unfinished) == (False, STEPS[name], {})
    assert after.checkpoints[: len(before.checkpoints)] == before.checkpoints != after.checkpoints
    assert backtest(agent, STRONG).final_wealth > 0


def test_resuming_begins_with_the_latest_weights_and_moments():
    first = interrupted("eiie", validation=0)

    def stop(_):
        raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        then = train("eiie", STRONG, steps=20, validation=0, resume=first, progress=stop)
    assert then.unfinished["0/0/step"] == first.unfinished["0/0/step"] + 1 == 13
    for name in ("module/long.weight", "module/vote.weight"):
        torch.testing.assert_close(then.unfinished[name], first.unfinished[name], atol=0.01, rtol=0)
    assert first.unfinished["module/vote.weight"].abs().max() > 0.03


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"seed": 1}, "seed was 0 and is 1"),
        ({"cost": 0.002}, "cost was 0.001 and is 0.002"),
        ({"window": 5}, "window was 20 and is 5"),
        ({"steps": 30}, "steps was 20 and is 30"),
        ({"episode_length": 30}, "episode_length was 'None' and is '30'"),
        ({"market": STRONG[1:]}, r"the data was 'reversal \(400 .* is 'reversal \(399"),
    ],
)
def test_resuming_with_anything_else_is_refused(changes, words):
    with pytest.raises(InputError, match=words):
        train("direct", **{"market": STRONG, "steps": 20} | changes, resume=interrupted("direct"))


def test_the_command_resumes_once(tmp_path, capsys):
    interrupted("direct", "djia").save(tmp_path)
    command = ["train", "direct", "djia", "--steps", "20", "--out", str(tmp_path), "--resume"]
    for status in "02":
        with pytest.raises(SystemExit, match=status):
            main(command)
    assert not olps_agents.load(tmp_path).description.interrupted
    assert "nothing to resume" in capsys.readouterr().err


@pytest.mark.parametrize("terms", [{}, {"delay": 2}, {"validation": 0.1}])
def test_direct_keeps_to_a_small_budget(terms):
    market = synthetic.planted(500 if "validation" in terms else 4000, strength=-0.6)
    found = train("direct", market, budget=3000, **terms).description
    assert found.evidence.parts["shared"].trust > 0.5
    assert found.env_steps <= 3000


def test_a_budget_too_small_for_the_updates_is_refused():
    with pytest.raises(InputError, match="1,000 is too small for 500 updates"):
        train("direct", STRONG, budget=1000, steps=500)


def test_resuming_from_the_last_checkpoint_keeps_to_the_budget():
    agents, given = [], {"budget": 4000, "validation": 0}
    whole = train("ppo", STRONG, on_checkpoint=agents.append, **given)
    again = train("ppo", STRONG, resume=agents[-1], **given)
    assert again.description.env_steps == whole.description.env_steps


def test_a_replay_buffer_that_is_filled_again_leaves_steps_to_learn_in():
    agents = []
    train("td3", STRONG, steps=1280, on_checkpoint=agents.append)
    assert agents[4].description.kept_step == 0
    assert train("td3", STRONG, steps=1280, resume=agents[4]).description.kept_step > 0


def test_a_second_interruption_keeps_the_features(tmp_path):
    features = {"asset_features": lambda market: market.relatives}
    interrupted("ppo", **features).save(tmp_path)
    assert "asset_features" in interrupted("ppo", resume=tmp_path, **features).env_options


def test_sac_resumes_with_the_temperature_that_it_had_learned(monkeypatch, tmp_path):
    agents, given = [], {"steps": 4096, "ent_coef": "auto", "learning_rate": 0.03}
    train("sac", STRONG, on_checkpoint=agents.append, **given)
    agents[7].save(tmp_path)
    built, seen = models(monkeypatch), []
    train(
        "sac",
        STRONG,
        resume=tmp_path,
        progress=lambda _: seen.append(built[0].log_ent_coef.item()),
        **given,
    )
    assert seen[-1] < seen[0] == agents[7].unfinished["module/log_ent_coef"] < -0.5
    assert built[0].ent_coef_optimizer.state_dict()["state"][0]["step"] > built[0]._n_updates
    del agents[7].unfinished["module/log_ent_coef"]  # as 0.3.0 saved it
    with pytest.raises(InputError, match="saved without its log_ent_coef"):
        train("sac", STRONG, resume=agents[7], **given)


@pytest.mark.parametrize(("name", "every"), [("td3", 64), ("td3", 100), ("sac", 256), ("ddpg", 7)])
def test_train_freq_counts_steps_as_sb3_does_with_one_environment(name, every, monkeypatch):
    built, given = models(monkeypatch), {"train_freq": every, "learning_starts": 200}
    train(name, STRONG, steps=1400, **given)
    algorithm, keywords = type(built[0]), {"policy_kwargs": {"net_arch": [2]}, "batch_size": 2}
    alone = algorithm("MlpPolicy", PortfolioEnv(STRONG), buffer_size=2000, **keywords | given)
    assert built[0]._n_updates == alone.learn(1400)._n_updates > 0
