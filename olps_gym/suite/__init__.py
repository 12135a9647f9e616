"""Versioned tasks with known best policies, and one score."""

import importlib
from typing import TYPE_CHECKING, Any

from olps_gym.suite.catalogue import task, tasks
from olps_gym.suite.definition import Task
from olps_gym.suite.scoring import Score
from olps_gym.suite.suites import Suite

if TYPE_CHECKING:
    from olps_gym.suite.card import Card, load
    from olps_gym.suite.evaluating import evaluate

__all__ = ["Card", "Score", "Suite", "Task", "evaluate", "load", "task", "tasks"]

_HOMES = {"Card": "card", "load": "card", "evaluate": "evaluating"}  # slow to import


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
