"""One dependency graph over a process's host calls and GPU work, the same for CUDA and HIP.

`Graph` holds who waits for whom. `timing.Timing` adds how long each step took, for replays.
"""

import copy
from functools import cached_property
from typing import Self

import numpy as np

from gputap._native.graph import relax
from gputap._native.sqlite import Ints
from gputap.analysis.graph import events
from gputap.analysis.graph.calls import read_calls, split_regions
from gputap.analysis.graph.captures import disarm_captured
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.gpu_order import GpuOrder
from gputap.analysis.graph.implicit_waits import (
    ImplicitWaits,
    callback_waits,
    full_queue_waits,
    named_waits,
    polling_waits,
    spin_waits,
)
from gputap.analysis.graph.overhead import Overhead
from gputap.analysis.graph.search import Mask
from gputap.analysis.graph.spans import Spans
from gputap.analysis.graph.streams import Streams
from gputap.analysis.graph.threads import polling_threads, previous_calls
from gputap.analysis.graph.work import Completions, read_work
from gputap.model import MARKER_CATEGORY, NULL
from gputap.runtime_calls import COPIES, Role
from gputap.store.columns import Regions, pick
from gputap.store.reader import ProcessTrace

# How far the clocks of the host and a GPU may disagree.
_SKEW_NS = 50_000
# With CUDA_LAUNCH_BLOCKING, nearly every kernel ends inside its launch.
_SERIAL_SHARE, _SERIAL_LEAST = 0.95, 8


class Graph:
    """The arrays here have a row for each call.

    It answers for the time from `start_ns` to `end_ns`. In one of several windows, its events reach
    beyond that on both sides, from `first_ns` to `last_ns`.
    """

    def __init__(
        self,
        process: ProcessTrace,
        window: ProcessTrace | None = None,
        since: int | None = None,
        until: int | None = None,
        *,
        keeps_drift: bool = False,
    ) -> None:
        """`window` is the process with only some of its events."""
        self.process = process
        self._keeps_drift = keeps_drift
        # A copy, so that the tables that it reads are not kept.
        self._read(window or copy.copy(process), is_window=window is not None)
        self.start_ns = self.first_ns if since is None else since
        self.end_ns = max(self.last_ns if until is None else until, self.start_ns)
        self.is_last = until is None
        calls, work = self.calls, self.work
        disarm_captured(process, calls)
        self.syncs = events.read_sync_records(process, calls)
        self.streams = Streams(process, calls, work, self.syncs)

        self.record = np.full(len(calls), -1)
        """The call that recorded the event that it waits for, or -1."""
        self.evidence = np.zeros(len(calls), np.int64)
        waits = calls.having(Role.STREAM_WAIT, Role.EVENT_SYNC)
        self.record[waits], self.evidence[waits] = events.bind(calls, self.syncs, waits)
        self.order = GpuOrder(calls, work, self.streams, self.record)
        self.nodes = self.order.nodes
        self.awaited = self.order.awaited
        """The node that ends its wait, or -1."""
        self.completions = Completions(work)
        self._weigh_syncs()
        self._await_own_work()
        self._drop_contradicted()

        self.previous = previous_calls(calls)
        """The call before it on its thread, or -1."""
        self.full_queues = full_queue_waits(
            calls, self.completions, self.order.queued, self.awaited >= 0
        )
        self.polling = polling_waits(calls, self.completions, self.previous)
        self.spins = ImplicitWaits.union(
            named_waits(calls, self.completions, self.previous, self.ranges, process.names),
            callback_waits(calls, self.completions, self.previous, process.names),
            spin_waits(calls, self.completions, self.previous),
        )
        self.overhead = Overhead(process, calls, work, self.ranges)

    @property
    def length_ns(self) -> int:
        return self.end_ns - self.start_ns

    def between(self, start_ns: int, end_ns: int) -> Self:
        """The same graph, answering only for this part of its time."""
        view = copy.copy(self)
        view.start_ns = min(max(start_ns, self.start_ns), self.end_ns)
        view.end_ns = max(min(end_ns, self.end_ns), view.start_ns)
        view.is_last = self.is_last and start_ns < self.end_ns <= end_ns
        return view

    def owns(self, times: Ints) -> Mask:
        """Whether what starts at each time counts here, and not in an adjoining graph."""
        return (times >= self.start_ns) & (times < self.end_ns + self.is_last)

    def clip(self, times: Ints) -> Ints:
        return np.clip(times, self.start_ns, self.end_ns)

    @cached_property
    def queue_blocked(self) -> Ints:
        """How long it waited for a place in a full launch queue."""
        waits, blocked = self.full_queues, np.zeros(len(self.calls), np.int64)
        blocked[waits.call] = self.work.end[waits.work] - waits.since
        return blocked

    @cached_property
    def markers(self) -> Regions:
        """Those of `ranges` that the program marked; the rest are operators and frames."""
        return self.ranges.take(self.process.in_categories(self.ranges, MARKER_CATEGORY))

    @cached_property
    def pauses(self) -> Spans:
        """When the recorder was paused, so that nothing is known."""
        start, end, is_hold = self.process.tables.integers(
            "gputap_pause", "start", "end", "is_hold"
        )
        is_pause = (end >= start) & (is_hold != 1)
        return Spans(start[is_pause], end[is_pause])

    def thread_of(self, calls: Ints) -> Ints:
        """The rocpd_info_thread row of each call, or NULL."""
        return pick(self.calls.threads, pick(self.calls.thread, calls, -1))

    def producer(self, nodes: Ints) -> Ints:
        """The work that ended last of all that each node covers, or -1."""
        by_end, ranks = self._latest
        return pick(by_end, pick(ranks, nodes, -1), -1)

    def done_at(self, nodes: Ints) -> Ints:
        return pick(self.work.end, self.producer(nodes))

    @cached_property
    def _latest(self) -> tuple[Ints, Ints]:
        by_end = self.completions.order
        ranks = np.full(self.nodes.count, -1)
        ranks[self.nodes.work_end(by_end)] = np.arange(len(by_end))
        return by_end, relax(ranks, self.order.edges.source, self.order.edges.target)

    def _read(self, process: ProcessTrace, is_window: bool) -> None:
        every_call, ranges = split_regions(process)
        if len(polling := polling_threads(process, every_call)):
            every_call = every_call.take(~np.isin(every_call.thread, polling))
            ranges = ranges.take(~np.isin(ranges.thread, polling))
        self.ranges = ranges
        self.calls = read_calls(process, every_call, ranges, is_window=is_window)
        self.work = read_work(process, self.calls, keeps_drift=self._keeps_drift)
        spans = [part for part in (every_call, self.work, self.ranges) if len(part)]
        self.first_ns = min((int(part.start.min()) for part in spans), default=0)
        self.last_ns = max((int(part.end.max()) for part in spans), default=0)

    def _weigh_syncs(self) -> None:
        calls, streams = self.calls, self.streams
        on_stream = calls.having(Role.STREAM_SYNC, Role.BLOCKING_COPY)
        on_device = calls.having(Role.DEVICE_SYNC, Role.FREE)
        for rows, is_known in (
            (on_stream, streams.of_call[on_stream] >= 0),
            (on_device, streams.device[on_device] != NULL),
        ):
            known = np.where(self.syncs.is_given[rows], Evidence.RECORDED, Evidence.INFERRED)
            self.evidence[rows] = np.where(is_known, known, Evidence.UNKNOWN)

    def _await_own_work(self) -> None:
        """A copy that ended inside its call blocked it, even one that is called asynchronous."""
        calls, work = self.calls, self.work
        role = pick(calls.role, work.call)
        is_inside = (work.call >= 0) & (work.end <= pick(calls.end, work.call))
        launched = is_inside[role == Role.LAUNCH]
        blocks: Mask = np.isin(role, COPIES)
        if len(launched) >= _SERIAL_LEAST and launched.mean() >= _SERIAL_SHARE:
            blocks |= role == Role.LAUNCH
        rows = np.flatnonzero(blocks & is_inside)
        rows = rows[np.argsort(work.end[rows], kind="stable")]
        self.awaited[work.call[rows]] = self.nodes.work_end(rows)
        self.evidence[work.call[rows]] = Evidence.INFERRED

    def _drop_contradicted(self) -> None:
        """A call that returned while the work still ran did not wait for it."""
        calls = self.calls
        rows = np.flatnonzero((self.awaited >= 0) & (calls.role != Role.STREAM_WAIT))
        is_implicit = np.isin(calls.role[rows], (Role.FREE, Role.BLOCKING_COPY))
        is_late = self.done_at(self.awaited[rows]) > calls.end[rows] + ~is_implicit * _SKEW_NS
        wrong = rows[is_late & (self.evidence[rows] != Evidence.RECORDED)]
        self.awaited[wrong] = -1
        self.evidence[wrong] = Evidence.UNKNOWN
