"""Two forms of a positive definite matrix, with what the quadratic solver asks of one."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from olps_gym.arrays import Floats, Ints


class Dense(NamedTuple):
    """A matrix with all its entries."""

    entries: Floats

    def dense(self) -> Floats:
        return self.entries

    def diagonal(self) -> Floats:
        return self.entries.diagonal()

    def times(self, vector: Floats) -> Floats:
        return self.entries @ vector

    def rows_times(self, rows: Ints, values: Floats) -> Floats:
        """Multiply by the vector that has these values in these rows, and zeros elsewhere."""
        return values @ self.entries[rows]

    def solve(self, rows: Ints, right: Floats) -> Floats:
        """Solve the system of the block that has these rows and columns."""
        return _solve(self.entries[rows[:, None], rows], right)


class LowRank(NamedTuple):
    """The matrix diag(own) + factorsᵀ·factors, which is never built unless it is asked for."""

    own: Floats
    factors: Floats

    def dense(self) -> Floats:
        return self.factors.T @ self.factors + np.diag(self.own)

    def diagonal(self) -> Floats:
        diagonal: Floats = self.own + np.einsum("ki,ki->i", self.factors, self.factors)
        return diagonal

    def times(self, vector: Floats) -> Floats:
        return self.own * vector + (self.factors @ vector) @ self.factors

    def rows_times(self, rows: Ints, values: Floats) -> Floats:
        """Multiply by the vector that has these values in these rows, and zeros elsewhere."""
        vector = np.zeros(len(self.own))
        vector[rows] = values
        return self.times(vector)

    def solve(self, rows: Ints, right: Floats) -> Floats:
        """Solve the system of the block that has these rows and columns, by Woodbury's identity."""
        own, factors = self.own[rows], self.factors.take(rows, axis=1)
        if len(rows) <= len(factors) or not own.all():
            return _solve(LowRank(own, factors).dense(), right)
        root = 1 / np.sqrt(own)
        factors *= root
        small, right = factors @ factors.T, right * root[:, None]
        small.flat[:: len(small) + 1] += 1
        return (right - factors.T @ _solve(small, factors @ right)) * root[:, None]


def _solve(matrix: Floats, right: Floats) -> Floats:
    """Solve by Cholesky's method, without the checks that cost more than a small system does."""
    _, solution, failed = lapack.dposv(matrix.T, right, lower=True, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    return np.asarray(solution)
