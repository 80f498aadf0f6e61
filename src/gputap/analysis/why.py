"""Why is it slow? How long a step takes, why each GPU idled in it, and what to do first."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from gputap.analysis import idle
from gputap.analysis.attribution import attribute
from gputap.analysis.checks import Checks, TraceWarning
from gputap.analysis.findings import WORTHWHILE_SHARE, Finding, Kind
from gputap.analysis.findings.context import Context
from gputap.analysis.findings.cpu_time import CpuTime
from gputap.analysis.findings.detector import Detector
from gputap.analysis.findings.gpus import GpuTally
from gputap.analysis.findings.job import with_straggler
from gputap.analysis.findings.kernels import KernelTally
from gputap.analysis.findings.memory import memory_growth
from gputap.analysis.findings.ranking import ranked
from gputap.analysis.findings.throttling import throttling
from gputap.analysis.findings.work import WorkTally
from gputap.analysis.graph.spans import Spans
from gputap.analysis.graph.timing import Timing
from gputap.analysis.graph.windows import windows
from gputap.analysis.loss_shares import Caveats
from gputap.analysis.ranks import compare
from gputap.analysis.ranks.digest import Digest, digest
from gputap.losses import describe
from gputap.model import NULL, Note
from gputap.result import Result
from gputap.store.reader import ProcessTrace
from gputap.store.steps import StepBounds, find_steps

Observer = Callable[[Timing], object]

_GPU_BOUND_SHARE, _LARGE_SHARE, _NOTABLE_SHARE = 0.8, 0.5, 0.2
# What precedes or follows the steps is judged with them, unless it is longer than both of these.
_EDGE_STEPS, _EDGE_SHARE = 1.25, 0.02
_LOST_SHARE = 0.001
_UUID = re.compile(r"\bGPU-[0-9a-f-]{16,}")
_MILD_WARNINGS = ("kernels_before_launch", "tracer_overhead")
_LATEST = -NULL - 1
_WORK_TABLES = ("rocpd_kernel_dispatch", "rocpd_memory_copy")


@dataclass(frozen=True)
class GpuUse:
    """One process's use of one GPU. Busy and idle add up to the time that was judged."""

    gpu: int
    busy_ns: int
    idle_ns: dict[str, int]
    name: str
    pid: int
    rank: int | None


@dataclass(frozen=True)
class Verdict(Result, renderer="why"):
    """Of the steady steps, which take `length_ns`, or of the whole trace if it has no steps.

    `bound` is gpu, cpu, partly_cpu, copies, straggler, communication or partly_communication, or
    None if the trace does not tell. `untraced_step_ns` estimates the step without tracing.
    """

    gpus: list[GpuUse]
    findings: list[Finding]
    losses: dict[str, int]
    step_ns: int | None = None
    untraced_step_ns: int | None = None
    step_count: int = 0
    length_ns: int = 0
    bound: str | None = None
    startup: Finding | None = None
    teardown: Finding | None = None
    warnings: list[TraceWarning] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    loss_shares: dict[str, float] = field(default_factory=dict)
    classes: dict[str, int] = field(default_factory=dict)
    """GPU time by class of kernel, in the process that gives the step."""
    at_limit: dict[str, float] = field(default_factory=dict)
    """Kernels that take much time and are no finding, with their percent of the GPU's peak."""
    mean_step_ns: int | None = None
    """`step_ns` is the median, which leaves out what only some steps do."""
    untraced_mean_step_ns: int | None = None
    untraced_length_ns: int = 0
    """`length_ns` without the tracer's overhead. A finding's share is of this."""

    def lost_work(self) -> dict[str, int]:
        """The losses that may be GPU work, which then looks like idle time."""
        return {name: n for name, n in self.losses.items() if describe(name).hides_gpu_work}


@dataclass(frozen=True)
class ProcessVerdict:
    verdict: Verdict
    span: tuple[int, int]
    checks: Checks
    caveats: Caveats
    digest: Digest | None
    gpu_uuids: set[str]


def why(processes: Sequence[ProcessTrace], observers: Sequence[Observer] = ()) -> Verdict:
    """Each observer gets each window's graph, so that other analyses need not build it again."""
    return combine(list(map(partial(verdict_of, observers=observers), processes)))


def is_clear(verdict: Verdict) -> bool:
    """It has no finding, and no warning that one may be hidden."""
    return not verdict.findings and all(w.kind in _MILD_WARNINGS for w in verdict.warnings)


def verdict_of(process: ProcessTrace, observers: Sequence[Observer] = ()) -> ProcessVerdict:
    has_work = not all(map(process.tables.is_empty, _WORK_TABLES))
    checks = Checks()
    before, steady, after, kernels = _Phase(), _Phase(), _Phase(), KernelTally()
    work = WorkTally()
    # The kernels that a finding about the model's work explains get none of their own.
    detectors: list[Detector] = [work, kernels]
    edges = None
    for timing in _prepared_windows(process, has_work):
        steps = find_steps(process).steady()
        checks.add(timing)
        for observer in observers:
            observer(timing)
        if has_work:
            if window := process.tables.window:
                # A call that crosses an edge is kept whole, but the kernels beyond it are not.
                timing = timing.between(window.start_ns, window.end_ns)
            edges = _edges(steps, timing, edges)
            before.add(timing.between(NULL, edges[0]))
            after.add(timing.between(edges[1], _LATEST))
            if steady.add(view := timing.between(*edges)):
                for detector in detectors:
                    detector.add(view)
            del view
        del timing  # Else two windows would be in memory at once.

    steps = find_steps(process).steady()
    span = steady.end_ns - steady.length_ns, steady.end_ns
    context, info, gpus = Context(process, span, steps.median_ns), process.info, []
    findings = [finding for detector in detectors for finding in detector.findings(context)]
    for row, tally in sorted(steady.gpus.items()):
        if (agent := process.agents.get(row)) and agent.type == "GPU":
            idle_ns = steady.idle_ns(tally)
            gpus.append(
                GpuUse(agent.index, tally.busy_ns, idle_ns, agent.name, info.pid, info.rank)
            )
            findings += tally.findings(context, f"GPU {agent.index}", steady.length_ns)
            findings += throttling(context, row, tally.busy_ns)
    findings += memory_growth(context)
    teardown = after.summary(context, Kind.TEARDOWN, "After the last step")
    if teardown and teardown.cost_ns > steady.length_ns:
        findings.append(teardown)
    step = steps.median_ns
    mean = step and round(steps.duration.mean())
    own_ns, held_ns = steady.length_ns - steady.overhead_ns, _held_in_slow_steps(process, steps)
    verdict = Verdict(
        gpus=gpus,
        findings=findings,
        losses={},
        step_ns=step,
        untraced_step_ns=step and _scaled(step, own_ns, steady.length_ns - held_ns),
        step_count=len(steps),
        length_ns=steady.length_ns,
        startup=before.summary(context, Kind.STARTUP, "Before the steady steps"),
        teardown=teardown,
        classes=dict(work.classes.most_common()),
        at_limit=kernels.at_limit,
        mean_step_ns=mean,
        untraced_mean_step_ns=mean and _scaled(mean, own_ns, steady.length_ns),
        untraced_length_ns=own_ns,
    )
    ranks = digest(process) if kernels.has_collectives else None
    return ProcessVerdict(
        verdict, span, checks, Caveats.of(process), ranks, _uuids(process, steady.gpus)
    )


def _held_in_slow_steps(process: ProcessTrace, steps: StepBounds) -> int:
    """The tracer's holds that made some steps longer. The median step has none of them."""
    start, end, is_hold = process.tables.integers("gputap_pause", "start", "end", "is_hold")
    is_hold = (is_hold == 1) & (end > start)
    holds = Spans(start[is_hold], end[is_hold])
    excess = np.maximum(steps.duration - (steps.median_ns or 0), 0)
    return int(np.minimum(holds.within(steps.start, steps.end), excess).sum())


def _scaled(step_ns: int, own_ns: int, recorded_ns: int) -> int:
    return round(step_ns * own_ns / recorded_ns) if own_ns < recorded_ns else step_ns


def _uuids(process: ProcessTrace, rows: Iterable[int]) -> set[str]:
    details = process.agent_details()
    return {uuid for row in rows for uuid in _UUID.findall(details.get(row) or "")}


def _prepared_windows(process: ProcessTrace, has_work: bool) -> Iterator[Timing]:
    """Finds the steps and the origins while the first is read. All three mostly wait for SQLite."""
    every = windows(process)
    with ThreadPoolExecutor() as pool:
        for prepare in [find_steps, attribute] if has_work else []:
            pool.submit(prepare, process)
        first = list(itertools.islice(every, 1))
    while first:
        yield first.pop()
    yield from every


def combine(parts: Sequence[ProcessVerdict]) -> Verdict:
    """The lowest rank with steps and GPU work gives the step time and the phases."""
    if not parts:
        return Verdict([], [], {})
    leading = min(parts, key=_precedence)
    verdicts = [part.verdict for part in parts]
    findings = [finding for verdict in verdicts for finding in verdict.findings]
    sharing = _pids_that_share(parts)
    findings = [f for f in findings if f.kind != Kind.UNEXPLAINED or f.pid not in sharing]
    ranks = sorted((part for part in parts if part.digest), key=_precedence)
    if len(ranks) > 1:
        job = compare([part.digest for part in ranks if part.digest])
        findings = with_straggler(findings, job, ranks[0].span)
    caveats = Caveats.sum(part.caveats for part in parts)
    verdict = replace(
        leading.verdict,
        gpus=_summed_by_rank([gpu for verdict in verdicts for gpu in verdict.gpus]),
        findings=ranked(findings),
        losses=caveats.losses,
        warnings=Checks.merged(part.checks for part in parts).warnings(),
        notes=caveats.notes,
        loss_shares=caveats.shares,
    )
    if verdict.gpus and all(map(_is_nearly_always_busy, verdict.gpus)):
        # Launch delays are then too small a part of the time for their errors to matter.
        verdict.warnings[:] = [w for w in verdict.warnings if w.kind != "kernels_before_launch"]
    shares = verdict.loss_shares
    lost = {n: count for n, count in verdict.lost_work().items() if shares.get(n, 1) >= _LOST_SHARE}
    if verdict.gpus and lost:
        listed = " ".join(describe(n).sentence(count, shares.get(n)) for n, count in lost.items())
        text = f"Work that was lost looks like idle time. {listed}"
        verdict.warnings.append(TraceWarning("lost_work", text))
    if sharing:
        text = (
            f"{len(sharing):,} processes share a GPU. They take turns on it, so each has idle time"
            " with no cause of its own, and its kernels can look slow."
        )
        verdict.warnings.append(TraceWarning("shared_gpu", text))
    return replace(verdict, bound=_bound(verdict))


def _summed_by_rank(gpus: list[GpuUse]) -> list[GpuUse]:
    """A rank has a file for each cycle of a profiler's schedule."""
    summed: dict[object, GpuUse] = {}
    for number, gpu in enumerate(gpus):
        key = number if gpu.rank is None else (gpu.rank, gpu.pid, gpu.gpu)
        if earlier := summed.get(key):
            causes = Counter(gpu.idle_ns)
            causes.update(earlier.idle_ns)
            busy_ns = earlier.busy_ns + gpu.busy_ns
            summed[key] = replace(gpu, busy_ns=busy_ns, idle_ns=dict(causes.most_common()))
        else:
            summed[key] = gpu
    return list(summed.values())


def _is_nearly_always_busy(gpu: GpuUse) -> bool:
    return sum(gpu.idle_ns.values()) < WORTHWHILE_SHARE * gpu.busy_ns


def _pids_that_share(parts: Sequence[ProcessVerdict]) -> set[int]:
    """Those that use one GPU at one time."""
    users: dict[str, list[ProcessVerdict]] = defaultdict(list)
    for part in parts:
        for uuid in part.gpu_uuids:
            users[uuid].append(part)
    pairs = (pair for its in users.values() for pair in itertools.permutations(its, 2))
    return {
        gpu.pid
        for part, other in pairs
        if part.span[0] < other.span[1] and other.span[0] < part.span[1]
        for gpu in part.verdict.gpus
    }


class _Phase:
    """The start-up, the steady steps or the teardown, added up over the windows."""

    def __init__(self) -> None:
        self.length_ns = self.overhead_ns = self.end_ns = 0
        self.gpus: dict[int, GpuTally] = defaultdict(GpuTally)

    def add(self, timing: Timing) -> bool:
        graph = timing.graph
        if graph.length_ns == 0:
            return False
        self.length_ns += graph.length_ns
        self.overhead_ns += timing.overhead_ns
        self.end_ns = graph.end_ns
        for time in idle.gpu_times(timing):
            self.gpus[time.agent].add(graph, time)
        return True

    def idle_ns(self, tally: GpuTally) -> dict[str, int]:
        """A window in which the GPU ran nothing does not tell why."""
        causes = tally.idle_ns.copy()
        causes[idle.UNKNOWN] += self.length_ns - tally.busy_ns - causes.total()
        return dict(causes.most_common())

    def summary(self, context: Context, kind: Kind, title: str) -> Finding | None:
        if self.length_ns == 0:
            return None
        times = (tally.host.every for tally in self.gpus.values())
        time = max(times, key=lambda time: time.total, default=CpuTime())
        where = time.where if time.total > self.length_ns / 3 else ""
        advice = "It happens once, however many steps there are. --start and --end can select it."
        return context.finding(kind, title, self.length_ns, where, advice, None)


def _edges(steps: StepBounds, timing: Timing, known: tuple[int, int] | None) -> tuple[int, int]:
    """Where the judged time begins and ends, as far as the windows up to this one tell."""
    graph, step = timing.graph, steps.median_ns
    if step is None:
        return NULL, _LATEST
    first, last = int(steps.start[0]), int(steps.end[-1])
    edge = max(_EDGE_STEPS * step, _EDGE_SHARE * (last - first))
    has_warm_up = len(steps) < len(find_steps(graph.process))
    start, end = known or (first if has_warm_up or first - graph.start_ns > edge else NULL, _LATEST)
    return start, last if graph.end_ns - last > edge else end


def _precedence(part: ProcessVerdict) -> tuple[bool, bool, int, int]:
    verdict = part.verdict
    rank = verdict.gpus[0].rank if verdict.gpus else None
    return not verdict.gpus, verdict.step_ns is None, rank or 0, -verdict.length_ns


def _bound(verdict: Verdict) -> str | None:
    if not verdict.gpus or any(w.kind == "missing_kernels" for w in verdict.warnings):
        return None
    # A collective's kernel keeps its GPU busy while it waits, so these come first.
    straggler, communication = (
        sum(f.cost_ns for f in verdict.findings if f.kind == kind) / max(verdict.length_ns, 1)
        for kind in (Kind.STRAGGLER, Kind.EXPOSED_COMMUNICATION)
    )
    if straggler >= max(_NOTABLE_SHARE, communication):
        return "straggler"
    if straggler + communication >= _LARGE_SHARE:
        return "communication"
    busy = sum(gpu.busy_ns for gpu in verdict.gpus)
    causes = sum((Counter(gpu.idle_ns) for gpu in verdict.gpus), Counter[str]())
    own = busy + causes.total() - causes[idle.OVERHEAD] - causes[idle.PAUSED]
    late = (causes[idle.HOST_LATE] + causes[idle.AFTER_LAST_WORK]) / max(own, 1)
    if late >= max(_NOTABLE_SHARE, busy / max(own, 1)):
        return "cpu"
    if straggler + communication >= max(_NOTABLE_SHARE, late):
        return "partly_communication"
    if causes[idle.COPYING] >= max(_NOTABLE_SHARE * own, busy):
        return "copies"
    if busy >= _GPU_BOUND_SHARE * own:
        return "gpu"
    return "partly_cpu" if late >= _NOTABLE_SHARE else None
