"""The column of a long table that says which asset each row is about."""

from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from olps_gym.arrays import Ints
from olps_gym.markets.reading import vocabulary
from olps_gym.markets.reading.fields import are_fields
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.table import Column, distinct
from olps_gym.markets.reading.timing import Timing


def find(columns: list[Column], timing: Timing) -> Column | None:
    """Return the column of tickers, or None if the table is not long."""
    named = [column for column in columns if column.key in vocabulary.TICKERS]
    named.sort(key=lambda column: vocabulary.TICKERS.index(column.key))
    when = timing.when[~pd.isna(timing.when)]
    dates_repeat = len(pd.unique(when)) < 0.75 * len(when)
    dates = pd.factorize(timing.when)[0]
    for column in named:
        others = [other for other in columns if other is not column and other.numeric]
        certain = column.key in vocabulary.CERTAIN_TICKERS
        if not column.numeric:
            if certain or dates_repeat or len(others) == 1 or are_fields(others):
                return column
        elif certain and _holds_codes(column, others):
            return column
        elif dates_repeat and _tells_rows_apart(column, dates):
            return column  # numeric codes, not the prices of an asset named Stock or ID
    unnamed = (column for column in columns if dates_repeat and not column.numeric)
    return next((column for column in unnamed if _tells_rows_apart(column, dates)), None)


def _holds_codes(column: Column, others: list[Column]) -> bool:
    """Whether a column named for tickers holds them. TIC is itself a ticker."""
    if column.empty:
        return column.cell(0) == "NA"
    return (column.plain is None or column.whole) and (len(others) == 1 or are_fields(others))


def _tells_rows_apart(column: Column, dates: NDArray[np.intp]) -> bool:
    """Whether the values recur from date to date, but differ within one."""
    if column.plain is not None and not column.whole:
        return False
    codes = _coded(column)[0]
    pairs = len(pd.unique(codes * (dates.max() + 2) + dates))
    return bool(codes.max() + 1 < 0.75 * len(codes) and pairs > 0.9 * len(codes))


def read(column: Column, timing: Timing, findings: Findings) -> tuple[Ints, list[str]]:
    """Return each row's asset (-1 where it has none) and the assets' names, sorted."""
    codes, written = _coded(column)
    names = [vocabulary.tidy(name) for name in written]
    alike = defaultdict(list)
    for code, name in enumerate(names):
        alike[vocabulary.key(name) or name].append(code)
    for group in alike.values():
        if len({names[code] for code in group}) > 1:
            _merge_spellings(group, names, codes, timing, findings)
    assets = sorted(set(names) - {""})
    positions = {name: position for position, name in enumerate(assets)}
    return np.array([*(positions.get(name, -1) for name in names), -1])[codes], assets


def _coded(column: Column) -> tuple[Ints, list[str]]:
    if column.typed:
        codes, numbers = pd.factorize(column.content)
        return codes.astype(np.int64), [f"{number:.0f}" for number in numbers]
    codes, names = distinct(column.content)  # not `text`, where the ticker NA is missing
    return codes, list(names.to_pylist())


def _merge_spellings(
    group: list[int], names: list[str], codes: Ints, timing: Timing, findings: Findings
) -> None:
    """Spellings such as BRK.B and brk-b are one asset, unless they are quoted side by side."""
    dates = [np.unique(timing.when[codes == code]) for code in group]
    if len(np.unique(np.concatenate(dates))) == sum(map(len, dates)):
        usual = names[group[int(np.argmax([len(own) for own in dates]))]]
        others = sorted({names[code] for code in group} - {usual})
        findings.warn(f"{', '.join(others)} was read as {usual}.")
        for code in group:
            names[code] = usual
