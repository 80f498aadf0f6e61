"""How long is an iteration of the job, and how much of it is the GPU busy?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.gpu_use import busy_times
from gputap.store.reader import ProcessTrace
from gputap.store.steps import StepBounds, find_steps


@dataclass(slots=True)
class Iteration:
    """`busy_ns` is how long the process's busiest GPU ran kernels in it."""

    index: int
    start_ns: int
    end_ns: int
    busy_ns: int


@dataclass(frozen=True)
class ProcessSteps:
    """One process's count of steps, with their median time and median busy time."""

    pid: int
    rank: int | None
    count: int
    step_ns: int
    busy_ns: int


@dataclass(frozen=True)
class Steps:
    """The whole steps of the first of `processes`, and their median time.

    `evidence` is markers, optimizer, graph_launches or repetition; None if there are no steps.
    """

    step_ns: int | None
    evidence: str | None
    marker: str | None
    processes: list[ProcessSteps]
    steps: list[Iteration]


@dataclass(frozen=True)
class _Found:
    totals: ProcessSteps
    bounds: StepBounds
    busy: Ints


def steps(processes: Sequence[ProcessTrace]) -> Steps:
    return combine(list(map(steps_of, processes)))


def steps_of(process: ProcessTrace) -> _Found | None:
    bounds, info = find_steps(process), process.info
    if bounds.median_ns is None:
        return None
    edges = np.stack([bounds.start, bounds.end], axis=1).ravel()
    by_gpu = [times[::2] for times in busy_times(process, edges)]
    busy = np.max([np.zeros(len(bounds), np.int64), *by_gpu], axis=0)
    totals = ProcessSteps(
        info.pid, info.rank, len(bounds), bounds.median_ns, round(np.median(busy))
    )
    return _Found(totals, bounds, busy)


def combine(results: Sequence[_Found | None]) -> Steps:
    """The lowest rank that uses a GPU stands for the job."""
    found = sorted(
        filter(None, results),
        key=lambda f: (not f.busy.any(), f.totals.rank is None, f.totals.rank, f.totals.pid),
    )
    if not found:
        return Steps(None, None, None, [], [])
    bounds = found[0].bounds
    columns = (bounds.index, bounds.start, bounds.end, found[0].busy)
    return Steps(
        step_ns=bounds.median_ns,
        evidence=bounds.evidence,
        marker=bounds.marker,
        processes=[each.totals for each in found],
        steps=list(map(Iteration, *(column.tolist() for column in columns))),
    )
