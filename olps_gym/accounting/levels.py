"""Searches for the level, or the price, at which bounded weights spend a budget."""

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.compiling import inner

ROUNDS = 100
BELOW, ABOVE, HEIGHT, LEVEL_ROWS = range(4)  # the first rows of the scratch of `add_nearest`
_NEAR = 8.0  # levels up to this lose no precision that matters
_FAR = 1e150  # differences beyond this cannot change the result, and might overflow


@inner
def clip(value: float, low: float, high: float) -> float:
    raised = value if value > low else low  # `max` compiles slowly, and also looks for NaN
    return raised if raised < high else high


@inner(forceinline=True)
def next_price(price: float, step: float, cheap: float, dear: float, reach: float) -> float:
    """Take Newton's step. If that leaves the bracket, halve it, or search as far as `reach`."""
    return price + step if cheap < price + step < dear else clip((cheap + dear) / 2, -reach, reach)


@inner(forceinline=False, fastmath={"reassoc"})  # sums in any order use vector instructions
def add_nearest(action: Floats, bounds: Floats, budget: float, out: Floats) -> float:
    """Add clip(action − level, below, above) to `out`, at the level that spends the budget.

    This is Bitran and Hax's method, which fixes a weight by closing its bounds on it. Returns how
    much is sold short.
    """
    below, above, heights = bounds[BELOW], bounds[ABOVE], bounds[HEIGHT]
    for i in range(len(action)):
        heights[i] = clip(action[i], -_FAR, _FAR)
    level, before, centred = 0.0, -1, False
    while True:
        free, total = 0, -budget
        for i in range(len(action)):
            free += below[i] < above[i]
            total += heights[i] if below[i] < above[i] else below[i]
        if free == before or free == 0:
            break
        level = total / free
        if abs(level) > _NEAR and not centred:  # measure huge actions from one that is still free
            origin, centred = 0.0, True
            for i in range(len(action)):
                origin = action[i] if below[i] < above[i] else origin
            for i in range(len(action)):
                heights[i] = clip(action[i] - origin, -_FAR, _FAR)
            continue
        before, centred, excess = free, False, -budget
        for i in range(len(action)):
            excess += clip(heights[i] - level, below[i], above[i])
        # If the sum is too large the level must rise, so what is under its bound now stays there.
        for i in range(len(action)):
            weight, low, high = heights[i] - level, below[i], above[i]
            above[i] = low if (excess > 0.0) & (weight < low) else high
            below[i] = high if (excess < 0.0) & (weight > high) else low
    sold = 0.0
    for i in range(len(action)):
        out[i] += clip(heights[i] - level, below[i], above[i])
    for i in range(len(action)):
        sold -= clip(out[i], -np.inf, 0.0)
    return sold
