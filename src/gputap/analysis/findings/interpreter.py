"""Gaps in which Python itself held up the launching thread. They need --cpu-sampling."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.findings import Finding, Kind
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import largest, sampled_ns
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask, groups, sums
from gputap.analysis.graph.spans import Spans
from gputap.analysis.idle import Gaps
from gputap.model import GARBAGE_COLLECTION, format_duration

# A shorter gap takes its neighbour's samples by chance.
_LEAST_GIL_WAIT_NS = 200_000


class InterpreterTally:
    def __init__(self) -> None:
        self._collections, self._gil = _Stalls(), _Stalls()

    def add(self, graph: Graph, gaps: Gaps) -> Mask:
        """Returns the gaps that it explains."""
        stacks, samples = graph.process.stacks, graph.process.stacks.samples
        holding = np.flatnonzero(samples.holds_gil == 1)
        if len(holding) == 0:
            return np.zeros(len(gaps.work), bool)
        distinct = np.unique(samples.stack[holding]).tolist()
        collecting = [stack for stack in distinct if GARBAGE_COLLECTION in stacks.frames(stack)]
        # A collection keeps the GIL, so it stops every thread.
        collections = holding[np.isin(samples.stack[holding], collecting)]
        is_collection = _covered(graph, collections, gaps) > gaps.late / 2
        self._collections.add(graph, gaps.take(is_collection), collections)

        is_gil = np.zeros(len(gaps.work), bool)
        threads = graph.thread_of(graph.work.call[gaps.work])
        for thread, rows in groups(threads):
            others = holding[samples.thread[holding] != thread]
            waits = np.flatnonzero((samples.thread == thread) & (samples.wants_gil == 1))
            is_held = (threads == thread) & ~is_collection & (gaps.late >= _LEAST_GIL_WAIT_NS)
            is_held &= _covered(graph, others, gaps) > gaps.late / 2
            waited = _covered(graph, waits, gaps)
            # Waits are polled only every 10 ms, so where most gaps show one, all have one.
            if waited[is_held].sum() < gaps.late[is_held].sum() / 2:
                is_held &= waited > gaps.late / 2
            self._gil.add(graph, gaps.take(is_held), others)
            is_gil[rows] = is_held[rows]
        return is_collection | is_gil

    def findings(self, context: Context, gpu: str) -> Iterator[Finding]:
        stalls = self._collections
        advice = (
            "Call gc.freeze() after the set-up, and raise gc.set_threshold(). Or call gc.disable(),"
            " and gc.collect() at times of your choice."
        )
        title, cost = f"{gpu} waited for Python's garbage collector", stalls.cost
        evidence = f"Collections filled {stalls.describe()}. This line's objects set them off."
        where = largest(stalls.lines)
        yield context.finding(Kind.GARBAGE_COLLECTION, title, cost, where, advice, cost, evidence)

        stalls = self._gil
        advice = "Move that thread's work to another process, or to code that releases the GIL."
        title, cost = f"{gpu} waited while another thread held the GIL", stalls.cost
        evidence = f"The launching thread waited for the GIL in {stalls.describe()}."
        where = ", ".join(filter(None, map(largest, (stalls.threads, stalls.lines))))
        yield context.finding(Kind.GIL_CONTENTION, title, cost, where, advice, cost, evidence)


class _Stalls:
    """Some gaps, and who held the GIL in them."""

    def __init__(self) -> None:
        self.cost = self._count = self._longest = 0
        self.threads: Counter[str] = Counter()
        self.lines: Counter[str] = Counter()

    def add(self, graph: Graph, gaps: Gaps, holders: Ints) -> None:
        """`holders` are rows of the CPU samples."""
        process, samples = graph.process, graph.process.stacks.samples
        self.cost += int(gaps.late.sum())
        self._count += len(gaps.work)
        self._longest = max(self._longest, int(gaps.late.max(initial=0)))
        held = sampled_ns(samples, holders, Spans(gaps.start, gaps.issued))
        for row, time in sums(samples.thread[holders], held).items():
            if thread := process.threads.get(row):
                self.threads[f"thread {thread.name or thread.system_tid}"] += time
        for stack, time in sums(np.maximum(samples.stack[holders], 0), held).items():
            if line := process.stacks.python_line(stack):
                self.lines[str(line)] += time

    def describe(self) -> str:
        return f"{self._count:,} of the GPU's gaps, of up to {format_duration(self._longest)}"


def _covered(graph: Graph, rows: Ints, gaps: Gaps) -> Ints:
    """How much of each gap these CPU samples stand for."""
    samples = graph.process.stacks.samples
    time, weight = samples.time[rows], samples.weight_ns[rows]
    start = np.where(samples.is_running[rows] == 0, time, time - weight // 2)
    return Spans(start, start + weight).within(gaps.start, gaps.issued)
