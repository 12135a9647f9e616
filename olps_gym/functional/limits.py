"""The projection of `olps_gym.accounting.limits`, with a gradient."""

from typing import Any

from olps_gym.functional.arithmetic import at_least, at_most, clip, over, sums_from_the_top, total
from olps_gym.functional.groups import project_in_groups
from olps_gym.functional.levels import fit, giving_way
from olps_gym.functional.tables import Array, Rules, Terms
from olps_gym.markets.status import OUTSIDE, TRADABLE, is_frozen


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
    is_unbounded = status is None and reach is None and not rules.has_caps
    if is_unbounded and not short:
        return terms.least + _on_simplex(xp, action, terms.least, 1 - total(xp, terms.least))
    if rules.nearest is not None:
        weights = rules.nearest(terms, action, holdings, status, reach)
        if weights is not None:
            return weights
    if is_unbounded:
        return _long_and_short(xp, action, terms.short)

    lowest, highest = reachable(rules, terms, holdings, status, reach)
    low, high = clip(xp, terms.least, lowest, highest), clip(xp, terms.most, lowest, highest)
    wanted, below, above, heeds = action, low, high, None
    if status is not None or reach is not None:
        gives, limits, below, above = giving_way(xp, terms.least, terms.most, lowest, highest)
        wanted, heeds = xp.where(gives, limits, action), ~gives

    if rules.groups:
        weights = project_in_groups(rules, terms, action, low, high)
        if heeds is not None:
            weights = xp.where(heeds, weights, fit(xp, wanted, below, above, 1.0))
    elif short:
        # If one budget sells too much short, the longs and the shorts each have their own.
        sold, one = must_sell(xp, low, high, terms.short), xp.ones_like(low[..., :1])
        weights, longs, shorts = xp.unstack(
            fit(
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
        weights = fit(xp, wanted, below, above, 1.0)
    if heeds is None:
        return weights
    hopeless = (total(xp, lowest) > 1) | (total(xp, highest) < 1)
    return xp.where(hopeless, hold(xp, holdings, status, reach), weights)


def reachable(
    rules: Rules, terms: Terms, holdings: Array, status: Array | None, reach: Array | None
) -> tuple[Array, Array]:
    """Return the least and the greatest weights that one trade can lead to."""
    xp = rules.xp
    # No weight moves this far, so it stands in for an infinite reach, which has no gradient.
    far = 2 + terms.short + 3 * total(xp, xp.abs(holdings))
    most = far if reach is None else at_most(xp, reach, far)
    lowest = holdings - most if rules.layout.short else at_least(xp, holdings - most, 0)
    if status is None:
        return lowest, holdings + most
    tradable, stuck = status == TRADABLE, _kept(xp, holdings, status, reach)
    return xp.where(tradable, lowest, stuck), xp.where(tradable, holdings + most, stuck)


def _kept(xp: Any, holdings: Array, status: Array, reach: Array | None) -> Array:
    """Return what is left of each holding that is not tradable."""
    kept = xp.where(is_frozen(status), holdings, 0)
    if reach is None:
        return kept
    return xp.where(status == OUTSIDE, holdings - clip(xp, holdings, -reach, reach), kept)


def must_sell(xp: Any, low: Array, high: Array, short: Array) -> Array:
    """Return the limit on shorts, or more where the bounds leave no choice."""
    forced = xp.maximum(-total(xp, at_most(xp, high, 0)), total(xp, at_least(xp, low, 0)) - 1)
    return at_least(xp, forced, short)


def hold(xp: Any, holdings: Array, status: Array | None, reach: Array | None) -> Array:
    """Return the weights after no trade. Only an asset that is gone is sold, for the tradable."""
    if status is None:
        return holdings
    tradable = status == TRADABLE
    sells = ~tradable & xp.any(tradable, axis=-1, keepdims=True)
    freed = xp.where(sells, holdings - _kept(xp, holdings, status, reach), 0)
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
