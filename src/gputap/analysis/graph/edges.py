"""Nodes are points in time. An edge says that its target cannot come before its source."""

import enum
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.graph import sort_edges
from gputap._native.sqlite import Ints

ORIGIN, FINISH = 0, 1
_FIRST_CALL = 2


class Link(enum.IntEnum):
    """What fills the time along an edge."""

    NOTHING = 0
    WORK = enum.auto()
    CALL = enum.auto()
    HOST = enum.auto()
    UNSEEN = enum.auto()
    """What the trace does not show, such as the launch of work whose call it lacks."""
    # Those below compete: only the last to arrive at a node shows how long it takes.
    LAUNCH = enum.auto()
    LAUNCH_IN_CALL = enum.auto()
    QUEUE = enum.auto()
    SIGNAL = enum.auto()
    """From the end of work to the start of other work that waits for it."""
    GRAPH_STEP = enum.auto()
    WAITING_CALL = enum.auto()
    """What a blocking call takes when it has nothing to wait for."""
    FULL_QUEUE_CALL = enum.auto()
    WAKE = enum.auto()
    COPY_RETURN = enum.auto()


FIRST_COMPETING = Link.LAUNCH
IN_CALL = (
    Link.CALL,
    Link.LAUNCH_IN_CALL,
    Link.WAITING_CALL,
    Link.FULL_QUEUE_CALL,
    Link.COPY_RETURN,
)
"""The time that a call itself takes, without its wait for the GPU."""
ON_HOST = (*IN_CALL, Link.HOST, Link.WAKE)


class Nodes:
    """Calls and work have a start and an end. A join comes when its latest source does."""

    def __init__(self, calls: int, work: int) -> None:
        self.first_work = _FIRST_CALL + 2 * calls
        self.first_join = self.count = self.first_work + 2 * work

    def call_start(self, rows: Ints) -> Ints:
        return _FIRST_CALL + 2 * rows

    def call_end(self, rows: Ints) -> Ints:
        return _FIRST_CALL + 2 * rows + 1

    def work_start(self, rows: Ints) -> Ints:
        return self.first_work + 2 * rows

    def work_end(self, rows: Ints) -> Ints:
        return self.first_work + 2 * rows + 1

    def call_of(self, nodes: Ints) -> Ints:
        return np.where((nodes >= _FIRST_CALL) & (nodes < self.first_work), nodes // 2 - 1, -1)

    def work_of(self, nodes: Ints) -> Ints:
        is_work = (nodes >= self.first_work) & (nodes < self.first_join)
        return np.where(is_work, (nodes - self.first_work) // 2, -1)

    def add_joins(self, count: int) -> Ints:
        self.count += count
        return np.arange(self.count - count, self.count)


@dataclass(frozen=True)
class Edges:
    source: Ints
    target: Ints
    link: NDArray[np.int8]

    @classmethod
    def of(cls, source: Ints | int, target: Ints | int, link: NDArray[Any] | Link) -> Self:
        """Leaves out the edges with -1 at either end."""
        sources, targets, links = np.broadcast_arrays(source, target, np.asarray(link, np.int8))
        kept = (sources >= 0) & (targets >= 0)
        return cls(sources[kept], targets[kept], links[kept])

    @classmethod
    def joined(cls, *parts: "Edges") -> Self:
        columns = zip(*((part.source, part.target, part.link) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def take(self, rows: NDArray[Any]) -> Self:
        return type(self)(self.source[rows], self.target[rows], self.link[rows])

    def in_order(self, nodes: Nodes) -> Self:
        return self.take(sort_edges(nodes.count, self.source, self.target))
