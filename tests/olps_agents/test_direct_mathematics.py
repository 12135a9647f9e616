"""The estimators of `direct`, each against a plain version."""

import numpy as np
import pytest
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

from olps_agents.direct import shrinking
from olps_agents.direct.inputs import Memory
from olps_agents.direct.precision import Precision
from olps_agents.direct.risk_fitting import most_volatility
from olps_agents.direct.trees import Trees
from olps_agents.networks.trade import best_weights
from olps_gym.portfolio.constraints import Constraints
from olps_gym.portfolio.costs import Fees
from olps_gym.portfolio.problem import Conditions
from olps_gym.portfolio.risk import Covariance


def test_an_estimate_keeps_its_share_by_its_t():
    moments = np.array([19.0, -40.0, 100.0])
    found = shrinking.sparse_fit(100 * np.eye(3), moments, np.full(3, 10.0), 2.0)
    np.testing.assert_allclose(found, [0, -0.4 * (1 - 4 / 16), 1 - 4 / 100])
    trusts = np.array([shrinking.trust_in(t) for t in np.arange(-1, 6, 0.1)])
    assert (trusts[0], trusts[-1]) == (0, 1) and np.diff(trusts).min() >= 0
    assert np.diff(trusts).max() <= 0.05


def test_the_prior_variance_of_a_block_is_that_of_its_coefficients():
    random = np.random.default_rng(0)
    inputs, noise = random.normal(size=(2, 5000, 40))
    gram = inputs.T @ inputs
    for size in 0.0, 0.02:
        moments = inputs.T @ (inputs @ random.normal(0, size, (40, 40)) + noise)
        found = shrinking.prior_variance(gram, moments / np.sqrt(gram.diagonal())[:, None], 2.0)
        assert found == pytest.approx(size**2, rel=0.15)


def test_stored_trees_forecast_as_scikit_learn_does():
    random = np.random.default_rng(0)
    table = random.normal(size=(500, 5)).astype(np.float32)
    targets, columns = table[:, 3] * abs(table[:, 1]), np.array([3, 1])
    model = HistGradientBoostingRegressor(max_iter=20).fit(table[:, columns], targets)
    trees = Trees.of(model, 20).reading(columns)
    found = Trees.joined([trees.times(0.25), trees.times(0.75)])(table) + targets.mean()
    np.testing.assert_allclose(found, model.predict(table[:, columns]), atol=1e-5)


@pytest.mark.parametrize("levels", [True, False])
def test_the_precision_inverts_the_covariance_of_the_assets_that_count(levels):
    random, counted = np.random.default_rng(0), np.array([True, False, True, True, True])
    risk = Covariance(random.uniform(1e-4, 1e-3, 5), random.normal(0, 0.02, (5, 2)))
    expected = np.zeros((5, 5))
    expected[np.ix_(counted, counted)] = np.linalg.inv(risk.dense()[np.ix_(counted, counted)])
    if not levels:
        expected -= np.outer(expected.sum(0), expected.sum(0)) / expected.sum()
    found = Precision.of(Covariance(*(each[None] for each in risk)), counted[None], levels)
    unit = np.eye(5, dtype=np.float32)
    for matrix in found.summed(), found.gram(unit[None]), [found.times(x[None])[0] for x in unit]:
        np.testing.assert_allclose(matrix, expected, atol=0.01)


def test_the_memory_is_the_same_in_parts_and_after_closes_without_data():
    random = np.random.default_rng(0)
    past, extras = (random.normal(0, 0.3, (60, 2, 4, *k)).astype("f4") for k in ((3, 1), (2,)))
    given = past, extras, random.random((60, 2, 4)) < 0.9
    whole, parts = (Memory(1, np.full((2, 4), 1e-4), np.full((2, 4), 50.0)) for _ in "ab")
    parts.see(0 * past[:9], extras[:9], given[2][:9])
    found = [parts.see(*(each[rows] for each in given)) for rows in (slice(7), slice(7, None))]
    for expected, *own in zip(whole.see(*given), *found, strict=True):
        np.testing.assert_allclose(np.concatenate(own), expected, rtol=1e-5, atol=1e-9)


def test_a_fatter_tail_allows_less_volatility_for_the_same_worst_loss():
    random = np.random.default_rng(0)
    thin, fat = random.normal(size=5000), random.standard_t(2, 5000)
    assert 1 / most_volatility(10 * fat / -fat.min()) == pytest.approx(30)
    assert 1 / most_volatility(10 * thin / -thin.min()) < 20


@pytest.mark.parametrize("seed", range(4))
def test_the_gradient_through_the_optimiser_with_factors_is_that_of_finite_differences(seed):
    random = np.random.default_rng(seed)
    gain, loadings = random.normal(0, 0.3, (3, 6)), random.normal(0, 0.7, (3, 6, 2))
    given = gain, random.dirichlet(np.ones(6), 3), random.uniform(0.5, 1, (3, 6)), loadings
    now = Conditions(Constraints(cap=0.6, short=0.2), Fees(0.02))

    def weights(gain, held, risk, loadings):
        return best_weights(gain, held, risk, torch.ones(3, 6, dtype=torch.bool), now, loadings)

    tensors = [torch.tensor(each, requires_grad=True) for each in given]
    assert torch.autograd.gradcheck(weights, tensors, eps=1e-5, atol=1e-3)
