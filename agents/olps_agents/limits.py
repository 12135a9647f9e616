"""The terms that a network heeds as it decides."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from olps_gym import View
from olps_gym.accounting.frictions import Depth
from olps_gym.accounting.limits import Limits
from olps_gym.accounting.terms import Terms


class TensorLimits(NamedTuple):
    """Limits and costs, by asset along the last axis. By default nothing binds, and all is free.

    Attributes:
        short: The most that may be sold short.
        spread, borrow: The fee on one side of a trade, and that on a negative weight for a period.
        impact: The cost of a trade of the whole wealth; it grows as the size to the power 1.5.
        reach: How far `participation` lets a weight move.
    """

    floors: Tensor | float = 0.0
    short: float = 0.0
    caps: Tensor | float = torch.inf
    spread: Tensor | float = 0.0
    borrow: Tensor | float = 0.0
    impact: Tensor | float = 0.0
    reach: Tensor | None = None

    @classmethod
    def of(
        cls, limits: Limits, device: torch.device | str = "cpu", dtype: torch.dtype = torch.float32
    ) -> TensorLimits:
        floors, caps = (
            torch.tensor(each, dtype=dtype, device=device) for each in (limits.floors, limits.most)
        )
        return cls(floors, limits.short, caps)

    @classmethod
    def under(cls, terms: Terms, periods_per_year: float) -> TensorLimits:
        """Return all but what depends on the markets' volumes."""
        spread, borrow = torch.tensor(terms.spread).float(), terms.borrow / periods_per_year
        return cls.of(terms.limits())._replace(spread=spread, borrow=borrow)

    def at(self, view: View) -> TensorLimits:
        """Add the impact and the reach of a trade at this close."""
        if view.terms.capital is None:
            return self
        depth = Depth.of(view.terms, view.liquidity, view.status[-1])
        impact, reach = depth.impact * view.wealth**0.5, depth.room / view.wealth
        return self._replace(impact=torch.tensor(impact).float(), reach=torch.tensor(reach).float())
