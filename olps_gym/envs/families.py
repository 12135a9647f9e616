"""Generators: a market for every seed."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from olps_gym import checks
from olps_gym.arrays import Floats, Ints
from olps_gym.errors import InputError, explain, pass_on_interrupt
from olps_gym.generators.process import DRAWN_IN_BULK, Paths, Process
from olps_gym.markets.market import Market
from olps_gym.reading.loading import load_market
from olps_gym.tuning import Range

SEEDS = 2**32  # an environment draws seeds below this, which any library's generator takes
MOST_SEED = 2**62
_SHAPE = "periods", "assets", "periods_per_year"


@dataclass(frozen=True, eq=False, repr=False)
class Family:
    """What `family` returns.

    Attributes:
        record: A `DrawnMarkets` that all the environments of one training share.
    """

    generator: Callable[..., Any]
    constants: Mapping[str, Any] = field(default_factory=dict)
    record: Any = None

    def __call__(self, seed: int = 0) -> Market:
        return self.market(seed)

    def market(self, seed: int, **instead: Any) -> Market:
        """Return a seed's market, with some of its constants changed."""
        seeds = np.array([checks.whole("seed", seed, 0, MOST_SEED)])
        drawn = {name: values.item() for name, values in self._drawn(seeds).items()}
        constants, own = {**self.constants, **drawn, **instead}, self.generator_seed(int(seed))
        try:
            if self._names_its_seed:
                made = self.generator(seed=own, **constants)
            else:
                made = self.generator(own, **constants)
            if made is None or isinstance(made, Number | np.ndarray):
                kind = type(made).__name__
                raise InputError(f"it must return a Market, as from_relatives does, not a {kind}")
            return load_market(made)
        except Exception as error:  # the generator may be the user's code
            pass_on_interrupt(error)
            raise InputError(f"{self} failed with seed {own}: {explain(error)}") from error

    @cached_property
    def sample(self) -> Market:
        """The market of seed 0, at its widest, which all the others must be compatible with."""
        widest = {name: int(span.high) for name, span in self._ranges.items() if name == "assets"}
        return self.market(0, **widest)

    @cached_property
    def process(self) -> Process | None:
        """The stochastic process from which `draw` samples many markets at once, or None."""
        if self.generator not in DRAWN_IN_BULK or not self._ranges.keys().isdisjoint(_SHAPE):
            return None
        process: Process = Family.market(self, 0).process
        return process

    def draw(self, seeds: Ints, periods: int) -> Paths:
        """Return the first periods of these seeds' markets."""
        assert self.process is not None
        randoms = [np.random.default_rng(self.generator_seed(seed)) for seed in seeds.tolist()]
        drawn: dict[str, Any] = self._drawn(seeds)
        return replace(self.process, **drawn).draw(randoms, periods)

    def check_ranges(self) -> None:
        """Refuse a range that goes beyond what the generator accepts."""
        for name, span in self._ranges.items():
            for end in span.at([0, 1]).tolist():
                self.market(0, **{name: end})

    @cached_property
    def _ranges(self) -> dict[str, Range]:
        return {k: span for k, span in sorted(self.constants.items()) if isinstance(span, Range)}

    @cached_property
    def _names_its_seed(self) -> bool:
        parameters = inspect.signature(self.generator).parameters
        if "seed" in parameters:
            return parameters["seed"].kind is not inspect.Parameter.POSITIONAL_ONLY
        return any(each.kind is each.VAR_KEYWORD for each in parameters.values())

    def _drawn(self, seeds: Ints) -> dict[str, Any]:
        spans = enumerate(self._ranges.items())
        return {name: span.at(_shares(seeds, k)) for k, (name, span) in spans}

    def generator_seed(self, seed: int) -> int:
        """Return the seed that the generator is given for one of the family's."""
        return seed

    def __deepcopy__(self, memo: dict[int, Any]) -> Family:
        return self  # immutable, and environments copy their arguments

    def __repr__(self) -> str:
        name = getattr(self.generator, "__name__", type(self.generator).__name__)
        return f"the generator {name}"


def family(generator: Callable[..., Any], /, **constants: Any) -> Family:
    """Return a function from a seed to a market, which any environment and `train` take.

    Args:
        generator: A function of `seed` and these constants, such as `planted`.
        **constants: Its keywords. A `Range` is drawn for each market, by its seed.
    """
    if not callable(generator) or "seed" in constants:
        raise InputError("family takes a function of a seed, and constants other than the seed")
    made = Family(generator, constants)
    if [*inspect.signature(generator).parameters] == ["periods"]:
        raise InputError(f"{made} has no seed: it is one market")
    made.check_ranges()
    return made


def _shares(seeds: Ints, k: int) -> Floats:
    """Hash each seed to its k-th uniform draw (SplitMix64), as a generator is slow to create."""
    state = (seeds.astype(np.uint64) * np.uint64(64) + np.uint64(k + 1)) * np.uint64(
        0x9E3779B97F4A7C15
    )
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray((state >> np.uint64(11)) / 2**53)
