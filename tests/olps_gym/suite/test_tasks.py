"""The tasks of core-v1, their best policies, and the score."""

import threading

import gymnasium as gym
import numpy as np
import pytest

from olps_gym import (
    AgentError,
    InputError,
    LookAheadError,
    PolicyAgent,
    audit,
    backtest,
    make_agent,
    suite,
    synthetic,
)
from olps_gym.envs.options import OPTION_NAMES, only
from olps_gym.generators import bands
from olps_gym.suite.definition import problem_of
from olps_gym.suite.scoring import Trial
from olps_gym.suite.seeding import TEST, TaskFamily

# Released, and never to change: the sum of the log relatives of the test's eighth market, and the
# yearly luck-free growth of the best policy and of equal weights on the whole test.
PINNED = {
    "signal": (-0.855594745, 0.867013, -0.008385),
    "wide": (-43.245090937, 0.650109, -0.000126),
    "peers": (-1.944806488, 1.533404, -0.004086),
    "late": (-0.855594745, 0.669295, -0.005527),
    "scarce": (-1.955817876, 0.732845, -0.004540),
    "adapt": (0.166621195, 1.060893, -0.008399),
    "patience": (0.495013856, 0.210044, -0.039045),
    "two-speeds": (0.153742944, 0.091878, -0.053482),
    "memory": (0.489603062, 0.207049, -0.053155),
    "tails": (1.381528429, 0.261743, 0.093494),
}
EACH = [pytest.param(n, marks=[pytest.mark.slow] * (n == "wide")) for n in PINNED]


def terms_of(task):
    return only(OPTION_NAMES, task.options)


@pytest.mark.parametrize("name", EACH)
def test_a_released_task_never_changes(name):
    task = suite.task(name)
    market = problem_of(task).trial(TEST, 0).family.market(7)
    test = task.measure(task.best)
    assert np.log(market.values).sum() == pytest.approx(PINNED[name][0], abs=1e-8)
    assert (test.score, test.best, test.equal) == pytest.approx((1, *PINNED[name][1:]), abs=2e-6)


def test_the_names_are_those_that_cards_know():
    assert [task.name for task in suite.tasks()] == [*PINNED]
    assert suite.task("two-speeds").id == "olps_gym/TwoSpeeds-v1"


@pytest.mark.parametrize("name", EACH)
def test_the_best_policy_sees_only_the_past_and_takes_the_whole_edge(name):
    task = suite.task(name)
    market, start = problem_of(task).family(seed=1)[:80], problem_of(task).given["start"]
    audit(task.best, market, start=start, cuts=2, **terms_of(task))
    share = backtest(task.best, market, start=start, **terms_of(task)).edge_share
    assert share == pytest.approx(1, abs=1e-5)


# From an independent prototype, which simulation confirmed to 0.002.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "growth"), [("patience", 0.2068), ("two-speeds", 0.0965), ("memory", 0.1929)]
)
def test_a_programme_has_the_reference_growth_and_simulation_confirms_it(name, growth):
    task = suite.task(name)
    assert 252 * task.best.policy.rule.bands.growth == pytest.approx(growth, abs=0.002)
    family = synthetic.family(task.market.generator, **task.market.constants | {"periods": 20_001})
    simulated = 252 * Trial(family, task.options | {"episode_length": 20_000}, 200, task.best)._best
    error = simulated.std() / np.sqrt(len(simulated))
    assert simulated.mean() == pytest.approx(
        252 * task.best.policy.rule.bands.growth, abs=3 * error
    )


@pytest.mark.parametrize("name", ["patience", "memory"])
@pytest.mark.parametrize("cost", [0.5, 2])
def test_bands_for_another_fee_do_worse(name, cost):
    task, rival = suite.task(name), suite.task(name).best
    rival.policy.rule.bands = bands.solve(task.market.process, cost * task.options["cost"], 0.0)
    test = task.measure(rival)
    assert 0.6 < test.score < 1
    assert 0 < test.error < 0.03


@pytest.mark.parametrize(("stake", "reference"), [(0.5, 0), (3, 0.48), (3.5, -0.9)])
def test_too_much_leverage_falls_short(stake, reference):
    test = suite.task("tails").measure(lambda seen: np.tile([stake, 1 - stake], (len(seen), 1)))
    assert test.score == pytest.approx(reference, abs=test.error + 1e-12)


def test_ignoring_the_delay_falls_short():
    def prompt(seen):
        past = seen.reshape(len(seen), 5, -1)[..., :20] / 20
        return (-0.3 * past[..., -1] + 0.1 * past[..., -5]) / 0.02**2

    assert suite.task("late").score(prompt) == pytest.approx(0.18, abs=0.01)


@pytest.mark.parametrize("name", ["late", "adapt", "two-speeds", "memory"])
def test_episodes_played_one_by_one_score_as_a_batch_does(name):
    task, alone = suite.task(name), suite.task(name).best
    alone.batched = None
    trial = Trial(task.market, task.options, 3, task.best)
    assert trial.score(alone).score == pytest.approx(1, abs=1e-9)


def test_the_error_is_that_of_a_score_over_other_tests():
    task = suite.task("signal")

    def timid(seen):
        return -seen.reshape(len(seen), 5, -1)[..., -2] * (seen[:, :1] > 0)

    options = task.options | {"episode_length": 50}
    families = (
        TaskFamily(task.market.generator, task.market.constants, stream=k) for k in range(9, 69)
    )
    scores = np.array(
        [Trial(family, options, 40, task.best).score(timid)[:2] for family in families]
    )
    assert scores[:, 0].std() / scores[:, 1].mean() == pytest.approx(1, abs=0.25)


def test_each_reset_draws_a_market_but_scarce_has_one_history():
    for name, count in (("signal", 3), ("scarce", 1)):
        env = gym.make(suite.task(name).id)
        rewards = {env.reset(seed=s) and env.step(env.action_space.high)[1] for s in range(3)}
        assert len(rewards) == count
    assert len(suite.task("scarce").market) == 1000


def test_an_agent_chooses_no_terms_and_sees_no_future():
    task = suite.task("patience")
    free = task.best
    free.env_options |= {"cost": 0}
    assert task.score(free) == 1
    peeking = {"asset_features": lambda m: m.relatives.shift(-1), "trust_features": True}
    with pytest.raises(LookAheadError):
        task.score(PolicyAgent(np.zeros_like, **peeking))
    with pytest.raises(InputError, match="reads the future"):
        task.score(make_agent("bcrp"))


def test_a_failing_policy_is_named():
    with pytest.raises(InputError, match=r"tanh failed: .* shape \(100, 2\)"):
        suite.task("patience").score(np.tanh)
    with pytest.raises(AgentError, match="ZeroDivisionError"):
        suite.task("patience").score(lambda seen: 1 / 0)


class Hoarder:
    """Bets on the mean of every return that it has seen, and clears them only if it is `tidy`."""

    def __init__(self, tidy, extra=None):
        self.tidy, self.extra, self.seen = tidy, extra, [0.0]

    def reset(self, view=None):
        if self.tidy:
            self.seen = [0.0]

    def act(self, view):
        self.seen.append(view.relatives[-1, 0] - 1)
        return view.project([1000 * np.mean(self.seen), 0])

    def __call__(self, observations):
        self.seen.append(observations[0, 0])
        return np.tile([np.mean(self.seen), 0], (len(observations), 1))


@pytest.mark.parametrize("extra", [None, threading.Lock()])
@pytest.mark.parametrize("wrap", [lambda agent: agent, PolicyAgent])
def test_an_agent_whose_reset_forgets_to_clear_gains_nothing(wrap, extra):
    task = suite.task("memory")
    trial = Trial(task.market, task.options | {"episode_length": 50}, 4, task.best)
    careless, tidy = Hoarder(False, extra), Hoarder(True)
    assert trial.score(wrap(careless)) == trial.score(wrap(careless)) == trial.score(wrap(tidy))
    assert careless.seen == [0]
