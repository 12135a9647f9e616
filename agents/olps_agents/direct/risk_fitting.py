"""Fit what `direct` knows of risk beyond the correlations: the variances, and the tail."""

import numpy as np
from sklearn.linear_model import GammaRegressor

from olps_agents.direct.inputs import SPANS, Columns, Inputs
from olps_agents.direct.risk import forecast_variances, variance_inputs, with_variances
from olps_agents.direct.samples import Samples
from olps_agents.direct.shrinking import threshold_among
from olps_gym.arrays import Floats, Ints, Singles
from olps_gym.portfolio.risk import Covariance

_MOST_NUMBERS = 4 * 10**6  # in the regression of the variances
_MOST_FEATURES = 8  # that may predict a variance
_PRIOR = 0.5  # the size of the effect of one standard deviation of an input on the log variance
_TAIL = 20  # the largest losses, from which the tail's index is estimated
_HISTORIES = 30  # the loss that ruins is as rare as one in so many histories
_MARGINS = 1.5, 3.0  # it lies between these multiples of the worst loss so far


def chunks(rows: Ints, numbers: int) -> list[Ints]:
    """Split rows of so many numbers into parts that stay near the processor's cache."""
    size = max(2**20 // max(numbers, 1), 1)
    return [rows[first : first + size] for first in range(0, len(rows), size)]


def _inputs_at(samples: Samples, columns: Columns, rows: Ints) -> Inputs:
    features = samples.values[rows, :, columns.features.start : columns.features.stop]
    return Inputs(features, samples.variances[rows], features)


def fit_variances(samples: Samples, columns: Columns) -> Singles:
    """Return the coefficients of `forecast_variances`, by Gaussian quasi-maximum likelihood."""
    usual, count = 2 * len(SPANS) - 1, 2 * len(SPANS) + len(columns.features)
    rows = np.arange(0, len(samples.fresh), samples.fresh.size * count // _MOST_NUMBERS + 1)
    counted, coefficients = samples.fresh[rows], np.zeros(count + 1, np.float32)
    given = variance_inputs(_inputs_at(samples, columns, rows), samples.tradable[rows])[counted]
    squares = (samples.returns[rows] ** 2 / samples.variances[rows, :, -1])[counted] + 1e-3
    if len(squares) < 2:
        return coefficients
    centre, spread = given.mean(axis=0, dtype=np.float64), given.std(axis=0, dtype=np.float64)
    scale = np.where(spread > 1e-4, spread, np.inf)
    given, closes = (given - centre) / scale, counted.nonzero()[0]

    def fitted(chosen: Ints) -> GammaRegressor:
        # The assets' shocks may be alike, so each close counts as one observation.
        penalty = squares.var() / squares.mean() ** 2 / len(rows) / _PRIOR**2
        return GammaRegressor(alpha=penalty, max_iter=500).fit(given[:, chosen], squares)

    model = fitted(chosen := np.arange(usual))
    surprises = squares / model.predict(given[:, chosen]) - 1
    scores = np.add.reduceat(given[:, usual:] * surprises[:, None], np.unique(closes, True)[1])
    t = abs(scores.sum(axis=0)) / np.sqrt((scores**2).sum(axis=0) + 1e-30)
    features = np.argsort(-t)[: min(_MOST_FEATURES, (t > 1 + threshold_among(len(t))).sum())]
    if len(features):
        model = fitted(chosen := np.r_[chosen, usual + features])
    coefficients[chosen] = model.coef_ / scale[chosen]
    coefficients[-2:] = -coefficients[:-1] @ centre, model.intercept_
    return coefficients


def covariances(samples: Samples, columns: Columns, coefficients: Singles) -> Covariance:
    """Return the covariance at each close."""
    shapes = (each.shape[1:] for each in samples.correlations)
    found = Covariance._make(np.empty((len(samples.fresh), *each), np.float32) for each in shapes)
    for rows in chunks(np.arange(len(samples.fresh)), samples.values[0].size + found.own.shape[1]):
        inputs = _inputs_at(samples, columns, rows)
        variances = forecast_variances(inputs, samples.tradable[rows], coefficients)
        correlations = Covariance(*(each[samples.estimate[rows]] for each in samples.correlations))
        found.own[rows], found.loadings[rows] = with_variances(correlations, variances)
    return found


def most_volatility(scores: Floats) -> float:
    """Return the standard deviation at which a very rare loss would take all the wealth.

    That loss extends the tail of the `scores`, a portfolio's past returns over their forecast
    standard deviations, by Hill's (1975) estimator.
    """
    losses = np.sort(-scores)[::-1][: _TAIL + 1]
    least, most = (margin * max(losses[0], 2.0) for margin in _MARGINS)
    if losses[-1] <= 0:
        return float(1 / most)
    index = np.log(losses[:-1] / losses[-1]).mean()
    return float(1 / np.clip(losses[-1] * (_TAIL * _HISTORIES) ** index, least, most))
