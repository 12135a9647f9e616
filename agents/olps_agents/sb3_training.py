"""Our defaults for PPO, SAC and TD3."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger

from olps_agents.description import Description
from olps_agents.gradient import typical_lead
from olps_agents.networks import Network
from olps_agents.sb3_algorithms import IsolatedPPO, IsolatedSAC, IsolatedTD3
from olps_agents.sb3_policies import (
    DirichletPolicy,
    Shared,
    SharedPolicy,
    SharedSACPolicy,
    SharedTD3Policy,
)
from olps_agents.vec_env import PortfolioVecEnv
from olps_gym import AgentError, InputError, Market

_ENVIRONMENTS = 64
_EPISODE = 128
_WARM_UP = 1024  # random steps before SAC and TD3 first learn
_MOST_REPLAYED_FLOATS = 10**8


def build_model(
    description: Description, market: Market, options: Mapping[str, Any], device: torch.device
) -> BaseAlgorithm:
    """Return an untrained model on the batched environment."""
    settings, name = description.settings, description.algorithm
    # Growth above equal weights leaves out the market's own move, which is most of the noise.
    options = {"reward": "excess-growth", **options}
    own_unit = callable(options["reward"]) or options["reward"] == "differential-sharpe"
    env = PortfolioVecEnv(
        market,
        _ENVIRONMENTS,
        reward_scale=1.0 if own_unit else 1 / typical_lead(market.values),
        episode_length=min(_EPISODE, len(market) // 2),
        **options,
    )
    common: dict[str, Any] = {
        "learning_rate": settings.learning_rate,
        "gamma": settings.gamma,
        "seed": description.seed,
        "device": device,
        "policy_kwargs": {"feature_names": description.feature_names, "hidden": settings.hidden},
    }
    if name in ("ppo", "ppo-dirichlet"):
        policy = SharedPolicy if name == "ppo" else DirichletPolicy
        return IsolatedPPO(
            policy, env, n_steps=32, batch_size=512, n_epochs=3, gae_lambda=0.8, **common
        )
    capacity = min(settings.steps, _MOST_REPLAYED_FLOATS // env.envs.simulator.tables.size)
    common |= {"buffer_size": max(capacity, _WARM_UP), "gradient_steps": 1}
    common["learning_starts"] = min(_WARM_UP, settings.steps // 2)
    if name == "sac":
        return IsolatedSAC(SharedSACPolicy, env, ent_coef=0.002, tau=0.02, **common)
    return IsolatedTD3(SharedTD3Policy, env, noise=0.4, tau=0.02, **common)


def network_of(model: BaseAlgorithm) -> Network:
    assert isinstance(model.policy, Shared)
    return model.policy.network


def learn(
    model: BaseAlgorithm, steps: int, on_progress: Callable[[int], None], logger: Logger
) -> None:
    """Train, and report the steps taken after each update."""

    def report() -> None:
        on_progress(min(model.num_timesteps, steps))

    model.set_logger(logger)
    try:
        model.learn(steps, _AfterUpdates(report))
    except (ValueError, InputError) as error:
        # Diverged weights show first as torch's complaint about a distribution, or as a NaN action.
        if all(torch.isfinite(value).all() for value in model.policy.parameters()) and (
            "nan" not in str(error) or "reward" in str(error)
        ):
            raise
        raise AgentError(
            f"the loss became nan at step {model.num_timesteps}: lower learning_rate from "
            f"{model.learning_rate}, or rescale your reward"
        ) from error
    report()


class _AfterUpdates(BaseCallback):
    def __init__(self, report: Callable[[], None]) -> None:
        super().__init__()
        self._report = report

    def _on_rollout_start(self) -> None:
        self._report()

    def _on_step(self) -> bool:
        return True
