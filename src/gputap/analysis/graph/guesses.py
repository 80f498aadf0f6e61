"""Dependencies that the trace does not state, but its times show.

They serve the critical path and replays. `waits` names no producer on their account.
"""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import Edges, Link
from gputap.analysis.graph.events import Evidence
from gputap.analysis.graph.search import Mask, last_before
from gputap.runtime_calls import HOST_SYNCS, Role
from gputap.store.columns import pick

_UNEXPLAINED_NS = 50_000


class Guesses:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._completions = graph.completions

    def unknown_syncs(self) -> Edges:
        """Such a call waited for what ended last inside it, and for its thread's last launch."""
        calls, work, nodes = self._graph.calls, self._graph.work, self._graph.nodes
        rows = calls.having(*HOST_SYNCS)
        rows = rows[(self._graph.awaited[rows] < 0) & self._is_unexplained(rows)]
        ended = self._completions.last_by(calls.end[rows], rows)
        ended[pick(work.end, ended) <= calls.start[rows]] = -1
        by_end = self._completions.order
        launched = by_end[work.call[by_end] >= 0]
        launch = work.call[launched]
        own = pick(
            launched, last_before(calls.thread[launch], launch, calls.thread[rows], rows), -1
        )
        own[(pick(work.end, own) > calls.end[rows]) | (calls.role[rows] == Role.EVENT_SYNC)] = -1
        return Edges.joined(
            *(
                Edges.of(
                    nodes.work_end(found[found >= 0]), nodes.call_end(rows[found >= 0]), Link.WAKE
                )
                for found in (ended, own)
            )
        )

    def late_work(self, ready: Ints) -> Edges:
        """Work that starts long after it was `ready`, just as other work ends, waited for that."""
        work, nodes = self._graph.work, self._graph.nodes
        rows = np.flatnonzero((ready < work.start - _UNEXPLAINED_NS) & (work.call >= 0))
        ended = self._completions.last_by(work.start[rows], work.call[rows])
        since = np.maximum(ready[rows], work.start[rows] - _UNEXPLAINED_NS)
        kept = pick(work.end, ended) > since
        return Edges.of(nodes.work_end(ended[kept]), nodes.work_start(rows[kept]), Link.SIGNAL)

    def _is_unexplained(self, rows: Ints) -> Mask:
        """Also where the record is known but its stream is not."""
        is_unknown: Mask = self._graph.evidence[rows] == Evidence.UNKNOWN
        return is_unknown | (self._graph.record[rows] >= 0)
