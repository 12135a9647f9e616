"""From a name, a folder or module:Class to an agent, for Python and for every command."""

from __future__ import annotations

import copy
import importlib
import inspect
import re
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

from olps_gym import checks, parameters
from olps_gym.accounting import flows, rates
from olps_gym.accounting.terms import Terms
from olps_gym.envs.options import REWARD_OPTIONS, terms_among
from olps_gym.errors import InputError, explain
from olps_gym.evaluation.agent import Agent, Profile, is_agent
from olps_gym.evaluation.audit import audit
from olps_gym.markets.market import Market
from olps_gym.reading.side_tables import is_file
from olps_gym.reading.universes import most_traded
from olps_gym.tuning import Range

PLUGINS = "olps_gym.agents"  # the entry points by which other packages add agents
# Our own agents also use entry points, because the core does not import them.
_OURS = "olps_gym.builtin"

# Parameters whose values may be code, which text names as module:Name.
_CODE = {"network", "objective", "reward", "forecast"}
_CODE |= {"features", "asset_features", "market_features"}

Progress = Callable[[float], None]


@dataclass(frozen=True)
class AgentSpec:
    """How to make an agent, anew for each seed and fold.

    Attributes:
        name: What tables call it.
        build: An agent's class or a function that returns an agent. One with a parameter named
            `market` is a trainer: it is given the rows it may learn from, and the terms.
        params: Fixed keywords for `build`.
        tuning: The ranges of the keywords that a study may tune.
        about: Its idea in one line.
        family: Under which heading `olps-gym list` shows it.
        check: A function that is given the keywords, and rejects bad ones before any work starts.
        check_market: The same, given a market and its terms before the keywords.
        on_task: A function that trains the agent, given a task of the suite, a seed and the
            keywords.
        named_by: The keywords that make it another agent, and so become part of its name.
    """

    name: str
    build: Callable[..., Agent]
    params: Mapping[str, Any] = field(default_factory=dict)
    tuning: Mapping[str, Range] = field(default_factory=dict)
    about: str = ""
    family: str = ""
    check: Callable[..., object] | None = None
    on_task: Callable[..., Agent] | None = None
    named_by: tuple[str, ...] = ()
    check_market: Callable[..., object] | None = None

    @property
    def trains(self) -> bool:
        return self._takes("market")

    @property
    def varies(self) -> bool:
        """Whether the agent's results depend on the seed."""
        return (self.trains or self._takes("seed")) and "seed" not in self.params

    @property
    def is_long_only(self) -> bool:
        """Whether the agent is known to be long-only before it is built."""
        declares = self.build.agent if isinstance(self.build, Copier) else self.build
        return getattr(declares, "long_only", False) is True

    def with_params(self, params: Mapping[str, Any]) -> AgentSpec:
        """Return this spec with more fixed keywords, which are checked now."""
        merged = {**self.params, **params}
        if self.check is not None:
            self.check(**merged)
        elif merged and isinstance(self.build, Copier):
            raise InputError(f"{self.name} is already built, so it takes no parameters")
        try:
            inspect.signature(self.build).bind_partial(**merged)
        except TypeError as error:
            raise InputError(f"{self.name} {error}") from error
        return replace(self, params=merged)

    def make(
        self,
        rows: Market | list[Market] | None = None,
        seed: int = 0,
        options: Mapping[str, Any] | None = None,
        tuned: Mapping[str, Any] | None = None,
        progress: Progress | None = None,
    ) -> Agent:
        """Build the agent with its `tuned` parameters, training it on `rows` if it trains."""
        offered: dict[str, Any] = {"seed": seed, "progress": progress}
        keywords = {name: value for name, value in offered.items() if self._takes(name)}
        if self.trains:
            if rows is None:
                raise InputError(f"{self.name} has no rows to train on: start the test later")
            parameters = inspect.signature(self.build).parameters.values()
            takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
            # Copies, because a slice shares its memory with the rows after it.
            own = [each.blinded().copy() for each in ([rows] if isinstance(rows, Market) else rows)]
            known = flows.within(options or {}, own)
            known.pop("riskless", None)  # it only measures the test
            if "cash" in known:
                known["cash"] = rates.known_by(known["cash"], own)
            for name, value in known.items():
                # A trainer may have a setting of its own that is named like one of the reward's.
                is_its_own = name in REWARD_OPTIONS and hasattr(self.build, name)
                if (takes_any or self._takes(name)) and not is_its_own:
                    keywords[name] = value
            keywords["market"] = own[0] if isinstance(rows, Market) else own
        return self.build(**{**keywords, **self.params, **(tuned or {})})

    def audit(self, market: Market, **terms: Any) -> None:
        """Run `audit`. An agent that trains learns from the first half, and trades the second."""
        start = len(market) // 2 if self.trains else 0
        options = terms | Terms.on(market, **terms_among(terms)).keywords_on(market)
        agent = self.make(market[:start] if start else None, options=options)
        audit(agent, market, start=start, **options)

    def _takes(self, parameter: str) -> bool:
        return parameter in inspect.signature(self.build).parameters


@dataclass(frozen=True)
class Copier:
    """Builds copies of an agent that exists already."""

    agent: Agent

    def __call__(self) -> Agent:
        return copy.deepcopy(self.agent)


def resolve(use: Any, params: Mapping[str, Any] | None = None, near: Path = Path()) -> AgentSpec:
    """Find an agent by name, as a saved agent's folder, as module:Name, or as the object itself.

    Args:
        use: What to find. Text may end in parameters, as "olmar(window=10)" does, and a dict may
            hold `use` with `params` and a `name`.
        params: Fixed keywords.
        near: The folder from which paths and users' modules are looked up.
    """
    if isinstance(use, Mapping) and "use" in use:
        for key in use:
            checks.known("key of an agent", key, ("use", "name", "params"))
        spec = resolve(use["use"], {**use.get("params", {}), **(params or {})}, near)
        return replace(spec, name=use.get("name", spec.name))
    if not isinstance(use, str):
        return _named(_spec_of(use).with_params(with_code(params or {}, near)), params or {})
    reference, written = (use, {}) if (near / use).is_dir() else parameters.in_brackets(use)
    spec = _find(reference, with_code({**written, **(params or {})}, near), near)
    return _named(replace(spec, name=use) if written else spec, params or {})


def name_with(name: str, params: Mapping[str, Any]) -> str:
    """Write a name with parameters, as "direct(objective=sharpe)". Functions show their name."""
    pairs = [
        f"{key}={value if isinstance(value, str) else getattr(value, '__name__', 'own')}"
        for key, value in params.items()
        if value is not None
    ]
    return f"{name}({', '.join(pairs)})" if pairs else name


def _named(spec: AgentSpec, given: Mapping[str, Any]) -> AgentSpec:
    own = {key: spec.params[key] for key in spec.named_by if key in given}
    return replace(spec, name=name_with(spec.name, own))


def with_code(params: Mapping[str, Any], near: Path = Path()) -> dict[str, Any]:
    """Import the networks, objectives, rewards and features that are given as module:Name."""
    return {
        key: imported(value, near)
        if key in _CODE and isinstance(value, str) and ":" in value
        else value
        for key, value in params.items()
    }


def universe_of(given: Any, near: Path = Path()) -> Any:
    """Return the universe that text stands for: most_traded(100), module:function, or a file."""
    if not isinstance(given, str):
        return given
    if call := re.fullmatch(r"most[_-]traded\((.*)\)", given.strip()):
        items = parameters.split(call[1])
        pairs = (
            v if "=" in v else f"{k}={v}" for k, v in zip(("count", "every"), items, strict=False)
        )
        found = parameters.parse(pairs)
        if len(items) > 2 or not {"count"} <= found.keys() <= {"count", "every"}:
            raise InputError(f"write most_traded(100) or most_traded(100, every=QE), not {given}")
        return most_traded(**found)
    return imported(given, near) if ":" in given and not is_file(given) else near / given


def make_agent(use: Any, /, **params: Any) -> Agent:
    """Return the agent behind a name, a saved agent's folder or module:Class, for `backtest`."""
    spec = resolve(use, params)
    if spec.trains:
        raise InputError(f"{spec.name} is untrained: train it, and give the agent or its folder")
    return spec.make()


def available() -> dict[str, AgentSpec]:
    """Return every agent that has a name. A plugin that is broken or clashes gets a warning."""
    specs = _built_in()
    for name, points in _plugins().items():
        try:
            if name in specs:
                raise InputError(f"the agent {name!r} of {_packages(points)} has a built-in's name")
            specs[name] = _load_plugin(name, points)
        except InputError as error:
            warnings.warn(f"{error}; it is left out", stacklevel=2)
    return specs


def _find(use: str, params: Mapping[str, Any], near: Path) -> AgentSpec:
    if use in (built_in := _built_in()):
        return built_in[use].with_params(params)
    plugins, folder = _plugins(), near / use
    # A plugin hides a folder of its name, unless that holds a saved agent.
    if use and folder.is_dir() and (use not in plugins or (folder / "agent.json").exists()):
        saved: AgentSpec = entry_points(group=_OURS)["learned"].load().saved(folder, **params)
        return saved
    if use in plugins:
        return _load_plugin(use, plugins[use]).with_params(params)
    if ":" in use:
        return _spec_of(imported(use, near)).with_params(params)
    unknown = checks.unknown("agent", use, [*built_in, *plugins])
    raise InputError(f"{unknown}; or give module:Class, or a saved agent's folder")


def _built_in() -> dict[str, AgentSpec]:
    modules = [point.load() for point in entry_points(group=_OURS)]
    return {spec.name: spec for module in modules for spec in module.SPECS}


def _plugins() -> dict[str, list[EntryPoint]]:
    points = entry_points(group=PLUGINS)
    return {name: list(points.select(name=name)) for name in sorted(points.names)}


def _load_plugin(name: str, points: list[EntryPoint]) -> AgentSpec:
    packages = _packages(points)
    if len(points) > 1:
        ways = " or ".join(point.value for point in points)
        raise InputError(f"{packages} each have an agent {name!r}: name it as {ways}")
    try:
        return replace(_spec_of(points[0].load()), name=name, family=f"From {packages}")
    except (Exception, SystemExit) as error:  # whatever the package raises as it loads
        raise InputError(f"cannot load {name!r} of {packages}: {explain(error)}") from error


def _packages(points: list[EntryPoint]) -> str:
    return " and ".join(point.dist.name if point.dist else point.module for point in points)


def _spec_of(use: Any) -> AgentSpec:
    if isinstance(use, AgentSpec):
        return use
    if is_agent(use):
        profile = Profile.of(use)
        return AgentSpec(profile.name, Copier(use), check_market=profile.check_market)
    if not callable(use):
        raise InputError(
            f"{use!r} is not an agent, an agent's class, or a function that returns one"
        )
    name, about = getattr(use, "__name__", type(use).__name__), inspect.getdoc(use) or ""
    check = getattr(use, "check_market", None)
    return AgentSpec(
        name,
        use,
        tuning=getattr(use, "tuning", {}),
        about=about.partition("\n")[0],
        check_market=partial(_check_built, use) if check and isinstance(use, type) else check,
    )


def _check_built(kind: type, market: Market, terms: Terms, /, **params: Any) -> None:
    if not (spec := AgentSpec("", kind, params)).trains:
        spec.make().check_market(market, terms)  # type: ignore[attr-defined]


def imported(reference: str, near: Path) -> Any:
    """Return the object at module:Name. The module may be a file, or lie in the folder `near`."""
    module, _, name = reference.rpartition(":")
    if module.endswith(".py"):
        near, module = (near / module).parent, Path(module).stem
    if str(near.resolve()) not in sys.path:
        sys.path.insert(0, str(near.resolve()))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:  # whatever the user's module raises as it loads
        raise InputError(f"cannot load {reference}: {explain(error)}") from error
