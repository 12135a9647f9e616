"""SB3's algorithms with generators of their own: the originals seed and use the global ones.

For the same seed, they draw the same numbers as the originals.
"""

import math
from collections.abc import Generator
from typing import Any

import numpy as np
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.buffers import ReplayBuffer, RolloutBuffer
from stable_baselines3.common.noise import VectorizedActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples

from olps_agents.randomness import OwnDraws


class _Rollouts(RolloutBuffer):
    random: np.random.RandomState
    run: int  # this many steps of an environment stay together and in order, for a memory

    def get(self, batch_size: int | None = None) -> Generator[RolloutBufferSamples, None, None]:
        if not self.generator_ready:
            for name in ("observations", "actions", "values", "log_probs", "advantages", "returns"):
                setattr(self, name, self.swap_and_flatten(getattr(self, name)))
            self.generator_ready = True
        firsts = self.run * self.random.permutation(len(self.actions) // self.run)
        order = np.add.outer(firsts, np.arange(self.run)).ravel()
        size = batch_size or len(order)
        for first in range(0, len(order), size):
            yield self._get_samples(order[first : first + size])


class _Replay(ReplayBuffer):
    random: np.random.RandomState

    def sample(self, batch_size: int, env: Any = None) -> ReplayBufferSamples:
        at = tuple(self.random.randint(0, high, batch_size) for high in (self.size(), self.n_envs))
        ruined = self.dones[at] * (1 - self.timeouts[at])
        arrays = self.observations[at], self.actions[at], self.next_observations[at]
        columns = ruined[:, None], self.rewards[at][:, None]
        return ReplayBufferSamples(*map(self.to_torch, (*arrays, *columns)))


class _Noise(VectorizedActionNoise):
    def __init__(self, random: np.random.RandomState, size: float, shape: tuple[int, ...]) -> None:
        self._random, self._size, self._shape = random, size, shape

    def __call__(self) -> np.ndarray:
        return self._random.normal(0, self._size, self._shape).astype(np.float32)

    def reset(self, indices: Any = None) -> None:
        pass


class _Isolated(BaseAlgorithm):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        seed = keywords["seed"]
        self.draws, self.random = OwnDraws(seed), np.random.RandomState(seed)
        with self.draws:
            super().__init__(*arguments, **keywords)

    def set_random_seed(self, seed: int | None = None) -> None:
        assert self.env is not None
        self.action_space.seed(seed)
        self.env.seed(seed)

    def _update_info_buffer(self, infos: list[dict[str, Any]], dones: Any = None) -> None:
        super()._update_info_buffer([infos[i] for i in np.flatnonzero(dones)])  # the rest are empty


class _IsolatedOnPolicy(_Isolated, OnPolicyAlgorithm):
    def __init__(self, *arguments: Any, run: int = 1, **keywords: Any) -> None:
        super().__init__(*arguments, rollout_buffer_class=_Rollouts, **keywords)
        assert isinstance(self.rollout_buffer, _Rollouts)
        self.rollout_buffer.random, self.rollout_buffer.run = self.random, run
        self.draws.serve(self.policy.action_dist, "sample")


class IsolatedPPO(_IsolatedOnPolicy, PPO):
    def __init__(self, *arguments: Any, minibatches: int, **keywords: Any) -> None:
        keywords["policy_kwargs"]["optimizer_kwargs"] = {"eps": 1e-5, "fused": True}  # SB3's eps
        # Sized afterwards, since SB3 would warn where the environments do not divide evenly.
        super().__init__(*arguments, batch_size=keywords["n_steps"], **keywords)
        self.batch_size = math.ceil(self.n_envs / minibatches) * self.n_steps


class IsolatedA2C(_IsolatedOnPolicy, A2C):
    pass


class _IsolatedOffPolicy(_Isolated, OffPolicyAlgorithm):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, replay_buffer_class=_Replay, **keywords)
        assert isinstance(self.replay_buffer, _Replay)
        self.replay_buffer.random = self.random


class IsolatedSAC(_IsolatedOffPolicy, SAC):
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.draws.serve(self.actor.action_dist, "sample")


class IsolatedTD3(_IsolatedOffPolicy, TD3):
    def __init__(self, *arguments: Any, noise: float, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        shape = self.n_envs, *(self.action_space.shape or ())
        self.action_noise = _Noise(self.random, noise, shape)
        self.draws.serve(self, "train")  # it draws the noise of the target's actions


class IsolatedDDPG(IsolatedTD3, DDPG):
    pass
