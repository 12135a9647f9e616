"""The report: one HTML file that needs no network."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from plotly.offline import get_plotlyjs

from olps_gym.arrays import Floats
from olps_gym.comparison.leaderboard import Leaderboard
from olps_gym.comparison.verdict import verdict
from olps_gym.figures.chart import FILLS, LEAST_SPAN, Chart, Line
from olps_gym.markets import timeline
from olps_gym.reports import columns, overview, tables
from olps_gym.reports.charts import KINDS, Charts, styles_of

Links = Mapping[str, str]  # each link's text and target

# The most values of each kind in a page. Beyond that, drawdowns leave dates out and weights are
# averaged over blocks. Other charts leave dates out only if they have more than _MOST_CLOSES.
_MOST_VALUES = {"drawdown": 150_000, "allocation": 600_000}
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
    return filled(
        "ranking.html.jinja",
        charts,
        closes,
        title=title,
        failures=failures,
        files=files,
        overview=overview.cells(boards) if len(boards) > 1 else {},
        overview_notes=overview.footnotes(boards),
        overview_key=overview.key(boards),
        overall=overview.sentence(boards),
        sections=[_section(board, ledgers[k] if ledgers else {}) for k, board in enumerate(boards)],
        survival_note=tables.SURVIVAL_NOTE,
    )


def filled(
    template: str,
    charts: Sequence[Mapping[str, Sequence[Chart]]],
    closes: Mapping[str, int] | None = None,
    **values: Any,
) -> str:
    """Return the HTML of a template that extends page.html.jinja.

    Args:
        charts: For each section of the page, the panels of each kind of chart.
        closes: The most values in a line, by kind.
    """
    most = closes or {}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined
    )
    axes: dict[tuple[Any, ...], int] = {}  # many charts share one
    data = [
        {
            kind: [_data(each, most.get(kind, _MOST_CLOSES), axes) for each in panels]
            for kind, panels in kinds.items()
        }
        for kinds in charts
    ]
    return templates.get_template(template).render(
        data={
            "sections": data,
            "axes": list(axes),
            "restColour": FILLS[-1],
            "leastSpan": LEAST_SPAN,
        },
        plotly=get_plotlyjs(),
        **values,
    )


def _section(board: Leaderboard, ledgers: Links) -> dict[str, Any]:
    market = board.sample.market
    notes = [note for note in market.notes if note not in market.warnings]
    for each in board.standings_with_benchmark:
        notes += [f"{each.name} {note}." for note in each.runs.notes]
    return {
        "heading": tables.heading(board),
        "title": board.title,
        "conditions": board.conditions,
        "verdict": verdict(board),
        "returns": tables.cells(board, tables.informative(board, columns.RETURNS)),
        "risks": tables.cells(board, tables.informative(board, ["agent", *columns.RISKS])),
        "survives": tables.survival_cells(board),
        "footnotes": tables.footnotes(board),
        "benchmark": board.benchmark.name,
        "notes": notes,
        "ledgers": ledgers,
        "several_runs": any(len(runs.results) > 1 for runs in (*board.agents, board.benchmark)),
    }


def _data(chart: Chart, most: int, axes: dict[tuple[Any, ...], int]) -> dict[str, Any]:
    """Return a chart for the page's script, with about `most` values a line at most."""
    block = math.ceil(len(chart.x) / most) if chart.stacked else 1
    if block > 1:
        chart, lines = _block_means(chart, block)
    else:
        chart = _thinned(chart, most)
        lines = [_line(line) for line in chart.lines]
    start = None if chart.x_start is None else _labels(pd.Index([chart.x_start]))[0]
    return vars(chart) | {
        "x": axes.setdefault(_labels(chart.x), len(axes)),
        "x_start": start,
        "dated": isinstance(chart.x, pd.DatetimeIndex),
        "averaged": block > 1,
        "lines": lines,
        "totals": [*map(_line, chart.totals)],
    }


def _labels(x: "pd.Index[Any]") -> tuple[Any, ...]:
    if isinstance(x, pd.DatetimeIndex):  # Plotly ignores zones, so it gets the market's local time
        return tuple(map(timeline.label, x.tz_localize(None)))
    return tuple(x.tolist())


def _line(line: Line) -> dict[str, Any]:
    return {
        "name": line.name,
        "colour": line.style.colour,
        "dashes": line.style.dashes,
        "y": _packed(line.y),
        "band": line.band and [_packed(edge) for edge in line.band],
    }


def _block_means(chart: Chart, block: int) -> tuple[Chart, list[dict[str, Any]]]:
    """Average the weights over blocks of `block` periods, and return the page's lines too."""
    starts = np.arange(0, len(chart.x), block)
    ends = np.append(starts[1:], len(chart.x))

    def means(weights: Floats) -> Floats:
        return np.asarray(np.add.reduceat(weights, starts) / (ends - starts))

    # An asset may be long and short within one block, and its mean alone would hide both.
    lines = [
        _line(replace(line, y=means(line.y)))
        | ({"short": _packed(means(line.y.clip(max=0)))} if line.y.min() < 0 else {})
        for line in chart.lines
    ]
    note = f"{chart.note}; each step is the mean of a block of {block:,} periods"
    totals = [replace(line, y=means(line.y)) for line in chart.totals]
    return replace(
        chart, note=note, x=chart.x[ends - 1], y_label="Mean weight", totals=totals
    ), lines


def _thinned(chart: Chart, most: int) -> Chart:
    """Keep evenly spaced dates, and the date of each line's lowest value."""
    if len(chart.x) <= most:
        return chart
    evenly = np.linspace(0, len(chart.x) - 1, most).round().astype(np.int64)
    rows = np.union1d(evenly, [np.nan_to_num(line.y).argmin() for line in chart.lines])
    lines = [
        replace(line, y=line.y[rows], band=line.band and (line.band[0][rows], line.band[1][rows]))
        for line in chart.lines
    ]
    note = f"{chart.note}; {len(rows):,} of {len(chart.x):,} dates shown"
    return replace(chart, note=note, x=chart.x[rows], lines=lines)


def _packed(values: Floats) -> dict[str, str]:
    """Encode values in single precision, or in double if they are too large or small for it."""
    sizes = np.abs(values[values != 0])
    dtype = "f8" if ((sizes > 1e38) | (sizes < 1e-37)).any() else "f4"
    return {
        "dtype": dtype,
        "bdata": base64.b64encode(values.astype(f"<{dtype}").tobytes()).decode(),
    }
