"""When was each GPU busy? The share of each slice of time in which it ran kernels or copies."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.store.columns import Work
from gputap.store.reader import ProcessTrace


@dataclass(frozen=True)
class GpuOverTime:
    agent: int
    kernels: NDArray[np.float64]
    copies: NDArray[np.float64]


def gpu_use(process: ProcessTrace, edges: Ints) -> list[GpuOverTime]:
    """A share for each interval between `edges`. Work that overlaps is counted once."""
    kernels, copies = _covers(process, "kernels", edges), _covers(process, "copies", edges)
    return [
        GpuOverTime(agent, kernels[agent].shares(), copies[agent].shares())
        for agent in sorted(kernels | copies)
    ]


def busy_times(process: ProcessTrace, edges: Ints) -> list[Ints]:
    """For each GPU, how long it ran kernels in each interval between `edges`."""
    return [cover.times for cover in _covers(process, "kernels", edges).values()]


def _covers(
    process: ProcessTrace, table: Literal["kernels", "copies"], edges: Ints
) -> "dict[int, _Cover]":
    covers: dict[int, _Cover] = defaultdict(lambda: _Cover(edges))
    for part in process.parts():
        every: Work = getattr(part, table)
        work = every.take(every.is_timed)
        for agent in np.unique(work.agent).tolist():
            own = work.agent == agent
            covers[agent].add(work.start[own], work.end[own])
    return covers


class _Cover:
    """The time that intervals cover between some edges. Later calls must bring later starts."""

    def __init__(self, edges: Ints) -> None:
        self._edges = edges
        self._reached = 0
        self.times = np.zeros(len(edges) - 1, np.int64)

    def add(self, start: Ints, end: Ints) -> None:
        order = np.argsort(start, kind="stable")
        reached = np.maximum.accumulate(np.append(self._reached, end[order]))
        # Each interval's own piece: what no earlier one covers. These do not overlap.
        since, until = np.maximum(start[order], reached[:-1]), reached[1:]
        lengths = np.append(0, np.cumsum(until - since))
        first, last = np.searchsorted(self._edges, [since[0], until[-1]], "right").tolist()
        first = max(first - 1, 0)
        edges = self._edges[first : last + 1]
        begun = np.searchsorted(since, edges)
        unfinished = np.maximum(reached[begun] - edges, 0) * (begun > 0)
        self.times[first:last] += np.diff(lengths[begun] - unfinished)
        self._reached = int(reached[-1])

    def shares(self) -> NDArray[np.float64]:
        return self.times / np.maximum(np.diff(self._edges), 1)
