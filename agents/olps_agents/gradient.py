"""Climb the gradient of net log wealth through short rollouts of the accounting."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from olps_agents import accounting
from olps_agents.networks import RolloutNetwork, even_logits, spread
from olps_agents.panel import Panel
from olps_agents.settings import Settings
from olps_gym import AgentError
from olps_gym.accounting.terms import CAP, FLOOR
from olps_gym.arrays import Codes, Floats, Singles
from olps_gym.markets.status import ABSENT, TRADABLE

_PERIODS_PER_STEP = 128  # for each member


def typical_lead(relatives: Floats) -> float:
    """Return how far an asset's return usually lies from the mean of all: the reward's unit."""
    leads = np.clip(relatives - relatives.mean(axis=1, keepdims=True), -1, 1)
    return max(float(leads.std()), 1e-4)


@dataclass(frozen=True)
class Rows:
    """The rows to learn from, in the layout of the simulator's tables."""

    relatives: Floats
    status: Codes
    returns: Singles
    extras: Singles
    limits: Floats


class GradientTrainer:
    """Each step plays rollouts from random rows and improves their mean log growth.

    A rollout opens with the holdings that the network last had at that row (the portfolio-vector
    memory of Jiang, Xu and Liang), so it pays what it would really pay to change them.
    """

    def __init__(
        self, network: RolloutNetwork, rows: Rows, settings: Settings, learning_rate: float
    ) -> None:
        self.network, self.settings = network, settings
        self.optimizer = torch.optim.Adam(network.parameters(), learning_rate)
        reference = next(network.parameters())
        self.device = reference.device
        self.relatives, self.limits, returns, self.extras = (
            torch.tensor(array, dtype=reference.dtype, device=self.device)
            for array in (rows.relatives, rows.limits, rows.returns, rows.extras)
        )
        self.windows = returns.unfold(1, network.layout.window, 1).transpose(0, 1)
        self.status = torch.tensor(rows.status, device=self.device)
        self.unit = typical_lead(rows.relatives)
        # Otherwise the network's weights are feasible as they are.
        self.needs_projection = bool(rows.status.any() or rows.limits[CAP].min() < 1)
        self.length = min(settings.rollout + network.layout.delay, len(rows.relatives))
        listed = (self.status != ABSENT).to(reference.dtype)
        even = listed / listed.sum(-1, keepdim=True).clamp(min=1)
        self.memory = even.repeat(network.members, 1, 1)
        self.member = torch.arange(network.members, device=self.device).unsqueeze(1)

    def step(self, random: torch.Generator) -> float:
        """Update the network once, and return the loss."""
        shape = self.network.members, max(_PERIODS_PER_STEP // self.length, 2)
        starts = torch.randint(len(self.relatives) - self.length + 1, shape, generator=random)
        gain = self.roll_out(starts.to(self.device)).mean() / self.unit
        loss = self.settings.shrinkage * self.network.complexity() - gain
        if not torch.isfinite(loss):
            raise AgentError(
                f"the loss became {loss.item()}: lower learning_rate from "
                f"{self.settings.learning_rate:g}, or rescale your features"
            )
        self.optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        self.optimizer.step()
        return loss.item()

    def roll_out(self, starts: Tensor) -> Tensor:
        """Return the log growths, (members, periods, rollouts), from (members, rollouts) rows."""
        network, limits = self.network, self.limits
        rows = starts.unsqueeze(1) + torch.arange(self.length, device=self.device).unsqueeze(1)
        relatives, status = self.relatives[rows], self.status[rows]
        tradable = status == TRADABLE
        scores = network.appraise(Panel(self.windows[rows], self.extras[rows], tradable))
        scores = scores + even_logits(tradable, limits[FLOOR])
        floors = limits[FLOOR] * tradable

        holdings, weights = [self.memory[self.member, starts]], []
        orders: list[Tensor] = []
        delay = network.layout.delay
        for k, score in enumerate(scores.unbind(1)):
            held = holdings[-1]
            order = spread(
                score + network.loyalty(orders[-1] if delay and k else held), floors[:, k]
            )
            if self.needs_projection:
                order = accounting.project(order, held, status[:, k], limits)
            orders.append(order)
            if k < delay:
                order = accounting.hold(held, status[:, k])
            elif delay:
                order = accounting.project(orders[k - delay], held, status[:, k], limits)
            weights.append(order)
            holdings.append(accounting.drift(order, relatives[:, k]))

        path = torch.stack(holdings, 1)
        self._remember(rows + 1, path[:, 1:].detach())
        return accounting.log_growth(torch.stack(weights, 1), path[:, :-1], relatives, limits)

    def _remember(self, closes: Tensor, holdings: Tensor) -> None:
        # One rollout at a time: where two overlap, a single write would pick either.
        for k in range(closes.shape[2]):
            self.memory[self.member, closes[:, :, k]] = holdings[:, :, k]
