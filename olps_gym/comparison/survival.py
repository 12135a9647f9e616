"""What is left of each edge when the same orders are filled later, or with more money."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from olps_gym.accounting.terms import MAX_DELAY
from olps_gym.comparison.runs import AgentRuns

CAPITALS = tuple(10.0**power for power in range(5, 10))
_LEAST_POWER, _MOST_POWER = 3, 13  # of ten: where the capacity is looked for
_HALVINGS = 8  # so it is known within 1%
_ROUNDING = 1e-6


class Survival(NamedTuple):
    """An agent's edges, with its own orders and the benchmark's both replayed.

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


def survivals(agents: Sequence[AgentRuns], benchmark: AgentRuns) -> list[Survival]:
    """Replay every agent. Nothing can be said of runs that were stored without their orders."""
    if not all(result.replayable for runs in (*agents, benchmark) for result in runs.results):
        return [Survival()] * len(agents)
    known: dict[Any, float] = {}

    def growth(runs: AgentRuns, **terms: Any) -> float:
        if (key := (runs, *terms.items())) not in known:
            known[key] = runs.replay(**terms).log_growth
        return known[key]

    def survival(runs: AgentRuns) -> Survival:
        def edge(**terms: Any) -> float:
            return growth(runs, **terms) - growth(benchmark, **terms)

        sample = benchmark.results[0]
        terms, fields = sample.terms, sample.market.field_names
        found = Survival(edge(delay=min(terms.delay + 1, MAX_DELAY)))
        if "open" in fields and terms.fill == "close":
            found = found._replace(at_open=edge(fill="open"))
        if "volume" in fields:
            edges = tuple(edge(capital=capital) for capital in CAPITALS)
            found = found._replace(at_capital=edges, capacity=_capacity(edge))
        return found

    return [survival(runs) for runs in agents]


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
