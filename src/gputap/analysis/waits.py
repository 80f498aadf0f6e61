"""Who does each wait wait for, and for how long did it really block?"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.checks import Checks, TraceWarning
from gputap.analysis.graph import Graph
from gputap.analysis.graph.blocking import WaitColumns, WaitKind, wait_columns, work_behind
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.search import numbered, run_ends
from gputap.analysis.graph.windows import graph_windows
from gputap.model import NULL, Note
from gputap.result import Result
from gputap.store.columns import known, pick
from gputap.store.reader import ProcessTrace

_EVIDENCE = [evidence.name.lower() for evidence in Evidence]
_KINDS = [kind.name.lower() for kind in WaitKind]
_NO_CALL = "host code"


@dataclass(slots=True)
class Producer:
    """Of all the GPU work that a wait covers, the piece that ended last."""

    name: str
    stream: int | None
    correlation_id: int | None


@dataclass(slots=True)
class Wait:
    """`waiter` is `stream` or `host`. `stream` waits, or is the one that the host waits for.

    `cause` is the kernel or copy that took most of the blocked time, `cause_ns` in all.
    """

    call: str
    correlation_id: int | None
    event: str | None
    record_correlation_id: int | None
    blocked_ns: int
    evidence: str
    producer: Producer | None
    waiter: str
    stream: int | None
    pid: int
    system_tid: int | None
    start_ns: int
    end_ns: int
    kind: str = ""
    cause: str | None = None
    cause_ns: int = 0


@dataclass(frozen=True)
class WaitGroup:
    """The waits of one stream, or of one thread in one call, for one producer."""

    pid: int
    waiter: str
    call: str
    producer: str | None
    producer_stream: int | None
    evidence: str
    count: int
    blocked_ns: int
    longest_ns: int
    kind: str = ""
    cause: str | None = None
    cause_ns: int = 0


@dataclass(frozen=True)
class Waits(Result, renderer="waits"):
    waits: list[Wait]
    groups: list[WaitGroup]
    warnings: list[TraceWarning] = field(default_factory=list)
    losses: dict[str, int] = field(default_factory=dict)
    loss_shares: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)


class _GroupKey(NamedTuple):
    pid: int
    waiter: str
    call: str
    producer: str | None
    producer_stream: int | None
    evidence: str
    kind: str


@dataclass
class _GroupSums:
    count: int = 0
    blocked_ns: int = 0
    longest_ns: int = 0
    causes: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class WindowWaits:
    """What one window adds to `Waits`."""

    listed: list[Wait]
    groups: dict[_GroupKey, _GroupSums]
    checks: Checks


def waits(processes: Sequence[ProcessTrace], *, each: bool = True) -> Waits:
    """Without `each`, only the groups are made."""
    return combine_waits(process_waits(process, each=each) for process in processes)


def process_waits(process: ProcessTrace, *, each: bool) -> list[WindowWaits]:
    return [window_waits(graph, each=each) for graph in graph_windows(process)]


def window_waits(graph: Graph, *, each: bool) -> WindowWaits:
    columns, checks = wait_columns(graph), Checks()
    checks.add_graph(graph)
    wait, work, shared = work_behind(graph, columns)
    causes = _Causes(wait, graph.work.name[work], shared)
    listed = _listed(graph, columns, causes) if each else []
    return WindowWaits(listed, _groups(graph, columns, causes), checks)


def combine_waits(processes: Iterable[Sequence[WindowWaits]]) -> Waits:
    windows = [window for process in processes for window in process]
    totals: dict[_GroupKey, _GroupSums] = {}
    for window in windows:
        for key, sums in window.groups.items():
            total = totals.setdefault(key, _GroupSums())
            total.count += sums.count
            total.blocked_ns += sums.blocked_ns
            total.longest_ns = max(total.longest_ns, sums.longest_ns)
            total.causes += sums.causes
    groups = [_group(key, total) for key, total in totals.items()]
    listed = [wait for window in windows for wait in window.listed]
    return Waits(
        sorted(listed, key=lambda wait: -wait.blocked_ns),
        sorted(groups, key=lambda group: -group.blocked_ns),
        Checks.merged(window.checks for window in windows).warnings(),
    )


class _Causes(NamedTuple):
    """For how long work of a name ran behind a wait, or behind a group of them."""

    owner: Ints
    name: Ints
    time: Ints

    def summed(self) -> "_Causes":
        """A row for each owner and name, by owner and then by time."""
        pair = numbered(self.owner, self.name)
        _, first = np.unique(pair, return_index=True)
        total = np.zeros(len(first), np.int64)
        np.add.at(total, pair, self.time)
        order = np.lexsort((total, self.owner[first]))
        return _Causes(self.owner[first[order]], self.name[first[order]], total[order])


def _listed(graph: Graph, columns: WaitColumns, causes: _Causes) -> list[Wait]:
    calls, work, names, rows = graph.calls, graph.work, graph.process.names, columns.call
    distinct, inverse = np.unique(columns.producer, return_inverse=True)
    made = zip(
        pick(work.name, distinct).tolist(),
        known(pick(work.stream, distinct)),
        _ids(pick(work.stack_id, distinct)),
        strict=True,
    )
    producers = [None if name == NULL else Producer(names[name], *rest) for name, *rest in made]
    call = np.where(columns.kind == WaitKind.SPIN, -1, rows)
    handles = zip(*(pick(c, call).tolist() for c in (calls.event, graph.syncs.event)), strict=True)
    causes = causes.summed()
    largest = np.full(len(rows), -1)
    largest[causes.owner[run_ends(causes.owner)]] = np.flatnonzero(run_ends(causes.owner))
    return list(
        map(
            Wait,
            map(names.__getitem__, _call_names(graph, columns).tolist()),
            _ids(pick(calls.stack_id, call)),
            (hex(h) if h > 0 else None if number == NULL else str(number) for h, number in handles),
            _ids(pick(calls.stack_id, columns.record)),
            columns.blocked.tolist(),
            map(_EVIDENCE.__getitem__, columns.evidence.tolist()),
            map(producers.__getitem__, inverse.tolist()),
            map(("stream", "host").__getitem__, columns.is_on_host.tolist()),
            known(columns.stream),
            [graph.process.info.pid] * len(rows),
            known(_system_tids(graph, rows)),
            columns.start.tolist(),
            columns.end.tolist(),
            map(_KINDS.__getitem__, columns.kind.tolist()),
            (None if code is None else names[code] for code in known(pick(causes.name, largest))),
            pick(causes.time, largest, 0).tolist(),
        )
    )


def _groups(graph: Graph, columns: WaitColumns, causes: _Causes) -> dict[_GroupKey, _GroupSums]:
    work, names = graph.work, graph.process.names
    # Which kernel freed a place in the queue is chance, and would scatter these waits.
    producer = np.where(columns.kind == WaitKind.FULL_QUEUE, -1, columns.producer)
    keys = (
        columns.kind,
        np.where(columns.is_on_host, _system_tids(graph, columns.call), columns.stream),
        _call_names(graph, columns),
        pick(work.name, producer),
        pick(work.stream, columns.producer),
        columns.evidence,
    )
    group = numbered(*keys)
    _, first, counts = np.unique(group, return_index=True, return_counts=True)
    total, longest = np.zeros((2, len(first)), np.int64)
    np.add.at(total, group, columns.blocked)
    np.maximum.at(longest, group, columns.blocked)
    sums = list(map(_GroupSums, counts.tolist(), total.tolist(), longest.tolist()))
    for owner, name, time in np.stack(
        causes._replace(owner=group[causes.owner]).summed(), 1
    ).tolist():
        sums[owner].causes[names[name]] = time

    def key(kind: int, waiter: int, call: int, last: int, stream: int, evidence: int) -> _GroupKey:
        noun = "stream" if kind == WaitKind.STREAM_WAIT else "thread"
        return _GroupKey(
            graph.process.info.pid,
            f"{noun} {'?' if waiter == NULL else waiter}",
            names[call],
            None if last == NULL else names[last],
            None if stream == NULL else stream,
            _EVIDENCE[evidence],
            _KINDS[kind],
        )

    return dict(zip(map(key, *(column[first].tolist() for column in keys)), sums, strict=True))


def _group(key: _GroupKey, sums: _GroupSums) -> WaitGroup:
    cause, cause_ns = sums.causes.most_common(1)[0] if sums.causes else (None, 0)
    return WaitGroup(
        **key._asdict(),
        count=sums.count,
        blocked_ns=sums.blocked_ns,
        longest_ns=sums.longest_ns,
        cause=cause,
        cause_ns=cause_ns,
    )


def _call_names(graph: Graph, columns: WaitColumns) -> Ints:
    is_spin = columns.kind == WaitKind.SPIN
    return np.where(is_spin, graph.process.code(_NO_CALL), graph.calls.name[columns.call])


def _system_tids(graph: Graph, calls: Ints) -> Ints:
    threads = graph.process.threads
    tids = [
        threads[row].system_tid if row in threads else NULL for row in graph.calls.threads.tolist()
    ]
    return np.array(tids, np.int64)[graph.calls.thread[calls]]


def _ids(values: Ints) -> list[int | None]:
    return [value if value > 0 else None for value in values.tolist()]
