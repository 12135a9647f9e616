"""How each of a market's arrays is sliced, resampled, checksummed and altered."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from olps_gym.arrays import Codes, Floats, Ints

Array = NDArray[Any]


@dataclass(frozen=True)
class ArrayRules:
    """The rules of an array with a column per asset.

    Attributes:
        dtype: Its type, in memory and in the checksum.
        per_close: Whether it has a row per close, and so one more than there are periods.
        resample: From the array, the statuses and the kept closes to the new array. Without it,
            the array does not survive resampling or a choice of assets.
        alter: From the rows after a close, and the true and the invented relatives after it, to
            the rows of the invented future. Without it, the rows stay.
        checksummed: Whether it is part of the market's identity.
        derived: Whether it is worked out anew after resampling, yet survives a choice of assets.
    """

    dtype: str
    per_close: bool = False
    resample: Callable[[Array, Codes, Ints], Array] | None = None
    alter: Callable[[Array, Floats, Floats], Array] | None = None
    checksummed: bool = True
    derived: bool = False


def declare(dtype: str, **rules: Any) -> dict[str, ArrayRules]:
    """Return the metadata that makes a field of `Market` an array with these `ArrayRules`."""
    return {"rules": ArrayRules(dtype, **rules)}


def declared(market: Any) -> dict[str, ArrayRules]:
    """Return the rules of each array that a market, or its class, declares."""
    return {each.name: each.metadata["rules"] for each in fields(market) if each.metadata}


def at_kept(array: Array, status: Codes, kept: Ints) -> Array:
    return array[kept]


def invented(rows: Array, true: Floats, relatives: Floats) -> Array:
    return relatives


def writable(array: ArrayLike, dtype: str) -> Array:
    """Return a writable view, or a copy where the memory itself is read-only."""
    view = np.ascontiguousarray(array, dtype).view()
    try:
        view.flags.writeable = True
    except ValueError:  # joblib hands large arrays to its workers as read-only maps
        return view.copy()
    return view
