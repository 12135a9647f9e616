"""A trained network as an agent for `backtest`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from olps_agents import migration, online, storage
from olps_agents.building import build_network
from olps_agents.description import Description, OwnModule
from olps_agents.networks.actors import MlpActor
from olps_agents.networks.base import Network
from olps_agents.networks.own import Factory, OwnNetwork, name_of
from olps_agents.observations import check_assets, check_observation, check_order
from olps_agents.runtime import one_thread
from olps_agents.settings import LOG_GROWTH
from olps_gym import InputError, View, checks
from olps_gym.arrays import Floats, Singles
from olps_gym.envs.options import only
from olps_gym.envs.playing import Policy
from olps_gym.evaluation.training import Training
from olps_gym.portfolio.problem import Conditions
from olps_gym.registry import name_with

_FEATURE_OPTIONS = ("asset_features", "market_features", "trust_features")
_UNFINISHED = "unfinished/"  # the prefix of the tensors that are saved only for resuming


@dataclass(frozen=True)
class _Batched:
    decide: Policy
    remember: Callable[[Singles], None]
    reset: Callable[[], None]

    def __call__(self, observations: Singles) -> Any:
        return self.decide(observations)


class LearnedAgent:
    """What `train` and `load` return. It trades on the CPU.

    Attributes:
        name: The algorithm, with any network or objective of the user's own in brackets.
        description: How and on what it was trained, and which checkpoint was kept.
        network: Its torch module, which a backtest never changes. A module of your own is
            `network.module`.
        trained_on: The rows and terms of its training. A test on those rows is flagged as
            in-sample.
        unfinished: After Ctrl-C, the state from which `train` resumes.
    """

    def __init__(
        self,
        description: Description,
        network: Network,
        options: Mapping[str, Any] | None = None,
        unfinished: Mapping[str, torch.Tensor] | None = None,
    ) -> None:
        self.unfinished = dict(unfinished or {})
        online.check(description)
        self.description, self.network = description, network
        self.name = _name(description)
        self.trained_on: Training | None = description.training
        self.training_steps = description.env_steps or None  # formats before 4 did not count them
        self._features = only(_FEATURE_OPTIONS, options or {})
        self.warm_up, self.long_only = network.warm_up(description.settings), network.long_only

    @property
    def env_options(self) -> dict[str, Any]:
        """The observation that it was trained on, which a backtest gives it too."""
        shown = {"observation": self.description.observation, "window": self.network.layout.window}
        terms = {"show_terms": self.description.show_terms} if self.description.show_terms else {}
        return shown | terms | {"show_account": self.description.show_account} | self._features

    @property
    def training_note(self) -> str:
        """Which checkpoint was kept, and why."""
        return self.description.training.note

    def reset(self, view: View) -> None:
        description, network = self.description, self.network
        check_observation(view, description.layout, description.feature_names)
        if isinstance(network, MlpActor):
            check_assets(len(description.assets), view)
        if view.terms.assets != description.assets and network.depends_on_asset_order():
            check_order(description.assets, view)
        self._conditions = view.terms.conditions(description.data.periods_per_year)
        self._first = view.period
        self._playing = copy.deepcopy(network)
        self._playing.trade_in(view.terms.assets, view.terms.has_cash)

    def act(self, view: View) -> Floats:
        learns = self.description.settings.online
        if self.description.kept_step == 0 and not learns:
            return view.project(np.zeros(len(view.weights)))
        if view.period < self._first and self._playing.remembers:
            self._remember(view.observation[None].copy())
            return view.weights
        if learns and (view.period - self._first) % online.EVERY == 0:
            with one_thread():
                self._playing = online.learn_from_past(self._playing, view, self.description)
        now = view.at_this_close(self._conditions)
        action = self._decide(view.observation[None].copy(), now)[0]
        return view.project(action, long_only=self.network.long_only)

    def batched(self, view: View) -> Policy | None:
        """Return the policy as a function of a batch of observations, or None if it needs more."""
        self.reset(view)
        if self.description.settings.online or view.terms.capital is not None:
            return None
        if self.description.kept_step == 0:
            return lambda observations: np.zeros((len(observations), len(view.weights)))
        return _Batched(self._decide, self._remember, self._playing.forget)

    def _remember(self, observations: Singles) -> None:
        with torch.inference_mode():
            self._playing.remember(torch.from_numpy(observations))

    def _decide(self, observations: Singles, now: Conditions | None = None) -> Singles:
        with torch.inference_mode():
            return self._playing.decide(
                torch.from_numpy(observations), now or self._conditions
            ).numpy()

    def with_online(self, online: bool) -> "LearnedAgent":
        """Return this agent with learning during backtests switched on or off."""
        settings = replace(self.description.settings, online=online)
        description = self.description.model_copy(update={"settings": settings})
        return LearnedAgent(description, self.network, self._features)

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the agent to a new folder, all at once or not at all."""
        description = self.description
        if isinstance(self.network, OwnNetwork):
            own = OwnModule(name=self.network.name, signature=self.network.signature())
            description = description.model_copy(update={"network": own})
        state = {_UNFINISHED + name: value for name, value in self.unfinished.items()}
        storage.write(Path(folder), description, self.network.state_dict() | state, overwrite)


def _name(description: Description) -> str:
    """Name the algorithm with any network or objective that is not its default."""
    objective = description.objective.removesuffix("(returns)")
    own = {"network": description.network and description.network.name}
    own["objective"] = None if objective == LOG_GROWTH else objective
    return name_with(description.algorithm, own)


def load(folder: str | Path, network: Factory | None = None, **features: Any) -> LearnedAgent:
    """Open a saved agent. Nothing in the folder is unpickled or run.

    Args:
        folder: What `save` wrote.
        network: The class or function that it was trained with, if that was your own.
        **features: The `asset_features`, `market_features` and `trust_features` of its training,
            which it then uses in every test. They can also be given to `backtest`.
    """
    for name in features:
        checks.known("option", name, _FEATURE_OPTIONS)
    description, weights = storage.read(Path(folder))
    names = [name for name in weights if name.startswith(_UNFINISHED)]
    unfinished = {name.removeprefix(_UNFINISHED): weights.pop(name) for name in names}
    own = description.network
    if own is None and network is not None:
        raise InputError(f"{folder} holds a built-in network: leave network out")
    if own is not None and network is None:
        raise InputError(
            f"{folder} was trained with a network of your own, whose code is not stored: "
            f"open it with olps_agents.load(folder, network={own.name}), or name it as "
            f"'{folder}(network=MODULE:{own.name})'"
        )
    built = build_network(description, network).eval()
    migration.restore_arithmetic(built, description)
    misfit = f"{folder} is damaged: its weights do not fit its description"
    if own is not None:
        given = name_of(network)
        misfit = f"{folder} was saved with another network, {own.name}, than this {given}"
    try:
        built.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{misfit}: {str(error).splitlines()[1].strip()}") from error
    if own is not None and isinstance(built, OwnNetwork) and not built.has_signature(own.signature):
        raise InputError(f"{misfit}: the weights fit, but give other scores")
    return LearnedAgent(description, built, features, unfinished)
