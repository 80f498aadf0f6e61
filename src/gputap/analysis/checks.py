"""Checks a trace, and the dependency graph made of it, against what must be true of any run."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from gputap.analysis.graph import Graph
from gputap.analysis.graph.edges import Link
from gputap.analysis.graph.search import groups
from gputap.analysis.graph.spans import Spans
from gputap.analysis.graph.timing import Timing
from gputap.model import format_duration
from gputap.runtime_calls import LAUNCHES
from gputap.symbols.short_names import short_name

# A few launches fail, or run nothing.
_MANY_MISSING, _MISSING_SHARE = 100, 0.01
_STILL_RUNNING_NS = 1_000_000
# CUPTI's conversion of the GPU's clock drifts by a few microseconds in any long trace.
_EARLY_SHARE, _FAR_EARLY_NS = 0.05, 20_000
# A GPU that is this busy should fill at least half as much of the critical path.
_FULL_SHARE = 0.8
_NOTABLE_OVERHEAD = 0.05


@dataclass(frozen=True)
class TraceWarning:
    """A reason to doubt an answer. Programs match on `kind`; `text` is for people."""

    kind: str
    text: str


class Checks:
    """Takes the windows of any number of processes, and gives one warning of each kind."""

    def __init__(self) -> None:
        self._launches = self._missing = 0
        self._launched = self._early = self._most_early_ns = 0
        self._impossible: Counter[str] = Counter()
        self._most_covered = 0
        self._times: dict[str, Counter[str]] = {}

    @classmethod
    def merged(cls, parts: Iterable["Checks"]) -> "Checks":
        total = cls()
        for part in parts:
            total._launches += part._launches
            total._missing += part._missing
            total._launched += part._launched
            total._early += part._early
            total._most_early_ns = max(total._most_early_ns, part._most_early_ns)
            total._impossible += part._impossible
            total._most_covered = max(total._most_covered, part._most_covered)
            for process, times in part._times.items():
                total._times.setdefault(process, Counter()).update(times)
        return total

    def add(self, timing: Timing) -> None:
        """Makes all checks."""
        graph = timing.graph
        self.add_graph(graph)
        path = timing.path()
        path = path[timing.edges.link[path] == Link.WORK]
        on_path = graph.work.take(graph.nodes.work_of(timing.edges.target[path]))
        self._times.setdefault(graph.process.info.guid, Counter()).update(
            length=graph.length_ns,
            overhead=timing.overhead_ns,
            on_path=Spans(graph.clip(on_path.start), graph.clip(on_path.end)).total,
            busy=_busiest_gpu_ns(graph),
        )

    def add_graph(self, graph: Graph) -> None:
        """Makes only the checks of the recorded events."""
        work, calls = graph.work, graph.calls
        self._count_missing(graph)
        is_own = graph.owns(work.start)
        impossible = np.flatnonzero(is_own & (work.covered > 0))
        self._impossible.update(graph.process.names[code] for code in work.name[impossible])
        self._most_covered = max(self._most_covered, int(work.covered[impossible].max(initial=0)))
        launched = np.flatnonzero(is_own & (work.call >= 0))
        early_by = calls.start[work.call[launched]] - work.start[launched]
        self._launched += len(launched)
        self._early += int(np.sum(early_by > 0))
        self._most_early_ns = max(self._most_early_ns, int(early_by.max(initial=0)))

    def warnings(self) -> list[TraceWarning]:
        texts = {
            "missing_kernels": self._missing_kernels(),
            "impossible_kernels": self._impossible_kernels(),
            "kernels_before_launch": self._kernels_before_launch(),
            "doubtful_path": self._doubtful_path(),
            "tracer_overhead": self._tracer_overhead(),
        }
        return [TraceWarning(kind, text) for kind, text in texts.items() if text]

    def _count_missing(self, graph: Graph) -> None:
        calls, work, names = graph.calls, graph.work, graph.process.names
        rows = calls.having(*LAUNCHES)
        # A memset has the role of a launch, but not every tracer records it.
        memsets = [code for code in np.unique(calls.name[rows]) if "Memset" in names[code]]
        rows = rows[~np.isin(calls.name[rows], memsets)]
        is_missing = ~np.isin(rows, work.call)
        if len(rows) and len(work) and work.end.max() >= calls.start[rows[-1]] - _STILL_RUNNING_NS:
            # The last launches of each stream were still queued when the trace ended.
            for _, same in groups(calls.stream[rows]):
                is_missing[same] &= np.logical_or.accumulate(~is_missing[same][::-1])[::-1]
        is_own = graph.owns(calls.start[rows])
        # Kernels with no correlation id may belong to any of these launches.
        unmatched = np.sum(work.is_kernel & (work.stack_id == 0) & graph.owns(work.start))
        self._launches += int(is_own.sum())
        self._missing += max(int(np.sum(is_missing & is_own) - unmatched), 0)

    def _missing_kernels(self) -> str:
        if self._missing < min(max(_MISSING_SHARE * self._launches, 1), _MANY_MISSING):
            return ""
        return (
            f"{self._missing:,} of {self._launches:,} launches have no GPU record. The tracer"
            " dropped or never recorded that work, so the GPU was busier than the trace shows."
        )

    def _impossible_kernels(self) -> str:
        if not self._impossible:
            return ""
        count, example = self._impossible.total(), short_name(self._impossible.most_common(1)[0][0])
        covered = f"{self._most_covered:,} later kernels of"
        if count == 1:
            seen = f"1 kernel, {example}, has an impossible end: it covers {covered} its stream."
        else:
            seen = (
                f"{count:,} kernels, such as {example}, have impossible ends: they cover up to"
                f" {covered} their stream."
            )
        return f"{seen} A usual duration is used instead here, but not in `gputap summary`."

    def _kernels_before_launch(self) -> str:
        if self._early <= _EARLY_SHARE * self._launched and self._most_early_ns < _FAR_EARLY_NS:
            return ""
        subject = (
            "1 kernel or copy starts"
            if self._early == 1
            else f"{self._early:,} kernels or copies start"
        )
        return (
            f"{subject} before the launch, by up to {format_duration(self._most_early_ns)}. The"
            " GPU's clock and the host's disagree, so launch delays are unreliable."
        )

    def _doubtful_path(self) -> str:
        for times in self._times.values():
            busy, on_path = (times[key] / max(times["length"], 1) for key in ("busy", "on_path"))
            if busy >= _FULL_SHARE and on_path < busy / 2:
                return (
                    f"The GPU was busy for {busy:.0%} of the time, but its work is only"
                    f" {on_path:.0%} of the critical path. The host may wait for it in a way that"
                    " the trace does not show, and then faster kernels gain more than predicted."
                )
        return ""

    def _tracer_overhead(self) -> str:
        total = sum(self._times.values(), Counter[str]())
        if total["overhead"] <= _NOTABLE_OVERHEAD * total["length"]:
            return ""
        return (
            f"Tracing itself took an estimated {total['overhead'] / total['length']:.0%} of the"
            " recorded time. That is overhead, and is not counted as the program's."
        )


def _busiest_gpu_ns(graph: Graph) -> int:
    """With kernels. A copy from pageable memory is on the path as the call that stages it."""
    kernels = graph.work.take(graph.work.is_kernel)
    start, end = graph.clip(kernels.start), graph.clip(kernels.end)
    return max((Spans(start[r], end[r]).total for _, r in groups(kernels.agent)), default=0)
