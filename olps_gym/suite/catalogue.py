"""The tasks by name, and as Gymnasium environments."""

from dataclasses import replace
from typing import Any

from olps_gym import checks
from olps_gym.envs.portfolio import PortfolioEnv
from olps_gym.envs.vector import PortfolioVectorEnv
from olps_gym.suite import core_v1, ids
from olps_gym.suite.definition import Task
from olps_gym.suite.versions import LATEST

_TASKS = {"core-v1": core_v1.TASKS}


def tasks(suite: str = LATEST) -> list[Task]:
    """Return a suite's tasks."""
    return list(_TASKS[checks.known("suite", suite, _TASKS)])


def task(name: str, suite: str = LATEST) -> Task:
    """Return a task by its name, such as "patience"."""
    by_name = {each.name: each for each in tasks(suite)}
    return by_name[checks.known("task", name, by_name)]


class TaskEnv(PortfolioEnv):
    """A task's environment. Any option that is given replaces the task's."""

    def __init__(self, name: str, suite: str, trainer: int | None = None, **options: Any) -> None:
        super().__init__(**_keywords(name, suite, trainer) | options)


class TaskVectorEnv(PortfolioVectorEnv):
    def __init__(self, name: str, suite: str, trainer: int | None = None, **options: Any) -> None:
        super().__init__(**_keywords(name, suite, trainer) | options)


def register_tasks() -> None:
    """Register an id such as olps_gym/Patience-v1 for each task."""
    for each in (each for suite in _TASKS for each in tasks(suite)):
        ids.registered(each.name, each.suite)


def _keywords(name: str, suite: str, trainer: int | None) -> dict[str, Any]:
    chosen = replace(task(name, suite), _trainer=trainer)
    return {"market": chosen.market, **chosen.options}
