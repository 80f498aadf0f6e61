"""Builds the graph of a large process one window of time after another, in bounded memory.

Each window's graph also holds the events just before and after it, so that the queues are as full
at its edges as they really were, and its critical path meets those of its neighbours.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from gputap.analysis.graph import Graph
from gputap.analysis.graph.calls import CALL_CATEGORIES, roles_by_name
from gputap.analysis.graph.search import Mask, joined, run_ends
from gputap.analysis.graph.timing import Timing
from gputap.progress import progress
from gputap.runtime_calls import Role
from gputap.store.columns import Copies, Kernels, Regions
from gputap.store.reader import ProcessTrace

WINDOW_PARTS = 10
"""How many of the reader's parts a window spans. One more on each side is its context."""


def windows(process: ProcessTrace) -> Iterator[Timing]:
    """Their spans, `graph.start_ns` to `graph.end_ns`, tile the process's."""
    return map(Timing, graph_windows(process))


def graph_windows(process: ProcessTrace) -> Iterator[Graph]:
    parts = list(process.parts())
    if len(parts) <= WINDOW_PARTS + 2:
        yield Graph(process)
        return
    # Where each part begins. The first has no lower bound, and the last no upper one.
    cuts = [None, *(part.tables.starts[0] for part in parts[1:] if part.tables.starts)]
    cuts += [None] * (WINDOW_PARTS + 1)
    held, read = None, 0
    with progress(f"analyzing pid {process.info.pid}", len(parts)) as bar:
        for first in range(0, len(parts), WINDOW_PARTS):
            after = first + WINDOW_PARTS
            held = _Rows.joined([*filter(None, [held]), *map(_Rows.read, parts[read : after + 1])])
            read = after + 1
            if (since := cuts[max(first - 1, 0)]) is not None:
                held = held.needed_from(since, process)
            yield Graph(
                process, held.as_process(process, cuts[after + 1]), cuts[first], cuts[after]
            )
            bar.advance(len(parts[first:after]))


@dataclass(frozen=True)
class _Rows:
    regions: Regions
    kernels: Kernels
    copies: Copies

    @classmethod
    def read(cls, part: ProcessTrace) -> Self:
        reader = copy.copy(part)  # A part keeps the tables that it has read.
        return cls(reader.regions, reader.kernels, reader.copies)

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        return cls(*(joined([getattr(piece, f.name) for piece in pieces]) for f in fields(cls)))

    def needed_from(self, since: int, process: ProcessTrace) -> Self:
        """What had not ended by then, the calls that issued such work, and those that set state."""
        kernels = self.kernels.take(self.kernels.end >= since)
        copies = self.copies.take(self.copies.end >= since)
        regions = self.regions
        issued = np.concatenate([kernels.stack_id, copies.stack_id])
        is_launch = np.isin(regions.stack_id, issued[issued > 0])
        since = int(regions.start[is_launch].min(initial=since))
        is_needed = regions.end >= since
        is_needed[~is_needed] = _sets_state(process, regions.take(~is_needed))
        return type(self)(regions.take(is_needed), kernels, copies)

    def as_process(self, process: ProcessTrace, until: int | None) -> ProcessTrace:
        """A range that outlasts the context is cut, or the critical path would run along it."""
        regions = self.regions
        is_range = ~process.in_categories(regions, *CALL_CATEGORIES)
        if until is not None:
            regions = replace(
                regions, end=np.where(is_range, np.minimum(regions.end, until), regions.end)
            )
        source = copy.copy(process)
        source.regions, source.kernels, source.copies = regions, self.kernels, self.copies
        return source


def _sets_state(process: ProcessTrace, regions: Regions) -> Mask:
    """The creations and destructions of streams, and each thread's latest choice of a device."""
    role = roles_by_name(process, regions.name)[regions.name]
    found = np.isin(role, (Role.STREAM_CREATE, Role.STREAM_DESTROY))
    choices = np.flatnonzero(role == Role.SET_DEVICE)
    choices = choices[np.lexsort((regions.start[choices], regions.thread[choices]))]
    found[choices[run_ends(regions.thread[choices])]] = True
    return found
