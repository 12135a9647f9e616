"""Run cells here, in worker processes, or on a Dask cluster, with the same results."""

import os
import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import cloudpickle
import joblib
from joblib.externals.loky.process_executor import TerminatedWorkerError
from threadpoolctl import threadpool_limits

from olps_gym.errors import InputError, OlpsError
from olps_gym.studies import fingerprints, store
from olps_gym.studies.plan import Cell
from olps_gym.studies.walk import walk_forward

# In a new process, glibc hands back each training step's tensors and then faults them in again.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


@dataclass(frozen=True)
class Finished:
    """A cell's stored form, or why it has none."""

    key: str
    content: bytes = b""
    failure: str = ""


def run_cells(cells: Sequence[Cell], jobs: int, scheduler: str | None) -> Iterator[Finished]:
    """Yield each cell as it finishes, in any order."""
    if scheduler is None and (jobs == 1 or not cells):
        yield from map(_run, cells)
        return
    waiting = {cell.key: cell for cell in cells}
    with _backend(jobs, scheduler):
        try:
            for finished in _in_workers(cells):
                del waiting[finished.key]
                yield finished
        except TerminatedWorkerError:
            # One cell took its process down, and the pool with it. Alone, each shows if it did.
            for cell in waiting.values():
                try:
                    yield from _in_workers([cell])
                except TerminatedWorkerError:
                    yield Finished(cell.key, failure="its process crashed or ran out of memory")


@contextmanager
def _backend(jobs: int, scheduler: str | None) -> Iterator[None]:
    with ExitStack() as stack:
        if scheduler is None:
            for name in _KEEP_FREED_MEMORY.keys() - os.environ.keys():
                os.environ[name] = _KEEP_FREED_MEMORY[name]
                stack.callback(os.environ.pop, name)
            stack.enter_context(
                joblib.parallel_config("loky", n_jobs=jobs, inner_max_num_threads=1)
            )
        else:
            try:
                from distributed import Client
            except ImportError as error:
                raise InputError("a scheduler needs olps-gym's dask extra: install it") from error
            try:
                client = stack.enter_context(Client(scheduler, timeout=10))
            except (OSError, ValueError) as error:
                raise InputError(f"cannot reach the Dask scheduler {scheduler}: {error}") from error
            stack.enter_context(joblib.parallel_config("dask", n_jobs=-1, client=client))
        yield


def _in_workers(cells: Sequence[Cell]) -> Iterator[Finished]:
    ours = fingerprints.installation()
    calls = (joblib.delayed(_run_packed)(cell.key, _pack(cell), ours) for cell in cells)
    yield from joblib.Parallel(return_as="generator_unordered", batch_size=1)(calls)


def _pack(cell: Cell) -> bytes:
    """Pickle a cell with its prices and the user's code, since workers may share no disk."""
    names = fingerprints.users_modules(cell.entrant.build)
    modules = [sys.modules[name] for name in names if name in sys.modules]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(cell))
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(
            f"{cell.entrant.name} cannot be sent to a worker ({error}): run with one job"
        ) from error
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


def _run_packed(key: str, packed: bytes, installation: str) -> Finished:
    if installation != fingerprints.installation():
        return Finished(key, failure="the worker has other versions of olps-gym or its libraries")
    try:
        cell = pickle.loads(packed)
    except ImportError as error:
        return Finished(key, failure=f"the worker cannot load the agent: {error}")
    return _run(cell)


def _run(cell: Cell) -> Finished:
    try:
        with threadpool_limits(1):
            walk = walk_forward(
                cell.entrant, cell.market, cell.folds, cell.terms, cell.seed, cell.trials
            )
    except (Exception, SystemExit) as error:  # a user's agent may fail in any way
        return Finished(cell.key, failure=explain(error))
    return Finished(cell.key, store.encode_walk(walk))


def explain(error: BaseException) -> str:
    return str(error) if isinstance(error, OlpsError) else f"{type(error).__name__}: {error}"
