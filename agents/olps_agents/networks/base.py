"""The interface between an agent and its network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.settings import Settings
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.problem import Conditions


class Network(nn.Module):
    """Turns flat observations into the actions of the deterministic policy.

    Attributes:
        least_window: The fewest past periods that it can read.
        long_only: Whether its actions stay long where the terms allow shorts.
        members: The number of networks in its ensemble.
        remembers: Whether a decision depends on those before it, since the last `forget`.
    """

    least_window = 0
    long_only = False
    members = 1
    remembers = False

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    @classmethod
    def of(cls, description: Description) -> "Network":
        """Build it untrained. Most networks take the layout and a width."""
        return cls(description.layout, description.settings.hidden)  # type: ignore[call-arg]

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        raise NotImplementedError

    def warm_up(self, settings: Settings) -> int:
        """Return how many closes it must see before the first trade, to fill its memory."""
        return settings.rollout if self.remembers else 0

    def terminal_value(self, held: Tensor, conditions: Conditions) -> Tensor | float:
        """Return the value of the holdings after a rollout, if the network allows for fees."""
        return 0.0

    def start_from(self, other: "Network") -> None:
        """Take the weights of a network of the same kind."""
        self.load_state_dict(other.state_dict())

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        """Prepare for a run on these assets, of which any cash is the last."""

    def remember(self, observation: Tensor) -> None:
        """Add a close to any memory, where no decision is needed."""
        self.decide(observation, Conditions())

    def forget(self) -> None:
        """Drop any memory of earlier periods."""

    def complexity(self) -> Tensor:
        """Return the size of the parameters, which training by gradient penalises."""
        return torch.stack([each.square().sum() for each in self.parameters()]).sum()

    def depends_on_asset_order(self) -> bool:
        """Whether its output for an asset depends on that asset's position in the table."""
        return False
