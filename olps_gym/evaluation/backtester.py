"""The loop that reveals a market to one agent, a row at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.accounting.bounded_projection import project_within
from olps_gym.accounting.frictions import ROOM, Frictions
from olps_gym.accounting.period import FIELDS, NO_TRADE, ROW, WEALTH, all_finite
from olps_gym.accounting.projection import hold, project
from olps_gym.arrays import Codes, Floats, Singles, read_only
from olps_gym.compiling import inlined
from olps_gym.envs.actions import as_action, not_finite
from olps_gym.envs.simulator import Simulator
from olps_gym.envs.stepping import NOT_FINITE, RUINED, step_one
from olps_gym.errors import AgentError, InputError
from olps_gym.evaluation import progress
from olps_gym.evaluation.agent import Agent, Profile
from olps_gym.evaluation.result import Result
from olps_gym.evaluation.training import check_frequency, has_seen
from olps_gym.evaluation.view import Past, View
from olps_gym.markets import timeline
from olps_gym.markets.market import Market

SLACK = 0.02  # how far rounding may take weights from summing to 1, or below 0


class Backtester:
    """Runs an agent from close `first` to the end of the market.

    Attributes:
        trace: The account at each close, the opening one first. Rows after a ruin stay zero.
        orders: What the agent asked for at each close; NaN where it ordered no trade.
    """

    def __init__(
        self, agent: Agent, market: Market, first: int, holdings: Any, options: Mapping[str, Any]
    ) -> None:
        self.agent, self.first = agent, first
        self.profile = profile = Profile.of(agent)
        if profile.trained_on:
            check_frequency(profile.name, profile.trained_on.span, market)
        self.simulator = simulator = Simulator(market, profile.options(options), first)
        opening = simulator.open_accounts(np.array([first]), len(market), holdings)
        self.trace = np.zeros((len(market) - first + 1, opening.shape[1]))
        self.trace[0] = opening[0]
        self._holdings = read_only(simulator.holdings(self.trace))
        self.orders = np.full((len(market) - first, simulator.n_assets), NO_TRADE)

        # A slice of the market's own array would lead to the future through its `.base`.
        self._bars = _bars(market, simulator.n_assets)
        relatives, status, bars = map(
            np.zeros_like, (simulator.relatives, simulator.status, self._bars)
        )
        relatives[:first] = simulator.relatives[:first]
        status[: first + 1] = simulator.status[: first + 1]
        bars[: first + 1] = self._bars[: first + 1]
        self._wealth = np.ones(len(market) + 1)
        self._shown = relatives, status, bars, self._wealth
        self._past = Past(
            relatives=read_only(relatives),
            status=read_only(status),
            bars=read_only(bars),
            field_names=market.field_names,
            wealth=read_only(self._wealth),
            period_years=read_only(market.period_years.copy()),  # a calendar is no secret
            first=first,
            queues=read_only(simulator.queue(self.trace)),
            terms=simulator.terms,
            limits=read_only(simulator.limits.copy()),
            feature_names=simulator.tables.names,
            layout=simulator.tables.layout,
            future=read_only(simulator.relatives[first:].copy()) if profile.hindsight else None,
        )

    def take_over(self, earlier: "Backtester") -> None:
        """Open with the wealth, the holdings and the waiting orders at which another run ended."""
        self.trace[0, FIELDS:] = earlier.trace[-1, FIELDS:]
        self.trace[0, WEALTH] = self._wealth[self.first] = earlier.trace[-1, WEALTH]

    def run(self, stop: int, on_decision: Callable[[View, Floats], None] | None = None) -> None:
        """Reset the agent and trade up to close `stop`, or until it is ruined."""
        simulator, first = self.simulator, self.first
        self.view = View(self._past, first, self._holdings[0], simulator.observe(self.trace[:1])[0])
        what = f"{self.profile.name} on {simulator.market.name}"
        with progress.reported(what, stop - first, lambda: self.view.period - first):
            try:
                self.agent.reset(self.view)
                self._warm_up()
            except Exception as error:
                raise self._failure(error) from error
            self._trade(stop - first, on_decision)

    def _warm_up(self) -> None:
        """Show the agent the last closes of its history, with its opening holdings."""
        account = self.trace[:1].copy()
        for row in range(max(self.first - self.profile.warm_up, 0), self.first):
            account[0, ROW] = row
            observation = self.simulator.observe(account)[0]
            self.agent.act(View(self._past, row, self._holdings[0], observation))

    def _trade(self, periods: int, on_decision: Callable[[View, Floats], None] | None) -> None:
        simulator = self.simulator
        size, short = simulator.tables.size, simulator.terms.short > 0
        arrays: Any = self.trace, self.orders, *self._shown, self._bars, *simulator.arrays
        for done in range(periods):
            view = self.view
            weights, no_trade = self._decide()
            if on_decision is not None:
                on_decision(view, weights)
            observation = np.empty(size, np.float32)
            outcome = _step_and_reveal(done, weights, no_trade, short, observation, *arrays)
            if outcome == NOT_FINITE:
                raise self._refusal(weights)
            if outcome & RUINED:
                return
            self.view = View(self._past, view.period + 1, self._holdings[done + 1], observation)

    def next_weights(self) -> Floats:
        """Return what the agent's order at the current close would trade to."""
        weights, no_trade = self._decide()
        if not _are_weights(weights, self._past.terms.short > 0):
            raise self._refusal(weights)
        # As if it were filled now: the limits of a later fill are not known yet.
        simulator, row, held = self.simulator, self.view.period, self.view.weights.copy()
        frictions, target = simulator.frictions, np.empty_like(weights)
        status = (simulator.status if frictions is None else frictions.status)[row]
        if no_trade:
            hold(held, status, target)
        elif frictions is None:
            project(weights, held, status, simulator.limits, target)
        else:
            room = frictions.table[row, ROOM]
            project_within(
                weights, held, status, frictions.bounds, frictions.short, room, 1.0, target
            )
        return target

    def result(self) -> Result:
        """Return the record of a run to the market's end."""
        market, training = self.simulator.market, self.profile.trained_on
        return Result.of(
            self.simulator,
            self.trace,
            self.orders,
            name=self.profile.name,
            hindsight=self.profile.hindsight,
            in_sample=training is not None and has_seen(training.span, market, self.first),
            fell_back=training is not None and training.fell_back,
            curves=[training.curve] if training is not None and training.curve else [],
            beliefs=self._beliefs(),
        )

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
            return as_action(wanted, held.shape, self._past.terms.assets), wanted is held
        except InputError as error:
            raise InputError(f"{self._who()}: {error}") from error

    def _failure(self, error: Exception) -> AgentError:
        return AgentError(f"{self._who()}: {type(error).__name__}: {error}")

    def _refusal(self, weights: Floats) -> InputError:
        if not all_finite(weights):
            return InputError(f"{self._who()}: {not_finite(weights, self._past.terms.assets)}")
        signs = "" if self._past.terms.short else " and are not negative"
        shown = [f"{weight:.4g}" for weight in weights[:12]] + ["..."] * (len(weights) > 12)
        return InputError(
            f"{self._who()}: act must return weights that sum to 1{signs}, but "
            f"[{', '.join(shown)}] sum to {weights.sum():.4g} and go down to {weights.min():.4g}. "
            "Scores go through view.project(scores)"
        )

    def _who(self) -> str:
        market, row = self.simulator.market, self.view.period
        close = timeline.label(market.closes[row]) or "the first close"
        return f"{self.profile.name} failed on {close if market.dated else f'row {row}'}"


def _bars(market: Market, assets: int) -> Floats:
    """Stack the market's fields and its liquidity as `Past.bars`."""
    fields = market.field_names
    columns, of_cash = [*map(market.at_closes, fields)], [np.nan] * len(fields)
    if "volume" in fields:
        columns, of_cash = [*columns, *market.liquidity], [*of_cash, np.inf, 0.0]
    bars = np.empty((len(market) + 1, len(columns), assets))
    bars[..., market.n_assets :] = np.array(of_cash)[:, None]
    for k, column in enumerate(columns):
        bars[:, k, : market.n_assets] = column
    return bars


@inlined
def _are_weights(weights: Floats, short: bool) -> bool:
    total, allowed = 0.0, True
    for i in range(len(weights)):
        total += weights[i]
        allowed &= short or weights[i] >= -SLACK
    return allowed and abs(total - 1.0) <= SLACK + 1e-12


@inlined
def _step_and_reveal(
    done: int,
    weights: Floats,
    no_trade: bool,
    short: bool,
    observation: Singles,
    trace: Floats,
    orders: Floats,
    shown_relatives: Floats,
    shown_status: Codes,
    shown_bars: Floats,
    shown_wealth: Floats,
    bars: Floats,
    relatives: Floats,
    status: Codes,
    limits: Floats,
    frictions: Frictions | None,
    reward: Floats,
    windows: Singles,
    extras: Singles,
) -> int:
    if not _are_weights(weights, short):
        return NOT_FINITE
    account = trace[done + 1]
    for k in range(len(account)):
        account[k] = trace[done, k]
    row = int(account[ROW])
    for i in range(len(weights)):
        orders[done, i] = NO_TRADE if no_trade else weights[i]
        shown_relatives[row, i] = relatives[row, i]
        shown_status[row + 1, i] = status[row + 1, i]
    for k in range(bars.shape[1]):
        for i in range(len(weights)):
            shown_bars[row + 1, k, i] = bars[row + 1, k, i]
    arrays = relatives, status, limits, frictions, reward, windows, extras
    outcome = step_one(account, weights, no_trade, observation, *arrays)
    shown_wealth[row + 1] = account[WEALTH]
    return outcome
