"""Go on learning while trading, from the finished periods alone."""

import numpy as np
import torch

from olps_agents.gradient import GradientTrainer, Rows
from olps_agents.networks import RolloutNetwork
from olps_agents.settings import Settings
from olps_gym import View
from olps_gym.envs import windows

EVERY = 50  # periods between lessons
_STEPS = 20
_RECENT = 1500
_SLOWDOWN = 3  # against the learning rate of training


def learn_from_past(
    network: RolloutNetwork, view: View, settings: Settings, random: torch.Generator
) -> None:
    """Take a few gradient steps on the most recent rows."""
    window, first = network.layout.window, max(view.period - _RECENT, 0)
    relatives, status = view.relatives[first:], view.status[first:]
    if len(relatives) < EVERY:
        return
    lead_in = min(first, window)
    returns = windows.table([windows.scaled_logs(view.relatives[first - lead_in :])], window)[
        :, lead_in:, 0
    ]
    rows = Rows(relatives, status, returns, np.zeros((*status.shape, 0), np.float32), view.limits)
    trainer = GradientTrainer(network, rows, settings, settings.learning_rate / _SLOWDOWN)
    with torch.enable_grad():
        for _ in range(_STEPS):
            trainer.step(random)
