"""The order of the host's calls: along each thread, between threads, and after GPU work."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import Edges, Link
from gputap.analysis.graph.handoffs import find_handoffs
from gputap.analysis.graph.search import Mask, first_after
from gputap.analysis.graph.threads import background_threads, is_main_thread
from gputap.model import NULL
from gputap.runtime_calls import COPIES, Role
from gputap.store.columns import pick


class HostOrder:
    """`time` is each node's, and `unknown` leads into the synchronizations that name nothing."""

    def __init__(self, graph: Graph, time: Ints, unknown: Edges) -> None:
        self._graph, self._time, self._unknown = graph, time, unknown
        calls = graph.calls
        background = background_threads(graph.process, calls, graph.work, graph.previous)
        self.is_background: Mask = background[calls.thread]
        """For each call, whether its thread only accompanies the others."""
        self.is_polling = self._in_polling_loops()
        """For each call, whether it repeats a query in a loop that waits for work."""
        self._handoffs = find_handoffs(calls, graph.previous)
        self.resumed = np.unique(self._handoffs[1])
        """The calls that waited for another thread."""

    def edges(self) -> Edges:
        return Edges.joined(self._calls(), self._threads())

    def last_calls(self) -> Ints:
        """Of the threads that the run lasts for."""
        previous = self._graph.previous
        is_last = ~self.is_background
        is_last[previous[previous >= 0]] = False
        return np.flatnonzero(is_last)

    def _in_polling_loops(self) -> Mask:
        calls, loops = self._graph.calls, self._graph.polling
        found = np.zeros(len(calls), bool)
        if len(loops):
            polls = calls.having(Role.QUERY)
            ends = loops.call
            loop = first_after(calls.thread[ends], ends, calls.thread[polls], polls - 1)
            found[polls] = (loop >= 0) & (calls.start[polls] > loops.since[loop])
        return found

    def _calls(self) -> Edges:
        graph, nodes, full = self._graph, self._graph.nodes, self._graph.full_queues
        role, rows, loops = graph.calls.role, np.arange(len(graph.calls)), graph.polling
        waits = np.flatnonzero((graph.awaited >= 0) & (role != Role.STREAM_WAIT))
        waits = waits[self._time[graph.awaited[waits]] != NULL]
        link = np.full(len(rows), Link.CALL, np.int8)
        link[waits] = link[nodes.call_of(self._unknown.target)] = Link.WAITING_CALL
        link[full.call] = Link.FULL_QUEUE_CALL
        link[loops.call] = Link.NOTHING
        wake = np.where(np.isin(role[waits], COPIES), Link.COPY_RETURN, Link.WAKE)
        return Edges.joined(
            Edges.of(nodes.call_start(rows), nodes.call_end(rows), link),
            Edges.of(graph.awaited[waits], nodes.call_end(waits), wake),
            self._unknown,
            Edges.of(nodes.work_end(full.work), nodes.call_end(full.call), Link.WAKE),
            Edges.of(nodes.work_end(loops.work), nodes.call_end(loops.call), Link.HOST),
        )

    def _threads(self) -> Edges:
        graph, calls, nodes = self._graph, self._graph.calls, self._graph.nodes
        (ended, waited), spins, previous = self._handoffs, graph.spins, graph.previous.copy()
        # A thread that appears later was started by the first, unless it waited for another.
        may_start = ~self.is_background | is_main_thread(graph.process, calls.threads)[calls.thread]
        oldest = np.flatnonzero(calls.thread == calls.thread[may_start][:1])
        begins = np.setdiff1d(np.flatnonzero(previous < 0), waited)
        starter = np.searchsorted(calls.end[oldest], calls.start[begins], "left") - 1
        previous[begins] = pick(oldest, starter, -1)
        link = np.full(len(calls), Link.HOST, np.int8)
        link[waited] = link[spins.call] = Link.NOTHING
        rows = np.flatnonzero(previous >= 0)
        # The program must order a record before a wait for it on another thread, by some means.
        waits = np.flatnonzero(graph.record >= 0)
        waits = waits[
            (calls.thread[graph.record[waits]] != calls.thread[waits]) & (previous[waits] >= 0)
        ]
        return Edges.joined(
            Edges.of(nodes.call_end(previous[rows]), nodes.call_start(rows), link[rows]),
            Edges.of(nodes.call_end(ended), nodes.call_start(waited), Link.HOST),
            Edges.of(nodes.work_end(spins.work), nodes.call_start(spins.call), Link.HOST),
            Edges.of(nodes.call_start(graph.record[waits]), nodes.call_start(waits), Link.NOTHING),
        )
