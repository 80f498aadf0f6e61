"""Arithmetic on intervals of time, and which range a thread was in when."""

from typing import Self

import numpy as np

from gputap._native.graph import innermost
from gputap._native.sqlite import Ints
from gputap.analysis.graph.search import Mask, groups, run_starts
from gputap.model import NULL
from gputap.store.columns import Events, pick


class Spans:
    """The union of some intervals, as sorted intervals that do not touch."""

    def __init__(self, start: Ints, end: Ints) -> None:
        order = np.argsort(start, kind="stable")
        start, reach = start[order], np.maximum.accumulate(end[order])
        begins = np.ones(len(start), bool)
        begins[1:] = start[1:] > reach[:-1]
        self.start, self.end = start[begins], reach[np.roll(begins, -1)]
        self._before = np.concatenate([[0], np.cumsum(self.end - self.start)])

    @classmethod
    def of(cls, events: Events) -> Self:
        return cls(events.start, events.end)

    @property
    def total(self) -> int:
        return int(self._before[-1])

    def within(self, start: Ints, end: Ints) -> Ints:
        """How much of each of these intervals the union covers."""
        return self._until(end) - self._until(start)

    def contains(self, times: Ints) -> Mask:
        return times <= pick(self.end, np.searchsorted(self.start, times, "right") - 1)

    def _until(self, times: Ints) -> Ints:
        begun = np.searchsorted(self.start, times, "right")
        until: Ints = (
            self._before[begun] - np.maximum(pick(self.end, begun - 1, NULL), times) + times
        )
        return until


def covered_by(ranges: Events, thread: Ints, start: Ints, end: Ints) -> Ints:
    """How much of each interval on a thread lies inside that thread's ranges."""
    covered, of_thread = np.zeros(len(thread), np.int64), dict(groups(ranges.thread))
    for key, rows in groups(thread):
        if key in of_thread:
            covered[rows] = Spans.of(ranges.take(of_thread[key])).within(start[rows], end[rows])
    return covered


def split_by_range(ranges: Events, thread: Ints, start: Ints, end: Ints) -> tuple[Ints, ...]:
    """Cuts intervals on threads wherever the innermost range changes.

    Returns columns of the pieces: their interval, start, end, and range's name or 0.
    """
    by_thread = dict(groups(ranges.thread))
    is_plain = ~np.isin(thread, list(by_thread))
    plain, rest = np.flatnonzero(is_plain), np.flatnonzero(~is_plain)
    pieces = [np.stack([plain, start[plain], end[plain], np.zeros_like(plain)])]
    for key, rows in groups(thread[rest]):
        rows = rest[rows]
        cuts, names = _segments(ranges.take(by_thread[key]))
        first = np.searchsorted(cuts, start[rows], "right") - 1
        counts = np.maximum(np.searchsorted(cuts, end[rows], "left") - first, 1)
        owner = np.repeat(rows, counts)
        segment = np.arange(len(owner)) + np.repeat(first - np.cumsum(counts) + counts, counts)
        bounds = np.maximum(start[owner], cuts[segment]), np.minimum(end[owner], cuts[segment + 1])
        pieces.append(np.stack([owner, *bounds, names[segment]]))
    return tuple(np.concatenate(pieces, axis=1))


def _segments(ranges: Events) -> tuple[Ints, Ints]:
    order = np.lexsort((-ranges.end, ranges.start))
    cuts = np.sort(np.concatenate([[NULL], ranges.start, ranges.end]))
    names = pick(ranges.name[order], innermost(ranges.start[order], ranges.end[order], cuts), 0)
    changes = run_starts(names)
    return np.append(cuts[changes], -NULL - 1), names[changes]
