"""How long is an iteration of the job, and how much of it is the GPU busy?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.gpu_use import busy_times
from gputap.analysis.loss_shares import Caveats
from gputap.model import Note
from gputap.result import Result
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
class Steps(Result, renderer="steps"):
    """The whole steps of the first of `processes`, and their median time.

    `evidence` is markers, optimizer, graph_launches or repetition; None if there are no steps.
    """

    step_ns: int | None
    evidence: str | None
    marker: str | None
    processes: list[ProcessSteps]
    steps: list[Iteration]
    losses: dict[str, int]
    notes: list[Note]
    loss_shares: dict[str, float]


@dataclass(frozen=True, eq=False)
class BusySteps:
    """The steps of one process, with each one's busy time."""

    totals: ProcessSteps
    bounds: StepBounds
    busy: Ints


@dataclass(frozen=True)
class StepsPart:
    steps: BusySteps | None
    caveats: Caveats


def steps_of(process: ProcessTrace) -> BusySteps | None:
    bounds, info = find_steps(process), process.info
    if (median := bounds.median_ns) is None:
        return None
    edges = np.stack([bounds.start, bounds.end], axis=1).ravel()
    by_gpu = [times[::2] for times in busy_times(process, edges)]
    busy = np.max([np.zeros(len(bounds), np.int64), *by_gpu], axis=0)
    totals = ProcessSteps(info.pid, info.rank, len(bounds), median, round(np.median(busy)))
    return BusySteps(totals, bounds, busy)


def leading_first(found: Iterable[BusySteps]) -> list[BusySteps]:
    """The lowest rank that uses a GPU stands for the job."""
    return sorted(
        found, key=lambda f: (not f.busy.any(), f.totals.rank is None, f.totals.rank, f.totals.pid)
    )


def part_of(process: ProcessTrace) -> StepsPart:
    return StepsPart(steps_of(process), Caveats.of(process))


def combine(parts: Sequence[StepsPart]) -> Steps:
    caveats = Caveats.sum(part.caveats for part in parts)
    if not (found := leading_first(part.steps for part in parts if part.steps)):
        return Steps(None, None, None, [], [], caveats.losses, caveats.notes, caveats.shares)
    bounds = found[0].bounds
    columns = (bounds.index, bounds.start, bounds.end, found[0].busy)
    return Steps(
        step_ns=bounds.median_ns,
        evidence=bounds.evidence,
        marker=bounds.marker,
        processes=[each.totals for each in found],
        steps=list(map(Iteration, *(column.tolist() for column in columns))),
        losses=caveats.losses,
        notes=caveats.notes,
        loss_shares=caveats.shares,
    )
