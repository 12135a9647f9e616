"""DeepTrader.

Wang, Huang, Tu, Zhang and Xu, "DeepTrader: a deep reinforcement learning approach for risk-return
balanced portfolio management with market conditions embedding", AAAI 2021. The manual lists where
this departs from the paper.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.networks.long_short import (
    Candidates,
    Episodes,
    HistoryAttention,
    LongShortNetwork,
    most_short,
    net_exposure,
    softmax_among,
    standardised,
)
from olps_agents.networks.panel import Panel, mean_over
from olps_agents.settings import Settings
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.constraints import Constraints

_LEAST_BLOCKS = 4
_ORDER = 2  # of the graph convolution
_GRAPHS = 2  # the industries, and the learned one
_MARKET_WEIGHT = 0.05  # of the market unit's objective, beside the asset unit's


class _Block(nn.Module):
    """A causal convolution, a graph convolution and attention across the assets, with a residual.

    It maps (closes, assets, periods, width) to half as many periods. A kernel of 2 with a stride of
    2 gives those outputs of the paper's doubling dilations on which the last output depends.
    """

    def __init__(self, width: int, periods: int, dropout: float) -> None:
        super().__init__()
        self.convolution, self.residual = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.graph = nn.Linear((1 + _GRAPHS * _ORDER) * width, width)
        self.over_time = nn.Linear(periods, 1, bias=False)
        self.query, self.key = nn.Linear(width, periods, False), nn.Linear(width, 1, False)
        self.to_itself = nn.Parameter(torch.zeros(1))
        self.dropout = nn.Dropout(dropout)
        self.first_norm, self.last_norm = nn.BatchNorm1d(width), nn.BatchNorm1d(width)

    def forward(self, given: Tensor, graphs: Sequence[Tensor], present: Tensor) -> Tensor:
        pairs = given.reshape(*present.shape, -1, 2 * given.shape[-1])
        hidden = _normalised(self.first_norm, self.dropout(self.convolution(pairs).relu()))
        hops = [hidden]
        for graph in graphs:
            for order in range(_ORDER):
                hops.append(_mixed(graph, hops[-1] if order else hidden))
        hidden = self.dropout(self.graph(torch.cat(hops, -1)))
        attended = _mixed(self._attention(hidden, present), hidden)
        return _normalised(self.last_norm, attended + self.residual(given[:, :, 1::2]))

    def _attention(self, hidden: Tensor, present: Tensor) -> Tensor:
        queries = self.query(self.over_time(hidden.mT).squeeze(-1))
        logits = (queries @ self.key(hidden).squeeze(-1).mT).relu()
        # An asset begins with half of its attention on itself, however many others there are.
        own = self.to_itself + present.sum(-1, keepdim=True).clamp(min=1).log()
        return softmax_among(logits + torch.diag_embed(own * present), present.unsqueeze(-2))


class DeepTrader(LongShortNetwork):
    """The asset unit scores each asset, and the market unit sets how much is sold short.

    Args:
        assets, groups: Those of training. Any other asset has an industry of its own, and an
            embedding of 0.

    Attributes:
        embedding: A number for each asset, whose products make the learned graph.
    """

    def __init__(
        self, layout: Layout, settings: Settings, assets: Sequence[str], groups: Mapping[str, str]
    ) -> None:
        super().__init__(layout, settings.winners)
        width, blocks = settings.hidden, max((layout.window - 1).bit_length(), _LEAST_BLOCKS)
        self.assets, self.groups = tuple(assets), dict(groups)
        self.embedding = nn.Parameter(torch.randn(len(assets)))
        self.start, self.start_norm = nn.Linear(self.n_inputs, width), nn.BatchNorm1d(width)
        self.blocks = nn.ModuleList(
            _Block(width, 2**k, settings.dropout) for k in reversed(range(blocks))
        )
        self.score = nn.Linear(width, 1)
        self.market = nn.Sequential(
            HistoryAttention(self.n_inputs + 1, width),
            nn.Linear(width, width),
            nn.ReLU(),
            last := nn.Linear(width, 2),
        )
        with torch.no_grad():
            last.bias[0] = 0.5

    @classmethod
    def of(cls, description: Description) -> "DeepTrader":
        groups = description.terms.get("groups") or {}
        return cls(description.layout, description.settings, description.data.assets, groups)

    def start_from(self, other: "torch.nn.Module") -> None:
        assert isinstance(other, DeepTrader)
        known = dict(zip(other.assets, other.embedding.tolist(), strict=True))
        own = map(known.get, self.assets, self.embedding.tolist())
        self.load_state_dict(other.state_dict() | {"embedding": torch.tensor([*own])})

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        super().trade_in(assets, has_cash)
        rows = {name: k for k, name in enumerate(self.assets)}
        industries = {group: k for k, group in enumerate(dict.fromkeys(self.groups.values()))}
        self._rows = torch.tensor([rows.get(name, len(rows)) for name in assets])
        self._industries = torch.tensor(
            [
                industries[self.groups[x]] if x in self.groups else -1 - k
                for k, x in enumerate(assets)
            ]
        )

    def logits(self, among: Candidates) -> Tensor:
        """The asset unit: return the logit of each candidate's score."""
        present, columns = among.present, among.columns
        numbers = nn.functional.pad(self.embedding, (0, 1))[self._rows.to(columns)[columns]]
        industries = self._industries.to(columns)[columns]
        peers = (industries.unsqueeze(-1) == industries.unsqueeze(-2)) & present.unsqueeze(-2)
        products = numbers.unsqueeze(-1) * numbers.unsqueeze(-2)
        graphs = (
            peers / peers.sum(-1, keepdim=True).clamp(min=1),
            softmax_among(products.relu(), present.unsqueeze(-2)),
        )
        padding = 0, 0, 2 ** len(self.blocks) - self.layout.window, 0
        hidden = self.start(nn.functional.pad(self.sequences(among.panel), padding))
        hidden = _normalised(self.start_norm, hidden)
        for block in self.blocks:
            hidden = block(hidden, graphs, present)
        logits: Tensor = self.score(hidden).view_as(present)
        return logits

    def short_share(self, among: Candidates) -> torch.distributions.Normal:
        """The market unit: return the distribution of ρ, from the means over the candidates."""
        returns = among.panel.past[..., :1]
        inputs = torch.cat([returns, self.sequences(among.panel)], -1).movedim(1, -1)
        mean, spread = self.market(mean_over(inputs, among.present[:, None, None])[..., 0]).T
        deviation = nn.functional.softplus(spread) + 1e-4
        return torch.distributions.Normal(mean, deviation, validate_args=False)

    def portfolio(self, panel: Panel, limits: Constraints) -> Tensor:
        among = self.candidates(panel)
        logits = self.logits(among)
        share = self.short_share(among).mean if most_short(limits) else 0 * logits[:, 0]
        return self.weights(self._combined(logits, share, among, limits), among, panel)

    def loss(self, episodes: Episodes) -> Tensor:
        """Return minus the asset unit's objective, and with shorts the market unit's too."""
        panel, among = episodes.panel, self.candidates(episodes.panel)
        logits, relatives = self.logits(among), episodes.relatives.flatten(0, 1)
        filled = slice(len(relatives))  # under a delay, the last orders are filled too late
        present = among.present[filled]
        returns = standardised(relatives.gather(-1, among.columns[filled]), present, 1e-12)
        earned = (softmax_among(logits[filled].sigmoid(), present) * returns).sum(-1)
        loss: Tensor = -earned.log1p().mean()

        policy: Any = self.short_share(among) if most_short(episodes.limits) else None
        share = 0 * logits.detach()[:, 0] if policy is None else policy.sample()
        risky = self._combined(logits.detach(), share, among, episodes.limits)
        wealth = episodes.trade(self.weights(risky, among, panel)).cumprod(-1)
        if policy is None:
            return loss
        drawdown = (1 - wealth / wealth.cummax(-1).values.clamp(min=1)).amax(-1)
        reward = 1 - 2 * drawdown
        # The batch's mean reward is a baseline, which lowers the variance of REINFORCE.
        advantage = reward - reward.mean() * (len(reward) > 1)
        likelihood = policy.log_prob(share)[filled].view(-1, len(reward))
        objective: Tensor = (advantage * likelihood).mean()
        return loss - _MARKET_WEIGHT * objective

    def _combined(
        self, logits: Tensor, share: Tensor, among: Candidates, limits: Constraints
    ) -> Tensor:
        """The proceeds of the short leg go to the long one."""
        long, short = self.legs(logits, among.present)
        sold = most_short(limits) * share.clamp(0, 1).unsqueeze(-1)
        return (net_exposure(1.0, limits) + sold) * long - sold * short


def _mixed(graph: Tensor, hidden: Tensor) -> Tensor:
    return (graph @ hidden.flatten(2)).view_as(hidden)


def _normalised(norm: nn.BatchNorm1d, hidden: Tensor) -> Tensor:
    flat: Tensor = norm(hidden.flatten(0, -2))
    return flat.view_as(hidden)
