"""The projection of `olps_gym.accounting.groups`, with a gradient."""

import math
from typing import Any

import array_api_compat

from olps_gym.accounting.groups import GROUP, GROUP_LEAST, GROUP_MOST, WIDEST_ACTION
from olps_gym.functional.arithmetic import at_least, at_most, clip, over, total
from olps_gym.functional.levels import fit, giving_way
from olps_gym.functional.tables import Array, Rules, Terms


def project_in_groups(rules: Rules, terms: Terms, action: Array, low: Array, high: Array) -> Array:
    """Return the nearest weights within their bounds and the limits on groups and on shorts."""
    xp = rules.xp
    action, low, high = xp.broadcast_arrays(action, low, high)
    numbers = xp.arange(rules.groups, device=array_api_compat.device(action))
    member = terms.groups[..., GROUP, None, :] == numbers[:, None]  # (..., groups, assets)
    least, most = _kept_limits(xp, terms, member, low, high)

    moves, half = low < high, action / 2  # the difference of halves cannot overflow
    floor = xp.min(half, axis=-1, keepdims=True)
    top = xp.max(xp.where(moves, half, floor), axis=-1, keepdims=True)
    heights = xp.where(moves, half - top, 0)
    spread = -xp.min(heights, axis=-1, keepdims=True)
    heights = heights * (WIDEST_ACTION / at_least(xp, spread, WIDEST_ACTION / 2))
    if not rules.layout.short:
        return _fit_groups(xp, member, heights, low, high, least, most)[0]

    # Each weight has a long part and a short one, and the short ones pay a surcharge.
    longs = _sums(xp, member, at_least(xp, low, 0))
    shorts = -_sums(xp, member, at_most(xp, high, 0))
    forced = xp.maximum(
        total(xp, at_least(xp, least + shorts, longs)) - 1,
        total(xp, at_least(xp, longs - most, shorts)),
    )
    limit, assets = at_least(xp, forced, terms.short), action.shape[-1]
    member = xp.concat([member, member], axis=-1)
    low, high = (xp.concat([at_least(xp, x, 0), at_most(xp, x, 0)], axis=-1) for x in (low, high))

    def parts_at(surcharge: Array) -> tuple[Array, Array]:
        both = xp.concat([heights, heights + surcharge], axis=-1)
        return _fit_groups(xp, member, both, low, high, least, most)

    def halve(bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bracket[0] + bracket[1]) / 2
        too_many = -total(xp, parts_at(middle)[0][..., assets:]) > limit
        return xp.where(too_many, middle, bracket[0]), xp.where(too_many, bracket[1], middle)

    dearest = 2 * (1 + limit) - xp.min(heights, axis=-1, keepdims=True)
    digits = round(-math.log2(xp.finfo(action.dtype).eps))
    surcharge = rules.repeat(digits, halve, (0 * dearest, dearest))[1]

    # A last step of Newton's method meets the limit exactly, and carries the gradient.
    parts, shares_the_price = parts_at(surcharge)
    is_short = xp.concat([xp.zeros_like(heights), xp.ones_like(heights)], axis=-1)
    own = xp.astype((low < parts) & (parts < high) & ~shares_the_price, parts.dtype)
    shared = xp.astype(shares_the_price, parts.dtype)
    of_group = over(xp, _sums(xp, member, own * is_short), _sums(xp, member, own))
    slopes = own * (is_short - xp.sum(xp.where(member, of_group[..., None], 0), axis=-2))
    slopes = slopes + shared * (
        is_short - over(xp, total(xp, shared * is_short), total(xp, shared))
    )
    step = over(xp, -total(xp, parts * is_short) - limit, total(xp, slopes * is_short))
    parts = parts + slopes * at_least(xp, step, -surcharge)
    return parts[..., :assets] + parts[..., assets:]


def _kept_limits(
    xp: Any, terms: Terms, member: Array, low: Array, high: Array
) -> tuple[Array, Array]:
    """Return each group's least and greatest sum, loosened until all can be kept."""
    least = xp.max(xp.where(member, terms.groups[..., GROUP_LEAST, None, :], -xp.inf), axis=-1)
    most = xp.min(xp.where(member, terms.groups[..., GROUP_MOST, None, :], xp.inf), axis=-1)
    gives, wanted, below, above = giving_way(
        xp, least, most, _sums(xp, member, low), _sums(xp, member, high)
    )
    sums = fit(xp, clip(xp, wanted, -WIDEST_ACTION, WIDEST_ACTION), below, above, 1.0)
    return xp.where(gives, sums, below), xp.where(gives, sums, above)


def _fit_groups(
    xp: Any, member: Array, heights: Array, low: Array, high: Array, least: Array, most: Array
) -> tuple[Array, Array]:
    """Return the weights, and which of them move with the common price.

    No weight can be less than when its group has its least sum, or more than at its greatest. So
    those weights, as bounds, stand for the groups' limits.
    """
    lows, highs = (xp.where(member, bound[..., None, :], 0) for bound in (low, high))
    ends = fit(xp, heights[..., None, :], lows, highs, xp.stack([least, most])[..., None])
    below, above = xp.unstack(xp.sum(xp.where(member, ends, 0), axis=-2))
    weights = fit(xp, heights, below, at_least(xp, above, below), 1.0)
    return weights, (below < weights) & (weights < above)


def _sums(xp: Any, member: Array, values: Array) -> Array:
    return xp.sum(xp.where(member, values[..., None, :], 0), axis=-1)
