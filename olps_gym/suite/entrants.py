"""From whatever `evaluate` is given to a way of making an agent for a task and a seed."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from olps_gym.errors import InputError
from olps_gym.evaluation.agent import is_agent
from olps_gym.evaluation.policy_agent import PolicyAgent
from olps_gym.markets.names import repeated
from olps_gym.registry import AgentSpec, Copier, resolve
from olps_gym.suite.definition import Task, problem_of


@dataclass(frozen=True)
class Entrant:
    """An agent of the suite.

    Attributes:
        trainer: Takes a task, a seed and the spec's parameters. Without one, nothing is trained.
    """

    spec: AgentSpec
    trainer: Callable[..., Any] | None

    def varies_on(self, task: Task) -> bool:
        """Whether its score depends on the seed, through itself or through the task's market."""
        if self.trainer is not None or self.spec.varies:
            return True
        # An agent that exists already may have learned one seed's history.
        return problem_of(task).continues and not isinstance(self.spec.build, Copier)

    def make(self, task: Task, seed: int) -> Any:
        if self.trainer is None:
            return self.spec.make(seed=seed)
        return self.trainer(task, seed, **self.spec.params)


def entrants(agents: Any) -> list[Entrant]:
    """Find the agents of a list, or of a dict by name."""
    if isinstance(agents, str) or not isinstance(agents, Sequence | Mapping) or not agents:
        raise InputError(f"agents must be a non-empty list or dict, not {agents!r}")
    if isinstance(agents, Mapping):
        specs = [replace(resolve(use), name=str(name)) for name, use in agents.items()]
    else:
        specs = [*map(resolve, agents)]
    if twice := repeated([spec.name for spec in specs]):
        raise InputError(f"two agents are called {twice[0]!r}: give each a name, in a dict")
    return [*map(_entrant, specs)]


def _entrant(spec: AgentSpec) -> Entrant:
    """Tell them apart by what they must be given: a task and a seed, observations, or nothing."""
    if spec.on_task is not None:
        return Entrant(spec, spec.on_task)
    build: Any = spec.build
    parameters = inspect.signature(getattr(build, "forward", build)).parameters
    needed = [
        name
        for name, each in parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.default is each.empty or name == "seed")
        and name not in spec.params
    ]
    if len(needed) == 2 and not spec.trains:
        return Entrant(spec, build)
    if needed in ([], ["seed"]) or is_agent(build):
        return Entrant(spec, None)
    if len(needed) == 1 and needed[0] not in ("task", "market") and not isinstance(build, type):
        return Entrant(replace(spec, build=Copier(PolicyAgent(build))), None)
    raise InputError(
        f"{spec.name} takes ({', '.join(needed)}), but a trainer for the suite takes (task, seed), "
        "and finds its markets in task.market"
    )
