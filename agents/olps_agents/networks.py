"""Networks that apply one small evaluator to every asset.

Reordering the assets reorders the weights, any number of assets will do, and every network
begins at equal weights. Stored agents hold these parameters by name: a change to a name or to
the arithmetic needs a new format version and a migration.
"""

import math

import torch
from torch import Tensor, nn

from olps_agents.panel import Panel, centred, encode, encoded_width, split
from olps_gym.envs.observations import RETURN_SCALE, Layout

_EXCLUDED = -1e9  # a finite logit, so that a close with nothing to trade gives no NaN
_GAIN = 3.0  # lets logits reach a concentrated portfolio within a few hundred steps


def even_logits(tradable: Tensor, floors: Tensor) -> Tensor:
    """Return the logits with which `spread` gives equal weights, even beside floorless cash."""
    even = 1 / tradable.sum(-1, keepdim=True).clamp(min=1)
    return torch.where(tradable, (even - floors).clamp(min=1e-12).log(), _EXCLUDED)


def spread(logits: Tensor, floors: Tensor) -> Tensor:
    """Give each asset its floor, and share the rest by softmax."""
    return floors + (1 - floors.sum(-1, keepdim=True)) * logits.softmax(-1)


class Network(nn.Module):
    """Turns flat observations into the actions of the deterministic policy."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    def decide(self, observation: Tensor, floors: Tensor) -> Tensor:
        raise NotImplementedError


class Scorer(Network):
    """One score for each asset, from its features and its holding; they sum to zero."""

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__(layout)
        inputs = encoded_width(layout) + 1
        self.linear = nn.Linear(inputs, 1, bias=False)
        self.inner = nn.Linear(inputs, hidden)
        self.outer = nn.Linear(hidden, 1, bias=False)
        nn.init.zeros_(self.linear.weight)
        nn.init.zeros_(self.outer.weight)

    def forward(self, observation: Tensor) -> Tensor:
        panel, held = split(self.layout, observation)
        features = torch.cat([encode(panel), held.unsqueeze(-1)], -1)
        scores = self.linear(features) + self.outer(self.inner(features).tanh())
        return centred(scores.squeeze(-1), panel.tradable)


class GaussianActor(Scorer):
    """PPO's mean action: a softmax of the scores, around which it explores."""

    def forward(self, observation: Tensor) -> Tensor:
        tradable = split(self.layout, observation)[0].tradable
        return torch.where(tradable, _GAIN * super().forward(observation), _EXCLUDED).softmax(-1)

    def decide(self, observation: Tensor, floors: Tensor) -> Tensor:
        return self.forward(observation)


class SquashedActor(Scorer):
    """The actor of SAC and TD3, which squash its scores into the box."""

    def forward(self, observation: Tensor) -> Tensor:
        scores = _GAIN * super().forward(observation)
        return 1 + scores - scores.amax(-1, keepdim=True)  # or tanh would tie the best few

    def decide(self, observation: Tensor, floors: Tensor) -> Tensor:
        return (self.forward(observation).tanh() + 1) / 2


class DirichletActor(Scorer):
    """The logits of a Dirichlet distribution's centre."""

    def logits(self, observation: Tensor, floors: Tensor) -> Tensor:
        tradable = split(self.layout, observation)[0].tradable
        return _GAIN * self.forward(observation) + even_logits(tradable, floors)

    def decide(self, observation: Tensor, floors: Tensor) -> Tensor:
        tradable = split(self.layout, observation)[0].tradable
        return spread(self.logits(observation, floors), floors * tradable)


class RolloutNetwork(Network):
    """A network in two stages, so that a rollout runs the costly one once for all its periods.

    The first axis of every tensor is the ensemble's members. They train apart, and decide
    together by the mean of their logits.
    """

    members = 1

    def appraise(self, panel: Panel) -> Tensor:
        """Score each asset, whatever is held."""
        raise NotImplementedError

    def loyalty(self, held: Tensor) -> Tensor:
        """Return what being held adds to each score."""
        raise NotImplementedError

    def complexity(self) -> Tensor:
        """Return the size of the parameters, which training penalises."""
        raise NotImplementedError

    def decide(self, observation: Tensor, floors: Tensor) -> Tensor:
        panel, held = split(self.layout, observation.unsqueeze(0))
        logits = (self.appraise(panel) + self.loyalty(held)).mean(0)
        tradable = panel.tradable[0]
        return spread(logits + even_logits(tradable, floors), floors * tradable)


class DirectNetwork(RolloutNetwork):
    """An ensemble of linear-plus-ReLU scorers.

    Weights go as held^k × exp(score) with k learned, so an asset is sold only for one whose
    score is far enough ahead: a soft no-trade band that widens with the cost.
    """

    def __init__(self, layout: Layout, hidden: int, members: int) -> None:
        super().__init__(layout)
        self.members, inputs = members, encoded_width(layout)
        self.inner = nn.Parameter(torch.randn(members, inputs, hidden) / math.sqrt(3 * inputs))
        self.bias = nn.Parameter(0.4 * torch.rand(members, 1, hidden) - 0.2)
        self.outer = nn.Parameter(torch.zeros(members, hidden, 1))
        self.linear = nn.Parameter(torch.zeros(members, inputs, 1))
        self.stickiness = nn.Parameter(torch.zeros(members, 1, 1))

    def appraise(self, panel: Panel) -> Tensor:
        features = encode(panel)
        rows = features.flatten(1, -2).expand(self.members, -1, -1)
        scores = torch.baddbmm(self.bias, rows, self.inner).relu() @ self.outer + rows @ self.linear
        return _GAIN * scores.reshape(self.members, *features.shape[1:-1])

    def loyalty(self, held: Tensor) -> Tensor:
        return _GAIN * self.stickiness * (held + 0.1 / held.shape[-1]).log()

    def complexity(self) -> Tensor:
        # A group lasso, which switches off whole lags and whole hidden units.
        by_input = torch.linalg.vector_norm(torch.cat([self.linear, self.inner], -1), dim=-1)
        total: Tensor = (by_input.sum() + self.outer.abs().sum()) / self.members
        return total


class EiieNetwork(RolloutNetwork):
    """The convolutional evaluator of Jiang, Xu and Liang (2017), on closing prices alone."""

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__(layout)
        self.short = nn.Conv1d(1, 2, 3)
        self.long = nn.Linear(2 * (layout.window - 1), hidden)  # a kernel as long as its input
        self.vote = nn.Linear(hidden + layout.extras, 1, bias=False)
        self.stickiness = nn.Parameter(torch.zeros(1))  # the vote's weight on the previous weight
        nn.init.zeros_(self.vote.weight)

    def appraise(self, panel: Panel) -> Tensor:
        # Prices over the latest, less 1 and rescaled so that default step sizes work.
        since = nn.functional.pad(panel.returns.flip(-1).cumsum(-1).flip(-1), (0, 1))
        prices = RETURN_SCALE * (-since / RETURN_SCALE).clamp(max=2).expm1()
        local = nn.functional.linear(
            prices.unfold(-1, 3, 1), self.short.weight.squeeze(1), self.short.bias
        )  # the convolution, in the form that runs fastest on short windows
        maps = self.long(local.relu().flatten(-2)).relu()
        scores: Tensor = self.vote(torch.cat([maps, panel.extras.asinh()], -1))
        return _GAIN * scores.squeeze(-1)

    def loyalty(self, held: Tensor) -> Tensor:
        return _GAIN**2 * self.stickiness * held

    def complexity(self) -> Tensor:
        return self.long.weight.square().sum() + self.vote.weight.square().sum()
