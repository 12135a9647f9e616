"""What is left of a result when the same orders are filled later, or with more money."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from olps_gym.accounting.terms import MAX_DELAY, Terms
from olps_gym.markets.market import Market

CAPITALS = {"$100k": 1e5, "$1m": 1e6, "$10m": 1e7, "$100m": 1e8, "$1bn": 1e9}
_LEAST_POWER, _MOST_POWER = 3, 13  # of ten: where the capacity is looked for
_HALVINGS = 8  # so it is known within 1%
_ROUNDING = 1e-6


class Survival(NamedTuple):
    """An edge under harder terms.

    Attributes:
        late: With one more period of delay.
        at_open: At the next open; NaN without opens, or where that is what was tested.
        at_capital: For each of `CAPITALS`; empty without volumes.
        capacity: The least capital at which the edge is gone: 0 if there is none to begin with,
            inf if it never goes, and NaN without volumes.
    """

    late: float = math.nan
    at_open: float = math.nan
    at_capital: tuple[float, ...] = ()
    capacity: float = math.nan

    @classmethod
    def of(cls, edge: Callable[..., float], market: Market, terms: Terms) -> Survival:
        """Ask `edge` about each change of the terms that the market's fields allow."""
        found = cls(edge(delay=min(terms.delay + 1, MAX_DELAY)))
        if "open" in market.field_names and terms.fill == "close":
            found = found._replace(at_open=edge(fill="open"))
        if "volume" in market.field_names:
            edges = tuple(edge(capital=capital) for capital in CAPITALS.values())
            found = found._replace(at_capital=edges, capacity=_capacity(edge))
        return found

    @classmethod
    def unknown(cls, market: Market) -> Survival:
        return cls(at_capital=(math.nan,) * len(CAPITALS) * ("volume" in market.field_names))

    def by_title(self) -> dict[str, float]:
        edges = {"One period late": self.late, "At the next open": self.at_open}
        edges |= {f"At {size}": at for size, at in zip(CAPITALS, self.at_capital, strict=False)}
        return edges


def _capacity(edge: Callable[..., float]) -> float:
    def gone(power: float) -> bool:
        return not edge(capital=10.0**power) > _ROUNDING

    powers = range(_LEAST_POWER, _MOST_POWER + 1)
    high: float | None = next((power for power in powers if gone(power)), None)
    if high is None or high == _LEAST_POWER:
        return math.inf if high is None else 0.0
    low = high - 1
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if gone(middle) else (middle, high)
    return float(10.0**high)
