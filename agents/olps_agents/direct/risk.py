"""The covariance of `direct`: correlations from `RiskModel`, and forecast variances."""

from typing import NamedTuple

import numpy as np

from olps_agents.direct.forecast import places_of
from olps_agents.direct.inputs import SPANS, Inputs, mean_over_assets
from olps_gym.arrays import Flags, Floats, Ints, Singles
from olps_gym.markets.status import ABSENT, TRADABLE
from olps_gym.portfolio.components import Components
from olps_gym.portfolio.risk import Covariance, RiskModel

_ENOUGH = 250  # after so many periods of a market, its own correlations replace those of training
_FEW = 10  # the periods for which the prior of an unknown asset counts
_MOST_LOG_SCALE = 5.0


class RiskPrior(NamedTuple):
    """The covariance of the training returns. Its last row stands for any asset without a name.

    Attributes:
        periods: For how many periods' evidence each row counts.
    """

    names: Ints
    own: Floats
    loadings: Floats
    periods: Floats

    @classmethod
    def of(cls, returns: Floats, names: Ints) -> "RiskPrior":
        """Fit (periods, assets) returns, with NaN for a missing one. The first few have names."""
        fit = Components.of(returns)
        loadings = fit.units[:, None] * fit.axes * np.sqrt(fit.variances - 1)
        shares = Covariance(fit.units**2, loadings)
        own, loadings = with_variances(shares, fit.deviations**2)
        typical = loadings.mean(axis=0)
        rest = np.mean(fit.deviations**2) - typical @ typical
        periods = np.maximum(np.isfinite(returns).sum(axis=0), _FEW)[: len(names)]
        own, loadings = np.r_[own[: len(names)], rest], np.vstack([loadings[: len(names)], typical])
        return cls(names, own, loadings, np.r_[periods, float(_FEW)])

    def on(self, names: Ints) -> "RiskPrior":
        """Return a row for each of these assets."""
        places = places_of(names, self.names)
        return RiskPrior(names, self.own[places], self.loadings[places], self.periods[places])

    @property
    def variances(self) -> Floats:
        return variances_of(Covariance(self.own, self.loadings))

    @property
    def wait(self) -> int:
        """The periods after which a market's own correlations are used."""
        return int(self.periods.clip(max=_ENOUGH).mean())


def variances_of(covariance: Covariance) -> Floats:
    """Return the diagonal of a covariance, or of each in a stack."""
    own, loadings = covariance
    return np.asarray(own + np.einsum("...k,...k->...", loadings, loadings))


def with_variances(covariance: Covariance, variances: np.ndarray) -> Covariance:
    """Return covariances with the same correlations, and these variances. Stacks broadcast."""
    own, loadings = covariance
    ratios = variances / variances_of(covariance)
    return Covariance(own * ratios, loadings * np.sqrt(ratios)[..., None])


def variance_inputs(inputs: Inputs, tradable: Flags) -> Singles:
    """Return what predicts each variance over its long-run level, which is that of the last span.

    Those are its other levels, the means of those over the assets, the features and a constant.
    """
    logs, counted = np.log(inputs.variances), tradable[..., None].astype(np.float32)
    logs[..., :-1] -= logs[..., -1:]
    means = mean_over_assets(logs, counted)
    logs[..., -1:] -= means[..., -1:]
    market = np.broadcast_to(means[..., :-1], (*tradable.shape, len(SPANS) - 1))
    return np.concatenate([logs, market, inputs.features, np.ones_like(counted)], -1)


def forecast_variances(inputs: Inputs, tradable: Flags, coefficients: Singles) -> Singles:
    logs = variance_inputs(inputs, tradable) @ coefficients[:-1]
    scales = np.exp(logs.clip(-_MOST_LOG_SCALE, _MOST_LOG_SCALE) + coefficients[-1])
    return np.asarray(scales * inputs.variances[..., -1])


class Correlations:
    """The returns that some episodes have shown, and a `RiskModel` of each once they suffice."""

    def __init__(self, prior: RiskPrior, episodes: int) -> None:
        self._prior, self._models, self._periods = prior, dict[int, RiskModel](), 0
        self._relatives = np.ones((episodes, 0, len(prior.own)))
        self._status = np.full((episodes, 1, len(prior.own)), ABSENT, np.int8)
        self._firsts = np.zeros(episodes, np.int64)  # where each episode's data begins

    def see(self, relatives: np.ndarray, tradable: Flags) -> None:
        """Add (closes, episodes, assets) relatives, each of the period that ends at its close."""
        first, self._periods = self._periods, self._periods + len(relatives)
        if self._periods > self._relatives.shape[1]:
            longer = (0, 0), (0, self._periods), (0, 0)
            self._relatives = np.pad(self._relatives, longer)
            self._status = np.pad(self._status, longer)
        # A period counts if it ends with a price. The zeros before the data begins do not.
        known = (tradable & (relatives != 1).any(axis=-1, keepdims=True)).swapaxes(0, 1)
        self._relatives[:, first : self._periods] = np.where(known, relatives.swapaxes(0, 1), 1)
        self._status[:, first + 1 : self._periods + 1] = np.where(known, TRADABLE, ABSENT)
        self._firsts += (self._firsts == first) * (known.any(axis=-1).cumsum(axis=1) == 0).sum(
            axis=1
        )

    def covariance(self, forecasts: np.ndarray, tradable: Flags, periods: int = 0) -> Covariance:
        """Return each episode's covariance after so many of its periods; by default after all."""
        periods, prior = min(periods or self._periods, self._periods), self._prior
        if not len(ready := np.flatnonzero(periods - self._firsts > prior.wait)):
            return Covariance(prior.own[None], prior.loadings[None])
        found = [Covariance(prior.own, prior.loadings)] * len(tradable)
        status = np.where(tradable, TRADABLE, ABSENT).astype(np.int8)
        forecasts = np.ascontiguousarray(forecasts, np.float64)
        for k, first in zip(ready.tolist(), self._firsts[ready].tolist(), strict=True):
            if k not in self._models:
                self._models[k] = RiskModel(tradable.shape[1])
            self._models[k].read(
                self._relatives[k, first:periods], self._status[k, first : periods + 1]
            )
            found[k] = self._models[k].covariance(forecasts[k], status[k])
        return stacked(found)


def stacked(estimates: list[Covariance], most_factors: int | None = None) -> Covariance:
    """Copy covariances into one stack. Any factors beyond the most count as specific risk."""
    factors = max(each.loadings[:, :most_factors].shape[1] for each in estimates)
    own = np.array([each.own for each in estimates])
    loadings = np.zeros((*own.shape, factors))
    for k, (_, given) in enumerate(estimates):
        loadings[k, :, : given.shape[1]] = given[:, :factors]
        if given.shape[1] > factors:
            own[k] += (given[:, factors:] ** 2).sum(axis=1)
    return Covariance(own, loadings)
