"""Who does each wait wait for, and for how long did it really block?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.roles import COPIES, HOST_SYNCS, Role
from gputap.analysis.graph.search import numbered
from gputap.model import NULL
from gputap.result import Result
from gputap.store.columns import pick
from gputap.store.reader import ProcessTrace

# A synchronisation that has nothing to wait for returns sooner than this.
_IDLE_SYNC_NS = 50_000
_EVIDENCE = [evidence.name.lower() for evidence in Evidence]


@dataclass(slots=True)
class Producer:
    """Of all the GPU work that a wait covers, the piece that ended last."""

    name: str
    stream: int | None
    correlation_id: int | None


@dataclass(slots=True)
class Wait:
    """`waiter` is `stream` or `host`. `stream` waits, or is the one that the host waits for."""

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


@dataclass(frozen=True)
class Waits(Result, renderer="waits"):
    waits: list[Wait]
    groups: list[WaitGroup]


@dataclass(frozen=True)
class WaitColumns:
    """`call` and `record` are rows of `Graph.calls`, and `producer` of `Graph.work`, or -1."""

    call: Ints
    record: Ints
    producer: Ints
    stream: Ints
    """A rocpd_info_stream row, or NULL."""
    is_on_host: Ints
    since: Ints
    blocked: Ints


def waits(processes: Sequence[ProcessTrace], *, each: bool = True) -> Waits:
    """Without `each`, only the groups are made."""
    listed: list[Wait] = []
    groups: list[WaitGroup] = []
    for process in processes:
        graph = Graph(process)
        columns = wait_columns(graph)
        groups += _groups(graph, columns)
        listed += _listed(graph, columns) if each else []
    listed.sort(key=lambda wait: -wait.blocked_ns)
    return Waits(listed, sorted(groups, key=lambda group: -group.blocked_ns))


def wait_columns(graph: Graph) -> WaitColumns:
    calls = graph.calls
    is_explicit = np.isin(calls.role, (Role.STREAM_WAIT, *HOST_SYNCS))
    may_block = np.isin(calls.role, (*COPIES, Role.FREE)) & (graph.awaited >= 0)
    rows = np.flatnonzero(is_explicit | may_block)
    rows = rows[is_explicit[rows] | (graph.done_at(graph.awaited[rows]) > calls.start[rows])]
    start, end, producer = calls.start[rows], calls.end[rows], graph.producer(graph.awaited[rows])
    done = pick(graph.work.end, producer)

    # A stream is held only once the wait is issued and its earlier work is done.
    earlier = graph.order.stream_edges
    free_at = np.full(graph.nodes.count, NULL)
    np.maximum.at(free_at, earlier.target, graph.done_at(earlier.source))
    is_on_host = calls.role[rows] != Role.STREAM_WAIT
    since = np.where(is_on_host, start, np.maximum(end, pick(free_at, graph.order.wait_at[rows])))
    until = np.where(is_on_host, np.minimum(done, end), done)
    is_unseen = (graph.evidence[rows] == Evidence.UNKNOWN) | (end - start > _IDLE_SYNC_NS)
    until = np.where(is_on_host & (producer < 0) & is_unseen, end, until)
    stream = pick(graph.streams.row, graph.streams.of_call[rows])
    blocked = np.maximum(until, since) - since
    return WaitColumns(rows, graph.record[rows], producer, stream, is_on_host * 1, since, blocked)


def _listed(graph: Graph, columns: WaitColumns) -> list[Wait]:
    calls, work, names, rows = graph.calls, graph.work, graph.process.names, columns.call
    distinct, inverse = np.unique(columns.producer, return_inverse=True)
    made = zip(
        pick(work.name, distinct).tolist(),
        _optional(pick(work.stream, distinct)),
        _ids(pick(work.stack_id, distinct)),
        strict=True,
    )
    producers = [None if name == NULL else Producer(names[name], *rest) for name, *rest in made]
    handles = zip(calls.event[rows].tolist(), graph.syncs.event[rows].tolist(), strict=True)
    return list(
        map(
            Wait,
            map(names.__getitem__, calls.name[rows].tolist()),
            _ids(calls.stack_id[rows]),
            (hex(h) if h > 0 else None if number == NULL else str(number) for h, number in handles),
            _ids(pick(calls.stack_id, columns.record)),
            columns.blocked.tolist(),
            map(_EVIDENCE.__getitem__, graph.evidence[rows].tolist()),
            map(producers.__getitem__, inverse.tolist()),
            map(("stream", "host").__getitem__, columns.is_on_host.tolist()),
            _optional(columns.stream),
            [graph.process.info.pid] * len(rows),
            _optional(_system_tids(graph, rows)),
            calls.start[rows].tolist(),
            calls.end[rows].tolist(),
        )
    )


def _groups(graph: Graph, columns: WaitColumns) -> list[WaitGroup]:
    work, names = graph.work, graph.process.names
    keys = (
        columns.is_on_host,
        np.where(columns.is_on_host, _system_tids(graph, columns.call), columns.stream),
        graph.calls.name[columns.call],
        pick(work.name, columns.producer),
        pick(work.stream, columns.producer),
        graph.evidence[columns.call],
    )
    group = numbered(*keys)
    _, first, counts = np.unique(group, return_index=True, return_counts=True)
    total, longest = np.zeros((2, len(first)), np.int64)
    np.add.at(total, group, columns.blocked)
    np.maximum.at(longest, group, columns.blocked)
    table = np.stack([*(key[first] for key in keys), counts, total, longest], axis=1)
    return [
        WaitGroup(
            graph.process.info.pid,
            f"{'thread' if is_on_host else 'stream'} {'?' if waiter == NULL else waiter}",
            names[call],
            None if producer == NULL else names[producer],
            None if stream == NULL else stream,
            _EVIDENCE[evidence],
            *sizes,
        )
        for is_on_host, waiter, call, producer, stream, evidence, *sizes in table.tolist()
    ]


def _system_tids(graph: Graph, calls: Ints) -> Ints:
    known = graph.process.threads
    tids = [known[row].system_tid if row in known else NULL for row in graph.calls.threads.tolist()]
    return np.array(tids, np.int64)[graph.calls.thread[calls]]


def _optional(values: Ints) -> list[int | None]:
    return [None if value == NULL else value for value in values.tolist()]


def _ids(values: Ints) -> list[int | None]:
    return [value if value > 0 else None for value in values.tolist()]
