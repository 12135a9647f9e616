"""The tasks of finance-v1: pinned, and checked against other methods."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import optimize, stats

from olps_gym import backtest, suite
from olps_gym.envs.options import OPTION_NAMES, only
from olps_gym.suite.definition import problem_of
from olps_gym.suite.seeding import TEST

# Never to change once released: the sum of the log relatives of the test's eighth market, and what
# the best policy and the baseline earn on the whole test of seed 0.
PINNED = {
    "merton": (-0.467441021, 0.074177, 0.038021),
    "volatility": (-0.280556502, 0.120918, 0.032881),
    "timing": (-1.438508382, 0.067854, 0.015417),
    "rotation": (-1.916143514, 0.802945, -0.006144),
    "followers": (0.491049900, 1.120849, -0.006569),
    "pairs": (-0.772926730, 1.132918, -0.006314),
    "hedged": (-4.118303747, 0.665178, 0.000000),
    "characteristics": (123.530253512, 0.579118, 0.000000),
    "goal": (0.926253702, 0.676600, 0.514400),
    "retiree": (2.194521109, 0.874500, 0.766417),
    "saver": (2.194521109, 0.202358, 0.196387),
    "stop-loss": (0.943104894, 0.060709, 0.051888),
}
# The best policy's yearly edge in independent prototypes, which are good to about 5%.
EDGES = {"merton": 0.036, "volatility": 0.08, "timing": 0.056, "followers": 1.13, "pairs": 1.15}
EDGES |= {"hedged": 0.68, "characteristics": 0.58}
MARKETS, ACCOUNTS = [*PINNED][:8], [*PINNED][8:]


def each(names):
    slow = {"volatility", "timing", "hedged", "characteristics", "saver", "stop-loss"}
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in slow)) for name in names]


def trial_of(name):
    return problem_of(suite.task(name)).trial(TEST, 0)


def test_the_tasks_are_these_twelve_with_ids_of_their_own():
    assert [task.name for task in suite.tasks("finance-v1")] == [*PINNED]
    assert gym.make("olps_gym/StopLoss-v1").unwrapped.simulator.terms.drawdown_limit == 0.25


@pytest.mark.parametrize("name", each(PINNED))
def test_a_task_never_changes(name):
    market = trial_of(name).family.market(7)
    assert np.log(market.values).sum() == pytest.approx(PINNED[name][0], abs=1e-8)
    assert suite.task(name).check() == pytest.approx(PINNED[name][1:], abs=2e-6)


@pytest.mark.parametrize("name", each(EDGES))
def test_the_edge_is_that_of_the_prototype(name):
    trial, (best, baseline) = trial_of(name), suite.task(name).check()
    edges = trial._best - trial._baseline
    error = stats.sem(edges) / edges.mean()
    assert best - baseline == pytest.approx(EDGES[name], rel=0.05 + 2 * error)


@pytest.mark.slow
def test_each_seed_draws_its_own_responses_in_rotation_and_their_mean_edge_is_the_formulas():
    edges = [-np.subtract(*suite.task("rotation").check(seed)[::-1]) for seed in range(12)]
    # The greatest of eight normal means is 1.4236 deviations, and the two signals have a mean
    # length of √(π/2). Holding only that asset gives 0.63, within the prototype's 0.5 to 0.7.
    formula = 252 * (1.4236 * 0.0015 * np.sqrt(np.pi / 2) - 0.02**2 / 2 * (1 - 1 / 8))
    assert np.mean(edges) == pytest.approx(formula, abs=3 * stats.sem(edges))
    assert np.ptp(edges) > 0.1


def test_mertons_weights_are_those_of_the_formula():
    task = suite.task("merton")
    held = backtest(task.best, task.market(0)[:3], **only(OPTION_NAMES, task.options)).held
    np.testing.assert_allclose(held[:, :3], [[0.767, 0.659, 1.284]] * 3, atol=0.002)


@pytest.mark.parametrize("name", each(MARKETS))
def test_no_allowed_weights_beat_the_best_policys(name):
    """The objective is concave, so a linear programme bounds how far weights are from the best."""
    task = suite.task(name)
    options, market = task.options, problem_of(task).family.market(3)[-6:]
    held = backtest(task.best, market, **only(OPTION_NAMES, options)).held
    risky, count, short = market.n_assets, held.shape[1], options.get("short", 0)
    # The variables are each weight's long part, and then its short part.
    net, caps = np.hstack([np.eye(count), -np.eye(count)]), np.full(count, np.inf)
    caps[:risky] = options.get("cap", np.inf)
    sums = [net.sum(axis=0)] + [net[:risky].sum(axis=0)] * ("exposure" in options)
    limits = {"A_eq": sums, "b_eq": [1, 0][: len(sums)], "A_ub": [np.repeat([0, 1], count)]}
    limits |= {"b_ub": [short], "bounds": [(0, cap) for cap in np.tile(caps, 2)]}
    for weights, means, covariance in zip(held, market.expected, market.covariance, strict=True):
        slopes = np.pad(means - 1 - covariance @ weights[:risky], (0, count - risky))
        most = -optimize.linprog(-1e4 * slopes @ net, **limits).fun / 1e4
        assert -1e-9 < most - slopes @ weights < 2e-3 * np.abs(means - 1).max()


def balance_values(mean, volatility, correlation, years, flow, reward):
    """Value iteration with Gauss-Hermite nodes. Return the best policy's value, and each mix's."""
    nodes, chances = np.polynomial.hermite_e.hermegauss(61)
    other, own_chances = np.polynomial.hermite_e.hermegauss(5)
    chances = np.outer(chances, own_chances).ravel() / (2 * np.pi)
    first, second = (each.ravel() for each in np.meshgrid(nodes, other, indexing="ij"))
    shocks = correlation * first + np.sqrt(1 - correlation**2) * second, first
    safe, risky = (
        np.exp(m - s**2 / 2 + s * z) for m, s, z in zip(mean, volatility, shocks, strict=True)
    )
    grid, mixes = np.geomspace(0.01, 3000, 2501), np.linspace(0, 1, 21)

    def step(values, mix):
        after = np.outer(mix * risky + (1 - mix) * safe, grid) + flow
        if values is None:  # the last period
            return chances @ reward(after)
        return chances @ np.interp(after, grid, values, left=reward(0 * grid)[0])

    best, constant = None, [None] * len(mixes)
    for _ in range(years):
        best = np.max([step(best, mix) for mix in mixes], axis=0)
        constant = [*map(step, constant, mixes)]
    return np.interp(1, grid, best), [np.interp(1, grid, each) for each in constant], mixes


def drawdown_values():
    """The same for `stop-loss`, over the wealth as a share of its peak."""
    shocks = stats.norm.ppf((np.arange(400) + 0.5) / 400)
    shocks /= shocks.std()
    returns = np.expm1((0.08 - 0.16**2 / 2) / 52 + 0.16 / 52**0.5 * shocks)
    grid, mixes = np.linspace(0.75, 1, 126), np.linspace(0, 4, 21)

    def step(values, mix):
        later = np.interp(np.outer(grid, 1 + mix * returns), grid, values, left=0)
        return np.log1p(mix * returns).mean() + later.mean(axis=1)

    best, constant = 0 * grid, [0 * grid] * len(mixes)
    for _ in range(260):
        best = np.max([step(best, mix) for mix in np.linspace(0, 4, 41)], axis=0)
        constant = [*map(step, constant, mixes)]
    return best[-1] / 5, [each[-1] / 5 for each in constant], mixes


def utility(sure):
    return (np.maximum(sure / 31, 0.01) ** -4 - 1) / -4


BONDS_AND_STOCKS = (0.015, 0.065), (0.05, 0.18), 0.1, 30
# How to find the values, and the prototype's best policy, best constant mix, and that mix.
OF_ACCOUNTS = {
    "goal": (
        lambda: balance_values(
            (0.0526, 0.0886), (0.037, 0.195), 0.2, 10, 0, lambda b: 1.0 * (b >= 2)
        ),
        (0.669, 0.503, 1),
    ),
    "retiree": (
        lambda: balance_values(*BONDS_AND_STOCKS, -0.045, lambda b: 1.0 * (b > 0)),
        (0.870, 0.758, 0.65),
    ),
    "saver": (
        lambda: balance_values(*BONDS_AND_STOCKS, 1, utility),
        (utility(46.9), utility(45.5), 0.5),
    ),
    "stop-loss": (drawdown_values, (0.061, 0.052, 1)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", ACCOUNTS)
def test_an_accounts_yardsticks_agree_with_another_programme_and_the_prototype(name):
    (best, constant, mixes), stated = OF_ACCOUNTS[name][0](), OF_ACCOUNTS[name][1]
    assert (best, max(constant)) == pytest.approx(stated[:2], rel=0.012)
    assert mixes[np.argmax(constant)] == pytest.approx(stated[2], abs=0.051)
    trial, found = trial_of(name), suite.task(name).check()
    for value, simulated, rewards in zip(
        (best, max(constant)), found, (trial._best, trial._baseline), strict=True
    ):
        assert simulated == pytest.approx(value, rel=3 * stats.sem(rewards) / rewards.mean())


@pytest.mark.parametrize("name", each(ACCOUNTS))
def test_a_policy_between_the_yardsticks_has_an_error_under_three_hundredths(name):
    task = suite.task(name)
    best, baseline = task.best.policy, problem_of(task).given_baseline
    test = task.measure(lambda seen: 0.3 * best(seen) + 0.7 * baseline(seen))
    assert 0.2 < test.score < 0.8 and test.error < 0.03


@pytest.mark.parametrize("name", ["followers", "pairs"])
def test_the_test_goes_on_from_each_seeds_own_history(name):
    """Least squares on a history finds its structure, and gains far less on another seed's."""
    task = suite.task(name)
    logs = np.log(task.market.values)

    def summed(windows):
        return (windows @ 0.85 ** np.arange(20)[::-1]).reshape(len(windows), -1)

    windows = np.lib.stride_tricks.sliding_window_view(logs[:-1], 20, axis=0)
    slopes = np.linalg.lstsq(summed(windows), logs[20:])[0]
    np.fill_diagonal(slopes, 0)  # the effect of an asset's own past is the same for all seeds

    def policy(seen):
        return summed(seen.reshape(len(seen), logs.shape[1], -1)[..., :20] / 20) @ slopes / 0.02**2

    assert task.score(policy) > task.score(policy, seed=1) + 0.25
