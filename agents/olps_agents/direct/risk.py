"""The covariance by which `direct` trades: correlations from `RiskModel`, and forecast variances."""

from typing import NamedTuple

import numpy as np

from olps_agents.direct.forecast import places_of
from olps_agents.direct.inputs import SPANS, Inputs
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
        return np.asarray(self.own + (self.loadings**2).sum(axis=-1))

    @property
    def wait(self) -> int:
        """The periods after which a market's own correlations are used."""
        return int(self.periods.clip(max=_ENOUGH).mean())


def with_variances(covariance: Covariance, variances: np.ndarray) -> Covariance:
    """Return covariances with the same correlations, and these variances. Stacks broadcast."""
    own, loadings = covariance
    ratios = variances / (own + np.einsum("...k,...k->...", loadings, loadings))
    return Covariance(own * ratios, loadings * np.sqrt(ratios)[..., None])


def variance_inputs(inputs: Inputs, tradable: Flags) -> Singles:
    """Return what predicts each variance over its long-run level, which is that of the last span.

    Those are its other levels, the means of those over the assets, the features and a constant.
    """
    logs, counted = np.log(inputs.variances), tradable[..., None].astype(np.float32)
    logs[..., :-1] -= logs[..., -1:]
    means = counted.swapaxes(-1, -2) @ logs / counted.sum(-2, keepdims=True).clip(min=1)
    logs[..., -1:] -= means[..., -1:]
    market = np.broadcast_to(means[..., :-1], (*tradable.shape, len(SPANS) - 1))
    return np.concatenate([logs, market, inputs.features, np.ones_like(counted)], -1)


def forecast_variances(inputs: Inputs, tradable: Flags, coefficients: Singles) -> Singles:
    logs = variance_inputs(inputs, tradable) @ coefficients[:-1]
    scales = np.exp(logs.clip(-_MOST_LOG_SCALE, _MOST_LOG_SCALE) + coefficients[-1])
    return np.asarray(scales * inputs.variances[..., -1])


class Correlations:
    """The returns that some episodes have shown, and a `RiskModel` of each once those are enough."""

    def __init__(self, prior: RiskPrior, episodes: int) -> None:
        self._prior, self._models, self._periods = prior, list[RiskModel](), 0
        self._relatives = np.ones((episodes, 0, len(prior.own)))
        self._status = np.zeros((episodes, 1, len(prior.own)), np.int8)

    def see(self, relatives: np.ndarray, tradable: Flags) -> None:
        """Add (closes, episodes, assets) relatives, each of the period that ends at its close."""
        first, self._periods = self._periods, self._periods + len(relatives)
        if self._periods > self._relatives.shape[1]:
            longer = (0, 0), (0, self._periods), (0, 0)
            self._relatives, self._status = (np.pad(x, longer) for x in self._arrays)
        # A period counts if it ends with a price. The zeros before the data begins do not.
        known = (tradable & (relatives != 1).any(axis=-1, keepdims=True)).swapaxes(0, 1)
        self._relatives[:, first : self._periods] = np.where(known, relatives.swapaxes(0, 1), 1)
        self._status[:, first + 1 : self._periods + 1] = np.where(known, TRADABLE, ABSENT)

    def covariance(self, forecasts: np.ndarray, tradable: Flags, periods: int = 0) -> Covariance:
        """Return each episode's covariance after so many of its periods; by default after all."""
        periods = min(periods or self._periods, self._periods)
        if periods <= self._prior.wait:
            return Covariance(self._prior.own[None], self._prior.loadings[None])
        self._models = self._models or [RiskModel(tradable.shape[1]) for _ in tradable]
        status, found = np.where(tradable, TRADABLE, ABSENT).astype(np.int8), []
        rows = zip(self._models, *self._arrays, forecasts.astype(np.float64), status, strict=True)
        for model, relatives, earlier, forecast, now in rows:
            model.read(relatives[:periods], earlier[: periods + 1])
            found.append(model.covariance(forecast, now))
        loadings = np.zeros((*tradable.shape, max(each.loadings.shape[1] for each in found)))
        for table, each in zip(loadings, found, strict=True):
            table[:, : each.loadings.shape[1]] = each.loadings
        return Covariance(np.array([each.own for each in found]), loadings)

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self._relatives, self._status
