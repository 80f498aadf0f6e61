"""How long would the run take if some part of it were faster? Replays the dependency graph."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gputap.analysis.critical_path import parts_of, step_columns
from gputap.analysis.graph import Graph
from gputap.analysis.graph.roles import Role
from gputap.analysis.graph.search import sums
from gputap.analysis.graph.timing import Timing
from gputap.analysis.speedups import HOST, Replayer, Speedup
from gputap.errors import TraceError
from gputap.model import is_collective_kernel
from gputap.result import Result
from gputap.store.reader import ProcessTrace

_RANKED_FACTOR = 2.0
_RANKED_PARTS, _RANKED_RANGES = 12, 5
_TARGET_KINDS = {"kernel": "kernel", "copy": "copy", "api": "call"}
_ALWAYS_ASSUMED = [
    "The program issues the same calls in the same order.",
    "All else takes as long as it did: work that newly overlaps is not slowed by sharing a GPU.",
]


@dataclass(frozen=True)
class Match:
    speedup: str
    factor: str
    kind: str
    name: str


@dataclass(frozen=True)
class Candidate:
    """What the run would take if this alone were twice as fast."""

    kind: str
    name: str
    gain_ns: int
    predicted_ns: int


@dataclass(frozen=True)
class WhatIf(Result, renderer="whatif"):
    """Times are from the first event's start to the last one's end."""

    baseline_ns: int
    predicted_ns: int
    matches: list[Match]
    ranking: list[Candidate]
    assumptions: list[str]


@dataclass(frozen=True)
class _Run:
    host: str
    start_ns: int
    end_ns: int
    replayed_ends: list[int]


def whatif(processes: Sequence[ProcessTrace], factors: Mapping[str, float] | None = None) -> WhatIf:
    """With no factors, ranks what would gain most if it were twice as fast."""
    speedups = [Speedup.parse(*item) for item in (factors or {}).items()]
    only = Timing(Graph(processes[0])) if len(processes) == 1 else None

    def timings() -> Iterable[Timing]:
        return [only] if only else (Timing(Graph(process)) for process in processes)

    candidates = [] if speedups else _candidates(timings())
    trials = [[candidate] for candidate in candidates] or [speedups]
    matches: dict[Match, None] = {}
    runs, assumptions = [], dict.fromkeys(_ALWAYS_ASSUMED)
    for timing in (timing for timing in timings() if timing.graph.length_ns):
        graph = timing.graph
        results = list(map(Replayer(timing).finish, trials))
        ends = [end for end, _ in results]
        runs.append(_Run(graph.process.info.host, graph.start_ns, graph.end_ns, ends))
        for speedup, found in zip(speedups, results[0][1], strict=False):
            matches |= {
                Match(speedup.label, f"{speedup.factor:g}", *match): None for match in found
            }
        assumptions |= dict.fromkeys(_assumptions(timing, len(processes)))
    if lacking := [s.label for s in speedups if all(m.speedup != s.label for m in matches)]:
        raise TraceError(
            f"{lacking[0]!r} matches no kernel, copy, call or range; `gputap summary` lists them"
        )

    baseline = _length(runs, [run.end_ns for run in runs])
    lengths = [_length(runs, [run.replayed_ends[i] for run in runs]) for i in range(len(trials))]
    ranking = [
        Candidate(candidate.kind, candidate.label, baseline - length, length)
        for candidate, length in zip(candidates, lengths, strict=False)
    ]
    ranking.sort(key=lambda candidate: -candidate.gain_ns)
    predicted = lengths[0] if speedups else baseline
    return WhatIf(baseline, predicted, list(matches), ranking, list(assumptions))


def _candidates(timings: Iterable[Timing]) -> list[Speedup]:
    """Only what lies on a critical path can gain."""
    parts: Counter[tuple[str, str]] = Counter()
    ranges: Counter[tuple[str, str]] = Counter()
    for timing in timings:
        names, markers = timing.graph.process.names, timing.graph.markers
        for part in parts_of(step_columns(timing), names):
            if part.kind in _TARGET_KINDS:
                parts[_TARGET_KINDS[part.kind], part.name] += part.total_ns
        ranges.update(
            {("range", names[c]): ns for c, ns in sums(markers.name, markers.duration).items()}
        )
    chosen = [*parts.most_common(_RANKED_PARTS), *ranges.most_common(_RANKED_RANGES)]
    targets = [(HOST, HOST), *(target for target, _ in chosen)]
    return [Speedup(name, kind, name.__eq__, _RANKED_FACTOR) for kind, name in targets]


def _length(runs: Sequence[_Run], ends: Sequence[int]) -> int:
    """Hosts share no clock, so the longest of them counts."""
    spans: dict[str, tuple[int, int]] = {}
    for run, end in zip(runs, ends, strict=True):
        first, last = spans.get(run.host, (run.start_ns, end))
        spans[run.host] = min(first, run.start_ns), max(last, end)
    return max((last - first for first, last in spans.values()), default=0)


def _assumptions(timing: Timing, processes: int) -> Iterable[str]:
    work, names = timing.graph.work, timing.graph.process.names
    if timing.handoffs:
        yield "A thread that resumed just as another fell silent was waiting for it."
    if len(timing.graph.calls.threads) > 1:
        yield "Other waits between threads, such as for a lock or a queue, count as host code."
    if timing.guessed:
        yield "Some waits name nothing in the trace, and are tied to the work that ended then."
    if len(timing.graph.calls.having(Role.GRAPH_LAUNCH)):
        yield "Each node of a graph waits for all the nodes that ended before it began."
    if np.any(work.call < 0):
        yield "The gaps before work whose launch is not in the trace stay as they were."
    if processes > 1 or any(is_collective_kernel(names[code]) for code in np.unique(work.name)):
        yield "Each process is replayed alone: time spent waiting for other ranks does not change."
