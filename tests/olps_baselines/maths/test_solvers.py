import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog

from olps_baselines import SolverError
from olps_baselines.maths.log_optimal import log_optimal, nested_log_optimal
from olps_baselines.maths.quadratic import minimise_quadratic

seeds = st.integers(0, 2**32)
kinds = st.sampled_from(["plain", "constant", "duplicated", "outliers", "ruinous", "calm"])


def awkward(random, kind, rows, assets):
    returns = np.exp(random.normal(0, 1e-5 if kind == "calm" else 0.05, (rows, assets)))
    if kind == "constant":
        returns[:, ::2] = 1.0
    elif kind == "duplicated":
        returns[:, assets // 2 :] = returns[:, :1]
    elif kind == "outliers":
        returns[random.random(returns.shape) < 0.05] *= 1e4
    elif kind == "ruinous":
        returns = np.where(random.random(returns.shape) < 0.3, 1e-6, 2 * returns)
    return returns


def best_linear(slope, cap):
    """The greatest slope·v over the simplex with a cap."""
    filled = np.clip(1 - cap * np.arange(len(slope)), 0, cap)
    return np.sort(slope)[::-1] @ filled


def assert_log_optimal(returns, shares, cap):
    assert shares.sum() == pytest.approx(1, abs=1e-12)
    assert 0 <= shares.min() <= shares.max() <= cap + 1e-15
    assert best_linear((returns / (returns @ shares)[:, None]).mean(axis=0), cap) - 1 <= 1.01e-9


@given(seeds, kinds, st.integers(1, 60), st.integers(2, 20), st.sampled_from([1e9, 2.5, 1.0]))
def test_the_log_optimal_shares_are_within_the_bound(seed, kind, rows, assets, slack):
    returns, cap = awkward(np.random.default_rng(seed), kind, rows, assets), min(1, slack / assets)
    assert_log_optimal(returns, log_optimal(returns, np.full(assets, float(cap))), cap)


@given(seeds, kinds)
def test_each_nested_set_is_solved(seed, kind):
    random = np.random.default_rng(seed)
    returns, rows = awkward(random, kind, 50, 6), random.permutation(50)
    counts, fallback = np.sort([0, *random.integers(1, 51, 6)]), np.full(6, 1 / 6)
    solutions = nested_log_optimal(returns, rows, counts, np.ones(6), fallback)
    assert_allclose(solutions[0], fallback)
    for count, shares in zip(counts[1:], solutions[1:], strict=True):
        assert_log_optimal(returns[rows[:count]], shares, 1)


def test_the_answer_does_not_depend_on_where_the_arrays_lie_in_memory():
    random, litter = np.random.default_rng(0), []
    problems = [np.exp(random.normal(0, 0.5, (rows, 4))) for rows in range(4, 40)]
    answers = set()
    for _ in range(30):
        answers.add(np.array([log_optimal(rows, np.ones(4)) for rows in problems]).tobytes())
        litter += [bytearray(size) for size in random.integers(520, 2000, 20).tolist()]
        del litter[::3]
    assert len(answers) == 1


def test_kellys_bet():
    even_odds = np.array([[1, 2]] * 6 + [[1, 1e-12]] * 4)
    assert_allclose(log_optimal(even_odds, np.ones(2)), [0.8, 0.2], atol=1e-7)


@given(seeds, st.integers(2, 15), st.integers(1, 20), st.sampled_from([1e-8, 1.0, 1e6]))
def test_no_feasible_direction_descends_from_the_quadratics_minimum(seed, size, rank, scale):
    random = np.random.default_rng(seed)
    root = random.normal(size=(rank, size))
    matrix, linear = root.T @ root, random.normal(size=size) * random.integers(2)
    lower, upper = random.uniform(0, 1, size) / size, random.uniform(1, 4, size) / size
    point = minimise_quadratic(scale * matrix, scale * linear, lower, upper, np.ones(size) / size)
    assert point.sum() == pytest.approx(1, abs=1e-12)
    assert (lower <= point).all() and (point <= upper).all()
    slope = matrix @ point - linear
    best = linprog(slope, A_eq=np.ones((1, size)), b_eq=[1], bounds=np.c_[lower, upper]).x
    assert slope @ (point - best) <= 1e-9


@pytest.mark.parametrize("fault", [np.nan, np.inf])
@pytest.mark.parametrize("column", [0, 1])
def test_a_solver_that_cannot_prove_its_answer_raises(fault, column):
    faulty = np.array([[1.1, 0.9], [0.9, 1.2]])
    faulty[column, column] = fault
    with pytest.raises(SolverError):
        log_optimal(faulty, np.ones(2))
    with pytest.raises(SolverError):
        minimise_quadratic(faulty, np.zeros(2), np.zeros(2), np.ones(2), np.full(2, 0.5))
