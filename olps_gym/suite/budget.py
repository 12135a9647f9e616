"""What a trainer may see and spend while it attempts a task."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from olps_gym.arrays import Ints
from olps_gym.envs.families import Family
from olps_gym.markets.market import Market
from olps_gym.markets.processes import Paths
from olps_gym.meter import METER

_ATTEMPTS: list[Attempt] = []  # of this process, so that a trainer's own threads count too


@dataclass
class Attempt:
    """One training for `evaluate`, as far as it has come."""

    seed: int
    declared: bool = False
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


@contextmanager
def attempting(seed: int) -> Iterator[Attempt]:
    _ATTEMPTS.append(attempt := Attempt(seed))
    try:
        yield attempt
    finally:
        _ATTEMPTS.remove(attempt)


class Blind(Family):
    """A task's markets without their answers. Each row that is taken by hand counts as a step."""

    def __call__(self, seed: int = 0) -> Market:
        market = self.market(seed)
        METER.steps += len(market)
        return market

    def market(self, seed: int, **instead: Any) -> Market:
        return super().market(seed, **instead).blinded()

    def draw(self, seeds: Ints, periods: int) -> Paths:
        paths = super().draw(seeds, periods)
        return paths._replace(drifts=np.broadcast_to(np.nan, paths.drifts.shape))
