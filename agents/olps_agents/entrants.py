"""Learned agents as entrants of benchmarks and studies. Torch loads only when one is built."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import olps_agents
from olps_agents.settings import ALGORITHMS, algorithm
from olps_gym import Agent, InputError, Market, checks
from olps_gym.envs.options import RewardOptions
from olps_gym.studies.entrants import Entrant, Progress, Ready

_OWN_OPTIONS = ("device", "observation", "window", *RewardOptions.__annotations__)


@dataclass(frozen=True)
class _Trainer:
    algorithm: str

    def __call__(
        self, market: Market, seed: int, progress: Progress | None, **keywords: Any
    ) -> Agent:
        agent = olps_agents.train(self.algorithm, market, seed=seed, progress=progress, **keywords)
        if agent.description.interrupted:
            raise KeyboardInterrupt  # a half-trained agent must not be ranked
        return agent

    @property
    def identity(self) -> str:
        return self.algorithm


class _Saved(Ready):
    @property
    def identity(self) -> str:
        return str(self.agent.description.model_dump_json())  # holds the weights' checksum


def names() -> list[str]:
    return list(ALGORITHMS)


def entrant(name: str, params: dict[str, Any]) -> Entrant:
    chosen = algorithm(name)
    for key in params:
        checks.known(f"{name} parameter", key, (*chosen.applicable, *_OWN_OPTIONS))
    chosen.settings(**{key: value for key, value in params.items() if key in chosen.applicable})
    return Entrant(name, _Trainer(name), params, chosen.tuning)


def saved(folder: Path, params: dict[str, Any]) -> Entrant:
    if params:
        raise InputError(f"the saved agent {folder} takes no parameters")
    return Entrant(folder.resolve().name, _Saved(olps_agents.load(folder)))
