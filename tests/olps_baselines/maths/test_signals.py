import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from olps_baselines import make
from olps_baselines.maths.signals import recent
from olps_baselines.strategies.olmar import moving_average
from olps_baselines.strategies.ppt import peak
from olps_gym import Market, backtest


def test_a_complete_market_is_read_as_it_is(noisy):
    market = Market.from_relatives(noisy(10))
    assert_array_equal(recent(market.values, market.status, 4), market.values[-4:])
    assert_array_equal(recent(market.values, market.status, 99), market.values)


def test_a_missing_price_moves_with_the_others_and_a_gap_keeps_its_true_move(from_paths):
    nan = np.nan
    prices = [[10, 10, 10, nan], [9, 7, nan, nan], [4.5, 4.9, nan, 5], [4.5, 4.9, 6, 5]]
    market = from_paths(np.array(prices))
    rows = recent(market.values, market.status, 3)
    assert_allclose(rows[:, 2], [0.8, 0.6, 0.6 / (0.8 * 0.6)])
    assert_allclose(rows[:, 3], [0.8, 0.6, 1])
    assert_array_equal(recent(market.values, market.status, 1), rows[-1:])


def test_the_forecasts_follow_their_definitions(noisy):
    market = Market.from_relatives(noisy(12))
    prices = market.values.cumprod(axis=0)
    for forecast, summary in [(moving_average, np.mean), (peak, np.max)]:
        expected = summary(prices[-5:], axis=0) / prices[-1]
        assert_allclose(forecast(market.values, market.status, 5), expected)
        assert_array_equal(forecast(market.values, market.status, 12), market.values[-1])


def test_a_newcomers_flat_past_is_no_safe_haven(noisy, from_paths):
    prices = (0.99 * noisy(101, 4, volatility=0.01)).cumprod(axis=0)
    prices[:95, 0] = np.nan
    for name in ("corn", "bk", "ons", "bcrp", "minimum-variance", "inverse-volatility"):
        assert backtest(make(name), from_paths(prices), floor=0).held[95:, 0].mean() < 0.4, name
