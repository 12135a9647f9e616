"""The portfolio problem: mean-variance optimisation with trading costs, within the constraints.

With expected returns g, a covariance Σ, a reference portfolio u and holdings h, the weights
maximise

    g·w − ½·(w − u)ᵀΣ(w − u) − fees(w − h, w).

Any aversion to risk, and the number of periods that a holding lasts, are factors of g and Σ.
"""

import math
from collections import defaultdict
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.compiling import inner, kernel
from olps_gym.errors import SolverError
from olps_gym.markets.status import TRADABLE, is_frozen
from olps_gym.portfolio.constraints import Constraints, unpack, write_bounds
from olps_gym.portfolio.costs import Fees
from olps_gym.portfolio.factors import maximise_with_factors, space_for
from olps_gym.portfolio.groups import Groups, groups_for
from olps_gym.portfolio.optimiser import Objective, bounds_in, scratch_for
from olps_gym.portfolio.solution import Solution, maximise_any

ANY_SHARE = 0.0, 1.0  # of the wealth that the reference portfolio holds outside cash
# The optimiser needs a variance for cash too. It gets this share of the least variance that a mix
# of the assets' specific risks can have.
CASH_VARIANCE_SHARE = 1e-4
# The penalty is this share of each variance. Over the number of rounds, it bounds the error too.
_PROXIMAL, _PROXIMAL_ROUNDS, _SETTLED = 1e-3, 1000, 1e-7
_PENALISED = "gain", "variance", "centre", "held"  # the fields that the penalty reads


class Conditions(NamedTuple):
    """The constraints and fees at one close. By default nothing binds, and trades are free.

    Attributes:
        fees: Their rates, for this account's wealth and this period's length.
        status: Each asset's status, as in `olps_gym.markets.status`.
        max_trade: The largest change of each weight that `participation` allows.
        invested: The bounds on the reference portfolio's share outside cash.
    """

    constraints: Constraints = Constraints()
    fees: Fees = Fees()
    status: Any = TRADABLE
    max_trade: Any = np.inf
    invested: tuple[float, float] = ANY_SHARE


class Problem(NamedTuple):
    """One problem, or many. Each field has the assets on its last axis.

    Attributes:
        gain: Each asset's expected return over the horizon.
        variance: Each asset's specific (idiosyncratic) variance. It must be above 0.
        centre: The reference portfolio, from which risk is measured.
        fees, status, max_trade: As in `Conditions`.
        constraints: Packed.
    """

    gain: Any
    variance: Any
    centre: Any
    held: Any
    fees: Fees
    status: Any
    max_trade: Any
    constraints: Any

    def solve(self, loadings: Floats | None = None) -> Solution:
        """Return the best weights; where their bounds cannot sum to 1, those that come nearest.

        The fields broadcast against the gains and the holdings.

        Args:
            loadings: (..., assets, factors). Σ is the variances plus `loadings @ loadings.T`.
        """
        shape = np.broadcast_shapes(np.shape(self.gain), np.shape(self.held))

        def flat(values: Any, dtype: Any = np.float64, width: int = shape[-1]) -> Any:
            is_shared = math.prod(np.shape(values)[:-1]) == 1
            table = np.empty(width if is_shared else (*shape[:-1], width), dtype)
            table[...] = values
            return table.ravel()

        ready = Problem(
            gain=flat(self.gain),
            variance=flat(self.variance),
            centre=flat(self.centre),
            held=flat(self.held),
            fees=Fees(*map(flat, self.fees)),
            status=flat(self.status, np.int8),
            max_trade=flat(self.max_trade),
            constraints=flat(self.constraints, width=self.constraints.shape[-1]),
        )
        if loadings is not None and loadings.ndim > 2 and loadings.size:
            loadings = np.broadcast_to(loadings, (*shape, loadings.shape[-1]))
            loadings = loadings.reshape(-1, loadings.shape[-1])
            each: Any = {n: np.resize(getattr(ready, n), len(loadings)) for n in _PENALISED}
            ready = ready._replace(**each)
        optimiser = Optimiser(self.constraints, shape[-1], math.prod(shape[:-1]))
        return Solution(*(each.reshape(shape) for each in optimiser.solve(ready, loadings)))


class Optimiser:
    """Reusable working space for solving `count` problems at a time."""

    def __init__(self, constraints: Floats, assets: int, count: int = 1) -> None:
        has_groups = Constraints.has_groups_in(constraints, assets)
        self._sizes, self._scratch = (assets, constraints.shape[-1]), scratch_for(assets)
        self._groups = groups_for(assets) if has_groups else None
        self._solution = Solution(*np.empty((len(Solution._fields), count * assets)))
        self._space = np.empty((0, 0))

    def solve(self, problem: Problem, loadings: Floats | None = None) -> Solution:
        """As `Problem.solve`, for flat, contiguous arrays. The next call overwrites the result.

        Raises:
            SolverError: The factors' multipliers were not found.
        """
        if loadings is None or not loadings.size:
            loadings = space = None
        else:
            loadings = np.ascontiguousarray(loadings, np.float64)
            width = max(self._sizes[0], loadings.shape[1]) + 1
            if self._space.shape[1] < width:
                self._space = space_for(width)
            space = self._space
        variant = _VARIANTS[loadings is None, self._groups is None]
        work = self._scratch, self._groups, space, self._solution
        if variant.run(problem, loadings, *self._sizes, *work):
            return self._solution
        # The covariance is nearly singular. The proximal point method solves a series of problems
        # that are well conditioned, each with a penalty on the distance from the previous answer.
        assert loadings is not None
        penalty, last = _PROXIMAL * (loadings**2).sum(axis=1), problem.held
        for _ in range(_PROXIMAL_ROUNDS):
            gain = problem.gain + penalty * (last - problem.centre)
            nearby = problem._replace(gain=gain, variance=problem.variance + penalty)
            if not variant.run(nearby, loadings, *self._sizes, *work):
                raise SolverError("the optimiser did not converge")
            if np.abs(self._solution.weights - last).max() <= _SETTLED:
                break
            last = self._solution.weights.copy()
        return self._solution


def _solve_each(
    problem: Problem,
    loadings: Floats | None,
    assets: int,
    width: int,
    scratch: Floats,
    groups: Groups | None,
    space: Floats | None,
    solutions: Solution,
) -> bool:
    converged = True
    for k in range(len(solutions.weights) // assets):
        constraints = unpack(problem.constraints[_row(problem.constraints, k, width)], assets)
        spread, impact, borrow = problem.fees
        fees = Fees(
            spread[_row(spread, k, assets)],
            impact[_row(impact, k, assets)],
            borrow[_row(borrow, k, assets)],
        )
        gain, held = (
            problem.gain[_row(problem.gain, k, assets)],
            problem.held[_row(problem.held, k, assets)],
        )
        variance = problem.variance[_row(problem.variance, k, assets)]
        centre = problem.centre[_row(problem.centre, k, assets)]
        objective, own = Objective(variance, centre, held, fees), _row(solutions.weights, k, assets)
        weights, slopes, pools, sells = solutions
        solution = Solution(weights[own], slopes[own], pools[own], sells[own])
        status = problem.status[_row(problem.status, k, assets)]
        max_trade = problem.max_trade[_row(problem.max_trade, k, assets)]
        write_bounds(constraints, held, status, max_trade, 1.0, bounds_in(scratch))
        if space is None:
            maximise_any(objective, gain, constraints, scratch, groups, solution, False)
        elif loadings is not None:
            exposed = loadings[_row(loadings, k, assets)]
            converged &= maximise_with_factors(
                objective, gain, exposed, constraints, scratch, groups, space, solution
            )
    return converged


# Compiled variants with and without factors, and with and without groups.
_VARIANTS = defaultdict[tuple[bool, bool], kernel](partial(kernel, _solve_each))


@inner(forceinline=True)
def _row(values: Any, k: int, size: int) -> slice:
    """Return where problem k lies in a flat array that has numbers for each problem, or for all."""
    first = k * size if len(values) > size else 0
    return slice(first, first + size)


def reference_weights(held: Floats, status: Any, invested: tuple[float, float]) -> Floats:
    """Return the portfolio that takes no view: equal weights, beside the frozen holdings."""
    tradable, frozen = status == TRADABLE, held * is_frozen(status)
    free = 1 - frozen.sum(axis=-1, keepdims=True)
    equal = tradable * free / np.maximum(tradable.sum(axis=-1, keepdims=True), 1)
    return np.asarray(with_share(equal, invested, free) + frozen)


def with_share(weights: Floats, share: tuple[float, float], total: Any = 1.0) -> Floats:
    """Scale long weights until the part outside cash, which comes last, is within these bounds."""
    if share == ANY_SHARE:
        return weights
    invested = weights[..., :-1].sum(axis=-1, keepdims=True)
    risky = weights[..., :-1] * invested.clip(*share) / np.where(invested > 0, invested, np.inf)
    return np.concatenate([risky, total - risky.sum(axis=-1, keepdims=True)], axis=-1)
