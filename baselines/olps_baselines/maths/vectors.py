"""Small compiled operations on vectors."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from olps_gym.accounting.projection import project
from olps_gym.arrays import Codes, Floats, compiled, inlined

_Function = TypeVar("_Function", bound=Callable[..., Any])


def vectorised(function: _Function) -> _Function:
    """Like `inlined`, but sums may be reordered, which lets them use vector instructions."""
    options = {"fastmath": {"reassoc", "contract"}, "forceinline": True, "_nrt": False}
    return cast(_Function, numba.njit(cache=True, error_model="numpy", **options)(function))


@vectorised
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product without BLAS, whose threads cost more than they save here."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@vectorised
def add_scaled(total: Floats, factor: float, vector: Floats) -> None:
    """Add `factor` times `vector` to `total`."""
    for i in range(len(total)):
        total[i] += factor * vector[i]


@inlined
def soft(value: float, threshold: float) -> float:
    """Move a value towards zero by `threshold`, stopping at zero."""
    return max(value - threshold, 0.0) + min(value + threshold, 0.0)


@compiled
def feasible(action: Floats, holdings: Floats, status: Codes, limits: Floats) -> Floats:
    """Return Π(action) at the last close in `status`: `View.project` for compiled code."""
    for i in range(len(action)):
        if not abs(action[i]) < np.inf:
            raise FloatingPointError("the update overflowed")
    weights = np.empty(len(action))
    project(action, holdings, status[-1], limits, weights)
    return weights
