"""The algorithms, their settings, and the ranges over which studies may tune them."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from olps_gym import InputError, Market, checks
from olps_gym.envs.options import REWARD_OPTIONS, only
from olps_gym.envs.rewards import TERMINAL
from olps_gym.markets.status import most_members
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
        hurdle: A threshold in standard errors. If it is given, the agent falls back to equal
            weights unless a checkpoint beats them by that much on the validation rows, in its
            objective.
        budget: The most environment steps to take. The SB3 algorithms then take that many, unless
            `steps` is given.
        gamma: The discount factor of the SB3 algorithms. By default it is chosen from the costs and
            the delay; with a deadline it is 1.
        sb3: Keywords of the SB3 algorithm's own, such as `clip_range`.
        head: How the scores of a network of your own become weights: "softmax", or "trade" for
            mean-variance optimisation with trading costs.
        policy: For the SB3 algorithms: "shared", our network for each asset, or "mlp", SB3's own.
        rollout: The number of periods through which the gradient is backpropagated, by way of the
            holdings and any memory, and over which an objective is measured.
        members: For `direct`, the number of folds in its cross-validation. Each fold trains one
            member of its ensemble.
        shrinkage: The weight of the penalty on the network's parameters.
        lag_shrinkage: For `direct`, raises the threshold that the t-statistic of each return in its
            window must pass. 0.1 raises it by one standard error.
        online: Whether the agent goes on learning, from the past, while it trades.
        winners: For `alphastock` and `deeptrader`, the number of assets that are bought, and sold
            short. Below 1 it is their share of the assets.
        episodes: For those two, the number of episodes in an update. By default there are fewer
            the more assets there are.
        dropout: That of `deeptrader`.
    """

    steps: int
    learning_rate: float = 3e-3
    hidden: int = 16
    validation: float = 0.25
    hurdle: float | None = None
    budget: int | None = None
    gamma: float | None = None
    sb3: dict[str, Any] = field(default_factory=dict)
    head: str = "softmax"
    policy: str = "shared"
    rollout: int = 32
    members: int = 1
    shrinkage: float = 0.0
    lag_shrinkage: float | None = None
    online: bool = False
    winners: float = 0.25
    episodes: int | None = None
    dropout: float = 0.0

    def __post_init__(self) -> None:
        checks.whole("steps", self.steps, 1)
        checks.number("learning_rate", self.learning_rate, 1e-12)
        checks.whole("hidden", self.hidden, 1, 4096)
        checks.number("validation", self.validation, 0, 0.9)
        if self.hurdle is not None:
            checks.number("hurdle", self.hurdle, 0)
        if self.budget is not None:
            checks.whole("budget", self.budget, 1000)
        if self.gamma is not None:
            checks.number("gamma", self.gamma, 0, 1)
        for name, value in self.sb3.items():
            if not isinstance(value, str | bool | None):
                checks.number(name, value)
        checks.known("head", self.head, ("softmax", "trade"))
        checks.known("policy", self.policy, ("shared", "mlp"))
        checks.whole("rollout", self.rollout, 1, 1024)
        checks.whole("members", self.members, 1, 256)
        checks.number("shrinkage", self.shrinkage, 0)
        if self.lag_shrinkage is not None:
            checks.number("lag_shrinkage", self.lag_shrinkage, 0)
        if not isinstance(self.online, bool):
            raise InputError(f"online must be True or False, not {self.online!r}")
        checks.count_or_share("winners", self.winners)
        if self.episodes is not None:
            checks.whole("episodes", self.episodes, 1, 4096)
        checks.number("dropout", self.dropout, 0, 0.9)


@dataclass(frozen=True)
class Recipe:
    """How one of SB3's algorithms trains. Classes are given by name, so that torch loads later.

    Attributes:
        model: The algorithm's class, as module:Name.
        policy: Its class in `olps_agents.sb3_policies`.
        keywords: Our default keywords for the algorithm's class.
        takes: The keywords of that class which a user may give.
        policy_keywords: The keywords for the policy, unless that is SB3's own.
        mlp: The widths of SB3's own policy, stated so that no saved agent depends on its defaults.
        minibatches: The number of minibatches in an on-policy rollout, if the algorithm uses any.
        noise: The standard deviation of the exploration noise, for a deterministic policy.
    """

    model: str
    policy: str
    keywords: Mapping[str, Any]
    takes: tuple[str, ...]
    policy_keywords: Mapping[str, Any] = field(default_factory=dict)
    mlp: tuple[int, ...] = ()
    minibatches: int | None = None
    noise: float | None = None


@dataclass(frozen=True)
class Algorithm:
    """Everything that sets one learned agent apart.

    Attributes:
        about: Its idea in one line.
        network: The class that decides, as module:Name within `olps_agents`.
        own: The names of the settings that apply to it, with `network` and `objective` if it takes
            them.
        sb3: Its recipe. Without one, it is trained by backpropagating through the trades.
        otherwise: The defaults that change with a user's network, or with policy="mlp".
        reads_bars: Whether it observes bars by default, where the markets have them.
        window: Its default window, where that is not the environment's.
    """

    about: str
    network: str
    defaults: Settings
    own: tuple[str, ...]
    sb3: Recipe | None = None
    otherwise: Mapping[str, Any] = field(default_factory=dict)
    reads_bars: bool = False
    window: int | None = None

    @property
    def applicable(self) -> tuple[str, ...]:
        """Every keyword of `train` that is the algorithm's."""
        return self.own + (self.sb3.takes if self.sb3 else ())

    @property
    def by_gradient(self) -> bool:
        return self.sb3 is None

    @property
    def tuning(self) -> dict[str, Range]:
        """The ranges over which a study may tune it."""
        step_size = {"learning_rate": Range(3e-4, 3e-2, log=True)}
        if self.by_gradient:
            return step_size | {"shrinkage": Range(1e-5, 1e-2, log=True)}
        return step_size | {"gamma": Range(0.0, 0.99)}

    def reads_account(self, given: Mapping[str, Any]) -> bool:
        """Whether it learns under flows, limits and deadlines, with these keywords of `train`."""
        is_plain = given.get("network") is None and given.get("objective", LOG_GROWTH) == LOG_GROWTH
        return not self.by_gradient or (self.network == _DIRECT and is_plain)

    def settings(self, given: Mapping[str, Any]) -> Settings:
        """Return the settings among `train`'s keywords, and refuse those that would be ignored."""
        changes = only(self.own, given)
        changes["sb3"] = only(self.sb3.takes if self.sb3 else (), given)
        network, objective = changes.pop("network", None), changes.pop("objective", LOG_GROWTH)
        if not callable(objective):
            checks.known("objective", objective, (LOG_GROWTH, "sharpe"))
        mlp = changes.get("policy") == "mlp"
        if network is not None:
            _refuse(changes, ("hidden", "members", "lag_shrinkage"), _NOT_WITH_OWN)
        else:
            _refuse(changes, ("head",), "head is for a network of your own")
        if network is not None and mlp:
            _refuse(changes, ("policy",), _NOT_WITH_OWN)
        if mlp:
            _refuse(changes, ("hidden",), "policy='mlp' has SB3's own widths")
        of_account = self.reads_account(given) and given.get("reward") in TERMINAL
        if (self.by_gradient and not of_account) or objective != LOG_GROWTH:
            _refuse(given, REWARD_OPTIONS, "it maximises its objective, not a reward")
        if mlp or (self.by_gradient and network is not None):
            changes = {**self.otherwise, **changes}
        # A threshold or an objective is judged on validation rows, so some must be held out.
        if changes.get("hurdle") is not None or objective != LOG_GROWTH:
            changes.setdefault("validation", Settings.validation)
        if objective != LOG_GROWTH and self.by_gradient:
            changes.setdefault("rollout", self.otherwise["rollout"])
        settings = replace(self.defaults, **changes)
        if self.by_gradient and settings.steps >= _TOO_MANY_UPDATES:
            raise InputError(
                f"steps counts this algorithm's updates, and {settings.steps:,} would take hours: "
                "give environment steps as budget"
            )
        if objective != LOG_GROWTH:
            checks.whole("rollout, with an objective,", settings.rollout, 2)
        return settings


def check_winners(given: Mapping[str, Any], markets: Iterable[Market]) -> None:
    """Refuse more winners than half of the universe, since the losers are as many."""
    if (winners := given.get("winners")) is None:
        return
    size = max(most_members(each.trading_status) for each in markets)
    if winners > (max(size // 2, 1) if winners >= 1 else 0.5):
        raise InputError(
            f"winners is {winners:g}, but at most half of the universe can be winners, and it has "
            f"{size} assets"
        )


def _refuse(given: Mapping[str, Any], names: Collection[str], why: str) -> None:
    if ignored := only(names, given):
        raise InputError(f"{why}: drop {', '.join(ignored)}")


_DIRECT = "direct.network:Direct"
_ALL = ("steps", "learning_rate", "hidden", "validation", "hurdle", "budget")
_SB3 = (*_ALL, "gamma")
_SB3_OR_MLP = (*_SB3, "policy")
_GRADIENT = (*_ALL, "rollout", "shrinkage")
_NOT_WITH_OWN = "these settings do not apply to a network of your own"
_TOO_MANY_UPDATES = 10**6  # so many steps are surely meant as environment steps
_ON_POLICY = "n_steps", "gae_lambda", "ent_coef", "vf_coef", "max_grad_norm", "normalize_advantage"
_PPO = (*_ON_POLICY, "batch_size", "n_epochs", "clip_range", "clip_range_vf", "target_kl")
_A2C = (*_ON_POLICY, "rms_prop_eps", "use_rms_prop")
_DDPG = (
    "buffer_size",
    "learning_starts",
    "batch_size",
    "tau",
    "train_freq",
    "gradient_steps",
    "n_steps",
)
_TD3 = (*_DDPG, "policy_delay", "target_policy_noise", "target_noise_clip")
_SAC = (*_DDPG, "ent_coef", "target_entropy", "target_update_interval")
_REPLAY = Settings(60_000, 1e-3)
_PPO_KEYWORDS = {"n_steps": 8, "n_epochs": 1, "gae_lambda": 0.8}
_REPLAY_KEYWORDS = {"gradient_steps": 1, "tau": 0.02}

ALGORITHMS = {
    "ppo": Algorithm(
        "PPO with one network shared by all assets",
        "networks.actors:GaussianActor",
        Settings(200_000, 0.01),
        (*_SB3_OR_MLP, "rollout", "network", "objective"),
        Recipe(
            "stable_baselines3:PPO",
            "SharedPolicy",
            _PPO_KEYWORDS,
            _PPO,
            {"log_std_init": -1.0},
            mlp=(64, 64),
            minibatches=4,
        ),
        otherwise={"learning_rate": 3e-3},
    ),
    "ppo-dirichlet": Algorithm(
        "PPO that draws its weights on the simplex",
        "networks.actors:DirichletActor",
        Settings(200_000, 0.01),
        _SB3,
        Recipe("stable_baselines3:PPO", "DirichletPolicy", _PPO_KEYWORDS, _PPO, minibatches=4),
    ),
    "a2c": Algorithm(
        "Advantage actor-critic with shared networks",
        "networks.actors:GaussianActor",
        Settings(200_000, 5e-3),
        _SB3_OR_MLP,
        Recipe(
            "stable_baselines3:A2C",
            "SharedPolicy",
            {"n_steps": 2, "gae_lambda": 0.8, "normalize_advantage": True},
            _A2C,
            {"log_std_init": -1.0},
            mlp=(64, 64),
        ),
        otherwise={"learning_rate": 7e-4},
    ),
    "sac": Algorithm(
        "Soft actor-critic with shared networks",
        "networks.actors:SquashedActor",
        _REPLAY,
        _SB3_OR_MLP,
        Recipe(
            "stable_baselines3:SAC",
            "SharedSACPolicy",
            _REPLAY_KEYWORDS | {"ent_coef": 0.002},
            _SAC,
            mlp=(256, 256),
        ),
    ),
    "td3": Algorithm(
        "Twin delayed DDPG with shared networks",
        "networks.actors:SquashedActor",
        _REPLAY,
        _SB3_OR_MLP,
        Recipe(
            "stable_baselines3:TD3",
            "SharedTD3Policy",
            _REPLAY_KEYWORDS,
            _TD3,
            mlp=(400, 300),
            noise=0.4,
        ),
    ),
    "ddpg": Algorithm(
        "DDPG with shared networks",
        "networks.actors:SquashedActor",
        _REPLAY,
        _SB3_OR_MLP,
        Recipe(
            "stable_baselines3:DDPG",
            "SharedTD3Policy",
            _REPLAY_KEYWORDS,
            _DDPG,
            mlp=(400, 300),
            noise=0.4,
        ),
    ),
    "direct": Algorithm(
        "Cross-validated forecasts, a risk model, and an optimiser that allows for costs",
        _DIRECT,
        Settings(50, 0.02, validation=0.0, members=5, shrinkage=1e-3),
        (*_GRADIENT, "members", "lag_shrinkage", "online", "network", "head", "objective"),
        otherwise={"steps": 200, "learning_rate": 0.01, "validation": 0.25, "rollout": 16}
        | {"members": 1, "shrinkage": 0.0},
    ),
    "eiie": Algorithm(
        "Jiang, Xu and Liang's convolutional evaluator for each asset",
        "networks.rollout:EiieNetwork",
        Settings(500, 5e-3, hidden=20, rollout=8, shrinkage=1e-4),
        _GRADIENT,
        reads_bars=True,
    ),
    "attention": Algorithm(
        "Scores each asset while attending to the others",
        "networks.rollout:AttentionNetwork",
        Settings(200, 0.01, rollout=16, shrinkage=1e-3),
        _GRADIENT,
    ),
    "alphastock": Algorithm(
        "Wang and others' AlphaStock: an LSTM and cross-asset attention, for the Sharpe ratio",
        "networks.alphastock:AlphaStock",
        Settings(200, 0.01, rollout=12),
        (*_GRADIENT, "winners", "episodes"),
        reads_bars=True,
        window=12,
    ),
    "deeptrader": Algorithm(
        "Wang and others' DeepTrader: graph convolutions for the assets, and a unit for the market",
        "networks.deeptrader:DeepTrader",
        Settings(100, 0.003, rollout=12, shrinkage=1e-3, winners=4, dropout=0.5),
        (*_GRADIENT, "winners", "episodes", "dropout"),
        reads_bars=True,
        window=13,
    ),
}


def algorithm(name: str) -> Algorithm:
    return ALGORITHMS[checks.known("learned agent", name, ALGORITHMS)]
