"""The files that show rankings, by name, and a single ranking as JSON with its ledgers."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.evaluation.result import Result
from olps_gym.markets import timeline
from olps_gym.reports import escaping, tables
from olps_gym.reports.page import page

NAMES = ("report.html", "ranking.csv", "ranking.md", "ranking.tex")


def render(title: str, boards: Sequence[Leaderboard], failures: Sequence[str]) -> dict[str, str]:
    """Return the contents of the page and of the three tables."""
    rows = [row for board in boards for row in tables.rows(board)]
    above = [f"# {escaping.markdown(title)}\n"]
    above += [f"Failed: {escaping.markdown(failure)}\n" for failure in failures]
    contents = (
        page(title, boards, failures),
        escaping.csv(pd.DataFrame(rows, dtype=object)),
        "\n".join([*above, *map(tables.markdown, boards)]),
        "\n".join(map(tables.latex, boards)),
    )
    return dict(zip(NAMES, contents, strict=True))


def ledgers(board: Leaderboard) -> dict[str, dict[str, Result]]:
    """Name a file for each agent's runs: safe on any system, and distinct where case is not."""
    files, taken = {}, set()
    for runs in (standing.runs for standing in board.standings):
        marked = "-".join(filter(None, [runs.name[:80], max(run.mark for run in runs.results)]))
        stem = re.sub(r"[^\w-]+", "_", marked)
        while stem.lower() in taken:
            stem += "_"
        taken.add(stem.lower())
        files[runs.name] = {
            "ledgers/{}{}{}.csv".format(
                stem,
                f".seed{seed}" * (len(runs.seeds) > 1),
                f".offset{offset}" * (len(results) > 1),
            ): result
            for seed, results in runs.seeds.items()
            for offset, result in zip(board.offsets, results, strict=True)
        }
    return files


def summary(board: Leaderboard, failures: Sequence[str]) -> dict[str, Any]:
    """Return the contents of results.json."""
    tested, files = board.sample.market, ledgers(board)
    agents = [
        record | {"notes": each.runs.notes, "ledgers": list(files[each.name])}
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
        "files": NAMES,
    }
    return dict(_strict(document))


def _strict(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with null."""
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
