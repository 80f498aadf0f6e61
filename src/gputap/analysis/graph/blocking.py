"""Every wait of a graph as columns: for how long it blocked, and which work took that time."""

import enum
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.implicit_waits import ImplicitWaits
from gputap.analysis.graph.search import Mask, joined
from gputap.model import NULL
from gputap.runtime_calls import Role
from gputap.store.columns import pick

# A synchronization that has nothing to wait for returns sooner than this.
_IDLE_SYNC_NS = 50_000


class WaitKind(enum.IntEnum):
    STREAM_WAIT = 0
    EVENT_SYNC = enum.auto()
    STREAM_SYNC = enum.auto()
    DEVICE_SYNC = enum.auto()
    COPY = enum.auto()
    FREE = enum.auto()
    FULL_QUEUE = enum.auto()
    POLLING = enum.auto()
    SPIN = enum.auto()


_KIND_OF_ROLE = {
    Role.STREAM_WAIT: WaitKind.STREAM_WAIT,
    Role.EVENT_SYNC: WaitKind.EVENT_SYNC,
    Role.STREAM_SYNC: WaitKind.STREAM_SYNC,
    Role.DEVICE_SYNC: WaitKind.DEVICE_SYNC,
    Role.ASYNC_COPY: WaitKind.COPY,
    Role.BLOCKING_COPY: WaitKind.COPY,
    Role.FREE: WaitKind.FREE,
}


@dataclass(frozen=True)
class WaitColumns:
    """`call` and `record` are rows of `Graph.calls`, and `producer` of `Graph.work`, or -1.

    A spin makes no call. Its `call` is the one with which the thread resumed.
    """

    kind: Ints
    call: Ints
    record: Ints
    producer: Ints
    evidence: Ints
    stream: Ints
    """A rocpd_info_stream row, or NULL."""
    start: Ints
    end: Ints
    since: Ints
    blocked: Ints

    @property
    def is_on_host(self) -> Mask:
        is_on_host: Mask = self.kind != WaitKind.STREAM_WAIT
        return is_on_host

    def take(self, rows: Mask) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def wait_columns(graph: Graph) -> WaitColumns:
    """Those that the graph owns. A wait across two windows belongs to the one in which it ends."""
    calls = graph.calls
    pieces = (
        _waiting_calls(graph),
        _implicit(graph, WaitKind.FULL_QUEUE, graph.full_queues, calls.end),
        _implicit(graph, WaitKind.POLLING, graph.polling, calls.end),
        _implicit(graph, WaitKind.SPIN, graph.spins, calls.start),
    )
    waits = joined(pieces)
    return waits.take(graph.owns(np.maximum(waits.end, waits.since + waits.blocked)))


def work_behind(graph: Graph, waits: WaitColumns) -> tuple[Ints, Ints, Ints]:
    """The chain of work that ran while each wait blocked, back from the last that it covers.

    Returns columns: a row of `waits`, a row of the work, and the time that they share.
    """
    work, until = graph.work, waits.since + waits.blocked
    wait = np.flatnonzero(waits.blocked > 0)
    row = waits.producer[wait]
    unnamed = np.flatnonzero(row < 0)
    row[unnamed] = graph.completions.last_by(until[wait[unnamed]], waits.call[wait[unnamed]])
    is_during = pick(work.end, row) > waits.since[wait]
    wait, row = wait[is_during], row[is_during]
    earlier = graph.producer(graph.nodes.work_start(np.arange(len(work))))
    # Each round doubles the length of the chains, and how far `earlier` reaches back.
    while (is_during := pick(work.end, earlier[row]) > waits.since[wait]).any():
        wait, row = np.append(wait, wait[is_during]), np.append(row, earlier[row[is_during]])
        earlier = pick(earlier, earlier, -1)
    shared = np.minimum(work.end[row], until[wait]) - np.maximum(work.start[row], waits.since[wait])
    return wait, row, np.maximum(shared, 0)


def _waiting_calls(graph: Graph) -> WaitColumns:
    calls, kinds = graph.calls, np.full(len(Role), -1)
    kinds[list(_KIND_OF_ROLE)] = list(_KIND_OF_ROLE.values())
    rows = calls.having(*_KIND_OF_ROLE)
    is_explicit = ~np.isin(kinds[calls.role[rows]], (WaitKind.COPY, WaitKind.FREE))
    rows = rows[is_explicit | (graph.done_at(graph.awaited[rows]) > calls.start[rows])]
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
    return WaitColumns(
        kind=kinds[calls.role[rows]],
        call=rows,
        record=graph.record[rows],
        producer=producer,
        evidence=graph.evidence[rows],
        stream=pick(graph.streams.row, graph.streams.of_call[rows]),
        start=start,
        end=end,
        since=since,
        blocked=np.maximum(until, since) - since,
    )


def _implicit(graph: Graph, kind: WaitKind, waits: ImplicitWaits, ends: Ints) -> WaitColumns:
    return WaitColumns(
        kind=np.full(len(waits), kind),
        call=waits.call,
        record=np.full(len(waits), -1),
        producer=waits.work,
        evidence=np.full(len(waits), Evidence.INFERRED),
        stream=graph.work.stream[waits.work],
        start=waits.since,
        end=ends[waits.call],
        since=waits.since,
        blocked=graph.work.end[waits.work] - waits.since,
    )
