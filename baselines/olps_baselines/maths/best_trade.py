"""The trade that best weighs expected gains against risk and every cost.

It is the problem of `olps_gym.optima.demand`, less ½‖loadings·(w − centre)‖² for common risk.

Given a price for the budget and for each factor, every weight has a closed form. So only those few
prices are searched for, and the time is in proportion to the assets.
"""

import numpy as np

from olps_gym.accounting import costs
from olps_gym.accounting.levels import ROUNDS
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
    POOL,
    PULL,
    SLOPE,
    VARIANCE,
    WEIGHT,
    spend_budgets,
    work_for,
)


def best_trade(problem: Floats, short: float, groups: Floats | None = None) -> Floats:
    """Return the best weights; where the bounds cannot sum to 1, those that come nearest.

    Newton's method minimises the dual over the factors' prices. At the optimum each price equals
    the portfolio's exposure, and half their squared distance bounds what is still to be won.
    """
    factors, assets = len(problem) - LOADINGS, problem.shape[1]
    book, by_factor = np.empty((BOOK_ROWS, assets)), np.zeros((3, factors))
    system, by_pool = np.empty((factors + 2, factors + 2)), np.empty((assets + 1, factors + 2))
    groups = np.empty((0, assets)) if groups is None else groups
    problem, work = np.ascontiguousarray(problem, np.float64), work_for(groups)
    solve = _without_groups if work is None else _with_groups
    solve.run(problem, float(short), groups, work, book, by_factor, by_pool, system)
    weights: Floats = book[WEIGHT]
    return weights


def _solve(
    problem: Floats,
    short: float,
    groups: Floats,
    work: Floats | None,
    book: Floats,
    by_factor: Floats,
    by_pool: Floats,
    system: Floats,
) -> None:
    factors, assets = len(problem) - LOADINGS, problem.shape[1]
    prices, step, gap = by_factor[0], by_factor[1], by_factor[2]
    least, length, scale = np.inf, 1.0, 0.0
    for i in range(assets):
        scale += problem[VARIANCE, i] * (problem[LOW, i] < problem[HIGH, i])
    for attempt in range(ROUNDS):
        for i in range(assets):
            book[PULL, i] = problem[GAIN, i]
            for k in range(factors):
                book[PULL, i] -= (prices[k] + length * step[k]) * problem[LOADINGS + k, i]
        split = spend_budgets(problem, book, short, groups, work, attempt > 0)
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
        _newton_step(problem, book, split, gap, step, by_pool, system)


_without_groups, _with_groups = kernel(_solve), kernel(_solve)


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
    problem: Floats,
    book: Floats,
    split: bool,
    gap: Floats,
    step: Floats,
    by_pool: Floats,
    system: Floats,
) -> None:
    """Solve for the prices' step, with the surcharge on shorts as one more unknown, the first.

    Weights that share a price keep their sum, so only their differences from their mean count.
    """
    size, row = 1 + len(gap), system[-1]
    for a in range(size):
        for b in range(size):
            system[a, b] = 1.0 if a == b > 0 else 0.0
        system[a, size] = gap[a - 1] if a else 0.0
    for i in range(problem.shape[1]):
        for a in range(size + 1):
            by_pool[int(book[POOL, i]), a] = 0.0
    for i in range(problem.shape[1]):
        slope, sums = book[SLOPE, i], by_pool[int(book[POOL, i])]
        if slope > 0.0:
            _write_row(problem, book, split, i, row)
            for a in range(size + 1):
                sums[a] += slope * row[a]
    for i in range(problem.shape[1]):
        slope, sums = book[SLOPE, i], by_pool[int(book[POOL, i])]
        if slope > 0.0:
            _write_row(problem, book, split, i, row)
            for a in range(size):
                row[a] -= sums[a] / sums[size]
                for b in range(a + 1):
                    system[a, b] = system[b, a] = system[a, b] + slope * row[a] * row[b]
    for a in range(size):  # Gauss–Jordan; a surcharge that moves nothing has no equation
        for b in range(size):
            factor = system[b, a] / system[a, a] if b != a and system[a, a] > 0.0 else 0.0
            for c in range(size + 1):
                system[b, c] -= factor * system[a, c]
    for k in range(len(gap)):
        step[k] = system[1 + k, size] / system[1 + k, 1 + k]


@inner(forceinline=True)
def _write_row(problem: Floats, book: Floats, split: bool, i: int, row: Floats) -> None:
    """Write what an asset pays of the surcharge, of each factor's price and of its pool's."""
    row[0], row[-1] = split and book[WEIGHT, i] < 0.0, 1.0
    for k in range(len(problem) - LOADINGS):
        row[1 + k] = problem[LOADINGS + k, i]
