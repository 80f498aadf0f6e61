"""Steps from the program's marker ranges."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from gputap._native.sqlite import Ints
from gputap.model import MARKER_CATEGORY, NULL
from gputap.store.columns import distinct_rows
from gputap.store.reader import ProcessTrace
from gputap.store.steps.bounds import StepBounds
from gputap.store.steps.launches import Launches, parts_with_progress
from gputap.store.steps.period import TOLERANCE

MARKERS = "markers"

_STEP_NAME = re.compile(
    r"\W*((profiler|train(ing)?|global|time|decode|run)[ _.-]?)*(step|iter(ation)?)\W*", re.I
)
_OTHER_LOOP = re.compile(r"layer|block|micro|epoch|^(nccl|rccl|cuda|hip|aten::)", re.I)
_NUMBERING = re.compile(r"\[.*\]$|[ _#:=-]*\d+(/\d+)?$")
_LEAST_REPEATS, _MOST = 5, 0.8


@dataclass(frozen=True)
class Series:
    """The outermost ranges of one name on one thread, in time order."""

    name: str
    start: Ints
    end: Ints

    @property
    def total_ns(self) -> int:
        return int(np.sum(self.end - self.start))


def marker_series(process: ProcessTrace) -> list[Series]:
    """Longest in total first. `ProfilerStep#7` and `step 12` go by their names without numbers."""
    if not process.tables.select("1", "rocpd_string", "string LIKE '%marker%' LIMIT 1"):
        return []
    found: dict[tuple[str, int], list[Ints]] = defaultdict(list)
    for part in parts_with_progress(process):
        rows = part.regions.take(part.in_categories(part.regions, MARKER_CATEGORY))
        (is_open,) = part.tables.of_events("gputap_call", rows.event_id, "is_open")
        rows = rows.take(rows.is_timed & (is_open != 1))
        codes, pairs = distinct_rows(rows.name, rows.thread)
        order = np.argsort(codes, kind="stable")
        groups = np.split(order, np.cumsum(np.bincount(codes))[:-1])
        for (name, thread), its in zip(pairs, groups, strict=False):
            if not _OTHER_LOOP.search(stem := _NUMBERING.sub("", part.names[name])):
                found[stem, thread].append(np.stack([rows.start[its], rows.end[its]]))
    series = [
        _outermost(name, np.concatenate(pieces, axis=1)) for (name, _), pieces in found.items()
    ]
    return sorted(series, key=lambda each: -each.total_ns)


def _outermost(name: str, spans: Ints) -> Series:
    start, end = spans[:, np.lexsort((-spans[1], spans[0]))]
    is_outer = end > np.append(NULL, np.maximum.accumulate(end)[:-1])
    return Series(name, start[is_outer], end[is_outer])


def named_as_step(series: list[Series]) -> Series | None:
    """One lone `step` around many `iteration`s is a phase of the program."""
    named = [each for each in series if _STEP_NAME.fullmatch(each.name)]
    return next((each for each in named if len(each.start) > 1), next(iter(named), None))


def repeated(series: list[Series], steps: StepBounds) -> Series | None:
    """A range that fills most of its loop: once in each of `steps`, or at a steady pace if none."""
    for each in series:
        if len(each.start) < 3 or each.total_ns < _MOST * (each.end[-1] - each.start[0]):
            continue
        if steps:
            rows = steps.rows_at((each.start + each.end) // 2, on_cpu=True)
            fits = np.bincount(rows[rows >= 0], minlength=len(steps)) == 1
        else:
            pace = np.diff(each.start)
            fits = np.abs(pace - np.median(pace)) <= TOLERANCE * np.median(pace)
            fits &= len(each.start) >= _LEAST_REPEATS
        if np.mean(fits) >= _MOST:
            return each
    return None


def steps_of_series(series: Series, launches: Iterable[Launches]) -> StepBounds:
    """A step lasts until the next begins, so it holds what the program does between the ranges."""
    on_cpu = np.append(series.start, series.end[-1])
    # By step, with a row for what came before the first and one for what came after the last.
    first, last = np.full(len(on_cpu) + 1, -NULL - 1), np.full(len(on_cpu) + 1, NULL)
    for piece in launches:
        known = piece.take(piece.launched != NULL)
        rows = np.searchsorted(on_cpu, known.launched, "right")
        np.minimum.at(first, rows, known.start)
        np.maximum.at(last, rows, known.end)
    finished = np.maximum.accumulate(last)[:-1]
    edges = np.maximum(on_cpu, np.minimum(finished, np.minimum.accumulate(first[::-1])[::-1][1:]))
    steps = StepBounds.between(MARKERS, series.name, edges, on_cpu)
    steps = replace(steps, done=np.minimum(np.maximum(series.end, last[1:-1]), steps.end))
    # A profiler that is stopped between steps leaves a last range with nothing in it.
    is_stub = len(steps) > 1 and steps.duration[-1] < np.median(steps.duration[:-1]) / 10
    return steps.take(slice(-1)) if is_stub else steps
