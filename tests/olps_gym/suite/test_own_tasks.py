"""Tasks and suites of a user's own."""

import json
import os
import pickle
import subprocess
import sys
from functools import partial

import gymnasium as gym
import numpy as np
import pytest

from olps_gym import InputError, Market, PolicyAgent, backtest, suite, synthetic
from olps_gym.errors import FailureWarning
from olps_gym.evaluation.oracle import Oracle

FREE = {"floor": 0, "cost": 0, "window": 2, "episode_length": 250, "test_episodes": 20}


def tilted(seed, periods, strength=0.003, **wrong):
    """Each seed draws whether a shown signal predicts gains or losses."""
    random = np.random.RandomState(seed)  # it takes only 32 bits
    sign, signal = random.choice([-1, 1]), random.standard_normal((periods + 1, 3))
    means = 1 + sign * strength * signal[:-1]
    relatives = means + 0.01 * random.standard_normal((periods, 3))
    known = {"expected": means, "covariance": 1e-4 * np.eye(3), "fields": {"signal": signal}}
    known |= {name: change(relatives, means) for name, change in wrong.items()}
    return Market.from_relatives(relatives, **known)


def foreseeing(relatives, means):
    return (0.9e-4 + 0.1 * (relatives - means) ** 2)[..., None] * np.eye(3)


def following(sign):
    return lambda seen: sign * 30 * seen.reshape(len(seen), 3, -1)[..., -2]


def learner(task, seed):
    market = task.market if task.history else task.market(seed)
    signal, returns = market.fields["signal"].to_numpy()[:-1], market.values[1:] - 1
    return following(np.sign(np.vdot(signal, returns)))


SCARCE = suite.Task("scarce", tilted, history=400, **FREE)


def test_the_default_best_policy_is_the_projected_mean_over_the_variance():
    def steady(seed, periods):
        return tilted(seed, periods, 0.003 * np.random.RandomState(seed).choice([-1, 1]))

    task = suite.Task("steady", steady, **FREE)
    assert task.options["asset_features"] == ["signal"]
    assert task.measure(following(1))[:2] == pytest.approx((1, 0), abs=1e-5)
    assert task.score(lambda seen: np.zeros((len(seen), 3))) == 0
    result = backtest(task.best, task.market(0), floor=0, cost=0)
    assert result.edge_share == pytest.approx(1) and result.hindsight


def test_with_a_history_each_seed_has_its_own_structure_and_its_test_follows():
    card = suite.evaluate([learner, following(1), "eg"], suite.Suite("own-v1", [SCARCE]), seeds=4)
    scores = card.run_table.groupby("agent").score
    assert scores.count().to_dict() == {"learner": 4, "<lambda>": 1, "eg": 4}
    assert scores.get_group("learner").tolist() == pytest.approx([1] * 4, abs=1e-5)
    assert scores.get_group("eg").nunique() == 4
    assert {round(SCARCE.score(following(1), seed)) for seed in range(4)} == {-1, 1}


def test_training_the_curve_and_the_test_share_no_row():
    seen = {}

    def noting(name):
        def policy(observations):
            seen.setdefault(name, set()).update(observations[:, 2].tolist())  # a signal
            return np.zeros((len(observations), 3))

        return policy

    def trainer(task, seed):
        markets = [task.market] if task.history else map(task.market, (0, 2**32 - 2**24, 2**40))
        signals = [market.at_closes("signal")[:-1, 0] for market in markets]
        seen["training"] = {*np.concatenate(signals).astype(np.float32).tolist()}
        task.checkpoint(noting("curve"))
        return noting("test")

    for task in (SCARCE, suite.Task("endless", tilted, **FREE)):
        seen.clear()
        suite.evaluate([trainer], suite.Suite("own-v1", [task]), seeds=1)
        assert len(seen["test"]) > 4990 and len(seen["curve"]) > 490
        assert len(set.union(*seen.values())) >= sum(map(len, seen.values())) - 2  # by rounding


def test_a_trainer_gets_no_moments_and_no_later_rows_in_any_process():
    found = []

    def trainer(task, seed):
        sent, sent_id = pickle.loads(pickle.dumps((task, task.id)))
        envs = [gym.make(each).unwrapped for each in (task.id, sent_id, "own/Scarce-v1")]
        for market in (task.market, sent.market, *(env.simulator.market for env in envs)):
            assert market.expected is market.covariance is None
            assert market.values.base.size == 400 * 3
            found.append(market.checksum)
        return learner(task, seed)

    card = suite.evaluate([trainer], suite.Suite("own-v1", [SCARCE]), seeds=2)
    assert card.score["trainer"] > 0.999 and [len({*x}) for x in (found, found[:5])] == [2, 1]


def test_ids_never_take_a_built_in_ones_place_and_follow_the_latest_task():
    suite.Suite("own-v2", [suite.Task("signal", tilted, **FREE), suite.task("tails")])
    sizes = [gym.make(x).action_space.shape for x in ("own/Signal-v2", "olps_gym/Signal-v1")]
    assert sizes == [(3,), (5,)] and suite.task("tails").suite == "core-v1"
    again = suite.Suite("own-v2", [suite.Task("signal", tilted, cash=0, **FREE)])
    assert gym.make_vec(again.task("signal").id, 2).action_space.shape == (2, 4)
    assert json.loads(gym.spec("olps_gym/Goal-v1").to_json())["kwargs"]["name"] == "goal"


def test_a_task_is_scored_by_its_own_reward_against_its_own_baseline():
    def constant(share):
        return lambda seen: np.tile([1 - share, share], (len(seen), 1))

    markets = synthetic.family(synthetic.lognormal, periods_per_year=1)
    account = {"reward": "goal", "goal": 1.2, "episode_length": 1, "test_episodes": 4000}
    task = suite.Task("up", markets, best=constant(1), baseline=constant(0), **FREE | account)
    test = task.measure(constant(0))
    # The chance that a log return with a mean of 0.07 − 0.18²/2 and a deviation of 0.18 is log 1.2.
    assert (test.score, test.best, test.equal) == pytest.approx((0, 0.238, 0), abs=0.015)


def crashing(seed, periods):
    return tilted(seed, periods) if seed < 9 else 1 / 0


def lagging(seed, periods):
    return synthetic.planted(periods, 3, seed=seed)


def with_wrong(**wrong):
    return partial(tilted, **wrong)


@pytest.mark.parametrize(
    ("generator", "change", "cause"),
    [
        (tilted, {"cost": 0.01}, "a cost of 0.01, so the best policy cannot be worked out"),
        (tilted, {"cost": {"A1": 0.01, "A2": 0, "A3": 0}}, "trades have costs, so the best"),
        (synthetic.planted, {"cost": 0.01}, "trades have costs"),
        (tilted, {"delay": 1}, "orders are filled late"),
        (tilted, {"drawdown_limit": 0.2}, "stops the account"),
        (tilted, {"reward": "goal", "goal": 2}, "a reward of its own"),
        (tilted, {"best": following(1)}, "best does not beat the baseline"),
        (tilted, {"best": "equal-weight"}, "best does not beat the baseline"),
        (tilted, {"best": 3}, "best must be an agent"),
        (tilted, {"flor": 0}, "unknown option 'flor'"),
        (tilted, {"history": 1}, "history must be at least 2"),
        (with_wrong(covariance=lambda x, m: None), {}, "no covariance"),
        (with_wrong(expected=lambda x, m: m - 1), {}, "seed 0: .*looks like returns"),
        (with_wrong(expected=lambda x, m: 0 * m + 1), {"history": 50}, "'signal' predicts its"),
        (with_wrong(expected=lambda x, m: m + 0.001), {}, "mean return is not what it says"),
        (with_wrong(expected=lambda x, m: np.roll(m, 1, 0)), {}, "contradict expected"),
        (with_wrong(expected=lambda x, m: x), {}, "contradict the covariance"),
        (with_wrong(covariance=lambda x, m: 0.01 * np.eye(3)), {}, r"variance is 0\.0\d+ times"),
        (with_wrong(covariance=lambda x, m: np.full((3, 3), 1e-4)), {}, "of equal weights is 0.3"),
        (with_wrong(covariance=lambda x, m: 1.6e-4 * np.eye(3)), {}, r"variance is 0.6\d+ times"),
        (with_wrong(covariance=lambda x, m: 1e-4 * (0.7 * np.eye(3) + 0.3)), {}, "is 0.6"),
        (with_wrong(covariance=foreseeing), {}, "the covariance comes a period early"),
        (lambda seed: 0, {}, "must return a Market"),
        (tilted, {"market_features": "nope"}, "needs the field 'nope'"),
        (with_wrong(fields=lambda x, m: {"signal": m}), {}, "the fields come a period late"),
        (lambda seed, periods: lagging(seed, periods).blinded(), {"best": "pamr"}, "no expected"),
        (crashing, {}, f"crashing failed with seed {2**32 - 2**24}: ZeroDivisionError"),
        (lambda seed: tilted(seed, 100), {}, "gave 100 periods with seed .* needs 252"),
        (lambda seed, periods: tilted(None, periods), {}, "two different markets for seed 0"),
        (lambda seed, periods: tilted(1, periods), {}, "the same market for every seed"),
        ("djia", {}, "must be a function of seed and periods"),
    ],
)
def test_a_faulty_task_is_refused_before_any_training(generator, change, cause):
    with pytest.raises(InputError, match=f"the task mine: .*{cause}"):
        task = suite.Task("mine", generator, **FREE | change)
        suite.evaluate([lambda task, seed: pytest.fail()], suite.Suite("own-v1", [task]))


@pytest.mark.parametrize(
    ("name", "tasks", "cause"),
    [
        ("core-v1", [SCARCE], "kept for the built-in"),
        ("finance-v2", [SCARCE], "kept for the built-in"),
        ("own-v1", [], "one or more Task"),
        ("own-v1", SCARCE, "one or more Task"),
        ("own-v1", [SCARCE, suite.task("scarce")], "would both be own/Scarce-v1"),
        ("own-v1", [suite.Task("score", tilted, **FREE)], "a column 'score' already"),
        ("", [SCARCE], "a line of text"),
    ],
)
def test_a_faulty_suite_is_refused(name, tasks, cause):
    with pytest.raises(InputError, match=cause):
        suite.Suite(name, tasks)


def test_a_generator_that_fails_in_training_names_its_seed():
    def picky(seed, periods):
        return tilted(seed, periods) if seed != 7 else None

    mine = suite.Suite("own-v1", [suite.Task("picky", picky, **FREE)])
    with pytest.warns(FailureWarning, match="picky failed with seed 7"):
        suite.evaluate([lambda task, seed: task.market(7)], mine, seeds=1)


def test_a_changed_generator_is_never_given_an_old_result(tmp_path):
    def from_file(seed, periods):
        return tilted(seed, periods, float((tmp_path / "strength").read_text()))

    mine = suite.Suite("own-v1", [suite.Task("=1+1 <b>", from_file, history=400, **FREE)])
    cards = []
    for strength in ("0.003", "0.003", "-0.003"):
        (tmp_path / "strength").write_text(strength)
        cards.append(suite.evaluate([PolicyAgent(following(1))], mine, out=tmp_path / "out"))
    first, again, flipped = (card.runs[0] for card in cards)
    assert first == again and first.score * flipped.score == pytest.approx(-1, abs=0.1)
    assert "<b>" not in (tmp_path / "out" / "report.html").read_text()
    assert ",=1" not in (tmp_path / "out" / "scores.csv").read_text()


PACKAGE = """
import numpy as np
from olps_gym import Market, suite

def drifting(seed, periods):
    random = np.random.default_rng(seed)
    means = np.tile([1.002, 1.0], (periods, 1))
    relatives = random.normal(means, 0.01)
    return Market.from_relatives(relatives, expected=means, covariance=1e-4 * np.eye(2))

def first(observations):
    return np.tile([1.0, 0.0], (len(observations), 1))

def train(task, seed):
    market = task.market if task.history else task.market(seed)
    return first if market.expected is None else None

usual = {"episode_length": 100, "test_episodes": 10, "floor": 0}
SUITE = suite.Suite("mine-v1", [
    suite.Task("plain", drifting, cost=0, **usual),
    suite.Task("scarce", drifting, cost=0, history=200, **usual),
    suite.Task("dear", lambda seed, periods: drifting(seed, periods), best=first, **usual),
])
"""


@pytest.mark.slow
def test_a_packages_suite_runs_from_the_command_in_workers_and_resumes(tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "my_tasks.py").write_text(PACKAGE)
    (info := site / "my_tasks-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: my-tasks\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[olps_gym.suites]\nmine-v1 = my_tasks:SUITE\n")
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    flags = "--agents my_tasks:train,equal-weight --seeds 2 --jobs 2 --entries e --known-tasks dear"
    cards = []
    for name in ("mine-v1", "my_tasks:SUITE"):
        command = [sys.executable, "-m", "olps_cli", "suite", name, *flags.split()]
        subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True)
        cards.append(suite.load(tmp_path / "runs" / "suite"))
    assert cards[0].runs == cards[1].runs  # even their times
    assert cards[0].score.to_dict() == pytest.approx({"train": 1, "equal-weight": 0}, abs=1e-6)
    assert cards[0].table["rank"].tolist() == [1, 2]
    assert suite.load(tmp_path / "e" / "train.json").facts["train"].known_tasks == ("dear",)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("by_period", ["specific", "loadings"])
def test_every_form_of_a_covariance_gives_the_same_best_policy(order, by_period):
    parts = {"specific": np.array([1e-4, 4e-4, 9e-4]), "loadings": np.full((3, 1), 0.01)}
    dense = np.diag(parts["specific"]) + 1e-4
    means = 1 + np.random.default_rng(0).normal(0, 1e-4, (50, 3))
    parts[by_period] = np.array([parts[by_period]] * 50, order=order)
    markets = (Market.from_relatives(means, expected=means, covariance=x) for x in (dense, parts))
    one, other = (backtest(Oracle(), each, floor=0, cost=0).held for each in markets)
    np.testing.assert_allclose(one, other, atol=1e-5)


def test_cards_whose_tasks_show_other_fields_are_not_joined():
    def card(name, scale):
        def generator(seed, periods):
            market = tilted(seed, periods)
            fields = {"signal": scale * market.at_closes("signal")}
            return tilted(seed, periods, fields=lambda x, m: fields)

        own = suite.Suite("own-v1", [suite.Task("mine", generator, **FREE)])
        return suite.evaluate({name: following(1)}, own, seeds=1)

    with pytest.raises(InputError, match="in which mine differs"):
        suite.Card.joined([card("one", 1), card("other", 0.5)])


def test_a_history_counts_as_its_rows_and_a_trainer_cannot_borrow_the_best_policy():
    own = suite.Suite("own-v1", [SCARCE])
    assert suite.evaluate([learner], own, seeds=1).runs[0].steps == 400
    with pytest.warns(UserWarning, match="a trainer may not use the best policy"):
        suite.evaluate([lambda task, seed: task.best], own, seeds=1)
