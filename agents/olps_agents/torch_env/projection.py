"""The compiled projection, with a gradient. On the CPU it is faster than many small operations."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from olps_agents.budgets import within_budgets
from olps_gym.accounting.groups import GROUP, GROUP_LEAST, GROUP_MOST, WIDEST_ACTION, work_for
from olps_gym.accounting.limits import ANY_SIZE, HIGH, LOW, Limits, project, scratch_for
from olps_gym.arrays import Codes, Floats
from olps_gym.compiling import inner, kernel
from olps_gym.functional.tables import Terms
from olps_gym.markets.status import is_frozen

# The rows of the result: each weight, and its derivative by its action, its holding and its reach
# before any budget is heeded; then the `pools` and `sells` of `within_budgets`.
_WEIGHT, _BY_ACTION, _BY_HOLDING, _BY_REACH, _POOL, _SELLS, _ROWS = range(7)
_BINDS = 1e-9


def nearest(
    terms: Terms, action: Tensor, holdings: Tensor, status: Tensor | None, reach: Tensor | None
) -> Tensor | None:
    """Return what `functional.limits.project` does, or None to leave it to that."""
    if torch.compiler.is_compiling() or not _is_plain(action) or not _is_plain(holdings):
        return None
    shape: tuple[int, ...] = action.shape
    if shape != holdings.shape:
        shape = np.broadcast_shapes(shape, holdings.shape)
    assets = shape[-1]

    def rows(values: Tensor, dtype: Any = np.float64, axes: int = 1) -> Any:
        """Return a row for each account, or one for all."""
        array = values.numpy(force=True)
        if array.ndim > axes and array.shape[:-axes] != shape[:-1]:
            array = np.broadcast_to(array, (*shape[:-1], *array.shape[-axes:]))
        own = array.shape[array.ndim - axes :]
        return np.ascontiguousarray(array, dtype).reshape(-1 if array.size else 1, *own)

    inputs = [each for each in (action, holdings, reach) if each is not None]
    learns = torch.is_grad_enabled() and any(each.requires_grad for each in inputs)
    found = np.empty((_ROWS if learns else 1, math.prod(shape[:-1]), assets))
    held, groups = rows(holdings), rows(terms.groups, axes=2)
    work = work_for(assets) if groups.shape[1] else None
    is_smooth = (_without_groups if work is None else _with_groups).run(
        rows(action),
        held,
        np.zeros((1, assets), np.int8) if status is None else rows(status, np.int8),
        held if reach is None else rows(reach),
        ANY_SIZE if reach is None else 1.0,
        *(rows(terms.least), rows(terms.most), rows(terms.short), groups),
        found,
        scratch_for(assets),
        work,
    )
    if not is_smooth:
        return None
    tensors = torch.from_numpy(found).to(action.dtype).view(-1, *shape)
    weights = tensors[_WEIGHT]
    if not learns:
        return weights
    change = torch.addcmul(tensors[_BY_ACTION] * action, tensors[_BY_HOLDING], holdings)
    if reach is not None and reach.requires_grad:
        change = change + tensors[_BY_REACH] * reach.nan_to_num(posinf=0)
    pools = None if work is None else tensors[_POOL]
    sells = found[_SELLS].reshape(shape)
    return weights + within_budgets(change - change.detach(), tensors[_BY_ACTION], pools, sells)


def _is_plain(values: Tensor) -> bool:
    """Whether its numbers can be read, as they cannot under `torch.func` or on another device."""
    return values.is_cpu and not torch._C._functorch.is_functorch_wrapped_tensor(values)


def _project_each(
    actions: Floats,
    holdings: Floats,
    status: Codes,
    reach: Floats,
    wealth: float,
    least: Floats,
    most: Floats,
    short: Floats,
    groups: Floats,
    found: Floats,
    scratch: Floats,
    work: Floats | None,
) -> bool:
    """Fill in the result. Stop at an action that is not finite, or whose gradient is unusual."""
    for k in range(found.shape[1]):
        own = k % len(least)
        limits = Limits(least[own], most[own], short[own, 0], False, groups[k % len(groups)])
        action, held = actions[k % len(actions)], holdings[k % len(holdings)]
        state, room, weights = status[k % len(status)], reach[k % len(reach)], found[_WEIGHT, k]
        is_moderate = True
        for i in range(len(action)):
            is_moderate &= abs(action[i]) < WIDEST_ACTION / 2
            if not abs(action[i]) < np.inf:
                return False
        project(action, False, held, state, room, wealth, limits, weights, scratch, work)
        if len(found) == 1:
            continue
        low = high = sold = 0.0
        for i in range(len(action)):
            low, high = low + scratch[LOW, i], high + scratch[HIGH, i]
            sold -= weights[i] if weights[i] < 0.0 else 0.0
        if low > 1.0 or high < 1.0:
            return False
        binds = limits.short > 0.0 and sold >= limits.short - _BINDS
        holds = sold <= limits.short + _BINDS  # where it gives way, the other limits set the shorts
        for i in range(len(action)):
            weight, far = weights[i], np.inf if wealth == ANY_SIZE else room[i]
            stays_out = binds and abs(weight) <= _BINDS
            is_free = scratch[LOW, i] < weight < scratch[HIGH, i] and not stays_out
            side = 1.0 if weight == held[i] + far else -1.0 if weight == held[i] - far else 0.0
            side = 0.0 if is_frozen(state[i]) else side
            found[_BY_ACTION, k, i], found[_BY_REACH, k, i] = is_free, side
            found[_BY_HOLDING, k, i] = is_frozen(state[i]) or side != 0.0
            found[_SELLS, k, i] = binds and holds and weight < 0.0
        if work is not None and not (
            is_moderate
            and _mark_pools(weights, found[_BY_ACTION, k], limits.groups, work, found[_POOL, k])
        ):
            return False
    return True


@inner
def _mark_pools(weights: Floats, free: Floats, groups: Floats, work: Floats, pools: Floats) -> bool:
    """Note the groups that are held at a limit. Say whether all that can move keep theirs."""
    sums, movers = work[0], work[1]
    for g in range(len(sums)):
        sums[g], movers[g] = 0.0, 0.0
    for i in range(len(weights)):
        sums[int(groups[GROUP, i])] += weights[i]
        movers[int(groups[GROUP, i])] += free[i]
    for i in range(len(weights)):
        g = int(groups[GROUP, i])
        room = min(sums[g] - groups[GROUP_LEAST, i], groups[GROUP_MOST, i] - sums[g])
        if movers[g] and room < -_BINDS:
            return False
        pools[i] = g if movers[g] and room <= _BINDS else 0
    return True


_without_groups, _with_groups = kernel(_project_each), kernel(_project_each)
