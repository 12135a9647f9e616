"""Choose among checkpoints on the last of the training rows."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from olps_agents.description import Checkpoint, Description
from olps_agents.direct.inputs import WARM_UP
from olps_agents.direct.network import Direct
from olps_agents.networks.base import Network
from olps_agents.trainers.objectives import TrainingObjective
from olps_agents.training_markets import TrainingMarkets, without_reward
from olps_gym import AgentError, InputError
from olps_gym.accounting.accounts import AccountBatch
from olps_gym.arrays import Flags, Floats, Singles
from olps_gym.envs.episodes import Schedule
from olps_gym.envs.many_markets import episodes_of
from olps_gym.envs.playing import play
from olps_gym.envs.pool import Pool
from olps_gym.envs.rewards import TERMINAL
from olps_gym.envs.simulator import Simulator
from olps_gym.envs.sources import Baskets
from olps_gym.evaluation.metrics import finite_log_growths
from olps_gym.meter import METER

_STRETCH, _BASKETS = 64, 16
_EPISODE_STEPS = 30_000  # in a validation of whole episodes
_SEED = 2**40  # no training can have this seed
_RUN_UP = 16  # unscored periods before a stretch, in which the holdings and any memory settle


class Validation:
    """Short stretches of the validation rows, played side by side.

    Args:
        scored: (periods, stretches): which periods count.

    Attributes:
        rewards: Each stretch's sum of rewards, under the policy that was played last.
    """

    def __init__(self, simulator: Simulator, accounts: AccountBatch, scored: Flags) -> None:
        self.simulator, self._accounts, self._scored = simulator, accounts, scored
        self.equal_weights = self.log_growths(None)
        self.equal_rewards = self.rewards

    @classmethod
    def of_rows(cls, simulator: Simulator, first: int) -> "Validation":
        """Return a validation that scores each row of a market from `first` on exactly once."""
        end, run_up = len(simulator.market), _RUN_UP + simulator.terms.delay
        count = math.ceil((end - first) / _STRETCH)
        length = math.ceil((end - first) / count)
        starts = np.minimum(first + length * np.arange(count), end - length)
        rows = starts + np.arange(-run_up, length)[:, None]
        accounts = simulator.open_accounts(starts - run_up, starts + length)
        return cls(simulator, accounts, (rows >= starts) & (rows < np.append(starts[1:], end)))

    @classmethod
    def of_drawn(cls, markets: TrainingMarkets) -> "Validation":
        """Score random baskets on the last rows of their markets, or a generator's new markets."""
        rows = min(
            len(m) - len(f) for m, f in zip(markets.markets, markets.first_rows, strict=True)
        )
        schedule = Schedule(length=min(rows, 2 * _STRETCH), share=markets.validation)
        if markets.endless:
            schedule = markets.schedule._replace(length=markets.episode_length(4 * _STRETCH))
            schedule = schedule._replace(length=min(schedule.length or 0, 4 * _STRETCH))
        episodes = episodes_of(
            markets.given, without_reward(markets.given_options), schedule, _BASKETS
        )
        accounts = episodes.begin(np.arange(_BASKETS), [np.random.default_rng(_SEED)] * _BASKETS)
        return cls(episodes.simulator, accounts, np.ones((schedule.length or 0, _BASKETS), bool))

    @classmethod
    def of_episodes(cls, markets: TrainingMarkets) -> "Validation":
        """Score whole episodes up to their deadline, on the last rows or on new markets."""
        length, schedule = markets.episode_length(0), markets.schedule
        count = max(_EPISODE_STEPS // length, _BASKETS)
        if not markets.endless:
            schedule = Schedule(length=length, share=markets.validation)
            count = min(count, markets.held_out // length)
        options = markets.given_options
        is_terminal = options.get("reward") in TERMINAL
        episodes = episodes_of(
            markets.given, options if is_terminal else without_reward(options), schedule, count
        )
        if episodes.varied:
            accounts = episodes.begin(np.arange(count), [np.random.default_rng(_SEED)] * count)
        else:  # episodes that do not overlap are independent
            starts = len(episodes.simulator.market) - length * np.arange(count, 0, -1)
            accounts = episodes.simulator.open_accounts(starts, starts + length)
        return cls(episodes.simulator, accounts, np.ones((length, count), bool))

    def _warm_up(self, network: Direct) -> None:
        """Show `direct` the closes before each stretch."""
        earlier, rows = self._accounts.take(slice(None)), self._accounts.ledger["row"]
        for age in range(min(WARM_UP, int(rows.max())), 0, -1):
            earlier.ledger["row"] = (rows - age).clip(min=0)
            network.remember(torch.from_numpy(self.simulator.observe(earlier)))

    def log_growths(self, network: Network | None) -> Floats:
        """Return each row's log growth under a network, or else under equal weights."""
        simulator = self.simulator
        if network is not None:
            network.trade_in(simulator.assets, simulator.terms.has_cash)
        if (
            isinstance(network, Direct)
            and network.layout.window
            and not isinstance(simulator, Pool)
        ):
            self._warm_up(network)
        conditions = simulator.terms.conditions(simulator.market.periods_per_year)

        def policy(observations: Singles) -> Any:
            if network is None:
                return np.zeros((len(observations), simulator.n_assets))
            return network.decide(torch.from_numpy(observations), conditions).numpy()

        try:
            accounts = self._accounts.take(slice(None))
            paths = play(simulator, accounts, policy, kept=["growth"])
        except InputError as error:
            raise AgentError(
                "the loss became nan on the validation rows: lower learning_rate, or rescale "
                "your features"
            ) from error
        if network is not None:
            network.forget()
        self.rewards = paths.rewards.sum(axis=0)
        growths = np.where(paths.traded, finite_log_growths(paths.kept["growth"]), 0.0)
        return np.asarray(growths.T[self._scored.T])


def _validations(markets: TrainingMarkets) -> list[Validation]:
    held_out = [len(m) > len(f) for m, f in zip(markets.markets, markets.first_rows, strict=True)]
    if markets.has_deadline:
        return [Validation.of_episodes(markets)] if all(held_out) else []
    if isinstance(markets.given, Baskets):
        return [Validation.of_drawn(markets)] if all(held_out) else []
    each = zip(markets.whole, markets.first_rows, held_out, strict=True)
    return [Validation.of_rows(whole, len(first)) for whole, first, any_rows in each if any_rows]


class Selection:
    """Keeps the best trained checkpoint so far, even one that loses to equal weights.

    The best is the one with the largest margin over equal weights in the objective. With a
    `hurdle`, that margin must be more than so many standard errors. Until a checkpoint qualifies,
    the best is step 0, which stands for equal weights. Without validation rows the last checkpoint
    is kept, and checkpoints are measured only for the learning curve.

    Args:
        edges: The trainer's own way to measure growth in excess of equal weights for that curve, if
            it has one.
    """

    def __init__(
        self,
        description: Description,
        network: Network,
        markets: TrainingMarkets,
        objective: TrainingObjective | None,
        edges: Callable[[], Floats] | None = None,
    ) -> None:
        self.description, self.network, self.objective = description, network, objective
        self._first_step, self._edges = METER.steps, edges
        self.validations = _validations(markets)
        with METER.paused():
            fresh = Validation.of_episodes if markets.has_deadline else Validation.of_drawn
            self._fresh = [fresh(markets)] if markets.endless and not edges else []
        rollout, rows = (
            description.settings.rollout,
            [len(v.equal_weights) for v in self.validations],
        )
        stretches = sum(max(count // rollout, 1) for count in rows)
        if objective is not None and description.settings.hurdle is not None and stretches == 1:
            raise InputError(
                f"hurdle needs a standard error of {objective.name}, which takes two stretches of "
                f"{rollout} validation rows, but there are {rows[0]} rows: raise validation, "
                "shorten rollout or drop hurdle"
            )
        self.checkpoints: list[Checkpoint] = []
        self._untrained = self._copy()
        # This is one tuple, so that Ctrl-C cannot leave it half updated.
        self._best = (0, -math.inf, self._untrained)

    @property
    def env_steps(self) -> int:
        return int(METER.steps - self._first_step)

    def count_also(self, env_steps: int) -> None:
        """Add the steps of an earlier training."""
        self._first_step -= env_steps

    def resume(self, earlier: Description, kept: Network) -> None:
        """Take over the checkpoints of an interrupted training."""
        self.checkpoints, self._first_step = [*earlier.checkpoints], METER.steps - earlier.env_steps
        margins = {each.step: each.margin for each in earlier.checkpoints}
        self._best = earlier.kept_step, margins.get(earlier.kept_step, -math.inf), kept

    def consider(self, step: int) -> Checkpoint | None:
        """Consider the network as it is now, after `step` steps, as the checkpoint to keep."""
        if not all(torch.isfinite(value).all() for value in self.network.parameters()):
            rate = self.description.settings.learning_rate
            raise AgentError(
                f"the loss became nan by step {step}: lower learning_rate from {rate:g}"
            )
        candidate = self._copy()
        unchanged = all(map(torch.equal, candidate.parameters(), self._untrained.parameters()))
        if unchanged and self._edges is None:
            return None  # SAC and TD3 only collect steps at first
        if not self.validations:
            self._best = (step, 0.0, candidate)
            if not (self._fresh or self._edges):
                return None
            with METER.paused():
                self.checkpoints.append(self._measured(step, candidate))
            return self.checkpoints[-1]
        checkpoint, threshold = self._measured(step, candidate), self.description.settings.hurdle
        self.checkpoints.append(checkpoint)
        qualifies = threshold is None or checkpoint.clears(threshold)
        if qualifies and checkpoint.margin > self._best[1]:
            self._best = (step, checkpoint.margin, candidate)
        return checkpoint

    def best(self, interrupted: bool) -> tuple[Description, Network]:
        step, _, network = self._best
        found = {"checkpoints": tuple(self.checkpoints), "kept_step": step}
        found["env_steps"] = self.env_steps
        return self.description.model_copy(update=found | {"interrupted": interrupted}), network

    def _measured(self, step: int, candidate: Network) -> Checkpoint:
        env_steps, margins = self.env_steps, []
        edges = [self._edges()] if self._edges and not self.validations else []
        for each in self.validations or self._fresh:
            own, equal = each.log_growths(candidate), each.equal_weights
            edges.append((own - equal) * each.simulator.market.periods_per_year)
            if each.simulator.reward.is_terminal:
                margins.append(each.rewards - each.equal_rewards)
            elif self.objective is not None:
                margins.append(
                    self._values(self.objective, own) - self._values(self.objective, equal)
                )
        edge, error = _mean_and_error(edges)
        found: dict[str, float | None] = {"edge": edge, "standard_error": error or 0.0}
        if margins:
            found["objective_lead"], found["objective_error"] = _mean_and_error(margins)
        return Checkpoint.model_validate({"step": step, "env_steps": env_steps} | found)

    def _values(self, objective: TrainingObjective, log_growths: Floats) -> Floats:
        """Return the objective of each of the latest stretches of `rollout` periods."""
        length = self.description.settings.rollout
        if len(log_growths) < length:  # an objective may count on getting that many returns
            log_growths = np.resize(log_growths, length)
        returns = np.expm1(log_growths[len(log_growths) % length :]).reshape(-1, length)
        with torch.no_grad():
            return objective.unscaled(torch.tensor(returns).float()).double().numpy()

    def _copy(self) -> Network:
        return copy.deepcopy(self.network).cpu().eval()


def _mean_and_error(parts: list[Floats]) -> tuple[float, float | None]:
    values = np.concatenate(parts)
    error = float(values.std(ddof=1)) / math.sqrt(len(values)) if len(values) > 1 else None
    return float(values.mean()), error
