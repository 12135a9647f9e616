"""Which of an asset's columns hold its open, high, low and volume, and its indicators."""

from collections.abc import Sequence

import numpy as np

from olps_gym import checks
from olps_gym.markets.notes import Findings
from olps_gym.markets.reading import vocabulary as words
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column

KEPT = "kept:"  # begins the key of each column that becomes a field of the market


def find(
    price: Column, columns: Sequence[Column], options: ReadingOptions, findings: Findings
) -> dict[str, Column]:
    """Return the columns to keep beside the price, by key."""
    by_name = {column.name: column for column in columns}
    found = {name: by_name[checks.known("column", name, by_name)] for name in options.fields or ()}
    if options.holds_prices and price.key not in (*words.RANGES, *words.BARS["volume"]):
        volumes = words.BARS["volume"]  # which may be written 1.2M
        filled = [c for c in columns if (c.numeric or c.key in volumes) and not c.empty]
        named = _named(price, filled)
        found |= named | ({} if "high" in named else _in_the_usual_order(price, filled, findings))
    return {KEPT + name: column for name, column in found.items()}


def _named(price: Column, columns: Sequence[Column]) -> dict[str, Column]:
    def first(keys: Sequence[str], prefix: str = "") -> Column | None:
        return next((c for key in keys for c in columns if c.key == prefix + key), None)

    # Bars are on the scale of the raw close, or, where there is none, of the adjusted one.
    raw = first((*words.CLOSES, *words.DOUBTFUL_CLOSES)) if price.key in words.ADJUSTED else price
    found = {
        name: column
        for name, keys in words.BARS.items()
        if (column := (first(keys, "adj") if raw is None else None) or first(keys))
    }
    return found and found | {"close": raw or price}


def _in_the_usual_order(
    price: Column, columns: list[Column], findings: Findings
) -> dict[str, Column]:
    """Without known headers, the columns before the close count if they behave as a bar."""
    at = columns.index(price) if price in columns else 0
    if at < 3 or price.key in words.FIELDS:
        return {}
    opening, high, low, close = (column.numbers() for column in columns[at - 3 : at + 1])
    if np.mean((high >= np.fmax(opening, close)) & (low <= np.fmin(opening, close))) < 0.9:
        return {}
    names = "open", "high", "low", "close", "volume"
    found = dict(zip(names, columns[at - 3 : at + 2], strict=False))
    taken = ", ".join(f"{column.title} as {name}" for name, column in found.items())
    findings.note(f"By their order, read {taken}.")
    return found
