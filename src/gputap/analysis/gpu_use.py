"""When was each GPU busy? The share of each slice of time in which it ran kernels or copies."""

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
    covers: dict[int, tuple[_Cover, _Cover]] = {}
    for part in process.parts():
        for kind, every in enumerate((part.kernels, part.copies)):
            work = every.take(every.is_timed)
            for agent in np.unique(work.agent).tolist():
                own = work.agent == agent
                cover = covers.setdefault(agent, (_Cover(edges), _Cover(edges)))[kind]
                cover.add(work.start[own], work.end[own])
    return [GpuOverTime(agent, *(c.shares() for c in covers[agent])) for agent in sorted(covers)]


class _Cover:
    """The time that intervals cover before each edge. Later calls must bring later starts."""

    def __init__(self, edges: Ints) -> None:
        self._edges = edges
        self._before = np.zeros(len(edges), np.int64)
        self._reached = 0

    def add(self, start: Ints, end: Ints) -> None:
        order = np.argsort(start, kind="stable")
        reached = np.maximum.accumulate(np.append(self._reached, end[order]))
        # Each interval's own piece: what no earlier one covers. These do not overlap.
        since, until = np.maximum(start[order], reached[:-1]), reached[1:]
        lengths = np.append(0, np.cumsum(until - since))
        begun = np.searchsorted(since, self._edges)
        unfinished = np.maximum(reached[begun] - self._edges, 0) * (begun > 0)
        self._before += lengths[begun] - unfinished
        self._reached = int(reached[-1])

    def shares(self) -> NDArray[np.float64]:
        return np.diff(self._before) / np.maximum(np.diff(self._edges), 1)
