"""Plotly figures of a contest, as plain data. A few agents get colours and the rest are grey."""

import html
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from olps_gym.arrays import Floats
from olps_gym.comparison.contest import Contest, Standing
from olps_gym.evaluation.metrics import drawdowns
from olps_gym.evaluation.result import Result
from olps_gym.markets import timeline
from olps_gym.reports.tables import STAKE, dollars, label

Figure = dict[str, Any]

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7b4fb5", "#8c5a2b")
_BENCHMARK, _REST = "#111111", "#c9ced6"
_POINTS = 400
_COSTS = np.linspace(0, 0.01, 11)


def figures(contest: Contest) -> dict[str, Figure]:
    dated = contest.sample.market.dated
    time = {"type": "date"} if dated else {"title": {"text": "period"}}
    cost = {"title": {"text": "cost"}, "tickformat": ".1%"}
    return {
        "wealth": _lines(
            contest, lambda each: _wealth(each.entry.middle_run), time, _money_axis(contest)
        ),
        "drawdown": _lines(
            contest, lambda each: _drawdown(each.entry.middle_run), time, {"tickformat": ".0%"}
        ),
        "cost": _lines(
            contest,
            lambda each: (_COSTS.tolist(), np.array([*map(each.entry.log_growth_at, _COSTS)])),
            cost,
            {"title": {"text": "yearly log growth"}},
        ),
        "turnover": _turnover(contest),
    }


def colours(contest: Contest) -> list[str]:
    """Return each standing's colour: black for the benchmark, and grey past the leaders."""
    spare = iter(_COLOURS if len(contest.standings) <= len(_COLOURS) + 1 else _COLOURS[:5])
    return [
        _BENCHMARK if each.entry is contest.benchmark else next(spare, _REST)
        for each in contest.standings
    ]


def _lines(
    contest: Contest, curve: Callable[[Standing], tuple[list[Any], Floats]], x: Figure, y: Figure
) -> Figure:
    traces, grey = [], 0
    for order, (each, colour) in enumerate(zip(contest.standings, colours(contest), strict=True)):
        xs, ys = curve(each)
        trace = {
            "x": xs,
            "y": [float(f"{value:.5g}") if np.isfinite(value) else None for value in ys],
            "mode": "lines",
            "name": _text(label(each)),
            "hovertext": _text(label(each)),
            "hoverinfo": "x+y+text",
            "legendrank": order,
            "line": {"color": colour, "width": 1.6, "dash": "dot" if each.entry.mark else "solid"},
        }
        if colour == _REST:
            trace |= {"name": "the others", "legendgroup": "rest", "showlegend": not grey}
            grey += 1
        traces.append(trace)
    traces.sort(key=lambda trace: "legendgroup" not in trace)  # colours are drawn over grey
    return {"data": traces, "layout": {"xaxis": x, "yaxis": y, "height": 400}}


def _money_axis(contest: Contest) -> Figure:
    """Return a log axis with a few round amounts; Plotly's own labels crowd or drop digits."""
    wealth = np.concatenate([_wealth(each.entry.middle_run)[1] for each in contest.standings])
    low, high = np.log10([pick(wealth[np.isfinite(wealth)]) for pick in (np.min, np.max)])
    if high - low < 1:
        return {
            "type": "log",
            "tickformat": "$,.0f",
            "dtick": f"L{_round_step(10**high - 10**low)}",
        }
    digits = (1, 2, 5) if high - low < 3 else (1,)
    decades = range(math.floor(low), math.floor(high) + 1, math.ceil((high - low) / 9))
    amounts = [digit * 10.0**decade for decade in decades for digit in digits]
    return {"type": "log", "tickvals": amounts, "ticktext": [dollars(a / STAKE) for a in amounts]}


def _round_step(span: float) -> float:
    decade = 10.0 ** math.floor(math.log10(max(span / 7, 1)))
    return next(digit * decade for digit in (1, 2, 5, 10) if digit * decade >= span / 7)


def _wealth(result: Result) -> tuple[list[Any], Floats]:
    closes = _thinned(len(result.growth))
    wealth = STAKE * np.concatenate([[1.0], result.wealth])[closes]
    return _labels(result, closes), np.where(wealth > 0, wealth, np.nan)


def _drawdown(result: Result) -> tuple[list[Any], Floats]:
    closes = _thinned(len(result.growth))
    deepest = np.maximum.reduceat(drawdowns(result.growth), closes[:-1])  # thinning keeps troughs
    return _labels(result, closes[1:]), -deepest


def _thinned(periods: int) -> Any:
    return np.unique(np.linspace(0, periods, _POINTS).round().astype(int))


def _labels(result: Result, closes: Any) -> list[Any]:
    kept = result.market.closes[closes]
    return [timeline.label(each) or None for each in kept] if result.market.dated else kept.tolist()


def _turnover(contest: Contest) -> Figure:
    rows = list(range(len(contest.standings)))
    names = [label(each) for each in contest.standings]
    bars = {
        "type": "bar",
        "orientation": "h",
        "x": [each.metrics["turnover"] for each in contest.standings],
        "y": rows,
        "hovertext": list(map(_text, names)),
        "hoverinfo": "x+text",
        "marker": {"color": colours(contest)},
    }
    ticks = [_text(name if len(name) <= 26 else f"{name[:25]}…") for name in names]
    y = {"tickvals": rows, "ticktext": ticks, "autorange": "reversed", "zeroline": False}
    height = max(400, 60 + 18 * len(rows))
    layout = {"xaxis": {"tickformat": ".0%"}, "yaxis": y, "height": height, "showlegend": False}
    return {"data": [bars], "layout": layout}


def _text(name: str) -> str:
    return html.escape(name, quote=False)  # Plotly reads a subset of HTML in its labels
