"""GPU use and metrics, reduced to a fixed number of points."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.analysis.gpu_use import gpu_use
from gputap.store.counters import (
    HELD,
    TENSOR_MEMORY,
    Series,
    every_series,
    memory_held,
    tensor_memory,
)
from gputap.store.reader import ProcessTrace
from gputap.store.selection import time_span

_BINS = 400
_MOST_METRICS, _MOST_LINES = 24, 8


@dataclass(frozen=True)
class Line:
    name: str
    seconds: NDArray[np.float64]
    values: NDArray[np.float64]


@dataclass
class Metric:
    name: str
    unit: str
    lines: list[Line] = field(default_factory=list)
    count: int = 0
    """Of all its lines, shown or not."""


class OverTime:
    """Hosts share no clock, so each counts from its own first event."""

    def __init__(self, processes: Sequence[ProcessTrace]) -> None:
        self._processes = processes
        hosts = defaultdict(list)
        for process in processes:
            hosts[process.info.host].append(process)
        spans = {host: _selected_span(group) for host, group in hosts.items()}
        self.length_ns = max(end - start for start, end in spans.values())
        self._starts = {host: start for host, (start, _) in spans.items()}
        bins = max(min(_BINS, self.length_ns), 1)
        self._offsets = np.array([self.length_ns * n // bins for n in range(bins + 1)], np.int64)
        self._seconds = self._offsets[:-1] / 1e9

    def gpus(self) -> list[tuple[Line, Line]]:
        """The percent of time that each ran kernels, and copies."""
        found = []
        for process in self._processes:
            for use in gpu_use(process, self._edges(process)):
                name = self._owner(process, process.agent_label(use.agent) or "GPU")
                kernels = Line(name, self._seconds, 100 * use.kernels)
                found.append((kernels, Line(name, self._seconds, 100 * use.copies)))
        return found

    def memory(self) -> list[Metric]:
        """The tensors' totals, and what the runtime holds."""
        return self._metrics(lambda process: chain(tensor_memory(process), memory_held(process)))

    def metrics(self) -> list[Metric]:
        return self._metrics(lambda p: (s for s in every_series(p) if s.name not in HELD))

    def _metrics(self, series_of: Callable[[ProcessTrace], Iterable[Series]]) -> list[Metric]:
        """The highest value in each slice of time, so that no peak is lost."""
        found: dict[tuple[str, str], Metric] = {}
        for process in self._processes:
            peaks: dict[tuple[str, str, int, int], NDArray[np.float64]] = {}
            for series in series_of(process):
                key = series.name, series.unit, series.agent, series.thread
                peak = peaks.setdefault(key, np.full(len(self._seconds), np.nan))
                slots = np.searchsorted(self._edges(process)[1:-1], series.time, "right")
                np.fmax.at(peak, slots, series.value)
                if (series.name in HELD or series.name.startswith(TENSOR_MEMORY)) and len(slots):
                    _carry_forward(peak, slots, series.value)
            for (name, unit, agent, row), peak in sorted(peaks.items()):
                metric = found.setdefault((name, unit), Metric(name, unit))
                metric.count += 1
                thread, known = process.threads.get(row), np.isfinite(peak)
                place = f"Thread {thread.system_tid}" if thread else process.agent_label(agent)
                if len(metric.lines) < _MOST_LINES:
                    label = self._owner(process, place or "Process")
                    metric.lines.append(Line(label, self._seconds[known], peak[known]))
        return list(found.values())[:_MOST_METRICS]

    def _edges(self, process: ProcessTrace) -> Ints:
        return self._starts[process.info.host] + self._offsets

    def _owner(self, process: ProcessTrace, what: str) -> str:
        if len(self._processes) == 1:
            return what
        info = process.info
        host = f" on {info.host}" if len(self._starts) > 1 else ""
        return f"{what}, pid {info.pid}{host}" if info.rank is None else f"{what}, rank {info.rank}"


def _carry_forward(peak: NDArray[np.float64], slots: Ints, values: NDArray[np.float64]) -> None:
    """A metric that is reported only when it changes keeps its last value."""
    later = np.arange(slots[0] + 1, len(peak))
    peak[later] = np.fmax(peak[later], values[np.searchsorted(slots, later) - 1])


def _selected_span(processes: Sequence[ProcessTrace]) -> tuple[int, int]:
    start, end = time_span(processes) or (0, 0)
    if window := processes[0].tables.window:
        start, end = max(start, window.start_ns), min(end, window.end_ns)
    return start, max(start, end)
