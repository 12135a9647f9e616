"""Six held-out tasks, which show how a learner does on markets that it was not designed for.

    olps-gym suite unseen_markets:SUITE --agents mine:train --out runs/unseen  # from scripts/

Whoever designs or tunes a learner should read no further, since that would spoil the test.

All the markets are daily, and trades are free. Each mean and covariance follows from what the
observation shows, and from constants that training can reveal. So an agent can score near 1.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from olps_gym import Market
from olps_gym.suite import Suite, Task

Array = NDArray[np.float64]

WINDOW = 20


def persistent(random: np.random.Generator, rows: int, columns: int, persistence: float) -> Array:
    """Return independent, stationary AR(1) series of variance 1."""
    series = random.standard_normal((rows, columns))
    for t in range(1, rows):
        series[t] = persistence * series[t - 1] + np.sqrt(1 - persistence**2) * series[t]
    return series


def constant_mix(assets: int, weight: float) -> Callable[[Any], Array]:
    """Return a policy that holds this weight of each asset, and the rest in cash."""
    mix = np.append(np.full(assets, weight), 1 - assets * weight)
    return lambda observations: np.tile(mix, (len(observations), 1))


def seasons(seed: int, periods: int) -> Market:
    """Each of 8 assets has its own good and bad weekdays, which cancel over a week."""
    random = np.random.default_rng(seed)
    profile = random.normal(0, 0.0015, (5, 8))
    weekday = (random.integers(5) + np.arange(periods + 1)) % 5
    means = 1 + (profile - profile.mean(axis=0))[weekday[:-1]]
    return Market.from_relatives(
        means + random.normal(0, 0.015, means.shape),
        expected=means,
        covariance=0.015**2 * np.eye(8),
        fields={"weekday": weekday[:, None] / 2 - 1},
    )


def announcements(seed: int, periods: int) -> Market:
    """Each of 60 firms reports quarterly, and then drifts for 15 days in the direction of its jump.

    The field `age` is the share of a quarter since the last report. The jump is not shown, and
    must be found among the past returns.
    """
    random = np.random.default_rng(seed)
    age = (random.integers(63, size=60) + np.arange(periods + 1)[:, None]) % 63
    deviations = np.where(age[1:] == 0, 0.05, 0.015)
    noise = deviations * random.standard_normal((periods, 60))
    noise += random.normal(0, 0.01, (periods, 1))
    report = np.arange(periods)[:, None] - age[:-1] - 1  # the period of the last report
    jumps = np.take_along_axis(noise, np.maximum(report, 0), axis=0)
    means = 1 + np.where((report >= 0) & (age[:-1] < 15), 0.02 * jumps, 0)
    return Market.from_relatives(
        means + noise,
        expected=means,
        covariance={"specific": deviations**2, "loadings": np.full((60, 1), 0.01)},
        fields={"age": age / 63},
    )


def volume(seed: int, periods: int) -> Market:
    """A move on heavy trading goes on in some of 12 assets, and is undone in the others.

    On light trading it is the other way round, so that neither a return nor the field `activity`
    predicts anything alone.
    """
    random = np.random.default_rng(seed)
    response = random.choice([-0.12, 0.12], 12)
    activity = persistent(random, periods + 1, 12, 0.5)
    returns = random.normal(0, 0.02, (periods, 12))
    means = np.zeros((periods, 12))
    for t in range(1, periods):
        means[t] = response * activity[t] * returns[t - 1]
        returns[t] += means[t]
    return Market.from_relatives(
        1 + returns,
        expected=1 + means,
        covariance=0.02**2 * np.eye(12),
        fields={"activity": activity},
    )


def breakouts(seed: int, periods: int) -> Market:
    """Each of 5 assets rises after a close above its last 20, and falls after one below them."""
    random = np.random.default_rng(seed)
    noise = random.normal(0, 0.015, (periods, 5))
    means = np.ones((periods, 5))
    logs = np.zeros((periods + 1, 5))  # of the prices
    for t in range(periods):
        if t >= WINDOW:
            earlier = logs[t - WINDOW : t]
            means[t] += 0.002 * (logs[t] > earlier.max(axis=0))
            means[t] -= 0.002 * (logs[t] < earlier.min(axis=0))
        logs[t + 1] = logs[t] + np.log(means[t] + noise[t])
    return Market.from_relatives(means + noise, expected=means, covariance=0.015**2 * np.eye(5))


def correlation(seed: int, periods: int) -> Market:
    """Two of 3 assets hedge each other when inflation is low, and move together when it is high.

    No mean or volatility ever changes.
    """
    random = np.random.default_rng(seed)
    inflation = persistent(random, periods + 1, 1, 0.97)
    matrices = np.tile(np.eye(3), (periods, 1, 1))
    matrices[:, 0, 1] = matrices[:, 1, 0] = 0.8 * np.tanh(1.5 * inflation[:-1, 0])
    shocks = np.linalg.cholesky(matrices) @ random.standard_normal((periods, 3, 1))
    means = np.full((periods, 3), 1.0004)
    return Market.from_relatives(
        means + 0.02 * shocks[:, :, 0],
        expected=means,
        covariance=0.02**2 * matrices,
        fields={"inflation": inflation},
    )


def betas(seed: int, periods: int) -> Market:
    """All 30 assets have one mean, whatever their market betas, which wander and are shown."""
    random = np.random.default_rng(seed)
    beta = 1 + 0.5 * persistent(random, periods + 1, 30, 0.99)
    loadings = 0.015 * beta[:-1]
    noise = loadings * random.standard_normal((periods, 1)) + random.normal(0, 0.02, (periods, 30))
    means = np.full((periods, 30), 1.0003)
    return Market.from_relatives(
        means + noise,
        expected=means,
        covariance={"specific": np.full((periods, 30), 0.02**2), "loadings": loadings[:, :, None]},
        fields={"beta": beta},
    )


def task(generator: Callable[[int, int], Market], asks_for: str, **options: Any) -> Task:
    """Return a task without a floor or costs, named and described as its generator is."""
    about = (generator.__doc__ or "").partition("\n")[0]
    usual = {"episode_length": 500, "test_episodes": 40, "window": WINDOW, "floor": 0, "cost": 0}
    options = usual | options
    return Task(generator.__name__, generator, asks_for=asks_for, about=about, **options)


SHORTS = {"cash": 0, "borrow": 0}
SUITE = Suite(
    "unseen-v1",
    [
        task(seasons, "Keeping a calendar", history=10_000, market_features=["weekday"]),
        task(announcements, "Following an event", history=5000, exposure=0, short=1, **SHORTS),
        task(volume, "Reading a return by its volume", history=8000),
        task(breakouts, "Reading the path of a price", history=10_000, cash=0),
        # The last two have the best constant mix as their baseline, so leverage alone scores 0.
        task(
            correlation,
            "Timing a correlation",
            market_features=["inflation"],
            baseline=constant_mix(3, 1.0),
            test_episodes=300,
            short=15,
            **SHORTS,
        ),
        task(
            betas,
            "Betting against beta",
            baseline=constant_mix(30, 0.0416),
            test_episodes=100,
            short=10,
            **SHORTS,
        ),
    ],
)
