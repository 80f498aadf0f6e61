"""Long gaps, after the start-up, in which some thread compiled or loaded code."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.findings import Finding, Kind
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import CpuTime, Delays, largest, python_lines
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask
from gputap.analysis.idle import Gaps
from gputap.store.columns import pick
from gputap.store.stacks import Frame, own_python_line
from gputap.store.steps import find_steps

_COMPILER = re.compile(
    r"^(cu|hip)(Module|Library)Load|\(dynamo_timed\)|^PythonDispatchMode$|XlaCompile|^nvrtcCompile"
)
_LEAST_GAP_NS = 20_000_000
# New code is loaded after the copy of its constants, which ends the gap.
_LOADING_NS = 5_000_000


class CompilerTally:
    def __init__(self) -> None:
        self.time = CpuTime()
        self._count = 0
        self._lines: Counter[str] = Counter()

    def add(self, graph: Graph, gaps: Gaps) -> Mask:
        """Returns the gaps that it explains."""
        is_its = _is_for_compiler(graph, gaps)
        its = gaps.take(is_its)
        self.time += CpuTime.of(graph, Delays.of_gaps(graph, its))
        self._count += len(its.work)
        if len(its.work):
            launches = _next_python_launch(graph, its)
            self._lines += python_lines(graph, launches, its.late, _line_and_caller)
        return is_its

    def add_tail(self, graph: Graph, time: CpuTime, start: Ints, end: Ints) -> bool:
        """Whether it explains the time after the last GPU work."""
        is_long = end[0] - start[0] >= _LEAST_GAP_NS
        if is_its := bool(_is_attached(graph) and is_long and _compiles(graph, start, end)[0]):
            self.time += time
            self._count += 1
        return is_its

    def finding(self, context: Context, gpu: str) -> Finding:
        advice = "Each new shape compiles again: pad the inputs to a few sizes."
        if context.is_pytorch:
            advice += " With torch.compile, pass dynamic=True; TORCH_LOGS=recompiles says why."
        elif context.is_xla:
            advice += " JAX_LOG_COMPILES=1 names the function."
        title, cost = f"{gpu} waited while code was compiled", self.time.total
        where = largest(self._lines) or largest(self.time.call_lines) or self.time.where
        evidence = f"A compiler ran, or new code was loaded, in {self._count:,} of the gaps."
        return context.finding(Kind.RECOMPILATION, title, cost, where, advice, cost, evidence)


def _line_and_caller(frames: Sequence[Frame]) -> str:
    """The line may be in the compiled function, while its caller chooses the shapes."""
    if (line := own_python_line(frames)) is None:
        return ""
    caller = own_python_line(frames[: frames.index(line)])
    return f"{line}, called from {caller}" if caller else str(line)


def _next_python_launch(graph: Graph, gaps: Gaps) -> Ints:
    """That which runs the new code. XLA's own threads, which tune it first, have no stack."""
    calls, launches = graph.calls, np.unique(graph.work.call[graph.work.call >= 0])
    tables = graph.process.tables
    (stacks,) = tables.of_events("gputap_call", calls.event_id[launches], "call_stack_id")
    launches = launches[stacks > 0]
    launches = launches[np.argsort(calls.end[launches], kind="stable")]
    place = np.searchsorted(calls.end[launches], gaps.issued)
    return pick(launches, np.where(place < len(launches), place, -1), -1)


def _is_for_compiler(graph: Graph, gaps: Gaps) -> Mask:
    found = _compiles(graph, gaps.start, gaps.end + _LOADING_NS)
    found &= gaps.late >= _LEAST_GAP_NS
    if _is_attached(graph):
        return found
    found &= gaps.end > graph.work.start[0]
    # Without steps, one such gap may still be the start-up.
    return found if found.sum() > 1 or find_steps(graph.process) else np.zeros_like(found)


def _is_attached(graph: Graph) -> bool:
    return graph.process.metadata.get("source") == "attach"


def _compiles(graph: Graph, start: Ints, end: Ints) -> Mask:
    names, times = graph.process.names, []
    for events in (graph.calls, graph.ranges):
        codes = [c for c in np.unique(events.name).tolist() if _COMPILER.search(names[c])]
        times.append(events.start[np.isin(events.name, codes)])
    signs = np.sort(np.concatenate(times))
    return np.searchsorted(signs, start) < np.searchsorted(signs, end)
