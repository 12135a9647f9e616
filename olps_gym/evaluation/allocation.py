"""The order that a backtest would give next, after a market's last close."""

import warnings
from bisect import bisect_left
from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from olps_gym import checks
from olps_gym.accounting import flows
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.terms import Terms
from olps_gym.arrays import Floats
from olps_gym.envs.options import terms_among
from olps_gym.envs.simulator import Simulator
from olps_gym.errors import AgentError, InputError
from olps_gym.evaluation import rebalancing
from olps_gym.evaluation.agent import Agent, Profile
from olps_gym.evaluation.backtester import Backtester
from olps_gym.evaluation.books import LIMIT_SLACK
from olps_gym.evaluation.training import has_seen
from olps_gym.markets import plausibility, timeline
from olps_gym.markets.market import Market
from olps_gym.markets.names import few
from olps_gym.markets.status import ABSENT, FROZEN, OUTSIDE, TRADABLE
from olps_gym.portfolio.problem import Conditions
from olps_gym.reading.loading import Source, load_market

_DOUBTED_MOVE, _RECENT_CLOSES = 2.5, 3


class NextOrder(NamedTuple):
    """Each asset's `holding` and `target`, notes for the user, and the trade's conditions."""

    table: pd.DataFrame
    notes: list[str]
    conditions: Conditions


def next_weights(
    agent: Agent,
    market: Source,
    *,
    start: object = None,
    holdings: Any = None,
    waiting: Any = None,
    balance: float | None = None,
    drawdown: float | None = None,
    rebalance: int | str | None = None,
    period_ended: bool = False,
    confirm_prices: bool = False,
    **options: Any,
) -> pd.DataFrame:
    """Return each asset's `holding` and `target` for the period after the market ends.

    The agent is replayed up to the last close, so that it has the state of a backtest there. A
    warning names any holding without a price, and a period that has not ended.

    Args:
        agent: Any object with `reset(view)` and `act(view)`.
        market: A market, or anything that `load_market` takes.
        start: The first period of the replay: a date or a row. By default the first after the
            agent's training rows, or else the market's first.
        holdings: What you hold now, as fractions, in place of the replay's holdings. Any `capital`
            is then their present value. Where cash is not an asset, "cash" is money to invest.
        waiting: Under a delay, your orders that are not filled yet, oldest first, in place of the
            replay's.
        balance, drawdown: Your account's own, in place of the replay's. The balance is in units of
            the starting wealth.
        rebalance: A frequency such as "ME", or the number of closes between trades. By default a
            trained agent's own. Closes are counted from a `start` that is a date, or else from the
            end of training, or else from the first.
        period_ended: Rebalance although the last week or month of a resampled market seems to go
            on, as it does before a holiday.
        confirm_prices: Give an order although a price has just moved as if by a split.
        **options: `floor`, `cost` and the other keywords of `backtest`. A trained agent's own
            terms are the defaults.
    """
    profile = Profile.of(agent)
    market = rebalancing.on_schedule(load_market(market), rebalance, profile.trained_on, start)
    if not confirm_prices:
        refuse_doubted_prices(market)
    options = with_own_terms(profile, market, options)
    options |= {"balance": balance, "drawdown": drawdown}
    order = next_order(agent, market, start, holdings, waiting, period_ended, options)
    for note in order.notes:
        warnings.warn(note, stacklevel=2)
    return order.table


def refuse_doubted_prices(market: Market) -> None:
    """Refuse a recent move that may be a split or a mistyped price.

    That is one in the last period, in the last few closes, or to an asset's latest price.
    """
    original, said = market.original, (*market.warnings, *market.notes)
    values = original.values
    doubted = (values > 0) & ((values < 1 / _DOUBTED_MOVE) | (values > _DOUBTED_MOVE))
    doubted &= doubted.sum(axis=0) <= max(2, 0.01 * len(values))  # unless they are the rule
    if any(plausibility.POSSIBLE_SPLITS in each for each in said):
        doubted[plausibility.look_like_splits(values)] = True
    rows, assets = np.nonzero(doubted)
    began = len(original) - _RECENT_CLOSES
    began = began if market.source_rows is None else min(began, market.source_rows[-2])
    status = original.status[:, assets]
    latest = len(original) - 1 - (status[::-1] == TRADABLE).argmax(axis=0)
    if (recent := (rows >= np.minimum(began, latest)) & (status[-1] != ABSENT)).any():
        moves = plausibility.moves_in_words(
            original.values, (rows[recent], assets[recent]), original.dates, market.assets
        )
        raise InputError(
            "the order would depend on a move that looks like a split or a misplaced decimal "
            f"point: {moves}. Correct the prices or, if the move is real, pass confirm_prices=True "
            "(--confirm-prices)"
        )


def with_own_terms(profile: Profile, market: Market, given: dict[str, Any]) -> dict[str, Any]:
    """Add the terms that the agent was trained on, where no others are given."""
    flows.check_dates(terms_among(given), [market])
    if profile.trained_on and profile.trained_on.terms:
        own = flows.within(profile.trained_on.terms, [market])
        if flows.is_dated(own.get("cash")) and "cash" not in given:
            raise InputError(
                f"{profile.name} keeps the rates of its training alone: give cash (--cash) again"
            )
        own.pop("riskless", None)  # it may end with the training rows, and changes no order
        return Terms(market.assets, **own).changed(**given)
    return given


def next_order(
    agent: Agent,
    market: Market,
    start: object,
    holdings: Any,
    waiting: Any,
    period_ended: bool,
    options: Mapping[str, Any],
) -> NextOrder:
    """Do the work of `next_weights`. Any `balance` and `drawdown` are among the options."""
    options = dict(options)
    figures = _own_figures(options.pop("balance", None), options.pop("drawdown", None))
    if (profile := Profile.of(agent)).hindsight:
        raise InputError(f"{profile.name} needs the future, so it cannot allocate")
    market, is_due, reasons = rebalancing.decision(market, period_ended)
    terms = Terms.on(market, len(market), **terms_among(profile.options(options)))
    replay = Backtester(agent, market, _first_row(profile, market, start), None, options, terms)
    simulator = replay.simulator
    held, to_invest = (None, 0.0) if holdings is None else _holdings(holdings, simulator)
    orders = None if waiting is None else _waiting(waiting, simulator)
    if held is not None:
        _refuse_total_losses(market, held)
    _play(replay, market)
    replay.restate(None if held is None else _invested(held, to_invest, market), orders, **figures)

    view, notes = replay.view, list(reasons)
    held = view.weights if held is None else held
    conditions = view.at_this_close(terms.conditions(market.periods_per_year))
    table = pd.DataFrame({"holding": held, "target": held}, list(terms.assets))
    if is_due:
        notes += _forced_holdings(market, held)
        table["target"], trades = replay.next_weights(held if to_invest else None)
        target = table["target"].to_numpy()
        if trades and not conditions.constraints.kept_by(target, LIMIT_SLACK, view.tradable):
            notes.append(
                "The target does not meet every limit, since no trade could at this close."
            )
    if to_invest:
        table.loc[CASH] = to_invest, 0.0 if is_due else to_invest
    return NextOrder(table, notes, conditions)


def _own_figures(balance: float | None, drawdown: float | None) -> dict[str, float]:
    figures = {} if balance is None else {"balance": checks.number("balance", balance, 1e-12)}
    if drawdown is not None:
        figures["of_peak"] = 1 - checks.number("drawdown, a share such as 0.1,", drawdown, 0, 1)
    return figures


def _holdings(given: Any, simulator: Simulator) -> tuple[Floats, float]:
    """Return each asset's share of the wealth, and the share that is still to be invested."""
    assets = simulator.assets
    if CASH in assets or not isinstance(given, Mapping | pd.Series) or CASH not in given:
        return simulator.checked_weights("holdings", given), 0.0
    weights = simulator.checked_weights("holdings", given, (*assets, CASH))
    to_invest = checks.number("the cash to invest", float(weights[-1]), 0)
    if to_invest and simulator.terms.participation:
        raise InputError(
            "under participation, cash may not be invested at once: make it an asset, with cash=0"
        )
    return weights[:-1], to_invest


def _invested(held: Floats, cash: float, market: Market) -> Floats:
    """Spread cash over the long holdings that can be traded, or else equally over all that can."""
    if not cash:
        return held
    if not (tradable := market.trading_status[-1] == TRADABLE).any():
        raise InputError("the cash cannot be invested, since no asset can be traded at this close")
    longs = held.clip(min=0) * tradable
    shares = longs if longs.any() else tradable
    return np.asarray(held + cash * shares / shares.sum())


def _first_row(profile: Profile, market: Market, start: object) -> int:
    if start is not None:
        at_the_end = isinstance(start, Integral) and start == len(market)
        return len(market) if at_the_end else market.position(start)
    if (training := profile.trained_on) is None:
        return 0
    rows = range(len(market))
    return bisect_left(rows, True, key=lambda row: not has_seen(training.span, market, row))


def _waiting(given: Any, simulator: Simulator) -> Any:
    if isinstance(given, pd.DataFrame):
        given = [order for _, order in given.iterrows()]
    is_one = isinstance(given, Mapping | pd.Series) or (len(given) and np.isscalar(given[0]))
    orders = [
        simulator.checked_weights("a waiting order", each)
        for each in ([given] if is_one else given)
    ]
    if len(orders) > (delay := simulator.terms.delay):
        raise InputError(
            f"waiting lists {len(orders)} orders, but with delay={delay} at most {delay} can be "
            "waiting"
        )
    return np.reshape(orders, (len(orders), simulator.n_assets))


def _play(replay: Backtester, market: Market) -> None:
    later = "give a later start (--start)"
    if replay.first + (replay.simulator.episode_length or np.inf) <= len(market):
        close = timeline.label(market.closes[replay.end])
        raise InputError(f"the episode ended on {close}: {later}, or a longer episode_length")
    try:
        replay.run()
    except AgentError as error:
        raise AgentError(f"{error}. If it needs more history, {later}") from error
    if replay.has_ended:
        close = timeline.label(market.dates[replay.view.period])
        is_left = replay.trace.ledger["balance"][replay.view.period - replay.first + 1] > 0
        fate = "was stopped at its drawdown limit" if is_left else "lost everything"
        raise InputError(f"in its replay, {replay.profile.name} {fate} by {close}: {later}")


def _refuse_total_losses(market: Market, holdings: Any) -> None:
    lost = (market.status[-1] == ABSENT) & (market.values == 0).any(axis=0)
    if names := [market.assets[i] for i in np.flatnonzero(lost & (holdings[: len(lost)] != 0))]:
        raise InputError(
            f"the price of {few(names)} fell to zero, so it is worth nothing: leave it out of the "
            "holdings"
        )


def _forced_holdings(market: Market, holdings: Any) -> list[str]:
    notes, close = [], timeline.label(market.closes[-1])
    fates = {FROZEN: "The holding is kept as it is.", ABSENT: "It counts as delisted, and is sold."}
    for status, fate in fates.items():
        found = (market.status[-1] == status) & (holdings[: market.n_assets] != 0)
        if names := [market.assets[i] for i in np.flatnonzero(found)]:
            notes.append(f"There is no price for {few(names, 10)} on {close}. {fate}")
    leaving = (market.trading_status[-1] == OUTSIDE) & (holdings[: market.n_assets] != 0)
    if names := [market.assets[i] for i in np.flatnonzero(leaving)]:
        notes.append(f"Outside the universe on {close}, and so sold: {few(names, 10)}.")
    return notes
