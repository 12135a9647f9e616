"""Small compiled operations on vectors."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from olps_gym.accounting.projection import project
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import compiled

_Function = TypeVar("_Function", bound=Callable[..., Any])
_INNER = {"error_model": "numpy", "no_cfunc_wrapper": True}


def inner(function: _Function) -> _Function:
    """Mark a function that only compiled code calls.

    It is compiled with its callers and gets no wrapper for Python, which shortens a first run.
    """
    return cast(_Function, register_jitable(**_INNER, fastmath=False)(function))


def _reordered(function: _Function) -> _Function:
    """Like `inner`, but a sum may be reordered, which lets it use vector instructions.

    Only for loops that write to no array. One that does falls back to scalar code when its arrays
    lie close in windows, and its sum would then change from run to run.
    """
    return cast(_Function, register_jitable(**_INNER, fastmath={"reassoc", "contract"})(function))


@_reordered
def dot(first: Floats, second: Floats) -> float:
    """Return the inner product without BLAS, whose threads cost more than they save here."""
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_reordered
def summed(vector: Floats) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += vector[i]
    return total


@inner
def add_scaled(total: Floats, factor: float, vector: Floats) -> None:
    """Add `factor` times `vector` to `total`."""
    for i in range(len(total)):
        total[i] += factor * vector[i]


@compiled
def feasible(action: Floats, holdings: Floats, status: Codes, limits: Floats) -> Floats:
    """Return Π(action) at the last close in `status`: `View.project` for compiled code."""
    for i in range(len(action)):
        if not abs(action[i]) < np.inf:
            raise FloatingPointError("the update overflowed")
    weights = np.empty(len(action))
    project(action, holdings, status[-1], limits, weights)
    return weights
