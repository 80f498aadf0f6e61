"""When each step of a process began and ended."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.store.columns import pick

_WARM_UP_RATIO = 1.5


@dataclass(frozen=True)
class StepBounds:
    """Whole steps, in time order. `index` counts from 1 over the whole process.

    The CPU launched a step's work from `cpu_start` to `cpu_end`. It may run ahead, so `start` is
    when it had begun the step and the GPU had finished the one before.
    """

    evidence: str | None
    marker: str | None
    index: Ints
    start: Ints
    end: Ints
    cpu_start: Ints
    cpu_end: Ints
    done: Ints
    """When its marker range and its GPU work had ended. The next step may begin later."""

    @classmethod
    def between(cls, evidence: str | None, marker: str | None, edges: Ints, on_cpu: Ints) -> Self:
        """Steps that follow each other without a gap."""
        edges, on_cpu = np.maximum.accumulate(edges), np.maximum.accumulate(on_cpu)
        index, end = np.arange(1, len(edges)), edges[1:]
        return cls(evidence, marker, index, edges[:-1], end, on_cpu[:-1], on_cpu[1:], end)

    @classmethod
    def none(cls) -> Self:
        return cls.between(None, None, np.empty(0, np.int64), np.empty(0, np.int64))

    def __len__(self) -> int:
        return len(self.index)

    @property
    def duration(self) -> Ints:
        return self.end - self.start

    @property
    def median_ns(self) -> int | None:
        return round(np.median(self.duration)) if len(self) else None

    def take(self, rows: NDArray[Any] | slice) -> Self:
        columns = (self.index, self.start, self.end, self.cpu_start, self.cpu_end, self.done)
        return type(self)(self.evidence, self.marker, *(column[rows] for column in columns))

    def steady(self) -> Self:
        """Without the first steps that are slow because they compile, tune and allocate."""
        if len(self) == 0:
            return self
        is_warm = self.duration <= _WARM_UP_RATIO * np.median(self.duration)
        return self.take(slice(int(np.argmax(is_warm)), None))

    def rows_at(self, times: Ints, *, on_cpu: bool) -> Ints:
        """The row of the step in which each call or piece of GPU work starts, or -1."""
        start, end = (self.cpu_start, self.cpu_end) if on_cpu else (self.start, self.end)
        rows = np.searchsorted(start, times, "right") - 1
        return np.where(times < pick(end, rows), rows, -1)
