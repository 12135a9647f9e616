"""The trade that best weighs expected gains against risk and every cost.

It is the problem of `olps_gym.optima.demand`, less ½‖loadings·(w − centre)‖² for common risk.

Given a price for the budget and for each factor, every weight has a closed form. So only those few
prices are searched for, and the time is in proportion to the assets.
"""

import numpy as np

from olps_gym.accounting import costs
from olps_gym.arrays import Floats
from olps_gym.compiling import inner, kernel
from olps_gym.optima.demand import (
    BOOK_ROWS,
    BORROW,
    CENTRE,
    FEE,
    GAIN,
    HELD,
    HIGH,
    IMPACT,
    LOADINGS,
    LOW,
    PULL,
    ROUNDS,
    SLOPE,
    VARIANCE,
    WEIGHT,
    spend_budgets,
)


def best_trade(problem: Floats, short: float) -> Floats:
    """Return the best weights; where the bounds cannot sum to 1, those that come nearest.

    Newton's method minimises the dual over the factors' prices. At the optimum each price equals
    the portfolio's exposure, and half their squared distance bounds what is still to be won.
    """
    factors, assets = len(problem) - LOADINGS, problem.shape[1]
    book, by_factor = np.empty((BOOK_ROWS, assets)), np.zeros((3, factors))
    system = np.empty((factors + 3, factors + 3))
    _solve.run(np.ascontiguousarray(problem, np.float64), float(short), book, by_factor, system)
    weights: Floats = book[WEIGHT]
    return weights


@kernel
def _solve(problem: Floats, short: float, book: Floats, by_factor: Floats, system: Floats) -> None:
    factors, assets = len(problem) - LOADINGS, problem.shape[1]
    prices, step, gap = by_factor[0], by_factor[1], by_factor[2]
    least, length, scale = np.inf, 1.0, 0.0
    for i in range(assets):
        scale += problem[VARIANCE, i] * (problem[LOW, i] < problem[HIGH, i])
    for _ in range(ROUNDS):
        for i in range(assets):
            book[PULL, i] = problem[GAIN, i]
            for k in range(factors):
                book[PULL, i] -= (prices[k] + length * step[k]) * problem[LOADINGS + k, i]
        split = spend_budgets(problem, book, short)
        dual, distance, slope = _objective(problem, book), 0.0, 0.0
        for k in range(factors):
            exposure = 0.0
            for i in range(assets):
                exposure += problem[LOADINGS + k, i] * (book[WEIGHT, i] - problem[CENTRE, i])
            gap[k] = exposure - prices[k] - length * step[k]
            distance, slope = distance + gap[k] * gap[k], slope + gap[k] * step[k]
            dual += (gap[k] * gap[k] - exposure * exposure) / 2
        if distance <= 1e-14 * scale or scale == 0.0:
            break
        if dual > least and slope < 0.0:
            length /= 2
            continue
        for k in range(factors):
            prices[k] += length * step[k]
        least, length = dual, 1.0
        _newton_step(problem, book, split, gap, step, system)


@inner
def _objective(problem: Floats, book: Floats) -> float:
    """Return the objective without the factors' risk."""
    total = 0.0
    for i in range(problem.shape[1]):
        weight = book[WEIGHT, i]
        trade, bet = weight - problem[HELD, i], weight - problem[CENTRE, i]
        total += problem[GAIN, i] * weight - problem[VARIANCE, i] * bet * bet / 2
        total -= costs.fee(problem[FEE, i], trade) + costs.borrow(problem[BORROW, i], weight)
        if problem[IMPACT, i] > 0.0:
            total -= costs.impact(problem[IMPACT, i], trade, 1.0)
    return total


@inner
def _newton_step(
    problem: Floats, book: Floats, split: bool, gap: Floats, step: Floats, system: Floats
) -> None:
    """Solve for the prices' step, with the budgets' prices as two more unknowns."""
    size, row = 2 + len(gap), system[-1]
    for a in range(size):
        for b in range(size):
            system[a, b] = 1.0 if a == b >= 2 else 0.0
        system[a, size] = gap[a - 2] if a >= 2 else 0.0
    for i in range(problem.shape[1]):
        if book[SLOPE, i] > 0.0:
            row[1] = split and book[WEIGHT, i] < 0.0
            row[0] = 1.0 - row[1]
            for k in range(len(gap)):
                row[2 + k] = problem[LOADINGS + k, i]
            for a in range(size):
                for b in range(size):
                    system[a, b] += book[SLOPE, i] * row[a] * row[b]
    for a in range(size):  # Gauss–Jordan; a budget without a free weight has no equation
        for b in range(size):
            factor = system[b, a] / system[a, a] if b != a and system[a, a] > 0.0 else 0.0
            for c in range(size + 1):
                system[b, c] -= factor * system[a, c]
    for k in range(len(gap)):
        step[k] = system[2 + k, size] / system[2 + k, 2 + k]
