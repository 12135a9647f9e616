import math

import numpy as np
import pytest

import olps_baselines
from olps_gym import backtest, load_market, synthetic
from olps_gym.comparison import statistics
from olps_gym.comparison.contest import Contest
from olps_gym.comparison.entry import Entry
from olps_gym.comparison.verdict import verdict
from olps_gym.evaluation.backtest import Scripted


def entry(name, agent, market, **terms):
    return Entry(name, [[backtest(agent, market, **{"floor": 0, "cost": 0, **terms})]])


def twenty_guessers(market, seed):
    """Agents that hold random portfolios for random spells: none knows anything."""
    random, shape = np.random.default_rng(seed), market.values.shape
    spells = random.integers(1, 40, 20)
    actions = [random.normal(size=shape).repeat(spell, axis=0)[: shape[0]] for spell in spells]
    return [entry(f"guess {k}", Scripted(each), market) for k, each in enumerate(actions)]


def judge(market, entries, **terms):
    equal = entry("equal-weight", olps_baselines.make("equal-weight"), market, **terms)
    return Contest.judge("test", [*entries, equal], equal)


@pytest.mark.slow
def test_false_winners_on_noise_are_as_rare_as_stated():
    # So calm that concentration costs no growth, which would hide false winners.
    markets = [synthetic.noise(250, volatility=0.002, seed=seed) for seed in range(200)]
    contests = [
        judge(market, twenty_guessers(market, 1000 + k)) for k, market in enumerate(markets)
    ]
    named = sum(verdict(contest).startswith("Better than") for contest in contests)
    uncorrected = sum(any(each.edge.low > 0 for each in contest.ranked) for contest in contests)
    print(f"false winners in {named} of 200 markets; {uncorrected} without the correction")
    assert named <= 10
    assert uncorrected > 40


def test_a_planted_edge_is_found_among_twenty_guessers():
    market = synthetic.planted(1000)
    contest = judge(
        market, [*twenty_guessers(market, 1), entry("pamr", olps_baselines.PAMR(), market)]
    )
    assert verdict(contest).startswith("Better than equal-weight by more than luck explains: pamr.")
    assert [each.entry.name for each in contest.ranked if each.among_best] == ["pamr"]


def test_twins_tie_and_hindsight_is_never_ranked():
    market = load_market("djia")
    names = ["best-asset", "equal-weight", "buy-and-hold"]
    contest = judge(
        market, [entry(f"my {name}", olps_baselines.make(name), market) for name in names]
    )
    assert [each.rank for each in contest.standings] == [1, 1, 3, None]
    twins = judge(market, [contest.standings[0].entry])
    assert verdict(twins) == "No evidence of a difference between equal-weight and any other agent."
    short = market[:10]
    assert "Too few periods" in verdict(judge(short, twenty_guessers(short, 0)))


def test_intervals_have_the_width_of_the_theory_and_widen_with_dependence_and_seeds():
    random = np.random.default_rng(0)
    noise = random.normal(size=(1, 4000))
    leads = [noise, noise[:, :500].repeat(8, axis=1), noise + np.array([[-0.1], [0], [0.1]])]
    plain, dependent, seeded = (edge.high - edge.low for edge in statistics.edges(leads))
    assert plain == pytest.approx(2 * 1.96 / math.sqrt(4000), rel=0.1)
    assert dependent > 2 * plain
    assert seeded > 2 * plain


def test_an_agent_that_trails_by_a_constant_is_not_among_the_best():
    noise = np.random.default_rng(0).normal(size=100)
    assert statistics.confidence_set(np.array([noise - 1, noise, noise])).tolist() == [0, 1, 1]


def test_interquartile_mean_ignores_the_outer_quarters():
    assert statistics.interquartile_mean([-100, 0, 1, 2, 3, 4, 5, 900]) == 2.5
    low, high = statistics.seed_interval(np.arange(20.0))
    assert 5 < low < 9.5 < high < 14


def test_luckiest_sharpe_is_the_expected_maximum():
    simulated = np.random.default_rng(0).normal(0, 0.1, (4000, 200)).max(axis=1).mean()
    assert statistics.luckiest_sharpe(200, 0.01) == pytest.approx(simulated, rel=0.02)


def test_deflated_sharpe_by_hand_and_with_more_trials():
    returns = 0.001 + 0.01 * np.tile([1.0, -1.0], 200)  # skew 0 and kurtosis 1
    sharpe = 0.1 * math.sqrt(399 / 400)
    expected = (1 + math.erf((sharpe - 0.05) * math.sqrt(399 / 2))) / 2
    assert statistics.deflated_sharpe(returns, 0.05) == pytest.approx(expected)

    market = load_market("msci")
    runs = entry("", olps_baselines.PAMR(), market).runs
    few, many = (judge(market, [Entry("pamr", runs, trials)]).ranked[0] for trials in (1, 100))
    assert few.deflated_sharpe > many.deflated_sharpe


@pytest.mark.parametrize("terms", [{}, {"cash": 0.02, "cost": 0.001}])
def test_at_the_break_even_cost_the_edge_is_gone(terms):
    market = load_market("msci")

    def pamr(**terms):
        return judge(market, [entry("pamr", olps_baselines.PAMR(), market, **terms)], **terms)

    cost = pamr(**terms).standings[0].break_even_cost
    assert 0.001 < cost < 0.01
    assert max(abs(each.edge.value) for each in pamr(**terms | {"cost": cost}).standings) < 1e-8
