"""Scores for the assets that a shared network must tell apart, such as cash."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from olps_agents.networks.panel import Encoding, encoded_width
from olps_gym.accounting.labels import CASH
from olps_gym.envs.observations import Layout


class NamedScores(nn.Module):
    """Gives each of some assets a score of its own, from the other features' means and the account.

    Until `trade_in` is called, the named assets are the first columns, and any cash is the last.
    """

    def __init__(self, layout: Layout, hidden: int, names: Sequence[str]) -> None:
        super().__init__()
        self.names, width = tuple(names), 2 * hidden
        self.body = nn.Sequential(
            nn.Linear(encoded_width(layout), width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
        )
        self.heads = nn.Linear(width, len(names))
        nn.init.zeros_(self.heads.weight)
        nn.init.zeros_(self.heads.bias)
        self._rows = [*range(len(names))]
        self._columns = [-1 if name == CASH else k for k, name in enumerate(names)]
        self._risky = slice(-1 if CASH in names else None)

    @torch.no_grad()
    def start_from(self, other: "NamedScores") -> None:
        """Take over what it learned of the assets that both name."""
        self.body.load_state_dict(other.body.state_dict())
        for k, name in enumerate(self.names):
            if name in other.names:
                row = other.names.index(name)
                self.heads.weight[k], self.heads.bias[k] = (
                    other.heads.weight[row],
                    other.heads.bias[row],
                )

    def trade_in(self, assets: Sequence[str], has_cash: bool) -> None:
        self._rows = [k for k, name in enumerate(self.names) if name in assets]
        self._columns = [assets.index(self.names[k]) for k in self._rows]
        self._risky = slice(-1 if has_cash else None)

    def forward(self, seen: Encoding) -> Tensor:
        counted = seen.tradable[..., self._risky, None]
        means = (seen.features[..., self._risky, :] * counted).sum(-2) / counted.sum(-2).clamp(
            min=1
        )
        scores = torch.zeros_like(seen.held)
        scores[..., self._columns] = self.heads(self.body(means))[..., self._rows]
        return scores
