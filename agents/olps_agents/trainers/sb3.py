"""Our defaults for SB3's algorithms."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.base_class import BaseAlgorithm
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
from olps_gym import AgentError, InputError
from olps_gym.envs.simulator import Simulator

_WARM_UP = 1024  # random steps before SAC, TD3 and DDPG first learn
_LOG_SPREAD = -1.0  # of a Gaussian policy at first
_LEAST_ENVIRONMENTS = 4
_MOST_REPLAYED_FLOATS = 10**8

_PPO = {"n_steps": 8, "n_epochs": 1, "minibatches": 4, "gae_lambda": 0.8}
_A2C = {"n_steps": 2, "gae_lambda": 0.8, "normalize_advantage": True}
_REPLAY = {"gradient_steps": 1, "tau": 0.02}
# The algorithm, its shared policy, the number of environments, and its keywords.
_RECIPES: dict[str, tuple[Any, Any, int, dict[str, Any]]] = {
    "ppo": (sb3_algorithms.IsolatedPPO, sb3_policies.SharedPolicy, 512, _PPO),
    "ppo-dirichlet": (sb3_algorithms.IsolatedPPO, sb3_policies.DirichletPolicy, 512, _PPO),
    "a2c": (sb3_algorithms.IsolatedA2C, sb3_policies.SharedPolicy, 512, _A2C),
    "sac": (sb3_algorithms.IsolatedSAC, sb3_policies.SharedSACPolicy, 64, _REPLAY),
    "td3": (sb3_algorithms.IsolatedTD3, sb3_policies.SharedTD3Policy, 64, _REPLAY),
    "ddpg": (sb3_algorithms.IsolatedDDPG, sb3_policies.SharedTD3Policy, 64, _REPLAY),
}


def build(
    description: Description,
    network: Network,
    simulators: Sequence[Simulator],
    objective: Objective | None,
    device: torch.device,
) -> tuple[BaseAlgorithm, Network]:
    """Return an untrained model on the batched environment, and the network that it trains."""
    settings, name = description.settings, description.algorithm
    algorithm, policy, count, keywords = _RECIPES[name]
    keywords, policy_kwargs = dict(keywords), dict[str, Any]()
    markets = [(each.market, each.options) for each in simulators]
    if isinstance(network, MlpActor):
        policy, policy_kwargs = "MlpPolicy", {"net_arch": list(MLP_WIDTHS[name])}
    else:
        policy_kwargs = {"feature_names": description.feature_names, "hidden": settings.hidden}
        if policy is sb3_policies.SharedPolicy:
            policy_kwargs["log_std_init"] = _LOG_SPREAD
        if isinstance(network, OwnActor):
            policy, policy_kwargs["actor"] = sb3_policies.OwnPolicy, network
            if network.remembers:
                count = max(count * keywords["n_steps"] // settings.rollout, _LEAST_ENVIRONMENTS)
                network.periods = keywords["n_steps"] = keywords["run"] = settings.rollout
        elif simulators[0].reward_function is None:  # a user's function expects all the assets
            markets = [basket for each in simulators for basket in baskets(each, description.seed)]
    if algorithm is sb3_algorithms.IsolatedPPO:
        policy_kwargs["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}  # the eps is SB3's own
    if "n_steps" in keywords:  # a short training still takes ten rollouts
        count = min(count, max(settings.steps // (10 * keywords["n_steps"]), _LEAST_ENVIRONMENTS))
    env = training_env(markets, count, objective, settings.rollout)

    if "n_steps" not in keywords:
        most = _MOST_REPLAYED_FLOATS // int(np.prod(env.observation_space.shape or 1))
        keywords["buffer_size"] = max(min(settings.steps, most), _WARM_UP)
        keywords["learning_starts"] = min(_WARM_UP, settings.steps // 2)
        keywords |= {"ent_coef": 0.002} if name == "sac" else {"noise": 0.4}
    rate = settings.learning_rate
    model = algorithm(
        policy,
        env,
        learning_rate=LinearSchedule(rate, rate / 10, 1) if "n_steps" in keywords else rate,
        gamma=settings.gamma,
        seed=description.seed,
        device=device,
        policy_kwargs=policy_kwargs,
        **keywords,
    )
    if not isinstance(network, MlpActor):
        return model, model.policy.network
    network.layers = nn.Sequential(*_acting_layers(model.policy))
    return model, network


def _acting_layers(policy: Any) -> list[nn.Module]:
    if hasattr(policy, "mlp_extractor"):
        return [*policy.mlp_extractor.policy_net, policy.action_net]
    if hasattr(policy.actor, "latent_pi"):
        return [*policy.actor.latent_pi, policy.actor.mu]
    return list(policy.actor.mu[:-1])  # all but the tanh


def learn(
    model: BaseAlgorithm, steps: int, on_progress: Callable[[int], None], logger: Logger
) -> None:
    """Train, and report the steps taken after each update."""

    def report() -> None:
        on_progress(min(model.num_timesteps, steps))

    model.set_logger(logger)
    try:
        model.learn(steps, _Callback(report))
    except (ValueError, InputError) as error:
        # Diverged weights show first as torch's complaint about a distribution, or as a NaN action.
        if all(torch.isfinite(value).all() for value in model.policy.parameters()) and (
            "nan" not in str(error) or "reward" in str(error)
        ):
            raise
        raise AgentError(
            f"the loss became nan at step {model.num_timesteps}: lower learning_rate from "
            f"{model.lr_schedule(1.0):g}, or rescale your reward"
        ) from error
    report()


class _Callback(BaseCallback):
    def __init__(self, report: Callable[[], None]) -> None:
        super().__init__()
        self._report = report

    def _on_rollout_start(self) -> None:
        self._report()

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
