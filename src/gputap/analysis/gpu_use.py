"""When was each GPU busy? The share of each slice of time in which it ran kernels or copies."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.store.reader import ProcessTrace


@dataclass(frozen=True)
class GpuOverTime:
    agent: int
    kernels: NDArray[np.float64]
    copies: NDArray[np.float64]


def gpu_use(process: ProcessTrace, edges: Ints) -> list[GpuOverTime]:
    """A share for each interval between `edges`. Work that overlaps is counted once."""
    kernels, copies = _covers(_kernels(process), edges), _covers(_copies(process), edges)
    return [
        GpuOverTime(agent, kernels[agent].shares(), copies[agent].shares())
        for agent in sorted(kernels | copies)
    ]


def busy_times(process: ProcessTrace, edges: Ints) -> list[Ints]:
    """For each GPU, how long it ran kernels in each interval between `edges`."""
    return [cover.times for cover in _covers(_kernels(process), edges).values()]


def _kernels(process: ProcessTrace) -> Iterator[list[Ints]]:
    for part in process.parts():
        yield part.tables.integers("rocpd_kernel_dispatch", "agent_id", "start", "end")


def _copies(process: ProcessTrace) -> Iterator[list[Ints]]:
    return ([part.copies.agent, part.copies.start, part.copies.end] for part in process.parts())


def _covers(parts: Iterable[list[Ints]], edges: Ints) -> "dict[int, _Cover]":
    """By GPU, from columns of GPUs, starts and ends."""
    covers: dict[int, _Cover] = defaultdict(lambda: _Cover(edges))
    for agent, start, end in parts:
        is_timed = (start >= 0) & (end >= start)
        for gpu in np.unique(agent[is_timed]).tolist():
            own = is_timed & (agent == gpu)
            covers[gpu].add(start[own], end[own])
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
