import numpy as np
import pytest
from numpy.testing import assert_allclose

from olps_baselines import Bandit, EqualWeight
from olps_gym import Market, backtest


def trending(seed, strength, volatility=0.02, periods=1000):
    """Each asset's drift wanders slowly, with a deviation of `strength` times the noise's."""
    random, drift, moves = np.random.default_rng(seed), np.zeros(5), []
    for _ in range(periods):
        drift = 0.97 * drift + random.normal(0, strength * np.sqrt(1 - 0.97**2), 5)
        moves.append(volatility * (drift + random.normal(0, 1, 5)))
    return Market.from_relatives(np.exp(moves))


def edge(market):
    wealth = [backtest(agent, market).final_wealth for agent in (Bandit(), EqualWeight())]
    return np.log(wealth[0] / wealth[1])


@pytest.mark.parametrize("seed", range(3))
def test_it_beats_equal_weights_on_trends_and_not_on_noise(seed):
    assert edge(trending(seed, 0.4)) > 1
    assert abs(edge(trending(seed, 0))) < 0.2


def test_it_acts_alike_at_daily_and_weekly_volatility():
    daily, weekly = (backtest(Bandit(), trending(0, 0.4, size, 300)).held for size in (0.005, 0.02))
    assert daily.max() > 0.4
    assert_allclose(daily, weekly, atol=0.03)


def test_it_moves_a_quarter_of_the_way():
    market = trending(0, 0.4, periods=200)
    whole_way, smoothed = (backtest(Bandit(step=step), market).held for step in (1, 0.25))
    assert_allclose(smoothed[1:], 0.25 * whole_way[1:] + 0.75 * smoothed[:-1], atol=1e-12)


def test_doubt_keeps_it_at_equal_weights():
    assert_allclose(backtest(Bandit(caution=100), trending(0, 0.4, periods=200)).held, 0.2)
