"""`direct` as formats 1 to 3 stored it."""

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.networks.panel import Panel, encode, encoded_width
from olps_agents.networks.rollout import RolloutNetwork
from olps_gym.envs.observations import Layout


class Ensemble(RolloutNetwork):
    """Linear-plus-ReLU scorers. One that was stored with `online` still learns by the gradient."""

    def __init__(self, layout: Layout, hidden: int, members: int) -> None:
        super().__init__(layout)
        self.members, inputs = members, encoded_width(layout)
        self.inner = nn.Parameter(torch.zeros(members, inputs, hidden))
        self.bias = nn.Parameter(torch.zeros(members, 1, hidden))
        self.outer = nn.Parameter(torch.zeros(members, hidden, 1))
        self.linear = nn.Parameter(torch.zeros(members, inputs, 1))
        self.stickiness = nn.Parameter(torch.zeros(members, 1, 1))

    @classmethod
    def of(cls, description: Description) -> "Ensemble":
        return cls(description.layout, description.settings.hidden, description.settings.members)

    def score(self, panel: Panel) -> Tensor:
        # With the assets along the last axis, one matrix product serves all members, and is fast.
        columns = encode(panel).flatten(0, -2).T
        inner = torch.addmm(self.bias.view(-1, 1), self.inner.mT.flatten(0, 1), columns).relu_()
        scores = (self.outer.mT @ torch.unflatten(inner, 0, (self.members, -1))).squeeze(1)
        return (scores + self.linear.squeeze(-1) @ columns).view(-1, *panel.tradable.shape)

    def complexity(self) -> Tensor:
        # This is a group lasso, which switches off whole lags and whole hidden units.
        by_input: Tensor = torch.linalg.vector_norm(
            torch.cat([self.linear, self.inner], -1), dim=-1
        )
        return (by_input.sum() + self.outer.abs().sum()) / self.members
