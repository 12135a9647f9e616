"""What `direct` of format 4 remembers of the returns that it has seen, beyond its window.

An asset's relative return is its return less the mean of all. The memory keeps moving averages of
those, their autocorrelations (pooled over all assets), and the lead-lag correlation of each pair of
assets at a lag of one period. Each of the two sets of correlations gives two forecasts: one under a
dense prior, where many correlations are small, and one under a sparse prior, where a few are large.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Flags, Singles
from olps_gym.compiling import inner, kernel
from olps_gym.vectors import clip

SPANS = 4.0, 16.0, 64.0, 256.0  # of the moving averages, in periods
LONGEST = 1024  # the span of the correlations
WARM_UP = 2 * LONGEST  # the closes of history that fill a memory
# These are the positions of the features that the memory gives each asset, after its moving
# averages. DEVIATION is the standard deviation of its relative return, and N_FEATURES is the count.
LAGS_DENSE, LAGS_SPARSE, PEERS_DENSE, PEERS_SPARSE, VOLATILITY, DEVIATION, N_FEATURES = range(4, 11)
# These are the rows of `Memory.by_asset` after the moving averages: the decaying sums of squared
# relative returns, of squared returns and of periods. _BY_ASSET is the number of rows.
_RELATIVE_SQ, _RETURN_SQ, _COUNT, _BY_ASSET = range(4, 8)

# With more assets than _MOST_PEERS, there are too many pairs to tell the real ones from chance.
_MOST_LAGS, _MOST_PEERS = 20, 128
_SMALL, _LARGE = 0.04, 0.15  # the scale of a correlation under the dense and the sparse prior
# An asset's variance is shrunk towards that of all assets, which counts as _POOLED periods.
_VARIANCE_SPAN, _POOLED = 64, 16
_SPARSE_EVERY = 8  # periods between two updates of the pairs' sparse estimates


class Memory(NamedTuple):
    """The state of the memory. The first axis of each array is the episode."""

    by_asset: Singles
    earlier: Singles  # (episodes, lags, assets): standardised relative returns, the latest first
    by_lag: Singles  # (episodes, 2, lags): each lag's sum of products, and its count
    pairs: Singles  # (episodes, 2, assets, assets): each pair's sum, and its sparse estimate
    periods: Singles  # (episodes, 2): the count in those sums, and periods since the last update

    @classmethod
    def blank(cls, episodes: int, assets: int, window: int) -> Memory:
        lags = min(max(window, 1), _MOST_LAGS)
        shapes = (_BY_ASSET, assets), (lags, assets), (2, lags), (2, assets, assets), (2,)
        return cls(*(np.zeros((episodes, *shape), np.float32) for shape in shapes))

    def see(self, returns: Singles, tradable: Flags) -> Singles:
        """Read the last returns at (episodes, closes, assets), and return the features at each."""
        features = np.zeros((*returns.shape[:2], N_FEATURES, returns.shape[2]), np.float32)
        latest = np.empty(returns.shape[2], np.float32)
        given = np.ascontiguousarray(returns, np.float32), np.ascontiguousarray(tradable)
        _see.run(self, *given, features, latest)
        return features.swapaxes(-1, -2)


@kernel
def _see(
    memory: Memory, returns: Singles, tradable: Flags, features: Singles, latest: Singles
) -> None:
    for k in range(len(returns)):
        for t in range(returns.shape[1]):
            out, earlier = features[k, t], memory.earlier[k]
            degrees = _average(memory.by_asset[k], returns[k, t], tradable[k, t], out, latest)
            if degrees > 0:
                memory.periods[k, 0] += 1 - memory.periods[k, 0] / LONGEST
                memory.periods[k, 1] = (memory.periods[k, 1] + 1) % _SPARSE_EVERY
                if 1 < degrees < _MOST_PEERS:
                    _peers(memory.pairs[k], memory.periods[k], earlier[0], latest, degrees, out)
                _lags(memory.by_lag[k], earlier, latest, degrees, out)


@inner
def _average(
    state: Singles, returns: Singles, tradable: Flags, out: Singles, latest: Singles
) -> int:
    """Update the averages, standardise the relative returns, and return the degrees of freedom."""
    assets, count, total, size = len(returns), 0, 0.0, 0.0
    for i in range(assets):
        count += tradable[i]
        total += returns[i] * tradable[i]
        size += abs(returns[i]) * tradable[i]
    has_data = count > 1 and size > 0  # before the data begins, the window shows zeros
    squares = periods = 0.0
    for i in range(assets):
        latest[i] = relative = returns[i] - total / count if has_data and tradable[i] else 0.0
        if has_data and tradable[i]:
            for j in range(len(SPANS)):
                state[j, i] += (relative - state[j, i]) / SPANS[j]
            state[_RELATIVE_SQ, i] += relative * relative - state[_RELATIVE_SQ, i] / _VARIANCE_SPAN
            state[_RETURN_SQ, i] += returns[i] * returns[i] - state[_RETURN_SQ, i] / _VARIANCE_SPAN
            state[_COUNT, i] += 1 - state[_COUNT, i] / _VARIANCE_SPAN
        squares += state[_RELATIVE_SQ, i] * tradable[i]
        periods += state[_COUNT, i] * tradable[i]
    for i in range(assets if squares > 0 else 0):
        pooled = squares / periods
        deviation = np.sqrt(
            (state[_RELATIVE_SQ, i] + _POOLED * pooled) / (state[_COUNT, i] + _POOLED)
        )
        own = (state[_RETURN_SQ, i] + pooled) / (state[_COUNT, i] + 1)
        out[DEVIATION, i], out[VOLATILITY, i] = deviation, np.sqrt(own / (own + pooled))
        latest[i] = clip(latest[i] / deviation, -4.0, 4.0)
        for j in range(len(SPANS)):
            out[j, i] = state[j, i]
    return count - 1 if has_data and squares > 0 else 0


@inner(fastmath={"reassoc"})
def _lags(sums: Singles, earlier: Singles, latest: Singles, degrees: int, out: Singles) -> None:
    lags, assets = earlier.shape
    for lag in range(lags - 1, -1, -1):
        products, known = np.float32(0), False
        for i in range(assets):
            products += latest[i] * earlier[lag, i]
            known |= earlier[lag, i] != 0
        for i in range(assets):
            earlier[lag, i] = earlier[lag - 1, i] if lag else latest[i]
        sums[0, lag] += products * degrees / (degrees + 1) - sums[0, lag] / LONGEST
        sums[1, lag] += known * degrees - sums[1, lag] / LONGEST
        dense = sums[0, lag] / (sums[1, lag] + _SMALL**-2)
        sparse = _sparse_estimate(sums[0, lag], sums[1, lag], lags)
        for i in range(assets):
            out[LAGS_DENSE, i] += dense * earlier[lag, i] * out[DEVIATION, i]
            out[LAGS_SPARSE, i] += sparse * earlier[lag, i] * out[DEVIATION, i]


@inner(fastmath={"reassoc"})
def _peers(
    pairs: Singles, periods: Singles, before: Singles, latest: Singles, degrees: int, out: Singles
) -> None:
    assets, decay = pairs.shape[1], np.float32(1 - 1 / LONGEST)
    for i in range(assets):
        if latest[i] == 0:  # it cannot be traded
            continue
        sums, large, dense, sparse = pairs[0, i], pairs[1, i], np.float32(0), np.float32(0)
        for j in range(assets):
            sums[j] = decay * sums[j] + latest[i] * before[j]
        for j in range(assets if periods[1] == 0 else 0):
            large[j] = _sparse_estimate(sums[j], periods[0], degrees + 1)
        for j in range(assets):
            dense += sums[j] * latest[j]
            sparse += large[j] * latest[j]
        out[PEERS_DENSE, i] = out[DEVIATION, i] * dense / (periods[0] + _SMALL**-2)
        out[PEERS_SPARSE, i] = out[DEVIATION, i] * sparse


@inner
def _sparse_estimate(products: float, count: float, candidates: int) -> float:
    """Return a correlation's posterior mean under a spike-and-slab prior.

    The prior expects about one of the `candidates` to differ from zero.
    """
    mean = products / (count + _LARGE**-2)
    odds_of_zero = candidates * np.sqrt(1 + count * _LARGE**2) * np.exp(-mean * products / 2)
    return float(mean / (1 + odds_of_zero))
