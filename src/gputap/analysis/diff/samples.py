"""What `diff` reads from one trace: each name's durations by call and by step."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.diff.noise import Series
from gputap.analysis.graph.search import groups
from gputap.analysis.steps import leading_first, steps_of
from gputap.model import API_CATEGORIES
from gputap.store.reader import ProcessTrace
from gputap.store.steps import StepBounds, find_steps

LISTS = ("kernels", "copies", "api")
# A step that takes this much longer than the median also evaluates, logs or saves.
_UNUSUAL_RATIO = 1.5
# The longest times between launches hold the waits and the input, not the CPU's speed.
_LONGEST_SHARE, _LEAST_LONGEST = 0.01, 2
_LEAST_LAUNCHES = 8


@dataclass(frozen=True)
class Calls:
    """One name's calls, in time order. `step` is a row of the usual steps, or -1."""

    duration: Ints
    step: Ints

    @classmethod
    def joined(cls, pieces: Sequence[Self]) -> Self:
        none = np.empty(0, np.int64)
        return cls(
            np.concatenate([none, *(piece.duration for piece in pieces)]),
            np.concatenate([none, *(piece.step for piece in pieces)]),
        )


class Samples:
    """Steps are those of the leading process. A name's time in a step is the processes' mean."""

    def __init__(self, processes: Sequence[ProcessTrace]) -> None:
        found = {its: p for p in processes if (its := steps_of(p))}
        stepping = leading_first(found)
        stepping = [its for its in stepping if its.busy.any() == stepping[0].busy.any()]
        usual = {found[its]: its.bounds.take(_is_usual(its.bounds)) for its in stepping}
        self._count, self._processes = min(map(len, usual.values()), default=0), len(usual)
        self._pieces: dict[str, dict[str, list[Calls]]] = {key: defaultdict(list) for key in LISTS}
        launches = {p: self._read(p, usual.get(p, StepBounds.none())) for p in processes}

        self.step_ns = self.idle_ns = self.pace_ns = np.empty(0)
        if stepping:
            process, bounds = found[stepping[0]], stepping[0].bounds
            self.step_ns = bounds.duration.astype(np.float64)
            self.idle_ns = self.step_ns - stepping[0].busy
            self.pace_ns = _paces(launches[process], find_steps(process))

    def names(self, key: str) -> list[str]:
        return list(self._pieces[key])

    def calls(self, key: str, name: str) -> Calls:
        return Calls.joined(self._pieces[key].get(name, []))

    def by_step(self, calls: Calls) -> tuple[Series, float]:
        """The time of these calls in each usual step, and their mean number in one."""
        kept = (calls.step >= 0) & (calls.step < self._count)
        times = np.bincount(calls.step[kept], calls.duration[kept], self._count)
        return times / self._processes, kept.sum() / self._count / self._processes

    def _read(self, process: ProcessTrace, steps: StepBounds) -> Ints:
        """Returns when its launch calls began."""
        launches = []
        for part in process.parts():
            calls = part.regions.take(part.in_categories(part.regions, *API_CATEGORIES))
            for key, every in zip(LISTS, (part.kernels, part.copies, calls), strict=True):
                events = every.take(every.is_timed)
                events = events.take(np.argsort(events.start, kind="stable"))
                duration, step = events.duration, steps.rows_at(events.start, on_cpu=key == "api")
                for code, rows in groups(events.name):
                    name = process.names[code]
                    self._pieces[key][name].append(Calls(duration[rows], step[rows]))
                    if key == "api" and "Launch" in name:
                        launches.append(events.start[rows])
        return np.sort(np.concatenate([np.empty(0, np.int64), *launches]))


def _is_usual(steps: StepBounds) -> np.ndarray:
    return steps.duration <= _UNUSUAL_RATIO * np.median(steps.duration)


def _paces(launches: Ints, steps: StepBounds) -> Series:
    """Each step's trimmed mean of the times between launches, or NaN if it has too few."""
    step, interval = steps.rows_at(launches[:-1], on_cpu=True), np.diff(launches)
    step, interval = step[step >= 0], interval[step >= 0]
    counts = np.bincount(step, minlength=len(steps))
    kept = np.maximum(counts - np.maximum(counts * _LONGEST_SHARE, _LEAST_LONGEST).astype(int), 0)
    totals = np.append(0, np.cumsum(interval[np.lexsort((interval, step))]))
    first = np.cumsum(counts) - counts
    means = (totals[first + kept] - totals[first]) / np.maximum(kept, 1)
    return np.where(counts >= _LEAST_LAUNCHES, means, np.nan)
