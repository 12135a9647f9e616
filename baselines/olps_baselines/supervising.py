"""Any regressor in the style of scikit-learn, as a trainer whose agent trades on its forecasts."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from olps_baselines.base import positive
from olps_baselines.estimators import is_fitted, parameters_of, unfitted_copy
from olps_baselines.fitted import ModelTopK, ModelTrader, Rule, samples_of
from olps_baselines.given_covariance import GivenCovariance
from olps_baselines.top_k import check_legs, checked_legs
from olps_gym import InputError, Market, Range, Training, TrainingSpan, checks, load_market
from olps_gym.accounting.terms import TERM_NAMES, Terms, check_named_assets, for_assets
from olps_gym.arrays import Floats
from olps_gym.envs.options import REWARD_OPTIONS, RUN_OPTIONS, only, terms_among
from olps_gym.envs.rewards import Reward
from olps_gym.evaluation.forward_returns import forward_returns
from olps_gym.features import alignment

_CHECKED_SAMPLES = 10_000  # on so many, a fit is checked for giving a constant forecast
_RISK_AVERSIONS = Range(1, 100, log=True)


@dataclass(frozen=True, eq=False, repr=False)
class Supervised:
    """What `supervised` returns."""

    estimator: Any
    features: Any
    rule: Rule
    tuning: Mapping[str, Range]
    name: str
    covariance: Any = None

    @property
    def __name__(self) -> str:
        return self.name

    @property
    def risk_aversion(self) -> float:
        """Its own, which a study therefore does not replace by that of a utility."""
        return self.rule.risk_aversion

    def check_market(self, market: Market, terms: Terms, **keywords: Any) -> None:
        rule = self._rule_with(keywords)
        if rule.top is not None:
            check_legs(self.name, rule.top, rule.bottom, market, terms)

    def load(self, folder: str | Path) -> ModelTrader | ModelTopK:
        """Open an agent that this trainer fitted. Its features are code, and so are not stored."""
        from olps_baselines import estimator_storage  # slow to import

        saved, estimator = estimator_storage.read(Path(folder), self.estimator)
        rule = Rule(*(getattr(saved, name) for name in Rule._fields))
        agent = replace(self, name=saved.name)._agent(estimator, rule, saved.trained_on)
        agent.unchecked, agent.feature_names = saved.unchecked, saved.feature_names
        return agent

    def __call__(self, market: Any, *, seed: int = 0, **keywords: Any) -> ModelTrader | ModelTopK:
        """Fit an unfitted copy of the estimator on all the rows of a market, or of a list of them.

        Args:
            seed: Is given to the estimator, and to its parts, where they have no seed set.
            **keywords: The terms of the test, the estimator's own parameters, and `risk_aversion`
                or else `top` and `bottom`.
        """
        # A name such as `penalty` may belong to a reward or to the estimator. If no reward is
        # named, and the estimator has such a parameter, it goes to the estimator.
        own = {
            *self.tuning,
            *_traded_by(self.rule),
            *([] if "reward" in keywords else parameters_of(self.estimator)),
        }
        own -= {*TERM_NAMES} - {*self.tuning}
        options = {k: v for k, v in only(RUN_OPTIONS, keywords).items() if k not in own}
        Reward.of(**only(REWARD_OPTIONS, options))
        params = {name: value for name, value in keywords.items() if name not in options}
        rule, traded = self._rule_with(params), _traded_by(self.rule)
        params = {name: value for name, value in params.items() if name not in traded}
        for name in params:
            known = [*parameters_of(self.estimator), *traded, *RUN_OPTIONS]
            checks.known("option or parameter", name, known)
        estimator = unfitted_copy(self.estimator, seed, params)
        was_fitted = is_fitted(estimator)

        many = isinstance(market, list) and all(isinstance(each, Market) for each in market)
        markets = market if many else [load_market(market)]
        check_named_assets(given := terms_among(options), markets)
        terms = [Terms.of(each, **for_assets(given, each.assets)) for each in markets]
        trusted = options.get("trust_features", False)
        tables, labels = zip(
            *(self._samples(*each, trusted) for each in zip(markets, terms, strict=True)),
            strict=True,
        )
        if (count := sum(map(len, labels))) < 2:
            raise InputError(
                f"{markets[0]} has no close at which every feature is known, with {rule.horizon} "
                "more periods after it: train on more rows, or shorten the features' windows"
            )
        samples, order = pd.concat(tables), slice(None)
        # Labels of mixed types cannot be sorted.
        if (closes := samples.index.get_level_values("date")).dtype != object:
            order = closes.argsort(kind="stable")
        samples = samples.iloc[order]
        estimator.fit(samples, np.concatenate(labels)[order])
        span, *others = map(TrainingSpan.of, markets)
        span = replace(span, others=tuple(others))
        note = f"was fitted to {count:,} samples"
        some = samples.iloc[:: math.ceil(count / _CHECKED_SAMPLES)]
        if is_constant := np.ptp(np.ravel(estimator.predict(some))) == 0:
            note += ", and forecasts the same for all of them: it may be regularised too strongly"
        own_terms = terms[0].keywords_on(markets[0])
        trained_on = Training(span, own_terms, note, constant_forecast=bool(is_constant))
        trader = self._agent(estimator, rule, trained_on)
        trader.feature_names = tuple(samples.columns)
        trader.unchecked += ("an estimator that was fitted beforehand",) * was_fitted
        return trader

    def _rule_with(self, keywords: Mapping[str, Any]) -> Rule:
        return _checked(self.rule._replace(**only(_traded_by(self.rule), keywords)))

    def _agent(self, estimator: Any, rule: Rule, trained_on: Training) -> ModelTrader | ModelTopK:
        agent = (
            ModelTrader(self.features, rule.horizon, rule.risk_aversion, self.name, self.covariance)
            if rule.top is None
            else ModelTopK(self.features, rule.top, rule.bottom, self.name)
        )
        agent.estimator, agent.rule, agent.trained_on = estimator, rule, trained_on
        return agent

    def _samples(self, market: Market, terms: Terms, trusted: bool) -> tuple[pd.DataFrame, Floats]:
        """Return the features and the label of each asset that could be bought at each close."""
        features = alignment.aligned(market, self.features, None, trusted, 0)
        labels = forward_returns(market, terms, self.rule.horizon)
        for feature in features:
            labels[np.isnan(feature.values)] = np.nan
        known = ~np.isnan(labels) & np.asarray(market.closes.notna())[:, None]
        is_fixed = terms.is_neutral or terms.exposures[0] == terms.exposures[1]
        if terms.cash is None or is_fixed or self.rule.top is not None:
            # The agent cannot time the market, so the market's return, which is most of the noise,
            # is subtracted from the labels.
            counts = known.sum(axis=1, keepdims=True)
            labels -= np.nansum(labels, axis=1, keepdims=True) / np.maximum(counts, 1)
        return samples_of(market, features, known), labels[known]

    def __repr__(self) -> str:
        return f"supervised({self.estimator!r}, horizon={self.rule.horizon})"


def supervised(
    estimator: Any,
    features: Any,
    horizon: int = 1,
    *,
    risk_aversion: float = 1,
    top: float | None = None,
    bottom: float = 0,
    tuning: Mapping[str, Range] | None = None,
    name: str | None = None,
    covariance: Any = None,
) -> Supervised:
    """Return a trainer for `compare` and studies, which returns a `ForecastTrader` or a `TopK`.

    It fits one model for all assets, which predicts an asset's return per period over the next
    `horizon` periods from its features at a close.

    Args:
        estimator: Anything with `fit(X, y)` and `predict(X)`. X is a DataFrame of the features,
            indexed by date and asset, in time order.
        features: They are given in the same forms as `asset_features`, and checked in the same way.
        horizon, risk_aversion, covariance: As for `ForecastTrader`.
        top, bottom: With `top`, it trades as `TopK` does with these as `k` and `short_k`.
        tuning: The ranges that a study may try, for the estimator's parameters and for
            `risk_aversion`, or else `top` and `bottom`. By default only any `risk_aversion` is
            tuned, from 1 to 100.
        name: What tables call it; by default the estimator's class.
    """
    methods = (getattr(estimator, method, None) for method in ("fit", "predict"))
    if isinstance(estimator, type) or not all(map(callable, methods)):
        raise InputError(f"estimator must be an object with fit and predict, not {estimator!r}")
    if features is None:
        raise InputError("supervised needs features: a function of the market, tables, or fields")
    if top is not None and (risk_aversion != 1 or covariance is not None):
        raise InputError("top holds equal weights: leave risk_aversion and covariance out")
    rule = _checked(Rule(horizon, risk_aversion, top, bottom))
    usual = {"risk_aversion": _RISK_AVERSIONS} if top is None else {}
    tuning = usual if tuning is None else dict(tuning)
    for parameter, span in tuning.items():
        checks.known("parameter to tune", parameter, [*_traded_by(rule), *parameters_of(estimator)])
        if not isinstance(span, Range):
            raise InputError(f"tuning needs an olps_gym.Range for {parameter}, not {span!r}")
    if covariance is not None:
        GivenCovariance(covariance)  # refuses a faulty one before any training
    name = name or type(estimator).__name__
    return Supervised(estimator, features, rule, tuning, name, covariance)


def _traded_by(rule: Rule) -> tuple[str, ...]:
    """Return the parameters of the trading that a study may set or tune."""
    return ("risk_aversion",) if rule.top is None else ("top", "bottom")


def _checked(rule: Rule) -> Rule:
    if rule.top is None and rule.bottom:
        raise InputError("bottom needs top, the number of assets to buy")
    legs = (None, 0) if rule.top is None else checked_legs(rule.top, rule.bottom, ("top", "bottom"))
    aversion = positive("risk_aversion", rule.risk_aversion)
    return Rule(checks.whole("horizon", rule.horizon, 1), aversion, *legs)
