"""Run the cells that a folder lacks, and store each as it finishes."""

import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import filelock
import joblib

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.files import remove_partial, write_durably
from olps_gym.studies import store
from olps_gym.studies.scheduling import Running, Work, run_cells


def ignore(*news: object) -> None:
    pass


def checked_jobs(jobs: int | None, scheduler: str | None) -> int:
    if jobs is not None and scheduler is not None:
        raise InputError("give jobs or a scheduler, not both: a cluster has its own workers")
    return int(joblib.cpu_count()) if jobs is None else checks.whole("jobs", jobs, 1)


@contextmanager
def claimed(folder: Path, what: str, *parts: str) -> Iterator[None]:
    """Keep other runs out of a folder, and clear what a killed one left half written."""
    for part in parts:
        (folder / part).mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"another {what} is running in {folder}: wait, or choose another"
        ) from None
    with lock:
        for place in (folder, *(folder / part for part in parts), *folder.glob("agents/**/")):
            remove_partial(place)
        yield


def fill(
    cells: Mapping[str, Work],
    folder: Path,
    jobs: int,
    scheduler: str | None,
    progress: Callable[[int, int], None],
    running: Running,
) -> dict[str, str]:
    """Run and store the missing cells, in order; return why each failing one failed, by key."""
    keys = [key for key in cells if not store.holds_cell(folder, key)]
    stored, failures, under_way = len(cells) - len(keys), {}, list[str]()

    def note(names: list[str]) -> None:
        under_way[:] = names
        running(names)

    progress(stored, len(cells))
    try:
        with closing(run_cells({key: cells[key] for key in keys}, jobs, scheduler, note)) as ends:
            for done, finished in enumerate(ends, stored + 1):
                # The agents come first, so that a stored cell always has them.
                shutil.rmtree(store.agents_path(folder, finished.key), ignore_errors=True)
                for name, content in finished.agents.items():
                    file = store.agents_path(folder, finished.key) / name
                    file.parent.mkdir(parents=True, exist_ok=True)
                    write_durably(file, content)
                if finished.content:
                    write_durably(store.cell_path(folder, finished.key), finished.content)
                else:
                    failures[finished.key] = finished.failure
                progress(done, len(cells))
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Running: {'; '.join(under_way)}")
        raise
    return failures
