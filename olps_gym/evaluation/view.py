"""What an agent may know when it decides."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from olps_gym.accounting.bounded_projection import project_within
from olps_gym.accounting.frictions import trading_room, with_working_space
from olps_gym.accounting.projection import project
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats, Singles, read_only
from olps_gym.envs.actions import as_action, not_finite
from olps_gym.envs.observations import Layout
from olps_gym.errors import InputError
from olps_gym.markets.bars import Liquidity
from olps_gym.markets.status import TRADABLE


@dataclass(frozen=True, eq=False)
class Past:
    """Read-only arrays that the harness fills a row at a time: later rows are not in them.

    Attributes:
        bars: (closes, fields, assets); where there are volumes, the two of liquidity come last.
        wealth: The wealth at each close; 1 before trading began.
        queues: The places for waiting orders at each close from `first`, when trading began.
    """

    relatives: Floats
    status: Codes
    bars: Floats
    field_names: tuple[str, ...]
    wealth: Floats
    period_years: Floats
    first: int
    queues: Floats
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
    def period_years(self) -> Floats:
        """The length of each finished period, in years."""
        return self._past.period_years[: self.period]

    @property
    def status(self) -> Codes:
        """Each asset's `olps_gym.markets.status` at every close so far: (period + 1, assets)."""
        return self._past.status[: self.period + 1]

    @property
    def fields(self) -> dict[str, Floats]:
        """The finished rows of `market.fields`, each shaped like `relatives`; NaN for cash."""
        finished = self._past.bars[1 : self.period + 1]
        return {name: finished[:, k] for k, name in enumerate(self._past.field_names)}

    @property
    def liquidity(self) -> Liquidity:
        """Each asset's mean money traded, and its volatility, over the last 20 closes."""
        if "volume" not in self._past.field_names:
            raise InputError("liquidity needs the field 'volume', which this market lacks")
        return Liquidity(*self._past.bars[self.period, -2:])

    @property
    def wealth(self) -> float:
        """The wealth now, from 1; times `terms.capital`, it is money."""
        return float(self._past.wealth[self.period])

    @property
    def waiting(self) -> Floats:
        """The orders that wait out the delay, oldest first: (orders, assets)."""
        queues, done = self._past.queues, self.period - self._past.first
        if done < 0 or not queues.shape[1]:
            return queues[0, :0]
        orders: Floats = queues[done][~np.isnan(queues[done, :, 0])]
        return orders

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

    def project(self, action: Any, *, long_only: bool = False) -> Floats:
        """Return the feasible weights nearest to any scores: what that action would trade to.

        Under a delay, or at the next open, the limits that apply at the fill are not known yet.

        Args:
            action: A number for each asset.
            long_only: Heed only the floor, the cap and what can be traded, as the baselines do.
        """
        terms, status = self._past.terms, self._past.status[self.period]
        wanted = as_action(action, self.weights.shape, terms.assets)
        if not np.isfinite(wanted).all():
            raise InputError(not_finite(wanted, terms.assets))
        weights = np.empty_like(wanted)
        at_once = terms.capital is not None and terms.fill == "close" and not terms.delay
        if long_only or not (terms.short or at_once):
            project(wanted, self.weights, status, self.limits, weights)
            return weights
        room = np.full(len(wanted), np.inf)
        if at_once:
            room, status = trading_room(terms, self.liquidity.money, status)
        bounds, held = with_working_space(terms.bounds), self.weights.copy()
        project_within(wanted, held, status.copy(), bounds, terms.short, room, self.wealth, weights)
        return weights

    def earlier(self, period: int, holdings: Floats) -> View:
        """Return the view at an earlier close, had these been the holdings, without observation."""
        if not 0 <= period <= self.period:
            raise InputError(f"period {period} is not between 0 and the present, {self.period}")
        return View(self._past, period, read_only(holdings), self.observation[:0])
