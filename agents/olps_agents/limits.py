"""The terms that a network heeds as it decides."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from olps_gym import View
from olps_gym.accounting.frictions import Depth
from olps_gym.accounting.limits import ANY_EXPOSURE
from olps_gym.accounting.mandate import ANY_SHARE
from olps_gym.accounting.terms import Terms
from olps_gym.markets.status import OUTSIDE


class TensorLimits(NamedTuple):
    """Limits and costs, by asset along the last axis. By default nothing binds, and all is free.

    Attributes:
        short: The most that may be sold short.
        spread, borrow: The fee on one side of a trade, and that on a negative weight for a period.
        impact: The cost of a trade of the whole wealth; it grows as the size to the power 1.5.
        reach: How far `participation` lets a weight move.
        exposure, opening_share, groups: Those of the `Terms` and their `Limits`.
        leaving: Which assets are sold, as they are outside the universe.
    """

    floors: Tensor | float = 0.0
    short: float = 0.0
    caps: Tensor | float = torch.inf
    spread: Tensor | float = 0.0
    borrow: Tensor | float = 0.0
    impact: Tensor | float = 0.0
    reach: Tensor | None = None
    exposure: tuple[float, float] = ANY_EXPOSURE
    opening_share: tuple[float, float] = ANY_SHARE
    groups: Tensor | None = None
    leaving: Tensor | None = None

    @classmethod
    def of(cls, terms: Terms, device: torch.device | str = "cpu") -> TensorLimits:
        """Return the limits alone."""
        most = terms.caps if terms.short else terms.caps.clip(max=1)
        floors, caps = (torch.tensor(x, device=device).float() for x in (terms.floors, most))
        groups = torch.tensor(terms.limits().groups, device=device)
        return cls(floors, terms.short, caps, groups=groups).with_exposure(terms)

    @classmethod
    def under(cls, terms: Terms, periods_per_year: float) -> TensorLimits:
        """Return all but what depends on the close."""
        borrow = torch.tensor(terms.borrow_rates / periods_per_year)
        return cls.of(terms)._replace(spread=torch.tensor(terms.spread).float(), borrow=borrow)

    def with_exposure(self, terms: Terms) -> TensorLimits:
        return self._replace(exposure=terms.exposures, opening_share=terms.opening_share)

    def at(self, view: View) -> TensorLimits:
        """Add what leaves at this close, and the impact and the reach of a trade."""
        if (leaving := view.status[-1] == OUTSIDE).any():
            self = self._replace(leaving=torch.from_numpy(leaving))
        if view.terms.capital is None:
            return self
        depth = Depth.of(view.terms, view.liquidity, view.status[-1])
        impact, reach = depth.impact * view.wealth**0.5, depth.room / view.wealth
        return self._replace(impact=torch.tensor(impact).float(), reach=torch.tensor(reach).float())
