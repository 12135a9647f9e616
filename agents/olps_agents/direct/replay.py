"""Trade through the training rows on the out-of-fold forecasts, with the gradient."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from olps_agents.direct.network import Choices, Direct, Outlook, volatility
from olps_agents.direct.samples import Samples
from olps_agents.networks.trade import holding_values
from olps_agents.trainers.rollouts import (
    Rollout,
    constraints_of,
    last_order,
    roll,
    side_by_side,
    stacked,
)
from olps_agents.training_markets import TrainingMarkets
from olps_gym import functional
from olps_gym.arrays import Floats, Ints, Singles
from olps_gym.functional import Accounts
from olps_gym.functional.observations import account_as_shown
from olps_gym.functional.rewards import log_growth
from olps_gym.portfolio.problem import Conditions

# A checkpoint is measured on stretches of _STRETCH periods, which have _MEASURED assets in all.
_STRETCH, _MEASURED = 64, 512
_TAIL_NUMBERS = 10**6  # the most returns from which the tail of its bets is measured


class Replay:
    """Accounts that trade side by side, each from some close of the samples.

    Args:
        tilting: The relative inputs, if they may change the expected returns.

    Attributes:
        left: The periods until the accounts' episodes end.
    """

    _accounts: Accounts
    _places: Tensor
    _opening: bool

    def __init__(
        self,
        network: Direct,
        samples: Samples,
        outlook: Outlook,
        tilting: Singles | None,
        given: TrainingMarkets,
        seed: int,
    ) -> None:
        self.network, self.markets, self.spans = network, samples.markets, samples.spans
        device, cash = samples.markets.device, outlook.own.shape[1] - samples.outcomes.shape[1]
        self.outlook = Outlook(*(each.to(device) for each in outlook))
        self._outcomes = self.markets.tensor(np.pad(samples.outcomes, ((0, 0), (0, cash))))
        self._tilting = None if tilting is None else torch.from_numpy(tilting).to(device)
        # The samples were read without the account, since their episodes have no deadline.
        rules, shown = self.markets.rules, network.aversion.shown
        self.markets.rules = rules._replace(account=shown, reward=given.reward)
        self._random, self.left = np.random.default_rng(seed), 0
        self._equal: Tensor | None = None

    def begin(self, count: int, length: int, copies: int = 0) -> None:
        """Open accounts at random closes with so many periods after them, for so many policies."""
        lengths = self.spans.lengths
        length = min(length, int(lengths.max()))
        starts = np.maximum(lengths - length + 1, 0)
        episodes = self._random.choice(len(starts), count, p=starts / starts.sum())
        self._open(episodes, self._random.integers(starts[episodes]), length)
        if copies:
            self._accounts = side_by_side(self._accounts, copies)

    def roll(self, periods: int, choose: Callable[[Tensor], Choices]) -> tuple[Rollout, Tensor]:
        """Continue the episodes. Also return the terminal value of the holdings."""
        network, rules, self.left = self.network, self.markets.rules, self.left - periods
        # The first orders are filled only after the delay, so a first rollout is longer.
        periods += network.layout.delay * self._opening
        places = self._later(0, periods + 1)
        outlooks = [*map(Outlook, *(each[places] for each in self.outlook))]

        def prospects(accounts: Accounts, t: int) -> tuple[Tensor, Choices]:
            choices = choose(account_as_shown(rules, accounts))
            relative = None if self._tilting is None else self._tilting[places[t]]
            return network.gain(outlooks[t], choices, relative), choices

        def decide(accounts: Accounts, t: int, now: Conditions) -> Tensor:
            gain, choices = prospects(accounts, t)
            return network.trade(gain, outlooks[t], last_order(accounts), now, choices)

        played = roll(self.markets, self._accounts, periods, decide)
        self._accounts = Accounts(*(each.detach() for each in played.accounts))
        self._places, self._opening = self._places + periods, False
        held, (gain, choices) = last_order(played.accounts), prospects(played.accounts, periods)
        risk = outlooks[-1].own * choices.caution.exp()
        values = holding_values(gain, held, risk, outlooks[-1].tradable, played.conditions)
        return played, (values * held).sum(-1)

    def expected_growths(self, played: Rollout) -> Tensor:
        """Return the last rollout's log growths, less the first-order effect of forecast errors.

        That removes most of the sampling noise, which would otherwise be fitted, while fees,
        variance and crashes count as they really were.
        """
        decided = self._later(-len(played.weights), 0) - self._delay
        errors = self._outcomes[decided] - self.outlook.sums[decided, :, 0]
        noise = (stacked(played.weights, -3) * errors).sum(-1).mT
        growths: Tensor = log_growth(self.markets.rules.xp, played.growth) - noise
        return growths

    @torch.no_grad()
    def standardised_returns(self) -> Floats:
        """Return what its bets earn without costs, over their forecast standard deviations."""
        closes, assets = self._outcomes.shape
        rows = np.arange(0, closes, closes * assets // _TAIL_NUMBERS + 1)
        episodes = self.spans.episodes()[rows]
        self._open(episodes, self.spans.places()[rows], 1)
        outlook, held = (
            Outlook(*(each[self._places] for each in self.outlook)),
            self._accounts.holdings,
        )
        limits = constraints_of(self.markets, self._accounts)
        now, zero = Conditions(limits, invested=self.markets.rules.opening_share), held.new_zeros(1)
        weights = self.network.trade(
            outlook.sums[..., 0], outlook, held, now, Choices(zero, zero, zero)
        )
        risk, self.left = volatility(weights, outlook.own, outlook.loadings)[:, 0], 0
        returns = self.markets.tables.period(self._accounts.row + self._delay).relatives - 1
        if self.markets.episodes.simulator.terms.has_cash:
            returns = returns - returns[:, -1:]
        return np.asarray(((weights * returns).sum(-1) / risk.clamp(min=1e-12)).cpu(), np.float64)

    @torch.no_grad()
    def edges(self) -> Floats:
        """Return the real yearly log growth above equal weights, on stretches of held-out rows."""
        lengths, xp = self.spans.lengths, self.markets.rules.xp
        length = min(_STRETCH, int(lengths.max()), self.markets.rules.reward.deadline or _STRETCH)
        counts, most = lengths // length, max(_MEASURED // self._outcomes.shape[1], 2)
        chosen = np.unique(np.linspace(0, counts.sum() - 1, most).round().astype(np.int64))
        episodes = counts.cumsum().searchsorted(chosen, "right")
        training = self._accounts, self._places, self.left, self._opening
        self._open(episodes, length * (chosen - (counts.cumsum() - counts)[episodes]), length)
        opened = self._accounts
        own = log_growth(xp, self.roll(length, self.network.choices)[0].growth)
        if self._equal is None:
            even = roll(self.markets, opened, own.shape[-1], lambda a, t, _: 0 * a.holdings, False)
            self._equal = log_growth(xp, even.growth)
        self._accounts, self._places, self.left, self._opening = training
        per_year = self.markets.episodes.simulator.market.periods_per_year
        return np.asarray((own - self._equal).flatten().cpu() * per_year)

    @property
    def _delay(self) -> Tensor:
        delay: Tensor = self.markets.tables.terms_at(self._accounts.terms).delay
        return delay

    def _later(self, first: int, stop: int) -> Tensor:
        """Return the samples that lie so many periods after each account's present one."""
        times = torch.arange(first, stop, device=self._places.device)[:, None]
        return (self._places + times).clamp(max=len(self._outcomes) - 1)

    def _open(self, episodes: Ints, later: Ints, length: int) -> None:
        spans, markets, self.left = self.spans, self.markets, length
        rows, self._places = (
            markets.tensor(x[episodes] + later) for x in (spans.rows, spans.firsts)
        )
        terms = markets.tensor(spans.terms[episodes])
        self._accounts = functional.reset(markets.rules, markets.tables, rows, rows + length, terms)
        self._opening = True
