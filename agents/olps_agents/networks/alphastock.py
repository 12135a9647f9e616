"""AlphaStock.

Wang, Zhang, Tang, Wu and Xiong, "AlphaStock: a buying-winners-and-selling-losers investment
strategy using interpretable deep reinforcement attention networks", KDD 2019. The manual lists
where this departs from the paper.
"""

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
    ranks,
    softmax_among,
    standardised,
)
from olps_agents.networks.panel import Panel
from olps_gym.envs.observations import Layout
from olps_gym.portfolio.constraints import Constraints

_DISTANCES = 10  # the prior tells so many distances between two ranks apart


class AlphaStock(LongShortNetwork):
    """An LSTM with history attention for each asset, and then attention across the assets.

    Attributes:
        prior: For each distance between two assets' ranks by last return, the logit of the factor
            by which their attention logit is scaled.
    """

    members = 2  # training plays two portfolios

    def __init__(self, layout: Layout, hidden: int, winners: float) -> None:
        super().__init__(layout, winners)
        self.history = HistoryAttention(self.n_inputs, hidden)
        self.query, self.key, self.value = (nn.Linear(hidden, hidden, bias=False) for _ in range(3))
        for layer in (self.query, self.key):  # an asset begins by attending to those like itself
            layer.weight.data = torch.eye(hidden)
        self.prior = nn.Parameter(torch.zeros(_DISTANCES))
        self.score = nn.Linear(hidden, 1)

    @classmethod
    def of(cls, description: Description) -> "AlphaStock":
        return cls(description.layout, description.settings.hidden, description.settings.winners)

    def logits(self, among: Candidates) -> Tensor:
        """Return the logit of each candidate's winner score."""
        present = among.present
        assets = self.history(self.sequences(among.panel).flatten(0, 1)).view(*present.shape, -1)
        # Vectors that hardly differ would give all assets the same attention, and so one score.
        assets = standardised(assets.mT, present.unsqueeze(-2), 1e-6).mT
        places = ranks(among.panel.past[..., -1, 0], present)
        count = present.sum(-1).clamp(min=1)[:, None, None]
        distances = _DISTANCES * (places.unsqueeze(-1) - places.unsqueeze(-2)).abs() // count
        prior = self.prior.sigmoid().gather(0, distances.clamp(max=_DISTANCES - 1).flatten())
        similarity = self.query(assets) @ self.key(assets).mT / assets.shape[-1] ** 0.5
        attention = softmax_among(prior.view_as(similarity) * similarity, present.unsqueeze(-2))
        logits: Tensor = self.score(attention @ self.value(assets)).squeeze(-1)
        return logits

    def portfolio(self, panel: Panel, limits: Constraints) -> Tensor:
        among = self.candidates(panel)
        legs = self.legs(self.logits(among), among.present)
        return self.weights(self._combined(*legs, limits), among, panel)

    def loss(self, episodes: Episodes) -> Tensor:
        """Return minus the mean Sharpe ratio of the episodes, less that of the market.

        The choice of the winners has no gradient. So the gradient is that of a second portfolio,
        whose legs hold all the assets: a straight-through estimator.
        """
        panel, among = episodes.panel, self.candidates(episodes.panel)
        logits, present = self.logits(among), among.present
        chosen = self.legs(logits.detach(), present)
        smooth = softmax_among(logits.sigmoid(), present), softmax_among(-logits.sigmoid(), present)
        orders = [self._combined(*legs, episodes.limits) for legs in (chosen, smooth)]
        own, guide = episodes.trade(torch.stack([self.weights(x, among, panel) for x in orders], 1))
        returns = own.detach() - 1 + guide - guide.detach()
        equal = self.weights(softmax_among(0 * logits.detach(), present), among, panel)
        market = (equal[: len(episodes.relatives)] * (episodes.relatives - 1)).sum(-1).T
        return -(_sharpe(returns) - _sharpe(market)).mean()

    def _combined(self, long: Tensor, short: Tensor, limits: Constraints) -> Tensor:
        """Where there is cash, the short leg pays for the long one, as in the paper."""
        sold = most_short(limits)
        net = net_exposure(0.0 if sold and self._has_cash else 1.0, limits)
        return (net + sold) * long - sold * short


def _sharpe(returns: Tensor) -> Tensor:
    return returns.mean(-1) / (returns.var(-1, correction=0) + 1e-10).sqrt()
