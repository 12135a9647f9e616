"""Choose among checkpoints on the last of the training rows."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import torch

from olps_agents.agent import LearnedAgent
from olps_agents.description import Checkpoint, Description
from olps_agents.networks import Network
from olps_gym import AgentError, Market, backtest
from olps_gym.arrays import Floats
from olps_gym.evaluation.metrics import finite_log_growths


class Selection:
    """Keeps the best trained checkpoint so far, even one that loses to equal weights.

    With a `hurdle`, a checkpoint counts only if it is ahead of them by that many standard errors.
    While none counts, the best is the untrained network, which holds equal weights.
    """

    def __init__(
        self,
        description: Description,
        network: Network,
        market: Market,
        first: int,
        options: Mapping[str, Any],
    ) -> None:
        self.description, self.market, self.first = description, market, first
        self.network, self.options = network, options
        self.checkpoints: list[Checkpoint] = []
        self._untrained = copy.deepcopy(network).cpu()
        self._best = (0, -math.inf, self._untrained)  # one value, so Ctrl-C cannot split it
        self._equal_weights = self._play(self._untrained) if first < len(market) else None

    def consider(self, step: int) -> Checkpoint | None:
        """Take the network as it is now, after `step` steps, for a candidate."""
        if not all(torch.isfinite(value).all() for value in self.network.parameters()):
            rate = self.description.settings.learning_rate
            raise AgentError(
                f"the loss became nan by step {step}: lower learning_rate from {rate:g}"
            )
        candidate = copy.deepcopy(self.network).cpu()
        if all(map(torch.equal, candidate.parameters(), self._untrained.parameters())):
            return None  # SAC and TD3 only collect steps at first
        if self._equal_weights is None:
            self._best = (step, 0.0, candidate)
            return None
        leads = (self._play(candidate) - self._equal_weights) * self.market.periods_per_year
        edge, error = float(leads.mean()), float(leads.std(ddof=1)) / math.sqrt(len(leads))
        self.checkpoints.append(Checkpoint(step=step, edge=edge, standard_error=error))
        hurdle = self.description.settings.hurdle
        if edge > self._best[1] and (hurdle is None or edge > hurdle * error):
            self._best = (step, edge, candidate)
        return self.checkpoints[-1]

    def best(self, interrupted: bool) -> LearnedAgent:
        step, _, network = self._best
        found = {"checkpoints": tuple(self.checkpoints), "kept_step": step}
        description = self.description.model_copy(update=found | {"interrupted": interrupted})
        return LearnedAgent(description, network)

    def _play(self, network: Network) -> Floats:
        # A checkpoint must not learn from the rows that judge it.
        agent = LearnedAgent(self.description, network).with_online(False)
        agent.trained_on = None  # nobody reads this result's marks
        result = backtest(agent, self.market, start=self.first, **self.options)
        return finite_log_growths(result.growth)
