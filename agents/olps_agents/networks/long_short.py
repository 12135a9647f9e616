"""What AlphaStock and DeepTrader share: they buy their winners, and sell their losers short."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from olps_agents.networks.base import Network
from olps_agents.networks.panel import Panel, centred, encode, mean_over, split
from olps_agents.networks.weighting import EXCLUDED
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.constraints import Constraints
from olps_gym.portfolio.problem import Conditions

_ASSETS_AT_ONCE = 1024  # over all closes: attention on a large batch would fill the memory


class Episodes(NamedTuple):
    """A batch of short episodes. Every tensor has the axes (periods, episodes) first.

    Attributes:
        relatives: What each asset returns once the order of that close is filled.
        trade: Plays the orders of all the periods, and returns (..., episodes, periods) net
            growths. Orders for several portfolios have an axis for those after the periods.
    """

    panel: Panel
    relatives: Tensor
    limits: Constraints
    trade: Callable[[Tensor], Tensor]


class Candidates(NamedTuple):
    """The assets that can be ranked at each of a batch of closes. They never include cash.

    Attributes:
        columns: (closes, candidates): where each stands among all the assets.
        present: Whether it can be traded. The others only fill the rows up to one length.
    """

    panel: Panel
    columns: Tensor
    present: Tensor


class LongShortNetwork(Network):
    """Ranks the assets. Each paper's network says how, and what its training maximises.

    Args:
        winners: The number of assets in each leg, or below 1 their share of those that are ranked.
    """

    least_window = 1

    def __init__(self, layout: Layout, winners: float) -> None:
        super().__init__(layout)
        self.winners, self._has_cash = winners, False
        self.n_inputs = layout.channels + 1 + layout.extras

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        self._has_cash = has_cash

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        assets = observation.shape[-1] // self.layout.width
        parts = torch.split(observation.flatten(0, -2), max(_ASSETS_AT_ONCE // assets, 1))
        found = [self.portfolio(split(self.layout, x)[0], conditions.constraints) for x in parts]
        return torch.cat(found).view(*observation.shape[:-1], assets)

    def portfolio(self, panel: Panel, limits: Constraints) -> Tensor:
        raise NotImplementedError

    def loss(self, episodes: Episodes) -> Tensor:
        raise NotImplementedError

    def candidates(self, panel: Panel) -> Candidates:
        """Leave out what cannot be traded, which in a large panel may be most of the columns."""
        past, extras, tradable = (each.flatten(0, panel.tradable.ndim - 2) for each in panel)
        tradable = tradable[:, : tradable.shape[1] - self._has_cash]
        most = max(int(tradable.sum(-1).max()), 1)
        columns = (~tradable).to(torch.uint8).argsort(dim=-1, stable=True)[:, :most]
        closes = torch.arange(len(columns), device=columns.device)[:, None]
        kept = Panel(*(each[closes, columns] for each in (past, extras, tradable)))
        return Candidates(kept, columns, kept.tradable)

    def sequences(self, panel: Panel) -> Tensor:
        """Return (closes, assets, window, inputs): returns, any bars, volatility and features."""
        window, extras, features = self.layout.window, self.layout.extras, encode(panel)
        returns, volatility, _, own, bars = torch.split(
            features, [window, 1, 1, extras, window * (self.layout.channels - 1)], -1
        )
        latest = torch.cat([volatility, own], -1).unsqueeze(-2).expand(-1, -1, window, -1)
        bars = bars.reshape(*returns.shape, self.layout.channels - 1)
        return torch.cat([returns.unsqueeze(-1), bars, latest], -1)

    def legs(self, logits: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """Return the weights of the winners and of the losers, each of which sum to 1.

        A score is the sigmoid of its logit. The logits give the order, since scores can round to 1.
        """
        count = present.sum(-1, keepdim=True)
        size = (count * self.winners if self.winners < 1 else 0 * count + self.winners).round()
        size = size.minimum(count // 2).clamp(min=1)
        chosen = (present & (ranks(sign * logits, present) < size) for sign in (1, -1))
        scores = logits.sigmoid()
        return softmax_among(scores, next(chosen)), softmax_among(1 - scores, next(chosen))

    def weights(self, risky: Tensor, among: Candidates, panel: Panel) -> Tensor:
        """Put the candidates' weights in the panel's columns, and the rest in any cash."""
        shape = panel.tradable.shape
        weights = risky.new_zeros(len(risky), shape[-1] - self._has_cash)
        weights = weights.scatter(-1, among.columns, risky)
        if self._has_cash:
            weights = torch.cat([weights, 1 - weights.sum(-1, keepdim=True)], -1)
        return weights.view(shape)


class HistoryAttention(nn.Module):
    """An LSTM, and the mean of its hidden states under an attention that the last one guides."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(inputs, hidden, batch_first=True)
        self.of_each, self.of_last = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden, False)
        self.relevance = nn.Linear(hidden, 1, bias=False)

    def forward(self, sequences: Tensor) -> Tensor:
        states = self.lstm(sequences)[0]
        logits = self.relevance((self.of_each(states) + self.of_last(states[:, -1:])).tanh())
        summary: Tensor = (logits.squeeze(-1).softmax(-1).unsqueeze(-1) * states).sum(1)
        return summary


def ranks(values: Tensor, present: Tensor) -> Tensor:
    """Return how many present values are greater than each, so that ties share a rank."""
    lowered = -values.detach().masked_fill(~present, -torch.inf)
    return torch.searchsorted(lowered.sort(-1).values, lowered)


def softmax_among(values: Tensor, chosen: Tensor) -> Tensor:
    return values.masked_fill(~chosen, EXCLUDED).softmax(-1) * chosen


def standardised(values: Tensor, present: Tensor, least_variance: float) -> Tensor:
    """Give the present assets, on the last axis, a mean of 0 and a variance of 1."""
    values = centred(values, present)
    return values / (mean_over(values.square(), present) + least_variance).sqrt()


def most_short(limits: Constraints) -> float:
    """Both papers sell at most the whole wealth short."""
    return min(float(np.max(limits.short)), 1.0)


def net_exposure(wanted: float, limits: Constraints) -> float:
    return float(np.clip(wanted, np.max(limits.least_exposure), np.min(limits.most_exposure)))
