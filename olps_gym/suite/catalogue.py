"""The suites and their tasks by name, and as Gymnasium environments."""

from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from olps_gym import checks
from olps_gym.envs.portfolio import PortfolioEnv
from olps_gym.envs.vector import PortfolioVectorEnv
from olps_gym.errors import InputError
from olps_gym.registry import imported
from olps_gym.suite import core_v1, finance_v1
from olps_gym.suite.definition import Task, changed
from olps_gym.suite.suites import Suite

PLUGINS = "olps_gym.suites"  # the entry points by which other packages add suites
DEFAULT = core_v1.SUITE.name
BUILT_IN = {each.name: each for each in (core_v1.SUITE, finance_v1.SUITE)}


def find(suite: str | Suite) -> Suite:
    """Return a built-in suite, one that a package offers, or the one at module:NAME."""
    if isinstance(suite, Suite):
        return suite
    if not isinstance(suite, str):
        raise InputError(f"give a Suite or its name, not {suite!r}: Suite('mine-v1', [task])")
    if suite in BUILT_IN:
        return BUILT_IN[suite]
    points = entry_points(group=PLUGINS)
    if len(places := sorted({each.value for each in points.select(name=suite)})) > 1:
        raise InputError(
            f"several packages have a suite {suite!r}: name it as {' or '.join(places)}"
        )
    if not places and ":" not in suite:
        unknown = checks.unknown("suite", suite, [*BUILT_IN, *sorted(points.names)])
        raise InputError(f"{unknown}; or give module:NAME")
    place = places[0] if places else suite
    if not isinstance(found := imported(place, Path()), Suite):
        raise InputError(f"{place} is a {type(found).__name__}, not an olps_gym.suite.Suite")
    return found


def tasks(suite: str | Suite = DEFAULT) -> list[Task]:
    """Return a suite's tasks."""
    return list(find(suite).tasks)


def task(name: str, suite: str | Suite | None = None) -> Task:
    """Return a task by its name, such as "patience"; by default from any built-in suite."""
    if suite is not None:
        return find(suite).task(name)
    by_name = {each.name: each for own in BUILT_IN.values() for each in own.tasks}
    return by_name[checks.known("task", name, by_name)]


class TaskEnv(PortfolioEnv):
    """A task's environment. Any option that is given replaces the task's."""

    def __init__(self, **keywords: Any) -> None:
        super().__init__(**_options(**keywords))


class TaskVectorEnv(PortfolioVectorEnv):
    def __init__(self, **keywords: Any) -> None:
        super().__init__(**_options(**keywords))


def _options(
    name: str = "", suite: str = "", task: Any = None, trainer: int | None = None, **options: Any
) -> dict[str, Any]:
    chosen = task or find(suite).task(name)
    chosen = chosen if trainer is None else changed(chosen, _trainer=trainer)
    return {"market": chosen.market, **chosen.options, **options}
