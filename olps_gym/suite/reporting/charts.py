"""A scoreboard's charts, which both the page and the figures draw."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from olps_gym.arrays import Floats
from olps_gym.figures.chart import Chart, Line, Style
from olps_gym.figures.heat import HeatTable, Summary
from olps_gym.reports.escaping import one_line
from olps_gym.reports.numbers import plain
from olps_gym.suite.reporting import aggregates, tables
from olps_gym.suite.reporting.aggregates import Estimate
from olps_gym.suite.reporting.frames import THRESHOLDS
from olps_gym.suite.reporting.scoreboard import Entry, Scoreboard

if TYPE_CHECKING:
    from olps_gym.figures.drawing import PaperFigure

# Each kind of plot, and why a card may lack it.
KINDS = {
    "scores": "the card has no runs",
    "profile": "every agent is flagged",
    "learning": "no run has a learning curve",
    "improvement": "it takes two agents with the same tasks, neither of them flagged",
}
IMPROVEMENT_NOTE = (
    "The chance that a run of the row's agent scores more than a run of the column's, on a task "
    "drawn at random; * means that its 95% interval over seeds excludes 0.5. Two agents with one "
    "seed each have no interval"
)
_LOWEST = -1  # of a learning curve; an untrained agent can score so low that it flattens the rest
_MOST_POINTS = 200


def figure(board: Scoreboard, kind: str) -> PaperFigure | None:
    """Draw one of `KINDS`, if there is anything to show."""
    from olps_gym.figures.drawing import draw  # slow to import
    from olps_gym.figures.heat_drawing import draw_heat

    if kind in ("scores", "improvement"):
        table = scores(board) if kind == "scores" else improvement(board)
        return None if table is None else draw_heat(table)
    panels = profile(board) if kind == "profile" else learning(board)
    return draw(panels) if panels else None


def files(board: Scoreboard) -> dict[str, bytes]:
    """Return every figure that there is, as PDF and PNG."""
    from olps_gym.figures.drawing import figure_files  # slow to import

    return figure_files((kind, drawn) for kind in KINDS if (drawn := figure(board, kind)))


def scores(board: Scoreboard) -> HeatTable | None:
    if not (board.entries and board.tasks):
        return None
    values = np.array([[each.on(task).value for task in board.tasks] for each in board.entries])
    overall = [each.score for each in board.entries]
    middle, low, high = np.array(overall).T
    texts = [*map(tables.with_interval, overall)]
    notes = [tables.task_note(board), tables.score_note(board), *tables.caveats(board)]
    return HeatTable(
        board.title,
        " ".join(notes).removesuffix("."),
        [*map(_name, board.entries)],
        board.tasks,
        values,
        [[f"{v:.0f}" if abs(v) >= 10 else plain(v) for v in row] for row in values],
        Summary(tables.score_title(board), middle, low, high, texts),
        len(board.compared) if board.compared != board.entries else None,
    )


def improvement(board: Scoreboard) -> HeatTable | None:
    if len(board.compared) < 2:
        return None
    names = [*map(_name, board.compared)]
    chances = [chances_of(board, each) for each in board.compared]
    values = np.array(chances)[:, :, 0]
    texts = [[starred(chance) for chance in row] for row in chances]
    title = f"Probability of improvement: {board.title}"
    return HeatTable(title, IMPROVEMENT_NOTE, names, names, values, texts)


def chances_of(board: Scoreboard, entry: Entry) -> list[Estimate]:
    """Return an agent's chance of beating each compared agent; NaN for itself."""
    return [board.improvement.get((entry.name, each.name), Estimate()) for each in board.compared]


def starred(chance: Estimate) -> str:
    return plain(chance.value) + "*" * (chance.low > 0.5 or chance.high < 0.5)


def profile(board: Scoreboard) -> list[Chart]:
    lines = []
    for each in board.compared:
        if each.scores is not None:
            share, low, high = aggregates.profile(each.scores, THRESHOLDS)
            band = (low, high) if each.seeds > 1 else None
            lines.append(Line(_name(each), share, _style(board, each), band))
    note = f"{board.title}; bands are 95% intervals over seeds, and one seed gives none"
    labels = "Score", "Share of runs that score more"
    x = pd.Index(THRESHOLDS)
    chart = Chart("Performance profile", note, x, lines, *labels, "number", "percent")
    return [chart] if lines else []


def learning(board: Scoreboard) -> list[Chart]:
    """Return a panel for each task on which any run has a curve."""
    note = (
        f"{board.title}; the mean over seeds, in a band from the least to the greatest; scores "
        f"below {_LOWEST} are drawn at {_LOWEST}"
    )
    panels = []
    for task in board.tasks:
        curves = {
            each: [np.array(sorted(run.curve)).T for run in each.tasks.get(task, ()) if run.curve]
            for each in board.entries
        }
        if not (curves := {each: own for each, own in curves.items() if own}):
            continue
        x = _steps([curve for own in curves.values() for curve in own])
        lines = [_mean_curve(board, each, own, x) for each, own in curves.items()]
        labels, steps = ("Environment steps", "Score"), pd.Index(x.astype(np.int64))
        panels.append(Chart(f"Learning on {task}", note, steps, lines, *labels, "steps"))
    return panels


def _steps(curves: Sequence[Floats]) -> Floats:
    """Return the steps of every checkpoint; of very many, some of them and each run's ends."""
    steps = np.unique(np.concatenate([curve[0] for curve in curves]))
    ends = np.concatenate([curve[0, [0, -1]] for curve in curves])
    return np.union1d(steps[:: 1 + len(steps) // _MOST_POINTS], ends)


def _mean_curve(board: Scoreboard, entry: Entry, curves: Sequence[Floats], x: Floats) -> Line:
    """Start once every seed has a score. A seed that ends before the others keeps its last."""
    first, last = np.max([curve[0, [0, -1]] for curve in curves], axis=0)
    runs = np.array([np.interp(x, steps, score) for steps, score in curves])
    runs[:, (x < first) | (x > last)] = np.nan
    middle, low, high = np.maximum([runs.mean(axis=0), runs.min(axis=0), runs.max(axis=0)], _LOWEST)
    return Line(_name(entry), middle, _style(board, entry), (low, high) if len(runs) > 1 else None)


def _name(entry: Entry) -> str:
    return one_line(tables.label(entry))


def _style(board: Scoreboard, entry: Entry) -> Style:
    return Style.number(board.entries.index(entry))
