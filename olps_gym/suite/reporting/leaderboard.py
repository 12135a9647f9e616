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

START, END = "<!-- leaderboard: start -->", "<!-- leaderboard: end -->"


def around(page: Path) -> tuple[str, str]:
    """Return a page's text before and after its leaderboard. Refuse one without the markers."""
    try:
        text = page.read_bytes().decode()
    except OSError as error:
        raise InputError(f"cannot read the page {page}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{page} is not a Markdown page in UTF-8") from None
    if text.count(START) != 1 or text.count(END) != 1 or text.index(END) < text.index(START):
        raise InputError(f"{page} needs the line {START} and, below it, {END}, once each")
    return text.partition(START)[0], text.partition(END)[2]


def rewrite(page: Path, board: Scoreboard, facts: Mapping[str, Facts]) -> Path:
    """Replace what is between the page's markers, and return the picture written beside it."""
    before, after = around(page)
    if (figure := charts.figure(board, "scores")) is None:
        raise InputError(f"there is nothing to put in {page}: {charts.KINDS['scores']}")
    picture, text = page.with_suffix(".png"), escaping.markdown
    overall, known = tables.overall(board), tables.fact_cells(board, facts)
    details = {name: overall[name] for name in overall if name not in ("#", "Score")}
    commands = {name: known[name] for name in ("Agent", "What", "Command")}
    score_note, columns_note, *caveats = tables.footnotes(board)
    parts = [
        f"![Each agent's score on each task, and overall]({quote(picture.name)})",
        markdown_table(tables.scores(board) | tables.by_task(board)),
        text(" ".join([score_note, tables.TASK_NOTE, *caveats])),
        markdown_table(details | {"Rerun by us": known["Rerun by us"]}),
        text(columns_note),
        markdown_table(commands, left=list(commands), code="Command"),
    ]
    write_durably(picture, figure.encoded("png"))
    write_durably(
        page, "\n\n".join([before + START, *map(escaping.for_mkdocs, parts), END + after])
    )
    return picture
