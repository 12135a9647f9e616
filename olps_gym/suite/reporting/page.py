"""A card's report: one HTML file that needs no network."""

from collections.abc import Sequence
from typing import Any

from olps_gym.figures.heat import shade
from olps_gym.reports.page import filled
from olps_gym.suite.reporting import charts, tables
from olps_gym.suite.reporting.scoreboard import Scoreboard
from olps_gym.suite.reporting.storage import Stored
from olps_gym.suite.reporting.verdict import verdict


def page(board: Scoreboard, stored: Stored, files: Sequence[str]) -> str:
    """Return the HTML, with links to the `files` beside it."""
    tasks = {task: [each.on(task) for each in board.entries] for task in board.tasks}
    texts = {task: [tables.with_interval(e, "\n") for e in own] for task, own in tasks.items()}
    made_with: dict[str, list[str]] = {}
    for name, versions in stored.versions.items():
        libraries = ", ".join(map(" ".join, versions.items())) or "unknown versions"
        made_with.setdefault(libraries, []).append(name)
    return filled(
        "card.html.jinja",
        [{"profile": charts.profile(board), "learning": charts.learning(board)}],
        title=board.title,
        verdict=verdict(board),
        tasks=board.outlines,
        baseline=board.baseline,
        failures=stored.failures,
        files=files,
        overall=tables.overall(board),
        footnotes=tables.footnotes(board),
        by_task=_named_scores(board) | texts,
        task_shades={task: [shade(each.value) for each in own] for task, own in tasks.items()},
        task_note=f"{tables.task_note(board)} Below it is its 95% interval over seeds.",
        facts=tables.fact_cells(board, stored.facts) if stored.facts else {},
        knew_note=tables.KNEW_NOTE,
        made_with=made_with,
        **_improvement(board),
    )


def _named_scores(board: Scoreboard) -> dict[str, list[str]]:
    scores = [tables.with_interval(each.score, "\n") for each in board.entries]
    return {"Agent": [*map(tables.label, board.entries)], tables.score_title(board): scores}


def _improvement(board: Scoreboard) -> dict[str, Any]:
    """Columns go by number, since a row of twenty names would not fit."""
    if len(board.compared) < 2:
        return {"improvement": {}}
    rows = [charts.chances_of(board, each) for each in board.compared]
    columns = {str(k): column for k, column in enumerate(zip(*rows, strict=True), 1)}
    names = [f"{k}. {tables.label(each)}" for k, each in enumerate(board.compared, 1)]
    texts = {
        k: [f"{charts.starred(each)}\n{tables.interval(each)}".rstrip() for each in column]
        for k, column in columns.items()
    }
    return {
        "improvement": {"Agent": names} | texts,
        "improvement_shades": {k: [shade(e.value) for e in own] for k, own in columns.items()},
        "improvement_note": charts.IMPROVEMENT_NOTE,
    }
