"""Run cells here, in worker processes, or on a Dask cluster, with the same results."""

import pickle
import tempfile
import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import cloudpickle
from threadpoolctl import threadpool_limits

from olps_gym.errors import InputError, explain
from olps_gym.evaluation.agent import Agent, Profile
from olps_gym.registry import AgentSpec
from olps_gym.studies import inputs, keys, store, user_code
from olps_gym.studies.workers import DaskWorkers, LocalWorkers, Workers

Running = Callable[[list[str]], None]

_POLL_SECONDS = 0.02
_SECONDS_WITHOUT_WORKERS = 60
_CRASHED = "its process crashed or ran out of memory"


class Work(Protocol):
    """A cell of a study or of the suite. Its text names it."""

    @property
    def spec(self) -> AgentSpec: ...

    def run(self) -> store.Contents: ...


class Job(NamedTuple):
    """A cell, with the user's modules behind its agent and clues to the files that it reads."""

    work: Work
    modules: list[str]
    hints: inputs.FileHints


class Finished(NamedTuple):
    """A cell's stored form, and the files of each fold's trained agent; or why it has none.

    Attributes:
        stored_key: Where it is to be kept, which also depends on the files that it read.
    """

    key: str
    content: bytes = b""
    failure: str = ""
    agents: Mapping[str, bytes] = {}
    stored_key: str = ""


def run_cells(
    cells: Mapping[str, Job], jobs: int, scheduler: str | None, running: Running
) -> Generator[Finished, None, None]:
    """Yield each cell as it finishes, in any order, and tell `running` which are under way."""
    if scheduler is None and jobs == 1:
        for key, (cell, _, hints) in cells.items():
            running([str(cell)])
            yield _run(key, cell, hints)
        return
    with closing(LocalWorkers(jobs) if scheduler is None else DaskWorkers(scheduler)) as workers:
        yield from _in_workers(cells, workers, running)


def _in_workers(
    cells: Mapping[str, Job], workers: Workers, running: Running
) -> Generator[Finished, None, None]:
    waiting, busy = list(cells), dict[str, tuple[str, Any]]()
    last_seen, ours = time.monotonic(), keys.installation()
    while waiting or busy:
        alive, before = workers.names(), list(busy.values())
        for worker, (key, future) in list(busy.items()):
            if future.done() or worker not in alive:
                del busy[worker]
                yield _collect(key, future)
        if alive:
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > _SECONDS_WITHOUT_WORKERS:
            yield from (Finished(key, failure="the cluster has no workers") for key in waiting)
            return
        for worker in workers.names() if waiting and len(busy) < len(alive) else ():
            if waiting and worker not in busy:
                key = waiting.pop(0)
                future = workers.submit(worker, _run_packed, key, _pack(cells[key]), ours)
                busy[worker] = key, future
        if list(busy.values()) != before:
            running([str(cells[key].work) for key, _ in busy.values()])
        time.sleep(_POLL_SECONDS)


def _collect(key: str, future: Any) -> Finished:
    try:
        finished: Finished = future.result(timeout=None if future.done() else 0)
    except Exception:  # `_run_packed` itself raises nothing, so the worker is what failed
        future.cancel()
        return Finished(key, failure=_CRASHED)
    return finished


def _pack(job: Job) -> bytes:
    """Pickle a cell with its prices and the user's code, since workers may share no disk."""
    cell, modules, hints = job
    with ExitStack() as registrations:
        for module in modules:
            registrations.enter_context(user_code.pickled_whole(module))
        try:
            return bytes(cloudpickle.dumps((cell, hints)))
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"{cell.spec.name} cannot be sent to a worker ({error}): run with one job"
            ) from error


def _run_packed(key: str, packed: bytes, installation: str) -> Finished:
    if installation != keys.installation():
        return Finished(key, failure="the worker has other versions of olps-gym or its libraries")
    try:
        cell, hints = pickle.loads(packed)
    except Exception as error:  # loading runs the user's code
        return Finished(key, failure=f"the worker cannot load the agent: {explain(error)}")
    return _run(key, cell, hints)


def _run(key: str, cell: Work, hints: inputs.FileHints) -> Finished:
    try:
        with threadpool_limits(1), inputs.recording(hints) as read:
            contents = cell.run()
        content = store.encode_cell(contents, read)
    except (Exception, SystemExit) as error:  # a user's agent may fail in any way
        return Finished(key, failure=explain(error))
    return Finished(key, content, agents=contents.agents, stored_key=store.key_with(key, read))


def files_of(agent: Agent) -> tuple[dict[str, bytes], str]:
    """Return what an agent's `save(folder)` writes, by the path below it, or else why it cannot."""
    if (save := Profile.of(agent).save) is None:
        return {}, "it has no method save(folder)"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            save(folder := Path(scratch, "agent"))
        except Exception as error:  # its result is still worth having
            return {}, explain(error)
        files = (file for file in Path(scratch).rglob("*") if file.is_file())
        found = {f.as_posix().removeprefix(folder.as_posix()): f.read_bytes() for f in files}
    return found, "" if found else "its save(folder) wrote nothing there"
