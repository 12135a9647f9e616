"""Train `direct`: fit its forecasts and its risk, and then learn to trade on them by simulation."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from olps_agents.description import CrossValidation
from olps_agents.direct import account_objective, fitting, risk_fitting
from olps_agents.direct.network import Choices, Direct, Fitted, Outlook, discounted_sums
from olps_agents.direct.replay import Replay
from olps_agents.direct.samples import Samples
from olps_agents.settings import Settings
from olps_agents.trainers.gradient import descend
from olps_agents.trainers.objectives import TrainingObjective, typical_relative_return
from olps_agents.trainers.rollouts import stacked
from olps_agents.training_markets import TrainingMarkets
from olps_gym import InputError
from olps_gym.arrays import Floats

if TYPE_CHECKING:
    from stable_baselines3.common.logger import Logger

_ASSET_PERIODS, _PERIODS = 2**14, 2**13  # the most of each in one update
_ROLLOUTS_AN_EPISODE = 8
_EPISODE = 256  # the periods over which an account without a deadline learns to avoid its stop
_ACCOUNT_UPDATES, _ACCOUNT_PERIODS = 200, 2**14  # the most updates, and periods in a row in all
# A grid search tries these before gradient descent begins.
_CAUTIONS, _AVERSIONS = np.log([1, 2, 4, 16, 64, 256]), np.log([64, 16, 8, 4, 2, 1])
_EXPLORATION = 0.5  # the standard deviation of the noise on the log aversion, at first


def account_periods(markets: TrainingMarkets) -> int:
    return markets.episode_length(_EPISODE)


def usual_updates(markets: TrainingMarkets, for_growth: int) -> int:
    """Return the default `steps`. An account gets more, unless its episodes are long."""
    if not markets.heeds_account:
        return for_growth
    return min(max(_ACCOUNT_PERIODS // account_periods(markets), for_growth), _ACCOUNT_UPDATES)


class DirectTrainer:
    """Learns the `Choices` of the optimiser by the gradient of simulated trades.

    Args:
        network: If it has forecasts already, they are a part of the new ones.
    """

    def __init__(
        self,
        network: Direct,
        markets: TrainingMarkets,
        settings: Settings,
        seed: int,
        objective: TrainingObjective | None = None,
    ) -> None:
        self.network, self.settings, self.objective = network, settings, objective
        self.markets, self.seed, self.cross_validation = markets, seed, CrossValidation()
        self.simulator, self.module = markets.whole[0], network
        self._for_account, self._unit = markets.heeds_account, typical_relative_return(markets)
        learned = [network.horizon, network.caution]
        if self._for_account:
            learned += network.aversion.parameters()
        elif objective is not None:
            learned += [network.tilt, network.aversion.level]
        self.optimizers = [torch.optim.Adam(learned, settings.learning_rate, fused=True)]

    def prepare(self) -> None:
        """Fit the forecasts and the risk, and choose the starting point for gradient descent."""
        network, settings, markets = self.network, self.settings, self.markets
        budget = markets.spendable(settings.budget) if settings.budget else math.inf
        has_costs = any(each.terms.spread.any() or each.terms.capital for each in markets.whole)
        self.looks_ahead = bool(has_costs or self.objective)
        # Where each period stands alone there is little to simulate, so most steps go to the fit.
        reading = 0.25 if self._for_account else 0.4 if self.looks_ahead else 0.7
        is_pretrained = network.fitted is not None
        self._clear_what_is_not_learned()
        network.aversion.limit[:] = self.simulator.terms.drawdown_limit or 1.0
        with threadpool_limits(1):  # so that a seed gives the same fit on any number of cores
            self._fit(reading * budget)

        allowed, delay = 0.75 * (1 - reading) * budget / settings.steps, network.layout.delay
        periods = settings.rollout if self.looks_ahead else 1
        periods = account_periods(markets) - delay if self._for_account else periods
        periods = max(min(periods, int(self.replay.spans.lengths.max())), 1)
        if allowed < (least := (periods if self.objective or self._for_account else 1) + delay):
            raise InputError(
                f"a budget of {settings.budget:,} is too small for {settings.steps} updates of "
                f"{least} periods: raise it, or lower steps"
            )
        self.periods = int(min(periods, allowed - delay))
        most = _ASSET_PERIODS * (4 if self._for_account else 1) // self.simulator.n_assets
        steps = min(most, _PERIODS * (4 if self._for_account else 1), allowed)
        self.count = max(int(steps / (self.periods + delay)), 1)
        with torch.no_grad():
            self._learns = self._for_account or bool(self.objective) or not self._only_rebalances()
            if self._learns:
                self._search(0.25 * (1 - reading) * budget, is_pretrained)

    @torch.no_grad()
    def _clear_what_is_not_learned(self) -> None:
        """A pretrained network may have learned these for another objective."""
        network, aversion = self.network, self.network.aversion
        learned = {id(each) for each in self.optimizers[0].param_groups[0]["params"]}
        for each in network.tilt, aversion.level, aversion.linear, aversion.outer:
            each.mul_(id(each) in learned)

    def _fit(self, most_steps: float) -> None:
        network, settings, columns = self.network, self.settings, self.network.columns
        folds = max(settings.members, 2)
        samples = Samples.of(network, self.markets, folds, most_steps, self.seed)
        self.simulator = samples.markets.episodes.simulator
        terms = self.simulator.terms
        levels = terms.has_cash and terms.exposures[0] < terms.exposures[1]
        variance = risk_fitting.fit_variances(samples, columns)
        risk = risk_fitting.covariances(samples, columns, variance)
        earlier = network.fitted.forecasts if network.fitted else ()
        fit = fitting.fit(samples, risk, columns, levels, earlier, settings, self.seed)
        lasting = fitting.fit_discounted_sums(fit, samples)
        unlimited = np.array([1e9])
        fitted = Fitted(
            fit.forecasts, samples.prior, lasting, variance, np.array([levels]), unlimited
        )
        network.fitted, self.cross_validation = fitted, fit.cross_validation
        sums = discounted_sums(fit.inputs, fit.out_of_fold, lasting)
        outlook = Outlook.of(sums, risk, samples.tradable, terms.has_cash)
        tilting = fit.inputs.relative if self.objective else None
        self.replay = Replay(network, samples, outlook, tilting, self.markets, self.seed)
        flat = self.replay.outlook.sums.flatten(0, 1)
        self._gram = flat.T @ flat
        most = risk_fitting.most_volatility(self.replay.standardised_returns())
        network.fitted = fitted._replace(most_volatility=np.array([most]))

    def learn(self, on_progress: Callable[[int], None], logger: "Logger", done: int = 0) -> None:
        """Train, and report the updates made after each."""
        for step in range(done + 1, self.settings.steps + 1):
            logger.record_mean("train/loss", self.step(step))
            on_progress(step)

    def step(self, step: int) -> float:
        network, settings = self.network, self.settings
        if not self._learns:
            return 0.0
        progress = (step - 1) / settings.steps
        # Fewer updates must go as far.
        rate = settings.learning_rate * min(_ACCOUNT_UPDATES / settings.steps, 3)
        if self._for_account:
            self.replay.begin(self.count, self.periods)
            loss = -self._account_value(partial(self._exploring, 1 - progress), progress)
        else:
            if self.replay.left < self.periods:
                rollouts = _ROLLOUTS_AN_EPISODE if self.periods > 1 else 1
                self.replay.begin(self.count, rollouts * self.periods)
            loss = -self._gain(self.periods, network.choices).mean() / self._unit
            loss = loss + settings.shrinkage * network.tilt.abs().sum()
        self.optimizers[0].param_groups[0]["lr"] = rate * (1 - progress)
        before = network.horizon.detach().clone()
        found = descend(self.optimizers[0], loss, settings)
        with torch.no_grad():
            network.horizon[:] = before.lerp(network.horizon, self._step_shares(before))
        return found

    def _exploring(self, share: float, account: Tensor) -> Choices:
        """Add noise to the aversion, since weights that lie on a limit have no gradient."""
        choices = self.network.choices(account)
        noise = torch.randn(account.shape[:-1], device=account.device).unsqueeze(-1)
        return choices._replace(aversion=choices.aversion + share * _EXPLORATION * noise)

    def edges(self) -> Floats:
        return self.replay.edges()

    def _only_rebalances(self) -> bool:
        """Say whether the forecasts are too small to pay a fee, and if so set the no-trade band.

        It gets the best width for a small fee, which rollouts are too short to find.
        """
        sums, own, _, tradable = self.replay.outlook
        spread = float(self.simulator.trading.terms.spread.max())
        if 3 * float(sums[tradable].square().mean(0).max().sqrt()) >= spread:
            return False
        band = (1.5 * spread / float(tradable.sum(1).float().mean()) ** 2) ** (1 / 3)
        self.network.caution[:] = (spread / band / own[tradable].mean()).log()
        return True

    def _step_shares(self, horizon_weights: Tensor) -> Tensor:
        """Return the share of its gradient step that each horizon weight takes.

        It is 0 if trading is free, since there is then no need to look ahead. The discounted sum of
        a persistent forecast is many times the forecast. A full step on its weight could double the
        bets and put them on a limit, where the gradient is zero and cannot bring them back.
        """
        of_mix, of_each = horizon_weights @ self._gram @ horizon_weights, self._gram.diagonal()
        return self.looks_ahead * (of_mix / of_each.clamp(min=1e-30)).clamp(0, 1).sqrt()

    def _search(self, most_steps: float, is_pretrained: bool) -> None:
        """Search grids of the choices, all simulated side by side.

        Gradient descent alone is not enough, since there is no gradient if the no-trade band is too
        wide for any trade, or if the weights lie on a limit.
        """
        network, replay = self.network, self.replay
        steps = min(self.count * self.periods * self.settings.steps / 4, most_steps)
        if self.looks_ahead or not self._for_account:
            self._search_growth(steps / (1 + self._for_account))
        if not self._for_account or (is_pretrained and network.aversion.shown):
            return
        levels = torch.tensor(_AVERSIONS).to(network.caution)
        if count := int(steps / 2 / len(levels) / (self.periods + network.layout.delay)):
            replay.begin(count, self.periods, len(levels))
            seen = list[Tensor]()

            def constant(account: Tensor) -> Choices:
                seen.append(account)
                return Choices(network.horizon, network.caution, levels[:, None, None])

            # It begins a little too cautious, since the best constant may lie on a limit.
            best = (self._account_value(constant, 0.0).argmax() - 1).clamp(min=0)
            network.aversion.level[:] = levels[best]
            network.aversion.standardise(stacked(seen, 0)[:, best])

    def _search_growth(self, steps: float) -> None:
        network, delay = self.network, self.network.layout.delay
        horizons = torch.eye(len(network.horizon))[: None if self.looks_ahead else 1]
        cautions = torch.tensor(_CAUTIONS[: None if self.looks_ahead else 3])
        horizon = horizons.repeat(len(cautions), 1).to(network.caution)
        caution = cautions.repeat_interleave(len(horizons)).to(network.caution)
        # Its episodes are longer if fees matter.
        periods = self.periods * (4 if self.looks_ahead and self.objective is None else 1)
        periods, allowed = min(periods, int(self.replay.spans.lengths.max())), steps / len(caution)
        if allowed - delay < (periods if self.objective else 1):
            return
        periods = int(min(periods, allowed - delay))
        self.replay.begin(int(allowed / (periods + delay)), periods, len(caution))
        grid = Choices(horizon[:, None], caution[:, None, None], torch.zeros_like(network.caution))
        best = self._gain(periods, lambda _: grid).flatten(1).mean(1).argmax()
        network.horizon[:], network.caution[:], self.replay.left = horizon[best], caution[best], 0

    def _gain(self, periods: int, choose: Callable[[Tensor], Choices]) -> Tensor:
        """Continue the episodes, and return each one's mean gain per period."""
        played, terminal_value = self.replay.roll(periods, choose)
        if self.objective is not None:
            return self.objective(played.growth[..., -periods:] - 1)
        return (
            self.replay.expected_growths(played)[..., -periods:].sum(-1) + terminal_value
        ) / periods

    def _account_value(self, choose: Callable[[Tensor], Choices], progress: float) -> Tensor:
        played, replay = self.replay.roll(self.periods, choose)[0], self.replay
        growths = replay.expected_growths(played)
        return account_objective.value_of(
            played, growths, replay.markets, self.markets.reward, progress
        )
