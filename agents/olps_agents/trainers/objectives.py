"""What training maximises: a number for each rollout, from its net returns."""

from collections.abc import Callable

import torch
from torch import Tensor

from olps_agents.networks.own import name_of
from olps_gym import AgentError, InputError
from olps_gym.errors import explain

Function = Callable[[Tensor], Tensor]


def sharpe(returns: Tensor) -> Tensor:
    return returns.mean() / (returns.var() + 1e-12).sqrt()


class Objective:
    """A function of one rollout's net returns, applied to many.

    It is rescaled to move about as much as their mean does, so that one `shrinkage` and one scale
    of rewards suit any function.
    """

    def __init__(self, given: str | Function, usual: Tensor) -> None:
        """Try it on `usual`, (rollouts, periods) returns, and refuse what cannot be learned."""
        self._function = {"sharpe": sharpe}[given] if isinstance(given, str) else given
        self.name, self._batched, self._scale = name_of(self._function), True, 1.0
        returns = usual.clone().requires_grad_()
        try:
            with torch.enable_grad():
                values = self._each(returns)
        except Exception as error:
            raise InputError(
                f"objective {self.name} must take a tensor of {usual.shape[-1]} net returns, and "
                f"return a tensor with one number and its gradient: {explain(error)}"
            ) from error
        if not values.isfinite().all():
            raise InputError(f"objective {self.name} is not finite on returns like the market's")
        slopes = None
        if values.requires_grad:
            (slopes,) = torch.autograd.grad(values.sum(), returns, allow_unused=True)
        if slopes is None or not slopes.any() or not slopes.isfinite().all():
            raise InputError(
                f"objective {self.name} has no gradient, or none that is finite: compute it from "
                "the returns with torch's differentiable functions"
            )
        sizes = slopes.abs().sum(-1)
        self._scale = 1 / float(sizes[sizes > 0].median())

    def __call__(self, returns: Tensor) -> Tensor:
        """Return (...) values from (..., periods) net returns."""
        values = self._each(returns.flatten(0, -2)).view(returns.shape[:-1])
        if returns.isfinite().all() and not values.isfinite().all():
            raise AgentError(
                f"objective {self.name} was not finite on a rollout: guard its divisions, roots "
                "and logs, or lengthen rollout"
            )
        return self._scale * values

    def _each(self, returns: Tensor) -> Tensor:
        if self._batched:
            try:
                values: Tensor = torch.vmap(self._function)(returns)
                return values.view(len(returns))
            except (RuntimeError, ValueError):  # it branches on the returns, or picks some of them
                self._batched = False
        return torch.stack([self._function(each).view(()) for each in returns])
