"""Plotly figures of a leaderboard, as plain data. Only the leading agents get colours."""

from __future__ import annotations

import html
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.comparison.leaderboard import Leaderboard, Standing
from olps_gym.evaluation.metrics import drawdowns
from olps_gym.markets import timeline
from olps_gym.reports.tables import STAKE, dollars, label

Figure = dict[str, Any]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b4fb5", "#8c5a2b")
_BENCHMARK, _REST = "#111111", "#c9ced6"
_POINTS = 400
_COSTS = np.linspace(0, 0.01, 11)


def figures(board: Leaderboard) -> dict[str, Figure]:
    dated = board.sample.market.dated
    time = {"type": "date"} if dated else {"title": {"text": "period"}}
    cost = {"title": {"text": "cost"}, "tickformat": ".1%"}
    return {
        "wealth": _lines(board, _wealth, time, _money_axis(board)),
        "drawdown": _lines(board, _drawdown, time, {"tickformat": ".0%"}),
        "cost": _lines(
            board,
            lambda each: (_COSTS.tolist(), np.array([*map(each.runs.log_growth_at, _COSTS)])),
            cost,
            {"title": {"text": "yearly log growth"}},
        ),
        "turnover": _turnover(board),
    }


def colours(board: Leaderboard) -> list[str]:
    """Return each standing's colour: black for the benchmark, and grey past the leaders."""
    spare = iter(_COLOURS if len(board.standings) <= len(_COLOURS) + 1 else _COLOURS[:5])
    return [
        _BENCHMARK if each.runs is board.benchmark else next(spare, _REST)
        for each in board.standings
    ]


def _lines(
    board: Leaderboard, curve: Callable[[Standing], tuple[list[Any], Floats]], x: Figure, y: Figure
) -> Figure:
    traces, grey = [], 0
    for order, (each, colour) in enumerate(zip(board.standings, colours(board), strict=True)):
        xs, ys = curve(each)
        trace = {
            "x": xs,
            "y": [float(f"{value:.8g}") if np.isfinite(value) else None for value in ys],
            "mode": "lines",
            "name": _text(label(each)),
            "hovertext": _text(label(each)),
            "hoverinfo": "x+y+text",
            "legendrank": order,
            "line": {
                "color": colour,
                "width": 1.6,
                "dash": "dot" if each.rank is None else "solid",
            },
        }
        if colour == _REST:
            trace |= {"name": "the others", "legendgroup": "rest", "showlegend": not grey}
            grey += 1
        traces.append(trace)
    traces.sort(key=lambda trace: "legendgroup" not in trace)  # colours are drawn over grey
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y, "height": 400}}


def _money_axis(board: Leaderboard) -> Figure:
    """Return a log axis with a few round amounts; Plotly's own labels crowd or drop digits."""
    wealth = np.concatenate([_wealth(each)[1] for each in board.standings])
    low, high = np.log10(
        [pick(wealth[np.isfinite(wealth)], initial=STAKE) for pick in (np.min, np.max)]
    )
    if high - low < 1:
        return {
            "type": "log",
            "tickformat": "$,.0f",
            "dtick": f"L{_round_step(10**high - 10**low)}",
        }
    digits = (1, 2, 5) if high - low < 3 else (1,)
    decades = range(math.floor(low), math.floor(high) + 1, math.ceil((high - low) / 9))
    amounts = [digit * 10.0**decade for decade in decades for digit in digits]
    amounts = [amount for amount in amounts if amount >= 0.01]  # the rest would all read $0
    return {
        "type": "log",
        "tickvals": amounts,
        "ticktext": [dollars(math.log(a / STAKE)) for a in amounts],
    }


def _round_step(span: float) -> float:
    decade = 10.0 ** math.floor(math.log10(max(span / 7, 1)))
    return next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= span / 7)


def _wealth(standing: Standing) -> tuple[list[Any], Floats]:
    path = standing.runs.path(lambda run: run.log_wealth)
    shown = path.iloc[_thinned(len(path))]
    with np.errstate(over="ignore"):
        wealth = STAKE * np.exp(shown.to_numpy())
    return _labels(shown.index), np.where(wealth > 0, wealth, np.nan)


def _drawdown(standing: Standing) -> tuple[list[Any], Floats]:
    """Of each stretch that thinning leaves one point for, show the deepest day, at its own date."""
    path = standing.runs.path(lambda run: drawdowns(run.growth))
    starts = _thinned(len(path))
    stretches = np.split(path.to_numpy(), starts[1:])
    shown = path.iloc[starts + [stretch.argmax() for stretch in stretches]]
    return _labels(shown.index), -shown.to_numpy()


def _thinned(closes: int) -> Any:
    return np.unique(np.linspace(0, closes - 1, _POINTS).round().astype(int))


def _labels(closes: pd.Index[Any]) -> list[Any]:
    dated = isinstance(closes, pd.DatetimeIndex)
    return [timeline.label(each) for each in closes] if dated else closes.tolist()


def _turnover(board: Leaderboard) -> Figure:
    rows = list(range(len(board.standings)))
    names = [label(each) for each in board.standings]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [each.metrics["turnover"] for each in board.standings],
        "y": rows,
        "hovertext": list(map(_text, names)),
        "hoverinfo": "x+text",
        "marker": {"color": colours(board)},
    }
    ticks = [_text(name if len(name) <= 26 else f"{name[:25]}…") for name in names]
    y = {"tickvals": rows, "ticktext": ticks, "autorange": "reversed", "zeroline": False}
    height = max(400, 60 + 18 * len(rows))
    layout = {"xaxis": {"tickformat": ".0%"}, "yaxis": y, "height": height, "showlegend": False}
    return {"data": [bars], "layout": layout}


def _text(name: str) -> str:
    return html.escape(name, quote=False)  # Plotly reads a subset of HTML in its labels
