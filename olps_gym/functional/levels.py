"""The levels at which bounded weights spend a budget, found without a branch."""

from typing import Any

from olps_gym.functional.arithmetic import (
    FEW,
    Array,
    at_least,
    at_most,
    clip,
    over,
    sums_from_the_top,
    total,
)


def giving_way(
    xp: Any, least: Array, most: Array, lowest: Array, highest: Array
) -> tuple[Array, Array, Array, Array]:
    """Say where the limits cannot sum to 1, and return what `fit` needs to loosen them evenly.

    Elsewhere, its bounds are the limits, as far as those can be reached.
    """
    low, high = clip(xp, least, lowest, highest), clip(xp, most, lowest, highest)
    too_much, too_little = total(xp, low) > 1, total(xp, high) < 1
    wanted = xp.where(too_much, at_least(xp, least, lowest), at_most(xp, most, highest))
    below = xp.where(too_much, lowest, xp.where(too_little, high, low))
    above = xp.where(too_much, low, xp.where(too_little, highest, high))
    return too_much | too_little, wanted, below, above


def fit(xp: Any, action: Array, low: Array, high: Array, budget: Array | float) -> Array:
    """Return clip(action − level, low, high) at the level that spends the budget."""
    # Measure from an action near that level, so that huge ones keep their precision.
    spare, widths = budget - total(xp, low), high - low
    keys, room = sums_from_the_top(xp, action, widths)
    pivot = _greatest(xp, keys, room >= spare, xp.min(action, axis=-1, keepdims=True))
    # The level is within one bound of it. Any wider a clip would cost float32 its precision.
    far = 2 * xp.max(xp.maximum(high, -low), axis=-1, keepdims=True)
    heights = clip(xp, action - pivot, -2 * far, 2 * far)

    # As the level falls, the sum rises in straight pieces. Find the piece that meets the budget.
    knots, spent = _spent_at_knots(xp, heights - low, widths)
    below = _greatest(xp, knots, spent > spare, -4 * far)
    level = (below - _greatest(xp, -knots, knots > below, -4 * far)) / 2
    at_cap, at_floor = heights - level >= high, heights - level <= low
    free = xp.astype(~(at_cap | at_floor), action.dtype)
    loose = xp.where(at_cap, high, xp.where(at_floor, low, heights))
    return loose - free * over(xp, total(xp, loose) - budget, total(xp, free))


def _spent_at_knots(xp: Any, rises: Array, widths: Array) -> tuple[Array, Array]:
    """Return the levels at which Σ clip(rise − level, 0, width) bends, and that sum at each."""
    knots = xp.concat([rises, rises - widths], axis=-1)
    if rises.shape[-1] <= FEW:
        parts = clip(xp, rises[..., None] - knots[..., None, :], 0, widths[..., None])
        return knots, xp.sum(parts, axis=-2)
    slopes = xp.concat([xp.ones_like(rises), -xp.ones_like(rises)], axis=-1)
    knots, steepness = sums_from_the_top(xp, knots, slopes)
    # Add up the pieces. None is negative, so nothing cancels.
    pieces = steepness[..., :-1] * (knots[..., :-1] - knots[..., 1:])
    return knots, xp.cumulative_sum(pieces, axis=-1, include_initial=True)


def _greatest(xp: Any, values: Array, among: Array, otherwise: Array) -> Array:
    """Return the greatest of some values; `otherwise`, which is no greater, if there are none."""
    return xp.max(xp.where(among, values, otherwise), axis=-1, keepdims=True)
