"""The record of one backtest."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting import costs
from olps_gym.accounting.frictions import BORROW, OVERNIGHT
from olps_gym.accounting.period import FEE_SHARE, GROWTH, ROW, TURNOVER
from olps_gym.accounting.terms import FEE, TERM_NAMES, Terms
from olps_gym.arrays import Floats
from olps_gym.envs.simulator import Simulator
from olps_gym.envs.stepping import trade_all
from olps_gym.errors import InputError
from olps_gym.evaluation.metrics import drawdowns, log_growths, performance, relative_performance
from olps_gym.evaluation.survival import Survival
from olps_gym.figures import chart, notebook
from olps_gym.figures.chart import Chart, Line
from olps_gym.markets.market import Market

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each array with a row per period, and what it holds after ruin, when nothing changes any more.
PER_PERIOD = {
    **dict.fromkeys(("held", "turnover", "charged", "fee_share"), 0.0),
    **dict.fromkeys(("impact_share", "borrow_share"), 0.0),
    **dict.fromkeys(("overnight", "growth"), 1.0),
    "orders": np.nan,
}
FLAGS = ("hindsight", "in_sample", "fell_back")
PLOTS = ("wealth", "drawdown", "allocation", "cost", "survives", "learning", "beliefs")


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
        fee_share: Each whole fee as a share of the wealth at its trade.
        impact_share, borrow_share: Two parts of it; the rest is the spread, which `cost` sets.
        overnight: The growth from each decision to its trade; 1 unless that is at the next open.
        growth: Each period's wealth after over wealth before, net of the fee.
        orders: The weights that the agent asked for; NaN where it ordered no trade.
        opening_holdings: The holdings before the first trade; NaN if a stored study lacks them.
        final_holdings: The holdings after the last period's drift.
        hindsight: Whether the agent was shown the future.
        in_sample: Whether the agent was trained on these rows or on later ones.
        fell_back: Whether a learned agent held equal weights in place of what it learned.
        edge_share: On a synthetic market, how much of the possible edge it took.
        curves: For each training of the agent, its checkpoints' steps and validation edges.
        beliefs: What the agent says it has learned, by date.
        is_index: Whether this is an index's own growth, which no terms of trade touch.
    """

    name: str
    market: Market
    terms: Terms
    held: Floats
    turnover: Floats
    charged: Floats
    fee_share: Floats
    impact_share: Floats
    borrow_share: Floats
    overnight: Floats
    growth: Floats
    orders: Floats
    opening_holdings: Floats
    final_holdings: Floats
    hindsight: bool = False
    in_sample: bool = False
    fell_back: bool = False
    edge_share: float | None = None
    curves: Sequence[Sequence[tuple[int, float]]] = ()
    beliefs: pd.DataFrame | None = None
    is_index: bool = False

    @classmethod
    def of(cls, simulator: Simulator, trace: Floats, orders: Floats, **facts: Any) -> Result:
        """Read the books: `trace` is the account at each close, and zero after a ruin."""
        market, first, after = simulator.market, int(trace[0, ROW]), trace[1:]
        traded, held = after[:, ROW] > 0, simulator.weights(after).copy()
        before, fee_share = simulator.holdings(trace[:-1]), after[:, FEE_SHARE].copy()
        overnight, impact, borrow = np.ones(len(after)), np.zeros(len(after)), np.zeros(len(after))
        if simulator.frictions is not None:
            table = simulator.frictions.table[first:-1]
            overnight = np.maximum(1 + (before * (table[:, OVERNIGHT] - 1)).sum(axis=1), 0.0)
            before = before * table[:, OVERNIGHT] / np.where(overnight > 0, overnight, 1.0)[:, None]
            borrow = np.minimum(costs.borrow(table[:, BORROW], held).sum(axis=1), fee_share)
        trades = held - before
        trades[~traded | (overnight == 0)] = 0.0
        if simulator.terms.capital is not None and simulator.terms.impact:
            spread = costs.fee(simulator.limits[FEE], trades).sum(axis=1)
            impact = np.maximum(fee_share - spread - borrow, 0.0)
        return cls(
            market=market[first:],
            terms=simulator.terms,
            held=held,
            turnover=after[:, TURNOVER].copy(),
            charged=np.abs(trades, out=trades)[:, : market.n_assets].sum(axis=1) / 2,
            fee_share=fee_share,
            impact_share=impact,
            borrow_share=borrow,
            overnight=np.where(traded, overnight, 1.0),
            growth=np.where(traded, after[:, GROWTH], 1.0),
            orders=orders,
            opening_holdings=simulator.holdings(trace[0]).copy(),
            final_holdings=simulator.holdings(trace[-1]).copy(),
            **facts,
        )

    @property
    def replayable(self) -> bool:
        """Whether its orders are known, as `replay` needs."""
        return not np.isnan(self.opening_holdings).any()

    def replay(self, **terms: Any) -> Result:
        """Return the result of the same orders under other terms, such as `delay=1`.

        The agent is not asked again, so it does not react to the new terms or to other holdings.
        """
        for name in terms:
            checks.known("term", name, TERM_NAMES)
        if self.is_index:
            return self
        result = self._replayed(self.terms.changed(**terms))
        if self.ruined and result.growth[: self.growth.argmin() + 1].all() and self.growth[-1]:
            raise InputError(
                f"{self.name} gave no orders after its ruin, which these terms avoid: "
                "run backtest with them instead"
            )
        return result.with_edge_share()

    def _replayed(self, terms: dict[str, Any]) -> Result:
        if not self.replayable:
            raise InputError(f"{self.name} was stored without its orders: run the study again")
        simulator = Simulator(self.market, {"window": 0, **terms})
        if (added := simulator.n_assets - len(self.terms.assets)) < 0:
            raise InputError("these orders hold cash, so they cannot be replayed without it")
        if not simulator.terms.short and self.opening_holdings.min() < 0:
            raise InputError("these orders open with a short, so they need short above 0")
        orders = np.pad(self.orders, ((0, 0), (0, added)))
        opening = simulator.open_accounts(np.zeros(1, np.int64), len(self.market))
        simulator.holdings(opening)[:] = np.pad(self.opening_holdings, (0, added))
        trace = np.pad(opening, ((0, len(orders)), (0, 0)))
        trade_all(trace, orders, *simulator.arrays[:4])
        facts = {name: getattr(self, name) for name in ("name", *FLAGS)}
        return Result.of(simulator, trace, orders, **facts)

    def with_edge_share(self) -> Result:
        """Add the gain over equal weights as a share of the best policy's, where that is known.

        Both yardsticks trade the same rows at the close, within the same bounds and without costs.
        The share is NaN where there is no edge to take.
        """
        optimum, terms = self.market.optimum, self.terms
        if optimum is None or terms.cash is not None:
            return replace(self, edge_share=None)
        free = {
            "floor": terms.floor,
            "cap": terms.cap,
            "short": terms.short,
            "cost": 0,
            "borrow": 0,
        }
        best, equal = (
            replace(self, orders=orders)._replayed(free).log_wealth[-1]
            for orders in (optimum, np.zeros_like(optimum))
        )
        taken, possible = float(self.log_wealth[-1] - equal), float(best - equal)
        return replace(self, edge_share=taken / possible if possible > 1e-9 else math.nan)

    @property
    def final_wealth(self) -> float:
        """The wealth at the end, from 1."""
        return float(self.wealth.iloc[-1])

    @property
    def ruined(self) -> bool:
        """Whether it lost everything."""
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
        return self._in_money(self.fee_share)

    def _in_money(self, shares: Floats) -> Floats:
        before = np.concatenate([[1.0], self.wealth.to_numpy()[:-1]])
        money: Floats = shares * self.overnight * np.where(shares > 0, before, 0.0)
        return money

    @property
    def log_fees(self) -> float:
        """The log of all the fees, in units of the starting wealth."""
        before = np.concatenate([[0.0], self.log_wealth[:-1]])
        return float(np.logaddexp.reduce(log_growths(self.fee_share * self.overnight) + before))

    @property
    def growth_before_costs(self) -> Floats:
        """Each period's growth, had the same trades been free of spread, impact and borrowing."""
        kept = costs.share_kept(self.fee_share)
        return np.asarray(self.growth / np.where(kept > 0, kept, np.nan))  # the fee took all

    def growth_at(self, cost: float) -> Floats:
        """Return each period's growth, had the same trades been made at another `cost`."""
        if self.terms.capital is not None and not self.ruined:
            return self.replay(cost=cost).growth  # fees change the wealth, and so the impact
        spread = costs.fee(costs.one_side(cost), 2 * self.charged)
        kept = costs.share_kept(spread + self.impact_share + self.borrow_share)
        return np.asarray(self.growth_before_costs * kept)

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
        if self.terms.fill == "open":
            columns["overnight"] = self.overnight
        spread = np.maximum(self.fee_share - self.impact_share - self.borrow_share, 0.0)
        shares = {"spread": spread, "impact": self.impact_share, "borrow": self.borrow_share}
        columns |= {"turnover": self.turnover, "fee": self.fees}
        columns |= {part: self._in_money(share) for part, share in shares.items()}
        columns["wealth"] = self.wealth.to_numpy()
        return pd.DataFrame(columns)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The measures that docs/evaluation.md defines, annualised by the market's frequency."""
        lived = _until_ruin(self.growth)
        return {
            "final_wealth": self.final_wealth,
            **performance(self.growth[lived], self.market.periods_per_year, self.riskless[lived]),
            "turnover": float(self.turnover[lived].mean()),
            "fees": float(self.fees.sum()),
            **({} if self.edge_share is None else {"edge_share": self.edge_share}),
        }

    def against(self, benchmark: Result) -> dict[str, float]:
        """Return alpha, beta, the information ratio and the win rate against another result."""
        if not isinstance(benchmark, Result):
            raise InputError("against needs a result: for an index, use compare(against=...)")
        if not self.market.dates.equals(benchmark.market.dates):
            raise InputError(f"{self.name} and {benchmark.name} traded different periods")
        lived = _until_ruin(np.minimum(self.growth, benchmark.growth))
        theirs = (benchmark.growth - self.riskless)[lived]
        return relative_performance(self.excess[lived], theirs, self.market.periods_per_year)

    def yearly(self, growth: Floats) -> float:
        """Return the yearly log growth of some growths over these periods."""
        return float(log_growths(growth).mean()) * self.market.periods_per_year

    def plot(self, kind: str = "wealth") -> Figure:
        """Return a Matplotlib figure of one of `PLOTS`."""
        from olps_gym.figures.drawing import draw  # slow to import

        if not (panels := self._charts(checks.known("kind of plot", kind, PLOTS))):
            raise InputError(f"{self.name} has nothing to show in a {kind!r} plot")
        return draw(panels)

    def _charts(self, kind: str) -> list[Chart]:
        name = f"{self.name} ({self.mark})" if self.mark else self.name
        note, closes = f"{self.market}; {self.terms}", self.market.closes
        if kind == "wealth":
            return [chart.wealth(note, closes, [Line(name, chart.money([0, *self.log_wealth]))])]
        if kind == "drawdown":
            return [chart.drawdown(note, closes[1:], [Line(name, -drawdowns(self.growth))])]
        if kind == "allocation":
            return [] if self.is_index else [chart.allocation(name, note, self.weights)]
        if kind == "cost":
            growths = np.array([self.yearly(self.growth_at(cost)) for cost in chart.COSTS])
            return [chart.cost(note, [Line(name, growths)])]
        if kind == "survives":
            left = Survival.of(
                lambda **terms: self.yearly(self.replay(**terms).growth), self.market, self.terms
            )
            found = pd.Series({"As tested": self.yearly(self.growth), **left.by_title()}).dropna()
            line = Line(name, np.asarray(found, np.float64))
            return [chart.survives(note, list(found.index), [line], "Yearly log growth")]
        if kind == "learning":
            return (
                [chart.learning(note, [(name, chart.BENCHMARK, self.curves)])]
                if self.curves
                else []
            )
        return [] if self.beliefs is None else chart.beliefs(name, note, self.beliefs)

    @property
    def rankable(self) -> bool:
        """Whether it saw neither the future nor its training rows."""
        return not (self.hindsight or self.in_sample)

    @property
    def mark(self) -> str:
        """What must be said wherever this result appears, or ""."""
        words = "hindsight", "in-sample", "equal-weight fallback"
        return ", ".join(word for word, flag in zip(words, FLAGS, strict=True) if vars(self)[flag])

    def _repr_html_(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.market.warnings)
        return notebook.table(repr(self), pd.DataFrame([self.metrics], [self.name]), *warnings)

    def __repr__(self) -> str:
        mark = f" [{self.mark}]" if self.mark else ""
        edge = "" if self.edge_share is None else f", {self.edge_share:.0%} of the possible edge"
        huge = np.isinf(self.final_wealth)
        amount = Decimal(self.log_wealth[-1]).exp() if huge else self.final_wealth
        wealth = f"wealth {amount:.6g}{edge}"
        return f"{self.name}{mark}: {wealth} on {self.market}; {self.terms}"


def _until_ruin(growth: Floats) -> slice:
    """The periods after a ruin have no returns: counted as flat, they would hide the risk."""
    return slice(None if growth.all() else int(growth.argmin()) + 1)
