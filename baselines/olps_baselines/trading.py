"""From forecasts to trades, by mean-variance optimisation with trading costs.

Let g be the expected returns over the H periods that a position is likely to be held, Σ the
returns' covariance, γ the risk aversion, h the holdings, and u the portfolio that is held without a
forecast. The next weights maximise

    g·w − (γH/2)·(w − u)ᵀΣ(w − u) − fees(w − h) − impact(w − h) − H·borrowing(w).
"""

from typing import Any

import numpy as np

from olps_baselines.base import OccasionalTrader, positive
from olps_baselines.given_covariance import GivenCovariance
from olps_gym import InputError, View, checks
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import kernel
from olps_gym.markets.status import TRADABLE
from olps_gym.portfolio.constraints import ROUNDING
from olps_gym.portfolio.problem import (
    ANY_SHARE,
    CASH_VARIANCE_SHARE,
    Conditions,
    Optimiser,
    Problem,
    reference_weights,
)
from olps_gym.portfolio.risk import Covariance, RiskModel
from olps_gym.vectors import summed

_RECENT = 250  # the next period's length is estimated from so many past periods
_MOST_FORECAST = 0.5  # if most forecasts are larger, they cannot be returns of one period


class Trader(OccasionalTrader):
    """Weighs expected returns against risk and all trading costs, within all the limits."""

    long_only = False

    def reset(self, view: View) -> None:
        terms, columns = view.terms, len(view.weights)
        self._conditions = terms.conditions(periods_per_year=1)
        self._packed = self._conditions.constraints.packed(columns)
        self._optimiser = Optimiser(self._packed, columns)
        self._risk, self._centred_for = RiskModel(columns - terms.has_cash), b""
        # Whether a purchase can be paid from cash, and not only by selling other assets.
        self._buys_from_cash = terms.has_cash and terms.exposures[0] < terms.exposures[1]

    def covariance_at(self, view: View, forecast: Floats, status: Codes) -> Covariance:
        """Return the covariance of the next period's returns, without cash."""
        self._risk.read(view.relatives, view.status)
        return self._risk.covariance(forecast, status)

    def problem(
        self, view: View, now: Conditions, gains: Floats, horizon: float, aversion: float
    ) -> tuple[Problem, Floats]:
        """Return the mean-variance problem of this close, and the factor loadings of its risk.

        `aversion` is the risk aversion times the horizon.
        """
        terms, held, fees = view.terms, view.weights, now.fees
        if len(waiting := view.waiting):  # the next trade starts from the last pending order
            held = view.project(waiting[-1])
        if terms.short:
            fees = fees._replace(borrow=fees.borrow * (horizon * _period_years(view)))
        if (
            (status := now.status.tobytes()) != self._centred_for
            or view.any_frozen
            or terms.capital
        ):
            self._centre = reference_weights(held, now.status, now.invested)
            self._centred_for = status
        excess, variances = np.empty(len(held)), np.empty(len(held))
        _excess_over_funding.run(gains, now.status, terms.has_cash, self._buys_from_cash, excess)
        own, shared = self.covariance_at(view, excess, now.status)
        loadings = np.empty((len(held), shared.shape[1]))
        _scale_risk.run(own, shared, now.status, aversion, variances, loadings)
        numbers = excess, variances, self._centre, held, fees, now.status, now.max_trade
        return Problem(*numbers, self._packed), loadings

    def _trade(self, view: View, problem: Problem, loadings: Floats) -> Floats | None:
        weights, slopes, *_ = self._optimiser.solve(problem, loadings)
        is_same = _settle.run(weights, problem.held, view.terms.has_cash and slopes[-1] > 0)
        return None if is_same else view.project(weights)

    def _check_order(self, view: View, read: int) -> None:
        if view.period < read:
            raise InputError(f"{self.name} has seen later rows than these: call reset() first")


class ForecastTrader(Trader):
    """Turns your expected returns into trades, by mean-variance optimisation with trading costs.

    Without a forecast it holds cash, as far as `exposure` allows, or equal weights if the terms
    have no cash.

    Args:
        forecast: Each asset's expected return per period over the next `horizon`, where 0.01 is
            1%. Give it as you would one asset feature: a function of the market, which is checked
            for looking ahead, a table, or the name of a field.
        horizon: For how many periods the forecast holds. The longer that is, the more time a trade
            has to earn back its costs.
        risk_aversion: 1 is Kelly's bet, and 2 bets half as much.
        name: What tables call it.
        covariance: The covariance of one period's returns: a DataFrame by asset, or a function of
            the view that returns one. By default it is estimated from the past.
    """

    about = "Your return forecasts, and an optimiser that allows for costs"

    def __init__(
        self,
        forecast: Any,
        horizon: float = 1,
        risk_aversion: float = 1,
        name: str = "forecast-trader",
        covariance: Any = None,
    ) -> None:
        self.forecast, self.name = checked_forecast(forecast), name
        self.horizon = checks.number("horizon", horizon, 1)
        self.risk_aversion = positive("risk_aversion", risk_aversion)
        self._given = None if covariance is None else GivenCovariance(covariance)
        # A fixed table may have been estimated from the test rows, and that cannot be checked.
        self.unchecked: tuple[str, ...] = (
            () if covariance is None or callable(covariance) else ("covariance",)
        )

    @property
    def own_features(self) -> Any:
        return self.forecast

    def reset(self, view: View) -> None:
        super().reset(view)
        least = self._conditions.invested[0]
        invested = (least, least) if view.terms.has_cash else ANY_SHARE
        self._conditions = self._conditions._replace(invested=invested)
        self._period, self.lacked_history = 0, True
        if self._given is not None:
            self._given.forget()

    def covariance_at(self, view: View, forecast: Floats, status: Codes) -> Covariance:
        if self._given is None:
            return super().covariance_at(view, forecast, status)
        return self._given.at(view)

    def expected_returns(self, view: View) -> Floats:
        """Return the forecast for each asset but cash at this close; NaN where there is none."""
        return only_forecast(view)

    def order(self, view: View) -> Floats | None:
        self._check_order(view, self._period)
        self._period, gains = view.period, np.empty(len(view.weights))
        known, large = _gains.run(self.expected_returns(view), view.status[-1], self.horizon, gains)
        if 2 * large > known:
            raise InputError(
                f"most forecasts are beyond ±{_MOST_FORECAST:.0%}: give expected returns per "
                "period, where 0.01 is 1%, and not prices, ranks or percent"
            )
        if not view.period or (self.lacked_history and not known):
            return None
        self.lacked_history = False
        if view.terms.cash is not None and known:
            gains[-1] = self.horizon * ((1 + view.terms.cash_rate) ** _period_years(view) - 1)
        now, aversion = view.at_this_close(self._conditions), self.horizon * self.risk_aversion
        return self._trade(view, *self.problem(view, now, gains, self.horizon, aversion))


def checked_forecast(forecast: Any) -> Any:
    if forecast is None or isinstance(forecast, np.ndarray):
        raise InputError(
            "forecast must be a DataFrame by date and asset, or a function that returns one"
        )
    return forecast


def only_forecast(view: View) -> Floats:
    if len(found := view.own_features) != 1:
        raise InputError(f"forecast must be one table, but it has these: {', '.join(found)}")
    return next(iter(found.values()))


def _period_years(view: View) -> float:
    lately = view.period_years[-_RECENT:]
    return float(lately.sum()) / max(len(lately), 1)


@kernel
def _gains(expected: Floats, status: Codes, horizon: float, gains: Floats) -> tuple[int, int]:
    """Write the expected returns over the horizon. A missing forecast gets the mean of the others.

    If there is no forecast at all, every gain is 0, so that no earlier bet is kept for its own
    sake. Return how many tradable assets have a forecast, and how many of those are implausibly
    large.
    """
    known, large, total = 0, 0, 0.0
    for i in range(len(expected)):
        if status[i] == TRADABLE and not np.isnan(expected[i]):
            known, total = known + 1, total + expected[i]
            large += abs(expected[i]) > _MOST_FORECAST
    gains[:] = 0.0
    for i in range(len(expected) if known else 0):
        gains[i] = horizon * (total / known if np.isnan(expected[i]) else expected[i])
    return known, large


@kernel
def _excess_over_funding(
    gains: Floats, status: Codes, has_cash: bool, from_cash: bool, excess: Floats
) -> None:
    """Write the gains in excess of what funds a purchase, which is cash or the average asset."""
    total, count = 0.0, 0
    for i in range(len(excess) - has_cash):
        total += gains[i] if status[i] == TRADABLE else 0.0
        count += status[i] == TRADABLE
    funding = gains[-1] if from_cash else total / count if count else 0.0
    for i in range(len(excess)):
        excess[i] = gains[i] - funding if status[i] == TRADABLE else 0.0


@kernel
def _scale_risk(
    own: Floats, shared: Floats, status: Codes, aversion: float, variances: Floats, loadings: Floats
) -> None:
    """Write the covariance times the aversion, with a row for any cash."""
    precision = 0.0
    for i in range(len(own)):
        variances[i] = aversion * own[i]
        precision += 1.0 / variances[i] if status[i] == TRADABLE else 0.0
    for i in range(len(own), len(variances)):
        variances[i] = CASH_VARIANCE_SHARE / precision if precision else 1.0
    for i in range(len(variances)):
        for k in range(shared.shape[1]):
            loadings[i, k] = np.sqrt(aversion) * shared[i, k] if i < len(own) else 0.0


@kernel
def _settle(weights: Floats, held: Floats, cash_is_free: bool) -> bool:
    """Put the sum's rounding error into cash, unless that is on a limit. Say if nothing trades."""
    weights[-1] += 1.0 - summed(weights) if cash_is_free else 0.0
    same = True
    for i in range(len(held)):
        same &= abs(weights[i] - held[i]) <= ROUNDING
    return same
