"""The markets of finance-v1. A return is its mean plus normal noise, unless one says otherwise.

Each generator first draws what stays fixed in its market, such as who follows whom.
"""

import math

import numpy as np
from numpy.random import Generator, default_rng
from numpy.typing import ArrayLike

from olps_gym.arrays import Floats
from olps_gym.markets.market import Market

CHARACTERISTICS = [f"characteristic {k}" for k in range(1, 51)]
_VOLATILITY = 0.02  # of the assets that are independent
_WARM_UP = 500  # periods that are left out, so that a market begins in its stationary state
_MOST_NOISE = 10  # where Student's t is cut


def merton(seed: int, periods: int) -> Market:
    means = np.array([0.084, 0.065, 0.032]) / 252
    deviations = np.array([0.255, 0.209, 0.145]) / math.sqrt(252)
    correlations = np.array([[1, 0.81, 0.12], [0.81, 1, 0.08], [0.12, 0.08, 1]])
    covariance = correlations * np.outer(deviations, deviations)
    return _normal(default_rng(seed), np.tile(means, (periods, 1)), covariance)


def volatility(seed: int, periods: int) -> Market:
    """GARCH(1, 1)."""
    mean, usual, alpha, beta = 0.0003, 0.00015, 0.09, 0.9
    shocks = default_rng(seed).standard_normal(_WARM_UP + periods)
    path = [usual]
    for kept in (alpha * shocks[:-1] ** 2 + beta).tolist():
        path.append(usual * (1 - alpha - beta) + kept * path[-1])
    variances = np.array(path)[_WARM_UP:, None]
    relatives = 1 + mean + np.sqrt(variances) * shocks[_WARM_UP:, None]
    expected = np.full((periods, 1), 1 + mean)
    return Market.from_relatives(relatives, expected=expected, covariance=variances[:, None])


def timing(seed: int, periods: int) -> Market:
    random = default_rng(seed)
    signal = _autoregressive(random, (periods + 1, 1), 0.98)
    means = np.tile(0.0001 + 0.0006 * signal[:-1], 5)
    return _normal(random, means, 0.01**2 * (0.5 + 0.5 * np.eye(5)), {"signal": signal})


def rotation(seed: int, periods: int) -> Market:
    random = default_rng(seed)
    responses = random.normal(0, 0.0015, (2, 8))
    signals = _autoregressive(random, (periods + 1, 2), 0.95)
    fields = {"first signal": signals[:, 0], "second signal": signals[:, 1]}
    return _normal(random, signals[:-1] @ responses, _VOLATILITY**2 * np.eye(8), fields)


def followers(seed: int, periods: int) -> Market:
    random, assets = default_rng(seed), 10
    ring, lags, leaders = (
        random.permutation(assets),
        random.integers(2, 5, assets),
        np.arange(assets),
    )
    leaders[ring] = np.roll(ring, 1)
    returns = random.normal(0, _VOLATILITY, (_WARM_UP + periods, assets))
    means = np.zeros_like(returns)
    for t in range(lags.max(), len(returns)):
        means[t] = 0.15 * returns[t - lags, leaders]
        returns[t] += means[t]
    return _independent(returns, means)


def pairs(seed: int, periods: int) -> Market:
    random, assets = default_rng(seed), 8
    firsts, seconds = random.permutation(assets).reshape(2, -1)
    noise = random.normal(0, _VOLATILITY, (_WARM_UP + periods, assets))
    # Both assets close 5% of the spread between their summed returns.
    spreads = _recurring(noise[:, firsts] - noise[:, seconds], 1 - 2 * 0.05)
    means = np.zeros_like(noise)
    means[1:, firsts], means[1:, seconds] = -0.05 * spreads[:-1], 0.05 * spreads[:-1]
    return _independent(means + noise, means)


def hedged(seed: int, periods: int) -> Market:
    random, assets = default_rng(seed), 12
    loadings = random.normal(0, 0.03, (assets, 2))
    signal = _autoregressive(random, (periods + 1, assets), 0.9)
    covariance = loadings @ loadings.T + 0.01**2 * np.eye(assets)
    return _normal(random, 0.0003 * signal[:-1], covariance, {"signal": signal})


def characteristics(seed: int, periods: int) -> Market:
    """The nonlinear simulation of Gu, Kelly and Xiu (2020), in months."""
    random, assets, count = default_rng(seed), 200, len(CHARACTERISTICS)
    persistences, order = random.uniform(0.9, 1, (count, 1)), random.permutation(count)
    scores = _autoregressive(random, (periods + 1, count, assets), persistences)
    ranked = np.empty_like(scores)
    np.put_along_axis(ranked, scores.argsort(), np.linspace(-1, 1, assets + 2)[1:-1], axis=-1)
    signal = _autoregressive(random, (periods + 1, 1), 0.95)
    first, second, third = ranked[:-1, :3].swapaxes(0, 1)
    means = 0.02 * (2 * first**2 + 1.5 * first * second + 0.6 * np.sign(third * signal[:-1]))
    loadings = 0.05 * ranked[:-1, :3]
    shared = (random.standard_normal((periods, 1, 3)) @ loadings)[:, 0]
    own = 0.05 * random.standard_t(5, means.shape).clip(-_MOST_NOISE, _MOST_NOISE)
    specific = 0.05**2 * _variance_of_cut_t()
    fields = dict(zip(CHARACTERISTICS, ranked.swapaxes(0, 1)[order], strict=True))
    return Market.from_relatives(
        np.maximum(1 + means + shared + own, 0.01),
        periods_per_year=12,
        expected=1 + means,
        covariance={"specific": specific, "loadings": loadings.swapaxes(1, 2)},
        fields={**fields, "signal": signal},
    )


def _variance_of_cut_t() -> float:
    """Return that of Student's t with 5 degrees of freedom, once clipped."""
    points, step = np.linspace(-_MOST_NOISE, _MOST_NOISE, 2001, retstep=True)
    chances = 8 / (3 * math.pi * math.sqrt(5)) * (1 + points**2 / 5) ** -3 * step
    return float(_MOST_NOISE**2 - chances @ (_MOST_NOISE**2 - points**2))


def _autoregressive(random: Generator, shape: tuple[int, ...], persistence: ArrayLike) -> Floats:
    """Return normal AR(1) series of variance 1, along the first axis."""
    shocks = random.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - np.square(persistence))
    return _recurring(shocks, persistence)


def _recurring(shocks: Floats, persistence: ArrayLike) -> Floats:
    for t in range(1, len(shocks)):
        shocks[t] += persistence * shocks[t - 1]
    return shocks


def _normal(
    random: Generator, means: Floats, covariance: Floats, fields: dict[str, Floats] | None = None
) -> Market:
    noise = random.standard_normal(means.shape) @ np.linalg.cholesky(covariance).T
    return Market.from_relatives(
        1 + means + noise, expected=1 + means, covariance=covariance, fields=fields
    )


def _independent(returns: Floats, means: Floats) -> Market:
    covariance = _VOLATILITY**2 * np.eye(returns.shape[1])
    return Market.from_relatives(
        1 + returns[_WARM_UP:], expected=1 + means[_WARM_UP:], covariance=covariance
    )
