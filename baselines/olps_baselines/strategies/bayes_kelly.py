"""Kelly's bet on Bayesian forecasts, made only where it pays for the trade. It has no paper.

With forecasts μ of the leads over the H periods that a holding is likely to last, their covariance
Σ, equal weights u, holdings h and a certainty c from 0 to 1, the next weights maximise

    μ·w − (H/2c)·(w − u)ᵀΣ(w − u) − fees(w − h) − impact(w − h) − H·borrowing(w).
"""

import numpy as np
import pandas as pd

from olps_baselines.base import OccasionalTrader, positive
from olps_baselines.forecasting.forecaster import HALF_LIFE, Forecaster
from olps_baselines.forecasting.risk import FACTORS, own_share
from olps_baselines.maths.best_trade import best_trade
from olps_gym import InputError, View, checks
from olps_gym.accounting import costs
from olps_gym.accounting.frictions import Depth
from olps_gym.accounting.limits import ROUNDING, clip, reachable
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import kernel
from olps_gym.markets.status import FROZEN, TRADABLE
from olps_gym.optima import demand as rows
from olps_gym.tuning import Range

_LONGEST_HOLDING = 250
_LEAST_CERTAINTY = 1e-3


class BayesKelly(OccasionalTrader):
    """Learns which effects its market has, and bets on them as far as the evidence goes.

    Args:
        half_life: After how many periods evidence counts half.
        fraction: The share of Kelly's bet that it makes when it is certain.
    """

    name = "bayes-kelly"
    about = "Learns which effects the market has, and bets where that pays for the trade"
    tuning = {"half_life": Range(100, 10_000, log=True), "fraction": Range(0.01, 1, log=True)}
    long_only = False

    def __init__(self, half_life: float = HALF_LIFE, fraction: float = 1) -> None:
        self.half_life = checks.number("half_life", half_life, 1)
        self.fraction = positive("fraction", fraction, 1)

    def reset(self, view: View) -> None:
        terms, columns = view.terms, len(view.weights)
        wait = terms.delay + (terms.fill == "open")
        self._forecaster = Forecaster(columns - (terms.cash is not None), self.half_life, wait)
        self._limits, self._spread = terms.limits(), terms.spread
        self._no_impact, self._any_size = np.zeros(columns), np.full(columns, np.inf)

    def order(self, view: View) -> Floats | None:
        forecaster, terms = self._read(view), view.terms
        risk, fees = forecaster.risk, self._spread
        impact, room, status = self._liquidity(view)
        held = view.weights
        if len(waiting := view.waiting):  # the next trade starts from the last order on its way
            held = view.project(waiting[-1])

        horizon = _holding_time.run(fees, impact, status, risk.volatility, forecaster.strength)
        gains = forecaster.expected(keep=1 - 1 / horizon)
        aversion = horizon / (self.fraction * max(forecaster.certainty, _LEAST_CERTAINTY))
        lately = view.period_years[-_LONGEST_HOLDING:] if terms.short else ()
        borrow = horizon * terms.borrow * float(np.mean(lately)) if len(lately) else 0.0
        problem = np.zeros((rows.LOADINGS + FACTORS, len(held)))
        problem[rows.FEE], problem[rows.IMPACT], problem[rows.BORROW] = fees, impact, borrow
        _add_bets.run(problem, gains, risk.volatility, risk.loadings, aversion, held, status)
        _add_bounds.run(problem, self._limits.least, self._limits.most, terms.short, room, status)
        weights = best_trade(problem, terms.short)
        return None if _same.run(weights, held) else view.project(weights)

    def beliefs(self) -> pd.DataFrame:
        """Return what it learned in its last run.

        Returns:
            A row for each of a few hundred values of `view.period`, and for each effect the columns
            "strength", "low" and "high": the posterior mean and its 95% interval. A strength of
            −0.1 says that a signal of 1 foretells a lead of −0.1 volatilities.

        Raises:
            InputError: It has not run.
        """
        if not hasattr(self, "_forecaster"):
            raise InputError(f"{self.name} has no beliefs yet: run it in a backtest first")
        return self._forecaster.beliefs.table()

    def _read(self, view: View) -> Forecaster:
        """Bring the forecaster up to the view's close."""
        if view.period < self._forecaster.period:
            raise InputError(f"{self.name} has seen later rows than these: call reset() first")
        bars = view.fields if view.terms.fill == "open" else None
        while self._forecaster.period < view.period:
            self._forecaster.read(view.relatives, view.status, bars)
        return self._forecaster

    def _liquidity(self, view: View) -> tuple[Floats, Floats, Codes]:
        """Return the impact of trading all the wealth, the largest trades, and what can trade."""
        terms, status = view.terms, view.status[-1]
        if terms.capital is None:
            return self._no_impact, self._any_size, status
        status, rate, room = Depth.of(terms, view.liquidity, status)
        return costs.impact(rate, 1.0, view.wealth), room / view.wealth, status


@kernel
def _holding_time(
    fees: Floats, impact: Floats, status: Codes, volatility: Floats, strength: float
) -> float:
    """Return 1 plus the periods that a usual forecast takes to pay for buying an equal share."""
    count, price, forecast = 0, 0.0, 1e-300
    for i in range(len(status)):
        count += status[i] == TRADABLE
    for i in range(len(status)):
        if status[i] == TRADABLE:
            price += fees[i] + impact[i] / np.sqrt(count)
            forecast += np.sqrt(2 / np.pi) * strength * volatility[i]  # its mean size, if normal
    return clip(1.0 + price / forecast, 1.0, float(_LONGEST_HOLDING))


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
        free -= held[i] * (status[i] == FROZEN)
        count += status[i] == TRADABLE
    for i in range(len(held)):
        problem[rows.HELD, i], problem[rows.VARIANCE, i] = held[i], 1.0
        if status[i] != TRADABLE:
            problem[rows.CENTRE, i] = held[i] * (status[i] == FROZEN)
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
