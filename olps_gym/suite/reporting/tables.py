"""A scoreboard as cells of text, and those as Markdown and LaTeX."""

import math
from collections.abc import Mapping

from olps_gym.markets.names import few
from olps_gym.reports import escaping
from olps_gym.reports.numbers import NONE, plain
from olps_gym.reports.tables import Cells, latex_table, markdown_table
from olps_gym.suite.reporting.aggregates import Estimate
from olps_gym.suite.reporting.scoreboard import Entry, Scoreboard, most_steps
from olps_gym.suite.reporting.storage import Facts
from olps_gym.suite.reporting.verdict import verdict

KNEW = "Knew the tasks"
KNEW_NOTE = f"{KNEW}: whether they were known to whoever designed or tuned the agent."
_DAGGER = "†"


def label(entry: Entry) -> str:
    """Name an agent with its flag. If all lack the same tasks, the title says so instead."""
    name = entry.name if entry.comparable else f"{entry.name} ({entry.mark})"
    return f"{name} {_DAGGER}" if entry.caveat else name


def task_note(board: Scoreboard) -> str:
    return (
        f"A task's score is the mean over seeds, unclipped: 0 is {board.baseline}, and 1 is the "
        "best policy."
    )


def score_title(board: Scoreboard) -> str:
    return "Score" if board.whole else "Subset score"


def interval(estimate: Estimate) -> str:
    return "" if math.isnan(estimate.low) else f"[{plain(estimate.low)}, {plain(estimate.high)}]"


def with_interval(estimate: Estimate, between: str = " ") -> str:
    return f"{plain(estimate.value)}{between}{interval(estimate)}".rstrip()


def scores(board: Scoreboard) -> Cells:
    return {
        "#": [str(board.rank(each) or NONE) for each in board.entries],
        "Agent": [*map(label, board.entries)],
        score_title(board): [with_interval(each.score) for each in board.entries],
    }


def overall(board: Scoreboard) -> Cells:
    return scores(board) | {
        "IQM": [with_interval(each.iqm) for each in board.entries],
        "Test error": [NONE if e.scores is None else f"{e.error:.3f}" for e in board.entries],
        "Unclipped": [plain(each.unclipped) for each in board.entries],
        "Seeds": [str(each.seeds) for each in board.entries],
        "Steps": [*map(_steps, board.entries)],
        "CPU time": [_duration(each.cpu_seconds) for each in board.entries],
    }


def by_task(board: Scoreboard) -> Cells:
    return {"Agent": [*map(label, board.entries)]} | {
        task: [plain(each.on(task).value) for each in board.entries] for task in board.tasks
    }


def fact_cells(board: Scoreboard, facts: Mapping[str, Facts]) -> Cells:
    known = [facts.get(each.name, Facts()) for each in board.entries]
    return {
        "Agent": [each.name for each in board.entries],
        "What": [each.about for each in known],
        "Command": [each.command for each in known],
        KNEW: [_knew(board, each) for each in known],
        "Rerun by us": ["yes" if each.rerun else "no" for each in known],
    }


def score_note(board: Scoreboard) -> str:
    note = (
        f"{score_title(board)}: the mean over tasks of the runs' scores clipped to [0, 1], with "
        "its 95% stratified bootstrap interval over seeds."
    )
    return note if board.whole else f"{note} It is not the suite's score, and gives no rank."


def caveats(board: Scoreboard) -> list[str]:
    """Return what must be said wherever the scores are shown."""
    entries = board.entries
    # An agent whose every run failed has no row, so only this sentence names it.
    failed = dict.fromkeys(each.partition(" (seed ")[0] for each in board.failures)
    said = {
        f"Runs failed, and are left out: {few([*failed], len(failed))}.": bool(failed),
        "One seed gives no interval, since it cannot show how seeds vary.": any(
            each.seeds == 1 for each in entries
        ),
        "With under five seeds, the intervals are too narrow.": any(
            1 < each.seeds < 5 for each in entries
        ),
        "An agent with a flag in brackets is not ranked.": board.compared != entries,
        f"{_DAGGER} Its steps were not counted, or its trainer declared them.": any(
            each.caveat for each in entries
        ),
    }
    return [text for text, applies in said.items() if applies]


def footnotes(board: Scoreboard) -> list[str]:
    columns = (
        "IQM: the mean of the middle half of all runs, unclipped. Test error: the clipped score's "
        "standard error from the test's sampling noise, which the intervals leave out. Steps: the "
        "most that any training took. CPU time: of one seed on all its tasks, training and test."
    )
    return [score_note(board), columns, *caveats(board)]


def markdown(board: Scoreboard) -> str:
    text = escaping.markdown
    parts = [f"## {text(board.title)}", text(verdict(board))]
    parts += [text(f"Failed: {each}") for each in board.failures]
    parts += [markdown_table(overall(board)), *map(text, footnotes(board))]
    return "\n\n".join([*parts, markdown_table(by_task(board)), text(task_note(board))]) + "\n"


def latex(board: Scoreboard) -> str:
    title = f"{board.title}."
    first = latex_table(overall(board), [title, *footnotes(board)])
    return "\n".join(
        [first, latex_table(by_task(board), [title, task_note(board), *caveats(board)])]
    )


def _knew(board: Scoreboard, facts: Facts) -> str:
    if facts.known_tasks is None:
        return "not stated"
    count = len({*facts.known_tasks} & {*board.tasks})
    return {0: "no", len(board.tasks): "yes"}.get(count, f"{count} of {len(board.tasks)}")


def _steps(entry: Entry) -> str:
    if (steps := most_steps(entry.runs)) is None:
        return "not counted"
    return f"{steps:,} declared" if entry.caveat else f"{steps:,}"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
