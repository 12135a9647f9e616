"""The part of `direct`'s policy that heeds the account, by choosing how much risk to take."""

import torch
from torch import Tensor, nn

_NEAR = 0.02  # keeps the logs of the time left and of the distance to the limit finite
_MOST_LOG_AVERSION = 8.0


class RiskAversion(nn.Module):
    """Maps what is shown of the account to the log of a risk aversion, which begins at 0.

    Attributes:
        limit: The drawdown limit of training.
        centre, scale: The means and standard deviations of its inputs.
    """

    limit: Tensor
    centre: Tensor
    scale: Tensor

    def __init__(self, shown: tuple[str, ...], hidden: int) -> None:
        super().__init__()
        self.shown, inputs = shown, 2 * len(shown)
        self.register_buffer("limit", torch.ones(1))
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("scale", torch.ones(inputs))
        self.level = nn.Parameter(torch.zeros(1))
        self.linear = nn.Parameter(torch.zeros(inputs))
        self.inner = nn.Parameter(torch.randn(inputs, hidden) / max(inputs, 1) ** 0.5)
        self.bias = nn.Parameter(torch.randn(hidden))
        self.outer = nn.Parameter(torch.zeros(hidden))

    def inputs(self, account: Tensor) -> Tensor:
        """Return each part of (..., parts) accounts both as a share of something and as a log."""
        columns = []
        for name, value in zip(self.shown, account.unbind(-1), strict=True):
            if name == "balance":  # it is shown as a log
                columns += [value.sigmoid(), value.clamp(min=-4)]
            else:
                left = (value if name == "time_left" else 1 - value / self.limit).clamp(min=0)
                columns += [left, (left + _NEAR).log()]
        return torch.stack(columns, -1)

    def standardise(self, accounts: Tensor) -> None:
        """Take the means and standard deviations of the inputs from these accounts."""
        if self.shown:
            inputs = self.inputs(accounts).flatten(0, -2)
            self.centre[:], self.scale[:] = inputs.mean(0), inputs.std(0, correction=0) + 1e-3

    def forward(self, account: Tensor) -> Tensor:
        """Return (..., 1) logs of the risk aversion."""
        if not self.shown:
            return self.level
        inputs = (self.inputs(account) - self.centre) / self.scale
        hidden = (inputs @ self.inner + self.bias).tanh()
        logs = (inputs @ self.linear + hidden @ self.outer).unsqueeze(-1) + self.level
        return logs.clamp(-_MOST_LOG_AVERSION, _MOST_LOG_AVERSION)
