"""The algorithms, their settings, and the ranges over which studies may tune them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from olps_gym import InputError, checks
from olps_gym.envs.options import REWARD_OPTIONS, only
from olps_gym.tuning import Range

LOG_GROWTH = "log-growth"


@dataclass(frozen=True)
class Settings:
    """How an agent trains. Each algorithm lists those that apply to it.

    Attributes:
        steps: Environment steps for the SB3 algorithms; gradient steps for the others.
        learning_rate: The step size. For PPO and A2C it falls to a tenth by the end.
        hidden: The width of the network that every asset shares.
        validation: The share of the rows, at their end, that picks the checkpoint. With 0, the
            last checkpoint is kept.
        hurdle: With a number, the agent falls back to equal weights unless a checkpoint beats
            them on those rows by this many standard errors.
        gamma: The discount of the SB3 algorithms.
        policy: For the SB3 algorithms: "shared", our network for each asset, or "mlp", SB3's own.
        rollout: Over how many periods the gradient follows the holdings and any memory, and an
            objective is measured.
        members: How many networks the ensemble has.
        shrinkage: The weight of the penalty on the network's parameters.
        lag_shrinkage: A further penalty on those of `direct` that read the window. By default it
            is the larger, the fewer returns there are to learn from.
        online: Whether the agent goes on learning, from the past, while it trades.
    """

    steps: int
    learning_rate: float = 3e-3
    hidden: int = 16
    validation: float = 0.25
    hurdle: float | None = None
    gamma: float = 0.5
    policy: str = "shared"
    rollout: int = 32
    members: int = 1
    shrinkage: float = 0.0
    lag_shrinkage: float | None = None
    online: bool = False

    def __post_init__(self) -> None:
        checks.whole("steps", self.steps, 1)
        checks.number("learning_rate", self.learning_rate, 1e-12)
        checks.whole("hidden", self.hidden, 1, 4096)
        checks.number("validation", self.validation, 0, 0.9)
        if self.hurdle is not None:
            checks.number("hurdle", self.hurdle, 0)
        checks.number("gamma", self.gamma, 0, 1)
        checks.known("policy", self.policy, ("shared", "mlp"))
        checks.whole("rollout", self.rollout, 1, 1024)
        checks.whole("members", self.members, 1, 256)
        checks.number("shrinkage", self.shrinkage, 0)
        if self.lag_shrinkage is not None:
            checks.number("lag_shrinkage", self.lag_shrinkage, 0)
        if not isinstance(self.online, bool):
            raise InputError(f"online must be True or False, not {self.online!r}")


def check_objective(objective: object) -> None:
    if not callable(objective):
        checks.known("objective", objective, (LOG_GROWTH, "sharpe"))


@dataclass(frozen=True)
class Algorithm:
    """A learned agent.

    Attributes:
        applicable: Its settings, and `network` and `objective` if it takes them.
        by_gradient: Whether it follows the gradient of the accounting, or else is one of SB3's.
        otherwise: The defaults that differ with a user's network, or for SB3's with "mlp".
    """

    about: str
    defaults: Settings
    applicable: tuple[str, ...]
    tuning: Mapping[str, Range]
    by_gradient: bool
    otherwise: Mapping[str, Any] = field(default_factory=dict)

    def settings(self, given: Mapping[str, Any]) -> Settings:
        """Return the settings among `train`'s keywords, and refuse those that would be ignored."""
        changes = only(self.applicable, given)
        network, objective = changes.pop("network", None), changes.pop("objective", LOG_GROWTH)
        check_objective(objective)
        mlp = changes.get("policy") == "mlp"
        if network is not None:
            _refuse(
                "with a network of your own", only(("hidden", "members", "lag_shrinkage"), changes)
            )
            _refuse("with a network of your own", {"policy": "mlp"} if mlp else {})
        if mlp:
            _refuse("policy='mlp' has SB3's own widths", only(("hidden",), changes))
        if self.by_gradient or objective != LOG_GROWTH:
            _refuse("it maximises its objective, not a reward", only(REWARD_OPTIONS, given))
        ours = network is None if self.by_gradient else not mlp
        settings = replace(self.defaults, **(changes if ours else {**self.otherwise, **changes}))
        if objective != LOG_GROWTH:
            checks.whole("rollout, with an objective,", settings.rollout, 2)
        return settings


def _refuse(why: str, given: Mapping[str, Any]) -> None:
    if given:
        raise InputError(f"{why}: drop {', '.join(given)}")


_ALL = ("steps", "learning_rate", "hidden", "validation", "hurdle")
_OWN = ("network", "objective")
_STEP_SIZE = {"learning_rate": Range(3e-4, 3e-2, log=True)}


def _sb3(about: str, defaults: Settings, *own: str, **otherwise: Any) -> Algorithm:
    tuning = _STEP_SIZE | {"gamma": Range(0.0, 0.95)}
    return Algorithm(about, defaults, (*_ALL, "gamma", *own), tuning, False, otherwise)


def _gradient(about: str, defaults: Settings, *own: str, **otherwise: Any) -> Algorithm:
    tuning = _STEP_SIZE | {"shrinkage": Range(1e-5, 1e-2, log=True)}
    applicable = (*_ALL, "rollout", "shrinkage", *own)
    return Algorithm(about, defaults, applicable, tuning, True, otherwise)


ALGORITHMS = {
    "ppo": _sb3(
        "PPO with one network shared by all assets",
        Settings(200_000, 0.01),
        "policy",
        "rollout",
        *_OWN,
        learning_rate=3e-3,
    ),
    "ppo-dirichlet": _sb3("PPO that draws its weights on the simplex", Settings(200_000, 0.01)),
    "a2c": _sb3(
        "Advantage actor-critic with shared networks",
        Settings(200_000, 5e-3),
        "policy",
        learning_rate=7e-4,
    ),
    "sac": _sb3("Soft actor-critic with shared networks", Settings(60_000, 1e-3), "policy"),
    "td3": _sb3("Twin delayed DDPG with shared networks", Settings(60_000, 1e-3), "policy"),
    "ddpg": _sb3("Deterministic policy gradient, shared too", Settings(60_000, 1e-3), "policy"),
    "direct": _gradient(
        "Follows the gradient of net log wealth through the accounting",
        Settings(200, 0.02, rollout=16, members=8, shrinkage=1e-3),
        "members",
        "lag_shrinkage",
        "online",
        *_OWN,
        learning_rate=0.01,
        members=1,
        shrinkage=0.0,
    ),
    "eiie": _gradient(
        "Jiang, Xu and Liang's convolutional evaluator for each asset",
        Settings(500, 5e-3, hidden=20, rollout=8, shrinkage=1e-4),
    ),
    "attention": _gradient(
        "Scores each asset while attending to the others",
        Settings(200, 0.01, rollout=16, shrinkage=1e-3),
    ),
}


def algorithm(name: str) -> Algorithm:
    return ALGORITHMS[checks.known("learned agent", name, ALGORITHMS)]
