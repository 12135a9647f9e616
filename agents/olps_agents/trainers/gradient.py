"""Climb the gradient of net log wealth, or of another objective, through short rollouts."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch
from array_api_compat import torch as xp

from olps_agents.networks.base import Network
from olps_agents.networks.rollout import DirectNetwork
from olps_agents.settings import Settings
from olps_agents.trainers.objectives import Objective, typical_lead
from olps_agents.trainers.rollouts import Rollouts
from olps_agents.training_markets import TrainingMarkets
from olps_gym import AgentError
from olps_gym.functional.rewards import log_growth

if TYPE_CHECKING:  # an agent that only trades does not wait for SB3 to load
    from stable_baselines3.common.logger import Logger

# An update takes this many periods; fewer where many assets make each one worth more.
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
        objective: Objective | None = None,
    ) -> None:
        self.network, self.settings, self.objective = network.train(), settings, objective
        self.optimizer = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        periods = settings.rollout + network.layout.delay
        length = markets.episode_length(_ROLLOUTS_AN_EPISODE * periods, least=periods)
        assets, periods = max(each.n_assets for each in markets.whole), min(periods, length)
        count = max(min(_PERIODS, _ASSET_PERIODS // assets) // periods, 1)
        episodes = markets.episodes(count, length)
        self.simulator, self.unit = episodes.simulator, typical_lead(markets)
        self.rollouts = Rollouts(network, episodes, count, periods, seed)
        self.lag_shrinkage = settings.lag_shrinkage
        if self.lag_shrinkage is None:
            self.lag_shrinkage = _usual_lag_shrinkage(markets)

    def learn(self, on_progress: Callable[[int], None], logger: "Logger") -> None:
        """Train, and report the steps taken after each update."""
        for step in range(1, self.settings.steps + 1):
            logger.record_mean("train/loss", self.step())
            on_progress(step)
        logger.dump(self.settings.steps)

    def step(self) -> float:
        """Update the network once, and return the loss."""
        growth = self.rollouts.play()
        gains = log_growth(xp, growth) if self.objective is None else self.objective(growth - 1)
        loss = -gains.mean() / self.unit
        if self.settings.shrinkage:
            loss = loss + self.settings.shrinkage * self.network.complexity()
        if isinstance(self.network, DirectNetwork) and self.lag_shrinkage:
            loss = loss + self.lag_shrinkage * self.network.reliance_on_lags()
        if not (loss.isfinite() and growth.isfinite().all()):
            raise AgentError(
                f"the loss became {'inf' if loss.isinf() else 'nan'}: lower learning_rate from "
                f"{self.settings.learning_rate:g}, or rescale your features"
            )
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()


def _usual_lag_shrinkage(markets: TrainingMarkets) -> float:
    """With few returns, a network fits the noise in its window unless that is penalised more."""
    leads = sum(len(each) * max(each.n_assets - 1, 1) for each in markets.first_rows)
    return 0.0 if markets.endless else float(0.1 * min(3000 / leads, 1) ** 2)
