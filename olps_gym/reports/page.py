"""The report: one HTML file that needs no network."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from olps_gym.arrays import Floats, Ints
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.figures.chart import MOST_STACKED, Chart
from olps_gym.markets import timeline
from olps_gym.reports import columns, overview, tables
from olps_gym.reports.charts import KINDS, Charts, styles_of

Links = Mapping[str, str]  # each link's text and target

# How many values of each kind the page holds before it leaves dates out. Wealth is never thinned
# for a study's sake; only a test of more closes than a screen could ever tell apart is.
_MOST_VALUES = {"drawdown": 150_000, "allocation": 450_000}
_MOST_CLOSES, _LEAST_CLOSES = 20_000, 12
_FOLDER = Path(__file__).parent / "web"


def page(
    title: str,
    boards: Sequence[Leaderboard],
    failures: Sequence[str] = (),
    files: Sequence[str] = (),
    ledgers: Sequence[Links] = (),
) -> str:
    """Return the HTML of a ranking or a study, with links to its `files` and `ledgers`."""
    styles = styles_of(boards)
    charts = [{kind: getattr(Charts(board, styles), kind)() for kind in KINDS} for board in boards]
    closes = dict.fromkeys(KINDS, _MOST_CLOSES)
    for kind, budget in _MOST_VALUES.items():
        lines = sum(len(panel.lines) for kinds in charts for panel in kinds[kind])
        closes[kind] = max(budget // max(lines, 1), _LEAST_CLOSES)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    axes: dict[tuple[Any, ...], int] = {}  # many charts share one
    data = [
        {
            kind: [_data(each, closes[kind], axes) for each in panels]
            for kind, panels in kinds.items()
        }
        for kinds in charts
    ]
    return templates.get_template("page.html.jinja").render(
        title=title,
        failures=failures,
        files=files,
        overview=overview.cells(boards) if len(boards) > 1 else {},
        overall=overview.sentence(boards),
        sections=[_section(board, ledgers[k] if ledgers else {}) for k, board in enumerate(boards)],
        survival_note=tables.SURVIVAL_NOTE,
        data={"rankings": data, "axes": list(axes), "mostStacked": MOST_STACKED},
        plotly=get_plotlyjs(),
    )


def _section(board: Leaderboard, ledgers: Links) -> dict[str, Any]:
    market = board.sample.market
    notes = [note for note in market.notes if note not in market.warnings]
    notes += [f"{each.name} {note}." for each in board.standings for note in each.runs.notes]
    return {
        "heading": tables.heading(board),
        "title": board.title,
        "conditions": board.conditions,
        "verdict": verdict(board),
        "returns": tables.cells(board, tables.telling(board, columns.RETURNS)),
        "risks": tables.cells(board, tables.telling(board, ["agent", *columns.RISKS])),
        "survives": tables.survival_cells(board),
        "footnotes": tables.footnotes(board),
        "benchmark": board.benchmark.name,
        "notes": notes,
        "ledgers": ledgers,
        "several_runs": any(len(runs.results) > 1 for runs in board.agents),
    }


def _data(chart: Chart, closes: int, axes: dict[tuple[Any, ...], int]) -> dict[str, Any]:
    """Return a chart for the page's script. Where dates are left out, those shown stay true."""
    rows = _thinned(chart, closes)
    thinned = len(rows) < len(chart.x)
    if thinned:
        chart = replace(chart, note=f"{chart.note}; {len(rows):,} of {len(chart.x):,} dates shown")
    x = chart.x[rows]
    dated = isinstance(x, pd.DatetimeIndex)
    # Plotly would ignore a zone, so times are given as they stand on the market's clock.
    labels = (
        [re.sub(r"[+-]\d\d:\d\d$", "", timeline.label(at)) for at in x] if dated else x.tolist()
    )
    lines = [
        {
            "name": line.name,
            "colour": line.style.colour,
            "dashes": line.style.dashes,
            "y": _packed(line.y[rows]),
            "band": line.band and [_packed(edge[rows]) for edge in line.band],
        }
        for line in chart.lines
    ]
    axis = axes.setdefault(tuple(labels), len(axes))
    return vars(chart) | {"x": axis, "dated": dated, "lines": lines}


def _thinned(chart: Chart, most: int) -> Ints:
    if len(chart.x) <= most:
        return np.arange(len(chart.x))
    evenly = np.linspace(0, len(chart.x) - 1, most).round().astype(np.int64)
    troughs = [np.nan_to_num(line.y).argmin() for line in chart.lines if not chart.stacked]
    return np.union1d(evenly, np.array(troughs, np.int64))


def _packed(values: Floats) -> dict[str, str]:
    """Seven digits do, unless the values are beyond what single precision can hold."""
    sizes = np.abs(values[values != 0])
    dtype = "f8" if ((sizes > 1e38) | (sizes < 1e-37)).any() else "f4"
    return {
        "dtype": dtype,
        "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode(),
    }
