"""How the pure functions are best run by JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
from jax import numpy as jnp

from olps_gym.functional.arithmetic import FEW


def window_at(xp: Any, table: Any, row: Any, window: int) -> Any:
    return jax.lax.dynamic_slice_in_dim(table, row, window, axis=1)


def repeat(times: int, change: Callable[[Any], Any], state: Any) -> Any:
    """Loop without unrolling. What is searched for so needs no gradient."""
    found = jax.lax.fori_loop(0, times, lambda _, each: change(each), state)
    return jax.lax.stop_gradient(found)


def _reduced(
    pair: Callable[..., Any], whole: Callable[..., Any], x: Any, axis: int, keep: bool
) -> Any:
    if x.shape[axis] > FEW:
        return whole(x, axis=axis, keepdims=keep)
    result = reduce(pair, jnp.unstack(x, axis=axis))
    return jnp.expand_dims(result, axis) if keep else result


@dataclass(frozen=True)  # all are equal, so equal rules share their compiled code
class Namespace:
    """`jax.numpy`, with short reductions written out.

    XLA hands a reduction to a library that is slow on short axes. That took most of a step.
    """

    def __getattr__(self, name: str) -> Any:
        return getattr(jnp, name)

    def max(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        return _reduced(jnp.maximum, jnp.max, x, axis, keepdims)

    def min(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        return _reduced(jnp.minimum, jnp.min, x, axis, keepdims)

    def sum(self, x: Any, axis: int, keepdims: bool = False) -> Any:
        if axis == -1:  # written out, these would be computed again for each of their many uses
            return jnp.sum(x, axis=axis, keepdims=keepdims)
        return _reduced(jnp.add, jnp.sum, x, axis, keepdims)
