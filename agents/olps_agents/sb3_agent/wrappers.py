"""Which wrappers a model may have trained behind, given that `backtest` runs without them."""

import re
from collections.abc import Collection, Iterator

import gymnasium as gym
from gymnasium import wrappers
from stable_baselines3.common import vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecNormalize

from olps_agents.vec_env import PortfolioVecEnv
from olps_gym import InputError, PortfolioEnv

# These leave actions and observations alone, or change them in a way that SB3Agent repeats.
_HARMLESS = (
    PortfolioEnv,
    gym.Wrapper,
    gym.RewardWrapper,
    Monitor,
    wrappers.Autoreset,
    wrappers.FlattenObservation,
    wrappers.HumanRendering,
    wrappers.NormalizeReward,
    wrappers.OrderEnforcing,
    wrappers.PassiveEnvChecker,
    wrappers.RecordEpisodeStatistics,
    wrappers.RecordVideo,
    wrappers.RenderCollection,
    wrappers.RescaleAction,
    wrappers.TimeLimit,
    PortfolioVecEnv,
    vec_env.DummyVecEnv,
    vec_env.SubprocVecEnv,
    vec_env.VecCheckNan,
    vec_env.VecMonitor,
    vec_env.VecVideoRecorder,
    VecNormalize,
)
_STEPPING = {"step", "step_async", "step_wait", "reset", "action", "observation", "normalize_obs"}


def check_wrappers(env: VecEnv, harmless: Collection[type]) -> None:
    """Refuse any layer of `env` that steps in a way of its own, unless it is known as harmless."""
    layers, known = list(_layers(env)), {*_HARMLESS, *harmless}
    unknown = [kind.__name__ for kind in layers if not _steps_as_known(kind, known)]
    if sum(issubclass(kind, VecNormalize) for kind in layers) > 1:
        unknown.append("a second VecNormalize")
    if unknown:
        raise InputError(
            f"the model was trained under {unknown[0]}, which SB3Agent cannot repeat: use "
            "VecNormalize, features or a longer window instead, or write an agent that applies "
            "it. If it changes neither actions nor observations, list its class in harmless="
        )


def _steps_as_known(kind: type, known: Collection[type]) -> bool:
    for ancestor in kind.__mro__:
        if ancestor in known:
            return True
        if _STEPPING & set(vars(ancestor)):
            return False
    return False


def _layers(env: VecEnv) -> Iterator[type]:
    """Yield the class of every wrapper and environment, from the outside in."""
    while isinstance(env, VecEnvWrapper):
        yield type(env)
        env = env.venv
    yield type(env)
    if isinstance(env, vec_env.DummyVecEnv):
        for single in env.envs:
            while isinstance(single, gym.Wrapper):
                yield type(single)
                single = single.env
            yield type(single)
    elif isinstance(env, vec_env.SubprocVecEnv):
        # Another process can always send names, as in "<Monitor<PortfolioEnv<id>>>".
        shown = re.findall(r"<(\w+)(?=[< ])", " ".join(env.env_method("__str__")))
        classes = list(_with_subclasses(gym.Env))
        for name in dict.fromkeys(shown):
            yield from [kind for kind in classes if kind.__name__ == name] or [type(name, (), {})]


def _with_subclasses(base: type) -> Iterator[type]:
    yield base
    child: type
    for child in base.__subclasses__():
        yield from _with_subclasses(child)
