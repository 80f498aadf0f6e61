"""Takes the drift of a GPU's clock against the host's out of the times of its work.

CUPTI's GPU times drift by up to 70 us a second, either way, which soon dwarfs a launch. An idle
GPU starts a kernel a fixed time after its launch, so the shortest such delays follow the drift.
"""

import re
from collections.abc import Sequence

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.analysis.graph.search import groups, run_starts, sums
from gputap.runtime_calls import Role
from gputap.store.columns import Work, pick

# These copies are timed by the host's clock.
_BY_HOST = re.compile("HOST_TO_HOST|HtoH")
# Queued kernels follow each other more closely than this.
_IDLE_NS = 5_000
_LEAST_DRIFT_NS = 10_000
_STEEPEST_DRIFT = 500e-6
# A line counts if the shortest delays of enough bins, in each third of its time, are this near it.
_BINS, _LEAST_NEAR, _NEAR_NS = 32, 8, 4_000
_MOST_HALVINGS, _SHORTEST_NS = 4, 200_000_000
_LONGEST_LATENCY_NS = 15_000

_Knot = tuple[int, int]
"""A time, and the shortest delay from a launch to its kernel at that time."""


def remove_drift(work: Work, call: Ints, calls: Calls, names: Sequence[str]) -> bool:
    """Returns whether any moved. `work` is sorted by start, and `call` has each launch, or -1."""
    by_host = [code for code in sums(work.name, work.duration) if _BY_HOST.search(names[code])]
    on_gpu, has_moved = np.flatnonzero(~np.isin(work.name, by_host)), False
    for _, its in groups(work.agent[on_gpu]):
        rows = on_gpu[its]
        start, end = work.start[rows], work.end[rows]
        if drift := _drift(start, end, call[rows], calls):
            start, end = (time - np.interp(time, *drift).astype(np.int64) for time in (start, end))
            work.start[rows], work.end[rows] = start, np.maximum(start, end)
            has_moved = True
    return has_moved


def _drift(start: Ints, end: Ints, call: Ints, calls: Calls) -> tuple[Ints, Ints] | None:
    """Some times, and how far the GPU's clock is ahead at each."""
    is_idle = np.append(True, start[1:] - np.maximum.accumulate(end)[:-1] > _IDLE_NS)
    is_sample = is_idle & (pick(calls.role, call) == Role.LAUNCH)
    launch, time = call[is_sample], start[is_sample]
    knots = _knots(time, time - calls.start[launch], _MOST_HALVINGS)
    times, delays = np.array(knots, np.int64).reshape(-1, 2).T
    if not knots or np.ptp(delays) < _LEAST_DRIFT_NS:
        return None
    # The clocks agree when tracing starts, but a selection can begin long after.
    call_ns = int(np.median(calls.end[launch] - calls.start[launch]))
    return times, delays - np.clip(delays[0], call_ns // 2, call_ns + _LONGEST_LATENCY_NS)


def _knots(time: Ints, delay: Ints, halvings: int) -> list[_Knot]:
    """The ends of straight pieces, since a tracer may set its clock again."""
    if len(time) < _LEAST_NEAR or time[-1] - time[0] < _SHORTEST_NS:
        return []
    if (ends := _line_under(time, delay)) or not halvings:
        return ends
    middle = int(np.searchsorted(time, time[0] + (time[-1] - time[0]) // 2))
    halves = (slice(middle), slice(middle, None))
    return [knot for half in halves for knot in _knots(time[half], delay[half], halvings - 1)]


def _line_under(time: Ints, delay: Ints) -> list[_Knot]:
    """The ends of the highest line that no delay is under, or none if they do not follow it."""
    length = int(time[-1] - time[0])
    bins = (time - time[0]) // (length // _BINS + 1)
    firsts = np.flatnonzero(run_starts(bins))
    y = np.minimum.reduceat(delay, firsts)
    shortest = np.flatnonzero(delay == np.repeat(y, np.diff(firsts, append=len(time))))
    x = time[shortest[run_starts(bins[shortest])]] - time[0]
    if len(x) < _LEAST_NEAR:
        return []
    # That line passes through two of the points.
    left, right = np.triu_indices(len(x), 1)
    slopes = (y[right] - y[left]) / (x[right] - x[left])
    lowest = (y - np.outer(slopes, x)).min(axis=1)
    best = np.argmax(lowest + slopes * length / 2)
    slope, first = slopes[best], lowest[best]
    near = x[y - (first + slope * x) <= _NEAR_NS]
    thirds = np.unique(near // (length // 3 + 1))
    if abs(slope) > _STEEPEST_DRIFT or len(near) < _LEAST_NEAR or len(thirds) < 3:
        return []
    return [(int(time[0]), round(first)), (int(time[-1]), round(first + slope * length))]
