"""The agents that `supervised` returns. They ask a fitted estimator at each close."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_baselines.top_k import TopK
from olps_baselines.trading import ForecastTrader
from olps_gym import InputError, Market, Training, View, load_market
from olps_gym.arrays import Flags, Floats, Ints
from olps_gym.evaluation.training import check_frequency, has_seen
from olps_gym.features import alignment
from olps_gym.leaks.look_ahead import Feature
from olps_gym.markets.names import few
from olps_gym.markets.status import TRADABLE
from olps_gym.reading.loading import Source


class Rule(NamedTuple):
    """How the forecasts are traded, as the arguments of `supervised` say."""

    horizon: int
    risk_aversion: float
    top: float | None
    bottom: float


class Fitted:
    """What both agents have.

    Attributes:
        estimator: The fitted copy.
        feature_names: The columns that it was fitted on.
    """

    name: str
    forecast: Any
    unchecked: tuple[str, ...] = ()
    estimator: Any
    trained_on: Training
    rule: Rule
    feature_names: tuple[str, ...]

    def reset(self, view: View) -> None:
        super().reset(view)  # type: ignore[misc]
        self._assets = pd.Index(view.terms.assets)

    def expected_returns(self, view: View) -> Floats:
        features = view.own_features
        table = np.column_stack(list(features.values()))
        known = view.tradable[: len(table)] & ~np.isnan(table).any(axis=1)
        expected = np.full(len(table), np.nan)
        if known.any():
            close = view.period if view.date is None else view.date
            closes, places = pd.Index([close]), np.flatnonzero(known)
            index = _by_date_and_asset(closes, 0 * places, self._assets, places)
            expected[known] = self._predicted(pd.DataFrame(table[known], index, [*features]))
        return expected

    def forecasts(
        self, market: Source, *, in_sample: bool = False, trust_features: bool = False
    ) -> pd.DataFrame:
        """Return the forecast of each asset's return per period, by the close at which it is made.

        It is NaN where the asset cannot be traded, or lacks a feature.

        Args:
            in_sample: Also give the closes whose next period was trained on, and the earlier ones.
        """
        market, span = load_market(market), self.trained_on.span
        check_frequency(self.name, span, market)
        rows = range(0 if in_sample else len(market))
        first = bisect_left(rows, True, key=lambda row: not has_seen(span, market, row))
        if first == len(market):
            raise InputError(
                f"{self.name} was trained on all of {market}: give later rows, or in_sample=True"
            )
        features = alignment.aligned(market, self.forecast, None, trust_features, first)
        known = (market.trading_status == TRADABLE) & np.asarray(market.closes.notna())[:, None]
        known[:first] = False
        for feature in features:
            known &= ~np.isnan(feature.values)
        found = np.full(known.shape, np.nan)
        if known.any():
            found[known] = self._predicted(samples_of(market, features, known))
        table = pd.DataFrame(found, market.closes, list(market.assets))[first:]
        return table[table.index.notna()]

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the fitted estimator to a new folder, without a pickle. The trainer loads it."""
        from olps_baselines import estimator_storage  # slow to import

        facts = {"name": self.name, "trained_on": self.trained_on, "unchecked": self.unchecked}
        facts |= self.rule._asdict() | {"feature_names": self.feature_names}
        estimator_storage.write(Path(folder), self.estimator, overwrite, **facts)

    def _predicted(self, samples: pd.DataFrame) -> Floats:
        if tuple(samples.columns) != self.feature_names:
            raise InputError(
                f"{self.name} was fitted on the features {few(self.feature_names)}, but has "
                f"{few([*samples.columns])}: load it with a trainer that has the same features"
            )
        found = np.ravel(self.estimator.predict(samples))
        if len(found) != len(samples) or not np.isfinite(found).all():
            raise InputError("the estimator must predict one finite number for each row")
        return found


class ModelTrader(Fitted, ForecastTrader):
    """Trades its forecasts by mean-variance optimisation."""


class ModelTopK(Fitted, TopK):
    """Holds the assets with its best forecasts."""


def samples_of(market: Market, features: Sequence[Feature], known: Flags) -> pd.DataFrame:
    """Return the estimator's X, with a row for each close and asset that is `known`."""
    closes, places = np.nonzero(known)
    index = _by_date_and_asset(market.closes, closes, pd.Index(market.assets), places)
    return pd.DataFrame({each.name: each.values[known] for each in features}, index)


def _by_date_and_asset(closes: Any, rows: Ints, assets: Any, columns: Ints) -> pd.MultiIndex:
    codes: Any = [rows, columns]
    return pd.MultiIndex([closes, assets], codes, names=["date", "asset"], verify_integrity=False)
