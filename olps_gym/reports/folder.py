"""A run's folder. It holds one whole run, and whatever was there before is never lost."""

import hashlib
import json
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from olps_gym.errors import InputError
from olps_gym.files import write_durably

EARLIER = "earlier"
STUDY_INDEX, RANKING_INDEX, CARD_INDEX = "manifest.json", "results.json", "card.json"
_LIST = ".files.json"  # which files are the run's; all others are the user's
_SUBFOLDERS = "ledgers", "figures"


def check_free(folder: Path, index: str, names: Collection[str]) -> None:
    """Refuse a folder in which a run of these files would have to replace a file of the user's.

    Args:
        index: `STUDY_INDEX`, `RANKING_INDEX` or `CARD_INDEX`, for the kind of run.
    """
    ours = _run_files(folder)
    protected = {
        "study": index != STUDY_INDEX and _read(folder / STUDY_INDEX, "format", "cells"),
        "card": index != CARD_INDEX and CARD_INDEX in ours,
        "ranking": index == CARD_INDEX and RANKING_INDEX in ours,
    }
    if kind := next((kind for kind, held in protected.items() if held), None):
        raise InputError(
            f"{folder} holds a {kind}, whose report this would replace: choose another"
        )
    likely = [] if ours else list(folder.glob("ledgers/*.csv"))  # their names are not known yet
    taken = [folder / name for name in (index, *names) if name not in ours]
    inside = [folder / part for part in _SUBFOLDERS] + [p for path in taken for p in path.parents]
    blocking = [path for path in (*taken, *likely) if path.exists()]
    blocking += [path for path in inside if path.exists() and not path.is_dir()]
    if blocking:
        raise InputError(
            f"{blocking[0]} is in the way, and is not from an earlier run: move it, or choose "
            "another folder"
        )


def replace_run(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write a run's files, its index first, and move a different earlier run under `earlier/`."""
    check_free(folder, next(iter(files)), files)
    new = {_LIST: json.dumps(list(files)), **files}
    new_bytes = {
        name: text.encode() if isinstance(text, str) else text for name, text in new.items()
    }
    old = {name: (folder / name).read_bytes() for name in _run_files(folder)}
    if old == new_bytes:
        return
    aside = folder / EARLIER / hashlib.sha256(b"".join(old.values())).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder) as staging:
        # The old list moves out last and the new one in first, so every run's file stays listed.
        moves = [(folder / name, aside / name) for name in reversed(old)]
        moves += [(Path(staging, str(k)), folder / name) for k, name in enumerate(new)]
        # Everything is written before the first move, so a full disk leaves the old run whole.
        for k, content in enumerate(new_bytes.values()):
            write_durably(Path(staging, str(k)), content)
        for _, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
        _move_all(moves)
    for emptied in sorted({(folder / name).parent for name in old} - {folder}, reverse=True):
        with suppress(OSError):
            emptied.rmdir()


def _run_files(folder: Path) -> list[str]:
    """Return the files of the run that a folder holds. Version 0.1.0 kept no list of them."""
    names = []
    if isinstance(listed := _read(folder / _LIST), list):
        names = [_LIST, *(name for name in map(str, listed) if _is_inside(name))]
    elif _read(folder / STUDY_INDEX, "format", "cells"):
        names = [STUDY_INDEX, "results.csv", "report.html"]
        names += [f"ranking.{suffix}" for suffix in ("csv", "md", "tex")]
    elif _read(folder / RANKING_INDEX, "benchmark", "verdict", "agents"):
        files = sorted(folder.glob("ledgers/*.csv"))
        ledgers = (file for file in files if file.read_bytes().startswith(b"decision_date,"))
        names = [RANKING_INDEX, "report.html", *(f"ledgers/{file.name}" for file in ledgers)]
    return [name for name in names if (folder / name).is_file()]


def _is_inside(name: str) -> bool:
    return not Path(name).is_absolute() and ".." not in Path(name).parts


def _read(file: Path, *keys: str) -> Any:
    """Return a file's JSON if it has these keys, and None if that name holds anything else."""
    try:
        content = json.loads(file.read_bytes())
        return content if all(key in content for key in keys) else None
    except (OSError, ValueError, TypeError):
        return None


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    done = 0
    try:
        for source, target in moves:
            source.replace(target)
            done += 1
    except BaseException:
        for source, target in reversed(moves[:done]):
            target.replace(source)
        raise
