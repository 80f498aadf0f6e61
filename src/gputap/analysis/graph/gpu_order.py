"""The order that streams and events put on GPU work, and what each host wait covers."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.edges import Edges, Link, Nodes
from gputap.analysis.graph.events import record_calls
from gputap.analysis.graph.search import (
    Mask,
    first_after,
    joined,
    last_before,
    run_ends,
    run_starts,
)
from gputap.analysis.graph.streams import Streams
from gputap.analysis.graph.submissions import submit_calls, submit_work, turn_of
from gputap.analysis.graph.work import GpuWork
from gputap.model import NULL
from gputap.runtime_calls import Role
from gputap.store.columns import pick

# An ordering that the times break by more than this does not hold.
_SKEW_NS = 2_000


class GpuOrder:
    """`awaited` holds, for each call, the node that is reached when its wait is over, or -1."""

    def __init__(self, calls: Calls, work: GpuWork, streams: Streams, record_of: Ints) -> None:
        self._calls, self._work, self._streams = calls, work, streams
        self.nodes = nodes = Nodes(len(calls), len(work))
        launches, within, self.launched_first = submit_work(calls, work, streams, nodes)
        records = submit_calls(record_calls(calls), streams, nodes)
        waits = submit_calls(calls.having(Role.STREAM_WAIT), streams, nodes)
        queued = joined([launches, records, waits])
        self.queued = queued = queued.take(np.lexsort((queued.turn, queued.stream)))
        _, self._stream_gpu = np.unique(streams.agent, return_inverse=True)

        recorded_at = np.full(len(calls), -1)
        recorded_at[records.call] = records.exit
        self.awaited = pick(recorded_at, record_of, -1)
        self.wait_at = np.full(len(calls), -1)
        """The node of each stream wait in its own stream."""
        self.wait_at[waits.call] = waits.exit

        rows = np.arange(len(work))
        follows = np.flatnonzero(~run_starts(queued.stream))
        is_blocking = self._blocking_streams()
        self.stream_edges = Edges.joined(
            self._edges(follows - 1, follows),
            *(self._edges(*p) for p in self._implicit(is_blocking)),
        )
        """Into each submission, from those that its stream has to finish first."""
        self.edges = Edges.joined(
            Edges.of(nodes.work_start(rows), nodes.work_end(rows), Link.WORK),
            within,
            self.stream_edges,
            Edges.of(self.awaited[waits.call], waits.exit, Link.NOTHING),
            self._stream_syncs(is_blocking),
            self._device_syncs(),
        ).in_order(nodes)

    def _edges(self, earlier: Ints, later: Ints) -> Edges:
        queued = self.queued
        is_plain = (queued.work[earlier] >= 0) & (queued.stream[earlier] == queued.stream[later])
        link = np.where(is_plain, Link.QUEUE, Link.SIGNAL)
        link[queued.entry[later] >= self.nodes.first_join] = Link.NOTHING
        return Edges.of(queued.exit[earlier], queued.entry[later], link)

    def _implicit(self, is_blocking: Mask, among: Mask | bool = True) -> list[tuple[Ints, Ints]]:
        """Pairs of submissions: the legacy stream and blocking streams wait for each other."""
        queued = self.queued
        legacy = np.flatnonzero(self._streams.is_legacy[queued.stream] & among)
        if len(legacy) == 0:
            return []
        others = np.flatnonzero(is_blocking[queued.stream] & among)
        gpu, turn = self._stream_gpu[queued.stream], queued.turn
        before = last_before(gpu[legacy], turn[legacy], gpu[others], turn[others])
        is_new = (before >= 0) & run_starts(queued.stream[others], before)
        last, after = self._last_before_each(others, gpu[legacy], turn[legacy])
        return [(legacy[before[is_new]], others[is_new]), (last, legacy[after])]

    def _blocking_streams(self) -> Mask:
        """A stream whose work overlaps the legacy stream's cannot be a blocking one."""
        is_blocking, queued, work = self._streams.is_blocking.copy(), self.queued, self._work
        if self._streams.kinds_are_inferred:
            for earlier, later in self._implicit(is_blocking, queued.work >= 0):
                early_by = work.end[queued.work[earlier]] - work.start[queued.work[later]]
                for rows in (earlier, later):
                    is_blocking[queued.stream[rows[early_by > _SKEW_NS]]] = False
        return is_blocking

    def _last_before_each(self, rows: Ints, gpus: Ints, turns: Ints) -> tuple[Ints, Ints]:
        """Each stream's last submission before a turn on its GPU, and which turn that is."""
        stream = self.queued.stream[rows]
        following = first_after(gpus, turns, self._stream_gpu[stream], self.queued.turn[rows])
        kept = (following >= 0) & run_ends(stream, following)
        return rows[kept], following[kept]

    def _stream_syncs(self, is_blocking: Mask) -> Edges:
        """A blocking copy begins as a synchronization of its stream does."""
        queued, streams = self.queued, self._streams
        rows = self._calls.having(Role.STREAM_SYNC, Role.BLOCKING_COPY)
        rows = rows[streams.of_call[rows] >= 0]
        stream = streams.of_call[rows]
        last = last_before(queued.stream, queued.turn, stream, turn_of(rows))
        self.awaited[rows] = pick(queued.exit, last, -1)
        is_legacy = streams.is_legacy[stream]
        covered = np.flatnonzero((is_blocking | streams.is_legacy)[queued.stream])
        return self._await_all(rows[is_legacy], self._stream_gpu[stream[is_legacy]], covered)

    def _device_syncs(self) -> Edges:
        streams = self._streams
        rows = self._calls.having(Role.DEVICE_SYNC, Role.FREE)
        rows = rows[(streams.device[rows] != NULL) & np.isin(streams.device[rows], streams.agent)]
        gpus = np.searchsorted(np.unique(streams.agent), streams.device[rows])
        return self._await_all(rows, gpus, np.arange(len(self.queued.turn)))

    def _await_all(self, calls: Ints, gpus: Ints, covered: Ints) -> Edges:
        """Each call covers what the one before it on its GPU did, so that edges stay few."""
        self.awaited[calls] = joins = self.nodes.add_joins(len(calls))
        last, following = self._last_before_each(covered, gpus, turn_of(calls))
        earlier = pick(joins, last_before(gpus, calls, gpus, calls), -1)
        return Edges.joined(
            Edges.of(self.queued.exit[last], joins[following], Link.NOTHING),
            Edges.of(earlier, joins, Link.NOTHING),
        )
