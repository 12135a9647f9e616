"""`evaluate` and its command: the budget, what a trainer may see, and resuming."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from olps_cli.app import main
from olps_gym import InputError, PortfolioEnv, backtest, make_agent, suite
from olps_gym.errors import FailureWarning

TAILS = {"tasks": ["tails"], "seeds": 1}


def constant(stake):
    return lambda seen: np.tile([stake, 1 - stake], (len(seen), 1))


def only_run(trainer, **keywords):
    (run,) = suite.evaluate({"mine": trainer}, **TAILS | keywords).runs
    return run


def test_steps_are_counted_wherever_they_are_taken():
    def trainer(task, seed):
        env, envs = gym.make(task.id), gym.make_vec(task.id, 7)
        env.reset(seed=seed), envs.reset(seed=seed)
        env.step([0, 1]), envs.step(np.zeros((7, 2)))
        task.checkpoint(constant(0.5))
        backtest(make_agent("pamr"), task.market(seed=seed)[:30])
        task.checkpoint(task.best)
        return constant(2.0)

    run = only_run(trainer)
    assert run.curve == ((8, 0), (8 + 1020 + 30, 1))
    assert (run.steps, run.declared, run.score) == (
        1058,
        False,
        suite.task("tails").score(constant(2.0)),
    )


def test_uncounted_and_declared_steps_are_said_and_too_many_are_marked():
    def spending(steps):
        return lambda task, seed: task.spend(steps) or task.best

    agents = {"unseen": lambda task, seed: task.best, "fair": spending(10**6)}
    table = suite.evaluate(agents | {"greedy": spending(1_100_000)}, **TAILS).table
    assert "not counted" in table.caveat["unseen"]
    assert "declared" in table.caveat["fair"]
    assert ["over budget" in table.mark[name] for name in ("fair", "greedy")] == [False, True]


@pytest.mark.parametrize(
    ("cheat", "words"),
    [
        (lambda task: task.score(task.best), "may not see the test"),
        (lambda task: suite.task("tails").measure(task.best), "may not see the test"),
        (lambda task: gym.make(task.id, reward="luck-free-growth"), "needs the expected"),
        (lambda task: task.market(seed=2**64), "seed must be from 0"),
        (lambda task: gym.make(task.id).reset(options={"market": 2**64}), "market must be from"),
        (lambda task: None, "neither an agent nor a function"),
    ],
)
def test_a_trainer_reaches_no_answer(cheat, words):
    with pytest.warns(FailureWarning, match=rf"mine \(seed 0\) on tails: .*{words}"):
        assert not suite.evaluate({"mine": lambda task, seed: cheat(task)}, **TAILS).runs


def test_a_trainers_markets_are_blind_and_each_seed_has_its_own_history():
    found = []

    def trainer(task, seed):
        env = gym.make(task.id).unwrapped
        market = task.market if task.history else task.market(seed=seed)
        assert env.simulator.market.expected is market.expected is market.process is None
        found.append((market.checksum, env.simulator.market.checksum))
        return task.best

    suite.evaluate([trainer], tasks=["scarce", "memory"], seeds=2)
    (first, in_env), _, (second, _), _ = found
    assert first == in_env != second


@pytest.mark.parametrize(
    "make",
    [
        lambda task, env_id: gym.make(env_id).unwrapped,
        lambda task, env_id: gym.make_vec(env_id, 2),
        lambda task, env_id: gym.make(task.id).unwrapped,
        lambda task, env_id: PortfolioEnv(task.market, **task.options),
    ],
)
def test_what_a_trainer_sends_to_another_process_keeps_its_history_and_stays_blind(
    make, monkeypatch
):
    sent, own = {}, []

    def trainer(task, seed):
        sent[task.name] = pickle.dumps((task, task.id))
        own.extend([task.market.checksum] if task.history else [])
        return task.best

    suite.evaluate([trainer], tasks=["scarce", "memory"], seeds=[3])
    monkeypatch.setattr(gym, "registry", registry := dict(gym.registry))
    monkeypatch.setattr(gym.envs.registration, "registry", registry)
    scarce, memory = (pickle.loads(sent[name]) for name in ("scarce", "memory"))
    assert [make(*scarce).simulator.market.checksum] == own
    assert make(*memory).simulator.market.expected is None
    with pytest.raises(InputError, match="may not see the test"):
        memory[0].score(constant(0.5))


def test_a_trainers_family_draws_no_hidden_state():
    drawn = []

    def trainer(task, seed):
        drawn.append(task.market.draw(np.arange(2), 5))
        return task.best

    only_run(trainer)
    whole = suite.task("tails").market.draw(np.arange(2), 5)
    assert np.isnan(drawn[0].drifts).all()
    assert np.array_equal(drawn[0].relatives, whole.relatives)


def test_no_tasks_are_refused():
    with pytest.raises(InputError, match="tasks must name one or more of: signal"):
        suite.evaluate(["pamr"], tasks=[])


def test_any_kind_of_agent_enters_and_only_what_varies_has_seeds():
    agents = {"function": constant(1.0), "named": "equal-weight", "built": suite.task("tails").best}
    card = suite.evaluate(agents | {"trained": lambda t, s: constant(s)}, tasks="tails", seeds=2)
    assert card.table.seeds.to_dict() == {"built": 1, "function": 1, "trained": 2, "named": 1}
    assert card.table.tails[["built", "named"]].tolist() == pytest.approx([1, 0], abs=1e-9)
    with pytest.raises(InputError, match=r"takes \(market, seed\), but"):
        suite.evaluate([lambda market, seed: None])


@pytest.mark.slow
def test_the_command_runs_in_workers_resumes_and_writes_an_entry(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "entrant.py").write_text(
        "def train(task, seed):\n"
        '    """Holds the best."""\n'
        '    open(f"trained{seed}", "a").write("x")\n'
        "    return task.best\n"
    )
    flags = ["--agents", "entrant:train", "--tasks", "tails", "--entries", "cards", "--jobs", "2"]
    for seeds in "12":
        with pytest.raises(SystemExit, match="0"):
            main(["suite", *flags, "--seeds", seeds])
    assert [(tmp_path / f"trained{seed}").read_text() for seed in (0, 1)] == ["x", "x"]
    assert suite.load("runs/suite").run_table.score.tolist() == [1, 1]
    assert suite.load("cards/train.json").facts["train"].about == "Holds the best."
    assert suite.load("cards/train.json").facts["train"].command.endswith("2 --tasks tails")
    assert "train" in capsys.readouterr().out
