"""The limits that a network keeps to as it decides."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from olps_gym.accounting.limits import Limits


class TensorLimits(NamedTuple):
    """Each asset's floor, and the most that may be sold short. By default nothing binds."""

    floors: Tensor | float = 0.0
    short: float = 0.0

    @classmethod
    def of(
        cls, limits: Limits, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> TensorLimits:
        return cls(torch.tensor(limits.floors, dtype=dtype, device=device), limits.short)
