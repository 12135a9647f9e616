"""The trade that pays, as a layer. Unlike a softmax, it can decline to trade."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from olps_agents.budgets import within_budgets
from olps_agents.limits import TensorLimits
from olps_gym import InputError
from olps_gym.accounting.limits import ANY_EXPOSURE
from olps_gym.accounting.mandate import with_share
from olps_gym.optima import demand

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
    """Return the allowed weights that weigh each asset's worth best against risk and costs.

    With u equal weights and h the holdings, it maximises

        Σ [worth·w − ½·risk·(w − u)² − ½·cost·|w − h| − impact·|w − h|^1.5 − borrow·w⁻].

    A weight stays where it is unless moving it gains more than its fee. The gradient reaches
    `worth`, `holdings` and `risk`. The search itself runs on the CPU.

    Args:
        worth, holdings: (..., assets). The other numbers broadcast against them.
        risk: Above 0: an asset's variance, times the periods over which it will be held.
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
    limits = TensorLimits(floor, short, cap, cost / 2, borrow, impact, reach)
    tradable = (torch.ones_like(worth) if tradable is None else tradable).bool()
    return best_weights(worth, holdings, risk, tradable, limits)


def best_weights(
    worth: Tensor, held: Tensor, risk: Numbers, tradable: Tensor, limits: TensorLimits
) -> Tensor:
    """`trade_that_pays`, with the terms as the networks have them."""
    centre, low, high = _centre_and_bounds(_array(held), _array(tradable), limits)
    shape = np.broadcast_shapes(worth.shape, held.shape)
    problems = np.empty((*shape[:-1], demand.LOADINGS, shape[-1]))
    rows = worth, risk, centre, held, limits.spread, limits.impact, limits.borrow, low, high
    for row, values in enumerate(rows):
        problems[..., row, :] = _array(values)
    problems = problems.reshape(-1, *problems.shape[-2:])
    books, splits = demand.solve_each(problems, float(limits.short), _groups(limits, shape))
    found, slopes, pools = (books[:, row].reshape(shape) for row in range(demand.PULL))

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=worth.dtype, device=worth.device)

    weights, risk = tensor(found), tensor(risk)
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in (worth, held, risk))):
        return weights

    # The implicit function theorem. A free weight follows its pull. One that stayed, or moved as
    # far as it could, follows its holding. What that adds up to is taken from the free ones.
    moved = abs(found - _array(held))
    follows = (
        (slopes == 0) & (moved == 0) & ~(_array(tradable) & ((found <= low) | (found >= high)))
    )
    if limits.reach is not None:
        follows |= (slopes == 0) & (moved >= _array(limits.reach) * (1 - 1e-6))
    by_holding = follows + (slopes > 0) * (1 - slopes * _array(risk))  # impact draws it along
    change = tensor(slopes) * (worth - risk * tensor(found - centre)) + tensor(by_holding) * held
    sells = splits.reshape(*shape[:-1], 1) & (found < 0)
    return weights + within_budgets(
        change - change.detach(), slopes, pools if pools.any() else None, sells
    )


def holding_values(
    worth: Tensor, held: Tensor, risk: Numbers, tradable: Tensor, limits: TensorLimits
) -> Tensor:
    """Return what a little more of each holding would be worth to the next trade.

    That is its pull, but no more than the fee for getting it. It stands for all that comes after
    the end of a rollout.
    """
    with torch.no_grad():
        count = tradable.sum(-1, keepdim=True).clamp(min=1)
        pull = (worth - risk * (held - 1 / count)) * tradable
        fee = torch.as_tensor(limits.spread, device=held.device)
        return (pull - pull.sum(-1, keepdim=True) / count).clamp(-fee, fee)


def _centre_and_bounds(held: Any, tradable: Any, limits: TensorLimits) -> tuple[Any, Any, Any]:
    # A cap that only repeats the budget would hide which of the two binds.
    caps = _array(limits.caps)
    high = np.where(caps < 1 + limits.short, caps, 2 + limits.short)
    low = -high if limits.short else _array(limits.floors)
    if limits.exposure != ANY_EXPOSURE:
        low, high = (np.array(np.broadcast_to(bound, held.shape)) for bound in (low, high))
        in_cash = np.clip(1 - np.array(limits.exposure), -limits.short, 2 + limits.short)
        high[..., -1], low[..., -1] = in_cash
    moves = tradable
    if limits.leaving is not None:
        leaving = _array(limits.leaving)
        moves, low, high = tradable | leaving, low * ~leaving, high * ~leaving
    if limits.reach is not None:
        reach = _array(limits.reach)
        low, high = (np.clip(bound, held - reach, held + reach) for bound in (low, high))
    if tradable.all():
        centre = np.full(tradable.shape[-1], 1 / tradable.shape[-1])
        return with_share(centre, limits.opening_share), low, high
    free = 1 - (held * ~moves).sum(-1, keepdims=True)
    centre = tradable * free / np.maximum(tradable.sum(-1, keepdims=True), 1)
    centre = with_share(centre, limits.opening_share, free)
    return centre, np.where(moves, low, held), np.where(moves, high, held)


def _groups(limits: TensorLimits, shape: tuple[int, ...]) -> Any:
    """Return the limits on groups for each problem, or once for all."""
    if limits.groups is None or not limits.groups.numel():
        return np.empty((1, 0, shape[-1]))
    groups = _array(limits.groups)
    if groups.ndim > 2:
        groups = np.broadcast_to(groups, (*shape[:-1], *groups.shape[-2:]))
    return np.ascontiguousarray(groups, np.float64).reshape(-1, *groups.shape[-2:])


def _array(values: Numbers) -> Any:
    return values.detach().cpu().numpy() if isinstance(values, Tensor) else values
