"""`olps-gym leaderboard`: one table from stored cards."""

from pathlib import Path
from typing import Annotated

import typer

from olps_cli import flags
from olps_cli.terminal import complain, inform, print_card
from olps_gym import InputError
from olps_gym.reports.folder import CARD_INDEX


def leaderboard(
    cards: Annotated[
        list[Path],
        typer.Argument(help="Cards: JSON files, folders of such files, or suite --out folders."),
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to save the joined card, its page and its figures.")
    ] = None,
    page: Annotated[
        Path | None,
        typer.Option(
            help="A Markdown page. The tables replace what is between <!-- leaderboard: start --> "
            "and <!-- leaderboard: end -->, and the picture is written beside it."
        ),
    ] = None,
    tasks: Annotated[
        list[str] | None, typer.Option(help="Compare on only these tasks, as merton,timing.")
    ] = None,
    marker: Annotated[
        str,
        typer.Option(
            help="With another NAME, only the scores go into the page, between "
            "<!-- NAME: start --> and <!-- NAME: end -->."
        ),
    ] = "leaderboard",
) -> None:
    """Join stored cards of one suite, and rank their agents."""
    from olps_gym.suite.card import Card, check_folder, load  # slow to import
    from olps_gym.suite.reporting.leaderboard import around, rewrite

    files = {file.resolve(): file for path in cards for file in _files(path)}
    if out is not None:
        if any(file.parent == out.resolve() for file in files):
            raise InputError(f"{out} holds a card that is being joined: choose another --out")
        check_folder(out)
    if page is not None:
        around(page, marker)
    card = Card.joined(map(load, files.values()))
    card = card.subset(flags.split(tasks)) if tasks else card
    for failure in card.failures:
        complain(f"Failed: {failure}")
    if not card.runs:
        raise InputError("these cards have no runs")
    try:
        # Save first, so that a closed pipe loses nothing, but print even if the disk is full.
        if out is not None:
            inform(
                f"Saved {card.save(out) / 'report.html'}, with the tables and figures beside it."
            )
        if page is not None:
            written = rewrite(page, card.scoreboard, card.facts, marker)
            inform(f"Wrote {' and '.join(map(str, written))}.")
    finally:
        print_card(card)


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / CARD_INDEX).exists():
        return [path / CARD_INDEX]
    if not (files := sorted(path.glob("[!.]*.json"))):
        raise InputError(f"{path} holds no cards: it has no JSON files")
    return files
