"""When a GPU ran no kernel, and what delayed the next one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask, groups
from gputap.analysis.graph.spans import Spans
from gputap.analysis.graph.timing import Timing
from gputap.model import NULL
from gputap.store.columns import pick

HOST_LATE, WAITING, COPYING = "host_late", "waiting_on_stream", "copying"
LAUNCH_DELAY, AFTER_LAST_WORK, UNKNOWN = "launch_delay", "after_last_work", "unknown"
PAUSED, OVERHEAD = "not_recorded", "overhead"
LONGEST_DELAY_NS = 1_000_000
"""A launch takes microseconds. Work that is held for longer waits for something unseen."""


@dataclass(frozen=True)
class Gaps:
    """The times when a GPU ran nothing, each ended by a row of `Graph.work`.

    The host had not issued that work until `issued`, and it waited for other work until `ready`.
    `overhead` is the tracer's part of the gap.
    """

    work: Ints
    start: Ints
    issued: Ints
    ready: Ints
    end: Ints
    overhead: Ints

    @property
    def late(self) -> Ints:
        """How long the program itself was late."""
        return np.maximum(self.issued - self.start - self.overhead, 0)

    def take(self, rows: Mask) -> "Gaps":
        return Gaps(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class GpuTime:
    agent: int
    busy_ns: int
    idle_ns: dict[str, int]
    gaps: Gaps


def gpu_times(timing: Timing) -> Iterator[GpuTime]:
    """Busy and idle add up to the span that the graph answers for."""
    graph, work = timing.graph, timing.graph.work
    ready, span = _ready_times(timing), np.array([[graph.start_ns], [graph.end_ns]])
    for agent, rows in groups(work.agent):
        every = Spans.of(work.take(rows))
        kernels = Spans.of(work.take(rows[work.is_kernel[rows]]))
        used, busy = (int(spans.within(*span)[0]) for spans in (every, kernels))
        gaps = _gaps(graph, rows[np.searchsorted(work.start[rows], every.start)], every, ready)
        is_paused = graph.pauses.within(gaps.start, gaps.end) > 0
        paused, gaps = np.sum((gaps.end - gaps.start)[is_paused]), gaps.take(~is_paused)
        waiting = gaps.ready - gaps.issued
        delay = np.maximum(gaps.end - gaps.start - gaps.overhead - gaps.late - waiting, 0)
        is_seen = (work.call[gaps.work] >= 0) & (delay <= LONGEST_DELAY_NS)
        idle = {
            HOST_LATE: np.sum(gaps.late),
            WAITING: np.sum(waiting),
            COPYING: used - busy,
            LAUNCH_DELAY: np.sum(delay[is_seen]),
            AFTER_LAST_WORK: graph.end_ns - graph.clip(every.end[-1:])[0],
            PAUSED: paused,
            OVERHEAD: np.sum(gaps.end - gaps.start - gaps.late - waiting - delay),
            UNKNOWN: np.sum(delay[~is_seen]),
        }
        yield GpuTime(agent, busy, {cause: int(ns) for cause, ns in idle.items()}, gaps)


def _gaps(graph: Graph, first: Ints, busy: Spans, ready: Ints) -> Gaps:
    start, end = graph.clip(np.append(graph.start_ns, busy.end[:-1])), graph.clip(busy.start)
    first, start, end = (column[end > start] for column in (first, start, end))
    issued = np.clip(pick(graph.calls.end, graph.work.call[first]), start, end)
    overhead = graph.overhead.in_gaps(first, start, end)
    return Gaps(first, start, issued, np.clip(ready[first], issued, end), end, overhead)


def _ready_times(timing: Timing) -> Ints:
    """When the GPU work that each piece of work follows had ended."""
    nodes, edges = timing.graph.nodes, timing.edges
    edges = edges.take((edges.source >= nodes.first_work) & (nodes.work_of(edges.target) >= 0))
    ready = np.full(nodes.count, NULL)
    np.maximum.at(ready, edges.target, timing.time[edges.source])
    return ready[nodes.first_work : nodes.first_join : 2]
