"""The actors that SB3's algorithms train."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.networks.base import Network
from olps_agents.networks.named import NamedScores
from olps_agents.networks.panel import Encoding, centred, encoded, encoded_width
from olps_agents.networks.weighting import GAIN, Softmax, even_logits, floors_of, spread
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.constraints import Constraints
from olps_gym.portfolio.problem import Conditions


class QuickTanh(nn.Module):
    """tanh, by way of the sigmoid on large batches, where torch's own is three times slower."""

    def forward(self, values: Tensor) -> Tensor:
        return values.tanh() if values.numel() < 4096 else 2 * (2 * values).sigmoid() - 1


class Scorer(Network):
    """Scores each asset from its features and its holding. The scores sum to zero.

    Args:
        named: The assets that also get a score of their own.
    """

    def __init__(self, layout: Layout, hidden: int, named: Sequence[str] = ()) -> None:
        super().__init__(layout)
        inputs = encoded_width(layout) + 1
        self.linear = nn.Linear(inputs, 1, bias=False)
        self.inner, self.tanh = nn.Linear(inputs, hidden), QuickTanh()
        self.outer = nn.Linear(hidden, 1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.outer.weight)
        self.named = NamedScores(layout, hidden, named) if named else None

    @classmethod
    def of(cls, description: Description) -> "Scorer":
        return cls(description.layout, description.settings.hidden, description.named_assets)

    def start_from(self, other: Network) -> None:
        assert isinstance(other, Scorer)
        for name in ("linear", "inner", "outer"):
            self.get_submodule(name).load_state_dict(other.get_submodule(name).state_dict())
        if self.named is not None and other.named is not None:
            self.named.start_from(other.named)

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        if self.named is not None:
            self.named.trade_in(assets, has_cash)

    def forward(self, observation: Tensor | Encoding) -> Tensor:
        seen = encoded(self.layout, observation)
        features = torch.cat([seen.features, seen.held.unsqueeze(-1)], -1)
        hidden = self.tanh(self.inner(features))
        scores = features @ self.linear.weight[0] + hidden @ self.outer.weight[0]
        return centred(scores if self.named is None else scores + self.named(seen), seen.tradable)


class GaussianActor(Scorer):
    """The mean action of PPO and A2C: a softmax of the scores, around which they explore."""

    short = 0.0  # the limit on shorts during training

    def forward(self, observation: Tensor | Encoding) -> Tensor:
        return self.decide(observation, Conditions(Constraints(short=self.short)))

    def decide(self, observation: Tensor | Encoding, conditions: Conditions) -> Tensor:
        seen = encoded(self.layout, observation)
        return Softmax.over(seen.tradable, Constraints(short=conditions.constraints.short))(
            GAIN * super().forward(seen)
        )


class SquashedActor(Scorer):
    """The actor of SAC, TD3 and DDPG, which squash its scores into the action space with tanh."""

    def forward(self, observation: Tensor | Encoding) -> Tensor:
        scores = GAIN * super().forward(observation)
        # Make the best score 1, since tanh would saturate on larger ones and tie the best few
        # assets.
        return 1 + scores - scores.amax(-1, keepdim=True)

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        return _to_action_box(self.forward(observation).tanh(), conditions.constraints.short)


class DirichletActor(Scorer):
    """The logits of a Dirichlet distribution's centre."""

    long_only = True

    def logits(self, seen: Encoding, floors: Tensor | float) -> Tensor:
        return GAIN * self.forward(seen) + even_logits(seen.tradable, floors * seen.tradable)

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        seen = encoded(self.layout, observation)
        floors = floors_of(seen.tradable, conditions.constraints)
        return spread(self.logits(seen, floors), floors)


class MlpActor(Network):
    """The actor of SB3's own `MlpPolicy`, which maps the whole observation to all the weights."""

    def __init__(self, layout: Layout, layers: Sequence[nn.Module], squashed: bool) -> None:
        super().__init__(layout)
        self.squashed, self.layers = squashed, nn.Sequential(*layers)

    @classmethod
    def untrained(
        cls, layout: Layout, assets: int, widths: Sequence[int], squashed: bool
    ) -> "MlpActor":
        """Build the same layers without SB3, for saved weights to fill."""
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([assets * layout.width, *widths]):
            layers += nn.Linear(inputs, outputs), nn.ReLU() if squashed else nn.Tanh()
        return cls(layout, [*layers, nn.Linear(widths[-1], assets)], squashed)

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        action: Tensor = self.layers(observation)
        if self.squashed:
            return _to_action_box(action.tanh(), conditions.constraints.short)
        return action.clamp(-conditions.constraints.short, 1 + conditions.constraints.short)

    def depends_on_asset_order(self) -> bool:
        return True


def _to_action_box(squashed: Tensor, short: float) -> Tensor:
    return 0.5 + (0.5 + short) * squashed
