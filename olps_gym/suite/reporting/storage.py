"""A card as JSON."""

import json
from pathlib import Path

from pydantic import BaseModel, ConfigDict, ValidationError

from olps_gym.errors import InputError
from olps_gym.suite.outline import TaskOutline
from olps_gym.suite.runs import Run

FORMAT = 2  # format 1 lacks only `tasks` and `known_tasks`, which have defaults


class Facts(BaseModel):
    """What a leaderboard says about an agent, beside its scores.

    Attributes:
        about: What it is, in one line.
        command: The command that reproduces its runs.
        rerun: Whether the project itself has run that command.
        known_tasks: The tasks that were known to whoever designed or tuned it; None if not stated.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    about: str = ""
    command: str = ""
    rerun: bool = False
    known_tasks: tuple[str, ...] | None = None


class Stored(BaseModel):
    """The contents of a card's file, but for the number of its format."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    suite: str
    tasks: list[TaskOutline] = []
    facts: dict[str, Facts]
    versions: dict[str, dict[str, str]]
    failures: list[str]
    runs: list[Run]


def encode(stored: Stored) -> str:
    """Write each run on one line, so that a change to a stored card is easy to review."""
    head = json.dumps({"format": FORMAT} | stored.model_dump(exclude={"runs"}), indent=2)
    runs = ",".join(f"\n    {json.dumps(run.model_dump())}" for run in stored.runs)
    return head.removesuffix("\n}") + f',\n  "runs": [{runs}\n  ]\n}}\n'


def read(file: Path) -> Stored:
    try:
        content = json.loads(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the card {file}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} is damaged, or is not JSON: {error}") from None
    number = content.pop("format", None) if isinstance(content, dict) else None
    if isinstance(number, int) and number > FORMAT:
        raise InputError(
            f"{file} has format {number}, and this version reads cards up to format {FORMAT}: "
            "upgrade olps-gym"
        )
    if number not in (1, FORMAT) or "runs" not in content:
        raise InputError(f"{file} is not a card: it lacks a format's number, or the runs")
    try:
        return Stored.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{file} is damaged: {first_problem(error)}") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}"
