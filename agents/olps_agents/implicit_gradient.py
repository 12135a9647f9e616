"""The implicit gradient of weights that the compiled optimiser has found, for torch."""

from typing import Any

import torch
from array_api_compat import torch as xp
from torch import Tensor

from olps_gym.portfolio.solution import Solution, within_constraints


def with_implicit_gradient(
    found: Solution, change: Tensor, loadings: Tensor | None = None
) -> Tensor:
    """Return the solution's weights as a tensor that has a gradient.

    `change` says how the weights would move if the Lagrange multipliers stayed the same. The
    implicit function theorem then corrects that, so that every binding constraint still holds.
    With `loadings`, the factors' multipliers move too, since each equals a factor's exposure.
    """

    def tensor(array: Any) -> Tensor:
        return torch.as_tensor(array, dtype=change.dtype, device=change.device)

    places = (
        torch.as_tensor(found.pools, device=change.device).long() if found.pools.any() else None
    )

    def by_pool(values: Tensor) -> Tensor:
        if places is None:
            return values.sum(-1, keepdim=True)
        sums = values.new_zeros(*values.shape[:-1], values.shape[-1] + 1)
        own = places.expand_as(values)
        return sums.scatter_add(-1, own, values).gather(-1, own)

    sells = tensor(found.sells) if found.sells.any() else None
    solution = Solution(None, tensor(found.slopes), places, sells)
    moved: Tensor = within_constraints(xp, change - change.detach(), solution, by_pool)
    if loadings is not None:
        with torch.no_grad():
            by_factor = loadings.expand(*change.shape, -1).movedim(-1, 0)
            responses = within_constraints(xp, solution.slopes * by_factor, solution, by_pool)
            responses = responses.movedim(0, -1)
            system = loadings.mT @ responses + torch.eye(len(by_factor)).to(change)
            responses = torch.linalg.solve(system, responses.mT)
        exposures = (moved.unsqueeze(-1) * loadings.detach()).sum(-2)
        moved = moved - (exposures.unsqueeze(-1) * responses).sum(-2)
    return moved + tensor(found.weights)
