"""Read each kind of source into a market."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from olps_gym.errors import InputError
from olps_gym.markets.market import Market
from olps_gym.markets.names import choose, few
from olps_gym.markets.reading import assembly, files, frames, layouts, plausibility, quotes, yahoo
from olps_gym.markets.reading.findings import Findings
from olps_gym.markets.reading.options import ReadingOptions, check_size
from olps_gym.markets.reading.quotes import Quotes
from olps_gym.markets.reading.table import Table


def read_object(data: ArrayLike | pd.DataFrame, name: str, options: ReadingOptions) -> Market:
    """Read a DataFrame, a Series of one asset, or an array whose assets become A1, A2 and so on."""
    options.refuse("this is not an Excel workbook", "sheet")
    findings = Findings()
    if isinstance(data, pd.Series):
        data = data.to_frame("A1" if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        index = data.index
        zoned = isinstance(index, pd.DatetimeIndex) and index.tz is not None
        if isinstance(index, pd.DatetimeIndex) and zoned and len(set(index.date)) < index.nunique():
            table = frames.table_of(data.tz_convert(None), name, options)
            found = _quotes(table, options, findings)
            rows = pd.DatetimeIndex(found.rows, tz="UTC").tz_convert(index.tz)
            found = replace(found, rows=rows)
        else:
            found = _quotes(frames.table_of(data, name, options), options, findings)
    else:
        found = plausibility.checked(_array_quotes(data, name), options.kind, findings)
    return assembly.market_of(found, name, options, findings)


def read_file(path: Path, options: ReadingOptions) -> Market:
    findings = Findings()
    with _blaming(path):
        found = _quotes(files.read_table(path, options, findings), options, findings)
    return assembly.market_of(found, files.stem(path), options, findings)


def read_files(paths: Sequence[Path], name: str, options: ReadingOptions) -> Market:
    """Join files by date. A file that holds one asset gives it its name."""
    if options.assets is not None:
        wanted = {asset.casefold() for asset in options.assets}
        if wanted <= {files.stem(path).casefold() for path in paths}:
            paths = [path for path in paths if files.stem(path).casefold() in wanted]
    check_size(1, len(paths))
    each = replace(options, assets=None)
    parts: dict[str, Quotes] = {}
    findings = {}
    for path in paths:
        if str(path) in parts:
            raise InputError(f"{path} is listed more than once")
        own = findings[path.name] = Findings()
        with _blaming(path):
            part = _quotes(files.read_table(path, each, own), each, own)
        if len(part.assets) == 1:
            part = replace(part, assets=(files.stem(path),))
        parts[str(path)] = part
    found = quotes.joined(parts) if len(parts) > 1 else part
    if options.assets is not None:
        found = found.only(choose(options.assets, found.assets))
    return assembly.market_of(found, name, options, _pooled(findings))


def read_yahoo(source: str, options: ReadingOptions) -> Market:
    options.refuse(
        "Yahoo gives adjusted closes", "price_column", "kind", "dayfirst", "decimal", "sheet"
    )
    findings = Findings()
    closes = yahoo.snapshot(source.partition(":")[2], findings)
    found = Quotes(closes.to_numpy(dtype=np.float64), closes.index, tuple(closes.columns))
    if options.assets is not None:
        found = found.only(choose(options.assets, found.assets))
    with _blaming(source):
        found = plausibility.checked(found, "prices", findings)
    return assembly.market_of(found, source, options, findings)


def _array_quotes(array: ArrayLike, name: str) -> Quotes:
    shape = "a table of numbers, with a row per period and a column per asset"
    try:
        if np.asarray(array).dtype.kind in "bcmM":
            raise TypeError(f"its type is {np.asarray(array).dtype}")
        values = np.ma.array(array, dtype=np.float64).filled(np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {shape}: {error}") from error
    if values.ndim != 2 or values.shape[1] == 0:
        raise InputError(f"{name} must be {shape}, but its shape is {values.shape}")
    check_size(*values.shape)
    assets = tuple(f"A{i + 1}" for i in range(values.shape[1]))
    return Quotes(values, pd.RangeIndex(len(values)), assets)


def _quotes(table: Table, options: ReadingOptions, findings: Findings) -> Quotes:
    return plausibility.checked(layouts.read(table, options, findings), options.kind, findings)


@contextmanager
def _blaming(source: Path | str) -> Iterator[None]:
    """Put the file's name in front of any message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__


def _pooled(findings: dict[str, Findings]) -> Findings:
    """Say each thing once, naming the files unless it holds for all."""
    files_of = defaultdict(list)
    for name, own in findings.items():
        for sentence in own.notes:
            files_of[sentence, sentence in own.warnings].append(name)
    pooled = Findings()
    for (sentence, is_warning), names in files_of.items():
        text = sentence if len(names) == len(findings) else f"{few(names)}: {sentence}"
        (pooled.warn if is_warning else pooled.note)(text)
    return pooled
