"""What a trainer may see and spend while it attempts a task."""

from __future__ import annotations

import multiprocessing
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from olps_gym.meter import METER

_ATTEMPTS: list[Attempt] = []  # of this process, so that a trainer's own threads count too
_SEED = "olps_gym.trainer"


@dataclass
class Attempt:
    """One training for `evaluate`, as far as it has come.

    Attributes:
        declared: Whether the trainer has stated any of its steps.
        history: The rows of the history that it has asked for.
        incomplete: Once it has ended, whether it may have taken steps that could not be counted.
    """

    seed: int
    declared: bool = False
    history: int = 0
    incomplete: bool = False
    curve: list[tuple[int, float]] = field(default_factory=list)
    _first_step: int = field(default_factory=lambda: METER.steps)
    _began: float = field(default_factory=time.process_time)

    @property
    def steps(self) -> int:
        return int(METER.steps - self._first_step)

    @property
    def seconds(self) -> float:
        return time.process_time() - self._began

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the count of steps, and the clock."""
        before = time.process_time()
        with METER.paused():
            yield
        self._began += time.process_time() - before


def current_attempt() -> Attempt | None:
    return _ATTEMPTS[-1] if _ATTEMPTS else None


def inherited_seed() -> int | None:
    """Return the seed of the trainer that started this process, if one did."""
    seed = _inherited().get(_SEED)
    return None if seed is None else int(seed)


@contextmanager
def attempting(seed: int) -> Iterator[Attempt]:
    _ATTEMPTS.append(attempt := Attempt(seed))
    outer_seed, _inherited()[_SEED] = _inherited().get(_SEED), _SentSeed(seed)
    METER.incomplete = False
    try:
        yield attempt
    finally:
        attempt.incomplete, _inherited()[_SEED] = METER.incomplete, outer_seed
        _ATTEMPTS.remove(attempt)


def note_other_process() -> None:
    """Note that work has gone to a process whose steps cannot be counted."""
    METER.incomplete = True


class _SentSeed(int):
    """A trainer's seed. It is pickled only when the trainer starts a process without forking."""

    def __reduce__(self) -> tuple[Any, ...]:
        note_other_process()
        return int, (int(self),)


def _inherited() -> dict[str, Any]:
    """Return the settings that `multiprocessing` hands to new processes, by any start method.

    It has no public name for them; a test guards this. An environment variable would not do, since
    a fork server keeps those that it was started with.
    """
    settings: dict[str, Any] = vars(multiprocessing.current_process())["_config"]
    return settings


if hasattr(os, "register_at_fork"):  # Windows cannot fork
    os.register_at_fork(after_in_parent=note_other_process)
