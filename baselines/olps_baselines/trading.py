"""From forecasts to the trade that pays.

With gains g over the H periods that a holding is likely to last, the returns' covariance Σ, an
aversion to risk γ, holdings h and a portfolio u that takes no view, the next weights maximise

    g·w − (γH/2)·(w − u)ᵀΣ(w − u) − fees(w − h) − impact(w − h) − H·borrowing(w).
"""

from typing import Any

import numpy as np

from olps_baselines.base import OccasionalTrader, positive
from olps_baselines.forecasting.risk import FACTORS, RiskModel, own_share
from olps_baselines.maths.best_trade import best_trade
from olps_gym import InputError, View, checks
from olps_gym.accounting import costs
from olps_gym.accounting.frictions import Depth
from olps_gym.accounting.levels import clip
from olps_gym.accounting.limits import ROUNDING, reachable
from olps_gym.accounting.mandate import ANY_SHARE
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import kernel
from olps_gym.markets.status import TRADABLE, is_frozen
from olps_gym.optima import demand as rows

_RECENT = 250  # periods, whose mean length stands for that of the next
_MOST_FORECAST = 0.5  # for the usual asset; more is no return in one period


class Trader(OccasionalTrader):
    """Weighs gains against risk and every cost, within every limit."""

    long_only = False

    def reset(self, view: View) -> None:
        terms, columns = view.terms, len(view.weights)
        self._limits, self._spread, self._borrow = terms.limits(), terms.spread, terms.borrow_rates
        self._no_impact, self._any_size = np.zeros(columns), np.full(columns, np.inf)
        self._share = terms.opening_share  # of u, outside cash

    def problem(
        self,
        view: View,
        liquidity: tuple[Floats, Floats, Codes],
        gains: Floats,
        risk: RiskModel,
        horizon: float,
        aversion: float,
    ) -> Floats:
        """Return the formula's numbers as `best_trade` takes them. The aversion is γH."""
        terms, held = view.terms, view.weights
        if len(waiting := view.waiting):  # the next trade starts from the last order on its way
            held = view.project(waiting[-1])
        impact, room, status = liquidity
        problem = np.zeros((rows.LOADINGS + FACTORS, len(held)))
        problem[rows.FEE], problem[rows.IMPACT] = self._spread, impact
        if terms.short:
            problem[rows.BORROW] = horizon * self._borrow * _period_years(view)
        _add_bets.run(problem, gains, risk.volatility, risk.loadings, aversion, held, status)
        if self._share != ANY_SHARE:
            _move_centre.run(problem[rows.CENTRE], status, *self._share)
        _add_bounds.run(problem, self._limits.least, self._limits.most, terms.short, room, status)
        return problem

    def _trade(self, view: View, problem: Floats) -> Floats | None:
        weights = best_trade(problem, view.terms.short, self._limits.groups)
        return None if _same.run(weights, problem[rows.HELD]) else view.project(weights)

    def _liquidity(self, view: View) -> tuple[Floats, Floats, Codes]:
        """Return the impact of trading all the wealth, the largest trades, and what can trade."""
        terms, status = view.terms, view.status[-1]
        if terms.capital is None:
            return self._no_impact, self._any_size, status
        status, rate, room = Depth.of(terms, view.liquidity, status)
        return costs.impact(rate, 1.0, view.wealth), room / view.wealth, status

    def _check_order(self, view: View, read: int) -> None:
        if view.period < read:
            raise InputError(f"{self.name} has seen later rows than these: call reset() first")


class ForecastTrader(Trader):
    """Makes the trade that pays, from anyone's expected returns.

    Without a view it holds cash, as far as `exposure` allows, or equal weights if there is none.

    Args:
        forecast: Each asset's expected return per period over the next `horizon`, where 0.01 is
            1%. Give it as you would one asset feature: a function of the market, which is checked
            for looking ahead, a table, or the name of a field.
        horizon: For how many periods the forecast holds, and so has time to pay for a trade.
        risk_aversion: 1 is Kelly's bet, and 2 bets half as much.
        name: What tables call it.
    """

    about = "Trades on your forecast, where that pays for the trade"

    def __init__(
        self,
        forecast: Any,
        horizon: float = 1,
        risk_aversion: float = 1,
        name: str = "forecast-trader",
    ) -> None:
        if forecast is None or isinstance(forecast, np.ndarray):
            raise InputError(
                "forecast must be a DataFrame by date and asset, or a function for one"
            )
        self.forecast, self.name = forecast, name
        self.horizon = checks.number("horizon", horizon, 1)
        self.risk_aversion = positive("risk_aversion", risk_aversion)

    @property
    def own_features(self) -> Any:
        return self.forecast

    def reset(self, view: View) -> None:
        super().reset(view)
        self._risk, self._period = RiskModel(len(view.weights) - view.terms.has_cash), 0
        self._share = (self._share[0],) * 2 if view.terms.has_cash else ANY_SHARE
        self.lacked_history = True

    def expected_returns(self, view: View) -> Floats:
        """Return the forecast for each asset but cash at this close; NaN where there is none."""
        if len(found := view.own_features) != 1:
            raise InputError(f"forecast must be one table, but it has these: {', '.join(found)}")
        return next(iter(found.values()))

    def order(self, view: View) -> Floats | None:
        self._check_order(view, self._period)
        for period in range(self._period, view.period):
            self._risk.read(view.relatives, view.status, period)
        self._period, gains = view.period, np.empty(len(view.weights))
        known, large = _gains.run(self.expected_returns(view), view.status[-1], self.horizon, gains)
        if 2 * large > known:
            raise InputError(
                f"most forecasts are beyond ±{_MOST_FORECAST:.0%}: give expected returns per "
                "period, where 0.01 is 1%, and not prices, ranks or percent"
            )
        if not (known and view.period):
            return None
        self.lacked_history = False
        if view.terms.cash is not None:
            gains[-1] = self.horizon * ((1 + view.terms.cash) ** _period_years(view) - 1)
        liquidity, aversion = self._liquidity(view), self.horizon * self.risk_aversion
        problem = self.problem(view, liquidity, gains, self._risk, self.horizon, aversion)
        return self._trade(view, problem)


def _period_years(view: View) -> float:
    lately = view.period_years[-_RECENT:]
    return float(lately.sum()) / max(len(lately), 1)


@kernel
def _gains(expected: Floats, status: Codes, horizon: float, gains: Floats) -> tuple[int, int]:
    """Count the tradable assets' forecasts, and the absurd. One that is missing is their mean."""
    known, large, total = 0, 0, 0.0
    for i in range(len(expected)):
        if status[i] == TRADABLE and not np.isnan(expected[i]):
            known, total = known + 1, total + expected[i]
            large += abs(expected[i]) > _MOST_FORECAST
    for i in range(len(expected)):
        gains[i] = horizon * (total / known if np.isnan(expected[i]) else expected[i])
    return known, large


@kernel
def _move_centre(centre: Floats, status: Codes, least: float, most: float) -> None:
    """Move money between cash and the tradable assets, until the rest is within these bounds."""
    count = 0
    for i in range(len(centre) - 1):
        count += status[i] == TRADABLE
    moved = clip(1.0 - centre[-1], least, most) - (1.0 - centre[-1]) if count else 0.0
    for i in range(len(centre) - 1):
        centre[i] += moved / count if status[i] == TRADABLE else 0.0
    centre[-1] -= moved


@kernel
def _add_bets(
    problem: Floats,
    gains: Floats,
    volatility: Floats,
    loadings: Floats,
    aversion: float,
    held: Floats,
    status: Codes,
) -> None:
    """Fill in the gains and the risks of a problem for `best_trade`."""
    free, count = 1.0, 0
    for i in range(len(held)):
        free -= held[i] * is_frozen(status[i])
        count += status[i] == TRADABLE
    for i in range(len(held)):
        problem[rows.HELD, i], problem[rows.VARIANCE, i] = held[i], 1.0
        if status[i] != TRADABLE:
            problem[rows.CENTRE, i] = held[i] * is_frozen(status[i])
            continue
        problem[rows.GAIN, i], problem[rows.CENTRE, i] = gains[i], free / count
        deviation = np.sqrt(aversion) * volatility[i]
        variance = deviation * deviation
        if i < loadings.shape[1]:
            problem[rows.VARIANCE, i] = variance * own_share(loadings, i)
            for k in range(FACTORS):
                problem[rows.LOADINGS + k, i] = deviation * loadings[k, i]
        else:  # cash moves against the market, and the solver needs every variance above 0
            problem[rows.VARIANCE, i], problem[rows.LOADINGS, i] = variance / 100, -deviation


@kernel
def _add_bounds(
    problem: Floats, least: Floats, most: Floats, short: float, room: Floats, status: Codes
) -> None:
    """Fill in each weight's bounds. As in the accounting, a trade's room comes first."""
    for i in range(len(status)):
        low, high = reachable(problem[rows.HELD, i], status[i], room[i], short)
        problem[rows.LOW, i] = clip(least[i], low, high)
        problem[rows.HIGH, i] = clip(most[i], low, high)


@kernel
def _same(weights: Floats, held: Floats) -> bool:
    same = True
    for i in range(len(held)):
        same &= abs(weights[i] - held[i]) <= ROUNDING
    return same
