"""Stable-Baselines3 policies that share one network across assets.

    PPO(SharedPolicy, env)       PPO(DirichletPolicy, env)
    SAC(SharedSACPolicy, env)    TD3(SharedTD3Policy, env)

They read the observation as the environment gives it, so it must not be normalised or stacked.
With features or bars, pass `policy_kwargs={"feature_names": env.feature_names}`.

A saved SB3 model imports its policy by this module's path, which therefore must not change.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy, ContinuousCritic
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn

from olps_agents.networks.actors import DirichletActor, GaussianActor, SquashedActor
from olps_agents.networks.base import Network
from olps_agents.networks.critics import ActionValue, StateValue
from olps_agents.networks.dirichlet import FlooredDirichlet
from olps_agents.networks.own import OwnActor
from olps_agents.networks.panel import Encoding, encoded
from olps_agents.observations import layout_of
from olps_gym import InputError, Simplex
from olps_gym.envs.observations import Layout
from olps_gym.envs.options import only


class Shared:
    """What the four policies have in common.

    Attributes:
        network: The deterministic policy, which runs on any number of assets.
        keywords: The `policy_kwargs` that it takes. SB3's others configure layers that it lacks.
    """

    keywords: tuple[str, ...] = (
        "feature_names",
        "hidden",
        "named_assets",
        "optimizer_class",
        "optimizer_kwargs",
        "use_sde",
    )

    def __init__(
        self,
        observation_space: spaces.Box,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        *,
        feature_names: Sequence[str] | None = None,
        hidden: int = 16,
        named_assets: Sequence[str] = (),
        **keywords: Any,
    ) -> None:
        if not isinstance(action_space, Simplex):
            raise InputError(
                f"{type(self).__name__} needs a Simplex action space, not {action_space}"
            )
        if keywords.get("use_sde"):
            raise InputError(f"{type(self).__name__} does not support use_sde=True")
        if unused := sorted(set(keywords) - set(self.keywords)):
            raise InputError(
                f"{type(self).__name__} has networks of its own, and would ignore "
                f"{', '.join(unused)}: drop that from policy_kwargs. Set their width with hidden, "
                "or give olps_agents.train a network of yours"
            )
        layout = layout_of(observation_space, action_space.shape[0], feature_names)
        if layout is None:
            raise InputError(
                f"{type(self).__name__} reads the environment's own observation, and a wrapper has "
                "changed it: drop the wrapper. In place of VecFrameStack, lengthen the window"
            )
        if feature_names is None and layout.extras:
            raise InputError(
                f"with features, {type(self).__name__} needs their names, to check them in "
                'backtests: pass policy_kwargs={"feature_names": env.feature_names}'
            )
        if feature_names is not None and len(feature_names) != layout.width:
            raise InputError(f"feature_names must name an asset's {layout.width} observed numbers")
        self.layout, self.named_assets = layout, tuple(named_assets)
        self.simplex, self.hidden, self.feature_names = action_space, hidden, feature_names
        super().__init__(observation_space, action_space, lr_schedule, **keywords)  # type: ignore[call-arg]

    @property
    def network(self) -> Network:
        raise NotImplementedError

    def _get_constructor_parameters(self) -> dict[str, Any]:
        inherited: dict[str, Any] = super()._get_constructor_parameters()  # type: ignore[misc]
        needed = only(
            ("observation_space", "action_space", "lr_schedule", *self.keywords), inherited
        )
        return needed | {k: getattr(self, k) for k in ("feature_names", "hidden", "named_assets")}


class _Encoder(nn.Module):
    """Stands in for SB3's MLP, and encodes the observation once for both heads."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    def forward(self, observation: Tensor) -> tuple[Encoding, Encoding]:
        seen = self.forward_actor(observation)
        return seen, seen

    def forward_actor(self, observation: Tensor) -> Encoding:
        return encoded(self.layout, observation)

    forward_critic = forward_actor


class _OnPolicy(Shared, ActorCriticPolicy):
    @property
    def network(self) -> Network:
        assert isinstance(self.action_net, Network)
        return self.action_net

    def _build(self, lr_schedule: Schedule) -> None:
        self.mlp_extractor = _Encoder(self.layout)  # type: ignore[assignment]
        self.value_net = StateValue(self.layout, self.hidden)  # type: ignore[assignment]
        self._build_actor()
        keywords = {"lr": lr_schedule(1), **self.optimizer_kwargs}
        self.optimizer = self.optimizer_class(self.parameters(), **keywords)

    def _build_actor(self) -> None:
        raise NotImplementedError


class SharedPolicy(_OnPolicy):
    """A Gaussian policy for PPO and A2C, with one standard deviation for all assets."""

    keywords = (*Shared.keywords, "log_std_init")

    def __init__(self, *spaces: Any, log_std_init: float = -1.5, **keywords: Any) -> None:
        super().__init__(*spaces, log_std_init=log_std_init, **keywords)

    def _build_actor(self) -> None:
        self.action_net = self._mean()
        self.action_net.short = self.simplex.short
        self.log_std = nn.Parameter(torch.tensor([float(self.log_std_init)]))

    def _mean(self) -> GaussianActor | OwnActor:
        return GaussianActor(self.layout, self.hidden, self.named_assets)


class OwnPolicy(SharedPolicy):
    """`SharedPolicy` around a user's module, for `train`."""

    def __init__(self, *spaces: Any, actor: OwnActor, **keywords: Any) -> None:
        # The list is needed because torch refuses a submodule before `nn.Module.__init__` has run.
        self._given = [actor]
        super().__init__(*spaces, **keywords)

    def _mean(self) -> OwnActor:
        return self._given[0]


class DirichletPolicy(_OnPolicy):
    """A Dirichlet policy for PPO and A2C. Every draw respects the floors, so it is never short."""

    floors: Tensor

    def _build_actor(self) -> None:
        self.action_net = DirichletActor(self.layout, self.hidden, self.named_assets)
        self.log_precision = nn.Parameter(torch.tensor([math.log(5.0)]))
        self.register_buffer("floors", torch.tensor(self.simplex.floor).float(), persistent=False)
        self.action_dist = FlooredDirichlet(self.floors)

    def _get_action_dist_from_latent(self, latent_pi: Any) -> Distribution:
        assert isinstance(self.action_net, DirichletActor)
        logits = self.action_net.logits(latent_pi, self.floors)
        return self.action_dist.proba_distribution(logits, self.log_precision)


class _OffPolicy(Shared):
    keywords = (*Shared.keywords, "n_critics")
    actor: Any

    @property
    def network(self) -> Network:
        return next(each for each in self.actor.modules() if isinstance(each, Network))

    def make_critic(self, features_extractor: Any = None) -> ContinuousCritic:
        critic: ContinuousCritic = super().make_critic(features_extractor)  # type: ignore[misc]
        critic.q_networks = [
            ActionValue(self.layout, self.hidden, self.simplex, self.named_assets).to(critic.device)
            for _ in critic.q_networks
        ]
        for index, network in enumerate(critic.q_networks):
            setattr(critic, f"qf{index}", network)
        return critic


class _OneSpread(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.log_std = nn.Parameter(torch.tensor([-0.7]))

    def forward(self, observation: Tensor) -> Tensor:
        return self.log_std.expand(len(observation), 1)


class SharedSACPolicy(_OffPolicy, SACPolicy):
    """A shared actor and shared critics for SAC."""

    def make_actor(self, features_extractor: Any = None) -> Any:
        actor: Any = super().make_actor(features_extractor)
        actor.latent_pi, actor.log_std = nn.Sequential(), _OneSpread()
        actor.mu = SquashedActor(self.layout, self.hidden, self.named_assets)
        return actor.to(self.device)


class SharedTD3Policy(_OffPolicy, TD3Policy):
    """A shared actor and shared critics for TD3 and DDPG."""

    def make_actor(self, features_extractor: Any = None) -> Any:
        actor = super().make_actor(features_extractor)
        actor.mu = nn.Sequential(
            SquashedActor(self.layout, self.hidden, self.named_assets), nn.Tanh()
        )
        return actor.to(self.device)
