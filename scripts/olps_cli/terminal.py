"""Printing. Results go to standard output, and everything else to standard error."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Column, Table

from olps_gym.reports.escaping import one_line

_UNWRAPPED = 10_000


def _console(**settings: Any) -> Console:
    return Console(markup=False, emoji=False, highlight=False, **settings)  # names stay text


def say(text: str = "", style: str = "") -> None:
    _console(soft_wrap=True).print(one_line(text), style=style)


def inform(text: str) -> None:
    _console(stderr=True, soft_wrap=True).print(one_line(text), style="dim")


def complain(text: str) -> None:
    _console(stderr=True, soft_wrap=True).print(one_line(text), style="red")


def print_json(document: Any) -> None:
    print(json.dumps(strict_json(document), indent=2))


def strict_json(value: Any) -> Any:
    """Replace NaN and infinity, which JSON lacks, with null."""
    if isinstance(value, Mapping):
        return {key: strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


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


def progress_bar() -> Progress:
    label = TextColumn("{task.description}", markup=False)
    parts = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    return Progress(*parts, console=_console(stderr=True))
