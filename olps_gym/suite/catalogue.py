"""The tasks by name, and as Gymnasium environments."""

from typing import Any

import gymnasium as gym

from olps_gym import checks
from olps_gym.envs.portfolio import PortfolioEnv
from olps_gym.envs.vector import PortfolioVectorEnv
from olps_gym.suite import core_v1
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

    def __init__(self, name: str, suite: str, **options: Any) -> None:
        chosen = task(name, suite)
        super().__init__(chosen.market, **chosen.options | options)


class TaskVectorEnv(PortfolioVectorEnv):
    def __init__(self, name: str, suite: str, **options: Any) -> None:
        chosen = task(name, suite)
        super().__init__(chosen.market, **chosen.options | options)


def register_tasks() -> None:
    """Register an id such as olps_gym/Patience-v1 for each task."""
    for each in (each for suite in _TASKS for each in tasks(suite)):
        gym.register(
            each.id,
            entry_point=f"{__name__}:TaskEnv",
            vector_entry_point=f"{__name__}:TaskVectorEnv",
            kwargs={"name": each.name, "suite": each.suite},
        )
