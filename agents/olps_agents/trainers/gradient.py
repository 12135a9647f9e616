"""Maximise net log growth, or another objective, by gradient ascent through short rollouts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from array_api_compat import torch as xp
from torch import Tensor

from olps_agents.networks.base import Network
from olps_agents.settings import Settings
from olps_agents.trainers.objectives import TrainingObjective, typical_relative_return
from olps_agents.trainers.rollouts import Rollouts
from olps_agents.training_markets import TrainingMarkets
from olps_gym import AgentError
from olps_gym.functional.rewards import log_growth

if TYPE_CHECKING:  # an agent that only trades does not wait for SB3 to load
    from stable_baselines3.common.logger import Logger

# An update takes this many periods, or fewer if there are many assets to learn from in each.
_PERIODS, _ASSET_PERIODS = 512, 6144
_ROLLOUTS_AN_EPISODE = 8


class GradientTrainer:
    """Each step plays a rollout of each episode, and improves their mean."""

    def __init__(
        self,
        network: Network,
        markets: TrainingMarkets,
        settings: Settings,
        seed: int,
        objective: TrainingObjective | None = None,
    ) -> None:
        self.network, self.settings, self.objective = network.train(), settings, objective
        self.optimizers = [
            torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        ]
        self.module = network
        periods = settings.rollout + network.layout.delay
        length = markets.episode_length(_ROLLOUTS_AN_EPISODE * periods, least=periods)
        assets, periods = max(each.n_assets for each in markets.whole), min(periods, length)
        count = settings.episodes or min(_PERIODS, _ASSET_PERIODS // assets) // periods
        if settings.budget is not None:
            steps = markets.spendable(settings.budget) // settings.steps // network.members
            count = min(steps // periods, settings.episodes or _ASSET_PERIODS // assets // periods)
        count = max(count, 1)
        episodes = markets.episodes(count, length)
        self.simulator, self.unit = episodes.simulator, typical_relative_return(markets)
        self.rollouts = Rollouts(network, episodes, count, periods, seed)

    def learn(self, on_progress: Callable[[int], None], logger: "Logger", done: int = 0) -> None:
        """Train, and report the updates made after each."""
        for step in range(done + 1, self.settings.steps + 1):
            logger.record_mean("train/loss", self.step())
            on_progress(step)

    def step(self) -> float:
        """Update the network once, and return the loss."""
        growth, terminal_value = self.rollouts.play()
        if self.objective is None:
            gains = log_growth(xp, growth).mean(-1) + terminal_value / growth.shape[-1]
        else:
            gains = self.objective(growth - 1)
        # The second term makes the loss NaN if any growth is not finite.
        loss = -gains.mean() / self.unit + 0 * growth.sum()
        if self.settings.shrinkage:
            loss = loss + self.settings.shrinkage * self.network.complexity()
        return descend(self.optimizers[0], loss, self.settings)


def descend(optimizer: torch.optim.Optimizer, loss: Tensor, settings: Settings) -> float:
    """Take one step of gradient descent, and return the loss."""
    if not loss.isfinite():
        raise AgentError(
            f"the loss became {'inf' if loss.isinf() else 'nan'}: lower learning_rate from "
            f"{settings.learning_rate:g}, or rescale your features"
        )
    optimizer.zero_grad()
    loss.backward()  # type: ignore[no-untyped-call]
    optimizer.step()
    return loss.item()
