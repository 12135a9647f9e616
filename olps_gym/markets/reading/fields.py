"""Which of an asset's columns holds its price."""

from collections.abc import Sequence
from itertools import combinations, permutations

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.errors import InputError
from olps_gym.markets.names import few
from olps_gym.markets.reading import vocabulary
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions
from olps_gym.markets.reading.table import Column

MOST_FIELDS = 16  # a table with more columns than this is not searched for unnamed bars
SEPARATE = " (if the columns are separate assets, list them with assets)"


def are_fields(columns: Sequence[Column], of_prices: bool = True) -> bool:
    """Whether the headers describe one asset. LOW and OPEN alone may be tickers."""
    keys = [column.key for column in columns]
    if any(key in vocabulary.ADJUSTED or key in vocabulary.CLOSES for key in keys):
        return True
    if not of_prices and not any(key in vocabulary.RETURNS for key in keys):
        return False  # returns have no bars, and "low" and "high" are usual names for portfolios
    known = sum(key in vocabulary.FIELDS for key in keys)
    if len(keys) == 1:
        return known == 1 and not columns[0].name.isupper()
    ranges = sum(key in vocabulary.RANGES for key in keys)
    return ranges >= 3 or (known >= 2 and 2 * known > len(keys))


def price_of(columns: Sequence[Column], options: ReadingOptions, findings: Findings) -> Column:
    """Choose among one asset's columns, and note the choice."""
    if options.price_column is not None:
        chosen = _named(columns, options.price_column)
    else:
        chosen = _best(columns, options)
        _warn_of_adjustments(chosen, columns, findings)
    if chosen.key == "ret" and any(column.key == "dlret" for column in columns):
        findings.warn("The delisting returns in DLRET were not applied: compound them into RET.")
    if not chosen.empty:
        findings.note(f"Column used: {chosen.title}.")
    return chosen


def unknown_price(columns: Sequence[Column], reason: str) -> InputError:
    """Return the error that asks for `price_column`."""
    titles = [column.name or str(column.number) for column in columns]
    return InputError(
        f"{reason}: name the column that holds the price with price_column (--price-column). "
        f"Choose from: {few(titles, MOST_FIELDS)}"
    )


def _named(columns: Sequence[Column], name: str) -> Column:
    wanted = vocabulary.key(name)
    found = (
        [column for column in columns if column.name == name.strip()]
        or [column for column in columns if wanted and column.key == wanted]
        or [column for column in columns if not column.name and str(column.number) == name]
    )
    if not found:
        raise unknown_price(columns, f"there is no column {name!r}")
    return _only(found)


def _only(found: list[Column]) -> Column:
    if len(found) > 1:
        raise InputError(
            f"more than one column is named {found[0].title}: head each with its asset's name"
        )
    return found[0]


def _best(columns: Sequence[Column], options: ReadingOptions) -> Column:
    keys = {column.key for column in columns}
    prices = (*vocabulary.ADJUSTED, *vocabulary.CLOSES, *vocabulary.DOUBTFUL_CLOSES)
    ranked = prices if options.holds_prices else (*vocabulary.RETURNS, *prices)
    groups = [[column for column in columns if column.key == key] for key in ranked if key in keys]
    if not groups:
        numeric = [column for column in columns if column.numeric and not column.empty]
        if options.holds_prices and keys.intersection(vocabulary.RETURNS):
            raise InputError(
                "the table has a column of returns and none of prices: set kind to 'returns' or "
                "'percent' (--kind), or name the prices with price_column"
            )
        if len(numeric) == 1 and numeric[0].key not in vocabulary.FIELDS:
            return numeric[0]
        raise unknown_price(numeric or columns, "no column is named as a close" + SEPARATE)
    # yfinance leaves an empty Adj Close beside a Close that is already adjusted.
    chosen = _only(next((group for group in groups if not group[0].empty), groups[0]))
    if chosen.key.endswith("prc") and chosen.key in vocabulary.CLOSES and options.holds_prices:
        raise InputError(
            f"CRSP's {chosen.title} is not adjusted for splits or dividends: use its returns with "
            f"kind='returns', or insist with price_column={chosen.name!r}"
        )
    return chosen


def _warn_of_adjustments(chosen: Column, columns: Sequence[Column], findings: Findings) -> None:
    if chosen.key in vocabulary.ADJUSTED or chosen.key in vocabulary.RETURNS:
        return
    others = [column for column in columns if column is not chosen and not column.empty]
    rivals = [
        column.title
        for column in others
        if "adj" in column.key
        or column.key.rstrip("0123456789xy") == chosen.key
        or (column.numeric and not any(c.key in vocabulary.FIELDS for c in others))
    ]
    if rivals:
        findings.warn(
            f"Only {chosen.title} was read, not {few(rivals)}: price_column chooses another."
        )


def look_like_bars(values: Floats) -> bool:
    """Whether some columns behave as a high, a low and the prices between them.

    Assets at different levels also keep their order. What marks bars is that the outer columns
    are close and move together, while those inside jump about from one row to the next.
    """
    values = values[:1000, (values[:1000] > 0).mean(axis=0) > 0.8]
    values = values[((values > 0) & np.isfinite(values)).all(axis=1)]
    if len(values) < 5 or values.shape[1] < 3:
        return False
    logs = np.log(values).T
    for high, low in permutations(range(len(logs)), 2):
        spread = logs[high] - logs[low]
        if (spread >= 0).mean() < 0.98 or not 0 < np.median(spread) < 0.3:
            continue
        inside = [
            series
            for i, series in enumerate(logs)
            if i not in (high, low)
            and ((logs[low] <= series) & (series <= logs[high])).mean() >= 0.98
        ]
        rebased = np.ptp(logs[:, 0]) == 0
        if inside and not rebased and _move_together(logs[high], logs[low]):
            places = [(series - logs[low]) / np.maximum(spread, 1e-12) for series in inside]
            if any(np.abs(np.diff(place)).mean() > 0.2 for place in places) or any(
                _often_cross(*pair) for pair in combinations(inside, 2)
            ):
                return True
    return False


def _move_together(one: Floats, other: Floats) -> bool:
    moves, other_moves = np.diff(one), np.diff(other)
    return bool(moves @ other_moves > 0.25 * np.linalg.norm(moves) * np.linalg.norm(other_moves))


def _often_cross(one: Floats, other: Floats) -> bool:
    crossings = int(np.count_nonzero(np.diff(one > other)))
    return crossings >= max(2, 0.25 * len(one))
