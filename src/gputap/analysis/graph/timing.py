"""The graph with its host side and a lag on each edge, so that it can be replayed.

A node's time is the latest of its sources' times plus their lags. With the lags as they are, that
gives every recorded time back.
"""

import copy
from functools import cached_property
from typing import Self

import numpy as np

from gputap._native.graph import relax, walk_back
from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import FINISH, ON_HOST, ORIGIN, Edges, Link
from gputap.analysis.graph.guesses import Guesses
from gputap.analysis.graph.host_order import HostOrder
from gputap.analysis.graph.lags import find_lags
from gputap.analysis.graph.search import run_ends
from gputap.analysis.graph.spans import covered_by
from gputap.model import NULL
from gputap.runtime_calls import LAUNCHES
from gputap.store.columns import pick

_BACKLOG = 8


class Timing:
    """`edges` are sorted. `decisive` holds, for each node, the edge that set its time, or -1."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.time = self._node_times()
        guesses = Guesses(graph)
        unknown = guesses.unknown_syncs()
        self.host = host = HostOrder(graph, self.time, unknown)
        gpu = graph.order.edges
        gpu = Edges.joined(gpu.take(self.time[gpu.source] != NULL), self._launches())
        late = guesses.late_work(self._latest_sources(gpu)[self._work_starts()])
        self._guessed_at = self.time[np.concatenate([late.target, np.unique(unknown.target)])]
        self.edges = Edges.joined(gpu, late, host.edges()).in_order(graph.nodes)
        del gpu
        self.edges = Edges.joined(self._beginnings(self.edges), self.edges, self._endings())
        self.lag, self.decisive = find_lags(self.edges, self.time)
        self._remove_idle_time()
        self.overhead = self._overhead_of_edges()
        """The part of each lag that is the tracer's."""

    @property
    def guessed(self) -> int:
        """How many dependencies of calls and work on other work were taken from times alone."""
        graph = self.graph
        implicit = (graph.full_queues, graph.polling, graph.spins)
        times = [self._guessed_at, *(graph.calls.start[waits.call] for waits in implicit)]
        return int(graph.owns(np.concatenate(times)).sum())

    @property
    def handoffs(self) -> int:
        """How often a thread was taken to have waited for another."""
        return int(self.graph.owns(self.graph.calls.start[self.host.resumed]).sum())

    @cached_property
    def overhead_ns(self) -> int:
        """How much shorter the graph's span would be without the tracer."""
        if not self.overhead.any():
            return 0
        return max(self.graph.end_ns - self.replay(self.lag - self.overhead), 0)

    def between(self, start_ns: int, end_ns: int) -> Self:
        """A view that answers only for this part of the graph's span. It shares all arrays."""
        view = copy.copy(self)
        view.graph = self.graph.between(start_ns, end_ns)
        for name in ("overhead_ns", "_crossing"):
            vars(view).pop(name, None)
        return view

    def replay(self, lag: Ints) -> int:
        """When the graph's span would end with these lags, if it began when it did."""
        graph = self.graph
        if graph.length_ns == 0:
            return graph.end_ns
        times = np.full(graph.nodes.count, NULL)
        times[ORIGIN] = graph.first_ns
        times = relax(times, self.edges.source, self.edges.target, lag)
        start, end = (self._reached(times, lag, at) for at in (graph.start_ns, graph.end_ns))
        return graph.start_ns + max(end - start, 0)

    def path(self) -> Ints:
        """The edges of the critical path, last first, through the context too."""
        return walk_back(self.decisive, self.edges.source, self.time, FINISH, self.graph.first_ns)

    def call_of(self, edges: Ints) -> Ints:
        """The call that each edge leads to, or else comes from; -1 for one between work."""
        nodes = self.graph.nodes
        call = nodes.call_of(self.edges.target[edges])
        return np.where(call < 0, nodes.call_of(self.edges.source[edges]), call)

    def _reached(self, times: Ints, lag: Ints, at: int) -> int:
        """When, in a replay, all would be done that was done by the recorded time `at`."""
        graph = self.graph
        if at <= graph.first_ns:
            return at
        if at >= graph.last_ns:
            return max(int(times[FINISH]), graph.first_ns) + at - graph.last_ns
        rows = self._crossing[at]
        source = self.edges.source[rows]
        share = np.minimum((at - self.time[source]) / np.maximum(self.lag[rows], 1), 1)
        reached = times[source] + np.rint(share * np.maximum(lag[rows], 0)).astype(np.int64)
        return int(reached.max(initial=graph.first_ns))

    @cached_property
    def _crossing(self) -> dict[int, Ints]:
        """The edges under way at the start of the span, and at its end.

        Where the CPU is far ahead, only the GPU's tell how far the job has come.
        """
        graph, edges, crossing = self.graph, self.edges, {}
        since, until = self.time[edges.source], self.time[edges.target]
        launched = pick(graph.calls.end, graph.work.call, graph.last_ns)
        for at in (graph.start_ns, graph.end_ns):
            is_crossing = (since <= at) & (at < until) & (since != NULL)
            on_gpu = is_crossing & (edges.source >= graph.nodes.first_work)
            queued = np.unique(graph.work.call[(launched <= at) & (graph.work.start > at)])
            is_ahead = len(queued) >= _BACKLOG and on_gpu.any()
            crossing[at] = np.flatnonzero(on_gpu if is_ahead else is_crossing)
        return crossing

    def _work_starts(self) -> Ints:
        return self.graph.nodes.work_start(np.arange(len(self.graph.work)))

    def _node_times(self) -> Ints:
        graph, nodes = self.graph, self.graph.nodes
        time = np.full(nodes.count, NULL)
        spans = (
            np.stack([part.start, part.end], axis=1).ravel() for part in (graph.calls, graph.work)
        )
        time[: nodes.first_join] = np.concatenate([[graph.first_ns, graph.last_ns], *spans])
        into_joins = graph.order.edges.take(graph.order.edges.target >= nodes.first_join)
        return relax(time, into_joins.source, into_joins.target)

    def _latest_sources(self, edges: Edges) -> Ints:
        latest = np.full(len(self.time), NULL)
        np.maximum.at(latest, edges.target, self.time[edges.source])
        return latest

    def _launches(self) -> Edges:
        graph, nodes = self.graph, self.graph.nodes
        rows = graph.order.launched_first[graph.work.call[graph.order.launched_first] >= 0]
        call = graph.work.call[rows]
        is_early = graph.work.start[rows] < graph.calls.end[call]
        is_early |= graph.awaited[call] == nodes.work_end(rows)
        link = np.where(is_early, Link.LAUNCH_IN_CALL, Link.LAUNCH)
        return Edges.of(nodes.call_end(call) - is_early, nodes.work_start(rows), link)

    def _beginnings(self, edges: Edges) -> Edges:
        nodes = self.graph.nodes
        is_free = (np.arange(nodes.count) > FINISH) & (self.time != NULL)
        is_free[edges.target] = False
        free = np.flatnonzero(is_free)
        return Edges.of(ORIGIN, free, np.where(free < nodes.first_work, Link.HOST, Link.UNSEEN))

    def _endings(self) -> Edges:
        graph, host, queued = self.graph, self.host, self.graph.order.queued
        queued = queued.take(pick(host.is_background * 1, queued.call, 0) == 0)
        last = queued.exit[run_ends(queued.stream)]
        last = last[self.time[last] != NULL]
        # Where work overlaps, a stream's last is not always the one that ends last.
        latest = graph.nodes.work_end(graph.producer(last))
        threads = [] if self._is_cut_with_backlog() else [graph.nodes.call_end(host.last_calls())]
        return Edges.of(np.concatenate([*threads, last, latest]), FINISH, Link.HOST)

    def _is_cut_with_backlog(self) -> bool:
        """A window's last call is not critical if the GPU still has to run many earlier ones."""
        graph, work = self.graph, self.graph.work
        if graph.is_last or not np.any(work.end > graph.end_ns):
            return False
        return bool(np.sum(graph.calls.having(*LAUNCHES) > work.call.max()) >= _BACKLOG)

    def _remove_idle_time(self) -> None:
        """A polling loop lasts as long as its work, and a background thread sleeps when it can."""
        graph, host, edges = self.graph, self.host, self.edges
        if not (host.is_background.any() or len(graph.polling)):
            return
        is_own = np.isin(edges.link, (Link.HOST, Link.CALL, Link.NOTHING))
        is_own[self.path()] = False
        rows = np.flatnonzero(is_own & (graph.nodes.call_of(edges.target) >= 0))
        call = self.call_of(rows)
        self.lag[rows[host.is_polling[call] & (edges.source[rows] < graph.nodes.first_work)]] = 0

        rows, call = rows[host.is_background[call]], call[host.is_background[call]]
        # What a thread that feeds the GPU does inside its own markers is work, not sleep.
        feeders = np.unique(graph.calls.thread[graph.work.call[graph.work.call >= 0]])
        end = self.time[edges.target[rows]]
        marked = covered_by(graph.markers, graph.thread_of(call), end - self.lag[rows], end)
        self.lag[rows] = marked * np.isin(graph.calls.thread[call], feeders)

    def _overhead_of_edges(self) -> Ints:
        graph, link, lag = self.graph, self.edges.link, np.maximum(self.lag, 0)
        found, overhead = np.zeros(len(lag), np.int64), graph.overhead
        if overhead.of_call.any():
            rows = np.flatnonzero(np.isin(link, (Link.CALL, Link.LAUNCH_IN_CALL)))
            call = self.call_of(rows)
            duration = np.maximum(graph.calls.end[call] - graph.calls.start[call], 1)
            found[rows] = np.rint(lag[rows] / duration * overhead.of_call[call])
            rows = np.flatnonzero(np.isin(link, (Link.WAITING_CALL, Link.FULL_QUEUE_CALL)))
            found[rows] = np.minimum(lag[rows] // 2, overhead.of_call[self.call_of(rows)])
            rows = np.flatnonzero(link == Link.GRAPH_STEP)
            found[rows] = overhead.before_node(graph.nodes.work_of(self.edges.target[rows]))
        if overhead.has_holds:
            rows = np.flatnonzero(np.isin(link, ON_HOST))
            end = self.time[self.edges.target[rows]]
            found[rows] += overhead.held(graph.thread_of(self.call_of(rows)), end - lag[rows], end)
        return np.minimum(found, lag)
