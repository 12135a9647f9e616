"""Mean-variance optimisation with trading costs, as a differentiable layer.

Unlike a softmax, it can leave the holdings exactly as they are.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from olps_agents.implicit_gradient import with_implicit_gradient
from olps_gym import InputError
from olps_gym.markets.status import FROZEN, OUTSIDE, TRADABLE
from olps_gym.portfolio.constraints import Constraints
from olps_gym.portfolio.costs import Fees, one_side
from olps_gym.portfolio.problem import Conditions, Problem, reference_weights

Numbers = Tensor | float


def trade_that_pays(
    worth: Tensor,
    holdings: Tensor,
    risk: Numbers,
    *,
    cost: Numbers = 0.0,
    floor: Numbers = 0.0,
    cap: Numbers = torch.inf,
    short: float = 0.0,
    borrow: Numbers = 0.0,
    impact: Numbers = 0.0,
    reach: Tensor | None = None,
    tradable: Tensor | None = None,
) -> Tensor:
    """Return the allowed weights that best trade expected returns off against risk and costs.

    This is mean-variance optimisation with trading costs. With u equal weights and h the holdings,
    it maximises

        Σ [worth·w − ½·risk·(w − u)² − ½·cost·|w − h| − impact·|w − h|^1.5 − borrow·w⁻].

    A weight stays where it is unless moving it gains more than its fee. The result is
    differentiable in `worth`, `holdings` and `risk`. The solver itself runs on the CPU.

    Args:
        worth: Each asset's expected return over the periods for which it will be held, in the shape
            (..., assets). The other numbers broadcast against it.
        holdings: The present weights, in the same shape.
        risk: An asset's variance, times the number of those periods. It must be above 0.
        cost, floor, cap, short: As in the environment.
        borrow: The fee on a negative weight, over those periods.
        impact: The market impact of trading the whole wealth.
        reach: How far each weight may move.
        tradable: Where it is false, the holding is kept.
    """
    if not bool((torch.as_tensor(risk) > 0).all()):
        raise InputError("risk must be above 0")
    for name, values in {"worth": worth, "holdings": holdings}.items():
        if not values.isfinite().all():
            raise InputError(f"{name} must be finite")
    sizes = {"cost": cost, "floor": floor, "cap": cap, "short": short, "borrow": borrow}
    for name, size in (
        sizes | {"impact": impact, "reach": 0.0 if reach is None else reach}
    ).items():
        if not np.all(_array(size) >= 0):
            raise InputError(f"{name} must be 0 or more")
    floors, caps, _ = np.broadcast_arrays(_array(floor), _array(cap), _array(worth))
    if (floors > caps).any() or floors.sum(-1).max() > 1 + 1e-6 or caps.sum(-1).min() < 1 - 1e-6:
        raise InputError("no weights between floor and cap sum to 1")
    fees = Fees(one_side(cost), impact, borrow)
    limits = Constraints(_array(floor), _array(cap), short=short)
    conditions = Conditions(limits, fees, max_trade=np.inf if reach is None else reach)
    tradable = (torch.ones_like(worth) if tradable is None else tradable).bool()
    return best_weights(worth, holdings, risk, tradable, conditions)


def best_weights(
    gain: Tensor,
    held: Tensor,
    risk: Numbers,
    tradable: Tensor,
    conditions: Conditions,
    loadings: Tensor | None = None,
) -> Tensor:
    """Do as `trade_that_pays` does, with the terms given as `Conditions` and left unchecked.

    With (..., assets, factors) `loadings`, the covariance is `risk` plus their products.
    """
    holdings, movable, max_trade = _array(held), _array(tradable), _array(conditions.max_trade)
    status = _status(movable, conditions)
    loadings = loadings if loadings is not None and loadings.numel() else None
    problem = Problem(
        gain=_array(gain),
        variance=_array(risk),
        centre=reference_weights(holdings, status, conditions.invested),
        held=holdings,
        fees=Fees(*(0.0 if rate is None else _array(rate) for rate in conditions.fees)),
        status=status,
        max_trade=max_trade,
        constraints=conditions.constraints.packed(held.shape[-1]),
    )
    found = problem.solve(None if loadings is None else _array(loadings))

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=gain.dtype, device=gain.device)

    risk = tensor(risk)
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in (gain, held, risk))):
        return tensor(found.weights)

    # An unconstrained weight moves with its expected return. One that stayed where it was, or
    # moved as far as it could, moves with its holding.
    weights, slopes = found.weights, found.slopes
    moved, (least, most) = abs(weights - holdings), _bounds(problem)
    stayed = (moved == 0) & ~(movable & ((weights <= least) | (weights >= most)))
    follows = (slopes == 0) & (stayed | (moved >= max_trade * (1 - 1e-6)))
    # Under market impact, a weight that moves also follows its holding in part.
    by_holding = follows + (slopes > 0) * (1 - slopes * problem.variance)
    active = tensor(weights - problem.centre)
    marginal = gain - risk * active
    if loadings is not None:
        marginal = marginal - shared_risk(loadings, active)
    change = tensor(slopes) * marginal + tensor(by_holding) * held
    return with_implicit_gradient(found, change, loadings)


def shared_risk(loadings: Tensor, weights: Tensor) -> Tensor:
    """Return each asset's covariance with a portfolio, by way of the factors."""
    return (loadings * (weights.unsqueeze(-1) * loadings).sum(-2, keepdim=True)).sum(-1)


def reference_of(held: Tensor, tradable: Tensor, conditions: Conditions) -> Tensor:
    """Return the portfolio from which `best_weights` measures risk."""
    status = _status(_array(tradable), conditions)
    return torch.from_numpy(reference_weights(_array(held), status, conditions.invested)).to(held)


def _status(tradable: Any, conditions: Conditions) -> Any:
    leaving = _array(conditions.status) == OUTSIDE
    return np.where(tradable, TRADABLE, np.where(leaving, OUTSIDE, FROZEN))


def _bounds(problem: Problem) -> tuple[Any, Any]:
    limits = Constraints.unpacked(problem.constraints, problem.held.shape[-1])
    if limits.default_floor.any():
        limits = limits.among(np, problem.status == TRADABLE)
    return limits.bounds()


def holding_values(
    gain: Tensor, held: Tensor, risk: Numbers, tradable: Tensor, conditions: Conditions
) -> Tensor:
    """Return the marginal value of each holding to the next trade.

    That is its marginal utility, limited to the fee that buying or selling it would cost. It stands
    in for everything that comes after the end of a rollout.
    """
    with torch.no_grad():
        count = tradable.sum(-1, keepdim=True).clamp(min=1)
        marginal_utility = (gain - risk * (held - 1 / count)) * tradable
        fee = torch.as_tensor(conditions.fees.spread).to(held)
        return (marginal_utility - marginal_utility.sum(-1, keepdim=True) / count).clamp(-fee, fee)


def _array(values: Numbers) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values
