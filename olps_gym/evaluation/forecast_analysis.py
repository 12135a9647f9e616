"""How well a forecast orders the assets, before any portfolio is made of it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.fft import dct

from olps_gym import checks
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.evaluation.cross_sections import LEAST_ASSETS, Ordered, compared
from olps_gym.evaluation.forward_returns import forward_returns
from olps_gym.features import alignment
from olps_gym.figures import chart, notebook
from olps_gym.figures.chart import Chart, Line, Style
from olps_gym.reading.loading import Source, load_market

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PLOTS = "ic", "decay", "quantiles"
_LEAST_COSINES = 4  # with fewer, an error is too uncertain to state
_MOST_LAGS = 20
_MOST_SCREENED = 200  # assets: a leak that could move the mean over all shows in so many


@dataclass(frozen=True, eq=False, repr=False)
class ForecastAnalysis:
    """What `analyse_forecast` returns. All returns are per period, and before costs.

    Attributes:
        table: A row for each horizon. `ic` and `rank_ic` are the mean correlations of forecast and
            return across the assets, and `spread` is the top quantile's return less the bottom's.
            `t`, `rank_t` and `spread_t` follow Student's distribution with `degrees_of_freedom`.
        by_date: `ic`, `rank_ic` and `spread` at each close, under each horizon.
        quantiles: By horizon, each quantile's return less the mean of all. The first is the lowest.
        unchecked: Whether the forecast could not be checked for looking ahead, as a table cannot.
    """

    table: pd.DataFrame
    by_date: pd.DataFrame
    quantiles: pd.DataFrame
    unchecked: bool
    _about: str
    _decay: Callable[[], pd.DataFrame]

    @cached_property
    def decay(self) -> pd.DataFrame:
        """The `rank_ic` with the return of one later period alone, and its `t`, by lag from 1."""
        return self._decay()

    def plot(self, kind: str = "ic") -> Figure:
        """Return a Matplotlib figure: "ic", "decay" or "quantiles"."""
        from olps_gym.figures.drawing import draw  # slow to import

        return draw([self._chart(checks.known("kind of plot", kind, PLOTS))])

    def _chart(self, kind: str) -> Chart:
        def lines(table: Any) -> list[Line]:
            return [
                Line(f"Horizon {horizon}", table[horizon].to_numpy(), Style.number(k))
                for k, horizon in enumerate(table)
            ]

        if kind == "ic":
            sums = self.by_date.xs("rank_ic", axis=1, level=1).cumsum().ffill()
            return chart.over_time("Rank IC", self._about, sums.index, lines(sums), "Sum so far")
        if kind == "decay":
            lags, line = (
                self.decay.index.astype(str),
                Line("Rank IC", np.asarray(self.decay.rank_ic)),
            )
            return Chart("Decay", self._about, lags, [line], "Lag", "Rank IC", "category")
        names, shown = self.quantiles.columns.astype(str), lines(100 * self.quantiles.T)
        axes = "Quantile of the forecast", "Return above the mean (% a period)"
        return Chart("Returns by quantile", self._about, names, shown, *axes, "category")

    def _repr_html_(self) -> str:
        return notebook.table(self._about, self.table)

    def __repr__(self) -> str:
        return f"{self._about}\n{self.table.to_string(float_format='{:.4g}'.format)}"


def analyse_forecast(
    forecast: Any,
    market: Source,
    horizons: Sequence[int] = (1, 5, 20),
    *,
    quantiles: int = 5,
    start: object = 0,
    delay: int = 0,
    fill: str = "close",
    trust_features: bool = False,
) -> ForecastAnalysis:
    """Compare a forecast at each close with what the tradable assets then return.

    Args:
        forecast: A score for each asset, in any unit. Give it as you would one asset feature: a
            function of the market, a table by date and asset, or the name of a field.
        horizons: The numbers of periods over which the returns run.
        quantiles: Into how many equal groups the assets are sorted at each close.
        start: The first period, as a row or a date.
        delay, fill: As in `backtest`: the returns begin when an order would be filled.
        trust_features: Skip the checks for looking ahead.
    """
    market = load_market(market)
    first, groups = market.position(start), checks.whole("quantiles", quantiles, 2, 100)
    terms = Terms.of(market, delay=delay, fill=fill)
    longest = len(market) - first - terms.delay - (fill == "open")
    given = np.ravel(np.array(horizons, object)).tolist()
    spans = [*dict.fromkeys(checks.whole("a horizon", each, 1, longest) for each in given)]
    if not spans:
        raise InputError("horizons must hold at least one number of periods")
    features = alignment.aligned(
        market, forecast, None, trust_features, first, most_screened=_MOST_SCREENED
    )
    if len(features) != 1:
        names = ", ".join(feature.name for feature in features) or "none"
        raise InputError(f"forecast must be one table, but it has these: {names}")
    scores = Ordered.of(np.broadcast_to(features[0].values, market.status.shape)[first:])

    def returns(horizon: int) -> Ordered:
        return Ordered.of(forward_returns(market, terms, horizon)[first:])

    rows, by_date, by_quantile = {}, {}, {}
    for horizon in spans:
        correlations, means = compared(scores, returns(horizon), groups)
        if not (known := ~np.isnan(means[:, 0])).any():
            raise InputError(
                f"no close of {market} has differing forecasts for {LEAST_ASSETS} tradable assets, "
                f"and their returns over the next {horizon} periods"
            )
        series = {"ic": correlations[:, 0], "rank_ic": correlations[:, 1]}
        series["spread"] = means[:, -1] - means[:, 0]
        by_date[horizon] = pd.DataFrame(series, market.closes[first:])[known]
        by_quantile[horizon] = means[known].mean(axis=0)
        rows[horizon] = _summary(by_date[horizon], horizon)

    def decay() -> pd.DataFrame:
        single, lags = returns(1), range(1, min(max(spans), _MOST_LAGS) + 1)
        found = [_mean_and_t(compared(scores, single, 2, lag - 1)[0][:, 1], 1) for lag in lags]
        return pd.DataFrame(found, pd.Index(lags, name="lag"), ["rank_ic", "t"])

    index, unchecked = pd.Index(spans, name="horizon"), not features[0].checked
    about = f"Forecast on {market[first:]}" + f", delay {delay}" * bool(delay)
    about += ", from the next open" * (fill == "open")
    return ForecastAnalysis(
        pd.DataFrame(rows.values(), index),
        pd.concat(by_date, axis=1, sort=True).loc[lambda table: table.index.notna()],
        pd.DataFrame(by_quantile.values(), index, pd.RangeIndex(1, groups + 1, name="quantile")),
        unchecked,
        about + "; it could not be checked for looking ahead" * unchecked,
        decay,
    )


def _summary(by_date: pd.DataFrame, horizon: int) -> dict[str, float]:
    row = {}
    for name, of_t in (("ic", "t"), ("rank_ic", "rank_t"), ("spread", "spread_t")):
        row[name], row[of_t] = _mean_and_t(by_date[name].to_numpy(), horizon)
    closes = int(by_date["rank_ic"].count())
    return row | {"closes": closes, "degrees_of_freedom": _cosines(closes, horizon)}


def _cosines(periods: int, horizon: int) -> int:
    """The rule of Lazarus, Lewis, Stock and Watson (2018), and no cycle under six horizons."""
    return int(min(0.4 * periods ** (2 / 3), periods / (3 * horizon)))


def _mean_and_t(series: Floats, horizon: int) -> tuple[float, float]:
    """The error comes from the slowest cosines, which overlapping returns affect as the mean."""
    if not len(values := series[~np.isnan(series)]):
        return math.nan, math.nan
    mean, count = float(values.mean()), _cosines(len(values), horizon)
    if count < _LEAST_COSINES:
        return mean, math.nan
    variance = np.mean(dct(values, norm="ortho")[1 : count + 1] ** 2) / len(values)
    with np.errstate(divide="ignore", invalid="ignore"):
        return mean, float(mean / np.sqrt(variance))
