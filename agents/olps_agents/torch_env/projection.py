"""The projections of `olps_gym.accounting`, differentiable. The last axis is the assets."""

import torch
from torch import Tensor

from olps_gym.accounting.terms import CAP, FLOOR
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE


def project(action: Tensor, holdings: Tensor, status: Tensor, limits: Tensor) -> Tensor:
    """Return the long-only weights nearest to each action, within the floor and the cap."""
    tradable = status == TRADABLE
    frozen = holdings * (status == FROZEN)
    free = (1 - _sum(frozen)).clamp(min=0)
    low, high = limits[FLOOR] * tradable, limits[CAP] * tradable
    low = low * over(free, _sum(low)).clamp(max=1)
    high = high * over(free, _sum(high)).clamp(min=1)
    weights = _fit(action, low, high, free) + frozen
    return torch.where(tradable.any(-1, keepdim=True), weights, holdings)


def project_within(
    action: Tensor, holdings: Tensor, status: Tensor, bounds: Tensor, short: float, reach: Tensor
) -> Tensor:
    """Return the nearest weights where they may be negative, or may each move only by `reach`."""
    # No weight moves this far, so it stands in for an infinite reach, which has no gradient.
    reach = torch.minimum(reach, 2 + short + 3 * _sum(holdings.detach().abs()))
    tradable, stuck = status == TRADABLE, holdings * (status == FROZEN)
    lowest = holdings - reach if short else (holdings - reach).clamp(min=0)
    lowest = torch.where(tradable, lowest, stuck)
    highest = torch.where(tradable, holdings + reach, stuck)
    low, high = (_clip(bound, lowest, highest) for bound in bounds)

    weights = _fit(action, low, high, 1.0)
    if short and (binds := _shorts(weights) > short).any():
        # The longs and the shorts then each have a budget of their own.
        sold = torch.maximum(_shorts(high), _sum(low.clamp(min=0)) - 1).clamp(min=short)
        longs = _fit(action, low.clamp(min=0), high.clamp(min=0), 1 + sold)
        shorts = _fit(action, low.clamp(max=0), high.clamp(max=0), -sold)
        weights = torch.where(binds, longs + shorts, weights)
    too_much, too_little = _sum(low) > 1, _sum(high) < 1
    if (unmet := too_much | too_little).any():  # the floor or the cap gives way, evenly
        wider = torch.where(too_much, lowest, high), torch.where(too_much, low, highest)
        weights = torch.where(unmet, _fit(torch.zeros_like(low), *wider, 1.0), weights)
        hopeless = (_sum(lowest) > 1) | (_sum(highest) < 1)
        weights = torch.where(hopeless, hold(holdings, status), weights)
    return weights


def hold(holdings: Tensor, status: Tensor) -> Tensor:
    """Return the weights after no trade. Only an asset that is gone is sold, for the tradable."""
    tradable = status == TRADABLE
    freed = holdings * ((status == ABSENT) & tradable.any(-1, keepdim=True))
    invested = holdings.clamp(min=0) * tradable
    shares = torch.where(_sum(invested) > 0, invested, tradable.to(holdings.dtype))
    return holdings - freed + _sum(freed) * over(shares, _sum(shares))


def over(parts: Tensor, whole: Tensor) -> Tensor:
    """Divide. Where the whole is not positive the result is 0, and so is its gradient."""
    return parts / torch.where(whole > 0, whole, torch.inf)


def _fit(action: Tensor, low: Tensor, high: Tensor, total: Tensor | float) -> Tensor:
    """Return clip(action − level, low, high) at the level that makes it sum to `total`."""
    if action.detach().abs().max() > 100:
        action = _drawn_together(action, float((high.max() - low.min()).detach()) + 1)
    with torch.no_grad():
        # The sum of the clipped weights falls, in straight pieces, as the level rises.
        knots, order = torch.cat([action - high, action - low], -1).sort(-1)
        slope = torch.where(order < action.shape[-1], 1, -1).cumsum(-1)[..., :-1]
        sums = _sum(high) - (slope * knots.diff(dim=-1)).cumsum(-1)
        piece = _sum(sums > total).clamp(max=sums.shape[-1] - 1)
        inside = (knots.gather(-1, piece) + knots.gather(-1, piece + 1)) / 2
        at_cap, at_floor = action - inside >= high, action - inside <= low
    between = ~(at_cap | at_floor)
    loose = torch.where(between, action, torch.where(at_cap, high, low))
    return loose - between * (_sum(loose) - total) / _sum(between).clamp(min=1)


def _drawn_together(action: Tensor, widest: float) -> Tensor:
    """Narrow the gaps that are too wide to matter, so that huge actions keep their precision."""
    ranked, order = action.sort(-1)
    gaps = ranked.diff(dim=-1, prepend=ranked[..., :1]).clamp(max=widest)
    return gaps.cumsum(-1).gather(-1, order.argsort(-1))


def _clip(values: Tensor, low: Tensor, high: Tensor) -> Tensor:
    # Unlike `clamp`, this passes the whole gradient on where the two bounds are equal.
    return torch.where(values <= low, low, torch.where(values >= high, high, values))


def _shorts(weights: Tensor) -> Tensor:
    return -_sum(weights.clamp(max=0))


def _sum(values: Tensor) -> Tensor:
    return values.sum(-1, keepdim=True)
