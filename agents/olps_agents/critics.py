"""Value networks that do not depend on the order or the number of assets."""

import torch
from torch import Tensor, nn

from olps_agents.networks import Scorer
from olps_agents.observations import is_unscaled
from olps_agents.panel import encode, encoded_width, mean_over, split
from olps_gym import InputError, Simplex
from olps_gym.envs.observations import Layout


class StateValue(nn.Module):
    """The value of an observation: a term for each asset, averaged evenly and by holding."""

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__()
        self.layout = layout
        self.terms = nn.Sequential(
            nn.Linear(encoded_width(layout), hidden), nn.Tanh(), nn.Linear(hidden, 2)
        )
        self._checks_left = 16

    def forward(self, observation: Tensor) -> Tensor:
        if self._checks_left:
            self._check(observation)
            self._checks_left -= 1
        panel, held = split(self.layout, observation)
        even, by_holding = self.terms(encode(panel)).unbind(-1)
        value: Tensor = mean_over(even, panel.tradable) + (by_holding * held).sum(-1, keepdim=True)
        return value

    def _check(self, observation: Tensor) -> None:
        # Every shared policy trains through here, and its spaces do not show a VecNormalize.
        if not is_unscaled(self.layout, observation):
            raise InputError(
                "a shared policy scales its observation itself, and cannot read a normalised one: "
                "drop the wrapper that changes it, or give VecNormalize norm_obs=False"
            )


class ActionValue(nn.Module):
    """The value of an action, shaped like the reward: weights · worth, less a toll on turnover."""

    def __init__(self, layout: Layout, hidden: int, space: Simplex) -> None:
        super().__init__()
        self.layout, self.floor = layout, float(space.floor.max())
        self.state, self.worth = StateValue(layout, hidden), Scorer(layout, hidden)
        self.toll = nn.Parameter(torch.zeros(1))

    def forward(self, pair: Tensor) -> Tensor:
        """Take an observation joined to an action in [−1, 1], as SB3's critics do."""
        assets = pair.shape[-1] // (self.layout.width + 1)
        observation, action = pair[..., :-assets], (pair[..., -assets:] + 1) / 2
        weights = self._near_projection(action)
        turnover = (weights - split(self.layout, observation)[1]).abs().sum(-1, keepdim=True)
        gain = (weights * self.worth(observation)).sum(-1, keepdim=True)
        value: Tensor = self.state(observation) + gain - self.toll * turnover
        return value

    def _near_projection(self, action: Tensor) -> Tensor:
        # The projection itself would give no gradient to any asset at its floor.
        return self.floor + (1 - self.floor * action.shape[-1]) * (5 * action).softmax(-1)
