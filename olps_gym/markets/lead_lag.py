"""An invented market whose signal lies between the assets, and not in any one of them."""

from dataclasses import replace

import numpy as np

from olps_gym import checks
from olps_gym.markets.market import Market


def lead_lag(
    periods: int = 5000,
    assets: int = 10,
    *,
    strength: float = 0.7,
    volatility: float = 0.01,
    seed: int = 0,
) -> Market:
    """Each asset repeats `strength` of the last move of another, its leader, plus noise.

    Leaders and followers form one ring in a random order, so an asset's own past says almost
    nothing. The best policy knows the ring, and is the projection of μ/σ², as on `planted`.
    """
    strength = checks.number("strength", strength, -0.99, 0.99)
    volatility = checks.number("volatility", volatility, 1e-6, 0.2)
    shape = checks.whole("periods", periods, 1), checks.whole("assets", assets, 2)
    random = np.random.default_rng(checks.whole("seed", seed))
    ring, leaders = random.permutation(assets), np.empty(assets, np.int64)
    leaders[ring] = np.roll(ring, 1)
    moves, expected = random.normal(0, volatility, shape), np.zeros(shape)
    for t in range(1, periods):
        expected[t] = strength * moves[t - 1, leaders]
        moves[t] += expected[t]
    market = Market.from_relatives(np.exp(moves - volatility**2 / 2), name="lead-lag")
    return replace(market, optimum=expected / volatility**2)
