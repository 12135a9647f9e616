"""`direct` as format 4 stored it. It decides, but can no longer be trained."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from olps_agents.description import Description
from olps_agents.migration import memory
from olps_agents.networks.base import Network
from olps_agents.networks.panel import Panel, centred, split
from olps_agents.networks.trade import best_weights
from olps_agents.settings import Settings
from olps_gym.envs.observations import Layout
from olps_gym.envs.windows import SCALE
from olps_gym.portfolio.problem import Conditions


class Planner(Network):
    """Forecasts each asset's return less the mean of all, and trades as if they were independent.

    Attributes:
        unit: The typical size of a relative return. Forecasts are in this unit.
        centre, scale: The features' means and standard deviations.
        linear, trust: The linear forecast's coefficients, and the weight of the hidden layers'.
        lasting, patience: What predicts three discounted sums of later forecasts, and the weights
            of the forecast and of those sums.
        caution, heed: The log of the risk aversion, and the power of the variance in the risk.
        tilt: The features' direct effect on the expected return.
    """

    remembers = True

    def __init__(self, layout: Layout, hidden: int, members: int) -> None:
        super().__init__(layout)
        inputs = layout.window * layout.channels + layout.extras
        inputs += memory.N_FEATURES * bool(layout.window) or not inputs

        def zeros(*shape: int) -> nn.Parameter:
            return nn.Parameter(torch.zeros(shape))

        self.centre, self.scale, self.linear, self.tilt = (zeros(inputs) for _ in range(4))
        self.unit, self.trust, self.caution, self.heed = (zeros(1) for _ in range(4))
        self.inner, self.bias = zeros(inputs, members * hidden), zeros(members * hidden)
        self.outer, self.lasting, self.patience = (
            zeros(members, hidden),
            zeros(inputs + 1, 3),
            zeros(4),
        )
        self.forget()

    @classmethod
    def of(cls, description: Description) -> Planner:
        settings = description.settings
        return cls(description.layout, settings.hidden, max(settings.members, 2))

    def warm_up(self, settings: Settings) -> int:
        return memory.WARM_UP * bool(self.layout.window)

    def forget(self) -> None:
        self._memory: memory.Memory | None = None

    def remember(self, observation: Tensor) -> None:
        self._recall(split(self.layout, observation)[0])

    def decide(self, observation: Tensor, conditions: Conditions) -> Tensor:
        panel, held = split(self.layout, observation)
        raw, deviation = self._read(panel)
        features = (raw - self.centre) / self.scale * panel.tradable.unsqueeze(-1)
        inputs = centred(features.mT, panel.tradable.unsqueeze(-2)).mT
        forecast = inputs @ self.linear
        if self.trust:
            hidden = nn.functional.linear(features, self.inner.T, self.bias).relu()
            added = (torch.unflatten(hidden, -1, self.outer.shape) * self.outer).sum(-1)
            forecast += self.trust * centred(added.mean(-1), panel.tradable)
        forecast = forecast.unsqueeze(-1)
        sums = torch.cat([forecast, inputs @ self.lasting[:-1] + forecast * self.lasting[-1]], -1)
        expected = sums @ self.patience + inputs @ self.tilt
        own = torch.where(deviation > 0, deviation / self.unit, 1.0).log()
        risk = self.unit**2 * (self.caution + 2 * self.heed * own).exp()
        return best_weights(self.unit * expected, held, risk, panel.tradable, conditions)

    def _read(self, panel: Panel) -> tuple[Tensor, Tensor]:
        """Return the features, and the standard deviation of each relative return."""
        past, extras, tradable = panel
        if not self.layout.window:
            nothing = torch.zeros_like(tradable, dtype=extras.dtype)
            return (extras.asinh() if extras.shape[-1] else nothing.unsqueeze(-1)), nothing
        recalled = self._recall(panel)
        deviation = recalled[..., memory.DEVIATION]
        relative_returns = centred(past[..., 0].mT, tradable.unsqueeze(-2)).mT
        most = 5 * deviation.unsqueeze(-1)
        bars = past[..., 1:].flatten(-2).clamp(-3, 3)
        features = relative_returns.clamp(-most, most), bars, recalled, extras.asinh()
        return torch.cat(features, -1), deviation / SCALE

    def _recall(self, panel: Panel) -> Tensor:
        if self._memory is None:
            self._memory = memory.Memory.blank(*panel.past.shape[:3])
        latest, tradable = panel.past[:, None, :, -1, 0].numpy(), panel.tradable[:, None].numpy()
        return torch.from_numpy(self._memory.see(latest, tradable)[:, 0])
