"""Covariances from a trailing window.

The shrinkage is that of Ledoit and Wolf, "A well-conditioned estimator for large-dimensional
covariance matrices", Journal of Multivariate Analysis 88(2), 2004.
"""

from typing import NamedTuple

import numpy as np

from olps_baselines.maths.matrices import LowRank
from olps_gym import View
from olps_gym.arrays import Floats, Ints
from olps_gym.markets.status import TRADABLE

_FEWEST_RETURNS = 10  # an asset with fewer counts as one of average risk
_LEAST_VARIANCE = 1e-20  # of an asset whose price never moves


class Sample(NamedTuple):
    """Some assets' returns. One with too few is uncorrelated, and of average mean and variance.

    Attributes:
        means: Their means.
        variances: Their variances, all positive.
        moves: The returns less their means, scaled so that `moves.T @ moves` is the covariance.
    """

    means: Floats
    variances: Floats
    moves: Floats

    def covariance(self) -> Floats:
        matrix = self.moves.T @ self.moves
        np.fill_diagonal(matrix, self.variances)
        return matrix

    def shrunk_covariance(self) -> LowRank:
        """Return the covariance, moved towards a multiple of I as far as it is noisy."""
        (periods, assets), usual = self.moves.shape, self.variances.mean()
        squares = self.moves**2
        measured = squares.sum(axis=0)
        # Either product has the covariance's sum of squares, so take the smaller.
        gram = self.moves @ self.moves.T if periods < assets else self.moves.T @ self.moves
        size = np.vdot(gram, gram) - measured @ measured + self.variances @ self.variances
        noise = (squares.sum(axis=1) ** 2).sum() - size / periods
        distance = size - assets * usual**2
        shrinkage = min(max(noise / distance, 0), 1) if distance > 0 else 1.0
        own = shrinkage * usual + (1 - shrinkage) * np.maximum(self.variances - measured, 0)
        return LowRank(own, np.sqrt(1 - shrinkage) * self.moves)


def trailing_sample(view: View, columns: Ints, window: int) -> Sample | None:
    """Return the last `window` returns that have a price at both ends, if there are enough."""
    quoted = (view.status[-window - 1 :] == TRADABLE).take(columns, axis=1)
    priced = quoted[:-1] & quoted[1:]
    counts = priced.sum(axis=0)
    known = counts >= min(window, _FEWEST_RETURNS)
    if not known.any():
        return None
    counted, counts = (priced & known).astype(np.float64), np.maximum(counts, 1)
    moves = view.relatives[-window:].take(columns, axis=1) - 1
    means = np.einsum("ti,ti->i", moves, counted) / counts
    moves -= means
    moves *= counted
    moves *= 1 / np.sqrt(counts)
    variances = np.maximum(np.einsum("ti,ti->i", moves, moves), _LEAST_VARIANCE)
    means[~known], variances[~known] = means[known].mean(), variances[known].mean()
    return Sample(means, variances, moves)
