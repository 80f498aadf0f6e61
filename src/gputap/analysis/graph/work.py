"""Kernels and copies as one table, each with the call that issued it."""

from dataclasses import dataclass, fields

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.drift import remove_drift
from gputap.analysis.graph.search import Mask, groups, last_before, numbered
from gputap.model import NULL, is_page_migration
from gputap.store.columns import Work, pick
from gputap.store.reader import ProcessTrace

# Dependent launch lets a kernel start before the one ahead of it ends, but only the next one.
_LEAST_COVERED = 2
# Where more launches than this overlap later ones, the trace's "stream" is no in-order queue.
_MOST_OVERLAPPING, _MOST_OVERLAPPING_SHARE = 2, 0.05
_UNUSUAL_FACTOR = 3


@dataclass(frozen=True)
class GpuWork(Work):
    """Sorted by start."""

    is_kernel: Mask
    call: Ints
    """A row of `Calls`, or -1 if the trace lacks the call."""
    covered: Ints
    """Where its recorded end is impossible, and `end` an estimate: the kernels that it covered."""


class Completions:
    """The work in the order in which it ended."""

    def __init__(self, work: GpuWork) -> None:
        self.work = work
        self.order = np.argsort(work.end, kind="stable")
        self._ends = work.end[self.order]

    def last_by(self, times: Ints, calls: Ints) -> Ints:
        """The last work to end by each time, if it was issued before that call; else -1."""
        found = pick(self.order, np.searchsorted(self._ends, times, "right") - 1, -1)
        return np.where(pick(self.work.call, found) < calls, found, -1)


def read_work(process: ProcessTrace, calls: Calls, *, keeps_drift: bool = False) -> GpuWork:
    kernels, copies = process.kernels, process.copies
    # The driver migrates pages while kernels run. They have no place in any stream's order.
    codes = np.unique(copies.name).tolist()
    migrations = [code for code in codes if is_page_migration(process.names[code])]
    copies = copies.take(~np.isin(copies.name, migrations))
    columns = {
        field.name: np.concatenate([getattr(kernels, field.name), getattr(copies, field.name)])
        for field in fields(Work)
    }
    count = len(kernels) + len(copies)
    work = GpuWork(
        **columns,
        is_kernel=np.arange(count) < len(kernels),
        call=calls.find(columns["stack_id"]),
        covered=np.zeros(count, np.int64),
    )
    order = np.lexsort((work.stack_id, work.start))
    work = work.take(order[((work.start != NULL) & (work.end >= work.start))[order]])
    if not keeps_drift and remove_drift(work, work.call, calls, process.names):
        # Each GPU has a clock of its own.
        work = work.take(np.argsort(work.start, kind="stable"))
    _join_conditional_nodes(process, work)
    kernel_rows = np.flatnonzero(work.is_kernel & (work.stream != NULL))
    queues = numbered(*(column[kernel_rows] for column in (work.agent, work.stream, work.queue)))
    for _, rows in groups(queues):
        _repair_late_ends(work, kernel_rows[rows])
    return work


def _join_conditional_nodes(process: ProcessTrace, work: GpuWork) -> None:
    """CUPTI gives the body of a conditional node no correlation id, but does name its graph."""
    orphans = np.flatnonzero(work.stack_id == 0)
    if len(orphans) == 0 or process.tables.is_empty("gputap_graph_node"):
        return
    (graph_id,) = process.tables.of_events("gputap_graph_node", work.event_id, "graph_id")
    graph, nodes = numbered(graph_id), np.flatnonzero((graph_id != NULL) & (work.stack_id > 0))
    sibling = pick(nodes, last_before(graph[nodes], nodes, graph[orphans], orphans), -1)
    orphans, sibling = orphans[sibling >= 0], sibling[sibling >= 0]
    work.stack_id[orphans], work.call[orphans] = work.stack_id[sibling], work.call[sibling]


def _repair_late_ends(work: GpuWork, rows: Ints) -> None:
    """A kernel cannot outlast later launches on its stream. `rows` are one stream's kernels.

    Tracers stamp such ends when they are stopped, or when a completion signal is handled late.
    """
    start, end, launch = work.start[rows], work.end[rows], work.stack_id[rows]
    # The nodes of one graph launch may run side by side, so only later launches count.
    is_first = (launch != np.roll(launch, 1)) | (launch == 0)
    is_first[0] = True
    later = np.append(np.flatnonzero(is_first)[1:], len(rows))[np.cumsum(is_first) - 1]
    earliest_end = np.minimum.accumulate(end[::-1])[::-1]
    covered = np.searchsorted(earliest_end, end) - later
    is_late = covered >= _LEAST_COVERED
    offenders = len(np.unique(later[is_late]))
    if not 0 < offenders <= max(_MOST_OVERLAPPING, _MOST_OVERLAPPING_SHARE * is_first.sum()):
        return
    duration, name = end - start, work.name[rows]
    usual = np.full(len(rows), int(np.median(duration[~is_late])))
    for _, same in groups(name):
        if is_late[same].any() and not is_late[same].all():
            usual[same] = np.median(duration[same[~is_late[same]]])
    late = np.flatnonzero(is_late & (duration > _UNUSUAL_FACTOR * usual))
    work.end[rows[late]] = np.minimum(start[late] + usual[late], start[late + 1])
    work.covered[rows[late]] = covered[late]
