"""Printing. Results go to standard output, and everything else to standard error."""

import codecs
import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    Progress,
    TaskID,
    TaskProgressColumn,
    TextColumn,
    TimeElapsedColumn,
)
from rich.table import Column, Table

from olps_gym.reports.escaping import one_line

if TYPE_CHECKING:
    from olps_gym import Ranking
    from olps_gym.suite.card import Card

_UNWRAPPED = 10_000
_PLAIN = str.maketrans({"–": "-", "−": "-", "×": "x", "±": "+/-", "─": "-", "━": "-"})
_COLUMNS = (
    *(
        "rank",
        "agent",
        "final_wealth",
        "final_balance",
        "annual_growth",
        "edge",
        "edge_before_costs",
    ),
    *("seed_interval", "edge_share", "volatility", "sharpe", "max_drawdown", "turnover", "fees"),
)
_DROPPED_FIRST = ("Fees", "Volatility", "Over seeds", "Max drop", "Sharpe", "Growth", "Turnover")


def allow_any_encoding() -> None:
    """Replace characters that the output's encoding lacks by ASCII ones, or else by escapes."""

    def plainly(error: Any) -> tuple[str, int]:
        text = error.object[error.start : error.end].translate(_PLAIN)
        return text.encode("ascii", "backslashreplace").decode(), error.end

    codecs.register_error("olps-plain", plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="olps-plain")


def _console(**settings: Any) -> Console:
    return Console(markup=False, emoji=False, highlight=False, **settings)  # names stay text


def say(text: str = "", style: str = "") -> None:
    _console(soft_wrap=True).print(one_line(text), style=style)


def inform(text: str) -> None:
    _console(stderr=True, soft_wrap=True).print(one_line(text), style="dim")


def complain(text: str) -> None:
    _console(stderr=True, soft_wrap=True).print(one_line(text), style="red")


def print_table(
    columns: Mapping[str, Sequence[str]], left: Sequence[str] = (), optional: Sequence[str] = ()
) -> None:
    """Print a table. A narrow terminal loses `optional` columns, in order; no number is cut."""
    shown, spare, screen = dict(columns), [name for name in optional if name in columns], _console()
    wide = _console(width=_UNWRAPPED)
    while True:
        heads = (Column(name, justify="left" if name in left else "right") for name in shown)
        table = Table(
            *heads, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=(0, 1, 0, 0)
        )
        for row in zip(*shown.values(), strict=True):
            table.add_row(*map(one_line, row))
        if not (spare and screen.is_terminal and wide.measure(table).maximum > screen.width):
            wide.print(table)
            return
        del shown[spare.pop(0)]


def print_ranking(ranking: "Ranking") -> None:
    from olps_gym.reports import tables  # slow to import
    from olps_gym.reports.columns import COLUMNS

    say()
    say(f"{ranking.title}: {ranking.conditions}", "bold")
    optional = [title for title in _DROPPED_FIRST if title != COLUMNS[ranking.by].title]
    print_table(tables.cells(ranking, tables.informative(ranking, _COLUMNS)), ["Agent"], optional)
    for footnote in tables.footnotes(ranking):
        say(footnote, "dim")
    if survives := tables.survival_cells(ranking):
        say()
        print_table(survives, ["Agent"], [name for name in survives if "$" in name][::2])
        say(tables.SURVIVAL_NOTE, "dim")
    say(ranking.verdict, "bold")


def print_card(card: "Card") -> None:
    """Print the overall scores, then those by task. The caller reports any failures."""
    from olps_gym.suite.reporting import tables  # slow to import

    board = card.scoreboard
    if not board.entries:
        return
    say()
    say(board.title, "bold")
    print_table(tables.overall(board), ["Agent"], ["Unclipped", "IQM", "CPU time", "Steps"])
    say()
    print_table(tables.by_task(board), ["Agent"])
    for footnote in tables.footnotes(board):
        say(footnote, "dim")


def progress_bar() -> Progress:
    label = TextColumn("{task.description}", markup=False)
    parts = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*parts, console=_console(stderr=True))


@contextmanager
def cell_progress() -> Iterator[tuple[Callable[[int, int], None], Callable[[list[str]], None]]]:
    """Yield a function for the count of finished cells, and one for those under way."""
    with progress_bar() as bar:
        task, shown = bar.add_task("Cells"), dict[str, TaskID]()

        def advance(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total, description=f"{done} of {total} cells")

        def show(cells: list[str]) -> None:
            for cell in shown.keys() - cells:
                bar.remove_task(shown.pop(cell))
            for cell in [cell for cell in cells if cell not in shown]:
                shown[cell] = bar.add_task(one_line(cell), total=None)
                if not bar.console.is_terminal:  # a log shows no bars
                    inform(f"Running {cell}")

        yield advance, show
        show([])
