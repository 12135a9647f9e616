"""The batched environment behind Stable-Baselines3's `VecEnv` interface."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from olps_gym import InputError, PortfolioVectorEnv, checks
from olps_gym.arrays import Floats, Singles
from olps_gym.envs.sources import Sources


class PortfolioVecEnv(VecEnv):
    """`num_envs` portfolio environments for SB3.

    Infos stay empty until an episode ends. They then hold those of `PortfolioEnv`, and the
    `episode` of SB3's `Monitor`, with the sum of the scaled rewards.

    Args:
        market: One or many, as in `PortfolioEnv`.
        num_envs: How many environments.
        reward_scale: Multiplies the rewards, which are otherwise too small for SB3's defaults.
        **keywords: The keywords of `PortfolioEnv`.
    """

    def __init__(
        self,
        market: Sources | None = None,
        num_envs: int = 1,
        *,
        reward_scale: float = 1.0,
        **keywords: Any,
    ) -> None:
        self.envs = PortfolioVectorEnv(
            market, num_envs=num_envs, autoreset_mode=AutoresetMode.DISABLED, **keywords
        )
        self.feature_names, self.layout = self.envs.feature_names, self.envs.layout
        self.reward_scale = checks.number("reward_scale", reward_scale, 1e-12)
        self._actions: Any = None
        self._returns, self._lengths = np.zeros(num_envs), np.zeros(num_envs, np.int64)
        self._began = time.time()
        spaces = self.envs.single_observation_space, self.envs.single_action_space
        super().__init__(num_envs, *spaces)

    def reset(self) -> Singles:
        if any(options != self._options[0] for options in self._options):
            raise InputError("set_options: all environments must be given the same options")
        observations, _ = self.envs.reset(seed=self._seeds, options=self._options[0])
        self._returns[:] = self._lengths[:] = 0
        self._reset_seeds()
        self._reset_options()
        return observations

    def step_async(self, actions: Any) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, batched = self.envs.step(self._actions)
        ended, rewards = terminated | truncated, self._scored(rewards)
        self._returns += rewards
        self._lengths += 1
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        if ended.any():
            reported = {key: column.tolist() for key, column in batched.items() if key[0] != "_"}
            for i in np.flatnonzero(ended):
                infos[i] = {key: column[i] for key, column in reported.items()} | {
                    "terminal_observation": observations[i],
                    "TimeLimit.truncated": not terminated[i],
                    "episode": {
                        "r": float(self._returns[i]),
                        "l": int(self._lengths[i]),
                        "t": time.time() - self._began,
                    },
                }
            self._returns[ended] = self._lengths[ended] = 0
            observations, _ = self.envs.reset(options={"reset_mask": ended})
        return observations, rewards.astype(np.float32), ended, infos

    def _scored(self, rewards: Floats) -> Floats:
        return self.reward_scale * rewards

    def get_images(self) -> Sequence[Any]:
        return self.envs.render() or [None] * self.num_envs

    def close(self) -> None:
        self.envs.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        value = getattr(self.envs, attr_name)
        own = attr_name in ("holdings", "weights")
        return [value[i] if own else value for i in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        raise InputError(f"cannot set {attr_name}: the environments share fixed settings")

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        checks.known("method of a single environment", method_name, ["render"])
        frames = self.get_images()
        return [frames[i] for i in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        # It reports episodes as a Monitor does. `evaluate_policy` asks before it reads them.
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
