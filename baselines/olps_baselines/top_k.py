"""Equal weights in the assets with the best forecasts, and short in those with the worst."""

from typing import Any

import numpy as np

from olps_baselines.base import OccasionalTrader, equal_weights
from olps_baselines.trading import checked_forecast, only_forecast
from olps_gym import InputError, Market, View, checks
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.markets.status import most_members


class TopK(OccasionalTrader):
    """Sorts the tradable assets by a forecast at each close. It ignores risk and costs.

    Args:
        forecast: A score for each asset, in any unit, given as for `ForecastTrader`.
        k: How many assets it buys. Below 1, it is their share of those that have a forecast.
        short_k: The same for those that it sells short, for as much as `short` allows, up to the
            wealth. Where there is cash, it buys for only as much as it sells.
        name: What tables call it.
    """

    about = "Equal weights in the assets with the best forecasts"
    long_only = False

    def __init__(self, forecast: Any, k: float, short_k: float = 0, name: str = "top-k") -> None:
        self.forecast, self.name = checked_forecast(forecast), name
        self.k, self.short_k = checked_legs(k, short_k)

    @property
    def own_features(self) -> Any:
        return self.forecast

    def check_market(self, market: Market, terms: Terms) -> None:
        check_legs(self.name, self.k, self.short_k, market, terms)

    def reset(self, view: View) -> None:
        self.lacked_history = True

    def expected_returns(self, view: View) -> Floats:
        return only_forecast(view)

    def order(self, view: View) -> Floats | None:
        terms, scores = view.terms, self.expected_returns(view)
        ranked = np.flatnonzero(view.tradable[: len(scores)] & ~np.isnan(scores))
        if self.lacked_history and not len(ranked):
            return None
        self.lacked_history = False
        sold = min(terms.short, 1.0) if self.short_k else 0.0
        net = float(np.clip(0.0 if sold and terms.has_cash else 1.0, *terms.exposures))
        weights = np.zeros(len(view.weights))
        if len(ranked):
            weights[ranked] = (net + sold) * _leg(scores[ranked], self.k)
            if sold:
                weights[ranked] -= sold * _leg(-scores[ranked], self.short_k)
        elif not terms.has_cash:  # no bet outlasts its forecast
            return equal_weights(view)
        weights[-1] += (1 - weights.sum()) * terms.has_cash
        # Under `short`, the projection would otherwise sell other assets to meet a cap.
        return view.project(weights, long_only=not sold and net <= 1)


def checked_legs(
    k: object, short_k: object, names: tuple[str, str] = ("k", "short_k")
) -> tuple[float, float]:
    bought = checks.count_or_share(names[0], k)
    sold = checks.number(names[1], short_k) and checks.count_or_share(names[1], short_k)
    if max(bought, sold) < 1 < bought + sold:
        raise InputError(f"{' and '.join(names)} are shares that sum to more than all the assets")
    return bought, sold


def check_legs(name: str, k: float, short_k: float, market: Market, terms: Terms) -> None:
    """Refuse legs that the universe never has enough assets for, or that the terms forbid."""
    size = most_members(market.trading_status)
    wanted = sum(each if each >= 1 else each * size for each in (k, short_k))
    if wanted > size + 1e-9:
        sells = f" and sells {short_k:g} short" * bool(short_k)
        raise InputError(
            f"{name} buys {k:g} assets{sells}, but the universe of {market.name} has at most "
            f"{size}: choose fewer, or a share such as 0.2"
        )
    if short_k and not terms.short:
        raise InputError(f"{name} sells its worst assets short: allow that with short=1")
    if not short_k and (why := terms.why_not_long_only) and terms.exposures[0] <= 1:
        raise InputError(f"{name} only buys, but {why}: give it a short_k, or a bottom")


def _leg(scores: Floats, k: float) -> Floats:
    """Return equal weights in the best. Those that tie for the last place share it."""
    count = min(max(round(k * len(scores) if k < 1 else k), 1), len(scores))
    last = np.partition(scores, -count)[-count]
    better, tied = scores > last, scores == last
    return np.asarray((better + tied * (count - better.sum()) / tied.sum()) / count)
