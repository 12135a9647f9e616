"""The loop that reveals a market to one agent, a row at a time."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.accounting.accounts import CARRIED, NO_ORDER, AccountBatch
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Flags, Floats, read_only
from olps_gym.compiling import kernel
from olps_gym.envs.actions import as_vector, not_finite
from olps_gym.envs.simulator import Simulator
from olps_gym.errors import AgentError, InputError, pass_on_interrupt
from olps_gym.evaluation import progress
from olps_gym.evaluation.agent import Agent, Profile, check_long_only
from olps_gym.evaluation.intentions import Intentions, note_intention
from olps_gym.evaluation.oracle import Oracle
from olps_gym.evaluation.result import Result
from olps_gym.evaluation.training import check_frequency, has_seen
from olps_gym.evaluation.view import History, Past, View
from olps_gym.features import alignment
from olps_gym.leaks.look_ahead import Feature
from olps_gym.markets import timeline
from olps_gym.markets.market import Market
from olps_gym.markets.status import TRADABLE
from olps_gym.meter import METER
from olps_gym.portfolio.problem import Conditions
from olps_gym.portfolio.projection import Projection

SLACK = 0.02  # how far rounding may take weights from summing to 1, or below 0

OnDecision = Callable[[View, Floats], Floats | None]


class Backtester:
    """Runs an agent from close `first` to its deadline, or to the end of the market.

    Args:
        terms: Terms that are checked already, in place of those among the options.
        calendar: The market's closes and later ones, by which an agent may plan for dated flows.

    Attributes:
        trace: The account at each close, the opening one first. Rows after its end stay zero.
        unchecked: The features that could not be checked for looking ahead.
        view: What the agent sees at the close that the run has reached.
    """

    def __init__(
        self,
        agent: Agent,
        market: Market,
        first: int,
        holdings: Any,
        options: Mapping[str, Any],
        terms: Terms | None = None,
        calendar: "pd.Index[Any] | None" = None,
    ) -> None:
        self.profile = profile = Profile.of(agent)
        if profile.trained_on:
            check_frequency(profile.name, profile.trained_on.span, market)
        self.simulator = simulator = Simulator(market, profile.options(options), first, terms)
        if profile.long_only:
            check_long_only(profile.name, simulator.terms)
        if profile.check_market is not None:
            profile.check_market(market, simulator.terms)
        trusted = simulator.options.get("trust_features", False)
        own = alignment.aligned(market, profile.own_features, None, trusted, first)
        tables = *(feature.name for feature in own if not feature.checked), *profile.unchecked
        self.unchecked = *simulator.tables.unchecked, *tables
        self._own_names = tuple(feature.name for feature in own)
        self._field_names, self._period_years = market.field_names, read_only(market.period_years)
        self._calendar = market.closes if calendar is None else calendar  # it is known beforehand
        self._projections = [
            Projection(limits, simulator.n_assets)
            for limits in (simulator.constraints, simulator.terms.constraints(True))
        ]
        terms = simulator.terms
        cash = terms.cash_rate if terms.has_cash else None
        self._shown_terms = replace(terms, cash=cash, riskless=None)
        self._cash_periods = isinstance(terms.cash, tuple) * math.ceil(market.periods_per_year / 12)
        # A slice of the market's own array would lead to the future through its `.base`.
        self._true = History(*simulator.prices, _bars(market, own, simulator.n_assets))
        self._shown = History(*map(np.zeros_like, self._true))
        self._revealed_by = self._shown_until = 0  # the first and the last close of the latest run
        self.open(agent, first, holdings)

    def open(self, agent: Agent, first: int, holdings: Any = None) -> None:
        """Open a new account at close `first`, for the same agent or a copy of it."""
        simulator, market = self.simulator, self.simulator.market
        self.agent, self.first = agent, first
        self.end = min(first + (simulator.episode_length or len(market)), len(market))
        self.trace = simulator.open_trace(first, holdings, self.end)
        if isinstance(agent, Oracle):
            agent.prepare(market, simulator.terms, range(first, self.end))
        self._show_until(first)
        self._intentions = Intentions(self.end - first, simulator.n_assets)
        relatives, status, bars = self._shown
        future = simulator.prices.relatives[first : self.end]
        self._past = Past(
            projected=self._intentions.projected,
            history=History(read_only(relatives), read_only(status), read_only(bars)),
            field_names=self._field_names,
            own_names=self._own_names,
            closes=self._calendar,
            period_years=self._period_years,
            first=first,
            trace=AccountBatch(*map(read_only, self.trace)),
            terms=self._shown_terms,
            cash_periods=self._cash_periods,
            projection=self._projections[0],
            long_only=self._projections[1],
            feature_names=simulator.tables.names,
            layout=simulator.tables.layout,
            reward=simulator.reward,
            episode_length=simulator.episode_length,
            future=read_only(future.copy()) if self.profile.hindsight else None,
        )

    def _show_until(self, close: int) -> None:
        """Reveal the rows up to a close, and erase any later ones that an earlier run saw."""
        begin, until = max(min(self._revealed_by, close) - 1, 0), self._shown_until
        tables: Any = zip(self._true, self._shown, (close, close + 1, close + 1), strict=True)
        for true, shown, kept in tables:
            shown[begin:kept], shown[kept : until + 1] = true[begin:kept], 0
        self._revealed_by, self._shown_until = close, self.end

    def take_over(self, earlier: "Backtester") -> None:
        """Go on with the account of a run that ended at this one's first close."""
        ours, theirs, last = self.trace, earlier.trace, self.first - earlier.first
        ours.holdings[0], ours.waiting[0] = theirs.holdings[last], theirs.waiting[last]
        for name in CARRIED:
            ours.ledger[name][0] = theirs.ledger[name][last]

    @property
    def has_ended(self) -> bool:
        """Whether the account was ruined, depleted or stopped."""
        return bool(self.trace.ledger["ended"].any())

    def run(self, stop: int | None = None, on_decision: OnDecision | None = None) -> None:
        """Reset the agent, and trade until the account or the run ends, or up to close `stop`.

        `on_decision` is called with each view and order, and may return an order in its place.
        """
        self.look(0)
        stop = self.end if stop is None else min(stop, self.end)
        what = f"{self.profile.name} on {self.simulator.market.name}"
        with progress.reported(what, stop - self.first, lambda: self.view.period - self.first):
            self.run_quietly(stop, on_decision)

    def run_quietly(self, stop: int, on_decision: OnDecision | None) -> None:
        """As `run`, without a word on its progress."""
        try:
            self.agent.reset(self.look(0))
            if self.profile.warm_up:
                self._warm_up()
        except Exception as error:
            raise self._failure(error) from error
        self._trade(stop - self.first, on_decision)

    def look(self, done: int) -> View:
        """Show the close that follows `done` periods of trading."""
        observation = self.simulator.observe_one(self.trace, done)
        self.view = View(
            self._past, self.first + done, self._past.trace.holdings[done], observation
        )
        return self.view

    def _warm_up(self) -> None:
        """Show the agent the last closes of its history, with its opening holdings."""
        account = self.trace.take([0])
        for row in range(max(self.first - self.profile.warm_up, 0), self.first):
            account.ledger["row"] = row
            observation = self.simulator.observe_one(account)
            self.agent.act(View(self._past, row, self._past.trace.holdings[0], observation))

    def _trade(self, periods: int, on_decision: OnDecision | None) -> None:
        trace, past, trade = self.trace, self._past, self.simulator.trading.trade
        observe, short, holdings = (
            self.simulator.observe_one,
            past.terms.short > 0,
            past.trace.holdings,
        )
        books = trace.orders, trace.no_trade, self._intentions.weights
        METER.steps += periods
        for k in range(1, periods + 1):
            weights, no_trade = self._decide()
            given, result = past.projected
            if not _take_order.run(weights, no_trade, short, *books, k, given, result):
                raise self._refusal(weights)
            if on_decision and (instead := on_decision(self.view, weights.copy())) is not None:
                trace.orders[k], trace.no_trade[k] = instead, False
            _reveal.run(self._true, self._shown, self.view.period)
            if trade(trace, k, k + 1, True):
                return
            self.view = View(past, self.first + k, holdings[k], observe(trace, k))

    def restate(self, holdings: Floats | None, waiting: Floats | None, **figures: float) -> None:
        """Replace the last close's holdings, waiting orders and figures with the user's own."""
        simulator, ledger = self.simulator, self.trace.ledger
        for name, value in figures.items():
            ledger[name][-1] = value
        if holdings is not None:
            self.trace.holdings[-1] = holdings
            if simulator.terms.capital is not None and not figures.keys() & {"balance"}:
                ledger["wealth"][-1] = ledger["balance"][-1] = 1.0  # the capital is their value now
        if waiting is not None:
            delay = self.simulator.terms.delay
            self.trace.waiting[-1] = NO_ORDER
            self.trace.waiting[-1, delay - len(waiting) : delay] = waiting
        self.look(len(self.trace.ledger) - 1)

    def next_weights(self, invested: Floats | None = None) -> tuple[Floats, bool]:
        """Return what would be held if the next order were filled at once, and if there is one.

        Args:
            invested: The holdings without any new cash. That cash goes where the order needs it,
                and does not count as turnover.
        """
        weights, no_trade = self._decide()
        view, spare = self.view, self.trace.take([0, 0])
        books, short = (spare.orders, spare.no_trade, spare.weights), view.terms.short > 0
        if not _take_order.run(weights, no_trade, short, *books, 1, weights, weights):
            raise self._refusal(weights)
        now, order = view.at_this_close(Conditions()), None if no_trade else weights
        max_trade = now.max_trade if view.terms.participation else None
        target = self._past.projection(order, view.weights, now.status, max_trade, 1.0)
        limits, held = self.simulator.constraints, view.weights
        if invested is not None and (needed := (target - invested).clip(min=0)).any():
            held = invested + (1 - invested.sum()) * needed / needed.sum()
        return limits.scaled_back(np, target, held, now.status == TRADABLE), not no_trade

    @property
    def indicators_read(self) -> list[str]:
        """The file's own columns that the agent has read through its views."""
        return [n for n in self.simulator.market.indicator_names if n in self._past.fields_read]

    def result(self) -> Result:
        """Return the record of a whole run."""
        market, training = self.simulator.market, self.profile.trained_on
        result = Result.of(
            self.simulator,
            self.trace,
            name=self.profile.name,
            hindsight=self.profile.hindsight,
            in_sample=training is not None and has_seen(training.span, market, self.first),
            fell_back=training is not None and training.fell_back,
            constant_forecast=training is not None and training.constant_forecast,
            lacked_history=Profile.of(self.agent).lacked_history,
            unchecked_features=tuple(dict.fromkeys([*self.unchecked, *self.indicators_read])),
            curves=[training.env_curve or training.curve] if training and training.curve else [],
            beliefs=self._beliefs(),
            whole_market=market if self.end == len(market) else market[: self.end],
        )
        return replace(result, moved_by_limits=self._intentions.moved(result))

    def _beliefs(self) -> pd.DataFrame | None:
        """Return what the agent says it has learned, labelled by the market's closes."""
        table = None if self.profile.beliefs is None else self.profile.beliefs()
        if not (isinstance(table, pd.DataFrame) and table.columns.nlevels == 2):
            return None  # a method that only happens to have that name
        table = table.set_axis(self.simulator.market.closes[table.index.to_numpy()])
        return table[table.index.notna()] if len(table) > 1 else None

    def _decide(self) -> tuple[Floats, bool]:
        """Ask the agent at the current close; also say whether it ordered no trade."""
        held = self.view.weights
        try:
            wanted = self.agent.act(self.view)
        except Exception as error:
            raise self._failure(error) from error
        try:
            return as_vector(wanted, self._past.terms.assets), wanted is held
        except InputError as error:
            raise InputError(f"{self._who()}: {error}") from error

    def _failure(self, error: Exception) -> AgentError:
        pass_on_interrupt(error)
        return AgentError(f"{self._who()}: {type(error).__name__}: {error}")

    def _refusal(self, weights: Floats) -> InputError:
        if not np.isfinite(weights).all():
            return InputError(f"{self._who()}: {not_finite(weights, self._past.terms.assets)}")
        signs = "" if self._past.terms.short else " and are not negative"
        shown = [f"{weight:.4g}" for weight in weights[:12]] + ["..."] * (len(weights) > 12)
        return InputError(
            f"{self._who()}: act must return weights that sum to 1{signs}, but "
            f"[{', '.join(shown)}] sum to {weights.sum():.4g} and go down to {weights.min():.4g}. "
            "To turn scores into weights, use view.project(scores)"
        )

    def _who(self) -> str:
        market, row = self.simulator.market, self.view.period
        close = timeline.label(market.closes[row]) or "the first close"
        return f"{self.profile.name} failed on {close if market.dated else f'row {row}'}"


def _bars(market: Market, own: list[Feature], assets: int) -> Floats:
    """Stack the market's fields, the agent's own features and the liquidity as `History.bars`."""
    fields = market.field_names
    columns = [*map(market.at_closes, fields), *(feature.values for feature in own)]
    of_cash = [np.nan] * len(columns)
    if "volume" in fields:
        columns, of_cash = [*columns, *market.liquidity], [*of_cash, np.inf, 0.0]
    bars = np.empty((len(market) + 1, len(columns), assets))
    bars[..., market.n_assets :] = np.array(of_cash)[:, None]
    for k, column in enumerate(columns):
        bars[:, k, : market.n_assets] = column
    return bars


@kernel
def _take_order(
    weights: Floats,
    no_trade: bool,
    short: bool,
    orders: Floats,
    no_trades: Flags,
    intended: Floats,
    k: int,
    given: Floats,
    projected: Floats,
) -> bool:
    """Note what account k orders and what it meant by that, and say whether those are weights."""
    note_intention(given, projected, weights, short, intended, k - 1)
    total, allowed, no_trades[k] = 0.0, True, no_trade
    for i in range(len(weights)):
        orders[k, i] = weights[i]
        total += weights[i]
        allowed &= short or weights[i] >= -SLACK
    return allowed and abs(total - 1.0) <= SLACK + 1e-12


@kernel
def _reveal(true: History, shown: History, period: int) -> None:
    """Copy one period, and the close that ends it."""
    for i in range(true.relatives.shape[1]):
        shown.relatives[period, i] = true.relatives[period, i]
        shown.status[period + 1, i] = true.status[period + 1, i]
    for field in range(true.bars.shape[1]):
        for i in range(true.relatives.shape[1]):
            shown.bars[period + 1, field, i] = true.bars[period + 1, field, i]
