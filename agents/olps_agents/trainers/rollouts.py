"""Play a network on a batch of episodes, a few periods at a time, with the gradient."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from olps_agents.limits import TensorLimits
from olps_agents.networks.base import Network
from olps_agents.networks.panel import Panel
from olps_agents.networks.rollout import RolloutNetwork
from olps_agents.networks.weighting import GAIN, Softmax
from olps_agents.torch_env.markets import TorchMarkets
from olps_gym import functional
from olps_gym.envs.episodes import Episodes
from olps_gym.functional import Accounts
from olps_gym.functional.observations import features
from olps_gym.functional.tables import Period, Terms
from olps_gym.markets.status import TRADABLE
from olps_gym.meter import METER


class Rollouts:
    """Each rollout goes on from where the last one ended, so it pays what it really would to trade.

    All the episodes have one length, and begin together.
    """

    _accounts: Accounts
    _short: float
    _allowed: bool

    def __init__(
        self, network: Network, episodes: Episodes, count: int, periods: int, seed: int
    ) -> None:
        reference = next(network.parameters())
        self.network, self.count, self.periods = network, count, periods
        self.markets = TorchMarkets(episodes, reference.dtype, reference.device)
        self._random, self._left = np.random.default_rng(seed), 0

    def play(self) -> Tensor:
        """Return the growths, (members, episodes, periods)."""
        if self._left < self.periods:
            self._begin()
        rules, tables, accounts = self.markets.rules, self.markets.tables, self._accounts
        rows = accounts.row + torch.arange(self.periods, device=accounts.row.device)[:, None]
        periods, terms = tables.period(rows), tables.terms_at(accounts.terms)
        limits = TensorLimits(terms.least.clamp(min=0), self._short)
        if isinstance(self.network, RolloutNetwork):
            decide = self._scored_ahead(self.network, self._panel(rows, periods, terms), limits)
        else:

            def decide(accounts: Accounts, t: int) -> Tensor:
                return self.network.decide(functional.observe(rules, tables, accounts), limits)

        growths, none = [], [None] * self.periods
        by_period = zip(*(none if each is None else each.unbind() for each in periods), strict=True)
        for t, period in enumerate(by_period):
            accounts, trade = functional.trade(
                rules, terms, Period(*period), accounts, decide(accounts, t), self._allowed
            )
            growths.append(trade.growth)
        self.network.forget()
        self._accounts = Accounts(*(each.detach() for each in accounts))
        self._left -= self.periods
        growth = torch.stack(growths, -1).view(-1, self.count, self.periods)
        METER.steps += growth.numel()
        return growth

    def _begin(self) -> None:
        markets = self.markets
        ledger = markets.begin(np.arange(self.count), [self._random] * self.count).ledger
        plan = (markets.tensor(ledger[name]) for name in ("row", "end", "terms"))
        accounts, rules = functional.reset(markets.rules, markets.tables, *plan), markets.rules
        if isinstance(self.network, RolloutNetwork):  # each member has accounts of its own
            own = {name: getattr(accounts, name) for name in ("holdings", "orders")}
            members = self.network.members
            accounts = accounts._replace(**{k: v.expand(members, *v.shape) for k, v in own.items()})
        self._accounts, self._left = accounts, int((ledger["end"] - ledger["row"]).min())
        # A softmax keeps the floors and one limit on shorts. Any other limit takes a projection.
        shorts = markets.episodes.simulator.trading.terms.short
        self._short, binds = float(shorts.max()), rules.has_caps or rules.has_gaps or rules.has_room
        self._allowed = not binds and shorts.min() == self._short

    def _panel(self, rows: Tensor, periods: Period, terms: Terms) -> Panel:
        """Return the part of the observation at these closes that no action changes."""
        rules, tables = self.markets.rules, self.markets.tables
        past = rules.windows_at(rules.xp, tables.windows, rows, rules.layout.window)
        status = torch.zeros_like(periods.relatives) if periods.status is None else periods.status
        return Panel(past, features(rules, tables, terms, rows), status == TRADABLE)

    def _scored_ahead(
        self, network: RolloutNetwork, panel: Panel, limits: TensorLimits
    ) -> Callable[[Accounts, int], Tensor]:
        """Appraise all the periods at once, which leaves only the stickiness to each decision."""
        scores = (GAIN * network.appraise(panel)).unbind(1)
        stickiness = GAIN * network.stickiness
        least = network.least_holding(panel.tradable).unbind()
        softmaxes = Softmax.over(panel.tradable, limits).by_period()

        def decide(accounts: Accounts, t: int) -> Tensor:
            held = accounts.orders[..., -1, :] if network.layout.delay else accounts.holdings
            tenure = network.tenure(held, least[t])
            return softmaxes[t](torch.addcmul(scores[t], stickiness, tenure))

        return decide
