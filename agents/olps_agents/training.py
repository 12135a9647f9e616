"""Train any of the learned agents."""

import importlib.util
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger, configure

from olps_agents import sb3_training
from olps_agents.agent import LearnedAgent, build_network
from olps_agents.description import Description, TrainingData
from olps_agents.gradient import GradientTrainer, Rows
from olps_agents.networks import Network, RolloutNetwork
from olps_agents.runtime import checked_device, one_thread
from olps_agents.settings import algorithm
from olps_agents.validation import Selection
from olps_gym import InputError, Market, checks, load_market
from olps_gym.envs.options import Options, RewardOptions, only
from olps_gym.envs.simulator import Simulator
from olps_gym.markets.loading import Source

CHECKPOINTS = 10
LEAST_ROWS = 20


def train(
    name: str,
    market: Source,
    *,
    seed: int = 0,
    device: str = "cpu",
    log_dir: str | Path | None = None,
    progress: Callable[[float], None] | None = None,
    **keywords: Any,
) -> LearnedAgent:
    """Train on every row of `market` but the last quarter, which picks the checkpoint to keep.

    Ctrl-C ends training early, with a warning, and returns the best checkpoint so far.

    Args:
        name: "ppo", "ppo-dirichlet", "sac", "td3", "direct" or "eiie".
        market: The training rows only: slice the test rows off first.
        seed: The same seed gives the same weights on the same machine.
        device: Where to train, such as "cuda". The agent then trades on the CPU.
        log_dir: A folder for TensorBoard logs.
        progress: Called with the share of the training that is done.
        **keywords: `floor`, `cost` and the environment's other options, and the fields of
            `olps_agents.settings.Settings`, such as `steps`.
    """
    market = load_market(market)
    options = only(Options, keywords)
    simulator = Simulator(market, options)
    description = _describe(name, simulator, seed, keywords)
    settings, place = description.settings, checked_device(device)
    fitted = len(market) - round(settings.validation * len(market))
    if fitted < LEAST_ROWS + description.delay or 0 < len(market) - fitted < 2:
        raise InputError(
            f"too few rows to train: {market} leaves {fitted} to learn from and "
            f"{len(market) - fitted} to validate; at least {LEAST_ROWS} and 2 are needed"
        )

    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build_network(description)
        _check_applicable(description, network, options)
        LearnedAgent(description, network)  # refuses settings that could not trade
        watcher = _Watcher(
            Selection(description, network, market, fitted, options), log_dir, progress
        )
        try:
            _fit(description, network, market[:fitted], options, place, watcher)
        except KeyboardInterrupt:
            agent = watcher.selection.best(interrupted=True)
            warnings.warn(f"{name} {agent.description.outcome}", stacklevel=2)
            return agent
        finally:
            watcher.logger.close()
    return watcher.selection.best(interrupted=False)


def _describe(name: str, simulator: Simulator, seed: int, keywords: dict[str, Any]) -> Description:
    chosen, terms = algorithm(name), simulator.terms
    for keyword in keywords:
        checks.known("option", keyword, (*chosen.applicable, *Options.__annotations__))
    changes = {key: value for key, value in keywords.items() if key in chosen.applicable}
    return Description(
        algorithm=name,
        seed=checks.whole("seed", seed, 0, 2**31),
        settings=chosen.settings(**changes),
        observation=keywords.get("observation", "returns"),
        feature_names=simulator.tables.names,
        **terms.keywords,
        data=TrainingData.of(simulator.market),
    )


def _check_applicable(description: Description, network: Network, options: dict[str, Any]) -> None:
    if isinstance(network, RolloutNetwork) and (rewards := only(RewardOptions, options)):
        raise InputError(
            f"{description.algorithm} always maximises net log wealth: drop {', '.join(rewards)}"
        )


class _Watcher:
    """Validates at even intervals, and passes the news on."""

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

    def __call__(self, step: int, network: Network) -> None:
        steps = self.selection.description.settings.steps
        if CHECKPOINTS * step // steps > self.passed:
            self.passed = CHECKPOINTS * step // steps
            if checkpoint := self.selection.consider(step, network):
                self.logger.record("validation/edge", checkpoint.edge)
                self.logger.dump(step)
        if self.progress is not None:
            self.progress(step / steps)


def _fit(
    description: Description,
    network: Network,
    market: Market,
    options: Mapping[str, Any],
    device: torch.device,
    watcher: _Watcher,
) -> None:
    settings = description.settings
    if not isinstance(network, RolloutNetwork):
        model = sb3_training.build_model(description, market, options, device)
        sb3_training.learn(model, settings.steps, watcher, watcher.logger)
        return
    simulator = Simulator(market, options)
    tables = simulator.tables
    rows = Rows(
        simulator.relatives, simulator.status, tables.returns, tables.extras, simulator.limits
    )
    trainer = GradientTrainer(network.to(device), rows, settings, settings.learning_rate)
    random = torch.Generator().manual_seed(description.seed)
    for step in range(1, settings.steps + 1):
        watcher.logger.record_mean("train/loss", trainer.step(random))
        watcher(step, network)
    watcher.logger.dump(settings.steps)
