"""A run's folder. It holds one whole run, and whatever was there before is never lost."""

import hashlib
import json
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path

from olps_gym.errors import InputError
from olps_gym.files import write_durably

EARLIER = "earlier"


def check_free(folder: Path, names: Collection[str], ours: Collection[str]) -> None:
    """Refuse to write files over any but `ours`, those of the run that the folder holds."""
    for name in names:
        path = folder / name
        blocked = [each for each in path.parents if each.exists() and not each.is_dir()]
        if blocked or (path.exists() and name not in ours):
            raise InputError(
                f"{blocked[0] if blocked else path} is in the way, and is not from an earlier run "
                "of this kind: move it, or choose another folder"
            )


def read_index(file: Path, keys: Collection[str]) -> dict[str, object] | None:
    """Return the JSON file that describes a run, or None if that name holds anything else."""
    try:
        index = json.loads(file.read_bytes())
    except (OSError, ValueError):
        return None
    return index if isinstance(index, dict) and all(key in index for key in keys) else None


def replace_run(folder: Path, files: Mapping[str, str], ours: Collection[str]) -> None:
    """Write a run's files, and move those of a different earlier run under `earlier/`.

    The first of `files` and of `ours` says whose the others are, so it comes first and goes last.
    """
    check_free(folder, files, ours)
    old = {name: (folder / name).read_bytes() for name in ours if (folder / name).is_file()}
    if old == {name: content.encode() for name, content in files.items()}:
        return
    aside = folder / EARLIER / hashlib.sha256(b"".join(old.values())).hexdigest()[:12]
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", ".", folder) as staging:
        moves = [(folder / name, aside / name) for name in reversed(old)]
        moves += [(Path(staging, str(k)), folder / name) for k, name in enumerate(files)]
        # All that needs room on the disk comes before the first move.
        for k, content in enumerate(files.values()):
            write_durably(Path(staging, str(k)), content)
        for _, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
        _move_all(moves)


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
