"""Runs a function on each process of many files: in local processes, or on a Dask cluster."""

import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, TypeVar

from gputap.errors import GputapError, TraceError, UsageError
from gputap.importers.inputs import open_source
from gputap.importers.sources import Name, Source, find_sources
from gputap.store.reader import ProcessTrace
from gputap.store.selection import Selection, select

Result = TypeVar("Result")

_MOST_TASKS = 256
_MOST_WORKERS = 16
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Mapped(Generic[Result]):
    results: list[Result]
    damaged: list[str]
    """Why each of the inputs that gave no result could not be read."""


def map_inputs(
    function: Callable[[ProcessTrace], Result],
    inputs: Iterable[Name],
    selections: Sequence[Selection],
    scheduler: str | None = None,
) -> Mapped[Result]:
    """`function` must be importable. A window of time is taken in each process by itself."""
    faults: list[TraceError] = []
    sources = [
        replace(source, paths=tuple(path.absolute() for path in source.paths))
        for source in find_sources(inputs, faults.append)
    ]
    size = len(sources) // _MOST_TASKS + 1
    batches = [sources[first : first + size] for first in range(0, len(sources), size)]
    task = partial(_map_batch, function, selections)
    if scheduler is None and len(batches) <= 1:
        parts = list(map(task, batches))
    else:
        with _local(len(batches)) if scheduler is None else _cluster(scheduler) as executor:
            futures = [executor.submit(task, batch) for batch in batches]
            parts = [_collect(f.result, batch) for f, batch in zip(futures, batches, strict=True)]
    results = [result for part in parts for result in part.results]
    damaged = [*map(str, faults), *(text for part in parts for text in part.damaged)]
    if not results:
        raise TraceError(damaged[0] if damaged else "no process has the pid or rank asked for")
    return Mapped(results, damaged)


def _map_batch(
    function: Callable[[ProcessTrace], Result],
    selections: Sequence[Selection],
    sources: Sequence[Source],
) -> Mapped[Result]:
    mapped: Mapped[Result] = Mapped([], [])
    for source in sources:
        try:
            for process in open_source(source):
                mapped.results.extend(map(function, _selected(process, selections)))
        except UsageError:
            raise
        except (GputapError, OSError) as error:
            mapped.damaged.append(str(error))
    return mapped


def _selected(process: ProcessTrace, selections: Sequence[Selection]) -> list[ProcessTrace]:
    chosen = [process]
    for selection in selections:
        if selection.pids and process.info.pid not in selection.pids:
            return []
        if selection.ranks and process.info.rank not in selection.ranks:
            return []
        chosen = select(chosen, replace(selection, pids=(), ranks=()))
    return chosen


def _collect(result: Callable[[], Mapped[Result]], batch: Sequence[Source]) -> Mapped[Result]:
    try:
        return result()
    except UsageError:
        raise
    # Each executor has errors of its own for a worker that died, or that lacks gputap.
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        return Mapped([], [f"the worker for {source.paths[0]} failed: {cause}" for source in batch])


@contextmanager
def _local(tasks: int) -> Iterator[Executor]:
    workers = min(tasks, len(os.sched_getaffinity(0)), _MOST_WORKERS)
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError as error:
        raise GputapError("--scheduler needs Dask: pip install 'gputap[dask]'") from error
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise GputapError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError as error:
            raise GputapError(f"the Dask scheduler at {address} has no workers") from error
        # Not pure: a file may have changed since an equal task last ran.
        yield client.get_executor(pure=False)
