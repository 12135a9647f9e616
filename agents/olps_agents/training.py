"""Train any of the learned agents."""

import importlib.util
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger, configure

from olps_agents import online
from olps_agents.agent import LearnedAgent
from olps_agents.building import build_network
from olps_agents.description import Description, OwnModule
from olps_agents.networks.own import Factory, OwnNetwork, name_of
from olps_agents.randomness import seeded
from olps_agents.runtime import checked_device, one_thread
from olps_agents.settings import LOG_GROWTH, Settings, algorithm
from olps_agents.trainers.gradient import GradientTrainer
from olps_agents.trainers.objectives import Objective, usual_returns
from olps_agents.trainers.sb3 import SB3Trainer
from olps_agents.training_markets import TrainingMarkets, listed
from olps_agents.validation import Selection
from olps_gym import InputError, Market, checks
from olps_gym.comparison.interrupts import is_comparing
from olps_gym.envs.episodes import Schedule
from olps_gym.envs.observations import shown_terms
from olps_gym.envs.options import OPTION_NAMES, only
from olps_gym.envs.sources import Sources, markets_of
from olps_gym.errors import passing_on_interrupts

CHECKPOINTS = 10


def train(
    name: str,
    market: Sources,
    *,
    seed: int = 0,
    start: object = 0,
    episode_length: int | None = None,
    device: str = "cpu",
    log_dir: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
    budget: int | None = None,
    on_checkpoint: Callable[[LearnedAgent], None] | None = None,
    **keywords: Any,
) -> LearnedAgent:
    """Train on every row of `market` but the last quarter, which picks the checkpoint to keep.

    Ctrl-C ends training early, with a warning, and returns the best checkpoint so far. In a
    comparison or a study, it stops that instead.

    Args:
        name: One of `ALGORITHMS`, such as "direct" or "ppo".
        market: The training rows only: slice the test rows off first. Or many, as an environment
            takes them. A generator's markets are endless, so none of their rows is held out.
        seed: The same seed gives the same weights on the same machine. Training borrows the global
            generators and gives them back, so other threads must not draw from them meanwhile.
        start, episode_length: As in the environment. On a fixed history, an episode is at most
            half of the rows that are learned from.
        device: Where to train, such as "cuda". The agent then trades on the CPU.
        log_dir: A folder for TensorBoard logs.
        progress: Called with the share of the training that is done.
        **keywords: `floor`, `cost` and the environment's other options, and the fields of
            `olps_agents.settings.Settings`, such as `steps`. "direct" and "ppo" also take a
            `network`, which builds a torch module from the number of features, and an
            `objective`: "log-growth", "sharpe", or a function of a rollout's net returns.
    """
    chosen = algorithm(name)
    for keyword in keywords:
        checks.known("option", keyword, (*chosen.applicable, *OPTION_NAMES))
    settings, place = chosen.settings(keywords), checked_device(device)
    loaded, options = markets_of(market), only(OPTION_NAMES, keywords)
    if chosen.reads_bars and _have_bars(listed(loaded)):
        options.setdefault("observation", "bars")
    markets = TrainingMarkets(
        loaded, options, settings.validation, Schedule.of(start, episode_length)
    )
    if markets.endless and (keywords.get("validation") or settings.hurdle is not None):
        raise InputError("a generator has no rows to hold out: drop validation and hurdle")
    description = _describe(name, seed, settings, markets, keywords | options)
    online.check(description)

    with one_thread(), seeded(description.seed, place) as loan:
        objective = _objective(description, markets, keywords, place)
        trainer = _trainer(description, markets, keywords.get("network"), objective, place)
        selection = Selection(description, trainer.network, markets, objective)
        watcher = _Watcher(selection, log_dir, progress and loan.paused()(progress))
        interrupted = False
        try:
            with passing_on_interrupts():
                trainer.learn(watcher, watcher.logger)
        except KeyboardInterrupt:
            if is_comparing():
                raise
            interrupted = True
        finally:
            watcher.logger.close()
    description, network = selection.best(interrupted)
    if markets.endless:
        description = description.model_copy(
            update={"data": markets.span(trainer.simulator.markets)}
        )
    agent = LearnedAgent(description, network, options)
    if interrupted:
        warnings.warn(f"{name} {agent.training_note}", stacklevel=2)
    return agent


def _have_bars(markets: Sequence[Market]) -> bool:
    """Whether all can show the same bars."""
    prices = all({"open", "high", "low"} <= set(market.field_names) for market in markets)
    return prices and len({"volume" in market.field_names for market in markets}) == 1


def _describe(
    name: str, seed: int, settings: Settings, markets: TrainingMarkets, given: Mapping[str, Any]
) -> Description:
    first, network = markets.whole[0], given.get("network")
    objective = given.get("objective", LOG_GROWTH)
    if settings.policy == "mlp" and len({each.terms.assets for each in markets.whole}) > 1:
        raise InputError("policy='mlp' is tied to its assets: give markets with the same ones")
    floors_differ = len({each.terms.floor for each in markets.whole}) > 1  # each has its default
    return Description(
        algorithm=name,
        seed=checks.whole("seed", seed, 0, 2**31),
        settings=settings,
        network=None if network is None else OwnModule(name=name_of(network)),
        objective=objective if isinstance(objective, str) else f"{name_of(objective)}(returns)",
        observation=given.get("observation", "returns"),
        feature_names=first.tables.names,
        show_terms=shown_terms(first.options.get("show_terms", ())),
        layout=first.tables.layout,
        terms=first.terms.keywords | ({"floor": None} if floors_differ else {}),
        data=markets.span(),
    )


class _Watcher:
    """Validates at even intervals, and reports to the log and to `progress`."""

    def __init__(
        self,
        selection: Selection,
        log_dir: str | Path | None,
        progress: Callable[[float], None] | None,
    ) -> None:
        if log_dir is not None and importlib.util.find_spec("tensorboard") is None:
            raise InputError("logs need TensorBoard: install olps-gym with its tensorboard extra")
        self.selection, self.progress, self.passed = selection, progress, 0
        self.logger = (
            Logger(None, []) if log_dir is None else configure(str(log_dir), ["tensorboard"])
        )

    def __call__(self, step: int) -> None:
        steps = self.selection.description.settings.steps
        step = min(step, steps)  # SB3 finishes its last rollout
        if CHECKPOINTS * step // steps > self.passed:
            self.passed = CHECKPOINTS * step // steps
            if checkpoint := self.selection.consider(step):
                self.logger.record("validation/edge", checkpoint.edge)
                if checkpoint.objective_lead is not None:
                    self.logger.record("validation/objective_lead", checkpoint.objective_lead)
                self.logger.dump(step)
        if self.progress is not None:
            self.progress(step / steps)


def _objective(
    description: Description,
    markets: TrainingMarkets,
    given: Mapping[str, Any],
    device: torch.device,
) -> Objective | None:
    if description.objective == LOG_GROWTH:
        return None
    usual = usual_returns(markets, 16, description.settings.rollout)
    return Objective(given["objective"], usual.to(device))


def _trainer(
    description: Description,
    markets: TrainingMarkets,
    factory: Factory | None,
    objective: Objective | None,
    device: torch.device,
) -> GradientTrainer | SB3Trainer:
    own = None if factory is None else build_network(description, factory)
    if isinstance(own, OwnNetwork):
        for assets in {each.n_assets for each in markets.whole}:
            own.check(assets)
    if (recipe := algorithm(description.algorithm).sb3) is not None:
        return SB3Trainer(recipe, description, own, markets, objective, device)
    network = (build_network(description) if own is None else own).to(device)
    return GradientTrainer(network, markets, description.settings, description.seed, objective)
