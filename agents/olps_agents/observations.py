"""Checks that an observation is the one that a policy was built for."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Space

from olps_gym import InputError, View
from olps_gym.envs import windows
from olps_gym.envs.observations import Layout
from olps_gym.features import alignment

# The bounds of each kind of number in the observation.
_PAST = [-windows.BOUND, windows.BOUND]
_UNIT = [0, 1]  # a pending order, or with `short` the flag that says an asset can be traded
_LONG_HOLDING = [-2, 1]
_SHORT_HOLDING = [-float(np.float32(alignment.BOUND)), float(np.float32(alignment.BOUND))]


def layout_of(
    space: Space[object], assets: int, names: Sequence[str] | None = None
) -> Layout | None:
    """Return a space's layout, or None if the space is not the environment's.

    If the space does not state its layout, that is inferred from the bounds. The bounds cannot tell
    bars from returns, or with `short` pending orders from features, so that needs the features'
    `names`.
    """
    if not isinstance(space, Box) or len(space.shape) != 1 or space.shape[0] % assets:
        return None
    if isinstance(stated := getattr(space, "layout", None), Layout):
        return stated
    bounds = np.stack([space.low, space.high], -1).reshape(assets, -1, 2)
    *others, holding = bounds[0].tolist()
    long = holding == _LONG_HOLDING and holding not in others
    short = holding == _SHORT_HOLDING and others[-1:] == [_UNIT] and others.count(_UNIT) == 1
    if not (long or short) or (bounds != bounds[0]).any():
        return None
    past, delay = others.count(_PAST), others.count(_UNIT) - short
    window = past
    if names is not None:
        window = sum(name.startswith("return[") for name in names[:past])
        if short and "order[0]" in names:
            delay = len(names) - 2 - list(names).index("order[0]")
    extras = len(others) - past - delay - short
    return Layout(window, extras, delay, past // window if window else 1, short)


def check_observation(view: View, layout: Layout, names: Sequence[str] | None) -> None:
    """Refuse features that differ from those of training. Without names, compare the layouts."""
    if view.layout.short != layout.short:
        way = "with" if layout.short else "without"
        raise InputError(
            f"it was trained {way} short, which changes the observation: test it {way} short too, "
            "or train it again"
        )
    if names is not None and (differing := difference_in(names, view.feature_names)):
        raise InputError(
            f"its observation differs from that of training in {differing}: "
            "pass the same features and delay"
        )
    if names is None and view.layout != layout:
        raise InputError(
            f"it was trained with window={layout.window}, delay={layout.delay} and "
            f"{layout.extras} other features: give backtest the same"
        )


def difference_in(trained: Sequence[str], given: Sequence[str]) -> str:
    """Name the features by which two observations differ, if any do."""
    if alignment.are_named_alike(trained, given):
        return ""
    own = ", ".join(name for name in trained[:-1] if "[-" not in name)
    return ", ".join(sorted({*trained} ^ {*given})) or f"the order of the features, which was {own}"


def check_assets(trained: int, view: View) -> None:
    if trained != len(view.weights):
        raise InputError(
            f"the model was trained on {trained} assets, cash included, but here "
            f"are {len(view.weights)}: give backtest the assets and cash of training"
        )


def check_order(trained: tuple[str, ...], view: View) -> None:
    pairs = zip(view.terms.assets, trained, strict=False)
    if any(name != own and name in trained for name, own in pairs):
        raise InputError(f"the model needs its assets in this order: {', '.join(trained)}")
