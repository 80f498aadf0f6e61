"""When a GPU ran no kernel, and what held up the next one."""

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
PAUSED = "not_recorded"
LONGEST_DELAY_NS = 1_000_000
"""A launch takes microseconds. Work that is held for longer waits for something unseen."""


@dataclass(frozen=True)
class Gaps:
    """The times when a GPU ran nothing, each ended by a row of `Graph.work`.

    The host had not issued that work until `issued`, and it waited for other work until `ready`.
    """

    work: Ints
    start: Ints
    issued: Ints
    ready: Ints
    end: Ints

    def take(self, rows: Mask) -> "Gaps":
        return Gaps(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class GpuTime:
    agent: int
    busy_ns: int
    idle_ns: dict[str, int]
    gaps: Gaps


def gpu_times(timing: Timing) -> Iterator[GpuTime]:
    graph, work = timing.graph, timing.graph.work
    ready = _ready_times(timing)
    for agent, rows in groups(work.agent):
        every, kernels = Spans.of(work.take(rows)), Spans.of(work.take(rows[work.is_kernel[rows]]))
        gaps = _gaps(graph, rows[np.searchsorted(work.start[rows], every.start)], every, ready)
        is_paused = graph.pauses.within(gaps.start, gaps.end) > 0
        paused, gaps = np.sum((gaps.end - gaps.start)[is_paused]), gaps.take(~is_paused)
        delay = gaps.end - gaps.ready
        is_seen = (work.call[gaps.work] >= 0) & (delay <= LONGEST_DELAY_NS)
        idle = {
            HOST_LATE: np.sum(gaps.issued - gaps.start),
            WAITING: np.sum(gaps.ready - gaps.issued),
            COPYING: every.total - kernels.total,
            LAUNCH_DELAY: np.sum(delay[is_seen]),
            AFTER_LAST_WORK: graph.end_ns - every.end[-1],
            PAUSED: paused,
            UNKNOWN: np.sum(delay[~is_seen]),
        }
        ranked = sorted(idle.items(), key=lambda item: -item[1])
        yield GpuTime(agent, kernels.total, {cause: int(ns) for cause, ns in ranked}, gaps)


def _gaps(graph: Graph, first: Ints, busy: Spans, ready: Ints) -> Gaps:
    start, end = np.append(graph.start_ns, busy.end[:-1]), busy.start
    issued = np.clip(pick(graph.calls.end, graph.work.call[first]), start, end)
    return Gaps(first, start, issued, np.clip(ready[first], issued, end), end)


def _ready_times(timing: Timing) -> Ints:
    """When the GPU work that each piece of work follows had ended."""
    nodes, edges = timing.graph.nodes, timing.edges
    edges = edges.take((edges.source >= nodes.first_work) & (nodes.work_of(edges.target) >= 0))
    ready = np.full(nodes.count, NULL)
    np.maximum.at(ready, edges.target, timing.time[edges.source])
    return ready[nodes.first_work : nodes.first_join : 2]
