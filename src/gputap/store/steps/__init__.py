"""Finds the iterations of a process: by its markers, else by the repetition of its kernels."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from gputap.store.catalog import Naming
from gputap.store.reader import ProcessTrace
from gputap.store.steps.bounds import StepBounds
from gputap.store.steps.by_marker import marker_series, named_as_step, repeated, steps_of_series
from gputap.store.steps.by_period import is_read_whole, steps_by_period
from gputap.store.steps.launches import Launches, parts_with_progress, read_launches
from gputap.store.tables import Tables

__all__ = ["StepBounds", "assume_no_steps", "find_steps", "find_steps_in_passing"]


def find_steps(process: ProcessTrace) -> StepBounds:
    """The whole steps in the process's window. A step has the same index in every window."""
    tables = process.tables
    if "steps" not in tables.derived:
        tables.derived["steps"] = _find(ProcessTrace(tables.unselected()))
    steps: StepBounds = tables.derived["steps"]
    if window := tables.window:
        # A selection by step leaves out the instants that it shares with its neighbours.
        steps = steps.take((steps.start + 1 >= window.start_ns) & (steps.done - 1 <= window.end_ns))
    return steps if steps else StepBounds.none()


def find_steps_in_passing(process: ProcessTrace, parts: Iterable[ProcessTrace]) -> StepBounds:
    """As `find_steps`, for a caller that reads all `parts` anyway. It exhausts them."""
    tables = process.tables
    is_plain = tables.window is None and process.naming == Naming()
    if is_plain and "steps" not in tables.derived and is_read_whole(process):
        tables.derived["steps"] = _find(process, list(read_launches(parts)))
    else:
        deque(parts, maxlen=0)
    return find_steps(process)


def assume_no_steps(process: ProcessTrace) -> None:
    """For a piece of a recording, whose steps could not be numbered."""
    process.tables.derived["steps"] = StepBounds.none()


def _find(process: ProcessTrace, launches: Sequence[Launches] = ()) -> StepBounds:
    """`process` has the kernels' own names, whatever the user asked them to be called."""
    series = marker_series(process)
    marker = named_as_step(series)
    if marker is None:
        steps = steps_by_period(process, launches)
        marker = repeated(series, steps)
    if marker is not None:
        steps = steps_of_series(
            marker, iter(launches or read_launches(parts_with_progress(process)))
        )
    steps = steps.take((steps.duration > 0) & ~_is_paused(process.tables, steps))
    return replace(steps, index=np.arange(1, len(steps) + 1))


def _is_paused(tables: Tables, steps: StepBounds) -> np.ndarray:
    is_paused = np.zeros(len(steps), bool)
    start, end, is_hold = tables.integers("gputap_pause", "start", "end", "is_hold")
    starts, ends = start[is_hold != 1], end[is_hold != 1]
    firsts, afters = np.searchsorted(steps.end, starts, "right"), np.searchsorted(steps.start, ends)
    for first, after in zip(firsts, afters, strict=True):
        is_paused[first:after] = True
    return is_paused
