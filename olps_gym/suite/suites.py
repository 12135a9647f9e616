"""A suite: some tasks under one name and version."""

from collections.abc import Iterable

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.markets.names import repeated
from olps_gym.suite import ids
from olps_gym.suite.definition import Task, changed, known_as

# A card's table has a column for each task, beside these.
_COLUMNS = {"agent", "Agent", "#", "rank", "score", "Score", "low", "high", "error", "unclipped"}
_COLUMNS |= {"iqm", "iqm_low", "iqm_high", "subset_score", "subset_low", "subset_high"}
_COLUMNS |= {"seeds", "steps", "cpu_seconds", "mark", "caveat"}
_TO_BE_BUILT_IN = {*ids.BUILT_IN}  # importing the package creates these, before any user can
_KEPT = {"olps_gym", *(ids.name_and_version(name)[0] for name in ids.BUILT_IN)}


class Suite:
    """Tasks whose scores are averaged into one. Creating it registers their ids with Gymnasium.

    Args:
        name: With a version, such as "mine-v1". Raise the version whenever a task changes.
        tasks: They may come from other suites.

    Attributes:
        tasks: Copies of them, which belong to this suite.
    """

    def __init__(self, name: str, tasks: Iterable[Task]) -> None:
        self.name = ids.checked_name("suite", name)
        given = list(tasks) if isinstance(tasks, Iterable) else []
        if not given or not all(isinstance(each, Task) for each in given):
            raise InputError(f"the suite {name} needs a list of one or more Task, not {tasks!r}")
        self.tasks = tuple(changed(each, suite=name) for each in given)
        if twice := repeated([*map(ids.id_of, self.tasks)]):
            raise InputError(f"two tasks of {name} would both be {twice[0]}: rename one")
        if taken := _COLUMNS & {each.name for each in given}:
            raise InputError(f"a card has a column {min(taken)!r} already: rename that task")
        if name in _TO_BE_BUILT_IN:
            _TO_BE_BUILT_IN.remove(name)
            self.tasks = tuple(known_as(each, ids.id_of(each)) for each in self.tasks)
        elif ids.name_and_version(name)[0] in _KEPT:
            raise InputError(f"the name {name} is kept for the built-in suites: choose another")
        for each in self.tasks:
            ids.registered(each)

    def task(self, name: str) -> Task:
        """Return a task by its name."""
        by_name = {each.name: each for each in self.tasks}
        return by_name[checks.known("task", name, by_name)]

    def chosen(self, names: str | Iterable[str] | None) -> list[Task]:
        """Return the tasks of these names, or all, in the suite's order."""
        kept = chosen_names(names, [each.name for each in self.tasks])
        return [each for each in self.tasks if each.name in kept]

    def __repr__(self) -> str:
        return f"Suite({self.name}: {', '.join(each.name for each in self.tasks)})"


def chosen_names(names: str | Iterable[str] | None, known: list[str]) -> list[str]:
    if names is None:
        return known
    listed = [names] if isinstance(names, str) else names
    if not (asked := {checks.known("task", name, known) for name in listed}):
        raise InputError(f"tasks must name one or more of: {', '.join(known)}")
    return [name for name in known if name in asked]
