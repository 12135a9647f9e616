"""A card as part of a Markdown page, such as the manual's leaderboard."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from olps_gym.errors import InputError
from olps_gym.files import write_durably
from olps_gym.reports import escaping
from olps_gym.reports.tables import markdown_table
from olps_gym.suite.reporting import charts, tables
from olps_gym.suite.reporting.scoreboard import Scoreboard
from olps_gym.suite.reporting.storage import Facts

WHOLE = "leaderboard"  # the marker of the place that also gets each agent's details


def around(page: Path, marker: str = WHOLE) -> tuple[str, str]:
    """Return a page up to its first marker, and from its second. Refuse one without them."""
    start, end = f"<!-- {marker}: start -->", f"<!-- {marker}: end -->"
    try:
        text = page.read_bytes().decode()
    except OSError as error:
        raise InputError(f"cannot read the page {page}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{page} is not a Markdown page in UTF-8") from None
    if text.count(start) != 1 or text.count(end) != 1 or text.index(end) < text.index(start):
        raise InputError(f"{page} needs the line {start} and, below it, {end}, once each")
    return text.partition(start)[0] + start, end + text.partition(end)[2]


def rewrite(
    page: Path, board: Scoreboard, facts: Mapping[str, Facts], marker: str = WHOLE
) -> list[Path]:
    """Replace what is between the page's markers, and return the files that were written."""
    before, after = around(page, marker)
    if (figure := charts.figure(board, "scores")) is None:
        raise InputError(f"there is nothing to put in {page}: {charts.KINDS['scores']}")
    picture, text = page.with_suffix(".png"), escaping.markdown
    overall, known = tables.overall(board), tables.fact_cells(board, facts)
    scores = tables.scores(board) | {tables.KNEW: known[tables.KNEW]} | tables.by_task(board)
    if not board.whole:
        del scores["#"]
    score_note, columns_note, *caveats = tables.footnotes(board)
    notes = score_note, tables.task_note(board), tables.KNEW_NOTE, *caveats
    parts = [markdown_table(scores), text(" ".join(notes))]
    if marker == WHOLE:
        details = {name: overall[name] for name in overall if name not in scores or name == "Agent"}
        details.pop("#", None)
        commands = {name: known[name] for name in ("Agent", "What", "Command")}
        parts = [
            f"![Each agent's score on each task, and overall]({quote(picture.name)})",
            *parts,
            markdown_table(details | {"Rerun by us": known["Rerun by us"]}),
            text(columns_note),
            markdown_table(commands, left=list(commands), code="Command"),
        ]
        write_durably(picture, figure.encoded("png"))
    write_durably(page, "\n\n".join([before, *map(escaping.for_mkdocs, parts), after]))
    return [page, picture] if marker == WHOLE else [page]
