"""Baselines, learned agents and users' own, behind one way of making an agent."""

from __future__ import annotations

import copy
import importlib
import inspect
import pickle
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.evaluation.view import Agent, name_of
from olps_gym.markets.market import Market
from olps_gym.tuning import Range

Progress = Callable[[float], None]


@dataclass(frozen=True)
class Entrant:
    """A recipe for an agent.

    Attributes:
        name: What tables call it.
        build: An agent's class or a function that returns an agent. One with a parameter named
            `market` is a trainer: it is given the rows it may learn from, and the terms.
        params: Fixed keywords for `build`.
        tuning: The ranges of the keywords that a study may tune.
    """

    name: str
    build: Callable[..., Agent]
    params: Mapping[str, Any] = field(default_factory=dict)
    tuning: Mapping[str, Range] = field(default_factory=dict)

    @property
    def trains(self) -> bool:
        return self._takes("market")

    @property
    def varies(self) -> bool:
        """Whether seeds matter to it."""
        return (self.trains or self._takes("seed")) and "seed" not in self.params

    def make(
        self,
        rows: Market | None,
        seed: int,
        terms: Mapping[str, Any],
        chosen: Mapping[str, Any],
        progress: Progress | None = None,
    ) -> Agent:
        """Build the agent with its `chosen` parameters, training it on `rows` if it trains."""
        offered: dict[str, Any] = {"seed": seed, "progress": progress}
        keywords = {name: value for name, value in offered.items() if self._takes(name)}
        if self.trains:
            if rows is None:
                raise InputError(f"{self.name} has no rows to train on: start the test later")
            parameters = inspect.signature(self.build).parameters.values()
            takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
            keywords |= {k: v for k, v in terms.items() if takes_any or self._takes(k)}
            # A copy, because a slice shares its memory with the rows after it.
            keywords["market"] = pickle.loads(pickle.dumps(rows))
        return self.build(**{**keywords, **self.params, **chosen})

    def _takes(self, parameter: str) -> bool:
        return parameter in inspect.signature(self.build).parameters


def resolve(
    use: str | Callable[..., Agent], params: Mapping[str, Any] | None = None, near: Path = Path()
) -> Entrant:
    """Find an agent by name, as a saved agent's folder, as module:Name, or as the object itself.

    Args:
        use: What to find.
        params: Fixed keywords, which are checked now.
        near: The folder from which paths and users' modules are looked up.
    """
    params = dict(params or {})
    if not isinstance(use, str):
        return _own(use, params)
    providers = [point.load() for point in entry_points(group="olps_gym.entrants")]
    for provider in providers:
        if use in provider.names():
            named: Entrant = provider.entrant(use, params)
            return named
    for provider in providers:
        if hasattr(provider, "saved") and use and (near / use).is_dir():
            saved: Entrant = provider.saved(near / use, params)
            return saved
    if ":" in use:
        return _own(_import(use, near), params)
    unknown = checks.unknown("agent", use, [name for each in providers for name in each.names()])
    raise InputError(f"{unknown}; or give module:Class, or a saved agent's folder")


@dataclass(frozen=True)
class Ready:
    """Builds copies of an agent that exists already."""

    agent: Any

    def __call__(self) -> Agent:
        agent: Agent = copy.deepcopy(self.agent)
        return agent


def _own(build: Any, params: dict[str, Any]) -> Entrant:
    if hasattr(build, "act") and not isinstance(build, type):
        if params:
            raise InputError(f"{name_of(build)} is built already: give its class to set parameters")
        return Entrant(name_of(build), Ready(build))
    if not callable(build):
        raise InputError(
            f"{build!r} is not an agent, an agent's class, or a function that returns one"
        )
    name = getattr(build, "__name__", type(build).__name__)
    try:
        inspect.signature(build).bind_partial(**params)
    except TypeError as error:
        raise InputError(f"{name} {error}") from error
    return Entrant(name, build, params, getattr(build, "tuning", {}))


def _import(reference: str, near: Path) -> Any:
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        near, module = (near / module).parent, Path(module).stem
    if str(near.resolve()) not in sys.path:
        sys.path.insert(0, str(near.resolve()))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), name)
    except Exception as error:  # whatever the user's module raises as it loads
        raise InputError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
