"""Array types, and the decorator that compiles loops over them."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int64]
Codes = NDArray[np.int8]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Array = TypeVar("_Array", bound=NDArray[Any])


def compiled(function: _Function) -> _Function:
    """Compile with Numba, cached on disk, with NumPy's rules for division by zero."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy")(function))


def inlined(function: _Function) -> _Function:
    """Like `compiled`, for a hot function that allocates nothing and so needs no refcounts."""
    jit = numba.njit(cache=True, error_model="numpy", forceinline=True, _nrt=False)
    return cast(_Function, jit(function))


def outlined(function: _Function) -> _Function:
    """Like `inlined`, for a long or rare path that should stay out of its caller's loop."""
    return cast(_Function, numba.njit(cache=True, error_model="numpy", _nrt=False)(function))


def spliced(function: _Function) -> _Function:
    """Paste a function into its compiled callers; an `inlined` one cannot return a slice."""
    return cast(_Function, numba.njit(inline="always")(function))


def read_only(array: _Array) -> _Array:
    """Return a view of the array that cannot be written through."""
    view = array.view()
    view.flags.writeable = False
    return view
