"""A trained network as an agent for `backtest`."""

import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from olps_agents import online, storage
from olps_agents.description import Description
from olps_agents.networks import (
    DirectNetwork,
    DirichletActor,
    EiieNetwork,
    GaussianActor,
    Network,
    RolloutNetwork,
    SquashedActor,
)
from olps_agents.observations import check_observation
from olps_agents.randomness import OwnDraws
from olps_agents.runtime import one_thread
from olps_agents.settings import algorithm
from olps_gym import InputError, View
from olps_gym.accounting.terms import FLOOR
from olps_gym.arrays import Floats
from olps_gym.evaluation.training import Training


class LearnedAgent:
    """What `train` and `load` return. It trades any number of assets, on the CPU.

    Attributes:
        description: How and on what it was trained, and which checkpoint was kept.
        network: Its torch module, which a backtest never changes.
        trained_on: The rows and terms of its training, by which results are marked.
    """

    def __init__(self, description: Description, network: Network) -> None:
        if description.settings.online and (
            description.algorithm != "direct" or network.layout.extras
        ):
            raise InputError(
                "only direct learns online, and from past returns alone: no other features"
            )
        self.description, self.network = description, network
        self.name = description.algorithm
        self.trained_on: Training | None = description.training
        self._playing = network

    @property
    def env_options(self) -> dict[str, Any]:
        return {"observation": self.description.observation, "window": self.network.layout.window}

    @property
    def training_note(self) -> str:
        return self.description.training.note

    def reset(self, view: View) -> None:
        check_observation(view, self.description.layout, self.description.feature_names)
        self._floors = torch.tensor(view.limits[FLOOR], dtype=torch.float32)
        self._first = view.period
        self._random = torch.Generator().manual_seed(self.description.seed)
        learns = self.description.settings.online
        self._playing = copy.deepcopy(self.network) if learns else self.network

    def act(self, view: View) -> Floats:
        settings = self.description.settings
        if settings.online and (view.period - self._first) % online.EVERY == 0:
            assert isinstance(self._playing, RolloutNetwork)
            with one_thread():
                online.learn_from_past(self._playing, view, settings, self._random)
        with torch.inference_mode():
            observation = torch.from_numpy(view.observation).unsqueeze(0)
            return view.project(self._playing.decide(observation, self._floors)[0].numpy())

    def with_online(self, online: bool) -> "LearnedAgent":
        """Return this agent with learning during backtests switched on or off."""
        settings = replace(self.description.settings, online=online)
        return LearnedAgent(
            self.description.model_copy(update={"settings": settings}), self.network
        )

    def save(self, folder: str | Path, *, overwrite: bool = False) -> None:
        """Write the agent to a new folder, all at once or not at all."""
        storage.write(Path(folder), self.description, self.network.state_dict(), overwrite)


def load(folder: str | Path) -> LearnedAgent:
    """Open a saved agent. Nothing in the folder is unpickled or run."""
    description, weights = storage.read(Path(folder))
    network = build_network(description)
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        raise InputError(f"{folder} is damaged: its weights do not fit its description") from error
    return LearnedAgent(description, network)


def build_network(description: Description) -> Network:
    """Return the untrained network that a description calls for."""
    name, settings, layout = description.algorithm, description.settings, description.layout
    algorithm(name)
    if name == "eiie" and layout.window < 2:
        raise InputError(f"eiie needs a window of at least 2, not {layout.window}")
    own = {"ppo": GaussianActor, "ppo-dirichlet": DirichletActor, "eiie": EiieNetwork}
    with OwnDraws(description.seed):
        if name == "direct":
            return DirectNetwork(layout, settings.hidden, settings.members)
        network: Network = own.get(name, SquashedActor)(layout, settings.hidden)
        return network
