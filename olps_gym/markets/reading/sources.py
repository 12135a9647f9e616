"""Read a market from each kind of source: file, table, layout, checked panel."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from olps_gym.errors import InputError
from olps_gym.markets import plausibility
from olps_gym.markets.market import Market
from olps_gym.markets.names import choose, few, repeated, tidy
from olps_gym.markets.notes import Findings
from olps_gym.markets.reading import adjustments, files, joining, layouts, table, yahoo
from olps_gym.markets.reading.bar_columns import KEPT
from olps_gym.markets.reading.fields import PRICE
from olps_gym.markets.reading.options import ReadingOptions


def read_frame(frame: pd.DataFrame, options: ReadingOptions) -> Market:
    options.refuse("a DataFrame is no file", "sheet", "encoding")
    findings = Findings()
    panel = _panel(table.of_frame(frame, "market", options, False), options, findings, False)
    assert panel is not None
    return _market(panel.fields, "market", options, findings)


def read_file(path: Path, options: ReadingOptions) -> Market:
    findings = Findings()
    with _blaming(path):
        tables = files.tables(path, options, findings)
        if len(tables) > 1:
            fields = _joined(_parts(tables, "", options, findings), options)
        else:
            panel = _panel(tables[0], options, findings, partial=False)
            assert panel is not None
            fields = panel.fields
        return _market(fields, files.stem(path), options, findings)


def read_files(paths: Sequence[Path], name: str, options: ReadingOptions) -> Market:
    """Join files by date. A file that holds one asset gives it its name."""
    if options.assets is not None:
        wanted = {asset.casefold() for asset in options.assets}
        if wanted <= {files.stem(path).casefold() for path in paths}:
            paths = [path for path in paths if files.stem(path).casefold() in wanted]
    if twice := repeated([str(path.with_name(files.stem(path))) for path in paths]):
        raise InputError(f"more than one file holds {Path(twice[0]).name}: rename or remove one")
    parts, findings = [], {str(path): Findings() for path in paths}
    for path, own in zip(paths, findings.values(), strict=True):
        with _blaming(path):
            parts += _parts(files.tables(path, options, own), path.name, options, own)
    return _market(_joined(parts, options), name, options, _pooled(findings))


def read_yahoo(source: str, options: ReadingOptions) -> Market:
    reason = "Yahoo gives adjusted bars"
    options.refuse(
        reason, "price_column", "adjust", "dayfirst", "decimal", "encoding", "sheet", "fields"
    )
    if not options.holds_prices:
        options.refuse(reason, "kind")
    findings = Findings()
    closes, bars = yahoo.snapshot(source.partition(":")[2], options.kind, findings)
    if options.assets is not None:
        closes = closes.iloc[:, choose(options.assets, list(closes.columns))]
    with _blaming(f"{source} ({findings.notes[0]})"):
        closes = plausibility.checked(closes, "prices", findings)
        return Market.from_quotes(closes, source, options.kind, options.max_gap, findings, bars)


def _panel(
    found: table.Table, options: ReadingOptions, findings: Findings, partial: bool
) -> layouts.Panel | None:
    if panel := layouts.read(found, options, findings, partial):
        panel.fields[PRICE] = plausibility.checked(panel.fields[PRICE], options.kind, findings)
    return panel


def _parts(
    tables: list[table.Table], file: str, options: ReadingOptions, findings: Findings
) -> list[joining.Part]:
    parts = []
    for each in tables:
        sheet = f"sheet {each.name}" if len(tables) > 1 else ""
        if options.assets is None or _mentions(each, options.assets):
            with _blaming(sheet):
                if panel := _panel(each, options, findings, partial=True):
                    parts.append(joining.Part(f"{file} {sheet}".strip(), each.name, panel))
    return parts


def _mentions(found: table.Table, assets: Sequence[str]) -> bool:
    """Whether a table may hold any of these assets. The faults of one that cannot do not count."""
    names = {found.name}
    for column in found.columns:
        names |= {column.name, column.owner}
        if column.plain is None or column.whole:
            names.update(tidy(str(cell)).removesuffix(".0") for cell in column.cells.unique())
    return not {name.casefold() for name in names}.isdisjoint(map(str.casefold, assets))


def _joined(parts: list[joining.Part], options: ReadingOptions) -> dict[str, pd.DataFrame]:
    if not parts:
        raise InputError(f"unknown asset: no table holds {few(options.assets or ())}")
    fields = joining.joined(parts, options.assets or ())
    if options.assets is not None:
        fields[PRICE] = fields[PRICE].iloc[:, choose(options.assets, list(fields[PRICE].columns))]
    return fields


def _market(
    fields: dict[str, pd.DataFrame], name: str, options: ReadingOptions, findings: Findings
) -> Market:
    kept = {key.removeprefix(KEPT): fields.pop(key) for key in list(fields) if key.startswith(KEPT)}
    prices = adjustments.adjusted(fields, options.adjust, findings)
    joining.refuse_unshared_dates(prices)
    vouched = options.adjust is False
    return Market.from_quotes(prices, name, options.kind, options.max_gap, findings, kept, vouched)


@contextmanager
def _blaming(source: Path | str) -> Iterator[None]:
    """Put the source's name in front of any message."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}" if source else str(error)) from error.__cause__


def _pooled(findings: dict[str, Findings]) -> Findings:
    """Say each thing once, naming the files unless it holds for all."""
    files_of = defaultdict(list)
    for path, own in findings.items():
        for sentence in own.notes:
            files_of[sentence, sentence in own.warnings].append(Path(path).name)
    pooled = Findings()
    for (sentence, is_warning), names in files_of.items():
        text = sentence if len(names) == len(findings) else f"{few(names)}: {sentence}"
        (pooled.warn if is_warning else pooled.note)(text)
    return pooled
