"""What `direct` knows of each asset at a close: its window, its features and running statistics."""

from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from olps_gym.arrays import Flags, Floats, Singles
from olps_gym.compiling import kernel
from olps_gym.envs.observations import Layout
from olps_gym.envs.windows import SCALE
from olps_gym.portfolio.risk import Covariance

SPANS = np.array([4, 16, 64, 256, 1024], np.float32)  # of the moving averages, in periods
_DECAYS = (1 - 1 / SPANS).astype(np.float32)
WARM_UP = 2 * int(SPANS[-1])  # the closes of history that fill them
_AVERAGES, _VOLATILITY_SPAN = len(SPANS) - 1, 2  # returns have no average over the longest span
_MOST_DEVIATIONS = 5  # a return is cut here, so that a bad price or a crash cannot dominate a fit
_CORRELATION = 0.1  # the prior size of an effect that is learned while trading


class Inputs(NamedTuple):
    """The inputs at some closes. Each array begins with the axes (closes, episodes, assets).

    Attributes:
        values: What the forecasts read, in the order of `Columns`.
        variances: The mean square of each asset's returns over each of the `SPANS`.
        features: The observation's own features, with large values compressed.
    """

    values: Singles
    variances: Singles
    features: Singles


class Columns(NamedTuple):
    """Where each kind of input lies. Without a window there are only the features.

    Attributes:
        lags, bars: The window's returns with the latest first, and its other channels.
        averages: Moving averages of the return.
        volatility, adaptive: The latter are the two forecasts of `Memory`.
        common: The part of the latest return, and of each average, that the factors explain.
    """

    lags: range
    bars: range
    features: range
    averages: range
    volatility: range
    adaptive: range
    common: range

    @classmethod
    def of(cls, layout: Layout, features: int) -> "Columns":
        running = [each * bool(layout.window) for each in (_AVERAGES, 1, 2, 1 + _AVERAGES)]
        sizes = layout.window, layout.window * (layout.channels - 1), features, *running
        return cls(*starmap(range, pairwise(accumulate(sizes, initial=0))))

    @property
    def width(self) -> int:
        return self.common.stop

    def by_priority(self, lags: int | None = None) -> list[int]:
        """Return the plain inputs, in the order of a model that cannot read them all."""
        return [
            *self.lags[:1],
            *self.features,
            *self.averages,
            *self.volatility,
            *self.lags[1:lags],
        ]

    def write_common(self, values: Singles, covariance: Covariance, tradable: Flags) -> None:
        """Fill in the `common` columns. They set an asset's peers apart from the asset itself."""
        if self.common:
            recent, (own, loadings) = values[..., [0, *self.averages]], covariance
            weighted = (loadings * (tradable / own)[..., None]).swapaxes(-1, -2)
            inner = weighted @ loadings + np.eye(loadings.shape[-1])
            values[..., self.common.start :] = loadings @ np.linalg.solve(inner, weighted @ recent)


def mean_over_assets(values: Singles, counted: Singles) -> Singles:
    """Average (..., assets, columns) values over the assets for which `counted` is 1."""
    counts = counted.sum(-2, keepdims=True).clip(min=1)
    return np.asarray(counted.swapaxes(-1, -2) @ values / counts)


class Memory:
    """Turns the observations of some episodes into inputs, a stretch of closes at a time.

    Args:
        variances: (episodes, assets): the variance of each return before any is seen.
        periods: For how many periods' evidence those count.
    """

    def __init__(self, delay: int, variances: Floats, periods: Floats) -> None:
        self._delay, self._prior = delay, variances.astype(np.float32)[..., None]
        self._prior_counts = np.minimum(periods[..., None], SPANS).astype(np.float32)
        self._sums, self._age = dict[str, Singles](), np.zeros(len(variances), np.float32)
        self._earlier: Singles | None = None

    def see(self, past: Singles, extras: Singles, tradable: Flags) -> Inputs:
        """Take the parts of a `Panel` at (closes, episodes). The `common` inputs are left at 0."""
        features, shape = np.arcsinh(extras), tradable.shape
        if not past.shape[-2]:
            return Inputs(features, np.broadcast_to(self._prior, (*shape, len(SPANS))), features)
        latest = past[..., -1, :1] / np.float32(SCALE)
        # Before the data begins, the window shows zeros.
        known = (tradable[..., None] & latest.any(axis=-2, keepdims=True)).astype(np.float32)
        has_begun = np.logical_or.accumulate(known.any(axis=(2, 3))) | (self._age > 0)
        ages = self._age + has_begun.cumsum(axis=0, dtype=np.float32)
        self._age, left = ages[-1], self._prior_counts * _DECAYS ** ages[..., None, None]
        squares = self._summed("squares", known * latest**2, _DECAYS) + left * self._prior
        counts = self._summed("counts", known, _DECAYS) + left
        longest = (squares[..., -1:] + self._prior) / (counts[..., -1:] + 1)
        variances = (squares + longest) / (counts + 1)

        volatility = np.sqrt(variances[..., _VOLATILITY_SPAN, None])
        most = _MOST_DEVIATIONS * volatility
        lags = np.clip(past[..., ::-1, 0] / np.float32(SCALE), -most, most)
        bars = past[..., 1:].reshape(*shape, -1).clip(-3, 3)
        averages = self._summed("returns", known * lags[..., :1], _DECAYS[:_AVERAGES])
        adaptive = self._adaptive(np.concatenate([lags, features], -1), known, volatility)
        common = np.zeros((*shape, 1 + _AVERAGES), np.float32)
        values = np.concatenate([lags, bars, features, averages, volatility, adaptive, common], -1)
        return Inputs(values, variances, features)

    def _adaptive(self, given: Singles, known: Singles, volatility: Singles) -> Singles:
        """Forecast each relative return by what each input has lately predicted in this market.

        One forecast has the prior that a single input matters, and the other that all share as
        large an effect.
        """
        count = known.sum(axis=-2, keepdims=True)
        centred = known * (given - mean_over_assets(given, known))
        if self._earlier is None:
            self._earlier = np.zeros((self._delay + 1, *centred.shape[1:]), np.float32)
        joined = np.concatenate([self._earlier, centred])
        earlier, self._earlier = joined[: len(centred)], joined[len(centred) :].copy()

        weights, outcomes = (known / volatility**2).swapaxes(-1, -2), centred[..., :1]
        weighted = weights * outcomes.swapaxes(-1, -2)
        parts = weighted @ earlier, weights @ earlier**2, weighted @ outcomes, (count - 1).clip(0)
        sums = self._summed("effects", np.concatenate(parts, -1), _DECAYS[-1:])
        inputs = given.shape[-1]
        products, sizes = sums[..., :inputs], sums[..., inputs:-2] + 1e-20
        noise, samples = sums[..., -2:-1] + 1e-20, sums[..., -1:]
        slopes, information = products / sizes, samples * _CORRELATION**2
        kept = information / (information + 1)
        t_squared = slopes * products / noise * samples
        odds_of_zero = inputs * np.sqrt(1 + information) * np.exp(-kept * t_squared / 2)
        shrunk = slopes * kept / (1 + odds_of_zero), slopes * information / (information + inputs)
        forecasts: Singles = centred @ np.concatenate(shrunk, -2).swapaxes(-1, -2)
        return forecasts

    def _summed(self, name: str, values: Singles, decays: Singles) -> Singles:
        """Return the decaying sums of values, whose last axis broadcasts against the decays."""
        sums = np.empty((*values.shape[:-1], max(values.shape[-1], len(decays))), np.float32)
        sums[:] = values
        if name not in self._sums:
            self._sums[name] = np.zeros(sums.shape[1:], np.float32)
        decay = np.tile(decays, sums[0].size // len(decays))
        _accumulate.run(sums.reshape(len(sums), -1), decay, self._sums[name].reshape(-1))
        return sums


@kernel
def _accumulate(values: Singles, decay: Singles, sums: Singles) -> None:
    for t in range(len(values)):
        for i in range(len(sums)):
            sums[i] = decay[i] * sums[i] + values[t, i]
            values[t, i] = sums[i]
