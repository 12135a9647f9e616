"""The action space. Saved SB3 models import `Simplex` from here, so it must never move."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike

from olps_gym.accounting.projection import project
from olps_gym.arrays import Singles
from olps_gym.errors import InputError

_FLOAT32_SLACK = 1e-6


class Simplex(Box):
    """A `Box(0, 1)` whose `sample` and `contains` honour the sum, the floor and the cap.

    Args:
        shape: The number of assets, or a shape whose last axis is the assets.
        floor: The least weight: one number, or one for each asset.
        cap: The greatest weight, likewise.
        seed: Seeds `sample`.
    """

    def __init__(
        self,
        shape: int | tuple[int, ...],
        floor: ArrayLike = 0.0,
        cap: ArrayLike = 1.0,
        seed: int | np.random.Generator | None = None,
    ) -> None:
        super().__init__(0.0, 1.0, tuple(np.atleast_1d(shape).tolist()), np.float32, seed)
        self.floor = np.full(self.shape[-1], floor, np.float64)
        self.cap = np.full(self.shape[-1], cap, np.float64)
        if self.floor.sum() > 1 or self.cap.sum() < 1 - _FLOAT32_SLACK:
            raise InputError(f"no weights between floor {floor!r} and cap {cap!r} sum to 1")

    def sample(self, mask: None = None, probability: None = None) -> Singles:
        """Draw uniformly from the floored simplex; a draw above a cap is projected under it."""
        if mask is not None or probability is not None:
            raise InputError("Simplex.sample takes neither a mask nor probabilities")
        assets = self.shape[-1]
        shares = self.np_random.dirichlet(np.ones(assets), self.shape[:-1])
        weights = self.floor + (1 - self.floor.sum()) * shares
        if (weights > self.cap).any():
            limits, status = np.stack([self.floor, self.cap]), np.zeros(assets, np.int8)
            for row in weights.reshape(-1, assets):
                project(row.copy(), row, status, limits, row)
        return np.asarray(weights, np.float32)

    def contains(self, x: Any) -> bool:
        try:
            weights = np.asarray(x, np.float64)
        except (TypeError, ValueError):
            return False
        return bool(
            weights.shape == self.shape
            and (weights >= self.floor - _FLOAT32_SLACK).all()
            and (weights <= self.cap + _FLOAT32_SLACK).all()
            and (abs(weights.sum(axis=-1) - 1) <= _FLOAT32_SLACK).all()
        )

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Simplex)
            and self.shape == other.shape
            and np.array_equal(self.floor, other.floor)
            and np.array_equal(self.cap, other.cap)
        )

    def __repr__(self) -> str:
        shape = self.shape[0] if len(self.shape) == 1 else self.shape
        cap = f", cap={self.cap.min():g}" if self.cap.min() < 1 else ""
        return f"Simplex({shape}, floor={self.floor.max():g}{cap})"


@batch_space.register(Simplex)
def _batch_simplex(space: Simplex, n: int = 1) -> Simplex:
    return Simplex((n, *space.shape), space.floor, space.cap, space.np_random.spawn(1)[0])
