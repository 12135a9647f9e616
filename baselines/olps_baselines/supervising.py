"""Any regressor in the style of scikit-learn, as a trainer whose agent trades on its forecasts."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from olps_baselines.base import positive
from olps_baselines.trading import ForecastTrader
from olps_gym import InputError, Market, Range, Training, TrainingSpan, View, checks, load_market
from olps_gym.accounting.frictions import Frictions, Prices
from olps_gym.accounting.terms import TERM_NAMES, Terms, for_assets
from olps_gym.arrays import Floats
from olps_gym.envs.options import OPTION_NAMES, only
from olps_gym.features import alignment
from olps_gym.markets.status import ABSENT, TRADABLE

_RISK_AVERSIONS = Range(1, 100, log=True)


class ModelTrader(ForecastTrader):
    """What the trainer of `supervised` returns. It asks its `estimator` at each close."""

    def __init__(
        self, trainer: "Supervised", estimator: Any, risk_aversion: float, trained_on: Training
    ) -> None:
        super().__init__(trainer.features, trainer.horizon, risk_aversion, trainer.__name__)
        self.estimator, self.trained_on = estimator, trained_on

    def expected_returns(self, view: View) -> Floats:
        features = view.own_features
        table = np.column_stack(list(features.values()))
        known = view.tradable[: len(table)] & ~np.isnan(table).any(axis=1)
        expected = np.full(len(table), np.nan)
        if known.any():
            samples = pd.DataFrame(table[known], columns=[*features])
            found = np.ravel(self.estimator.predict(samples))
            if len(found) != known.sum() or not np.isfinite(found).all():
                raise InputError("the estimator must predict one finite number for each row")
            expected[known] = found
        return expected


@dataclass(frozen=True, eq=False, repr=False)
class Supervised:
    """What `supervised` returns."""

    estimator: Any
    features: Any
    horizon: int
    risk_aversion: float
    tuning: Mapping[str, Range]
    name: str

    @property
    def __name__(self) -> str:
        return self.name

    def __call__(self, market: Any, *, seed: int = 0, **keywords: Any) -> ModelTrader:
        """Fit a copy of the estimator on all the rows of a market, or of a list of them.

        Args:
            seed: Is given to each `random_state` of the estimator that is not set.
            **keywords: The terms of the test, `risk_aversion`, and the estimator's own parameters.
        """
        options = {k: v for k, v in only(OPTION_NAMES, keywords).items() if k not in self.tuning}
        params = {name: value for name, value in keywords.items() if name not in options}
        aversion = positive("risk_aversion", params.pop("risk_aversion", self.risk_aversion))
        estimator = _configured(self.estimator, seed, params)

        many = isinstance(market, list) and all(isinstance(each, Market) for each in market)
        markets = market if many else [load_market(market)]
        terms = [Terms.of(m, **only(TERM_NAMES, for_assets(options, m.assets))) for m in markets]
        trusted = options.get("trust_features", False)
        tables, labels = zip(
            *(self._samples(*each, trusted) for each in zip(markets, terms, strict=True)),
            strict=True,
        )
        if (count := sum(map(len, labels))) < 2:
            raise InputError(
                f"{markets[0]} has no close at which every feature is known, with {self.horizon} "
                "more periods after it: train on more rows, or shorten the features' windows"
            )
        estimator.fit(pd.concat(tables, ignore_index=True), np.concatenate(labels))
        span, *others = map(TrainingSpan.of, markets)
        span = replace(span, others=tuple(others))
        trained_on = Training(span, terms[0].keywords, f"was fitted to {count:,} samples")
        return ModelTrader(self, estimator, aversion, trained_on)

    def _samples(self, market: Market, terms: Terms, trusted: bool) -> tuple[pd.DataFrame, Floats]:
        """Return the features and the label of each asset that could be bought at each close."""
        features = alignment.aligned(market, self.features, None, trusted, 0)
        labels = labels_of(market, terms, self.horizon)
        for feature in features:
            labels[np.isnan(feature.values)] = np.nan
        known = ~np.isnan(labels)
        if terms.cash is None or terms.is_neutral or terms.exposures[0] == terms.exposures[1]:
            # It cannot bet on the market's own move, which is most of the noise.
            counts = known.sum(axis=1, keepdims=True)
            labels -= np.nansum(labels, axis=1, keepdims=True) / np.maximum(counts, 1)
        return pd.DataFrame({each.name: each.values[known] for each in features}), labels[known]

    def __repr__(self) -> str:
        return f"supervised({self.estimator!r}, horizon={self.horizon})"


def supervised(
    estimator: Any,
    features: Any,
    horizon: int = 1,
    *,
    risk_aversion: float = 1,
    tuning: Mapping[str, Range] | None = None,
    name: str | None = None,
) -> Supervised:
    """Return a trainer for `compare` and studies, which returns a `ForecastTrader`.

    It fits one model for all assets, from an asset's features at a close to its return over the
    next `horizon`, divided by that.

    Args:
        estimator: Anything with `fit(X, y)` and `predict(X)`. X is a DataFrame of the features.
        features: As `asset_features` are given, and checked in the same way.
        horizon, risk_aversion: As for `ForecastTrader`.
        tuning: The ranges that a study may try, of the estimator's parameters and of
            `risk_aversion`. By default only that, from 1 to 100.
        name: What tables call it; by default the estimator's class.
    """
    methods = (getattr(estimator, method, None) for method in ("fit", "predict"))
    if isinstance(estimator, type) or not all(map(callable, methods)):
        raise InputError(f"estimator must be an object with fit and predict, not {estimator!r}")
    if features is None:
        raise InputError("supervised needs features: a function of the market, tables, or fields")
    tuning = {"risk_aversion": _RISK_AVERSIONS} if tuning is None else dict(tuning)
    for parameter, span in tuning.items():
        checks.known("parameter to tune", parameter, ["risk_aversion", *_parameters(estimator)])
        if not isinstance(span, Range):
            raise InputError(f"tuning needs an olps_gym.Range for {parameter}, not {span!r}")
    numbers = checks.whole("horizon", horizon, 1), positive("risk_aversion", risk_aversion)
    return Supervised(estimator, features, *numbers, tuning, name or type(estimator).__name__)


def labels_of(market: Market, terms: Terms, horizon: int) -> Floats:
    """Return the return per period that an order at each close earns, from its fill on.

    It is NaN where the asset cannot be bought, and where the market ends too soon.
    """
    at_open, assets = terms.fill == "open", slice(market.n_assets)
    labels = np.full(market.status.shape, np.nan)
    if (count := len(market) + 1 - terms.delay - horizon - at_open) <= 0:
        return labels

    def later(table: Any, periods: int) -> Any:
        return table[terms.delay + periods :][:count, assets]

    growth, is_held = np.ones((count, market.n_assets)), np.ones((count, market.n_assets), bool)
    for period in range(horizon):
        growth *= np.where(is_held, later(market.values, period), 1.0)
        is_held &= later(market.status, period + 1) != ABSENT  # a new listing is not held
    if at_open:
        overnight = Frictions.of(market, terms, Prices.of(market, terms)).overnight
        growth *= np.where(is_held, later(overnight, horizon), 1.0) / later(overnight, 0)
    bought = (market.trading_status[:count] == TRADABLE) & (later(market.status, 0) == TRADABLE)
    labels[:count] = np.where(bought, (growth - 1) / horizon, np.nan)
    return labels


def _parameters(estimator: Any) -> dict[str, Any]:
    return dict(estimator.get_params()) if hasattr(estimator, "get_params") else {}


def _configured(estimator: Any, seed: int, params: Mapping[str, Any]) -> Any:
    """Return a copy with these parameters, and seeded."""
    own, estimator = _parameters(estimator), copy.deepcopy(estimator)
    for name in params:
        checks.known("option or parameter", name, [*own, "risk_aversion", *OPTION_NAMES])
    unseeded = (k for k, value in own.items() if k.endswith("random_state") and value is None)
    if changes := dict.fromkeys(unseeded, seed) | dict(params):
        estimator.set_params(**changes)
    return estimator
