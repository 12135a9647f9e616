"""Whether an observation is the one that a policy was built for."""

from collections.abc import Sequence

import numpy as np
from gymnasium.spaces import Box, Space
from torch import Tensor

from olps_agents.panel import holdings
from olps_gym import InputError, View
from olps_gym.envs.observations import RETURN_BOUND, Layout


def layout_of(space: Space[object], assets: int) -> Layout | None:
    """Read the layout from a space's bounds, or return None if it is not the environment's."""
    if not isinstance(space, Box) or len(space.shape) != 1 or space.shape[0] % assets:
        return None
    bounds = np.stack([space.low, space.high], -1).reshape(assets, -1, 2)
    *others, holding = bounds[0].tolist()
    if holding != [-2, 1] or holding in others or (bounds != bounds[0]).any():
        return None
    window, delay = others.count([-RETURN_BOUND, RETURN_BOUND]), others.count([0, 1])
    return Layout(window, len(others) - window - delay, delay)


def is_unscaled(layout: Layout, observations: Tensor) -> bool:
    """Whether a batch's holdings still sum to 1, or after ruin to 0. Normalising undoes that."""
    totals = holdings(observations.reshape(len(observations), -1, layout.width)).sum(-1)
    return not (((totals - 1).abs() > 1e-3) & (totals != 0)).any()


def check_observation(view: View, layout: Layout, names: Sequence[str] | None) -> None:
    """Refuse other features than those of training or, where no names are known, another layout."""
    if names is not None and tuple(names) != view.feature_names:
        differing = ", ".join(sorted(set(names) ^ set(view.feature_names)))
        order = f"the order of the features, which was {', '.join(names[layout.window : -1])}"
        raise InputError(
            f"its observation differs from that of training in {differing or order}: "
            "pass the same features and delay"
        )
    if names is None and view.layout != layout:
        raise InputError(
            f"it was trained with window={layout.window}, delay={layout.delay} and "
            f"{layout.extras} other features: give backtest the same"
        )
