"""A task's markets for training, for the test and for the learning curve, which never overlap."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from olps_gym.arrays import Ints
from olps_gym.envs.families import MOST_SEED, SEEDS, Family
from olps_gym.generators.process import DRAWN_IN_BULK, Paths
from olps_gym.markets.market import Market
from olps_gym.meter import METER

TRAINING, TEST, CURVE, HISTORIES = range(4)
MOST_MARKETS = 2**24  # of each stream but that of training
_FOR_TRAINING = SEEDS - HISTORIES * MOST_MARKETS


@dataclass(frozen=True, eq=False, repr=False)
class TaskFamily(Family):
    """Families that differ in their `stream` give the generator different seeds."""

    stream: int = TRAINING

    def generator_seed(self, seed: int) -> int:
        if self.generator in DRAWN_IN_BULK:
            return seed + 4 * MOST_SEED * self.stream
        # A user's generator may seed a library that takes only 32 bits.
        if self.stream == TRAINING:
            return seed % _FOR_TRAINING
        return SEEDS - self.stream * MOST_MARKETS + seed % MOST_MARKETS


class Blind(TaskFamily):
    """A task's markets without their answers. Each row that is drawn directly counts as a step."""

    def __call__(self, seed: int = 0) -> Market:
        market = self.market(seed)
        METER.steps += len(market)
        return market

    def market(self, seed: int, **instead: Any) -> Market:
        return super().market(seed, **instead).blinded()

    def draw(self, seeds: Ints, periods: int) -> Paths:
        paths = super().draw(seeds, periods)
        return paths._replace(drifts=np.broadcast_to(np.nan, paths.drifts.shape))


@dataclass(frozen=True, eq=False, repr=False)
class Drawn(TaskFamily):
    """The markets of a test, which are drawn once for all the agents."""

    markets: list[Market] = field(default_factory=list)
    process = None

    def market(self, seed: int, **instead: Any) -> Market:
        return self.markets[seed]
