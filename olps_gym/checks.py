"""Checks on settings, with messages that name the setting."""

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real

from olps_gym.errors import InputError

MOST_NUMBERS = 10**9  # the most that an environment, backtest or agent may hold in memory


def number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a finite float from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name} must be a finite number, not {value!r}")
    if not low <= float(value) <= high:
        raise InputError(f"{name} must be {_span(low, high)}, not {value}")
    return float(value)


def whole(name: str, value: object, low: float = 0, high: float = math.inf) -> int:
    """Return `value` as an int from `low` to `high`, both included."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{name} must be a whole number, not {value!r}")
    if not low <= int(value) <= high:
        raise InputError(f"{name} must be {_span(low, high)}, not {value}")
    return int(value)


def size(what: str, numbers: int, way_out: str, limit: int = MOST_NUMBERS) -> None:
    """Refuse something that would hold more than `limit` numbers, before any is allocated."""
    if numbers > limit:
        raise InputError(
            f"{what} would need {numbers:,} numbers in memory, and the limit is {limit:,}: "
            f"{way_out}"
        )


def seeds(given: object) -> list[int]:
    """Return the seeds that a count or a list of them stands for."""
    if isinstance(given, str) or not isinstance(given, Collection):
        return list(range(whole("the count of seeds", given, 1, 10_000)))
    listed = [whole("a seed", seed) for seed in given]
    if not listed or len(set(listed)) < len(listed):
        raise InputError(f"seeds must list at least one seed, without repeats, not {given}")
    return listed


def known(kind: str, name: object, choices: Collection[str]) -> str:
    """Return `name` if it is one of `choices`; otherwise suggest the nearest and list them."""
    if isinstance(name, str) and name in choices:
        return name
    raise InputError(unknown(kind, name, choices))


def unknown(kind: str, name: object, choices: Collection[str]) -> str:
    """Return the message for a name that is not among the choices."""
    nearest = difflib.get_close_matches(str(name), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listed = f"Choose from: {', '.join(choices)}" if choices else "There are none to choose from"
    return f"unknown {kind} {name!r}.{hint} {listed}"


def _span(low: float, high: float) -> str:
    if high == math.inf:
        return f"at least {low:.10g}"
    return f"at most {high:.10g}" if low == -math.inf else f"from {low:.10g} to {high:.10g}"


def count_or_share(what: str, value: object) -> float:
    """Return a whole number of assets, or a share of them that is above 0 and below 1."""
    found = number(what, value)
    if found <= 0 or (found > 1 and found % 1):
        raise InputError(
            f"{what} must be a whole number of assets, or a share of them below 1, not {value}"
        )
    return found
