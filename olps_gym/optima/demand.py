"""The trade that pays, where each asset's risk is its own.

It maximises, over weights w that sum to 1 within their bounds and the limits on groups and shorts,

    Σ [gain·w − ½·variance·(w − centre)² − fee·|w − held| − impact·|w − held|^1.5 − borrow·w⁻].

Given a price for the budget, every weight has a closed form, so only that price is searched for.
"""

import numpy as np

from olps_gym.accounting import groups as grouped
from olps_gym.accounting.levels import ROUNDS, clip, next_price
from olps_gym.arrays import Flags, Floats
from olps_gym.compiling import inner, kernel

# The rows of a problem, which has a column for each asset. Any factors' loadings come last.
GAIN, VARIANCE, CENTRE, HELD, FEE, IMPACT, BORROW, LOW, HIGH, LOADINGS = range(10)
# The rows of the solver's book: each weight, its derivative by its gain, its group if that has a
# price of its own, its gain less any factors' prices, and the first two again for one budget.
WEIGHT, SLOPE, POOL, PULL, _PART, _PART_SLOPE, BOOK_ROWS = range(7)


def work_for(groups: Floats) -> Floats | None:
    """Return the working space that these groups need, if they have limits."""
    return grouped.work_for(groups.shape[-1], LOW) if groups.shape[-2] else None


def solve_each(problems: Floats, short: float, groups: Floats) -> tuple[Floats, Flags]:
    """Return a book for each problem, and whether the limit on shorts binds in it.

    Args:
        groups: Those of `Limits`, for each problem or once for all.
    """
    count, _, assets = problems.shape
    books, splits = np.empty((count, BOOK_ROWS, assets)), np.empty(count, bool)
    work = work_for(groups)
    solve = _without_groups if work is None else _with_groups
    solve.run(problems, short, groups, work, books, splits)
    return books, splits


def _solve_each(
    problems: Floats,
    short: float,
    groups: Floats,
    work: Floats | None,
    books: Floats,
    splits: Flags,
) -> None:
    for k in range(len(problems)):
        for i in range(problems.shape[2]):
            books[k, PULL, i] = problems[k, GAIN, i]
        splits[k] = spend_budgets(
            problems[k], books[k], short, groups[k % len(groups)], work, False
        )


_without_groups, _with_groups = kernel(_solve_each), kernel(_solve_each)


@inner
def spend_budgets(
    problem: Floats, book: Floats, short: float, groups: Floats, work: Floats | None, warm: bool
) -> bool:
    """Write the best weights at the book's pulls, and say whether the limit on shorts binds.

    `warm` says that the work has just served a problem like this one.
    """
    must_sell, must_buy, unit = 0.0, 0.0, 1e-12
    for i in range(problem.shape[1]):
        book[SLOPE, i], book[POOL, i] = 0.0, 0.0
        if problem[LOW, i] < problem[HIGH, i]:
            unit = clip(abs(book[PULL, i]) + problem[FEE, i] + problem[VARIANCE, i], unit, np.inf)
        must_sell -= clip(problem[HIGH, i], -np.inf, 0.0)
        must_buy += clip(problem[LOW, i], 0.0, np.inf)
    if work is not None:
        low, high, weights = problem[LOW], problem[HIGH], book[WEIGHT]
        count = grouped.arrange(problem[:LOW], book[PULL], low, high, groups, work, weights)
        split = grouped.solve(_demand, work, count, short, unit, warm)
        grouped.unpack(work, count, weights, book[SLOPE], book[POOL])
        return split
    limit = clip(must_buy - 1.0, clip(must_sell, short, np.inf), np.inf)
    split = _spend(problem, book, -np.inf, np.inf, 1.0, unit) > limit + 1e-12
    if split:  # longs and shorts then have a budget each
        _spend(problem, book, 0.0, np.inf, 1.0 + limit, unit)
        _spend(problem, book, -np.inf, 0.0, -limit, unit)
    return split


@inner
def _spend(
    problem: Floats, book: Floats, least: float, most: float, budget: float, reach: float
) -> float:
    """Write the weights' parts from `least` to `most`, at the price that spends the budget.

    Parts below 0 alone are added to the longs that are there. Return how much is sold short.
    """
    assets = problem.shape[1]
    cheap, dear, price = -np.inf, np.inf, 0.0
    for _ in range(ROUNDS):
        excess, slope = -budget, 0.0
        for i in range(assets):
            weight, change = problem[LOW, i], 0.0
            if problem[LOW, i] < problem[HIGH, i]:
                weight, change = _demand(problem, i, book[PULL, i] - price, 0.0)
            part = clip(clip(weight, problem[LOW, i], problem[HIGH, i]), least, most)
            change = change if part == weight else 0.0
            book[_PART, i], book[_PART_SLOPE, i] = part, change
            excess, slope = excess + part, slope + change
        if abs(excess) <= 1e-13 or dear - cheap <= 1e-15 * abs(price):
            break
        cheap, dear = (price, dear) if excess > 0.0 else (cheap, price)
        reach *= 2
        price = next_price(price, excess / slope, cheap, dear, reach)
    sold = 0.0
    for i in range(assets):
        book[WEIGHT, i] = book[_PART, i] + (0.0 if most else book[WEIGHT, i])
        book[SLOPE, i] = book[_PART_SLOPE, i] + (0.0 if most else book[SLOPE, i])
        sold -= clip(book[WEIGHT, i], -np.inf, 0.0)
    return sold


@inner(forceinline=True)
def _demand(problem: Floats, i: int, pull: float, surcharge: float) -> tuple[float, float]:
    """Return an asset's best weight without bounds at a gain of `pull`, and its derivative."""
    held, variance, impact = problem[HELD, i], problem[VARIANCE, i], 0.75 * problem[IMPACT, i]
    centre, fee = problem[CENTRE, i], problem[FEE, i]
    # A weight is short if selling still pays at 0. To know that first saves an erratic branch.
    marginal_cost = fee + 2.0 * impact * np.sqrt(abs(held)) if impact else fee
    is_short = pull + variance * centre < (marginal_cost if held < 0.0 else -marginal_cost)
    borrow = is_short * (problem[BORROW, i] + surcharge)
    net = pull + borrow - variance * (held - centre)
    spare = clip(abs(net) - fee, 0.0, np.inf)
    if impact == 0.0:
        size, slope = spare / variance, 1.0 / variance
    else:
        root = spare / (impact + np.sqrt(impact * impact + variance * spare))  # of the size
        size, slope = root * root, root / (variance * root + impact)
    weight = held + np.copysign(size, net)
    is_free = (borrow == 0.0) | (weight <= 0.0)  # else the fee for borrowing keeps it at 0
    return weight * is_free, slope * (is_free & (abs(net) >= fee))
