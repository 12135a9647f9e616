import numpy as np
import pytest

from olps_gym import InputError, PortfolioEnv, Range, synthetic

CONSTANTS = {"mean": (0.02, 0.1, 0.05), "volatility": (0.1, 0.3, 0.2), "periods_per_year": 4}


@pytest.mark.parametrize("correlation", [-0.5, 0.4, 1])
def test_the_draws_have_the_moments_that_were_asked_for_and_those_that_are_stated(correlation):
    market = synthetic.lognormal(200_000, correlation=correlation, **CONSTANTS)
    logs, (mean, volatility) = np.log(market.values), np.array([*CONSTANTS.values()][:2])
    np.testing.assert_allclose(4 * logs.mean(axis=0), mean - volatility**2 / 2, atol=0.004)
    np.testing.assert_allclose(2 * logs.std(axis=0), volatility, rtol=0.005)
    np.testing.assert_allclose(np.corrcoef(logs.T)[np.triu_indices(3, 1)], correlation, atol=0.006)
    np.testing.assert_allclose(market.values.mean(axis=0), market.expected[0], atol=0.001)
    np.testing.assert_allclose(np.cov(market.values.T), market.covariance[0], rtol=0.015)
    assert market.periods_per_year == 4


def test_a_batch_draws_the_same_markets_with_a_drawn_correlation():
    family = synthetic.family(
        synthetic.lognormal, periods=9, correlation=Range(0, 0.9), **CONSTANTS
    )
    drawn = family.draw(np.arange(3), 5).relatives
    np.testing.assert_allclose(drawn, [family(seed).values[:5] for seed in range(3)], rtol=1e-14)


def test_one_correlation_that_no_matrix_has_and_a_drawn_frequency_are_refused():
    with pytest.raises(InputError, match=r"correlation must be from -0.5"):
        synthetic.lognormal(correlation=-0.6, **CONSTANTS)
    with pytest.raises(InputError, match=r"frequencies of .* differ"):
        family = synthetic.family(synthetic.lognormal, periods_per_year=Range(1, 252))
        env = PortfolioEnv(family, episode_length=5)
        [env.reset(seed=seed) for seed in range(50)]
