"""Constant weights in some of a market's assets, such as 60/40, as the benchmark."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from olps_gym import checks, parameters
from olps_gym.accounting.labels import CASH
from olps_gym.accounting.terms import Terms, percent
from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets import names, timeline
from olps_gym.markets.market import Market
from olps_gym.markets.status import ABSENT, TRADABLE

_AS_TEXT = re.compile(r"(.+?)\s*=\s*(-?(?:\d+\.?\d*|\.\d+))")


@dataclass(frozen=True)
class FixedMix:
    """Weights by asset, which are restored at every close, without limits or costs."""

    weights: tuple[tuple[str, float], ...]

    @classmethod
    def of(cls, given: Any) -> FixedMix | None:
        """Read a dict of weights, or text such as SPY=0.6,AGG=0.4. Return None for all else."""
        if isinstance(given, str):
            found = [_AS_TEXT.fullmatch(item) for item in parameters.split(given)]
            pairs = [(each[1], float(each[2])) for each in found if each]
            if not pairs or len(pairs) < len(found):
                return None
        elif isinstance(given, Mapping) and given.keys().isdisjoint({"use", "source", "read"}):
            pairs = [(str(name), weight) for name, weight in given.items()]
        else:
            return None
        if twice := names.repeated([name for name, _ in pairs]):
            raise InputError(f"the benchmark has two weights for {names.few(twice)}")
        pairs = [(k, checks.number(f"the benchmark's weight of {k}", w, 0, 1)) for k, w in pairs]
        if abs((total := sum(weight for _, weight in pairs)) - 1) > 1e-6:
            raise InputError(
                f"the benchmark's weights must sum to 1, not to {total:g}: give any remainder to "
                f"{CASH!r}"
            )
        return cls(tuple((name, weight / total) for name, weight in pairs))

    def played(self, tested: Market, terms: Terms) -> tuple[Floats, Floats]:
        """Return each period's growth, and the weights held in the assets of the terms.

        While one of its assets is in a gap, the mix cannot be restored, and its weights drift.
        """
        choices = [*dict.fromkeys([*tested.assets, CASH])]
        target = np.zeros(len(choices))
        for name, weight in self.weights:
            target[choices.index(checks.known("asset of the benchmark", name, choices))] = weight
        status = np.where(target[: tested.n_assets] > 0, tested.status[:-1], TRADABLE)
        for row, column in np.argwhere(status == ABSENT)[:1].tolist():
            raise InputError(
                f"the benchmark holds {tested.assets[column]}, which is not listed in the period "
                f"to {timeline.label(tested.dates[row])}: test other dates, or choose another mix"
            )
        relatives = np.column_stack([tested.values, terms.cash_growth(tested)])[:, : len(choices)]
        held = np.tile(target, (len(tested), 1))
        for row in 1 + np.flatnonzero((status[1:] != TRADABLE).any(axis=1)):
            grown = held[row - 1] * relatives[row - 1]
            held[row] = grown / grown.sum()
        return (held * relatives).sum(axis=1), held[:, : len(terms.assets)]

    def __str__(self) -> str:
        return " + ".join(f"{percent(weight)} {name}" for name, weight in self.weights)
