"""A Dirichlet distribution on the floored simplex, in the form that SB3 expects."""

from typing import Any, Self

import torch
from stable_baselines3.common.distributions import Distribution
from torch import Tensor
from torch.distributions import Dirichlet

from olps_agents.networks.weighting import spread

_LEAST_CONCENTRATION = 0.2
_LEAST_SHARE = 1e-6  # float32 actions cannot tell smaller shares from the floor
_MOST_LOG_PRECISION = 8.0


class FlooredDirichlet(Distribution):
    """Shares the money above the floors. Logits set the centre, and one number the precision."""

    distribution: Dirichlet

    def __init__(self, floors: Tensor) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.floors = floors
        self.spare = 1 - floors.sum()

    def proba_distribution(self, logits: Tensor, log_precision: Tensor) -> Self:
        self.logits, self.floors = logits, self.floors.to(logits.device)
        precision = log_precision.clamp(max=_MOST_LOG_PRECISION).exp()
        concentration = _LEAST_CONCENTRATION + precision * logits.softmax(-1)
        self.distribution = Dirichlet(concentration, validate_args=False)
        return self

    def log_prob(self, actions: Tensor) -> Tensor:
        shares = ((actions - self.floors) / self.spare).clamp(min=_LEAST_SHARE)
        density: Tensor = self.distribution.log_prob(shares)  # type: ignore[no-untyped-call]
        return density - self._log_volume()

    def entropy(self) -> Tensor:
        entropy: Tensor = self.distribution.entropy()  # type: ignore[no-untyped-call]
        return entropy + self._log_volume()

    def sample(self) -> Tensor:
        return self.floors + self.spare * self.distribution.sample()

    def mode(self) -> Tensor:
        """The centre: the true mode sits in a corner whenever a concentration is below 1."""
        return spread(self.logits, self.floors)

    def actions_from_params(
        self, logits: Tensor, log_precision: Tensor, deterministic: bool = False
    ) -> Tensor:
        return self.proba_distribution(logits, log_precision).get_actions(deterministic)

    def log_prob_from_params(self, logits: Tensor, log_precision: Tensor) -> tuple[Tensor, Tensor]:
        actions = self.actions_from_params(logits, log_precision)
        return actions, self.log_prob(actions)

    def proba_distribution_net(self, *arguments: Any, **keywords: Any) -> torch.nn.Module:
        return torch.nn.Identity()  # the policy supplies the logits

    def _log_volume(self) -> Tensor:
        return (len(self.floors) - 1) * self.spare.log()
