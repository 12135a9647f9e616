"""`Market.from_relatives` with what a generator knows: means, covariances and fields."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from olps_gym import InputError, Market, PortfolioEnv, backtest, make_agent

RANDOM = np.random.default_rng(0)
SIGNAL = RANDOM.standard_normal((2001, 3))
MEANS = 1 + 0.002 * SIGNAL[:-1]
COVARIANCE = 1e-4 * np.array([[1, 0.5, 0], [0.5, 2, 0], [0, 0, 3]])
RELATIVES = MEANS + RANDOM.multivariate_normal(np.zeros(3), COVARIANCE, 2000)
KNOWN = {"expected": MEANS, "covariance": COVARIANCE, "fields": {"signal": SIGNAL}}


def test_slices_and_choices_of_assets_keep_the_moments_and_a_blind_market_has_none():
    scales = np.linspace(0.9, 1.1, 2000)[:, None, None]
    market = Market.from_relatives(RELATIVES, **KNOWN | {"covariance": scales * COVARIANCE})
    part = market[5:9].with_columns([2, 0])
    np.testing.assert_array_equal(part.expected, MEANS[5:9, [2, 0]])
    np.testing.assert_allclose(part.covariance, scales[5:9] * np.diag([3e-4, 1e-4]), 1e-6, 1e-15)
    for other in (market.blinded(), market.resample(5)):
        assert other.expected is other.covariance is other.covariances is None


def test_a_covariance_by_factors_equals_the_whole_matrix():
    loadings, specific = 0.01 * np.array([[1.0], [0.5], [0]]), 1e-4 * np.array([0.1, 1.75, 3])
    parts = {"specific": specific, "loadings": loadings}
    whole = np.diag(specific) + loadings @ loadings.T
    markets = [
        Market.from_relatives(RELATIVES, **KNOWN | {"covariance": c}) for c in (parts, whole)
    ]
    np.testing.assert_allclose(markets[0].covariance, markets[1].covariance, 1e-6, 1e-15)
    shares = [backtest(make_agent("pamr"), each, cost=0).edge_share for each in markets]
    assert shares[0] == pytest.approx(shares[1], abs=1e-6)


@pytest.mark.parametrize("trusted", [False, True])
def test_a_fields_row_is_shown_once_its_period_has_ended(trusted):
    fields = {"closes": SIGNAL, "periods": SIGNAL[1:], "all": SIGNAL[1:, 0]}
    market = Market.from_relatives(RELATIVES, fields=fields)
    shown = {"asset_features": ["closes", "periods"], "market_features": "all"}
    env = PortfolioEnv(market, start=7, window=0, cash=0, trust_features=trusted, **shown)
    table = env.reset(seed=0)[0].reshape(4, -1)
    np.testing.assert_allclose(table[:3, :2].T, [SIGNAL[7]] * 2, 1e-6)
    np.testing.assert_allclose(table[:, 2], SIGNAL[7, 0], 1e-6)
    assert not table[3, :2].any()
    with pytest.raises(InputError, match="'closes' differs among the assets"):
        PortfolioEnv(market, market_features="closes", trust_features=trusted)


def test_labelled_tables_are_put_in_the_order_of_the_relatives():
    dates, names = pd.bdate_range("2010-01-01", periods=2000), ["x", "y", "z"]
    relatives, means = (pd.DataFrame(each, dates, names) for each in (RELATIVES, MEANS))
    covariance, turned = pd.DataFrame(COVARIANCE, names, names), np.s_[::-1, ::-1]
    known = {"expected": means.iloc[turned], "covariance": covariance.iloc[turned]}
    market = Market.from_relatives(relatives, **known, fields={"m": means.iloc[turned]})
    np.testing.assert_array_equal([market.expected, market.fields["m"]], [MEANS, MEANS])
    np.testing.assert_allclose(market.covariance[0], COVARIANCE, 1e-6, 1e-15)
    with pytest.raises(InputError, match="expected is not labelled like the relatives"):
        Market.from_relatives(relatives, expected=means.shift(1, freq="B"))
    with pytest.raises(InputError, match="in time order"):
        Market.from_relatives(relatives[::-1], expected=MEANS[::-1])


def changed(table, place, value):
    table = np.array(table)
    table[place] = value
    return table


EACH_PERIOD = np.tile(COVARIANCE, (2000, 1, 1))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"expected": MEANS - 1}, "looks like returns"),
        ({"expected": np.full_like(MEANS, 0.001)}, "looks like returns"),
        ({"expected": MEANS[1:]}, r"shape of the relatives, \(2000, 3\).* \(1999, 3\)"),
        ({"expected": MEANS[0]}, "shape of the relatives"),
        ({"expected": changed(MEANS, (4, 1), np.nan)}, "not a finite number in row 4"),
        ({"expected": MEANS + 0.004 * np.eye(3)[1]}, "contradict expected: the mean return of A2"),
        ({"expected": MEANS + 0.05, "covariance": None}, "contradict expected"),
        ({"expected": 2 - MEANS}, "contradict expected: the returns do not follow it"),
        ({"expected": None}, "covariance needs expected"),
        ({"covariance": np.eye(2)}, r"shape \(3, 3\)"),
        ({"covariance": changed(COVARIANCE, (0, 2), 1e-5)}, "not symmetric"),
        ({"covariance": 1e-4 * (2 - np.eye(3))}, "not positive semidefinite"),
        ({"covariance": changed(EACH_PERIOD, (9, 1, 1), -1e-4)}, "of row 9 is not positive semi"),
        ({"covariance": {"specific": 0, "loadings": np.ones((3, 1))}}, "variances above 0"),
        ({"covariance": {"specific": 1, "loadings": np.ones((1, 3))}}, "one more axis"),
        ({"fields": {"signal": SIGNAL[5:]}}, "2000 periods or 2001 closes"),
        ({"fields": {"close": SIGNAL}}, "choose another"),
        ({"fields": SIGNAL}, "dict of tables"),
        ({"relatives": changed(RELATIVES, (3, 0), np.nan)}, "no empty cell"),
    ],
)
@pytest.mark.filterwarnings("ignore::olps_gym.PriceWarning")
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        Market.from_relatives(**{"relatives": RELATIVES} | KNOWN | change)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 2000), st.sampled_from([1e-4, 0.003]), st.booleans())
def test_true_moments_pass_with_rare_jumps_and_a_singular_covariance(seed, rows, chance, stated):
    random = np.random.default_rng(seed)
    bond = 1.001 - 0.6 * (random.random(rows) < chance) + random.normal(0, 1e-5, rows)
    variance = 0.36 * chance * (1 - chance) + 1e-10
    known = {"expected": np.full((rows, 2), 1.001 - 0.6 * chance)}
    known |= {"covariance": np.full((2, 2), variance, np.float32)} if stated else {}
    assert len(Market.from_relatives(np.column_stack([bond, bond]), **known)) == rows


def test_a_dated_market_shows_a_fields_first_row_at_the_start():
    relatives = pd.DataFrame(np.tile([[0.99], [1.01]], (15, 2)), pd.bdate_range("2020", periods=30))
    market = Market.from_relatives(relatives, fields={"s": np.arange(1.0, 63).reshape(31, 2)})
    observation, _ = PortfolioEnv(market, window=0, asset_features="s").reset()
    assert observation[::2].tolist() == [1, 2]
