"""The learned agents, as `olps_gym.registry` finds them. Torch loads only when one is built."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import olps_agents
from olps_agents.settings import ALGORITHMS, algorithm, check_winners
from olps_agents.training_markets import is_long_enough
from olps_gym import Agent, Market, checks
from olps_gym.accounting.terms import Terms
from olps_gym.envs.observations import DEFAULT_WINDOW
from olps_gym.envs.options import OBSERVATION_OPTIONS, REWARD_OPTIONS
from olps_gym.registry import AgentSpec, Copier, Progress
from olps_gym.suite import Task

_OWN_OPTIONS = ("seed", "device", "init", *OBSERVATION_OPTIONS, *REWARD_OPTIONS)
_READ_RETURNS = "eiie", "attention"  # these need a window of past returns


@dataclass(frozen=True)
class _Trainer:
    """`train` with one algorithm, in the form that the registry calls."""

    name: str

    def __call__(
        self, market: Market | list[Market], seed: int, progress: Progress | None, **keywords: Any
    ) -> Agent:
        if isinstance(market, list):  # an early fold may leave one of them only a few rows
            validation = algorithm(self.name).settings(keywords).validation
            delay = keywords.get("delay", 0)
            market = [each for each in market if is_long_enough(each, validation, delay)] or market
        agent = olps_agents.train(self.name, market, seed=seed, progress=progress, **keywords)
        if agent.description.interrupted:
            raise KeyboardInterrupt  # a half-trained agent must not be ranked
        return agent

    def on_task(self, task: Task, seed: int, **params: Any) -> Agent:
        keywords: dict[str, Any] = {
            "seed": seed,
            "budget": task.steps,
            "on_checkpoint": task.checkpoint,
        }
        # Only direct has a memory beyond its window, so the others get at least the default window.
        window = task.options["window"]
        if own_window := algorithm(self.name).window:
            keywords["window"] = own_window
        elif self.name in _READ_RETURNS or (window and self.name != "direct"):
            keywords["window"] = max(window, DEFAULT_WINDOW)
        return olps_agents.train(self.name, task.market, **task.options | keywords | params)

    def check(self, **params: Any) -> None:
        chosen = algorithm(self.name)
        for key in params:
            checks.known(f"{self.name} parameter", key, (*chosen.applicable, *_OWN_OPTIONS))
        chosen.settings(params)

    def check_market(self, market: Market, terms: Terms, **params: Any) -> None:
        check_winners(params, [market])


SPECS = [
    AgentSpec(
        name,
        _Trainer(name),
        tuning=chosen.tuning,
        about=chosen.about,
        family="Learned agent",
        check=_Trainer(name).check,
        check_market=_Trainer(name).check_market,
        on_task=_Trainer(name).on_task,
        named_by=("network", "objective"),
    )
    for name, chosen in ALGORITHMS.items()
]


def saved(folder: Path, **own: Any) -> AgentSpec:
    """Return a saved agent; `own` is its network and features, if it had any of the user's."""
    return AgentSpec(folder.resolve().name, Copier(olps_agents.load(folder, **own)))
