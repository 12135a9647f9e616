"""The covariance of each period's returns, as a generator states it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.errors import InputError

_ROUNDING = 5e-7  # in a correlation; single precision stays within it
_AT_ONCE = 2**20  # numbers to factor in one go


@dataclass(frozen=True, eq=False)
class Covariances:
    """`diag(specific) + loadings @ loadings.T` for each period, or one for all of them.

    Attributes:
        specific: (periods or 1, assets). It is 0 where whole matrices were given.
        loadings: (periods or 1, assets, factors).
    """

    specific: Floats
    loadings: Floats

    @classmethod
    def of_matrices(cls, given: Floats, periods: int, assets: int) -> Covariances:
        shapes = (assets, assets), (periods, assets, assets)
        if given.shape not in shapes:
            raise InputError(
                f"covariance must be one matrix of shape {shapes[0]}, or one for each period, of "
                f"shape {shapes[1]}, but its shape is {given.shape}"
            )
        matrices, step = given.reshape(-1, assets, assets), max(_AT_ONCE // assets**2, 1)
        roots = np.empty_like(matrices)
        try:
            for first in range(0, len(matrices), step):
                roots[first : first + step] = _square_roots(matrices[first : first + step])
        except ValueError:
            for row in range(first, len(matrices)):
                try:
                    _square_roots(matrices[[row]])
                except ValueError as error:
                    where = f" of row {row}" if given.ndim == 3 else ""
                    raise InputError(f"the covariance{where} {error}") from None
        return cls(np.zeros(roots.shape[:2]), roots)

    @classmethod
    def of_factors(
        cls, specific: Floats, loadings: Floats, periods: int, assets: int
    ) -> Covariances:
        shapes = (assets,), (periods, assets)
        if specific.shape not in ((), *shapes) or loadings.shape[:-1] not in shapes:
            raise InputError(
                f"the covariance's specific variances must be one number, or have the shape "
                f"{shapes[0]} or {shapes[1]}, and its loadings one more axis, for the factors; "
                f"their shapes are {specific.shape} and {loadings.shape}"
            )
        if not (np.isfinite(loadings).all() and (np.isfinite(specific) & (specific > 0)).all()):
            raise InputError("the covariance needs finite loadings, and specific variances above 0")
        rows = periods if specific.ndim == 2 or loadings.ndim == 3 else 1
        shape = rows, assets, loadings.shape[-1]
        return cls(np.broadcast_to(specific, shape[:2]), np.broadcast_to(loadings, shape))

    def of_rows(self, rows: range) -> Covariances:
        own = slice(None) if len(self.specific) == 1 else slice(rows.start, rows.stop)
        return Covariances(self.specific[own], self.loadings[own])

    def of_assets(self, chosen: list[int]) -> Covariances:
        return Covariances(self.specific[:, chosen], self.loadings[:, chosen])

    def dense(self) -> Floats:
        diagonals = self.specific[..., None] * np.eye(self.specific.shape[1])
        return np.asarray(self.loadings @ self.loadings.swapaxes(1, 2) + diagonals)

    def variances(self) -> Floats:
        return np.asarray(self.specific + np.einsum("tik,tik->ti", self.loadings, self.loadings))

    def summed_variance_of(self, weights: Floats) -> float:
        """Return the sum over the periods of a portfolio's variance, for (periods, assets)."""
        is_constant = len(self.loadings) == 1
        exposures = weights @ self.loadings[0] if is_constant else weights[:, None] @ self.loadings
        return float(np.vdot(exposures, exposures) + np.vdot(weights * self.specific, weights))


def _square_roots(matrices: Floats) -> Floats:
    """Return Cholesky's factors, or raise a ValueError that says what is wrong."""
    if not np.isfinite(matrices).all():
        raise ValueError("is not finite")
    variances = np.einsum("tii->ti", matrices)
    if not (largest := np.abs(variances).max(axis=1, keepdims=True)).all():
        raise ValueError("has no variance above 0")
    deviations = np.sqrt(variances.clip(min=1e-6 * largest))[:, :, None]
    correlations = matrices / (deviations * deviations.swapaxes(1, 2))
    if np.abs(correlations - correlations.swapaxes(1, 2)).max() > _ROUNDING:
        raise ValueError("is not symmetric")
    try:
        roots = np.linalg.cholesky(correlations + _ROUNDING * np.eye(variances.shape[1]))
    except np.linalg.LinAlgError:
        raise ValueError(
            "is not positive semidefinite: it gives some portfolio a variance below 0"
        ) from None
    return np.asarray(deviations * roots)
