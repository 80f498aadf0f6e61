"""Runs a function on each process of many files: in local processes, or on a Dask cluster."""

import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Generic, TypeVar

from gputap.errors import GputapError, TraceError, UsageError
from gputap.importers.inputs import open_source
from gputap.importers.sources import Name, OnError, Source, find_sources
from gputap.store.reader import ProcessTrace
from gputap.store.selection import Selection, select, within
from gputap.store.tables import Window

Result = TypeVar("Result")

_MOST_BATCHES = 256
_MOST_WORKERS = 16
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Mapped(Generic[Result]):
    results: list[Result]
    damaged: list[str]
    """Why each of the inputs that gave no result could not be read."""


@dataclass(frozen=True)
class _Task:
    source: Source
    windows: Mapping[int, Window] | None = None
    """For each of its processes that is selected, by its place in the source."""


def map_inputs(
    function: Callable[[ProcessTrace], Result],
    inputs: Iterable[Name],
    selections: Sequence[Selection],
    scheduler: str | None = None,
) -> Mapped[Result]:
    """`function` must be importable."""
    faults: list[TraceError] = []
    sources = [
        replace(source, paths=tuple(path.absolute() for path in source.paths))
        for source in find_sources(inputs, faults.append)
    ]
    if any(s.start is not None or s.end is not None for s in selections):
        tasks = _windowed_tasks(sources, selections, faults.append)
    else:
        tasks = list(map(_Task, sources))
    size = len(tasks) // _MOST_BATCHES + 1
    batches = [tasks[first : first + size] for first in range(0, len(tasks), size)]
    run = partial(_map_batch, function, selections)
    if scheduler is None and len(batches) <= 1:
        parts = list(map(run, batches))
    else:
        with _local(len(batches)) if scheduler is None else _cluster(scheduler) as executor:
            futures = [executor.submit(run, batch) for batch in batches]
            parts = [_collect(f.result, batch) for f, batch in zip(futures, batches, strict=True)]
    results = [result for part in parts for result in part.results]
    damaged = [*map(str, faults), *(text for part in parts for text in part.damaged)]
    if not results:
        raise TraceError(damaged[0] if damaged else "no process has the pid or rank asked for")
    return Mapped(results, damaged)


def _windowed_tasks(
    sources: Sequence[Source], selections: Sequence[Selection], on_error: OnError
) -> list[_Task]:
    """An edge such as 30% depends on all of a host's processes, so no worker can work it out."""
    places: dict[tuple[Path, str], tuple[Source, int]] = {}
    processes = []
    for source in sources:
        try:
            for place, process in enumerate(open_source(source)):
                if _is_chosen(process, selections):
                    places[process.tables.path, process.tables.suffix] = source, place
                    processes.append(process)
        except TraceError as error:
            on_error(error)
    for selection in selections if processes else ():
        processes = select(processes, replace(selection, pids=(), ranks=()))
    windows: dict[Source, dict[int, Window]] = defaultdict(dict)
    for tables in (process.tables for process in processes):
        source, place = places[tables.path, tables.suffix]
        if tables.window:
            windows[source][place] = tables.window
    return [_Task(source, own) for source, own in windows.items()]


def _map_batch(
    function: Callable[[ProcessTrace], Result],
    selections: Sequence[Selection],
    tasks: Sequence[_Task],
) -> Mapped[Result]:
    mapped: Mapped[Result] = Mapped([], [])
    for task in tasks:
        try:
            processes = open_source(task.source)
            if task.windows is None:
                chosen = [process for process in processes if _is_chosen(process, selections)]
            else:
                chosen = [within(processes[place], w) for place, w in task.windows.items()]
            mapped.results.extend(map(function, chosen))
        except UsageError:
            raise
        except (GputapError, OSError) as error:
            mapped.damaged.append(str(error))
    return mapped


def _is_chosen(process: ProcessTrace, selections: Sequence[Selection]) -> bool:
    pid, rank = process.info.pid, process.info.rank
    return all(
        (not s.pids or pid in s.pids) and (not s.ranks or rank in s.ranks) for s in selections
    )


def _collect(result: Callable[[], Mapped[Result]], batch: Sequence[_Task]) -> Mapped[Result]:
    try:
        return result()
    except UsageError:
        raise
    # Each executor has errors of its own for a worker that died, or that lacks gputap.
    except Exception as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        paths = (task.source.paths[0] for task in batch)
        return Mapped([], [f"the worker for {path} failed: {cause}" for path in paths])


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
