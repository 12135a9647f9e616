"""What a scoreboard shows, in plain words."""

from olps_gym.markets.names import few
from olps_gym.reports.numbers import plain
from olps_gym.suite.reporting.scoreboard import Scoreboard

_CLEARLY = 2  # standard errors by which a score must lie below 0 to be called worse


def verdict(board: Scoreboard) -> str:
    """Say who scores highest, who does worse than the baseline, and who has no rank."""
    flagged = [f"{each.name} ({each.mark})" for each in board.entries if not each.comparable]
    sentences = [_highest(board), _worse(board), f"Not ranked: {few(flagged)}." if flagged else ""]
    return " ".join(filter(None, sentences))


def _highest(board: Scoreboard) -> str:
    if not board.compared:
        return "No agent has a score that can be compared."
    first, *others = board.compared
    where = "" if board.whole else f" on {len(board.tasks)} of the suite's tasks"
    said = f"{first.name} scores {plain(first.score.value)}{where}"
    if not others:
        return f"{said}."
    said += f", and {others[0].name} is next with {plain(others[0].score.value)}."
    if first.score.low <= others[0].score.high:
        return f"{said} Their intervals over seeds overlap."
    return said


def _worse(board: Scoreboard) -> str:
    losses = [
        (each.on(task).value, each.name, task)
        for each in board.entries
        for task in each.tasks
        if each.on(task).value + _CLEARLY * each.error_on(task) < -0.005  # or it reads 0.00
    ]
    if not losses:
        return ""
    (score, name, task), count = min(losses), len({name for _, name, _ in losses})
    if count == 1:
        return f"{name} does worse than {board.baseline} on {task}, with {plain(score)}."
    return (
        f"On some task, {count} agents do worse than {board.baseline}; the lowest score is "
        f"{plain(score)}, of {name} on {task}."
    )
