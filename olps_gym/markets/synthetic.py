"""Invented daily markets whose best possible policy is known, and bootstrapped real ones.

All but `bounce` set `Market.optimum`, so that a backtest reports its share of the possible edge.
With log-normal noise of volatility σ and expected returns μ, growth is b·μ − ½σ²‖b‖² to second
order, and the best weights under any floor or cap are the projection of μ/σ².
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import bars
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE


def alternating(periods: int = 100) -> Market:
    """Cover's volatile pair: (½, 2), (2, ½), … Holding what just halved doubles each period."""
    halves = np.arange(checks.whole("periods", periods, 1)) % 2
    relatives = np.array([[0.5, 2.0], [2.0, 0.5]])[halves]
    return _market("alternating", relatives, (relatives > 1).astype(np.float64))


def kelly(periods: int = 5000, *, win: float = 0.54, move: float = 0.1, seed: int = 0) -> Market:
    """A flat asset, and one that gains `move` with probability `win` or else loses it.

    The best policy keeps (2·win − 1)/move in the risky asset (Kelly 1956).
    """
    win, move = checks.number("win", win, 0, 1), checks.number("move", move, 1e-6, 0.99)
    wins = _random(seed).random(checks.whole("periods", periods, 1)) < win
    relatives = np.column_stack([np.ones(periods), np.where(wins, 1 + move, 1 - move)])
    stake = (2 * win - 1) / move
    return _market("kelly", relatives, np.tile([1 - stake, stake], (periods, 1)))


def noise(
    periods: int = 5000, assets: int = 5, *, volatility: float = 0.02, seed: int = 0
) -> Market:
    """Independent returns with no drift. Nothing can be learned: equal weights are optimal."""
    market = planted(periods, assets, strength=0, volatility=volatility, seed=seed)
    return replace(market, name="noise")


def planted(
    periods: int = 5000,
    assets: int = 5,
    *,
    strength: float = -0.2,
    lag: int = 1,
    volatility: float = 0.02,
    seed: int = 0,
) -> Market:
    """Noise plus `strength` times each asset's lead over the others `lag` periods before.

    A negative strength is reversal, and a positive one momentum.
    """
    strength, lag = checks.number("strength", strength, -0.99, 0.99), checks.whole("lag", lag, 1)
    moves = _shocks(_random(seed), periods, assets, volatility)
    expected = np.zeros_like(moves)
    for t in range(lag, periods):
        expected[t] = strength * (moves[t - lag] - moves[t - lag].mean())
        moves[t] += expected[t]
    name = "momentum" if strength > 0 else "reversal"
    return _market(name, np.exp(moves - volatility**2 / 2), expected / volatility**2)


def regimes(
    periods: int = 5000,
    assets: int = 5,
    *,
    stay: float = 0.95,
    drift: float = 0.01,
    volatility: float = 0.02,
    seed: int = 0,
) -> Market:
    """A hidden Markov chain picks one leading asset, which gains `drift` a period on the others.

    The leader stays with probability `stay`. The best policy infers it by Bayes' rule.
    """
    stay, drift = checks.number("stay", stay, 0, 1), checks.number("drift", drift, 0, 0.1)
    random = _random(seed)
    moves = _shocks(random, periods, assets, volatility)
    transition = np.where(np.eye(assets, dtype=bool), stay, (1 - stay) / (assets - 1))
    leader, belief = int(random.integers(assets)), np.full(assets, 1 / assets)
    beliefs = np.empty_like(moves)
    for t in range(periods):
        beliefs[t] = belief
        moves[t, leader] += drift
        posterior = belief * np.exp(drift * (moves[t] - moves[t].max()) / volatility**2)
        belief = posterior / posterior.sum() @ transition
        leader = random.choice(assets, p=transition[leader])
    relatives = np.exp(moves - drift / assets - volatility**2 / 2)
    return _market("regimes", relatives, drift * beliefs / volatility**2)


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
    strength, random = checks.number("strength", strength, -0.99, 0.99), _random(seed)
    ring = random.permutation(checks.whole("assets", assets, 2))
    leaders = np.roll(ring, 1)[ring.argsort()]
    moves = _shocks(random, periods, assets, volatility)
    expected = np.zeros_like(moves)
    for t in range(1, periods):
        expected[t] = strength * moves[t - 1, leaders]
        moves[t] += expected[t]
    return _market("lead-lag", np.exp(moves - volatility**2 / 2), expected / volatility**2)


def bounce(
    periods: int = 5000,
    assets: int = 5,
    *,
    spread: float = 0.02,
    volatility: float = 0.01,
    seed: int = 0,
) -> Market:
    """Bars of a random walk, whose closes fall at random on the bid or the ask (Roll 1984).

    Buying what closed low seems to pay. At the next open, which is at the middle, it does not.
    Each asset trades about ten million a period.
    """
    random, half = _random(seed), checks.number("spread", spread, 0, 0.2) / 2
    moves = _shocks(random, periods + 1, assets, volatility)
    middle = 100 * np.exp(np.cumsum(moves - volatility**2 / 2, axis=0))
    opening = np.vstack([middle[:1], middle[:-1]])
    close = middle * (1 + half * random.choice([-1, 1], middle.shape))
    reach = np.exp(np.abs(random.normal(0, volatility / 2, (2, *middle.shape))))
    quoted = {
        "open": opening,
        "high": np.maximum(opening, close) * reach[0],
        "low": np.minimum(opening, close) / reach[1],
        "close": close,
        "volume": random.lognormal(np.log(1e7), 0.3, middle.shape) / close,
    }
    market = Market.from_relatives(close[1:] / close[:-1], name="bounce")
    arrays: dict[str, Any] = bars.adjusted(quoted, market.values, market.status)[0]
    return replace(market, **arrays)


def bootstrap(
    market: Market, periods: int | None = None, *, block: float = 20, seed: int = 0
) -> Market:
    """Return a stationary-bootstrap copy: runs of whole rows, `block` long on average.

    Pass training rows only, or the copy carries test rows into training.
    """
    if (market.status != TRADABLE).any():
        raise InputError(f"{market.name} has gaps: slice it, or choose assets that always trade")
    periods = len(market) if periods is None else checks.whole("periods", periods, 1)
    random, steps = _random(seed), np.arange(periods)
    jumps = random.random(periods) < 1 / checks.number("block", block, 1)
    run_start = np.maximum.accumulate(np.where(jumps, steps, 0))
    rows = (random.integers(len(market), size=periods)[run_start] + steps - run_start) % len(market)
    return Market.from_relatives(
        pd.DataFrame(market.values[rows], columns=list(market.assets)),
        name=f"{market.name} bootstrap {seed}",
        periods_per_year=market.periods_per_year,
    )


_DEFAULTS: dict[str, Callable[[], Market]] = {
    "alternating": alternating,
    "kelly": kelly,
    "noise": noise,
    "reversal": planted,
    "momentum": partial(planted, strength=0.2),
    "regimes": regimes,
    "bounce": bounce,
    "lead-lag": lead_lag,
}
NAMES = tuple(_DEFAULTS)


def make(name: str) -> Market:
    """Return the market behind the source "synthetic:NAME"."""
    return _DEFAULTS[checks.known("synthetic market", name, NAMES)]()


def _random(seed: int) -> np.random.Generator:
    return np.random.default_rng(checks.whole("seed", seed))


def _shocks(random: np.random.Generator, periods: int, assets: int, volatility: float) -> Floats:
    shape = checks.whole("periods", periods, 1), checks.whole("assets", assets, 2)
    return random.normal(0, checks.number("volatility", volatility, 1e-6, 0.2), shape)


def _market(name: str, relatives: Floats, optimum: Floats) -> Market:
    return replace(Market.from_relatives(relatives, name=name), optimum=optimum)
