"""Run the cells that a folder lacks, and store each as it finishes."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import filelock
import joblib

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.files import remove_partial, write_durably
from olps_gym.studies import inputs, store
from olps_gym.studies.keys import key_of
from olps_gym.studies.scheduling import Finished, Job, Running, Work, run_cells


class Filled(NamedTuple):
    """By the cells' keys: where each finished one is stored, and why each other one failed."""

    stored: dict[str, str]
    failures: dict[str, str]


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
    shared: object = None,
) -> Filled:
    """Run and store the cells that are missing or out of date, in order.

    Args:
        shared: Any code of the user's that the cells run beside their agents.
    """
    specs = {cell.spec.name: cell.spec for cell in cells.values()}
    codes = {name: key_of([spec.build, spec.params, shared]) for name, spec in specs.items()}
    run = uuid.uuid4().hex
    every = {
        key: Job(cell, code.modules, code.hints._replace(run=run))
        for key, cell in cells.items()
        for code in [codes[cell.spec.name]]
    }
    stored, failures, under_way = _reusable(every, folder), {}, list[str]()
    missing = {key: job for key, job in every.items() if key not in stored}

    def note(names: list[str]) -> None:
        under_way[:] = names
        running(names)

    progress(len(stored), len(cells))
    try:
        with closing(run_cells(missing, jobs, scheduler, note)) as ends:
            for done, finished in enumerate(ends, len(stored) + 1):
                if finished.content:
                    _write(folder, finished)
                    stored[finished.key] = finished.stored_key
                else:
                    failures[finished.key] = finished.failure
                progress(done, len(cells))
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(f"Running: {'; '.join(under_way)}")
        raise
    return Filled(stored, failures)


def _reusable(cells: Mapping[str, Job], folder: Path) -> dict[str, str]:
    """Return where each cell is stored, if it is whole and the files that it read are unchanged."""
    state_of, named_files = cache(inputs.state_of), cache(inputs.FileHints.named_files)

    def is_current(hints: inputs.FileHints, read: inputs.Inputs) -> bool:
        unchanged = all(state is None or state == state_of(path) for path, state in read.items())
        return unchanged and named_files(hints) <= read.keys()

    held = store.stored_keys(folder)
    return {
        key: stored
        for key, job in cells.items()
        for stored in held.get(key, ())
        if store.holds_cell(folder, stored, partial(is_current, job.hints))
    }


def _write(folder: Path, finished: Finished) -> None:
    """Write the agents first, so that a stored cell always has them."""
    shutil.rmtree(agents := store.agents_path(folder, finished.stored_key), ignore_errors=True)
    for name, content in finished.agents.items():
        (agents / name).parent.mkdir(parents=True, exist_ok=True)
        write_durably(agents / name, content)
    write_durably(store.cell_path(folder, finished.stored_key), finished.content)
