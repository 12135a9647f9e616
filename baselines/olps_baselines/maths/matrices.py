"""Two forms of a positive definite matrix, with what the quadratic solver asks of one."""

from typing import NamedTuple

import numpy as np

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
        return np.asarray(np.linalg.solve(self.entries[rows[:, None], rows], right))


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
            return np.asarray(np.linalg.solve(LowRank(own, factors).dense(), right))
        scaled = factors / own
        small = scaled @ factors.T
        small.flat[:: len(small) + 1] += 1
        return right / own[:, None] - scaled.T @ np.linalg.solve(small, scaled @ right)
