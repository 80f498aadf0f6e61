"""Builds the graph of a large process one window of time after another, in bounded memory.

Each window's graph also holds the events just before and after it, so that the queues are as full
at its edges as they really were, and its critical path meets those of its neighbours.
"""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.calls import CALL_CATEGORIES, roles_by_name
from gputap.analysis.graph.search import Mask, joined, run_ends
from gputap.analysis.graph.timing import Timing
from gputap.progress import progress
from gputap.runtime_calls import Role
from gputap.store.columns import Copies, Kernels, Regions
from gputap.store.reader import ProcessTrace
from gputap.store.selection import time_span
from gputap.store.tables import Window

WINDOW_PARTS = 10
"""How many of the reader's parts a window spans. One more on each side is its context."""


# Longer than a full queue of launches takes to run, unless its kernels are very long.
_CONTEXT_NS = 2 * 10**9
_LEAST_BACKLOG = 8


def windows(process: ProcessTrace) -> Iterator[Timing]:
    """Their spans, `graph.start_ns` to `graph.end_ns`, tile the process's."""
    return map(Timing, graph_windows(process))


def graph_windows(process: ProcessTrace) -> Iterator[Graph]:
    source, (start, end) = _with_context(process)
    parts = list(source.parts())
    if len(parts) <= WINDOW_PARTS + 2:
        yield Graph(process, None if source is process else copy.copy(source), start, end)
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
            since = max((time for time in (cuts[first], start) if time is not None), default=None)
            until = min((time for time in (cuts[after], end) if time is not None), default=None)
            if since is None or until is None or since < until:
                yield Graph(process, held.as_process(source, cuts[after + 1]), since, until)
            bar.advance(len(parts[first:after]))


def _with_context(process: ProcessTrace) -> tuple[ProcessTrace, tuple[int | None, int | None]]:
    """The events to read, and the span to answer for.

    Where the CPU runs ahead, a selection's edges part work from its launches. Without what lies
    beyond them, the GPU would seem tied to nothing, and no speed-up would gain.
    """
    window = process.tables.window
    if window is None or not window.keeps_crossing:
        return process, (None, None)
    start, end = window.start_ns, window.end_ns
    has_backlog = [_has_backlog(process, time) for time in (start, end)]
    if not any(has_backlog):
        return process, (None, None)
    wider = Window(start - _CONTEXT_NS * has_backlog[0], end + _CONTEXT_NS)
    last = (time_span([process]) or (0, 0))[1]
    source = process.with_tables(replace(process.tables, window=wider))
    return source, (start if has_backlog[0] else None, end if end < last else None)


def _has_backlog(process: ProcessTrace, time: int) -> bool:
    """Whether many kernels that end after this time were launched before it."""

    def stack_ids(table: str, start: int, end: int) -> Ints:
        tables = replace(process.tables, window=Window(start, end))
        (events,) = tables.integers(table, "event_id")
        return tables.of_events("rocpd_event", events, "stack_id")[0]

    if not 0 < time < 2**62:
        return False
    launches = stack_ids("rocpd_region", time - _CONTEXT_NS, time - 1)
    kernels = stack_ids("rocpd_kernel_dispatch", time + 1, time + _CONTEXT_NS)
    return bool(np.isin(kernels[kernels > 0], launches).sum() >= _LEAST_BACKLOG)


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
