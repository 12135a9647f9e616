"""Train with one of SB3's algorithms, by its recipe in `ALGORITHMS`."""

import math
from collections.abc import Callable, Generator
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from gymnasium.spaces import flatdim
from stable_baselines3 import PPO
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutBufferSamples
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from olps_agents import sb3_policies
from olps_agents.description import Description
from olps_agents.networks.actors import MlpActor
from olps_agents.networks.base import Network
from olps_agents.networks.own import OwnActor
from olps_agents.settings import Recipe
from olps_agents.trainers.objectives import TrainingObjective
from olps_agents.trainers.sb3_envs import training_env
from olps_agents.training_markets import TrainingMarkets
from olps_gym import AgentError, InputError, checks
from olps_gym.envs.options import only

_WARM_UP = 1024  # random steps before SAC, TD3 and DDPG first learn
_ON_POLICY_ENVIRONMENTS, _OFF_POLICY_ENVIRONMENTS, _LEAST_ENVIRONMENTS = 512, 64, 4
_MOST_REPLAYED_FLOATS = 10**8
_OFF_POLICY_UPDATES = 1000  # the number of updates of an off-policy algorithm, under a budget
_LONGEST_ROLLOUT, _LONGEST_HORIZON = 32, 100  # in periods
# A critic cannot resolve what one action adds to a reward at the deadline, so the advantages are
# those of whole episodes.
_AT_DEADLINE = {"gae_lambda": 1.0, "n_epochs": 4}


class SB3Trainer:
    """An untrained model on the batched environment. It draws from the global generators.

    Attributes:
        network: The part of its policy that decides, and that the agent keeps: `own`, a user's
            network, or else the one that the policy builds.
    """

    def __init__(
        self,
        recipe: Recipe,
        description: Description,
        own: Network | None,
        markets: TrainingMarkets,
        objective: TrainingObjective | None,
        device: torch.device,
        seed: int,
    ) -> None:
        algorithm, settings = resolve_name(recipe.model), description.settings
        on_policy, mlp = issubclass(algorithm, OnPolicyAlgorithm), settings.policy == "mlp"
        policy, policy_kwargs = _policy(recipe, description, own)
        if issubclass(algorithm, PPO):  # keep SB3's eps, but use the faster, fused Adam
            policy_kwargs["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}
        keywords: dict[str, Any] = {**recipe.keywords, "policy_kwargs": policy_kwargs}
        whole = mlp or own is not None  # these policies cannot train on baskets of the assets
        self._has_budget = settings.budget is not None
        self.steps, rate = settings.steps, settings.learning_rate

        assert settings.gamma is not None
        horizon, given = 1 / max(1 - settings.gamma, 1 / _LONGEST_HORIZON), dict(settings.sb3)
        if markets.has_deadline:
            horizon = min(horizon, markets.episode_length(0))
        if markets.reward.is_terminal:
            keywords |= only(keywords, _AT_DEADLINE)
        if on_policy:
            # Rollouts lengthen with the horizon, but even a short training has ten of them.
            usual = _ON_POLICY_ENVIRONMENTS * keywords["n_steps"]
            batch = min(usual * max(round(horizon / _LONGEST_ROLLOUT), 1), self.steps // 10)
            rollout = min(round(horizon / 2) * 2, _LONGEST_ROLLOUT)
            keywords["n_steps"] = max(keywords["n_steps"], rollout)
            if isinstance(own, OwnActor) and own.remembers:
                keywords["n_steps"] = settings.rollout
                keywords["rollout_buffer_class"] = _WholeRollouts
            keywords["n_steps"] = checks.whole(
                "n_steps", given.pop("n_steps", keywords["n_steps"]), 1
            )
            if isinstance(own, OwnActor) and own.remembers:
                own.periods = keywords["n_steps"]
                if given.get("batch_size", 0) % own.periods:
                    raise InputError(
                        f"with a memory, batch_size must be a multiple of {own.periods}"
                    )
            count = max(batch // keywords["n_steps"], _LEAST_ENVIRONMENTS)
            env = training_env(markets, count, objective, settings.rollout, whole, horizon)
            keywords["learning_rate"] = LinearSchedule(rate, rate / 10, 1)
        else:
            # A larger budget goes to more environments, and not to more updates.
            needed = self.steps // _OFF_POLICY_UPDATES if settings.budget else 0
            count = max(_OFF_POLICY_ENVIRONMENTS, needed)
            if "train_freq" in given:
                # SB3 counts steps of the whole batch, and the user those of one environment.
                every = checks.whole("train_freq", given["train_freq"], 1, self.steps)
                count = next(k for k in range(count, 0, -1) if every % k == 0)
                given["train_freq"] = every // count
            env = training_env(markets, count, objective, settings.rollout, whole, horizon)
            most = _MOST_REPLAYED_FLOATS // flatdim(env.observation_space)
            keywords["buffer_size"] = max(min(self.steps, most), _WARM_UP)
            keywords["learning_starts"] = min(_WARM_UP, self.steps // 2)
            keywords["learning_rate"], keywords["n_steps"] = rate, max(int(horizon / 4), 1)
        _check_sizes(keywords | given, env.num_envs, flatdim(env.observation_space), on_policy)
        if recipe.noise is not None:
            zeros = np.zeros(flatdim(env.action_space))
            keywords["action_noise"] = NormalActionNoise(zeros, zeros + recipe.noise)
        if recipe.minibatches is not None:
            keywords["batch_size"] = keywords["n_steps"]

        # Given the seed itself, SB3 would also change cuDNN's settings for the whole process.
        self.simulator = env.envs.simulator
        env.seed(seed)
        env.action_space.seed(seed)
        try:
            model = algorithm(policy, env, gamma=settings.gamma, device=device, **keywords | given)
        except (AssertionError, TypeError, ValueError) as error:
            if not settings.sb3:
                raise
            raise InputError(f"SB3 refuses {settings.sb3}: {error}") from error
        self.model, self.module = model, model.policy
        parts = [model.policy] if on_policy else [model.policy.actor, model.policy.critic]
        self.optimizers = [part.optimizer for part in parts]
        if getattr(model, "ent_coef_optimizer", None) is not None:  # SAC learns its temperature
            self.module.register_buffer("log_ent_coef", model.log_ent_coef)
            self.optimizers.append(model.ent_coef_optimizer)
        if recipe.minibatches is not None and "batch_size" not in given:
            # This is set after construction, since SB3 would warn of unequal minibatches.
            model.batch_size = math.ceil(env.num_envs / recipe.minibatches) * model.n_steps
        self.network: Network = (
            MlpActor(description.layout, _acting_layers(model.policy), squashed=not on_policy)
            if mlp
            else model.policy.network
        )

    def learn(self, on_progress: Callable[[int], None], logger: Logger, done: int = 0) -> None:
        """Train, and report the steps taken after each update."""
        model = self.model
        model.set_logger(logger)
        model.num_timesteps = done
        if not done and hasattr(model.policy, "actor_target"):  # the actor may be pretrained
            model.policy.actor_target.load_state_dict(model.policy.actor.state_dict())
        if done and not isinstance(model, OnPolicyAlgorithm):
            # Its buffer is empty again, and filling it must leave steps to learn in.
            model.learning_starts = done + min(model.learning_starts, (self.steps - done) // 2)
        try:
            steps = max(self._whole_rollouts(self.steps - done), 0 if done else 1)
            model.learn(steps, _Callback(on_progress), reset_num_timesteps=False)
        except (ValueError, InputError) as error:
            # Divergence shows first as torch's complaint about a distribution, or as a NaN action.
            nan_action = "nan" in str(error) and "reward" not in str(error)
            if not nan_action and all(each.isfinite().all() for each in model.policy.parameters()):
                raise
            raise AgentError(
                f"the loss became nan at step {model.num_timesteps}: lower learning_rate from "
                f"{model.lr_schedule(1.0):g}, or rescale your reward"
            ) from error
        on_progress(self.steps)

    def _whole_rollouts(self, steps: int) -> int:
        """SB3 finishes its last rollout, so under a budget one that would not fit is left out."""
        model = self.model
        on_policy = isinstance(model, OnPolicyAlgorithm)
        rollout = model.n_envs * (model.n_steps if on_policy else model.train_freq.frequency)
        return int(steps - steps % rollout) if self._has_budget else steps


def _check_sizes(keywords: dict[str, Any], count: int, observed: int, on_policy: bool) -> None:
    """Refuse a buffer or a batch of more observations than fit in memory."""
    rows = {"n_steps": count} if on_policy else {"buffer_size": 2, "batch_size": 2}
    for name in rows.keys() & keywords.keys():
        value = checks.whole(name, keywords[name], 1)
        checks.size(f"{name}={value:,}", value * rows[name] * observed, "lower it")


def _policy(
    recipe: Recipe, description: Description, own: Network | None
) -> tuple[Any, dict[str, Any]]:
    """Return the policy to train, and its keywords."""
    if description.settings.policy == "mlp":
        return "MlpPolicy", {"net_arch": list(recipe.mlp)}
    keywords = {"feature_names": description.feature_names, "hidden": description.settings.hidden}
    keywords |= recipe.policy_keywords
    if own is not None:
        return sb3_policies.OwnPolicy, keywords | {"actor": own}
    return getattr(sb3_policies, recipe.policy), keywords | {
        "named_assets": description.named_assets
    }


def _acting_layers(policy: Any) -> list[nn.Module]:
    if hasattr(policy, "mlp_extractor"):  # PPO and A2C
        return [*policy.mlp_extractor.policy_net, policy.action_net]
    if hasattr(policy.actor, "latent_pi"):  # SAC
        return [*policy.actor.latent_pi, policy.actor.mu]
    return list(policy.actor.mu[:-1])  # all but the tanh


class _WholeRollouts(RolloutBuffer):
    """Shuffles the environments but keeps each one's steps in order, as a memory needs them."""

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        if not self.generator_ready:
            for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
                setattr(self, name, self.swap_and_flatten(getattr(self, name)))
            self.generator_ready = True
        firsts = self.buffer_size * np.random.permutation(self.n_envs)  # noqa: NPY002
        order = np.add.outer(firsts, np.arange(self.buffer_size)).ravel()
        size = batch_size or len(order)
        for first in range(0, len(order), size):
            yield self._get_samples(order[first : first + size])


class _Callback(BaseCallback):
    def __init__(self, on_progress: Callable[[int], None]) -> None:
        super().__init__()
        self._on_progress = on_progress

    def _on_rollout_start(self) -> None:
        self._on_progress(self.model.num_timesteps)

    def _on_step(self) -> bool:
        """Bootstrap the value of truncated episodes, as SB3 would do next, but in one batch."""
        model, infos = self.model, self.locals["infos"]
        if isinstance(model, OnPolicyAlgorithm):
            ended = np.flatnonzero(self.locals["dones"])
            if cut := [i for i in ended if infos[i].pop("TimeLimit.truncated")]:
                last = np.stack([infos[i]["terminal_observation"] for i in cut])
                with torch.no_grad():
                    values = model.policy.predict_values(torch.as_tensor(last, device=model.device))
                self.locals["rewards"][cut] += model.gamma * values.cpu().numpy()[:, 0]
        return True
