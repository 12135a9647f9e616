"""The record of one backtest."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd

from olps_gym.accounting import costs
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.evaluation.metrics import log_growths, performance
from olps_gym.markets.market import Market

PER_PERIOD = ("held", "turnover", "charged", "fee_share", "growth")
FLAGS = ("hindsight", "in_sample", "fell_back")


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What an agent did and earned. Wealth starts at 1; every array has a row per period traded.

    Attributes:
        name: The agent's name.
        market: The rows that were traded.
        terms: The floor, cost and other terms in force.
        held: The weights held through each period.
        turnover: The share of the money moved at each decision.
        charged: The part of the turnover that pays a fee: all but a cash leg.
        fee_share: Each fee as a share of the wealth at its decision.
        growth: Each period's wealth after over wealth before, net of the fee.
        final_holdings: The holdings after the last period's drift.
        hindsight: Whether the agent was shown the future.
        in_sample: Whether the agent was trained on these rows or on later ones.
        fell_back: Whether a learned agent held equal weights in place of what it learned.
        edge_share: On a synthetic market, how much of the possible edge it took.
    """

    name: str
    market: Market
    terms: Terms
    held: Floats
    turnover: Floats
    charged: Floats
    fee_share: Floats
    growth: Floats
    final_holdings: Floats
    hindsight: bool = False
    in_sample: bool = False
    fell_back: bool = False
    edge_share: float | None = None

    @property
    def final_wealth(self) -> float:
        return float(self.wealth.iloc[-1])

    @property
    def ruined(self) -> bool:
        return not self.growth.all()

    @cached_property
    def log_wealth(self) -> Floats:
        """The log of the wealth at the end of each period, which no growth can overflow."""
        return np.cumsum(log_growths(self.growth))

    @cached_property
    def wealth(self) -> pd.Series[float]:
        """Wealth at the end of each period."""
        with np.errstate(over="ignore", invalid="ignore"):
            wealth = np.cumprod(self.growth)
            # A product that once left the range of floats cannot come back into it.
            lost = np.logical_or.accumulate(np.abs(self.log_wealth) > 700)
            wealth[lost] = np.exp(self.log_wealth[lost])
        return pd.Series(wealth, self.market.dates, name=self.name)

    @cached_property
    def weights(self) -> pd.DataFrame:
        """The weights held through each period, labelled by the date it ends."""
        return pd.DataFrame(self.held, self.market.dates, list(self.terms.assets))

    @property
    def fees(self) -> Floats:
        """Each fee, in units of the starting wealth."""
        before = np.concatenate([[1.0], self.wealth.to_numpy()[:-1]])
        fees: Floats = self.fee_share * np.where(self.fee_share > 0, before, 0.0)
        return fees

    @property
    def log_fees(self) -> float:
        """The log of all the fees, in units of the starting wealth."""
        before = np.concatenate([[0.0], self.log_wealth[:-1]])
        return float(np.logaddexp.reduce(log_growths(self.fee_share) + before))

    def growth_at(self, cost: float) -> Floats:
        """Return each period's growth, had the same trades been made at another cost."""
        fee_share = costs.fee(costs.one_side(cost), 2 * self.charged)
        gross = self.growth / np.maximum(costs.share_kept(self.fee_share), 1e-300)
        growth: Floats = gross * costs.share_kept(fee_share)
        return growth

    @property
    def riskless(self) -> Floats:
        """Each period's growth of cash: 1 where there is no cash asset."""
        return (1 + (self.terms.cash or 0.0)) ** self.market.period_years

    @property
    def excess(self) -> Floats:
        """Each period's net return above cash."""
        return self.growth - self.riskless

    @cached_property
    def ledger(self) -> pd.DataFrame:
        """A row per period: when the weights were decided and earned, and what came of them."""
        closes, delay = self.market.closes, self.terms.delay
        trade_dates = pd.Series(closes[:-1])
        columns: dict[str, object] = {"decision_date": trade_dates.shift(delay)}
        if delay:
            columns["trade_date"] = trade_dates
        columns["return_date"] = closes[1:]
        for asset, weights in zip(self.terms.assets, self.held.T, strict=True):
            columns[f"weight:{asset}"] = weights
        columns |= {"turnover": self.turnover, "fee": self.fees, "wealth": self.wealth.to_numpy()}
        return pd.DataFrame(columns)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The measures that docs/evaluation.md defines, annualised by the market's frequency."""
        return {
            "final_wealth": self.final_wealth,
            **performance(self.growth, self.market.periods_per_year, self.riskless),
            "turnover": float(self.turnover.mean()),
            "fees": float(self.fees.sum()),
            **({} if self.edge_share is None else {"edge_share": self.edge_share}),
        }

    @property
    def rankable(self) -> bool:
        return not (self.hindsight or self.in_sample)

    @property
    def mark(self) -> str:
        """What must be said wherever this result appears, or ""."""
        words = "hindsight", "in-sample", "equal-weight fallback"
        return ", ".join(word for word, flag in zip(words, FLAGS, strict=True) if vars(self)[flag])

    def __repr__(self) -> str:
        mark = f" [{self.mark}]" if self.mark else ""
        edge = "" if self.edge_share is None else f", {self.edge_share:.0%} of the possible edge"
        huge = np.isinf(self.final_wealth)
        amount = Decimal(self.log_wealth[-1]).exp() if huge else self.final_wealth
        wealth = f"wealth {amount:.6g}{edge}"
        return f"{self.name}{mark}: {wealth} on {self.market}; {self.terms}"
