"""Why a GPU waited for the CPU. Each nanosecond of that wait goes to one finding."""

import re
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gputap.analysis import idle
from gputap.analysis.findings import WORTHWHILE_SHARE, Finding, Kind
from gputap.analysis.findings.compiler import CompilerTally
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import (
    LONG_GAP_NS,
    MANY,
    SEVERAL,
    CpuTime,
    Delays,
    copies,
    largest,
)
from gputap.analysis.findings.interpreter import InterpreterTally
from gputap.analysis.findings.synchronization import SyncTally
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask, sums
from gputap.analysis.graph.spans import covered_by
from gputap.store.columns import pick
from gputap.store.operators import OPERATOR_CATEGORY
from gputap.store.steps import find_steps

_OPTIMIZER_STEP = "Optimizer.step#"
_SHORT_GAP_NS = 100_000
_CUT_WAIT_STEPS = 2
# Where launches cost this many times more, the queue is empty with or without a synchronization.
_LAUNCHES_OVER_SYNCS = 3
_COPY_IN = re.compile("HOST_TO_DEVICE|HtoD")
_ALLOCATION = re.compile("Malloc|Alloc|Free")
_START_UP_ADVICE = "The runtime starts up, or loads code, in an early call. --start looks past it."
_SLOW_CALL_ADVICE = {
    _ALLOCATION.pattern: "Allocate once and reuse the memory, or use a caching allocator.",
    r"Memcpy": "Copy from pinned memory, asynchronously.",
    r"Synchronize": "Launch the next work before waiting, or wait less often.",
    r"Launch": "Fuse kernels or capture a graph. A first launch is slow because it loads code.",
    r"": "Make this call less often, or before the work that matters.",
}
_SAMPLING = "--cpu-sampling 500"
_SAMPLING_HINT = "cpu_sampling", f"{_SAMPLING} shows what the thread did meanwhile."


class HostTally:
    """Adds up, over the windows of a process, the time that one GPU waited for the CPU."""

    def __init__(self) -> None:
        self._input, self._launches, self._tail = CpuTime(), CpuTime(), CpuTime()
        self._optimizer = CpuTime()
        """The launches of an optimizer's step."""
        self._by_marker: dict[str, CpuTime] = defaultdict(CpuTime)
        self._syncs, self._compiler = SyncTally(), CompilerTally()
        self._interpreter = InterpreterTally()

    @property
    def every(self) -> CpuTime:
        apart = self._input + self._launches + self._optimizer + self._tail + self._compiler.time
        return sum(self._by_marker.values(), apart)

    def add(self, graph: Graph, time: idle.GpuTime) -> None:
        gaps = time.gaps.take(time.gaps.late > 0)
        gaps = gaps.take(~self._compiler.add(graph, gaps))
        gaps = gaps.take(~self._interpreter.add(graph, gaps))
        is_input = _is_for_input(graph, gaps)
        self._input += CpuTime.of(graph, Delays.of_gaps(graph, gaps.take(is_input)))
        gaps = gaps.take(~is_input)
        gaps = gaps.take(~self._syncs.add(graph, gaps))

        is_launch = gaps.late < LONG_GAP_NS
        short = gaps.late[gaps.late < _SHORT_GAP_NS]
        if len(short) < MANY or short.sum() < gaps.late[is_launch].sum() / 2:
            is_launch &= (gaps.late < _SHORT_GAP_NS) | _is_in_operators(graph, gaps)
            is_launch &= is_launch.sum() >= MANY
        delays, names = Delays.of_gaps(graph, gaps.take(is_launch)), graph.process.names
        steps = [code for code in np.unique(delays.marker) if _OPTIMIZER_STEP in names[code]]
        is_in_optimizer = np.isin(delays.marker, steps)
        self._launches += CpuTime.of(graph, delays.take(~is_in_optimizer))
        self._optimizer += CpuTime.of(graph, delays.take(is_in_optimizer))
        self._add_by_marker(graph, Delays.of_gaps(graph, gaps.take(~is_launch)))
        if (tail := time.idle_ns[idle.AFTER_LAST_WORK]) and len(graph.calls):
            thread = graph.thread_of(np.argmax(graph.calls.end, keepdims=True))
            start, end = np.array([[graph.end_ns - tail], [graph.end_ns]])
            spent = CpuTime.of(graph, Delays.of(graph, thread, np.array([-1]), start, end))
            if not self._compiler.add_tail(graph, spent, start, end):
                self._tail += spent

    def findings(
        self, context: Context, gpu: str, length_ns: int, launch_delay_ns: int
    ) -> Iterator[Finding]:
        for_input, by_marker, tail = self._input, dict(self._by_marker), self._tail
        if context.step_ns and tail.total < _CUT_WAIT_STEPS * context.step_ns:
            # The recording ended in the middle of a wait, which is no fault of its own.
            if tail.marker and tail.marker == for_input.marker:
                for_input += tail
            elif tail.marker and tail.marker in by_marker:
                by_marker[tail.marker] += tail
            tail = CpuTime()
        yield _for_input(context, gpu, for_input)
        yield self._compiler.finding(context, gpu)
        yield from self._interpreter.findings(context, gpu)
        # The CPU's time in an unfused optimizer is part of that finding.
        is_unfused = Kind.UNFUSED_OPTIMIZER in context.kinds
        launches = self._launches if is_unfused else self._launches + self._optimizer
        cost = launches.total + launch_delay_ns
        is_launch_bound = launches.total > launch_delay_ns and (
            cost > _LAUNCHES_OVER_SYNCS * self._syncs.cost
            or self._syncs.gain < self._syncs.cost / 4
        )
        if is_launch_bound:
            cost += self._syncs.cost
        else:
            yield self._syncs.finding(context, gpu)
        yield _for_launches(context, gpu, launches, cost)

        # A wait that is spread over many ranges is still one fault.
        spread = CpuTime()
        for name, time in by_marker.items():
            if is_unfused and _OPTIMIZER_STEP in name:
                continue
            if name and time.total >= WORTHWHILE_SHARE * length_ns:
                yield _for_host(context, f"{gpu} waited for the CPU", time)
            else:
                spread += time
        yield _for_host(context, f"{gpu} waited for the CPU", spread)
        yield _for_host(context, f"{gpu} had no more work while the CPU ran on", tail)

    def _add_by_marker(self, graph: Graph, delays: Delays) -> None:
        least = WORTHWHILE_SHARE / 2 * graph.length_ns
        large = [c for c, cost in sums(delays.marker, delays.cost).items() if c and cost >= least]
        for code in large:
            its = delays.take(delays.marker == code)
            self._by_marker[graph.process.names[code]] += CpuTime.of(graph, its)
        self._by_marker[""] += CpuTime.of(graph, delays.take(~np.isin(delays.marker, large)))


def _for_input(context: Context, gpu: str, time: CpuTime) -> Finding:
    advice = "Prepare the next input faster, or while the GPU works."
    if context.has_loader:
        advice = "The loader is too slow: give it more workers, prefetch, or read faster."
    advice += context.hint(*_SAMPLING_HINT)
    title = _in_marker(f"{gpu} waited for input", time)
    where = time.where or "before copies to the GPU"
    cost, follow_up = time.total, _follow_up(advice)
    return context.finding(Kind.INPUT, title, cost, where, advice, cost, "", follow_up)


def _for_launches(context: Context, gpu: str, time: CpuTime, cost: int) -> Finding:
    title = f"{gpu} ran its kernels faster than the CPU launched them"
    if time.total < cost / 2:
        title = f"{gpu} idled between many short kernels"
    places = [time.marker, largest(time.model_lines, time.total / 5)]
    where = ", ".join(filter(None, places)) or "between launches"
    advice = "Each launch costs microseconds: fuse kernels, batch more, or capture a graph."
    if context.is_xla:
        advice = "Each launch costs microseconds: put the whole step under jax.jit, or batch more."
    return context.finding(Kind.LAUNCH_BOUND, title, cost, where, advice, cost)


def _for_host(context: Context, title: str, time: CpuTime) -> Finding:
    title, where = _in_marker(title, time), time.where or "unmarked host code"
    if time.is_runtime_start:
        return context.finding(Kind.STARTUP, title, time.total, where, _START_UP_ADVICE, None)
    if context.step_ns and _ALLOCATION.search(time.call) and time.call_counts[time.call] >= SEVERAL:
        advice = _SLOW_CALL_ADVICE[_ALLOCATION.pattern]
        if context.is_pytorch:
            advice = (
                "The caching allocator should keep its memory: remove torch.cuda.empty_cache(), and"
                " if shapes vary, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
            )
        where = ", ".join(filter(None, [where, largest(time.call_lines)]))
        title = title.replace("waited for the CPU", "waited while memory was allocated and freed")
        evidence = f"{time.call} was called {time.call_counts[time.call]:,} times in these gaps."
        cost = time.total
        return context.finding(Kind.ALLOCATOR_CHURN, title, cost, where, advice, cost, evidence)
    if time.call:
        advice = next(
            text for kind, text in _SLOW_CALL_ADVICE.items() if re.search(kind, time.call)
        )
    else:
        advice = "Make this host code faster, or run it while the GPU works."
        advice += context.hint(*_SAMPLING_HINT)
    cost, follow_up = time.total, _follow_up(advice)
    return context.finding(Kind.HOST, title, cost, where, advice, cost, "", follow_up)


def _follow_up(advice: str) -> str:
    return _SAMPLING if _SAMPLING in advice else ""


def _in_marker(title: str, time: CpuTime) -> str:
    return f"{title} in {time.marker}" if time.marker else title


def _is_for_input(graph: Graph, gaps: idle.Gaps) -> Mask:
    """Long gaps that end, again and again, when the CPU at last asks for a copy to the GPU."""
    asked = pick(graph.calls.start, graph.work.call[gaps.work], 0)
    found: Mask = copies(graph, _COPY_IN)[gaps.work] & (asked > gaps.start + LONG_GAP_NS)
    if not find_steps(graph.process):
        # What comes before the GPU's first work is the start-up, which only steps set apart.
        found &= gaps.end > graph.work.start[0]
    return found if found.sum() >= SEVERAL else np.zeros_like(found)


def _is_in_operators(graph: Graph, gaps: idle.Gaps) -> Mask:
    """Gaps that the framework spent on its way to the launch."""
    operators = graph.ranges.take(graph.process.in_categories(graph.ranges, OPERATOR_CATEGORY))
    thread = graph.thread_of(graph.work.call[gaps.work])
    inside = covered_by(operators, thread, gaps.start, gaps.issued)
    return inside > (gaps.issued - gaps.start) / 2
