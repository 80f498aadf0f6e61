"""Which chain of work, calls and host code set the length of the run, or of a marker range?"""

import copy
import enum
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields

import numpy as np

from gputap._native.graph import walk_back
from gputap._native.sqlite import Ints
from gputap.analysis.checks import Checks, TraceWarning
from gputap.analysis.graph.calls import split_regions
from gputap.analysis.graph.edges import FINISH, IN_CALL, Link
from gputap.analysis.graph.search import groups, joined, run_ends, run_starts, sums
from gputap.analysis.graph.spans import split_by_range
from gputap.analysis.graph.timing import Timing
from gputap.analysis.graph.windows import windows
from gputap.errors import TraceError
from gputap.model import Note
from gputap.result import Result
from gputap.runtime_calls import COPIES
from gputap.store.columns import Events, pick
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
# A launch takes microseconds. Work that is held for longer waits for something unseen.
_LONGEST_DELAY_NS = 1_000_000


@dataclass(slots=True)
class Step:
    """Host code is named after its innermost range, and a delay after the work that it delayed."""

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
    range: str | None = None
    processes: int = 1
    """How many processes' paths this is the longest of."""
    warnings: list[TraceWarning] = field(default_factory=list)
    losses: dict[str, int] = field(default_factory=dict)
    loss_shares: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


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


@dataclass(frozen=True)
class WindowPath:
    """What one window adds to a `CriticalPath`. `steps` is None unless each was asked for."""

    pid: int
    occurrences: int
    parts: list[Part]
    guessed: int
    checks: Checks
    steps: StepColumns | None
    names: list[str]


def critical_path(
    processes: Sequence[ProcessTrace], range_name: str | None = None, *, each: bool = True
) -> CriticalPath:
    """Of several processes, the one with the longest path. Without `each`, no steps are listed."""
    return longest_path([process_path(p, range_name, each=each) for p in processes], range_name)


def process_path(process: ProcessTrace, range_name: str | None, *, each: bool) -> list[WindowPath]:
    ranges = None if range_name is None else _named_ranges(process, range_name)
    if ranges is not None and len(ranges) == 0:
        return []
    return [window_path(timing, ranges, each=each) for timing in windows(process)]


def window_path(timing: Timing, ranges: Events | None = None, *, each: bool) -> WindowPath:
    process, steps, checks = timing.graph.process, step_columns(timing, ranges), Checks()
    checks.add(timing)
    return WindowPath(
        process.info.pid,
        1 if ranges is None else len(ranges),
        parts_of(steps, process.names),
        timing.guessed + timing.handoffs,
        checks,
        steps if each else None,
        process.names if each else [],
    )


def longest_path(
    processes: Sequence[Sequence[WindowPath]], range_name: str | None = None
) -> CriticalPath:
    def length(path: Sequence[WindowPath]) -> int:
        return sum(part.total_ns for window in path for part in window.parts)

    path = max(filter(None, processes), key=length, default=None)
    if path is None and range_name is not None:
        raise TraceError(
            f"the trace has no range called {range_name!r}; `gputap summary` lists them"
        )
    if path is None or (range_name is None and length(path) == 0):
        return CriticalPath(0, None, 0, {}, [], 0, [], processes=len(processes))
    parts = _summed(part for window in path for part in window.parts)
    by_kind: Counter[str] = Counter()
    for part in parts:
        by_kind[part.kind] += part.total_ns
    return CriticalPath(
        length_ns=length(path),
        pid=path[0].pid,
        occurrences=path[0].occurrences,
        by_kind=dict(by_kind.most_common()),
        parts=parts,
        guessed=sum(window.guessed for window in path),
        steps=[
            step for window in path if window.steps for step in _listed(window.steps, window.names)
        ],
        range=range_name,
        processes=len(processes),
        warnings=Checks.merged(window.checks for window in path).warnings(),
    )


def step_columns(timing: Timing, ranges: Events | None = None) -> StepColumns:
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


def _summed(parts: Iterable[Part]) -> list[Part]:
    steps, times = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for part in parts:
        steps[part.kind, part.name] += part.steps
        times[part.kind, part.name] += part.total_ns
    return [Part(*key, steps[key], total) for key, total in times.most_common()]


def _listed(steps: StepColumns, names: Sequence[str]) -> Iterator[Step]:
    kinds = map(KIND_NAMES.__getitem__, steps.kind.tolist())
    named = map(names.__getitem__, steps.name.tolist())
    return map(Step, kinds, named, steps.start.tolist(), steps.end.tolist())


def _named_ranges(process: ProcessTrace, name: str) -> Events:
    """`step#3` is the third `step`, and `ProfilerStep` takes in PyTorch's `ProfilerStep#12`."""
    stem, _, number = name.rpartition("#")
    found = []
    for part in process.parts():
        _, ranges = split_regions(copy.copy(part))
        names = {code: process.names[code] for code in np.unique(ranges.name).tolist()}
        wanted = [c for c, n in names.items() if n in (name, stem) or n.startswith(f"{name}#")]
        found.append(ranges.take(np.isin(ranges.name, wanted)))
    ranges = joined(found)
    ranges = ranges.take(np.argsort(ranges.start, kind="stable"))
    if len(exact := ranges.take(ranges.name == process.code(name))):
        return exact
    is_stem = ranges.name == process.code(stem)
    if number.isdecimal() and len(number) < 10 and int(number) > 0:
        return ranges.take(np.flatnonzero(is_stem)[int(number) - 1 :][:1])
    return ranges.take(~is_stem)


def _range_walks(timing: Timing, ranges: Events) -> Iterator[tuple[int, int, int]]:
    """A range lasts until the work that it launched has ended. No time is counted twice."""
    graph, calls, work = timing.graph, timing.graph.calls, timing.graph.work
    last_work = np.full(len(calls), -1)
    by_end = np.argsort(work.end, kind="stable")
    by_end = by_end[work.call[by_end] >= 0]
    last_work[work.call[by_end]] = by_end
    of_thread = dict(groups(graph.thread_of(np.arange(len(calls)))))
    times = {thread: (calls.start[rows], calls.end[rows]) for thread, rows in of_thread.items()}
    reached = graph.first_ns
    ranges = ranges.take((ranges.end >= graph.first_ns) & (ranges.start <= graph.end_ns))
    for thread, start, end in np.stack([ranges.thread, ranges.start, ranges.end], axis=1).tolist():
        node = FINISH
        if thread in of_thread:
            rows, (starts, ends) = of_thread[thread], times[thread]
            if end <= ends[-1]:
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
    is_unexplained = (launch < 0) | (timing.lag[path] > _LONGEST_DELAY_NS)
    kind[(kind == Kind.LAUNCH_DELAY) & is_unexplained] = Kind.UNKNOWN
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
        graph.process.code("held by the tracer"),
    )
    return StepColumns(np.full(len(path), Kind.OVERHEAD), name, start, end)


def _in_order(*pieces: StepColumns) -> StepColumns:
    steps = joined(pieces)
    order = np.argsort(steps.start, kind="stable")
    return _merged(StepColumns(*(getattr(steps, f.name)[order] for f in fields(steps))))


def _merged(steps: StepColumns) -> StepColumns:
    """Joins neighbouring pieces of the same host code."""
    is_apart = (steps.kind != Kind.HOST) | (steps.start != np.roll(steps.end, 1))
    keys = (steps.kind, steps.name, np.cumsum(is_apart))
    first, last = run_starts(*keys), run_ends(*keys)
    return StepColumns(
        *(getattr(steps, f.name)[last if f.name == "end" else first] for f in fields(steps))
    )
