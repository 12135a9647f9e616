"""The algorithms, their settings, and the ranges over which studies may tune them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from olps_gym import InputError, checks
from olps_gym.tuning import Range


@dataclass(frozen=True)
class Settings:
    """How an agent trains. Each algorithm lists those that apply to it.

    Attributes:
        steps: Environment steps for the SB3 algorithms; gradient steps for the others.
        learning_rate: Adam's step size.
        hidden: The width of the network that every asset shares.
        validation: The share of the rows, at their end, that picks the checkpoint. With 0, the
            last checkpoint is kept.
        hurdle: With a number, the agent falls back to equal weights unless a checkpoint beats
            them on those rows by this many standard errors.
        gamma: The discount of the SB3 algorithms.
        rollout: Over how many periods the gradient follows the holdings.
        members: How many networks the ensemble has.
        shrinkage: The weight of the penalty on the network's parameters.
        online: Whether the agent goes on learning, from the past, while it trades.
    """

    steps: int
    learning_rate: float = 3e-3
    hidden: int = 16
    validation: float = 0.25
    hurdle: float | None = None
    gamma: float = 0.5
    rollout: int = 16
    members: int = 1
    shrinkage: float = 0.0
    online: bool = False

    def __post_init__(self) -> None:
        checks.whole("steps", self.steps, 1)
        checks.number("learning_rate", self.learning_rate, 1e-12)
        checks.whole("hidden", self.hidden, 1, 4096)
        checks.number("validation", self.validation, 0, 0.9)
        if self.hurdle is not None:
            checks.number("hurdle", self.hurdle, 0)
        checks.number("gamma", self.gamma, 0, 1)
        checks.whole("rollout", self.rollout, 1, 1024)
        checks.whole("members", self.members, 1, 256)
        checks.number("shrinkage", self.shrinkage, 0)
        if not isinstance(self.online, bool):
            raise InputError(f"online must be True or False, not {self.online!r}")


@dataclass(frozen=True)
class Algorithm:
    about: str
    defaults: Settings
    applicable: tuple[str, ...]
    tuning: Mapping[str, Range]

    def settings(self, **changes: Any) -> Settings:
        for name in changes:
            checks.known("setting", name, self.applicable)
        return replace(self.defaults, **changes)


_ALL = ("steps", "learning_rate", "hidden", "validation", "hurdle")
_STEP_SIZE = {"learning_rate": Range(3e-4, 1e-2, log=True)}


def _sb3(about: str, defaults: Settings) -> Algorithm:
    return Algorithm(about, defaults, (*_ALL, "gamma"), _STEP_SIZE | {"gamma": Range(0.0, 0.95)})


def _gradient(about: str, defaults: Settings, *own: str) -> Algorithm:
    tuning = _STEP_SIZE | {"shrinkage": Range(1e-5, 1e-2, log=True)}
    return Algorithm(about, defaults, (*_ALL, "rollout", "shrinkage", *own), tuning)


ALGORITHMS = {
    "ppo": _sb3("PPO with one network shared by all assets", Settings(200_000, 1e-3)),
    "ppo-dirichlet": _sb3("PPO that draws its weights on the simplex", Settings(200_000, 1e-3)),
    "sac": _sb3("Soft actor-critic with shared networks", Settings(60_000, 1e-3)),
    "td3": _sb3("Twin delayed DDPG with shared networks", Settings(60_000, 1e-3)),
    "direct": _gradient(
        "Follows the gradient of net log wealth through the accounting",
        Settings(800, 6e-3, rollout=32, members=8, shrinkage=1e-3),
        "members",
        "online",
    ),
    "eiie": _gradient(
        "Jiang, Xu and Liang's convolutional evaluator for each asset",
        Settings(1000, hidden=20, rollout=8, shrinkage=1e-4),
    ),
}


def algorithm(name: str) -> Algorithm:
    return ALGORITHMS[checks.known("learned agent", name, ALGORITHMS)]
