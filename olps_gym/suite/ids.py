"""The tasks' names in Gymnasium."""

import re
from typing import Any, Protocol

import gymnasium as gym

from olps_gym.errors import InputError
from olps_gym.suite.budget import note_other_process

BUILT_IN = "core-v1", "finance-v1"
_HOME = "olps_gym.suite.catalogue"


class Named(Protocol):
    name: str
    suite: str


def checked_name(kind: str, name: object) -> str:
    if not (isinstance(name, str) and name.isprintable() and re.search(r"[^\W_]", name)):
        raise InputError(f"a {kind}'s name must be a line of text with a letter, not {name!r}")
    if "," in name:
        raise InputError(f"a {kind}'s name may have no comma, since lists use those: {name!r}")
    return name


def name_and_version(suite: str) -> tuple[str, int | None]:
    """Return ("core", 1) for "core-v1"."""
    found = re.fullmatch(r"(.+)-v(\d+)", suite)
    return (suite, None) if found is None else (found[1], int(found[2]))


def id_of(task: Named, seed: int | None = None) -> str:
    """Return a task's id, or that of its markets as the trainer of one seed may see them."""
    suite, version = name_and_version(task.suite or "task")
    space = "olps_gym" if task.suite in BUILT_IN else re.sub(r"\W+", "-", suite)
    name = re.sub(r"[\W_]", "", task.name.title()) + ("" if seed is None else f"-seed{seed}")
    return f"{space}/{name}-v{version or 0}"


def registered(task: Named, seed: int | None = None) -> str:
    """Return that id, which from now on stands for this task, and no earlier one of its name."""
    # A built-in task goes by its name, so that its environment's spec can be written as JSON.
    kwargs: dict[str, Any] = {"name": task.name, "suite": task.suite}
    kwargs = kwargs if task.suite in BUILT_IN else {"task": task}
    kwargs |= {} if seed is None else {"trainer": seed}
    if (known := gym.registry.get(env_id := id_of(task, seed))) is None or known.kwargs != kwargs:
        gym.registry.pop(env_id, None)
        gym.register(
            env_id,
            entry_point=f"{_HOME}:TaskEnv",
            vector_entry_point=f"{_HOME}:TaskVectorEnv",
            kwargs=kwargs,
        )
    return env_id


class TrainersId(str):
    """A task's id, which arrives in another process as that of the trainer's own markets.

    A process that the trainer did not start, such as a cluster's worker, knows of no trainer. It
    would show the answers, and one history to every seed.
    """

    __slots__ = ("stands_for",)
    stands_for: tuple[Named, int]

    @classmethod
    def of(cls, task: Named, seed: int) -> "TrainersId":
        made = cls(registered(task))
        made.stands_for = task, seed
        return made

    def __deepcopy__(self, memo: dict[int, Any]) -> "TrainersId":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        note_other_process()
        return registered, self.stands_for
