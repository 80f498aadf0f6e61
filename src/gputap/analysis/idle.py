"""When a GPU ran no kernel, and what held up the next one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import groups
from gputap.analysis.graph.spans import Spans
from gputap.analysis.graph.timing import Timing
from gputap.model import NULL
from gputap.store.columns import pick

HOST_LATE, WAITING, COPYING = "host_late", "waiting_on_stream", "copying"
LAUNCH_DELAY, AFTER_LAST_WORK, UNKNOWN = "launch_delay", "after_last_work", "unknown"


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
        delay, is_seen = gaps.end - gaps.ready, work.call[gaps.work] >= 0
        idle = {
            HOST_LATE: np.sum(gaps.issued - gaps.start),
            WAITING: np.sum(gaps.ready - gaps.issued),
            COPYING: every.total - kernels.total,
            LAUNCH_DELAY: np.sum(delay[is_seen]),
            AFTER_LAST_WORK: graph.end_ns - every.end[-1],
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
