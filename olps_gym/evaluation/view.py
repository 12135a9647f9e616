"""What an agent may know when it decides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from olps_gym.accounting.projection import project
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats, Singles, read_only
from olps_gym.envs.actions import as_action, not_finite
from olps_gym.envs.observations import Layout
from olps_gym.errors import InputError
from olps_gym.markets.status import TRADABLE


@dataclass(frozen=True, eq=False)
class Past:
    """Read-only arrays that the harness fills a row at a time: later rows are not in them."""

    relatives: Floats
    status: Codes
    terms: Terms
    limits: Floats
    feature_names: tuple[str, ...]
    layout: Layout
    future: Floats | None = None  # only for an agent that declares hindsight


class View:
    """The past at one close. Where there is a cash asset, it is the last column everywhere.

    Attributes:
        period: How many periods have finished; also the position of the one to be traded.
        weights: The holdings after drift, read-only. Returning this very array orders no trade.
        observation: What an RL policy sees in `PortfolioEnv`.
    """

    __slots__ = ("_past", "observation", "period", "weights")

    def __init__(self, past: Past, period: int, weights: Floats, observation: Singles) -> None:
        self._past = past
        self.period = period
        self.weights = weights
        self.observation = observation

    @property
    def relatives(self) -> Floats:
        """The finished periods' price relatives, oldest first: (period, assets), read-only."""
        return self._past.relatives[: self.period]

    @property
    def status(self) -> Codes:
        """Each asset's `olps_gym.markets.status` at every close so far: (period + 1, assets)."""
        return self._past.status[: self.period + 1]

    @property
    def tradable(self) -> Flags:
        """Whether each asset can be bought and sold now."""
        tradable: Flags = self._past.status[self.period] == TRADABLE
        return tradable

    @property
    def terms(self) -> Terms:
        return self._past.terms

    @property
    def limits(self) -> Floats:
        """`terms.limits`, read-only, for compiled code."""
        return self._past.limits

    @property
    def feature_names(self) -> tuple[str, ...]:
        """What each of an asset's numbers in the observation is."""
        return self._past.feature_names

    @property
    def layout(self) -> Layout:
        """How many of those numbers are returns, other features and waiting orders."""
        return self._past.layout

    @property
    def future(self) -> Floats:
        """The relatives of all the rows to be traded, for an agent that declares `hindsight`."""
        if self._past.future is None:
            raise InputError("only an agent with hindsight = True may read the future")
        return self._past.future

    @property
    def floor(self) -> float:
        return self._past.terms.floor

    @property
    def cost(self) -> float | tuple[float, ...]:
        return self._past.terms.cost

    def project(self, action: Any) -> Floats:
        """Return the feasible weights nearest to any scores: what that action would trade to."""
        wanted = as_action(action, self.weights.shape, self._past.terms.assets)
        if not np.isfinite(wanted).all():
            raise InputError(not_finite(wanted, self.terms.assets))
        weights = np.empty_like(wanted)
        project(wanted, self.weights, self._past.status[self.period], self.limits, weights)
        return weights

    def earlier(self, period: int, holdings: Floats) -> View:
        """Return the view at an earlier close, had these been the holdings, without observation."""
        if not 0 <= period <= self.period:
            raise InputError(f"period {period} is not between 0 and the present, {self.period}")
        return View(self._past, period, read_only(holdings), self.observation[:0])
