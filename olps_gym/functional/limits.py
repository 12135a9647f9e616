"""The projection of `olps_gym.accounting.limits`, with a gradient."""

from typing import Any

from olps_gym.functional.arithmetic import (
    FEW,
    at_least,
    at_most,
    clip,
    over,
    sums_from_the_top,
    total,
)
from olps_gym.functional.tables import Array, Rules, Terms
from olps_gym.markets.status import ABSENT, FROZEN, TRADABLE


def project(
    rules: Rules,
    terms: Terms,
    action: Array,
    holdings: Array,
    status: Array | None,
    reach: Array | None = None,
) -> Array:
    """Return the allowed weights nearest to each action. No weight moves by more than `reach`.

    Frozen holdings and the reach come first. The other limits give way to them, evenly.
    """
    xp, short = rules.xp, rules.layout.short
    if status is None and reach is None and not rules.has_caps:
        if short:
            return _long_and_short(xp, action, terms.short)
        return terms.least + _on_simplex(xp, action, terms.least, 1 - total(xp, terms.least))

    lowest, highest = reachable(rules, terms, holdings, status, reach)
    low, high = clip(xp, terms.least, lowest, highest), clip(xp, terms.most, lowest, highest)
    wanted, below, above, heeds = action, low, high, None
    if status is not None or reach is not None:
        too_much, too_little = total(xp, low) > 1, total(xp, high) < 1
        heeds = ~(too_much | too_little)
        wanted = xp.where(heeds, action, 0)
        below = xp.where(too_much, lowest, xp.where(too_little, high, low))
        above = xp.where(too_much, low, xp.where(too_little, highest, high))

    if short:
        # If one budget sells too much short, the longs and the shorts each have their own.
        sold, one = must_sell(xp, low, high, terms.short), xp.ones_like(low[..., :1])
        weights, longs, shorts = xp.unstack(
            _fit(
                xp,
                xp.stack([wanted, action, action]),
                xp.stack([below, at_least(xp, low, 0), at_most(xp, low, 0)]),
                xp.stack([above, at_least(xp, high, 0), at_most(xp, high, 0)]),
                xp.stack([one, 1 + sold, -sold]),
            )
        )
        binds = -total(xp, at_most(xp, weights, 0)) > terms.short
        weights = xp.where(binds if heeds is None else binds & heeds, longs + shorts, weights)
    else:
        weights = _fit(xp, wanted, below, above, 1.0)
    if heeds is None:
        return weights
    hopeless = (total(xp, lowest) > 1) | (total(xp, highest) < 1)
    return xp.where(hopeless, hold(xp, holdings, status), weights)


def reachable(
    rules: Rules, terms: Terms, holdings: Array, status: Array | None, reach: Array | None
) -> tuple[Array, Array]:
    """Return the least and the greatest weights that one trade can lead to."""
    xp = rules.xp
    # No weight moves this far, so it stands in for an infinite reach, which has no gradient.
    far = 2 + terms.short + 3 * total(xp, xp.abs(holdings))
    reach = far if reach is None else at_most(xp, reach, far)
    lowest = holdings - reach if rules.layout.short else at_least(xp, holdings - reach, 0)
    if status is None:
        return lowest, holdings + reach
    tradable, stuck = status == TRADABLE, xp.where(status == FROZEN, holdings, 0)
    return xp.where(tradable, lowest, stuck), xp.where(tradable, holdings + reach, stuck)


def must_sell(xp: Any, low: Array, high: Array, short: Array) -> Array:
    """Return the limit on shorts, or more where the bounds leave no choice."""
    forced = xp.maximum(-total(xp, at_most(xp, high, 0)), total(xp, at_least(xp, low, 0)) - 1)
    return at_least(xp, forced, short)


def hold(xp: Any, holdings: Array, status: Array | None) -> Array:
    """Return the weights after no trade. Only an asset that is gone is sold, for the tradable."""
    if status is None:
        return holdings
    tradable = status == TRADABLE
    freed = xp.where((status == ABSENT) & xp.any(tradable, axis=-1, keepdims=True), holdings, 0)
    invested = xp.where(tradable, at_least(xp, holdings, 0), 0)
    shares = xp.where(total(xp, invested) > 0, invested, xp.astype(tradable, holdings.dtype))
    return holdings - freed + total(xp, freed) * over(xp, shares, total(xp, shares))


def _long_and_short(xp: Any, action: Array, short: Array) -> Array:
    """Return the nearest weights where only the sum of the shorts has a limit."""
    heights = at_least(xp, action - xp.max(action, axis=-1, keepdims=True), -2 - 2 * short)
    shifted = heights + (1 - total(xp, heights)) / action.shape[-1]
    apart = _on_simplex(xp, action, 0, 1 + short) - _on_simplex(xp, -action, 0, short)
    return xp.where(-total(xp, at_most(xp, shifted, 0)) > short, apart, shifted)


def _on_simplex(xp: Any, action: Array, floors: Array | float, budget: Array) -> Array:
    """Return how far each weight lies above its floor, where these share a budget."""
    heights = at_least(xp, action - xp.max(action, axis=-1, keepdims=True), -2 - budget) - floors
    _, sums, counts = sums_from_the_top(xp, heights, heights, xp.ones_like(heights))
    return at_least(xp, heights - xp.max((sums - budget) / counts, axis=-1, keepdims=True), 0)


def _fit(xp: Any, action: Array, low: Array, high: Array, budget: Array | float) -> Array:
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
