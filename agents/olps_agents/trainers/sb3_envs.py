"""The environment in which our SB3 agents train: one market, or many side by side."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from olps_agents.trainers.objectives import (
    Objective,
    equal_weight_returns,
    typical_lead,
    usual_returns,
)
from olps_agents.vec_env import PortfolioVecEnv
from olps_gym import Market
from olps_gym.arrays import Floats, Ints, Singles

_EPISODE = 128


def training_env(
    markets: Sequence[tuple[Market, dict[str, Any]]],
    count: int,
    objective: Objective | None,
    rollout: int,
) -> VecEnv:
    """Share about `count` environments among markets and their options, by their rows."""
    rows, parts = sum(len(market) for market, _ in markets), []
    for market, given in markets:
        # Growth above equal weights leaves out the market's own move, which is most of the noise.
        options = {"reward": "excess-growth", "episode_length": min(_EPISODE, len(market) // 2)}
        options |= given
        own_unit = callable(options["reward"]) or options["reward"] == "differential-sharpe"
        options["reward_scale"] = 1.0 if own_unit else 1 / typical_lead(market.values)
        share = math.ceil(count * len(market) / rows)
        keywords: dict[str, Any] = options
        if objective is None:
            parts.append(PortfolioVecEnv(market, share, **keywords))
        else:
            parts.append(_ObjectiveEnv(objective, rollout, market, share, **keywords))
    return parts[0] if len(parts) == 1 else _SideBySide(parts)


class _ObjectiveEnv(PortfolioVecEnv):
    """Rewards a period by what it adds to the objective of the latest `rollout` returns.

    That is measured against equal weights in the same period, which no action changes.
    """

    def __init__(self, objective: Objective, rollout: int, *given: Any, **keywords: Any) -> None:
        super().__init__(*given, **keywords)
        self._objective, self._even = objective, equal_weight_returns(self.envs.simulator)
        self._latest = usual_returns([self.envs.simulator], self.num_envs, rollout)

    def _scored(self, rewards: Floats, rows: Ints) -> Floats:
        even = self._even[rows]
        returns = torch.tensor(np.stack([(1 + even) * np.exp(rewards) - 1, even])).float()
        both = torch.cat([self._latest[:, 1:].expand(2, -1, -1), returns.unsqueeze(-1)], -1)
        self._latest, (own, plain) = both[0], self._objective(both)
        return super()._scored(both.shape[-1] * (own - plain).double().numpy(), rows)


class _SideBySide(VecEnvWrapper):
    """Batches of several markets as one. Narrower ones are padded with unlisted assets."""

    def __init__(self, parts: Sequence[PortfolioVecEnv]) -> None:
        super().__init__(max(parts, key=lambda part: part.envs.simulator.n_assets))
        ends = list(accumulate((part.num_envs for part in parts), initial=0))
        self.num_envs, layout = ends[-1], parts[0].layout
        self._parts = [(part, slice(*at)) for part, at in zip(parts, pairwise(ends), strict=True)]
        self._blank = np.zeros(self.observation_space.shape or (), np.float32)
        self._blank[layout.width - 1 :: layout.width] = 0 if layout.short else -1

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return [each for part, at in self._parts for each in part.seed((seed or 0) + at.start)]

    def reset(self) -> Singles:
        return np.concatenate([self._padded(part.reset()) for part, _ in self._parts])

    def step_async(self, actions: Any) -> None:
        for part, at in self._parts:
            part.step_async(actions[at, : part.envs.simulator.n_assets])

    def step_wait(self) -> VecEnvStepReturn:
        seen, rewards, ended, lists = zip(*(p.step_wait() for p, _ in self._parts), strict=True)
        infos = [info for each in lists for info in each]
        for info in filter(None, infos):
            info["terminal_observation"] = self._padded(info["terminal_observation"])
        observations = np.concatenate([self._padded(each) for each in seen])
        return observations, np.concatenate(rewards), np.concatenate(ended), infos

    def _padded(self, observations: Singles) -> Singles:
        rest = self._blank[observations.shape[-1] :]
        if not rest.size:
            return observations
        return np.concatenate([observations, np.tile(rest, (*observations.shape[:-1], 1))], -1)
