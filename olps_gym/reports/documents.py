"""The files that show rankings, by name, and a single ranking as JSON."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import pandas as pd

from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.evaluation.result import Result
from olps_gym.figures.chart import Chart
from olps_gym.markets import timeline
from olps_gym.reports import escaping, overview, tables
from olps_gym.reports.charts import KINDS, Charts, ranks_across, styles_of
from olps_gym.reports.page import page

NAMES = ("report.html", "ranking.csv", "ranking.md", "ranking.tex")
USUAL_NAMES = (*NAMES, *(f"figures/{kind}.{end}" for kind in KINDS for end in ("pdf", "png")))
MOST_ALLOCATIONS = 6  # agents in a saved figure; a figure of any other can be asked for
_MOST_LEDGER_VALUES = 10**7  # of a study; more would take minutes, and gigabytes


class Ledger(NamedTuple):
    agent: str
    run: str  # which seed and offset, where there are several
    result: Result


def render(
    title: str,
    boards: Sequence[Leaderboard],
    failures: Sequence[str],
    beside: Sequence[str],
    columns: Sequence[str] | None,
    figures: bool,
) -> dict[str, str | bytes]:
    """Return the page, the tables, the ledgers and the figures. The page links to `beside` too."""
    rows = [row for board in boards for row in tables.rows(board)]
    above = [f"# {escaping.markdown(title)}\n"]
    above += [f"{escaping.markdown(overview.sentence(boards))}\n"] * (len(boards) > 1)
    above += [f"Failed: {escaping.markdown(failure)}\n" for failure in failures]
    folders = [f"{stem}/" for stem in _stems(map(tables.heading, boards))] if boards[1:] else [""]
    books = [ledgers(*pair) for pair in zip(boards, folders, strict=False)]
    values = sum(each.result.held.size for book in books for each in book.values())
    books = [] if boards[1:] and values > _MOST_LEDGER_VALUES else books
    links = [{f"{at.agent}{at.run}": name for name, at in book.items()} for book in books]
    drawn = _figures(title, boards, folders) if figures else {}
    contents = (
        page(title, boards, failures, [*NAMES[1:], *beside, *["figures/"] * bool(drawn)], links),
        escaping.csv(pd.DataFrame(rows, dtype=object)),
        "\n".join([*above, *(tables.markdown(board, columns) for board in boards)]),
        "\n".join(tables.latex(board, columns) for board in boards),
    )
    written = {name: escaping.csv(at.result.ledger) for book in books for name, at in book.items()}
    return {**dict(zip(NAMES, contents, strict=True)), **written, **drawn}


def panels(charts: Charts, kind: str) -> list[Chart]:
    """Return the panels of one figure."""
    found = charts.of(kind)
    return found[:MOST_ALLOCATIONS] if kind == "allocation" and charts.only is None else found


def _figures(title: str, boards: Sequence[Leaderboard], folders: Sequence[str]) -> dict[str, bytes]:
    from olps_gym.figures.drawing import draw  # slow to import

    styles, named = styles_of(boards), dict[str, list[Chart]]()
    for board, folder in zip(boards, folders, strict=False):
        charts = Charts(board, styles)
        named |= {folder + kind: panels(charts, kind) for kind in KINDS if getattr(charts, kind)()}
    if len(boards) > 1:
        named["ranks"] = [ranks_across(title, boards)]
    return {
        f"figures/{name}.{suffix}": figure.encoded(suffix)
        for name, figure in zip(named, map(draw, named.values()), strict=True)
        for suffix in ("pdf", "png")
    }


def ledgers(board: Leaderboard, folder: str = "") -> dict[str, Ledger]:
    """Name a file for each run."""
    agents, files = [standing.runs for standing in board.standings], {}
    marks = (max(run.mark for run in runs.results) for runs in agents)
    names = (
        "-".join(filter(None, [runs.name[:80], mark]))
        for runs, mark in zip(agents, marks, strict=True)
    )
    for runs, stem in zip(agents, _stems(names), strict=True):
        for seed, results in runs.seeds.items():
            for offset, result in zip(board.offsets, results, strict=True):
                run = f".seed{seed}" * (len(runs.seeds) > 1) + f".offset{offset}" * (
                    len(results) > 1
                )
                files[f"ledgers/{folder}{stem}{run}.csv"] = Ledger(runs.name, run, result)
    return files


def _stems(names: Iterable[str]) -> list[str]:
    """Turn names into those of files: safe on any system, and distinct even where case is not."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w-]+", "_", name.replace(" ", "-").removesuffix("%"))[-100:]
        while stem.lower() in stems:
            stem += "_"
        stems[stem.lower()] = stem
    return list(stems.values())


def summary(board: Leaderboard, failures: Sequence[str]) -> dict[str, Any]:
    """Return the contents of results.json."""
    tested, files = board.sample.market, ledgers(board)
    agents = [
        record
        | {"notes": each.runs.notes, "ledgers": [f for f in files if files[f].agent == each.name]}
        for record, each in zip(tables.records(board), board.standings, strict=True)
    ]
    document = {
        "market": board.title,
        "first": timeline.label(tested.dates[0]),
        "last": timeline.label(tested.dates[-1]),
        "periods": len(tested),
        "periods_per_year": tested.periods_per_year,
        **asdict(board.sample.terms),
        "terms": str(board.sample.terms),
        "notes": tested.notes,
        "warnings": tested.warnings,
        "benchmark": board.benchmark.name,
        "verdict": verdict(board),
        "agents": agents,
        "failures": failures,
    }
    return dict(_strict(document))


def _strict(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with null."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
