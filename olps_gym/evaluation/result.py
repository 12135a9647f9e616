"""One backtest's result: its books, and the measures, replays and plots that come of them."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting import flows
from olps_gym.accounting.frictions import delayed
from olps_gym.accounting.terms import TERM_NAMES, Terms
from olps_gym.arrays import Floats
from olps_gym.envs.options import with_files_read
from olps_gym.envs.simulator import Simulator, opening_weights
from olps_gym.errors import InputError
from olps_gym.evaluation import edge, survival
from olps_gym.evaluation.books import PER_PERIOD, Books
from olps_gym.evaluation.factors import regress
from olps_gym.evaluation.metrics import log_growths, performance, relative_performance
from olps_gym.figures import chart, notebook
from olps_gym.figures.chart import Chart, Line
from olps_gym.markets.market import Market
from olps_gym.portfolio import costs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Each flag of a result, and the label that is shown for it.
FLAGS = {
    "hindsight": "hindsight",
    "in_sample": "in-sample",
    "fell_back": "equal-weight fallback",
    "lacked_history": "too little history",
    "constant_forecast": "constant forecast",
}
PLOTS = ("wealth", "drawdown", "allocation", "cost", "survives", "learning", "beliefs")


@dataclass(frozen=True, eq=False, repr=False)
class Result(Books):
    """What an agent did and earned. It has the arrays of `Books`, and wealth starts at 1.

    Attributes:
        hindsight: Whether the agent was shown the future.
        in_sample: Whether the agent was trained on these rows or on later ones.
        fell_back: Whether a learned agent held equal weights in place of what it learned.
        lacked_history: Whether the agent never had the rows that it needs to begin.
        constant_forecast: Whether its model learned nothing, and forecasts the same for every
            sample.
        unchecked_features: The features that could not be checked for looking ahead.
        edge_share: On a generated market, its luck-free gain over equal weights as a share of the
            best policy's, all under the same terms; NaN where that policy is not known.
        curves: For each training of the agent, its checkpoints' steps and validation edges.
        beliefs: What the agent says it has learned, by date.
        is_index: Whether this is an index's own growth, to which no terms of trade apply.
        index_growth: An index's `growth_within_periods`, which cannot be computed from holdings.
        whole_market: `market` with the history before it, which the best policy may read.
        moved_by_limits: The mean share of the wealth that the limits moved away from the agent's
            intended weights; NaN for an index, a replay, or a study that did not store it.
    """

    hindsight: bool = False
    in_sample: bool = False
    fell_back: bool = False
    lacked_history: bool = False
    constant_forecast: bool = False
    unchecked_features: Sequence[str] = ()
    edge_share: float | None = None
    curves: Sequence[Sequence[tuple[int, float]]] = ()
    beliefs: pd.DataFrame | None = None
    is_index: bool = False
    index_growth: Floats | None = None
    whole_market: Market | None = None
    moved_by_limits: float = math.nan

    @property
    def replayable(self) -> bool:
        """Whether its orders are known, as `replay` needs."""
        return not np.isnan(self.opening_holdings).any()

    def growth_within_periods(self) -> Floats | None:
        return self.index_growth if self.is_index else super().growth_within_periods()

    def part(self, rows: slice) -> Result:
        """Return the result of some periods alone, to measure. It cannot be replayed."""
        if rows == slice(None):
            return self
        own: dict[str, Any] = {name: getattr(self, name)[rows] for name in PER_PERIOD}
        kept = range(len(self.market))[rows]
        if kept.start and self.terms.flow:
            own["opening_balance"] = float(self.balance.iloc[kept.start - 1])
        own["opening_drawdown"] = 1 - float(self._of_peak[kept.start])
        if self.index_growth is not None:
            closes = np.asarray(self.market.source_rows)
            first, end = closes[[kept.start, kept.stop]] - closes[0]
            own["index_growth"] = self.index_growth[first:end]
        return replace(self, market=self.market[rows], edge_share=None, whole_market=None, **own)

    def replay(self, **terms: Any) -> Result:
        """Return the result of the same orders under other terms, such as `delay=1`.

        The agent is not asked again, so it does not react to the new terms or to other holdings.
        """
        for name in terms:
            checks.known("term", name, TERM_NAMES)
        if self.is_index:
            return self
        terms = with_files_read(terms)
        flows.check_dates(terms, [self.market])
        result = self._replayed(self.terms.changed(**terms))
        if result.periods_traded > self.periods_traded:
            raise InputError(
                f"{self.name} gave no orders after its {'ruin' if self.ruined else 'account ended'}"
                ", which these terms avoid: run backtest with them instead"
            )
        return result.with_edge_share()

    def _replayed(self, keywords: dict[str, Any]) -> Result:
        if not self.replayable:
            raise InputError(f"{self.name} was stored without its orders: run the study again")
        terms = Terms.of(self.market, **keywords)
        free = {name: getattr(terms, name) for name in ("cost", "delay", "fill", "flow")}
        if terms.capital and self.terms.capital:
            free["capital"] = terms.capital
        if terms != replace(self.terms, **free):
            terms.check_rows(self.market, 0)
        # Under a delay, the first fills go by the universe of closes before the first.
        whole = self.whole_market or self.market
        first = min(len(whole) - len(self.market), max(terms.delay, self.terms.delay))
        simulator = Simulator(whole[-len(self.market) - first :], {"window": 0}, terms=terms)
        if (added := simulator.n_assets - len(self.terms.assets)) < 0:
            raise InputError("these orders hold cash, so they cannot be replayed without it")
        if not simulator.terms.short and self.opening_holdings.min() < 0:
            raise InputError("these orders open with a short, so they need short above 0")
        trace = simulator.open_trace(first)
        if not self._opens_anew(simulator, first):
            trace.holdings[0] = np.pad(self.opening_holdings, (0, added))
        trace.orders[1:, : len(self.terms.assets)] = self.orders
        trace.no_trade[1:] = np.isnan(self.orders[:, 0])
        simulator.trading.trade(trace, 1, len(self.orders) + 1, in_sequence=True)
        kept = "name", *FLAGS, "unchecked_features", "whole_market"
        facts = {name: getattr(self, name) for name in kept}
        # The orders stay whole, even if these terms end in a ruin.
        orders = np.pad(self.orders, ((0, 0), (0, added)))
        return replace(Result.of(simulator, trace, **facts), orders=orders)

    def _opens_anew(self, simulator: Simulator, first: int) -> bool:
        """Whether the delay has changed, and the default opening holdings must change with it."""
        if simulator.terms.delay == self.terms.delay or simulator.terms.assets != self.terms.assets:
            return False
        status = delayed(simulator.prices.status[: first + 1], self.terms.delay)[-1:]
        return np.array_equal(opening_weights(status, self.terms)[0], self.opening_holdings)

    def with_edge_share(self) -> Result:
        """On a generated market, add the share of the possible edge that it took."""
        return replace(self, edge_share=edge.edge_share(self, self.whole_market or self.market))

    def growth_at(self, cost: float) -> Floats:
        """Return each period's growth, had the same trades been made at another `cost`."""
        if (
            self.terms.capital is not None
            and self.periods_traded == len(self.growth)
            and not self.ruined
        ):
            return self.replay(cost=cost).growth  # fees change the wealth, and so the impact
        spread = costs.fee(costs.one_side(cost), 2 * self.charged)
        kept = costs.share_kept(sum(self.other_fees.values(), spread))
        return np.asarray(self.growth_before_costs * kept)

    @cached_property
    def riskless(self) -> Floats:
        """Each period's growth at the riskless rate: by default that of cash, or 1 without cash."""
        return self.terms.riskless_growth(self.market)

    @property
    def excess(self) -> Floats:
        """Each period's net return above the riskless rate."""
        return self.growth - self.riskless

    @cached_property
    def is_cash(self) -> bool:
        """Whether it earned the interest on cash in every period, before any costs."""
        interest = self.terms.cash_growth(self.market)
        return bool(np.abs(self.growth_before_costs - interest).max() < 1e-12)

    def excess_with(self, benchmark: Result) -> tuple[Floats, Floats]:
        """Return its returns and a benchmark's above the riskless rate; against cash, above it.

        What cash earns above another riskless rate varies a little, but is no risk.
        """
        base = self.terms.cash_growth(self.market) if benchmark.is_cash else self.riskless
        return self.growth - base, benchmark.growth - base

    @cached_property
    def metrics(self) -> dict[str, float]:
        """The measures that docs/evaluation.md defines, annualised by the market's frequency."""
        worst, frequency = float(self.drawdown.max()), self.market.periods_per_year
        measured = max(self.periods_traded, 1 if self.ruined else 2)  # a deviation needs two
        known = {"final_balance": self.final_balance} if self.terms.flow else {}
        if self.market.expected is not None:
            luck_free = math.nan if self.ruined else float(self.luck_free_growths.mean())
            known["luck_free_growth"] = luck_free * self.market.periods_per_year
        if self.edge_share is not None:
            known["edge_share"] = self.edge_share
        if self.terms.riskless is not None and self.is_cash:
            known |= {"sharpe": math.nan, "sortino": math.nan}  # it took no risk
        return {
            "final_wealth": self.final_wealth,
            **performance(self.growth, frequency, self.riskless, worst, measured),
            "turnover": float(self.turnover[: self.periods_traded].mean()),
            "fees": float(self.fees.sum()),
            **known,
        }

    def against(self, benchmark: Result) -> dict[str, float]:
        """Return the measures that docs/reports.md defines against another result."""
        if not isinstance(benchmark, Result):
            raise InputError("against needs a result: for an index, use compare(against=...)")
        if not self.market.dates.equals(benchmark.market.dates):
            raise InputError(f"{self.name} and {benchmark.name} traded different periods")
        lived = slice(min(self.periods_traded, benchmark.periods_traded))
        own, theirs = self.excess_with(benchmark)
        return relative_performance(own[lived], theirs[lived], self.market.periods_per_year)

    def regress(
        self,
        factors: pd.DataFrame | pd.Series[float] | str | os.PathLike[str],
        *,
        kind: str | None = None,
        lags: int | None = None,
        riskless: str | bool = True,
    ) -> pd.DataFrame:
        """Return the yearly `alpha` and each factor's loading: its `estimate`, `error` and `t`.

        Args:
            factors: Returns by date, long or wide, or their file. Whichever of them and the run
                has the shorter periods is compounded.
            kind: "returns", where 0.01 is 1%, "percent" or "relatives". By default returns, except
                in a file as Fama and French publish it.
            lags: For the Newey–West errors. By default 4·(periods/100)^(2/9), rounded down.
            riskless: The column of the riskless rate, or False if none is. By default one that
                is headed like "RF".
        """
        return regress(self, factors, kind, lags, riskless)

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
        note, closes = f"{self.market}; {self.terms.in_words(self.market)}", self.market.closes
        if kind == "wealth":
            return [chart.wealth(note, closes, [Line(name, chart.money([0, *self.log_wealth]))])]
        if kind == "drawdown":
            return [
                chart.drawdown(
                    note, self.drawdown.index, [Line(name, np.negative(np.asarray(self.drawdown)))]
                )
            ]
        if kind == "allocation":
            held = chart.allocation(name, note, self.weights, closes[0], self.terms.has_cash)
            return [] if self.is_index else [held]
        if kind == "cost":
            growths = np.array([self.yearly(self.growth_at(cost)) for cost in chart.COSTS])
            return [chart.cost(note, [Line(name, growths)])]
        if kind == "survives":
            left = survival.measure(
                lambda **terms: self.yearly(self.replay(**terms).growth), self.market, self.terms
            )
            found = pd.Series(survival.by_title(self.yearly(self.growth), left)).dropna()
            line = Line(name, np.asarray(found, np.float64))
            return [chart.survives(note, list(found.index), [line], "Yearly log growth")]
        if kind == "learning":
            curves = [(name, chart.BENCHMARK, self.curves)]
            return [chart.learning(note, curves)] if self.curves else []
        return [] if self.beliefs is None else chart.beliefs(name, note, self.beliefs)

    @property
    def rankable(self) -> bool:
        """Whether it saw neither the future nor its training rows."""
        return not (self.hindsight or self.in_sample)

    @property
    def mark(self) -> str:
        """The flags to show wherever this result appears, or ""."""
        marks = [mark for flag, mark in FLAGS.items() if getattr(self, flag)]
        marks += ["depleted"] * self.depleted
        if self.breaches.any() and not self.is_index:
            marks.append("stopped" if self.terms.stops else "breached")
        return ", ".join(marks)

    @property
    def periods_traded(self) -> int:
        if not self.is_index or self.ruined:
            return super().periods_traded
        return int(self.balance.argmin()) + 1 if self.depleted else len(self.growth)

    @property
    def stopped(self) -> bool:
        return not self.is_index and super().stopped

    def _repr_html_(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.market.warnings)
        below = f"Periods: {self.market.frequency}.", *warnings
        return notebook.table(repr(self), pd.DataFrame([self.metrics], [self.name]), *below)

    def __repr__(self) -> str:
        mark = f" [{self.mark}]" if self.mark else ""
        known = self.edge_share is not None and not math.isnan(self.edge_share)
        share = f", {self.edge_share:.0%} of the possible edge" if known else ""
        huge = np.isinf(self.final_wealth)
        amount = Decimal(self.log_wealth[-1]).exp() if huge else self.final_wealth
        balance = f", balance {self.final_balance:.6g}" if self.terms.flow else ""
        wealth = f"wealth {amount:.6g}{balance}{share}"
        count = self.limits_gave_way
        relaxed = f"; limits relaxed in {count:,} of the periods" if count else ""
        terms = self.terms.in_words(self.market)
        return f"{self.name}{mark}: {wealth} on {self.market}; {terms}{relaxed}"
