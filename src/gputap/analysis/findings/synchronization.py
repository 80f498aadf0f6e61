"""The synchronizations after which a GPU's queue was empty."""

import re
from collections import Counter

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.findings import Finding, Kind
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import (
    LONG_GAP_NS,
    MANY,
    SEVERAL,
    copies,
    largest,
    named_sums,
    python_lines,
)
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask
from gputap.analysis.idle import Gaps
from gputap.runtime_calls import HOST_SYNCS, Role
from gputap.store.columns import pick
from gputap.store.steps import find_steps

_COPY_OUT = re.compile("DEVICE_TO_HOST|DtoH")


class SyncTally:
    def __init__(self) -> None:
        self.cost = self._count = self._fetches = self._blocked = 0
        self._names: Counter[str] = Counter()
        self._lines: Counter[str] = Counter()

    @property
    def gain(self) -> int:
        """The CPU can get ahead by no more than the time that it spent waiting."""
        return min(self.cost, self._blocked)

    def add(self, graph: Graph, gaps: Gaps) -> Mask:
        """Returns the gaps that it explains."""
        every = _draining_syncs(graph, gaps)
        sync, cost = every[every >= 0], gaps.late[every >= 0]
        calls, distinct = graph.calls, np.unique(sync)
        fetches = graph.work.call[copies(graph, _COPY_OUT)]
        follows_fetch = np.isin(distinct - 1, fetches) & (distinct > 0)
        self.cost += int(cost.sum())
        self._count += len(distinct)
        self._fetches += int(np.sum(np.isin(distinct, fetches) | follows_fetch))
        self._blocked += int(_blocked(graph, distinct).sum())
        self._names += named_sums(graph, calls.name[sync], cost)
        self._lines += python_lines(graph, sync, cost)
        return every >= 0

    def finding(self, context: Context, gpu: str) -> Finding:
        advice = "Synchronize less often, so that the CPU can launch work while the GPU runs."
        if self._fetches > self._count / 2 and context.is_python and not context.is_xla:
            advice += " These fetch results, as `.item()`, `.cpu()` and printing a tensor do."
        if context.is_python:
            advice += context.hint("python_stacks", "--python-stacks gives the line.")
        title = f"{gpu} went idle after {self._count:,} synchronizations"
        where = ", ".join(filter(None, map(largest, (self._names, self._lines))))
        return context.finding(Kind.SYNCHRONIZATION, title, self.cost, where, advice, self.gain)


def _blocked(graph: Graph, syncs: Ints) -> Ints:
    """A fetch into pageable memory waits in its copy, which is the call before."""
    calls, before = graph.calls, graph.previous[syncs]
    is_copy = pick(calls.role, before) == Role.ASYNC_COPY
    return calls.end[syncs] - np.where(is_copy, pick(calls.start, before), calls.start[syncs])


def _draining_syncs(graph: Graph, gaps: Gaps) -> Ints:
    """For each short gap, the synchronization that left the GPU's queue empty, or -1."""
    calls = graph.calls
    syncs = calls.having(*HOST_SYNCS, Role.BLOCKING_COPY, Role.FREE)
    syncs = syncs[np.argsort(calls.end[syncs], kind="stable")]
    place = np.searchsorted(calls.end[syncs], gaps.issued, "right") - 1
    late = np.where(gaps.late < LONG_GAP_NS, gaps.late, 0)
    so_far = np.append(0, np.cumsum(late))
    late_since = so_far[1:] - so_far[np.searchsorted(place, place)]
    # The CPU needs several launches to get ahead again, and the lead it gave up would hide more.
    is_cause = gaps.issued - pick(calls.end[syncs], place, 0) < LONG_GAP_NS
    is_cause |= late_since <= pick(_blocked(graph, syncs), place, 0)
    sync = np.where(is_cause & (late > 0), pick(syncs, place, -1), -1)
    is_habit = len(np.unique(sync[sync >= 0])) >= _least_count(graph)
    return sync if is_habit else np.full(len(sync), -1)


def _least_count(graph: Graph) -> int:
    """Many, or in a recording of few steps, one between each two."""
    steps = len(find_steps(graph.process).steady())
    return min(MANY, max(steps - 1, SEVERAL)) if steps else MANY
