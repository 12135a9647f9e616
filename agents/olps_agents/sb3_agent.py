"""A user's own Stable-Baselines3 model, as an agent for `backtest`."""

from typing import Any

import numpy as np
import torch
from gymnasium import ActionWrapper, ObservationWrapper, wrappers
from gymnasium.spaces import Box
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from olps_agents.description import TrainingData
from olps_agents.sb3_policies import Shared
from olps_gym import InputError, Market, Simplex, View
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
        self._state: Any = None
        self._data: TrainingData | None = None
        names = model.policy.feature_names if isinstance(model.policy, Shared) else None
        self._feature_names = None if names is None else tuple(names)
        env = model.get_env()
        if env is not None and env.has_attr("simulator"):
            _check_wrappers(env)
            simulator = env.get_attr("simulator", 0)[0]
            self._feature_names, self._data = (
                simulator.tables.names,
                TrainingData.of(simulator.market),
            )
            self.env_options = only(ObservationOptions, simulator.options)

    def has_seen(self, market: Market, start: int) -> bool:
        return self._data is not None and self._data.reaches(market, start)

    def reset(self, view: View) -> None:
        self._state = None
        policy, shape = self.model.policy, self.model.observation_space.shape
        if isinstance(policy, Shared) and self.normalize is None:
            fits = len(view.feature_names) == policy.layout.width
        else:
            fits = view.observation.shape == shape and view.weights.shape == self._box.shape
            if fits and self._data is not None:
                _check_order(self._data.assets, view.terms.assets[: len(self._data.assets)])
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


def _check_order(trained: tuple[str, ...], given: tuple[str, ...]) -> None:
    if given != trained and set(given) == set(trained):
        raise InputError(f"the model needs its assets in this order: {', '.join(trained)}")


def _check_wrappers(env: VecEnv) -> None:
    """Refuse wrappers that `backtest` would leave out, and so play another policy."""

    def has(*kinds: Any) -> bool:
        return any(env.env_is_wrapped(kind, 0)[0] for kind in kinds)

    harmless = wrappers.FlattenObservation, wrappers.RescaleAction
    unknown = [
        kind
        for base in (ObservationWrapper, ActionWrapper)
        for kind in _with_subclasses(base)[1:]
        if has(kind) and not any(issubclass(each, kind) and has(each) for each in harmless)
    ]
    if unknown:
        raise InputError(
            f"the model was trained under {unknown[-1].__name__}, which SB3Agent cannot repeat: "
            "use VecNormalize or features instead, or write an agent that applies it"
        )


def _with_subclasses(base: type) -> list[type]:
    children: list[type] = base.__subclasses__()
    return [base, *(kind for child in children for kind in _with_subclasses(child))]
