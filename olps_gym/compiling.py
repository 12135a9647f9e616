"""The decorators that compile our loops with Numba and cache them on disk."""

import hashlib
import importlib.util
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable[..., Any])

_NEVER_COMPILED = frozenset({"comparison", "reading", "reports", "studies"})


def compiled(function: _Function) -> _Function:
    """Compile a function, with NumPy's rules for division by zero."""
    return _cached(function)


def inlined(function: _Function) -> _Function:
    """Like `compiled`, for a hot function that allocates nothing and so needs no refcounts."""
    return _cached(function, forceinline=True, _nrt=False)


def outlined(function: _Function) -> _Function:
    """Like `inlined`, for a long or rare path that should stay out of its caller's loop."""
    return _cached(function, _nrt=False)


def spliced(function: _Function) -> _Function:
    """Paste a function into its compiled callers; an `inlined` one cannot return a slice."""
    return cast(_Function, numba.njit(inline="always")(function))


def compilable(function: _Function) -> _Function:
    """Leave a function as it is, and let compiled code call it too."""
    return cast(_Function, register_jitable(inline="always")(function))


@cache
def source_digest(package: str, without: frozenset[str]) -> str:
    """Digest the Python files of a package, leaving out some of its folders."""
    digest = hashlib.sha256()
    spec = None if package == "__main__" else importlib.util.find_spec(package)
    for root in (spec and spec.submodule_search_locations) or ():
        for file in sorted(Path(root).rglob("*.py")):
            if without.isdisjoint(file.relative_to(root).parts):
                digest.update(file.read_bytes())
    return digest.hexdigest()


def _cached(function: _Function, **options: bool) -> _Function:
    dispatcher = numba.njit(error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written, so every run compiles
        getattr(dispatcher, "enable_caching", lambda: None)()
    # Numba checks only the function's own file, so after an upgrade a cached caller would go on
    # running the old code of its callees. The stamp has no public setter; a test guards this.
    if index := getattr(getattr(dispatcher, "_cache", None), "_cache_file", None):
        packages = "olps_gym", function.__module__.partition(".")[0]
        sources = [source_digest(package, _NEVER_COMPILED) for package in packages]
        index._source_stamp = index._source_stamp, sources
    return cast(_Function, dispatcher)
