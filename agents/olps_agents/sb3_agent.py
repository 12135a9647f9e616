"""A user's own Stable-Baselines3 model, as an agent for `backtest`."""

from typing import Any

import numpy as np
import torch
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecNormalize

from olps_agents.sb3_policies import Shared
from olps_gym import InputError, Simplex, View
from olps_gym.accounting.terms import FLOOR
from olps_gym.envs.options import ObservationOptions, only


class SB3Agent:
    """Plays a model's deterministic policy, as it was played in training.

    While the model still has its environment, the observation's options and any `VecNormalize`
    are taken from there. Actions in another box, as after `RescaleAction`, are mapped back, and a
    recurrent policy keeps its state. The shared policies run on any number of assets.

    Args:
        model: A trained SB3 or sb3-contrib model.
        normalize: The `VecNormalize` it was trained under, for a model loaded without it.
        name: What tables call it; the algorithm's name by default.
    """

    def __init__(
        self, model: BaseAlgorithm, normalize: VecNormalize | None = None, name: str | None = None
    ) -> None:
        if not isinstance(model, BaseAlgorithm) or not isinstance(model.action_space, Box):
            raise InputError(f"SB3Agent needs an SB3 model with continuous actions, not {model!r}")
        self.model, self._box = model, model.action_space
        self.normalize = normalize or model.get_vec_normalize_env()
        self.name = name or type(model).__name__
        self.env_options: dict[str, Any] = {}
        self._feature_names: tuple[str, ...] | None = None
        env = model.get_env()
        if env is not None and env.has_attr("simulator"):
            simulator = env.get_attr("simulator", 0)[0]
            self._feature_names = simulator.tables.names
            self.env_options = only(ObservationOptions, simulator.options)
            self._trained_on = simulator.terms.assets
        self._state: Any = None

    def reset(self, view: View) -> None:
        self._state = None
        policy, shape = self.model.policy, self.model.observation_space.shape
        if isinstance(policy, Shared) and self.normalize is None:
            fits = len(view.feature_names) == policy.layout.width
        else:
            fits = view.observation.shape == shape and view.weights.shape == self._box.shape
            if fits and self._feature_names is not None:
                self._check_order(view.terms.assets)
        if not fits or self._feature_names not in (None, view.feature_names):
            raise InputError(
                f"the model was trained on {self._box.shape[0]} assets and observations of shape "
                f"{shape}, but here are {len(view.weights)} assets with {len(view.feature_names)} "
                "features each: give backtest the window, features, cash and delay of training"
            )

    def act(self, view: View) -> Any:
        policy, observation = self.model.policy, view.observation
        if self.normalize is not None:
            observation = np.asarray(self.normalize.normalize_obs(observation))
        if isinstance(policy, Shared):
            seen, floors = (
                torch.tensor(array, dtype=torch.float32, device=policy.device)
                for array in (observation, view.limits[FLOOR])
            )
            with torch.no_grad():
                return policy.network.decide(seen.unsqueeze(0), floors)[0].cpu().numpy()
        action, self._state = self.model.predict(observation, self._state, deterministic=True)
        if isinstance(self._box, Simplex):
            return action
        return (action - self._box.low) / (self._box.high - self._box.low)

    def _check_order(self, assets: tuple[str, ...]) -> None:
        if assets != self._trained_on and set(assets) == set(self._trained_on):
            raise InputError(
                f"the model needs its assets in this order: {', '.join(self._trained_on)}"
            )
