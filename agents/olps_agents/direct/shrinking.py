"""Shrink estimates towards zero, by how significant they are."""

import numpy as np

from olps_gym.arrays import Floats

_LEAST_THRESHOLD = 2.0  # in standard errors
_FIRST_T, _FULL_T = 1.5, 4.5  # a forecast is kept from the first, and in full from the second
_ROUNDS_A_COLUMN = 10


def threshold_among(candidates: int) -> float:
    """Return the t-statistic that about one in so many passes by chance, but at least 2."""
    return max(float(np.sqrt(2 * np.log(max(candidates, 1)))) - 0.5, _LEAST_THRESHOLD)


def garrote(t: Floats | float, threshold: Floats | float) -> Floats:
    """Return the share of an estimate that the non-negative garrote keeps."""
    return np.asarray(np.maximum(1 - threshold**2 / np.maximum(np.square(t), 1e-30), 0))


def trust_in(t: float) -> float:
    """Return the share of a forecast to keep. It rises smoothly with the out-of-fold t."""
    place = min(max((t - _FIRST_T) / (_FULL_T - _FIRST_T), 0.0), 1.0)
    return place * place * (3 - 2 * place)


def sparse_fit(gram: Floats, moments: Floats, errors: Floats, thresholds: Floats | float) -> Floats:
    """Return a regression's coefficients, each shrunk by its t-statistic given all the others.

    Args:
        gram, moments: XᵀX and Xᵀy.
        errors: The standard error of each of those moments.
        thresholds: The t-statistic below which each coefficient is 0.
    """
    coefficients, sizes = np.zeros(len(gram)), np.maximum(gram.diagonal(), 1e-30)
    residuals, errors = moments.copy(), np.maximum(errors, 1e-30)
    # This is greedy coordinate descent: each round updates the coefficient that would change most.
    for _ in range(_ROUNDS_A_COLUMN * len(gram)):
        own = residuals + sizes * coefficients
        changes = own / sizes * garrote(own / errors, thresholds) - coefficients
        distances = abs(changes) * sizes / errors
        if distances[j := distances.argmax()] < 0.02:
            break
        coefficients[j] += changes[j]
        residuals -= changes[j] * gram[j]
    return coefficients


def prior_variance(gram: Floats, t: Floats, threshold: float) -> float:
    """Estimate the variance of a block's coefficients, as in empirical Bayes, and shrink it too.

    Args:
        gram: XᵀX of the block's columns, for outcomes of variance 1.
        t: (columns, outcomes): the t-statistic of each column by itself.
    """
    sizes = np.maximum(gram.diagonal(), 1e-30)
    excess = float((t**2).sum()) - np.count_nonzero(t)
    if excess <= 0:
        return 0.0
    by_chance = np.sqrt(2 * t.shape[1] * (gram**2 / np.outer(sizes, sizes)).sum())
    variance = excess / (t.shape[1] * (gram**2 / sizes).sum())
    return float(variance * garrote(excess / by_chance, threshold))


def ridge_fit(gram: Floats, moments: Floats, variances: Floats) -> Floats:
    """Return the posterior means of coefficients with these prior variances, which may be 0."""
    kept, coefficients = np.flatnonzero(variances), np.zeros(moments.shape)
    penalised = gram[np.ix_(kept, kept)] + np.diag(1 / variances[kept])
    coefficients[kept] = np.linalg.solve(penalised, moments[kept])
    return coefficients
