"""Play a network on a batch of episodes, a few periods at a time, with the gradient."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from olps_agents.networks import long_short
from olps_agents.networks.base import Network
from olps_agents.networks.panel import Panel
from olps_agents.networks.rollout import RolloutNetwork
from olps_agents.networks.weighting import GAIN, Softmax
from olps_agents.torch_env.markets import TorchMarkets
from olps_gym import functional
from olps_gym.envs.episodes import Episodes
from olps_gym.functional import Accounts
from olps_gym.functional.observations import features
from olps_gym.functional.period import fees_of, max_trade_of
from olps_gym.functional.tables import MarketRows
from olps_gym.markets.status import TRADABLE
from olps_gym.meter import METER
from olps_gym.portfolio.constraints import Constraints
from olps_gym.portfolio.problem import Conditions

Decide = Callable[[Accounts, int, Conditions], Tensor]


class Rollout(NamedTuple):
    """A rollout: the accounts after each period, (..., periods) growths, and the weights held."""

    history: list[Accounts]
    growth: Tensor
    weights: list[Tensor]
    conditions: Conditions

    @property
    def accounts(self) -> Accounts:
        return self.history[-1]


def roll(
    markets: TorchMarkets, accounts: Accounts, periods: int, decide: Decide, floored: bool = True
) -> Rollout:
    """Trade for some periods.

    `floored` says that the decisions already respect the floors and the limit on shorts.
    """
    rules, tables = markets.rules, markets.tables
    rows = accounts.row + torch.arange(periods, device=accounts.row.device)[:, None]
    terms, limits = tables.terms_at(accounts.terms), constraints_of(markets, accounts)
    simulator = markets.episodes.simulator
    now, shorts = (
        Conditions(limits, invested=rules.opening_share),
        simulator.trading.terms.constraints.short,
    )
    # Any other limit needs a projection.
    allowed = floored and not (
        rules.has_caps or rules.has_gaps or rules.limits_trades or np.ptp(shorts)
    )
    columns = ([None] * periods if x is None else x.unbind() for x in tables.period(rows))
    history, growths, weights = [], [], []
    for t, period in enumerate(map(MarketRows._make, zip(*columns, strict=True))):
        wealth = accounts.balance.detach()
        now = now._replace(fees=fees_of(rules, terms, period, wealth))
        if period.status is not None:
            now = now._replace(status=period.status)
        if period.max_trade_value is not None:
            now = now._replace(max_trade=max_trade_of(rules, period, wealth))
        action = decide(accounts, t, now)
        with METER.paused():
            accounts, trade = functional.trade(rules, terms, period, accounts, action, allowed)
        history.append(accounts)
        growths.append(trade.growth)
        weights.append(trade.weights)
    growth = torch.stack(growths, -1)
    METER.steps += growth.numel()
    return Rollout(history, growth, weights, now)


def constraints_of(markets: TorchMarkets, accounts: Accounts) -> Constraints:
    """Return the accounts' constraints in NumPy, all with the largest of their limits on shorts."""
    rows = markets.episodes.simulator.trading.terms
    own = rows.take(0 if len(rows.delay) == 1 else accounts.terms.cpu().numpy())
    return own.constraints._replace(short=float(rows.constraints.short.max()))


def panel_at(markets: TorchMarkets, rows: Tensor, terms: Tensor) -> Panel:
    """Return the part of the observation at these closes that no action changes."""
    rules, tables = markets.rules, markets.tables
    past = rules.backend.windows_at(tables.windows, rows, rules.layout.window)
    extras, status = features(rules, tables, terms, rows), tables.periods.status
    always = torch.ones(extras.shape[:-1], dtype=torch.bool, device=rows.device)
    return Panel(past, extras, always if status is None else status[rows] == TRADABLE)


def last_order(accounts: Accounts) -> Tensor:
    """Return the weights that a new order would replace."""
    held: Tensor = accounts.orders[..., -1, :] if accounts.orders.shape[-2] else accounts.holdings
    return held


def stacked(by_period: list[Tensor], axis: int) -> Tensor:
    """Stack tensors, of which the earlier may lack the axis of `side_by_side`."""
    return torch.stack([each.expand_as(by_period[-1]) for each in by_period], axis)


def side_by_side(accounts: Accounts, copies: int) -> Accounts:
    """Return accounts with a new first axis, for so many policies on the same episodes."""
    own = {name: getattr(accounts, name) for name in ("wealth", "balance", "holdings", "orders")}
    return accounts._replace(**{name: x.expand(copies, *x.shape) for name, x in own.items()})


class Rollouts:
    """Plays rollouts that each continue from the last one's holdings, so that fees are realistic.

    All the episodes have one length, and begin together.
    """

    _accounts: Accounts

    def __init__(
        self, network: Network, episodes: Episodes, count: int, periods: int, seed: int
    ) -> None:
        reference = next(network.parameters())
        self.network, self.count, self.periods = network, count, periods
        self.markets = TorchMarkets(episodes, reference.dtype, reference.device)
        self._random, self._left = np.random.default_rng(seed), 0

    def play(self) -> tuple[Tensor, Tensor | float]:
        """Return the growths, as (members, episodes, periods), and the holdings' terminal value."""
        if self._left < self.periods:
            self._begin()
        network, markets = self.network, self.markets

        def observing(accounts: Accounts, t: int, now: Conditions) -> Tensor:
            return network.decide(functional.observe(markets.rules, markets.tables, accounts), now)

        decide = self._scored_ahead(network) if isinstance(network, RolloutNetwork) else observing
        played = self._roll(decide)
        terminal_value = network.terminal_value(last_order(played.accounts), played.conditions)
        network.forget()
        return played.growth.view(-1, self.count, self.periods), terminal_value

    def ahead(self) -> long_short.Episodes:
        """Return the next rollout, for a network whose orders do not depend on its holdings."""
        if self._left < self.periods:
            self._begin()
        delay, rows = self.markets.rules.layout.delay, self._rows()
        period = self.markets.tables.period(rows[delay:])
        # An order that is filled at the open misses the night's return.
        relatives = period.relatives / (1 if period.overnight is None else period.overnight)

        def trade(orders: Tensor) -> Tensor:
            return self._roll(lambda accounts, t, now: orders[t], False).growth[..., delay:]

        panel = panel_at(self.markets, rows, self._accounts.terms)
        limits = constraints_of(self.markets, self._accounts)
        return long_short.Episodes(panel, relatives.nan_to_num(0.0), limits, trade)

    def _roll(self, decide: Decide, floored: bool = True) -> Rollout:
        played = roll(self.markets, self._accounts, self.periods, decide, floored)
        self._accounts = Accounts(*(each.detach() for each in played.accounts))
        self._left -= self.periods
        return played

    def _rows(self) -> Tensor:
        first: Tensor = self._accounts.row
        return first + torch.arange(self.periods, device=first.device)[:, None]

    def _begin(self) -> None:
        markets = self.markets
        first, end, terms, *_ = markets.plans(np.arange(self.count), [self._random] * self.count).T
        plan = map(markets.tensor, (first, end, terms))
        self._accounts = functional.reset(markets.rules, markets.tables, *plan)
        # Each member has accounts of its own.
        if isinstance(self.network, RolloutNetwork) or self.network.members > 1:
            self._accounts = side_by_side(self._accounts, self.network.members)
        self._left = int((end - first).min())

    def _scored_ahead(self, network: RolloutNetwork) -> Decide:
        """Score all the periods at once. Each decision then only adds the term for its holdings."""
        panel = panel_at(self.markets, self._rows(), self._accounts.terms)
        scores = (GAIN * network.score(panel)).unbind(1)
        stickiness = GAIN * network.stickiness
        least = network.least_holding(panel.tradable).unbind()
        softmaxes = Softmax.over(
            panel.tradable, constraints_of(self.markets, self._accounts)
        ).by_period()

        def decide(accounts: Accounts, t: int, now: Conditions) -> Tensor:
            holding = network.holding_feature(last_order(accounts), least[t])
            return softmaxes[t](torch.addcmul(scores[t], stickiness, holding))

        return decide
