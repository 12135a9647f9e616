"""The risk model: the covariance of the next period's returns, from the past or from the user.

The estimate is a statistical factor model. Its factors are the principal components of the last
thousand periods that stand out from sampling noise, however many those are. Their variances, and
each asset's own, are moving averages.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inner, kernel
from olps_gym.markets.status import ABSENT, TRADABLE
from olps_gym.portfolio.components import Components
from olps_gym.vectors import add_scaled, clip, dot

WINDOW, LONGEST_WAIT = 1000, 125  # periods: those of a fit, and the most between two fits
# Decay factors, for half-lives of 20 and 120 periods.
_FAST, _SLOW = 0.5 ** (1 / 20), 0.5 ** (1 / 120)
_FEW = 10  # an asset with fewer returns is shrunk toward the others
_RECENT = 60  # the periods on which the risk of a forecast's own portfolio is measured
_LEAST_OWN = 1e-6  # the share of a variance that is always treated as specific to the asset


class Covariance(NamedTuple):
    """The matrix `diag(own) + loadings @ loadings.T`, with specific variances `own` above 0."""

    own: Floats
    loadings: Floats

    @classmethod
    def of(cls, matrix: Floats) -> Covariance:
        """Split a positive semidefinite matrix. A singular one gains a millionth of its diagonal.

        A stack of matrices gives stacks.

        Raises:
            ValueError: It is not symmetric, or gives some portfolio a variance below 0.
        """
        variances = np.einsum("...ii->...i", matrix)
        least = _LEAST_OWN * variances.max(-1, keepdims=True)  # for an asset that has no risk
        deviations = np.sqrt(np.where(variances > _LEAST_OWN * least, variances, least))
        correlation = matrix / (deviations[..., None] * deviations[..., None, :])
        if np.abs(correlation - correlation.swapaxes(-1, -2)).max() > 1e-6:
            raise ValueError("it is not symmetric")
        values, axes = np.linalg.eigh(correlation)
        if (values[..., 0] < -1e-6 * values[..., -1]).any():
            raise ValueError("it gives some portfolio a variance below 0")
        own = values[..., :1].clip(min=_LEAST_OWN)
        shared = (values > own * (1 + 1e-9)).reshape(-1, values.shape[-1]).any(axis=0)
        sizes = np.sqrt((values - own)[..., None, shared].clip(min=0))
        loadings = deviations[..., None] * axes[..., shared] * sizes
        return cls(own * deviations**2, np.ascontiguousarray(loadings))

    def dense(self) -> Floats:
        return self.loadings @ self.loadings.T + np.diag(self.own)

    def variance_of(self, weights: Floats) -> float:
        return float(self.own @ weights**2 + np.sum((weights @ self.loadings) ** 2))


class _Averages(NamedTuple):
    """Fast and slow moving sums, of each asset's squared residual and then of each squared score.

    Attributes:
        weights: The sums of the weights of those squares.
        counts: How many returns each has had.
    """

    squares: Floats
    weights: Floats
    counts: Floats


class RiskModel:
    """Reads a market a period at a time. What it estimates depends only on the rows so far."""

    def __init__(self, assets: int) -> None:
        self.period, self._next_fit = 0, 1
        self._returns = np.full((WINDOW, assets), np.nan)  # period t is in row t % WINDOW

    def read(self, relatives: Floats, status: Codes) -> None:
        """Take in the new rows of a market. Any column after the assets is left out."""
        fitted_at = None
        while self._next_fit <= len(relatives):
            fitted_at = self._next_fit
            self._next_fit += min(math.ceil(fitted_at / 3), LONGEST_WAIT)
        if fitted_at is not None:
            self._fit(relatives, status, fitted_at)
        if self.period < len(relatives):
            _keep.run(relatives, status, self.period, len(relatives), self._returns)
            self._average(self.period, len(relatives))

    def covariance(self, forecast: Floats, status: Codes) -> Covariance:
        """Return the covariance by which to trade on a forecast. The next call overwrites it.

        An optimiser takes the noise in the loadings for hedges, and so takes too much risk on a
        forecast that lies along a factor. Two corrections look at the forecast to prevent that.
        The loadings move toward it as far as their noise explains its distance from them, as in
        James and Stein's estimator. And if what is left of it has lately been riskier than
        unrelated assets could be, that becomes one more factor.

        Args:
            forecast: The expected returns in excess of the asset that funds a purchase.
            status: Only the assets that can be traded count.
        """
        own, table = self._own, self._table
        factors = _estimate.run(
            self._components, self._averages, self._returns, self.period, forecast, status,
            self._work, own, table,
        )  # fmt: skip
        return Covariance(own, table[: len(own) * factors].reshape(len(own), factors))

    def _fit(self, relatives: Floats, status: Codes, stop: int) -> None:
        first = max(stop - WINDOW, 0)
        _keep.run(relatives, status, max(self.period, first), stop, self._returns)
        self._components = Components.of(self._returns[: stop - first])
        assets, factors = self._components.axes.shape
        sums = np.zeros((2, 2, assets + factors))
        self._averages = _Averages(sums[0], sums[1], np.zeros(assets + factors))
        self._own, self._table = np.empty(assets), np.empty(assets * (factors + 1))
        self._work = np.empty((5, assets))
        self._average(first, stop)

    def _average(self, first: int, stop: int) -> None:
        _average.run(self._returns, first, stop, self._components, self._averages, self._work)
        self.period = stop


@kernel
def _keep(relatives: Floats, status: Codes, first: int, stop: int, returns: Floats) -> None:
    """Keep the returns that a holder had, with the move that ends a gap and any last loss."""
    for t in range(first, stop):
        for i in range(returns.shape[1]):
            is_known = status[t, i] != ABSENT and (
                status[t + 1, i] != ABSENT or relatives[t, i] != 1
            )
            returns[t % WINDOW, i] = relatives[t, i] - 1.0 if is_known else np.nan


@kernel
def _average(
    returns: Floats, first: int, stop: int, fit: Components, averages: _Averages, work: Floats
) -> None:
    assets, factors = fit.axes.shape
    scaled, scores, shrunk = work[0], work[1, :factors], work[2, :factors]
    for t in range(first, stop):
        row, total, count = returns[t % WINDOW], 0.0, 0
        for i in range(assets):
            total += row[i] / fit.deviations[i] if row[i] == row[i] else 0.0
            count += row[i] == row[i]
        for k in range(factors):
            scores[k] = 0.0
        for i in range(assets if count else 0):
            known = row[i] if row[i] == row[i] else fit.deviations[i] * total / count
            scaled[i] = known / fit.units[i]
            add_scaled(scores, scaled[i] * fit.fitted[i], fit.axes[i])
        for k in range(factors if count else 0):
            _note(averages, assets + k, scores[k] * scores[k])
            shrunk[k] = scores[k] * (1.0 - 1.0 / fit.variances[k])
        for i in range(assets):
            if row[i] == row[i]:
                residual = scaled[i] - dot(shrunk, fit.axes[i])
                _note(averages, i, residual * residual / fit.unexplained[i])


@inner(forceinline=True)
def _note(averages: _Averages, place: int, square: float) -> None:
    averages.squares[0, place] = _FAST * averages.squares[0, place] + square
    averages.squares[1, place] = _SLOW * averages.squares[1, place] + square
    averages.weights[0, place] = _FAST * averages.weights[0, place] + 1.0
    averages.weights[1, place] = _SLOW * averages.weights[1, place] + 1.0
    averages.counts[place] += 1.0


@inner(forceinline=True)
def _mean_square(averages: _Averages, place: int, usual: float) -> float:
    """Return the mean of the fast and the slow average, shrunk toward `usual` at first."""
    prior = clip(_FEW - averages.counts[place], 0.0, np.inf) / 2
    fast = (averages.squares[0, place] + prior * usual) / (averages.weights[0, place] + prior)
    slow = (averages.squares[1, place] + prior * usual) / (averages.weights[1, place] + prior)
    return float(fast + slow) / 2


@kernel
def _estimate(
    fit: Components,
    averages: _Averages,
    returns: Floats,
    period: int,
    forecast: Floats,
    status: Codes,
    work: Floats,
    own: Floats,
    table: Floats,
) -> int:
    """Write the specific variances and the loadings, and return the number of factors."""
    assets, factors = fit.axes.shape
    rest, exposures, noise, sizes = work[0], work[1, :factors], work[2, :factors], work[3, :factors]
    tradable, periods = 0, 1.0
    for k in range(factors):
        exposures[k], noise[k], sizes[k] = 0.0, 0.0, 0.0
    for i in range(assets):
        least = _LEAST_OWN * (fit.deviations[i] / fit.units[i]) ** 2
        own[i] = clip(_mean_square(averages, i, 1.0), least, np.inf)
        rest[i] = forecast[i] / fit.units[i] if status[i] == TRADABLE else 0.0
        tradable += status[i] == TRADABLE
        periods = clip(averages.counts[i], periods, np.inf)
        for k in range(factors):
            noise[k] += fit.axes[i, k] * fit.axes[i, k] * own[i] * fit.fitted[i]
            sizes[k] += fit.axes[i, k] * fit.axes[i, k] * (status[i] == TRADABLE)

    # Regress the forecast on the factors, one at a time. Over all assets they are orthogonal.
    for _ in range(1 if tradable == assets else 4):
        for k in range(factors):
            change = 0.0
            for i in range(assets):
                change += fit.axes[i, k] * rest[i] / (sizes[k] + 1e-6)
            exposures[k] += change
            for i in range(assets):
                rest[i] -= change * fit.axes[i, k] * (status[i] == TRADABLE)
    distance, by_noise = dot(rest, rest), 0.0
    for k in range(factors):
        by_noise += tradable * fit.errors[k] * exposures[k] * exposures[k]
        variance = _mean_square(averages, assets + k, fit.variances[k])
        sizes[k] = np.sqrt(clip(variance - noise[k], 0.0, np.inf))
    rate = tradable / clip(distance, by_noise, np.inf) if distance > 0.0 else 0.0

    excess = _excess_variance(rest, fit.units, own, returns, period, work[4])
    width, margin = factors + (excess > 0.0), np.sqrt(1.0 + (_FEW / periods) ** 2)
    for i in range(assets):
        unit = margin * fit.units[i]  # the first few periods cannot show all the risk
        for k in range(factors):
            axis = fit.axes[i, k] + rate * fit.errors[k] * exposures[k] * rest[i]
            table[i * width + k] = unit * sizes[k] * axis
        if width > factors:
            table[i * width + factors] = unit * np.sqrt(excess) * rest[i] / distance
        own[i] *= unit * unit
    return int(width)


@inner(forceinline=True)
def _excess_variance(
    scaled: Floats, units: Floats, own: Floats, returns: Floats, period: int, weights: Floats
) -> float:
    """Return by how much a portfolio's recent variance exceeds that of its assets' own risks.

    It is 0 unless that is more than two standard errors.
    """
    rows, expected, measured = min(period, _RECENT), 0.0, 0.0
    for i in range(len(scaled)):
        weights[i], expected = scaled[i] / units[i], expected + scaled[i] * scaled[i] * own[i]
    for t in range(period - rows, period):
        earned = _dot_of_known(weights, returns[t % WINDOW])
        measured += earned * earned / rows
    return measured - expected if measured > expected * (1.0 + np.sqrt(8.0 / rows)) else 0.0


@inner(fastmath={"reassoc"})
def _dot_of_known(weights: Floats, returns: Floats) -> float:
    total = 0.0
    for i in range(len(weights)):
        total += weights[i] * returns[i] if returns[i] == returns[i] else 0.0
    return total
