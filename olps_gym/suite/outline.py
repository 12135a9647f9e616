"""What a card knows of its suite's tasks, so that it opens without the code behind them."""

import math
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, ConfigDict

from olps_gym.errors import InputError
from olps_gym.markets.market import Market
from olps_gym.suite import catalogue
from olps_gym.suite.definition import Task, problem_of


class TaskOutline(BaseModel):
    """A task's description, and enough of its figures to tell it from a changed one.

    Attributes:
        equal_weights: Whether its baseline is equal weights.
        settings: Its budget, its history and those of its options that are numbers or text.
        yardsticks: What the best policy and the baseline earn on the test of seed 0, if it was run.
        fields: A weighted mean of the fields of one of its markets, if it was run.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    name: str
    asks_for: str = ""
    about: str = ""
    equal_weights: bool = True
    settings: str = ""
    yardsticks: tuple[float, float] | None = None
    fields: float | None = None

    @classmethod
    def of(cls, task: Task, yardsticks: tuple[float, float] | None = None) -> "TaskOutline":
        problem = problem_of(task)
        named = {"steps": task.steps, "history": task.history, **problem.given}
        plain = (f"{k}={v!r}" for k, v in sorted(named.items()) if isinstance(v, int | float | str))
        return cls(
            name=task.name,
            asks_for=task.asks_for,
            about=task.about,
            equal_weights=problem.given_baseline is None and "exposure" not in problem.given,
            settings=", ".join(plain),
            yardsticks=yardsticks,
            fields=yardsticks and _fields_of(problem.family.sample),
        )

    @property
    def figures(self) -> list[float]:
        return [each for each in (*(self.yardsticks or ()), self.fields) if each is not None]


def _fields_of(market: Market) -> float:
    """Unlike a digest, this number survives another machine's rounding."""
    if market.indicators is None:
        return 0.0
    values = np.arcsinh(np.nan_to_num(market.indicators)).ravel()
    return float(values @ np.sin(np.arange(len(values))) / len(values) ** 0.5)


def outlines_of(suite: str, stored: Sequence[TaskOutline]) -> list[TaskOutline]:
    """Return a built-in suite's tasks, or else the stored ones, if there are any."""
    if suite in catalogue.BUILT_IN:
        return [*map(TaskOutline.of, catalogue.tasks(suite))]
    return [*stored]


def merged(suite: str, cards: Sequence[Sequence[TaskOutline]]) -> list[TaskOutline]:
    """Return the tasks of some cards of one suite, unless they show that the suite has changed."""
    refusal = f"these cards have different suites under the name {suite}"
    way_out = "score the agents again on one, and raise its version whenever a task changes"
    if len({frozenset(each.name for each in card) for card in cards}) > 1:
        raise InputError(f"{refusal}, with other tasks: {way_out}")
    found: dict[str, TaskOutline] = {}
    for task in (each for card in cards for each in card):
        known = found.setdefault(task.name, task)
        pairs = zip(known.figures, task.figures, strict=False)
        if known.settings != task.settings or not all(
            math.isclose(*x, abs_tol=1e-6) for x in pairs
        ):
            raise InputError(f"{refusal}, in which {task.name} differs: {way_out}")
        found[task.name] = known if known.yardsticks else task
    return [*found.values()]
