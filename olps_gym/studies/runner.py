"""Run a study into a folder, resuming whatever is already there."""

from collections.abc import Callable, Sequence
from pathlib import Path

import filelock
import joblib

from olps_gym import checks
from olps_gym.errors import InputError
from olps_gym.files import write_durably
from olps_gym.studies import manifest, store
from olps_gym.studies.outcome import Outcome, open_cells
from olps_gym.studies.plan import Cell, plan
from olps_gym.studies.scheduling import run_cells
from olps_gym.studies.settings import Study, read_study, study_file


def run_study(
    study: Study | str | Path,
    out: str | Path,
    *,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Run every cell that `out` does not hold yet, and write the tables and the report there.

    A failing cell does not stop the others: see `Outcome.failures`.

    Args:
        study: The settings, a built-in study's name, or a TOML file.
        out: The study's folder.
        jobs: How many worker processes; by default one for each core.
        scheduler: The address of a Dask scheduler to run on instead.
        progress: Called with the number of cells finished, and the number in all.
    """
    near = Path()
    if not isinstance(study, Study):
        near, study = study_file(study).parent, read_study(study)
    return run_plan(study, plan(study, near), Path(out), jobs, scheduler, progress)


def run_plan(
    study: Study,
    cells: Sequence[Cell],
    folder: Path,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Outcome:
    """Like `run_study`, for cells that are planned already."""
    if jobs is not None and scheduler is not None:
        raise InputError("give jobs or a scheduler, not both: a cluster has its own workers")
    jobs = joblib.cpu_count() if jobs is None else checks.whole("jobs", jobs, 1)
    for part in ("cells", "markets"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(folder / ".lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"another study is running in {folder}: wait, or choose another") from None
    try:
        for market in {cell.market for cell in cells}:
            if not store.is_sound(path := store.market_path(folder, market.checksum)):
                write_durably(path, store.encode_market(market))
        failures = _fill(cells, folder, jobs, scheduler, progress or (lambda done, total: None))
        outcome = open_cells(manifest.describe(study, cells, failures), folder)

        from olps_gym.studies.publishing import publish  # workers never need its slow imports

        publish(outcome, folder)
        return outcome
    finally:
        lock.release()


def _fill(
    cells: Sequence[Cell],
    folder: Path,
    jobs: int,
    scheduler: str | None,
    progress: Callable[[int, int], None],
) -> dict[str, str]:
    """Run and store the missing cells; return why each failing one failed, by key."""
    distinct = {cell.key: cell for cell in cells}
    missing = [c for key, c in distinct.items() if not store.is_sound(store.cell_path(folder, key))]
    # The longest first, so that no worker is left alone with one at the end.
    missing.sort(key=lambda cell: (cell.entrant.trains, cell.trials), reverse=True)
    stored, failures = len(distinct) - len(missing), {}
    progress(stored, len(distinct))
    for done, finished in enumerate(run_cells(missing, jobs, scheduler), stored + 1):
        if finished.content:
            write_durably(store.cell_path(folder, finished.key), finished.content)
        else:
            failures[finished.key] = finished.failure
        progress(done, len(distinct))
    return failures
