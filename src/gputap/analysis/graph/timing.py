"""The graph with its host side and a lag on each edge, so that it can be replayed.

A node's time is the latest of its sources' times plus their lags. With the lags as they are, that
gives every recorded time back.
"""

import numpy as np

from gputap._native.graph import relax
from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import FINISH, ORIGIN, Edges, Link
from gputap.analysis.graph.guesses import Guesses
from gputap.analysis.graph.handoffs import find_handoffs
from gputap.analysis.graph.lags import find_lags
from gputap.analysis.graph.roles import COPIES, Role
from gputap.analysis.graph.search import run_ends
from gputap.model import NULL
from gputap.store.columns import pick


class Timing:
    """`edges` are sorted. `decisive` holds, for each node, the edge that set its time, or -1."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.time = self._node_times()
        self.guessed = self.handoffs = 0
        """How many dependencies of work and calls, and of threads, were taken from times alone."""
        self.edges = self._all_edges().in_order(graph.nodes)
        self.edges = Edges.joined(self._beginnings(self.edges), self.edges, self._endings())
        self.lag, self.decisive = find_lags(self.edges, self.time)

    def replay(self, lag: Ints) -> int:
        """When the process would end with these lags."""
        times = np.full(self.graph.nodes.count, NULL)
        times[ORIGIN] = self.graph.start_ns
        finish = int(relax(times, self.edges.source, self.edges.target, lag)[FINISH])
        return max(finish, self.graph.start_ns)

    def _all_edges(self) -> Edges:
        guesses, gpu = Guesses(self.graph), self.graph.order.edges
        gpu = Edges.joined(gpu.take(self.time[gpu.source] != NULL), self._launches())
        late = guesses.late_work(self._latest_sources(gpu)[self._work_starts()])
        unknown, full = guesses.unknown_syncs(), guesses.full_queues()
        self.guessed = len(late.source) + len(np.unique(unknown.target)) + len(full.source)
        return Edges.joined(gpu, late, self._calls(unknown, full), self._threads())

    def _work_starts(self) -> Ints:
        return self.graph.nodes.work_start(np.arange(len(self.graph.work)))

    def _node_times(self) -> Ints:
        graph, nodes = self.graph, self.graph.nodes
        time = np.full(nodes.count, NULL)
        spans = (
            np.stack([part.start, part.end], axis=1).ravel() for part in (graph.calls, graph.work)
        )
        time[: nodes.first_join] = np.concatenate([[graph.start_ns, graph.end_ns], *spans])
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

    def _calls(self, unknown: Edges, full: Edges) -> Edges:
        graph, nodes = self.graph, self.graph.nodes
        role, rows = graph.calls.role, np.arange(len(graph.calls))
        waits = np.flatnonzero((graph.awaited >= 0) & (role != Role.STREAM_WAIT))
        waits = waits[self.time[graph.awaited[waits]] != NULL]
        link = np.full(len(rows), Link.CALL, np.int8)
        link[waits] = link[nodes.call_of(unknown.target)] = Link.WAITING_CALL
        link[nodes.call_of(full.target)] = Link.FULL_QUEUE_CALL
        wake = np.where(np.isin(role[waits], COPIES), Link.COPY_RETURN, Link.WAKE)
        return Edges.joined(
            Edges.of(nodes.call_start(rows), nodes.call_end(rows), link),
            Edges.of(graph.awaited[waits], nodes.call_end(waits), wake),
            unknown,
            full,
        )

    def _threads(self) -> Edges:
        graph, calls, nodes = self.graph, self.graph.calls, self.graph.nodes
        by_thread = np.argsort(calls.thread, kind="stable")
        is_last = run_ends(calls.thread[by_thread])
        self._last_calls = by_thread[is_last]
        previous = np.full(len(calls), -1)
        previous[by_thread[1:]] = np.where(is_last[:-1], -1, by_thread[:-1])
        ended, waited = find_handoffs(calls, previous)
        self.handoffs = len(np.unique(waited))
        # A thread that appears later was started by the first, unless it waited for another.
        oldest = np.flatnonzero(calls.thread == calls.thread[:1])
        begins = np.setdiff1d(np.flatnonzero(previous < 0), waited)
        starter = np.searchsorted(calls.end[oldest], calls.start[begins], "left") - 1
        previous[begins] = pick(oldest, starter, -1)
        link = np.full(len(calls), Link.HOST, np.int8)
        link[waited] = Link.NOTHING
        rows = np.flatnonzero(previous >= 0)
        # The program must order a record before a wait for it on another thread, by some means.
        waits = np.flatnonzero(graph.record >= 0)
        waits = waits[
            (calls.thread[graph.record[waits]] != calls.thread[waits]) & (previous[waits] >= 0)
        ]
        return Edges.joined(
            Edges.of(nodes.call_end(previous[rows]), nodes.call_start(rows), link[rows]),
            Edges.of(nodes.call_end(ended), nodes.call_start(waited), Link.HOST),
            Edges.of(nodes.call_start(graph.record[waits]), nodes.call_start(waits), Link.NOTHING),
        )

    def _beginnings(self, edges: Edges) -> Edges:
        nodes = self.graph.nodes
        is_free = (np.arange(nodes.count) > FINISH) & (self.time != NULL)
        is_free[edges.target] = False
        free = np.flatnonzero(is_free)
        return Edges.of(ORIGIN, free, np.where(free < nodes.first_work, Link.HOST, Link.UNSEEN))

    def _endings(self) -> Edges:
        graph, queued = self.graph, self.graph.order.queued
        last = queued.exit[run_ends(queued.stream)]
        last = last[self.time[last] != NULL]
        # Where work overlaps, a stream's last is not always the one that ends last.
        latest = graph.nodes.work_end(graph.producer(last))
        ends = np.concatenate([graph.nodes.call_end(self._last_calls), last, latest])
        return Edges.of(ends, FINISH, Link.HOST)
