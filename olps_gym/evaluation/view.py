"""What an agent may know when it decides."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym.accounting import flows
from olps_gym.accounting.accounts import AccountBatch
from olps_gym.accounting.frictions import Depth
from olps_gym.accounting.term_checks import ByAsset
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Codes, Flags, Floats, Singles, read_only
from olps_gym.envs.actions import as_vector, not_finite
from olps_gym.envs.observations import Layout
from olps_gym.envs.rewards import Reward
from olps_gym.errors import InputError
from olps_gym.markets.bars import Liquidity
from olps_gym.markets.status import FROZEN, OUTSIDE, TRADABLE
from olps_gym.portfolio import costs
from olps_gym.portfolio.constraints import ANY_SIZE, Constraints
from olps_gym.portfolio.problem import Conditions
from olps_gym.portfolio.projection import Projection


class History(NamedTuple):
    """The rows of a market that an agent may come to see.

    Attributes:
        bars: (closes, fields, assets). The agent's own features follow the fields, and where there
            are volumes, the two of liquidity come last.
    """

    relatives: Floats
    status: Codes
    bars: Floats


@dataclass(frozen=True, eq=False)
class Past:
    """What the views of one run share. Its arrays are filled a row at a time, and read-only.

    Attributes:
        trace: The agent's account at each close from `first`, when trading began.
        projection, long_only: The projection under the terms, and the same without shorts.
        fields_read: The fields that the agent has asked for so far.
        projected: The latest argument and result of `project`.
        future: Only for an agent that declares hindsight.
        cash_periods: The number of periods in a month if cash's rate varies, and else 0. The later
            rates are not in `terms`.
    """

    history: History
    field_names: tuple[str, ...]
    own_names: tuple[str, ...]
    closes: pd.Index[Any]
    period_years: Floats
    first: int
    trace: AccountBatch
    terms: Terms
    projection: Projection
    long_only: Projection
    feature_names: tuple[str, ...]
    layout: Layout
    reward: Reward
    episode_length: int | None
    future: Floats | None = None
    cash_periods: int = 0
    fields_read: set[str] = field(default_factory=set)
    projected: list[Floats] = field(default_factory=list)


class _WatchedFields(Mapping[str, Floats]):
    """Notes which fields are read, since a file's own indicators cannot be checked for leaks."""

    def __init__(self, past: Past, period: int) -> None:
        self._past, self._period = past, period

    def __getitem__(self, name: str) -> Floats:
        if name not in self:
            raise KeyError(name)
        self._past.fields_read.add(name)
        return self._past.history.bars[1 : self._period + 1, self._past.field_names.index(name)]

    def __contains__(self, name: object) -> bool:
        return name in self._past.field_names

    def __iter__(self) -> Iterator[str]:
        return iter(self._past.field_names)

    def __len__(self) -> int:
        return len(self._past.field_names)


class View:
    """The past at one close. Where there is a cash asset, it is the last column everywhere.

    Attributes:
        period: How many periods have finished; also the position of the one to be traded.
        observation: What an RL policy sees in `PortfolioEnv`.
    """

    __slots__ = ("_past", "_weights", "observation", "period")

    def __init__(self, past: Past, period: int, weights: Floats, observation: Singles) -> None:
        self._past = past
        self.period = period
        self._weights = weights
        self.observation = observation

    @property
    def weights(self) -> Floats:
        """The holdings after drift, read-only. Returning this very array orders no trade."""
        return self._weights

    @property
    def relatives(self) -> Floats:
        """The finished periods' price relatives, oldest first: (period, assets), read-only."""
        return self._past.history.relatives[: self.period]

    @property
    def date(self) -> pd.Timestamp | None:
        """The close at which the agent decides; None where it has no date."""
        close = self._past.closes[self.period]
        return close if isinstance(close, pd.Timestamp) else None

    @property
    def period_years(self) -> Floats:
        """The length of each finished period, in years."""
        return self._past.period_years[: self.period]

    @property
    def status(self) -> Codes:
        """Each asset's `olps_gym.markets.status` at every close so far: (period + 1, assets)."""
        return self._past.history.status[: self.period + 1]

    @property
    def fields(self) -> Mapping[str, Floats]:
        """The finished rows of `market.fields`, each shaped like `relatives`; NaN for cash."""
        return _WatchedFields(self._past, self.period)

    @property
    def own_features(self) -> dict[str, Floats]:
        """The agent's `own_features` now, for each asset but cash; NaN before the first value."""
        past = self._past
        rows = past.history.bars[self.period, len(past.field_names) :]
        assets = slice(-1 if past.terms.has_cash else None)
        return {name: rows[k, assets] for k, name in enumerate(past.own_names)}

    @property
    def liquidity(self) -> Liquidity:
        """Each asset's mean money traded, and its volatility, over the last 20 closes."""
        if "volume" not in self._past.field_names:
            raise InputError("liquidity needs the field 'volume', which this market lacks")
        return Liquidity(*self._past.history.bars[self.period, -2:])

    @property
    def wealth(self) -> float:
        """The time-weighted wealth now, from 1. Flows do not count."""
        return float(self._entry("wealth"))

    @property
    def balance(self) -> float:
        """The money now, from 1, with the flows; times `terms.capital`, it is in currency."""
        return float(self._entry("balance"))

    @property
    def paid_in(self) -> float:
        """The starting wealth of 1, and the deposits so far."""
        return float(self._entry("paid_in"))

    @property
    def drawdown(self) -> float:
        """The share of the wealth lost since its highest value at a close at which it traded."""
        return 1 - float(self._entry("of_peak"))

    @property
    def periods_left(self) -> int | None:
        """The periods of the episode that are still to be traded; None without `episode_length`."""
        if self._past.episode_length is None:
            return None
        return self._past.episode_length - max(self.period - int(self._entry("first")), 0)

    @property
    def episode_length(self) -> int | None:
        return self._past.episode_length

    @property
    def coming_flows(self) -> Floats:
        """The flow that is planned for each of the `periods_left`."""
        if (left := self.periods_left) is None:
            raise InputError("the coming flows are those up to a deadline: give an episode_length")
        return flows.ahead(self._past.terms.flow, self._past.closes[self.period :], left)

    @property
    def reward(self) -> Reward:
        """The run's reward, with its `name`, `goal` and `risk_aversion`."""
        return self._past.reward

    def _entry(self, name: str) -> Any:
        """Return a figure of the account. Before the first trade, it is the opening one."""
        return self._past.trace.ledger[name][max(self.period - self._past.first, 0)]

    @property
    def waiting(self) -> Floats:
        """The orders that are still waiting under the delay, oldest first: (orders, assets)."""
        done, delay = self.period - self._past.first, self._past.terms.delay
        if done < 0 or not delay:
            return self._past.trace.waiting[0, :0]
        queue = self._past.trace.waiting[done, :delay]
        orders: Floats = queue[~np.isnan(queue[:, 0])]
        return orders

    @property
    def tradable(self) -> Flags:
        """Whether each asset can be bought and sold now."""
        tradable: Flags = self._past.history.status[self.period] == TRADABLE
        return tradable

    @property
    def any_frozen(self) -> bool:
        """Whether some asset is in a gap now."""
        status = self._past.history.status[self.period].tobytes()
        return FROZEN in status or FROZEN | OUTSIDE in status

    @property
    def terms(self) -> Terms:
        """The terms. Where cash's rate varies, `cash` is what it earned in the last month."""
        past = self._past
        if not (past.cash_periods and self.period):
            return past.terms
        lately = slice(max(self.period - past.cash_periods, 0), self.period)
        earned = np.log(past.history.relatives[lately, -1]).sum() / past.period_years[lately].sum()
        return replace(past.terms, cash=float(np.expm1(earned)))

    @property
    def limits(self) -> Constraints:
        """The constraints of a long-only portfolio at this close, which the baselines keep to."""
        return self.limits_among(self.tradable)

    def limits_among(self, assets: Flags) -> Constraints:
        """Return `limits` as they would be if these were the tradable assets."""
        limits = self._past.long_only.constraints
        return limits.among(np, assets) if limits.default_floor else limits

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
    def floor(self) -> ByAsset:
        """The floor at this close."""
        return self.terms.floor_among(int(self.tradable.sum()) - self.terms.has_cash)

    @property
    def cost(self) -> ByAsset:
        return self._past.terms.cost

    def project(self, action: Any, *, long_only: bool = False) -> Floats:
        """Return the feasible weights nearest to any scores: what that action would trade to.

        Under a delay, or at the next open, the limits that apply at the fill are not known yet.

        Args:
            action: A number for each asset.
            long_only: Sell nothing short, and ignore limits on the size of a trade, as the
                baselines do.
        """
        past = self._past
        terms, status = past.terms, past.history.status[self.period]
        wanted, held = as_vector(action, terms.assets), self._weights
        projection, max_trade_value, wealth = (
            past.long_only if long_only else past.projection,
            held,
            ANY_SIZE,
        )
        if not (long_only or terms.capital is None or terms.fill == "open" or terms.delay):
            (status, _, max_trade_value), wealth = (
                Depth.of(terms, self.liquidity, status),
                self.balance,
            )
        try:
            allowed = projection.of_arrays(wanted, False, held, status, max_trade_value, wealth)
        except FloatingPointError:
            raise InputError(not_finite(wanted, terms.assets)) from None
        past.projected[:] = wanted, allowed
        return allowed

    def project_each(self, actions: Floats) -> Floats:
        """Return `project(action, long_only=True)` of each row."""
        return self._past.long_only(actions, self._weights, self._past.history.status[self.period])

    def at_this_close(self, conditions: Conditions) -> Conditions:
        """Add the statuses and, given a capital, the market impact and the largest trades."""
        terms, status = self._past.terms, self._past.history.status[self.period]
        if terms.capital is None:
            return conditions._replace(status=status)
        status, rate, max_trade_value = Depth.of(terms, self.liquidity, status)
        fees = conditions.fees._replace(impact=costs.impact_rate_at(rate, self.balance))
        return conditions._replace(
            fees=fees, status=status, max_trade=max_trade_value / self.balance
        )

    def earlier(self, period: int, holdings: Floats) -> View:
        """Return the view at an earlier close, had these been the holdings, without observation."""
        if not 0 <= period <= self.period:
            raise InputError(f"period {period} is not between 0 and the present, {self.period}")
        return View(
            self._past,
            period,
            read_only(as_vector(holdings, self.terms.assets)),
            self.observation[:0],
        )
