"""The best policy without costs, on a market whose generator states its means and covariances."""

import numpy as np

from olps_gym.accounting.frictions import Prices
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.evaluation.view import View
from olps_gym.markets.covariances import Covariances
from olps_gym.markets.market import Market
from olps_gym.portfolio.costs import Fees
from olps_gym.portfolio.problem import CASH_VARIANCE_SHARE, Optimiser, Problem
from olps_gym.portfolio.risk import Covariance


class Oracle:
    """Holds the allowed weights with the greatest mean less half the variance.

    It alone is told the market's `expected` and `covariance`, so its backtests are flagged like
    those of an agent with hindsight.
    """

    name, hindsight = "best", True

    def prepare(self, market: Market, terms: Terms, rows: range) -> None:
        self._run = market, terms, rows

    def reset(self, view: View) -> None:
        self._first, self._weights = view.period, best_weights(*self._run)

    def act(self, view: View) -> Floats:
        return view.project(self._weights[view.period - self._first])


def why_not_myopic(terms: Terms) -> str:
    """Say which term makes the best weights depend on more than the next period, if one does."""
    causes = {
        "trades have costs": terms.spread.any() or terms.capital is not None,
        "orders are filled late": terms.delay or terms.fill != "close",
        "max_turnover limits the trades": terms.max_turnover is not None,
        "a drawdown limit stops the account": terms.stops,
        "withdrawals can empty the account": terms.withdraws,
    }
    return next((cause for cause, applies in causes.items() if applies), "")


def best_weights(market: Market, terms: Terms, rows: range) -> Floats:
    """Return the oracle's weights in these periods."""
    if market.expected is None or market.covariances is None:
        raise InputError(f"the best weights need expected and covariance, which {market} lacks")
    prices, risky, width = Prices.of(market, terms), market.n_assets, len(terms.assets)
    gains = np.hstack([market.expected, prices.relatives[:, risky:]]) - 1
    conditions = terms.conditions(periods_per_year=1)
    borrow = np.outer(market.period_years, conditions.fees.borrow * np.ones(width))
    packed, zeros = conditions.constraints.packed(width), np.zeros(width)
    optimiser, any_size = Optimiser(packed, width), np.full(width, np.inf)
    weights, held, status = np.empty((len(rows), width)), zeros.copy(), np.array(prices.status)
    variances, loadings = _risks(market.covariances.of_rows(rows), width)
    for k, row in enumerate(rows):
        fees, own = Fees(zeros, zeros, borrow[row]), k % len(variances)
        numbers = gains[row], variances[own], zeros, held, fees, status[row], any_size
        # The last weights change no answer, but they start the search near it.
        weights[k] = held[:] = optimiser.solve(Problem(*numbers, packed), loadings[own]).weights
    return weights


def _risks(stated: Covariances, width: int) -> tuple[Floats, Floats]:
    """Return each period's specific variances and loadings, with cash; or one of each for all."""
    own, loadings = np.array(stated.specific, order="C"), np.array(stated.loadings, order="C")
    if not own.all():  # the optimiser needs specific variances above 0
        own, loadings = Covariance.of(stated.dense())
    if width == own.shape[1]:
        return own, loadings
    of_cash = CASH_VARIANCE_SHARE / (1 / own).sum(axis=1, keepdims=True)
    return np.hstack([own, of_cash]), np.pad(loadings, ((0, 0), (0, 1), (0, 0)))
