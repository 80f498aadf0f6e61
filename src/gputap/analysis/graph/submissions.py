"""What calls put into streams: the work of each launch, event records and stream waits."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.edges import Edges, Link, Nodes
from gputap.analysis.graph.search import last_before, numbered, run_ends, run_starts, runs
from gputap.analysis.graph.streams import Streams
from gputap.analysis.graph.work import GpuWork
from gputap.model import NULL
from gputap.store.columns import pick

# Consecutive kernels of one stream can seem to overlap by this much.
_OVERLAP_NS = 2_000


def turn_of(calls: Ints) -> Ints:
    """Places calls in the order of issue, with room between for work whose call is missing."""
    return 2 * calls + 1


@dataclass(frozen=True)
class Submissions:
    stream: Ints
    turn: Ints
    call: Ints
    entry: Ints
    """The node at which it begins, and `exit` the one at which it is done."""
    exit: Ints
    work: Ints
    """The first work of a launch; -1 for a record or a wait."""

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))


def submit_calls(rows: Ints, streams: Streams, nodes: Nodes) -> Submissions:
    rows = rows[streams.of_call[rows] >= 0]
    joins = nodes.add_joins(len(rows))
    return Submissions(
        streams.of_call[rows], turn_of(rows), rows, joins, joins, np.full(len(rows), -1)
    )


def submit_work(
    calls: Calls, work: GpuWork, streams: Streams, nodes: Nodes
) -> tuple[Submissions, Edges, Ints]:
    """One submission for all the work of a call. Also the edges within each, and its first rows."""
    rows = np.arange(len(work))
    unseen = np.where(work.stack_id > 0, -work.stack_id, NULL + 1 + rows)
    launch = numbered(np.where(work.call >= 0, work.call, unseen))
    sizes = np.bincount(launch)
    first = np.empty(len(sizes), np.int64)
    first[launch[::-1]] = rows[::-1]
    entry, exit_ = nodes.work_start(first), nodes.work_end(first)
    entry[sizes > 1] = nodes.add_joins(int(np.sum(sizes > 1)))
    several = np.flatnonzero(sizes[launch] > 1)
    edges, roots = _link_within(work, several, launch, entry, exit_, nodes)

    call = work.call[first]
    stream = pick(streams.of_call, call, -1)
    stream = np.where((sizes > 1) & (stream >= 0), stream, streams.of_work[first])
    found = Submissions(stream, turn_of(call), call, entry, exit_, first)
    found = found.take(np.lexsort((first, stream)))
    _settle_turns(found, calls, work)
    return found, edges, np.concatenate([first[sizes == 1], roots])


def _link_within(
    work: GpuWork, rows: Ints, launch: Ints, entry: Ints, exit_: Ints, nodes: Nodes
) -> tuple[Edges, Ints]:
    """No trace has a graph's edges, so each node follows all that ended before it began."""
    rows = rows[np.lexsort((work.end[rows], launch[rows]))]
    group, start, end = launch[rows], work.start[rows], work.end[rows]
    all_so_far = nodes.add_joins(len(rows))
    is_last = run_ends(group)
    exit_[group[is_last]] = all_so_far[is_last]

    _, ranks = np.unique(np.concatenate([end, start]), return_inverse=True)
    place = np.arange(len(rows))
    ended = np.minimum(
        last_before(group, ranks[: len(rows)], group, ranks[len(rows) :] + 1), place - 1
    )
    slight = np.minimum(_OVERLAP_NS, np.minimum(end - start, np.roll(end - start, 1)) // 2)
    ended = np.where(
        ~run_starts(group, work.stream[rows]) & (np.roll(end, 1) - start <= slight),
        place - 1,
        ended,
    )
    is_root = pick(group, ended, -1) != group
    edges = Edges.joined(
        Edges.of(nodes.work_end(rows), all_so_far, Link.NOTHING),
        Edges.of(all_so_far[~is_last], all_so_far[~is_last] + 1, Link.NOTHING),
        Edges.of(entry[group[is_root]], nodes.work_start(rows[is_root]), Link.QUEUE),
        Edges.of(all_so_far[ended[~is_root]], nodes.work_start(rows[~is_root]), Link.GRAPH_STEP),
    )
    return edges, rows[is_root]


def _settle_turns(launches: Submissions, calls: Calls, work: GpuWork) -> None:
    """`launches` are by stream and start, which is the true order where threads raced."""
    turn, is_unseen = launches.turn, launches.call < 0
    if is_unseen.any():
        rows = launches.work[is_unseen]
        turn[is_unseen] = 2 * np.searchsorted(calls.start, work.start[rows], "right")
        # Correlation ids count calls, so an id places a call that was not recorded.
        ids, stack_id = np.maximum.accumulate(calls.stack_id), work.stack_id[rows]
        by_id = np.where(stack_id > 0, 2 * np.searchsorted(ids, stack_id), turn[is_unseen])
        turn[is_unseen] = np.minimum(turn[is_unseen], by_id)
        is_placed = ~is_unseen
        is_placed[is_unseen] = (stack_id > 0) & (stack_id < ids.max(initial=0))
    for run in runs(launches.stream):
        if is_unseen[run.start] and not is_unseen.all():
            # What runs before the stream's first recorded launch was issued before the trace.
            turn[run][np.cumsum(is_placed[run]) == 0] = 0
        turn[run] = np.minimum.accumulate(turn[run][::-1])[::-1]
