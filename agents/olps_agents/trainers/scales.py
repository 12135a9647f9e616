"""What a market's returns are usually like, which sets the scale of what is maximised."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from olps_gym.arrays import Floats
from olps_gym.envs.simulator import Simulator
from olps_gym.markets.status import TRADABLE


def typical_lead(relatives: Floats) -> float:
    """Return how far an asset's return usually lies from the mean of all: the reward's unit."""
    leads = np.clip(relatives - relatives.mean(axis=1, keepdims=True), -1, 1)
    return max(float(leads.std()), 1e-4)


def equal_weight_returns(simulator: Simulator) -> Floats:
    """Return what equal weights in the tradable assets earn in each period, without costs."""
    tradable = simulator.status[:-1] == TRADABLE
    gains = ((simulator.relatives - 1) * tradable).sum(axis=1)
    returns: Floats = gains / np.maximum(tradable.sum(axis=1), 1)
    return returns


def usual_returns(simulators: Sequence[Simulator], rollouts: int, periods: int) -> Tensor:
    """Return (rollouts, periods) returns like those of a portfolio on these markets."""
    returns = np.concatenate([equal_weight_returns(each) for each in simulators])
    drawn = np.random.default_rng(0).choice(returns, (rollouts, periods))
    return torch.tensor(drawn, dtype=torch.float32)
