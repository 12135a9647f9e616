"""Our defaults for SB3's algorithms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from olps_agents import sb3_policies
from olps_agents.building import MLP_WIDTHS
from olps_agents.description import Description
from olps_agents.networks.actors import MlpActor
from olps_agents.networks.base import Network
from olps_agents.networks.own import OwnActor
from olps_agents.trainers import sb3_algorithms
from olps_agents.trainers.baskets import baskets
from olps_agents.trainers.objectives import Objective
from olps_agents.trainers.sb3_envs import training_env
from olps_gym import AgentError, InputError, Market
from olps_gym.envs.simulator import Simulator

_WARM_UP = 1024  # random steps before SAC, TD3 and DDPG first learn
_LOG_SPREAD = -1.0  # of a Gaussian policy at first
_ON_POLICY_ENVIRONMENTS, _OFF_POLICY_ENVIRONMENTS, _LEAST_ENVIRONMENTS = 512, 64, 4
_MOST_REPLAYED_FLOATS = 10**8

_PPO = {"n_steps": 8, "n_epochs": 1, "minibatches": 4, "gae_lambda": 0.8}
_A2C = {"n_steps": 2, "gae_lambda": 0.8, "normalize_advantage": True}
_SAC = {"gradient_steps": 1, "tau": 0.02, "ent_coef": 0.002}
_TD3 = {"gradient_steps": 1, "tau": 0.02, "noise": 0.4}
# The algorithm, its shared policy, and its keywords.
_RECIPES: dict[str, tuple[Any, Any, dict[str, Any]]] = {
    "ppo": (sb3_algorithms.IsolatedPPO, sb3_policies.SharedPolicy, _PPO),
    "ppo-dirichlet": (sb3_algorithms.IsolatedPPO, sb3_policies.DirichletPolicy, _PPO),
    "a2c": (sb3_algorithms.IsolatedA2C, sb3_policies.SharedPolicy, _A2C),
    "sac": (sb3_algorithms.IsolatedSAC, sb3_policies.SharedSACPolicy, _SAC),
    "td3": (sb3_algorithms.IsolatedTD3, sb3_policies.SharedTD3Policy, _TD3),
    "ddpg": (sb3_algorithms.IsolatedDDPG, sb3_policies.SharedTD3Policy, _TD3),
}


class SB3Trainer:
    """An untrained model on the batched environment.

    Attributes:
        network: The part of its policy that decides, and that the agent keeps.
    """

    def __init__(
        self,
        description: Description,
        network: Network,
        simulators: Sequence[Simulator],
        objective: Objective | None,
        device: torch.device,
    ) -> None:
        algorithm, shared_policy, recipe = _RECIPES[description.algorithm]
        settings, seed = description.settings, description.seed
        policy, policy_kwargs = _policy(shared_policy, description, network)
        keywords: dict[str, Any] = recipe | {"policy_kwargs": policy_kwargs}
        markets = _markets(simulators, network, seed)
        self.steps, rate, gamma = settings.steps, settings.learning_rate, settings.gamma

        if issubclass(algorithm, OnPolicyAlgorithm):
            # A short training still takes ten rollouts.
            batch = min(_ON_POLICY_ENVIRONMENTS * recipe["n_steps"], self.steps // 10)
            if isinstance(network, OwnActor) and network.remembers:
                network.periods = keywords["n_steps"] = keywords["run"] = settings.rollout
            count = max(batch // keywords["n_steps"], _LEAST_ENVIRONMENTS)
            env = training_env(markets, count, objective, settings.rollout)
            keywords["learning_rate"] = LinearSchedule(rate, rate / 10, 1)
        else:
            env = training_env(markets, _OFF_POLICY_ENVIRONMENTS, objective, settings.rollout)
            most = _MOST_REPLAYED_FLOATS // flatdim(env.observation_space)
            keywords["buffer_size"] = max(min(self.steps, most), _WARM_UP)
            keywords["learning_starts"] = min(_WARM_UP, self.steps // 2)
            keywords["learning_rate"] = rate

        self.model = algorithm(policy, env, gamma=gamma, seed=seed, device=device, **keywords)
        if isinstance(network, MlpActor):
            network.layers = nn.Sequential(*_acting_layers(self.model.policy))
        self.network = network if isinstance(network, MlpActor) else self.model.policy.network

    def learn(self, on_progress: Callable[[int], None], logger: Logger) -> None:
        """Train, and report the steps taken after each update."""
        model = self.model
        model.set_logger(logger)
        try:
            model.learn(self.steps, _Callback(on_progress))
        except (ValueError, InputError) as error:
            # Divergence shows first as torch's complaint about a distribution, or as a NaN action.
            nan_action = "nan" in str(error) and "reward" not in str(error)
            if not nan_action and all(each.isfinite().all() for each in model.policy.parameters()):
                raise
            raise AgentError(
                f"the loss became nan at step {model.num_timesteps}: lower learning_rate from "
                f"{model.lr_schedule(1.0):g}, or rescale your reward"
            ) from error
        on_progress(model.num_timesteps)


def _policy(shared: Any, description: Description, network: Network) -> tuple[Any, dict[str, Any]]:
    """Return the policy that trains this kind of network, and its keywords."""
    if isinstance(network, MlpActor):
        return "MlpPolicy", {"net_arch": list(MLP_WIDTHS[description.algorithm])}
    keywords = {"feature_names": description.feature_names, "hidden": description.settings.hidden}
    if shared is sb3_policies.SharedPolicy:
        keywords["log_std_init"] = _LOG_SPREAD
    if isinstance(network, OwnActor):
        return sb3_policies.OwnPolicy, keywords | {"actor": network}
    return shared, keywords


def _markets(
    simulators: Sequence[Simulator], network: Network, seed: int
) -> list[tuple[Market, dict[str, Any]]]:
    """Return the markets with their options: in baskets, unless something needs all the assets."""
    if isinstance(network, MlpActor | OwnActor) or simulators[0].reward_function is not None:
        return [(each.market, each.options) for each in simulators]
    return [basket for each in simulators for basket in baskets(each, seed)]


def _acting_layers(policy: Any) -> list[nn.Module]:
    if hasattr(policy, "mlp_extractor"):  # PPO and A2C
        return [*policy.mlp_extractor.policy_net, policy.action_net]
    if hasattr(policy.actor, "latent_pi"):  # SAC
        return [*policy.actor.latent_pi, policy.actor.mu]
    return list(policy.actor.mu[:-1])  # all but the tanh


class _Callback(BaseCallback):
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        super().__init__()
        self._on_progress = on_progress

    def _on_rollout_start(self) -> None:
        self._on_progress(self.model.num_timesteps)

    def _on_step(self) -> bool:
        """Add the value of what truncated episodes miss, as SB3 would do next, but in one batch."""
        model, infos = self.model, self.locals["infos"]
        if isinstance(model, OnPolicyAlgorithm):
            ended = np.flatnonzero(self.locals["dones"])
            if cut := [i for i in ended if infos[i].pop("TimeLimit.truncated")]:
                last = np.stack([infos[i]["terminal_observation"] for i in cut])
                with torch.no_grad():
                    values = model.policy.predict_values(torch.as_tensor(last, device=model.device))
                self.locals["rewards"][cut] += model.gamma * values.cpu().numpy()[:, 0]
        return True
