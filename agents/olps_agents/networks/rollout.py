"""The networks that are trained by backpropagating through the simulated trades."""

import math

import torch
from torch import Tensor, nn

from olps_agents.networks.base import Network
from olps_agents.networks.panel import Panel, encode, encoded_width, split
from olps_agents.networks.weighting import EXCLUDED, GAIN, Softmax
from olps_gym.envs.observations import Layout
from olps_gym.envs.windows import SCALE
from olps_gym.portfolio.problem import Conditions


class RolloutNetwork(Network):
    """A network in two stages, so that a rollout runs the costly one once for all its periods.

    The first axis of the scores is the ensemble's members. They are trained separately, and decide
    together by the mean of their logits.

    Attributes:
        stickiness: How much an asset's present holding adds to its score. With a stickiness of k,
            weights are proportional to held^k × exp(score), so an asset is sold only for one whose
            score is clearly higher. That is a soft no-trade band.
    """

    stickiness: Tensor

    def score(self, panel: Panel) -> Tensor:
        """Score each asset, regardless of the holdings."""
        raise NotImplementedError

    def least_holding(self, tradable: Tensor) -> Tensor:
        """Return the weight that counts as negligible: a tenth of an equal share."""
        return 0.1 / tradable.sum(-1, keepdim=True).clamp(min=1)

    def holding_feature(self, held: Tensor, least: Tensor) -> Tensor:
        """Return the function of the holdings that `stickiness` multiplies in the score."""
        return (held / (2 * least)).asinh() if self.layout.short else (held + least).log()

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        panel, held = split(self.layout, observation)
        holding = self.holding_feature(held, self.least_holding(panel.tradable))
        scores = self.score(panel).mean(0) + self.stickiness.mean() * holding
        return Softmax.over(panel.tradable, conditions.constraints)(GAIN * scores)


class EiieNetwork(RolloutNetwork):
    """The EIIE network of Jiang, Xu and Liang (2017). It reads closes, and any highs and lows."""

    least_window = 2

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__(layout)
        self.short = nn.Conv1d(1 if layout.channels == 1 else 3, 2, 3)
        self.long = nn.Linear(2 * (layout.window - 1), hidden)  # a kernel as long as its input
        self.vote = nn.Linear(hidden + layout.extras, 1, bias=False)
        self.stickiness = nn.Parameter(torch.zeros(1))  # the vote's weight on the previous weight
        nn.init.zeros_(self.vote.weight)

    def score(self, panel: Panel) -> Tensor:
        pad = nn.functional.pad
        closes = -pad(panel.past[..., 0].flip(-1).cumsum(-1).flip(-1), (0, 1)).unsqueeze(-1)
        logs = closes
        if self.layout.channels > 1:  # a bar shows its open, high and low over its close
            logs = closes + pad(panel.past[..., 2:4], (1, 0, 1, 0))
        # The inputs are prices over the latest close, less 1, and rescaled so that the default
        # learning rates work.
        prices = SCALE * (logs / SCALE).clamp(max=2).expm1()
        local = nn.functional.linear(
            prices.unfold(-2, 3, 1).flatten(-2), self.short.weight.flatten(1), self.short.bias
        )  # the convolution, in the form that runs fastest on short windows
        maps = self.long(local.relu().flatten(-2)).relu()
        scores: Tensor = self.vote(torch.cat([maps, panel.extras.asinh()], -1))
        return scores.squeeze(-1).unsqueeze(0)

    def holding_feature(self, held: Tensor, least: Tensor) -> Tensor:
        return GAIN * held

    def complexity(self) -> Tensor:
        return self.long.weight.square().sum() + self.vote.weight.square().sum()


class AttentionNetwork(RolloutNetwork):
    """Scores each asset from its own features and those of the assets that it attends to.

    Head k attends by queries and keys, plus a learned multiple of how well the other asset's
    returns have matched this one's k periods later.
    """

    HEADS, _KEY = 3, 4
    least_window = HEADS
    _MOST_LOGITS = 2**25  # the most attention logits that are held in memory at once

    def __init__(self, layout: Layout, hidden: int) -> None:
        super().__init__(layout)
        inputs = encoded_width(layout)
        self.queries = nn.Linear(inputs, self.HEADS * self._KEY, bias=False)
        self.keys = nn.Linear(inputs, self.HEADS * self._KEY, bias=False)
        self.sharpness = nn.Parameter(torch.ones(self.HEADS, 1, 1))
        self.inner = nn.Linear((1 + self.HEADS) * inputs, hidden)
        self.outer = nn.Linear(hidden, 1, bias=False)
        self.linear = nn.Linear((1 + self.HEADS) * inputs, 1, bias=False)
        self.stickiness = nn.Parameter(torch.zeros(1))
        for layer in (self.queries, self.outer, self.linear):
            nn.init.zeros_(layer.weight)

    def score(self, panel: Panel) -> Tensor:
        features, window = encode(panel), self.layout.window
        queries, keys = (
            layer(features).unflatten(-1, (self.HEADS, -1)).transpose(-3, -2)
            for layer in (self.queries, self.keys)
        )
        returns = nn.functional.normalize(features[..., :window], dim=-1)
        fits = self.HEADS * panel.tradable.numel() * features.shape[-2] <= self._MOST_LOGITS
        gather = self._gather if fits else self._gather_in_blocks
        gathered = gather(features, queries, keys, returns, panel.tradable)
        both = torch.cat([features, gathered], -1)
        scores: Tensor = self.linear(both) + self.outer(self.inner(both).relu())
        return scores.squeeze(-1).unsqueeze(0)

    def _gather(
        self, features: Tensor, queries: Tensor, keys: Tensor, returns: Tensor, tradable: Tensor
    ) -> Tensor:
        """Return, for each asset and head, the mean features of the assets that it attends to."""
        window = self.layout.window
        similarity = [returns[..., k:] @ returns[..., : window - k].mT for k in range(self.HEADS)]
        learned = queries @ keys.mT / self._KEY
        lead_lag_bias = 2 * window**0.5 * self.sharpness * torch.stack(similarity, -3)
        logits = learned + lead_lag_bias  # (..., heads, assets, assets)
        attention = logits.masked_fill(~tradable[..., None, None, :], EXCLUDED).softmax(-1)
        by_asset_and_head: Tensor = attention.transpose(-3, -2).flatten(-3, -2)
        return (by_asset_and_head @ features).view(*features.shape[:-1], -1)

    def _gather_in_blocks(
        self, features: Tensor, queries: Tensor, keys: Tensor, returns: Tensor, tradable: Tensor
    ) -> Tensor:
        """Do as `_gather` does by torch's fused attention, which never holds all pairs' logits.

        That computes a single dot product, so the lead-lag bias and the mask are appended to the
        queries and the keys.
        """
        window, pad = self.layout.window, nn.functional.pad
        later = torch.stack([pad(returns[..., k:], (0, k)) for k in range(self.HEADS)], -3)
        excluded = (EXCLUDED * ~tradable)[..., None, :, None].expand_as(keys[..., :1])
        lead_lag_bias = 2 * window**0.5 * self.sharpness * later
        parts = [
            torch.cat([queries / self._KEY, lead_lag_bias, torch.ones_like(excluded)], -1),
            torch.cat([keys, returns.unsqueeze(-3).expand_as(later), excluded], -1),
            features.unsqueeze(-3).expand(*keys.shape[:-1], -1),
        ]
        # The fused kernels want four axes, and one width that is a multiple of eight.
        width = 8 * math.ceil(max(part.shape[-1] for part in parts) / 8)
        q, k, v = (pad(p, (0, width - p.shape[-1])).flatten(0, -4).contiguous() for p in parts)
        found = nn.functional.scaled_dot_product_attention(q, k, v, scale=1.0)
        return found[..., : features.shape[-1]].transpose(1, 2).reshape(*features.shape[:-1], -1)

    def complexity(self) -> Tensor:
        layers = self.queries, self.inner, self.outer, self.linear
        return torch.stack([layer.weight.abs().sum() for layer in layers]).sum()
