"""Train any of the learned agents."""

import importlib.util
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from stable_baselines3.common.logger import Logger, configure

from olps_agents import sb3_training
from olps_agents.agent import LearnedAgent, build_network
from olps_agents.description import Description
from olps_agents.gradient import GradientTrainer, Rows
from olps_agents.networks import Network, RolloutNetwork
from olps_agents.runtime import checked_device, one_thread
from olps_agents.settings import algorithm
from olps_agents.validation import Selection
from olps_gym import InputError, Market, checks, load_market
from olps_gym.envs.options import OPTION_NAMES, REWARD_OPTIONS, only
from olps_gym.envs.simulator import Simulator
from olps_gym.evaluation.training import TrainingSpan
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
        seed: The same seed gives the same weights on the same machine, in any thread. No global
            generator is seeded or drawn from.
        device: Where to train, such as "cuda". The agent then trades on the CPU.
        log_dir: A folder for TensorBoard logs.
        progress: Called with the share of the training that is done.
        **keywords: `floor`, `cost` and the environment's other options, and the fields of
            `olps_agents.settings.Settings`, such as `steps`.
    """
    market = load_market(market)
    options = only(OPTION_NAMES, keywords)
    simulator = Simulator(market, options)
    description = _describe(name, simulator, seed, keywords)
    settings, place = description.settings, checked_device(device)
    fitted = len(market) - round(settings.validation * len(market))
    if fitted < LEAST_ROWS + description.layout.delay or 0 < len(market) - fitted < 2:
        raise InputError(
            f"too few rows to train: {market} leaves {fitted} to learn from and "
            f"{len(market) - fitted} to validate; at least {LEAST_ROWS} and 2 are needed"
        )

    with one_thread():
        network, fit = _prepare(description, market[:fitted], options, place)
        selection = Selection(description, network, market, fitted, options)
        watcher = _Watcher(selection, log_dir, progress)
        try:
            fit(watcher, watcher.logger)
        except KeyboardInterrupt:
            agent = selection.best(interrupted=True)
            warnings.warn(f"{name} {agent.training_note}", stacklevel=2)
            return agent
        finally:
            watcher.logger.close()
    return selection.best(interrupted=False)


def _describe(name: str, simulator: Simulator, seed: int, keywords: dict[str, Any]) -> Description:
    chosen = algorithm(name)
    for keyword in keywords:
        checks.known("option", keyword, (*chosen.applicable, *OPTION_NAMES))
    return Description(
        algorithm=name,
        seed=checks.whole("seed", seed, 0, 2**31),
        settings=chosen.settings(**only(chosen.applicable, keywords)),
        observation=keywords.get("observation", "returns"),
        feature_names=simulator.tables.names,
        layout=simulator.tables.layout,
        terms=simulator.terms.keywords,
        data=TrainingSpan.of(simulator.market),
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

    def __call__(self, step: int) -> None:
        steps = self.selection.description.settings.steps
        if CHECKPOINTS * step // steps > self.passed:
            self.passed = CHECKPOINTS * step // steps
            if checkpoint := self.selection.consider(step):
                self.logger.record("validation/edge", checkpoint.edge)
                self.logger.dump(step)
        if self.progress is not None:
            self.progress(step / steps)


def _prepare(
    description: Description, market: Market, options: Mapping[str, Any], device: torch.device
) -> tuple[Network, Callable[[Callable[[int], None], Logger], None]]:
    """Return the untrained network, and a function that trains it and reports each step."""
    settings, network = description.settings, build_network(description)
    LearnedAgent(description, network)  # refuses settings that could not trade
    if not isinstance(network, RolloutNetwork):
        model = sb3_training.build_model(description, market, options, device)
        return sb3_training.network_of(model), partial(sb3_training.learn, model, settings.steps)
    if rewards := only(REWARD_OPTIONS, options):
        raise InputError(
            f"{description.algorithm} always maximises net log wealth: drop {', '.join(rewards)}"
        )
    simulator = Simulator(market, options)
    tables = simulator.tables
    rows = Rows(
        simulator.relatives,
        simulator.status,
        tables.windows[..., 0],
        tables.extras,
        simulator.limits,
    )
    trainer = GradientTrainer(network.to(device), rows, settings, settings.learning_rate)

    def fit(on_progress: Callable[[int], None], logger: Logger) -> None:
        random = torch.Generator().manual_seed(description.seed)
        for step in range(1, settings.steps + 1):
            logger.record_mean("train/loss", trainer.step(random))
            on_progress(step)
        logger.dump(settings.steps)

    return network, fit
