"""The inverse covariance at each close, by which generalised least squares weighs the errors.

A forecast's squared error in this metric is twice the growth that a Kelly bettor loses by it.
"""

from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Flags, Floats, Ints, Singles
from olps_gym.portfolio.risk import Covariance

_POOLED = 0.9  # without shorts, the share of the assets' mean variance in each one's


class Precision(NamedTuple):
    """The matrices `diag(own) − factors @ factors.T`, with the closes on the first axis."""

    own: Singles
    factors: Singles

    @classmethod
    def of(cls, covariance: Covariance, counted: Flags, levels: bool) -> "Precision":
        """Invert each covariance over the assets that count, by Woodbury's identity.

        Without `levels`, a move that all assets share has no weight.
        """
        own, loadings = counted / covariance.own.astype(np.float64), covariance.loadings
        prior = np.ones(loadings.shape[-1] + (not levels))
        if not levels:  # that is a factor of unbounded variance
            loadings, prior[-1] = np.concatenate([loadings, np.ones_like(own)[..., None]], -1), 1e-9
        weighted = own[..., None] * loadings
        inner = loadings.swapaxes(-1, -2) @ weighted + np.diag(prior)
        factors = weighted @ np.linalg.inv(np.linalg.cholesky(inner)).swapaxes(-1, -2)
        return cls(own.astype(np.float32), factors.astype(np.float32))

    def take(self, rows: Ints | slice) -> "Precision":
        return Precision(self.own[rows], self.factors[rows])

    def times(self, values: Singles) -> Singles:
        """Multiply (closes, assets) values."""
        shared = self.factors @ (values[:, None] @ self.factors).swapaxes(-1, -2)
        return np.asarray(self.own * values - shared[..., 0])

    def gram(self, inputs: Singles) -> Floats:
        """Return XᵀΩX of (closes, assets, columns) inputs, summed over the closes."""
        count = inputs.shape[-1]
        own = (inputs * np.sqrt(self.own)[..., None]).reshape(-1, count)
        shared = (self.factors.swapaxes(-1, -2) @ inputs).reshape(-1, count)
        return np.asarray(own.T @ own - shared.T @ shared, np.float64)

    def summed(self) -> Floats:
        """Return the sum of the matrices."""
        factors = self.factors.swapaxes(0, 1).reshape(self.own.shape[1], -1)
        return np.asarray(np.diag(self.own.sum(axis=0, dtype=np.float64)) - factors @ factors.T)


def for_long_only(covariance: Covariance, counted: Flags) -> Covariance:
    """Return the covariance by which to weigh errors where nothing can be sold short.

    Such weights cannot hedge, and mostly lie on their limits, where they earn in proportion to the
    forecast. So the assets count nearly alike, and only the move that all share is a factor.
    """
    shares = (counted / counted.sum(axis=1, keepdims=True).clip(min=1))[:, None]
    common = shares @ covariance.loadings
    own = covariance.own + ((covariance.loadings - common) ** 2).sum(axis=-1)
    size = np.linalg.norm(common, axis=-1, keepdims=True)
    alike = _POOLED * (shares @ own[..., None])[:, 0] + (1 - _POOLED) * own
    return Covariance(alike, np.broadcast_to(size, (*own.shape, 1)))
