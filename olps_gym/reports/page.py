"""The report: one HTML file that needs no network."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs
from scipy.stats import rankdata

from olps_gym.arrays import Floats
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.markets import timeline
from olps_gym.reports import allocations, charts, tables


def page(title: str, boards: Sequence[Leaderboard], failures: Sequence[str] = ()) -> str:
    """Return the HTML of a benchmark or a study."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template("page.html.jinja").render(
        title=title,
        failures=failures,
        sections=[_section(board) for board in boards],
        figures=[charts.figures(board) for board in boards],
        plotly=get_plotlyjs(),
    )


def _section(board: Leaderboard) -> dict[str, Any]:
    sample, columns = board.sample, tables.cells(board)
    dates, assets = sample.market.dates, sample.terms.assets
    folds = [timeline.label(dates[row]) for row in board.folds[0]]
    legend = zip(assets, allocations.PALETTE, strict=False)
    return {
        "title": board.title,
        "terms": str(sample.terms),
        "conditions": board.conditions,
        "verdict": verdict(board),
        "header": list(columns),
        "rows": zip(charts.colours(board), zip(*columns.values(), strict=True), strict=True),
        "survives": tables.survival_cells(board),
        "survival_note": tables.SURVIVAL_NOTE,
        "footnotes": tables.footnotes(board),
        "notes": [
            *(note for note in sample.market.notes if note not in sample.market.warnings),
            *(f"{each.name} {note}." for each in board.standings for note in each.runs.notes),
        ],
        "several_runs": any(len(each.runs.results) > 1 for each in board.standings),
        "span": [timeline.label(dates[0]), timeline.label(dates[-1])],
        "assets": list(legend) if len(assets) <= len(allocations.PALETTE) else [],
        "allocations": [
            (tables.label(each), allocations.picture(seeds[(len(seeds) - 1) // 2][0].held))
            for each in board.standings
            for seeds in [each.runs.middle_seeds]
        ],
        "ranks": [
            _ranks(what, board, labels, growth)
            for what, labels, growth in (
                ("fold", folds, board.growth_by_fold()),
                ("offset", list(map(str, board.offsets)), board.growth_by_offset()),
            )
            if growth.size and growth.shape[1] > 1
        ],
    }


def _ranks(what: str, board: Leaderboard, labels: list[str], growth: Floats) -> dict[str, Any]:
    ranks = rankdata(-growth, method="min", axis=0)
    shades = 1 - (ranks - 1) / max(len(ranks) - 1, 1)
    rows = [
        (tables.label(each), list(zip(ranks[k].astype(int), shades[k], growth[k], strict=True)))
        for k, each in enumerate(board.ranked)
    ]
    return {"what": what, "labels": labels[: growth.shape[1]], "rows": rows}
