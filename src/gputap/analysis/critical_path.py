"""Which chain of work, calls and host code set the length of the run, or of a marker range?"""

import enum
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

import numpy as np

from gputap._native.graph import walk_back
from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import FINISH, IN_CALL, Link
from gputap.analysis.graph.roles import COPIES
from gputap.analysis.graph.search import groups, run_ends, run_starts, sums
from gputap.analysis.graph.spans import split_by_range
from gputap.analysis.graph.timing import Timing
from gputap.errors import TraceError
from gputap.result import Result
from gputap.store.columns import Regions, pick
from gputap.store.reader import ProcessTrace


class Kind(enum.IntEnum):
    KERNEL = 0
    COPY = enum.auto()
    API = enum.auto()
    HOST = enum.auto()
    LAUNCH_DELAY = enum.auto()
    UNKNOWN = enum.auto()
    OVERHEAD = enum.auto()


KIND_NAMES = [kind.name.lower() for kind in Kind]
UNMARKED_HOST = "host code"
_DELAYS = (Link.LAUNCH, Link.QUEUE, Link.SIGNAL, Link.GRAPH_STEP)


@dataclass(slots=True)
class Step:
    """Host code is named after its innermost range, and a delay after the work that it held up."""

    kind: str
    name: str
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Part:
    kind: str
    name: str
    steps: int
    total_ns: int


@dataclass(frozen=True)
class CriticalPath(Result, renderer="critical_path"):
    """`guessed` counts the dependencies in the process that were taken from times alone."""

    length_ns: int
    pid: int | None
    occurrences: int
    by_kind: dict[str, int]
    parts: list[Part]
    guessed: int
    steps: list[Step]


@dataclass(frozen=True)
class StepColumns:
    """In time order. `kind` is a `Kind`, and `name` indexes the process's `names`."""

    kind: Ints
    name: Ints
    start: Ints
    end: Ints

    @property
    def length_ns(self) -> int:
        return int(np.sum(self.end - self.start))


def critical_path(
    processes: Sequence[ProcessTrace], range_name: str | None = None, *, each: bool = True
) -> CriticalPath:
    """Of several processes, the one with the longest path. Without `each`, no steps are listed."""
    paths = (_path_of(Graph(process), range_name) for process in processes)
    found = max(filter(None, paths), key=lambda path: path[0].length_ns, default=None)
    if found is None and range_name is not None:
        raise TraceError(
            f"the trace has no range called {range_name!r}; `gputap summary` lists them"
        )
    if found is None:
        return CriticalPath(0, None, 0, {}, [], 0, [])
    path, steps, names = found
    if each:
        kinds, named = map(KIND_NAMES.__getitem__, steps.kind.tolist()), steps.name.tolist()
        times = steps.start.tolist(), steps.end.tolist()
        path.steps.extend(map(Step, kinds, map(names.__getitem__, named), *times))
    return path


def step_columns(timing: Timing, ranges: Regions | None = None) -> StepColumns:
    """The path of the graph's span, or those of some ranges one after another within it."""
    graph, edges = timing.graph, timing.edges
    whole = [(FINISH, graph.start_ns, graph.end_ns)]
    walks = whole if ranges is None else _range_walks(timing, ranges)
    pieces = [np.empty((3, 0), np.int64)]
    for node, since, until in walks:
        path = walk_back(timing.decisive, edges.source, timing.time, node, since)
        # Work may overlap what it follows. The later step keeps the time that they share.
        times = np.append(min(timing.time[node], until), timing.time[edges.source[path]])
        times = np.maximum(np.minimum.accumulate(times), since)
        pieces.append(np.stack([path, times[1:], times[:-1]])[:, ::-1])
    path, start, end = np.concatenate(pieces, axis=1)
    start, end = graph.clip(start), graph.clip(end)
    # The tracer's part of an edge comes first.
    split = np.clip(timing.time[edges.source[path]] + timing.overhead[path], start, end)
    own, added = np.flatnonzero(end > split), np.flatnonzero(split > start)
    return _in_order(
        _described(timing, path[own], split[own], end[own]),
        _overhead_steps(timing, path[added], start[added], split[added]),
    )


def parts_of(steps: StepColumns, names: Sequence[str]) -> list[Part]:
    keys = steps.name * len(Kind) + steps.kind
    counts = np.bincount(keys)
    return [
        Part(KIND_NAMES[key % len(Kind)], names[key // len(Kind)], int(counts[key]), total)
        for key, total in sums(keys, steps.end - steps.start).items()
    ]


def _path_of(
    graph: Graph, range_name: str | None
) -> tuple[CriticalPath, StepColumns, list[str]] | None:
    ranges = None if range_name is None else _named_ranges(graph, range_name)
    if not (graph.length_ns if ranges is None else len(ranges)):
        return None
    timing, process = Timing(graph), graph.process
    steps = step_columns(timing, ranges)
    by_kind = {KIND_NAMES[k]: ns for k, ns in sums(steps.kind, steps.end - steps.start).items()}
    parts, guessed = parts_of(steps, process.names), timing.guessed + timing.handoffs
    count = 1 if ranges is None else len(ranges)
    path = CriticalPath(steps.length_ns, process.info.pid, count, by_kind, parts, guessed, [])
    return path, steps, process.names


def _named_ranges(graph: Graph, name: str) -> Regions:
    """`step#3` is the third `step`, and `ProfilerStep` takes in PyTorch's `ProfilerStep#12`."""
    ranges = graph.ranges.take(np.argsort(graph.ranges.start, kind="stable"))
    code = graph.process.code
    if len(exact := ranges.take(ranges.name == code(name))):
        return exact
    stem, _, number = name.rpartition("#")
    if number.isdecimal() and len(number) < 10 and int(number) > 0:
        return ranges.take(np.flatnonzero(ranges.name == code(stem))[int(number) - 1 :][:1])
    numbered = [code(text) for text in graph.process.names if text.startswith(f"{name}#")]
    return ranges.take(np.isin(ranges.name, numbered))


def _range_walks(timing: Timing, ranges: Regions) -> Iterator[tuple[int, int, int]]:
    """A range lasts until the work that it launched has ended. No time is counted twice."""
    graph, calls, work = timing.graph, timing.graph.calls, timing.graph.work
    last_work = np.full(len(calls), -1)
    by_end = np.argsort(work.end, kind="stable")
    by_end = by_end[work.call[by_end] >= 0]
    last_work[work.call[by_end]] = by_end
    of_thread = dict(groups(graph.thread_of(np.arange(len(calls)))))
    times = {thread: (calls.start[rows], calls.end[rows]) for thread, rows in of_thread.items()}
    reached = graph.start_ns
    for thread, start, end in np.stack([ranges.thread, ranges.start, ranges.end], axis=1).tolist():
        node = FINISH
        if thread in of_thread:
            rows, (starts, ends) = of_thread[thread], times[thread]
            node = int(graph.nodes.call_end(rows[np.searchsorted(ends, end)]))
            launched = last_work[rows[slice(*np.searchsorted(starts, [start, end]))]]
            if len(launched) and (done := pick(work.end, launched)).max() > end:
                node, end = int(graph.nodes.work_end(launched[done.argmax()])), int(done.max())
        if end > reached:
            yield node, max(start, reached), end
            reached = end


def _described(timing: Timing, path: Ints, start: Ints, end: Ints) -> StepColumns:
    graph, edges = timing.graph, timing.edges.take(path)
    work, call = graph.nodes.work_of(edges.target), timing.call_of(path)
    on_gpu = np.where(pick(graph.work.is_kernel * 1, work) == 1, Kind.KERNEL, Kind.COPY)
    kind = np.select(
        [edges.link == Link.WORK, np.isin(edges.link, _DELAYS), edges.link == Link.UNSEEN],
        [on_gpu, Kind.LAUNCH_DELAY, Kind.UNKNOWN],
        np.where(np.isin(edges.link, (Link.HOST, Link.NOTHING)), Kind.HOST, Kind.API),
    )
    launch = pick(graph.work.call, work, -1)
    kind[(kind == Kind.LAUNCH_DELAY) & (launch < 0)] = Kind.UNKNOWN
    # Between the pieces of a copy of pageable memory, its call fills the next buffer.
    is_staging = (edges.link == Link.GRAPH_STEP) & np.isin(pick(graph.calls.role, launch), COPIES)
    kind[is_staging], call[is_staging] = Kind.API, launch[is_staging]
    is_paused = (kind == Kind.HOST) & (graph.pauses.within(start, end) > 0)
    kind[is_paused] = Kind.UNKNOWN
    name = np.where(kind == Kind.API, pick(graph.calls.name, call), pick(graph.work.name, work, 0))

    name[is_paused] = graph.process.code("not recorded")
    host, rest = np.flatnonzero(kind == Kind.HOST), kind != Kind.HOST
    _, *spans, marked = split_by_range(
        graph.ranges, graph.thread_of(call[host]), start[host], end[host]
    )
    marked[marked == 0] = graph.process.code(UNMARKED_HOST)
    pieces = (np.full(len(marked), Kind.HOST), marked, *spans)
    columns = [np.append(c[rest], p) for c, p in zip((kind, name, start, end), pieces, strict=True)]
    return StepColumns(*columns)


def _overhead_steps(timing: Timing, path: Ints, start: Ints, end: Ints) -> StepColumns:
    graph, call = timing.graph, timing.call_of(path)
    is_in_call = np.isin(timing.edges.link[path], IN_CALL)
    is_in_call &= timing.overhead[path] <= pick(graph.overhead.of_call, call, 0)
    name = np.select(
        [timing.edges.link[path] == Link.GRAPH_STEP, is_in_call],
        [graph.process.code("between graph nodes"), pick(graph.calls.name, call)],
        graph.process.code("held by gputap"),
    )
    return StepColumns(np.full(len(path), Kind.OVERHEAD), name, start, end)


def _in_order(*pieces: StepColumns) -> StepColumns:
    columns = [np.concatenate([getattr(p, f.name) for p in pieces]) for f in fields(StepColumns)]
    order = np.argsort(columns[2], kind="stable")
    return _merged(StepColumns(*(column[order] for column in columns)))


def _merged(steps: StepColumns) -> StepColumns:
    """Joins neighbouring pieces of the same host code."""
    is_apart = (steps.kind != Kind.HOST) | (steps.start != np.roll(steps.end, 1))
    keys = (steps.kind, steps.name, np.cumsum(is_apart))
    first, last = run_starts(*keys), run_ends(*keys)
    return StepColumns(
        *(getattr(steps, f.name)[last if f.name == "end" else first] for f in fields(steps))
    )
