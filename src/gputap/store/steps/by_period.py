"""Steps from the repetition of the kernels."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from gputap._native.sqlite import Ints
from gputap.model import NULL
from gputap.store.reader import ProcessTrace
from gputap.store.steps.bounds import StepBounds
from gputap.store.steps.launches import Launches, parts_with_progress, read_launches
from gputap.store.steps.period import TOLERANCE, Period, find_period, hashes

# Parts of 65,536 events in which the period is sought. A second try finds very long steps.
_SAMPLED_PARTS = (12, 48)
_LEAST_LAST_STEP = 0.9


def is_read_whole(process: ProcessTrace) -> bool:
    """Whether its launches fit the largest sample, and so are read only once."""
    return sum(1 for _ in process.parts()) <= _SAMPLED_PARTS[-1]


def steps_by_period(process: ProcessTrace, every: Sequence[Launches] = ()) -> StepBounds:
    """Finds the period in the middle of the process, then follows it through all of it.

    `every` has the launches of each part, if they have been read.
    """
    count = sum(1 for _ in process.parts())
    if not every and is_read_whole(process):
        every = list(read_launches(parts_with_progress(process)))
    for size in _SAMPLED_PARTS:
        first = max((count - size) // 2, 0)
        parts = (part for n, part in enumerate(process.parts()) if first <= n < first + size)
        sample = Launches.joined(every[first : first + size] or read_launches(parts))
        gpus, kernels = np.unique(sample.gpu, return_counts=True)
        if len(gpus) == 0:
            continue
        gpu = gpus[np.argmax(kernels)]
        sample = sample.take(sample.gpu == gpu) if len(gpus) > 1 else sample
        if period := find_period(sample, process.names):
            pieces = (
                [Launches.joined(every)] if every else read_launches(parts_with_progress(process))
            )
            return _steps(period, (piece.take(piece.gpu == gpu) for piece in pieces))
        if size >= count:
            break
    return StepBounds.none()


def _steps(period: Period, pieces: Iterable[Launches]) -> StepBounds:
    none = np.empty((3, 0), np.int64)
    place, edges, on_cpu = np.concatenate([none, *_edges(period, pieces)], axis=1)
    # Start-up and teardown may run the anchor too.
    is_alike = np.abs(np.diff(place) - period.length) <= TOLERANCE * period.length
    if not is_alike.any():
        return StepBounds.none()
    first, last = np.flatnonzero(is_alike)[[0, -1]]
    kept = slice(first, last + 2)
    steps = StepBounds.between(period.evidence, None, edges[kept], on_cpu[kept])
    # No step follows the last, so what the CPU did after its kernels may be missing from it.
    is_cut = steps.duration[-1] < _LEAST_LAST_STEP * np.median(steps.duration)
    return steps.take(slice(-1)) if is_cut else steps


def _edges(period: Period, pieces: Iterable[Launches]) -> Iterator[Ints]:
    """Three rows: how many kernels precede each edge, its time, and its time on the CPU."""
    held = last = Launches.joined([])
    skipped, reached = 0, -1
    for piece in pieces:
        kept = min(len(held), 2 * period.length + period.width + 1)
        skipped += len(held) - kept
        held = Launches.joined([held.take(slice(len(held) - kept, None)), piece])
        if len(held) <= period.width:
            continue
        rows = np.flatnonzero(hashes(held, period.width) == period.anchor) + period.offset
        # Whether the first kernel held opens a graph is not known any more.
        is_new = (rows + skipped > reached) & (rows - period.offset >= (skipped > 0))
        rows = rows[is_new & (rows >= 0) & (rows < len(held))]
        if len(rows):
            before = rows[0] - period.length
            if reached < 0 <= before and period.matches(held.take(slice(before, rows[0]))):
                rows = np.append(before, rows)
            reached = int(rows[-1]) + skipped
            yield np.stack([rows + skipped, *_beginnings(held, rows)])
        if reached >= skipped:
            last = held.take(slice(reached - skipped, reached - skipped + period.length))
    if period.matches(last):
        yield np.array([[reached + len(last)], [last.end.max()], [last.end.max()]])


def _beginnings(launches: Launches, rows: Ints) -> tuple[Ints, Ints]:
    """The CPU begins a step when it returns from its wait for the last, else with a launch."""
    start, launched = launches.start[rows], launches.launched[rows]
    on_cpu = np.where(launched == NULL, start, np.minimum(launched, start))
    has_waited = launches.follows_wait[rows] & (rows > 0)
    on_cpu = np.where(has_waited, np.minimum(launches.synchronized[rows], on_cpu), on_cpu)
    finished = np.append(NULL, launches.end)[rows]
    return np.clip(finished, on_cpu, start), on_cpu
