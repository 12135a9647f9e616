"""Value networks that do not depend on the order or the number of assets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from olps_agents.networks.actors import QuickTanh, Scorer
from olps_agents.networks.panel import Encoding, encoded, encoded_width, is_unscaled, mean_over
from olps_agents.networks.weighting import Softmax
from olps_gym import InputError, Simplex
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.constraints import Constraints


class StateValue(nn.Module):
    """The state value V(s): a term for each asset, averaged both evenly and by the holdings."""

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__()
        self.layout = layout
        self.terms = nn.Sequential(
            nn.Linear(encoded_width(layout), hidden), QuickTanh(), nn.Linear(hidden, 2)
        )
        self._checks_left = 16

    def forward(self, observation: Tensor | Encoding) -> Tensor:
        seen = encoded(self.layout, observation)
        if self._checks_left:
            self._check(seen.observation)
            self._checks_left -= 1
        even, by_holding = self.terms(seen.features).unbind(-1)
        value: Tensor = (by_holding * seen.held).sum(-1, keepdim=True)
        return mean_over(even, seen.tradable) + value

    def _check(self, observation: Tensor) -> None:
        # The check is here because every shared policy trains this network, and a policy cannot
        # tell from its spaces that a VecNormalize is in use.
        if not is_unscaled(self.layout, observation):
            raise InputError(
                "a shared policy scales its observation itself, and cannot read a normalised one: "
                "drop the wrapper that changes it, or give VecNormalize norm_obs=False"
            )


class ActionValue(nn.Module):
    """The action value Q(s, a), in the form of the reward: V(s) + weights·returns − fee·turnover.

    Attributes:
        worth: The network that estimates each asset's return.
        toll: The learned fee on turnover.
    """

    def __init__(self, layout: Layout, hidden: int, space: Simplex, named: Sequence[str]) -> None:
        super().__init__()
        floor = np.median(space.floor[:-1]) if len(space.floor) > 1 else space.floor[0]
        self.layout, self.limits = layout, Constraints(float(floor), short=space.short)
        self.state, self.worth = StateValue(layout, hidden), Scorer(layout, hidden, named)
        self.toll = nn.Parameter(torch.zeros(1))

    def forward(self, pair: Tensor) -> Tensor:
        """Take an observation joined to an action in [−1, 1], as SB3's critics do."""
        assets = pair.shape[-1] // (self.layout.width + 1)
        seen, action = encoded(self.layout, pair[..., :-assets]), (pair[..., -assets:] + 1) / 2
        # This stands in for the projection, which gives no gradient to an asset at its floor.
        weights = Softmax.over(seen.tradable, self.limits)(5 * action)
        turnover = (weights - seen.held).abs().sum(-1, keepdim=True)
        gain = (weights * self.worth(seen)).sum(-1, keepdim=True)
        value: Tensor = self.state(seen) + gain - self.toll * turnover
        return value
