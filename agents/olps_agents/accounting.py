"""A differentiable copy of `olps_gym.accounting`. The tests hold the two equal."""

import torch
from torch import Tensor

from olps_gym.accounting.costs import fee, share_kept
from olps_gym.accounting.terms import CAP, FEE, FLOOR
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE

_LEAST_GROWTH = 1e-12


def project(action: Tensor, holdings: Tensor, status: Tensor, limits: Tensor) -> Tensor:
    """Return the feasible weights nearest to each action; the last axis is the assets."""
    tradable = status == TRADABLE
    frozen = holdings * (status == FROZEN)
    free = (1 - frozen.sum(-1, keepdim=True)).clamp(min=0)
    low, high = limits[FLOOR] * tradable, limits[CAP] * tradable
    low = low * (free / _total(low)).clamp(max=1)
    high = high * (free / _total(high)).clamp(min=1)

    with torch.no_grad():
        # The sum of the clipped weights falls, in straight pieces, as the level rises.
        knots, order = torch.cat([action - high, action - low], -1).sort(-1)
        slope = torch.where(order < action.shape[-1], 1.0, -1.0).cumsum(-1)[..., :-1]
        sums = high.sum(-1, keepdim=True) - (slope * knots.diff(dim=-1)).cumsum(-1)
        piece = (sums > free).sum(-1, keepdim=True).clamp(max=sums.shape[-1] - 1)
        inside = (knots.gather(-1, piece) + knots.gather(-1, piece + 1)) / 2
        at_cap, at_floor = action - inside >= high, action - inside <= low
    between = ~(at_cap | at_floor)
    loose = torch.where(between, action, torch.where(at_cap, high, low))
    level = (loose.sum(-1, keepdim=True) - free) / between.sum(-1, keepdim=True).clamp(min=1)
    return torch.where(tradable.any(-1, keepdim=True), loose - level * between + frozen, holdings)


def hold(holdings: Tensor, status: Tensor) -> Tensor:
    """Return the weights after no trade. Only an asset that is gone is sold, for the tradable."""
    tradable = status == TRADABLE
    freed = holdings * ((status == ABSENT) & tradable.any(-1, keepdim=True))
    invested = holdings * tradable
    shares = torch.where(invested.sum(-1, keepdim=True) > 0, invested, tradable.to(holdings.dtype))
    return holdings - freed + freed.sum(-1, keepdim=True) * shares / _total(shares)


def drift(weights: Tensor, relatives: Tensor) -> Tensor:
    """Return the holdings after a period's price moves."""
    grown = weights * relatives
    return grown / _total(grown)


def log_growth(weights: Tensor, holdings: Tensor, relatives: Tensor, limits: Tensor) -> Tensor:
    """Return the log of wealth after over wealth before, for a trade from holdings to weights."""
    kept = share_kept(fee(limits[FEE], weights - holdings).sum(-1))
    growth: Tensor = kept * (weights * relatives).sum(-1)
    return growth.clamp(min=_LEAST_GROWTH).log()


def _total(values: Tensor) -> Tensor:
    return values.sum(-1, keepdim=True).clamp(min=_LEAST_GROWTH)
