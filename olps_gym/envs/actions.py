"""From whatever a policy or an agent hands over to an array in the assets' order."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from olps_gym.accounting.labels import in_asset_order
from olps_gym.arrays import Floats
from olps_gym.errors import InputError


def as_action(action: Any, shape: tuple[int, ...], assets: tuple[str, ...]) -> Floats:
    """Return a float64 copy of an action, or of a batch of them, of the right shape."""
    plain = action if type(action) is np.ndarray else _plain(action, assets)
    try:
        array = np.array(plain, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"an action must be numbers of shape {shape}: {error}") from error
    if len(shape) == 2 and isinstance(action, Mapping):  # a column for each asset
        array = np.ascontiguousarray(array.T)
    if array.shape != shape:
        found = "None" if action is None else f"shape {array.shape}"
        raise InputError(f"an action needs a weight for each asset, shape {shape}, not {found}")
    return array


def _plain(action: Any, assets: tuple[str, ...]) -> Any:
    if hasattr(action, "detach"):  # a tensor, perhaps with a gradient or on a GPU
        return action.tolist()
    action = in_asset_order("the action", action, assets)
    if isinstance(action, list | tuple):
        return [item if isinstance(item, float) else _plain(item, assets) for item in action]
    return action


def not_finite(action: Floats, assets: tuple[str, ...]) -> str:
    """Say which entry of an action is NaN or infinite."""
    first = int(np.flatnonzero(~np.isfinite(action))[0])
    return f"the action is {action[first]} for {assets[first]}: every weight must be finite"
