"""Read the flat observation as a table of assets, in a way that does not depend on their order."""

from typing import NamedTuple

import torch
from torch import Tensor

from olps_gym.envs.observations import Layout

_TINY = 1e-6
_USUAL_SPREAD = 0.4  # 2% a period, on the observation's scale


class Panel(NamedTuple):
    """What is known of each asset, apart from the holdings. Any axes may come before the assets."""

    returns: Tensor  # (..., assets, window)
    extras: Tensor  # (..., assets, other features)
    tradable: Tensor  # (..., assets), boolean


def split(layout: Layout, observation: Tensor) -> tuple[Panel, Tensor]:
    """Return the panel, and the weights that a new order would replace."""
    table = observation.reshape(*observation.shape[:-1], -1, layout.width)
    returns, extras = table[..., : layout.window], table[..., layout.window :][..., : layout.extras]
    held = table[..., -2] if layout.delay else holdings(table)
    return Panel(returns, extras, table[..., -1] >= 0), held


def holdings(table: Tensor) -> Tensor:
    """Return the holdings from an observation in the shape (..., assets, features)."""
    shown = table[..., -1]
    return torch.where(shown >= 0, shown, -1 - shown)


def centred(values: Tensor, tradable: Tensor) -> Tensor:
    """Subtract the mean over tradable assets, on the last axis; the others read as 0."""
    return (values - mean_over(values, tradable)) * tradable


def mean_over(values: Tensor, tradable: Tensor) -> Tensor:
    return (values * tradable).sum(-1, keepdim=True) / tradable.sum(-1, keepdim=True).clamp(min=1)


def encoded_width(layout: Layout) -> int:
    """Return how many numbers `encode` gives each asset."""
    return layout.window + 2 + layout.extras


def encode(panel: Panel) -> Tensor:
    """Return (..., assets, features) of about unit size, from this observation alone.

    They are each asset's returns less the mean of all, over the spread between assets; its own
    volatility and that spread, as logs; and the other features, squashed.
    """
    mask = panel.tradable.unsqueeze(-1).to(panel.returns.dtype)
    count = mask.sum(-2, keepdim=True).clamp(min=1)
    window = max(panel.returns.shape[-1], 1)
    returns = panel.returns * mask
    leads = (returns - returns.sum(-2, keepdim=True) / count) * mask
    spread = (leads.square().sum((-2, -1), keepdim=True) / (count * window) + _TINY).sqrt()
    own = (returns.square().sum(-1, keepdim=True) / window + _TINY).sqrt()
    level = (spread / _USUAL_SPREAD).log().clamp(-2, 2).expand_as(own)
    relative = (own / spread + 0.1).log().clamp(max=3)
    return torch.cat([leads / spread, relative, level, panel.extras.asinh()], -1)
