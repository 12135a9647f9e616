import numpy as np
import pandas as pd
import pytest
from scipy import stats

from olps_gym import InputError, LookAheadError, analyse_forecast, load_market, synthetic
from olps_gym.evaluation.forecast_analysis import _mean_and_t


def reversal(market):
    return 1 - market.relatives


@pytest.fixture(scope="module")
def prices():
    random, days = np.random.default_rng(0), pd.bdate_range("2020-01-01", periods=300)
    table = pd.DataFrame(100 * np.exp(random.normal(0, 0.02, (300, 20)).cumsum(axis=0)), days)
    table.iloc[:80, :5] = np.nan  # these are listed later
    return table.rename(columns="A{}".format)


@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("digits", [0, 6])
def test_the_coefficients_are_those_of_pandas(prices, digits, delay):
    random = np.random.default_rng(1)
    scores = (0 * prices + random.normal(size=prices.shape)).round(digits)
    scores = scores.mask(random.random(prices.shape) < 0.1)
    found = analyse_forecast(scores, prices, (1, 7), delay=delay)
    for horizon in (1, 7):
        later = (prices.shift(-horizon) / prices).shift(-delay)
        for name, method in (("ic", "pearson"), ("rank_ic", "spearman")):
            own = found.by_date[horizon][name].dropna()
            expected = [scores.loc[day].corr(later.loc[day], method) for day in own.index]
            assert len(own) == 300 - horizon - delay
            np.testing.assert_allclose(own, expected, atol=1e-10)
            assert found.table[name][horizon] == pytest.approx(np.mean(expected))


def test_quantiles_hold_equal_numbers_and_ties_share_them(prices):
    prices = prices[80:]
    later = (prices.shift(-5) / prices - 1)[:-5] / 5
    places = 0 * prices + np.arange(20)
    means = later.sub(later.mean(axis=1), axis=0).mean().to_numpy()
    found = analyse_forecast(places, prices, [5], quantiles=4, trust_features=True)
    np.testing.assert_allclose(found.quantiles.loc[5], means.reshape(4, 5).mean(axis=1))
    assert found.table.spread[5] == pytest.approx(means[15:].mean() - means[:5].mean())

    tied = analyse_forecast(1.0 * (places >= 12), prices, [5], quantiles=4, trust_features=True)
    low, high = means[:12].mean(), means[12:].mean()
    np.testing.assert_allclose(tied.quantiles.loc[5], [low, low, 0.4 * low + 0.6 * high, high])


def test_the_decay_finds_the_lag_of_a_planted_effect():
    found = analyse_forecast(reversal, synthetic.planted(1500, 20, lag=3), (1, 5))
    assert found.decay.t[3] > 20 and found.decay.t.drop(3).abs().max() < 3
    assert found.decay.rank_ic[1] == pytest.approx(found.table.rank_ic[1])
    assert found.table.t[5] > 5 and not found.unchecked
    for kind in ("ic", "decay", "quantiles"):
        assert found.plot(kind).axes[0].lines


@pytest.mark.parametrize("horizon", [1, 20])
def test_overlapping_horizons_do_not_inflate_t(horizon):
    sums = np.random.default_rng(0).normal(size=(2000, 1000 + horizon)).cumsum(axis=1)
    overlapping = sums[:, horizon:] - sums[:, :-horizon]
    critical = stats.t.isf(0.025, min(40, 1000 // (3 * horizon)))
    rate = np.mean([abs(_mean_and_t(each, horizon)[1]) > critical for each in overlapping])
    assert 0.035 < rate < 0.065


def test_too_few_horizons_in_the_market_give_no_t(prices):
    row = analyse_forecast(reversal, prices, [40]).table.loc[40]
    assert np.isnan(row.t) and np.isfinite(row.ic)


def test_a_forecast_that_looks_ahead_is_refused(prices):
    market = load_market(prices)
    with pytest.raises(LookAheadError):
        analyse_forecast(lambda market: market.relatives.shift(-1), market)
    wide = synthetic.noise(100, 700)
    leaking = wide.relatives.shift(-1)
    leaking.iloc[:, ::4] = np.nan
    with pytest.raises(LookAheadError):
        analyse_forecast(leaking, wide)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"horizons": (0,)}, "a horizon"),
        ({"horizons": (300,)}, "a horizon"),
        ({"horizons": ()}, "at least one"),
        ({"forecast": lambda market: 0 * market.relatives}, "differing forecasts"),
        ({"quantiles": 1}, "quantiles"),
        ({"forecast": lambda m: {"a": m.relatives, "b": m.relatives}}, "one table"),
        ({"market": synthetic.noise(50, 2)}, "3 tradable assets"),
    ],
)
def test_bad_input_is_refused(prices, keywords, cause):
    with pytest.raises(InputError, match=cause):
        analyse_forecast(**{"forecast": reversal, "market": prices} | keywords)
