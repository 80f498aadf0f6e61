"""The few things in a process that are worth acting on."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis import idle
from gputap.analysis.critical_path import parts_of, step_columns
from gputap.analysis.graph import Graph
from gputap.analysis.graph.roles import HOST_SYNCS, Role
from gputap.analysis.graph.search import Mask, groups, sums
from gputap.analysis.graph.spans import Spans, split_by_range
from gputap.analysis.graph.timing import Timing
from gputap.analysis.speedups import Replayer, Speedup
from gputap.model import MARKER_CATEGORY, format_duration, is_collective_kernel
from gputap.store.columns import Events, pick
from gputap.store.kernel_names import truncate

WORTHWHILE_SHARE = 0.05
_MANY = 20
_SHORT_GAP_NS = 100_000
_LONG_GAP_NS = 1_000_000
_LONGEST_TITLE_NAME = 60
_COPY_IN, _COPY_OUT = re.compile("HOST_TO_DEVICE|HtoD"), re.compile("DEVICE_TO_HOST|DtoH")
_INPUT_ADVICE = (
    "The input comes too slowly: give the loader more workers, prefetch, or read faster."
    " --cpu-sampling shows what the thread did meanwhile."
)
_START_UP_ADVICE = "The runtime starts up, or loads code, in an early call. --start looks past it."
_SLOW_CALL_ADVICE = {
    r"Malloc|Alloc|Free": "Allocate once and reuse the memory, or use a caching allocator.",
    r"Memcpy": "Copy from pinned memory, asynchronously.",
    r"Synchronize": "Issue the next work before waiting, or wait less often.",
    r"Launch": "Fuse kernels or capture a graph. A first launch is slow because it loads code.",
    r"": "Make this call less often, or before the work that matters.",
}


@dataclass(frozen=True)
class Finding:
    title: str
    cost_ns: int
    where: str
    advice: str
    pid: int


def idle_findings(graph: Graph, gpu: str, time: idle.GpuTime) -> Iterator[Finding]:
    gaps, work, names, pid = time.gaps, graph.work, graph.process.names, graph.process.info.pid
    is_for_input = _is_for_input(graph, gaps)
    yield from _host_late(graph, gpu, gaps.take(is_for_input), is_for_input=True)
    sync = np.where(is_for_input, -1, _draining_syncs(graph, gaps))
    is_explained = is_for_input | ((sync >= 0) & (gaps.issued - gaps.start < _LONG_GAP_NS))
    yield from _host_late(graph, gpu, gaps.take(~is_explained), is_for_input=False)
    yield from _drains(graph, gpu, gaps, sync)
    if cost := time.idle_ns[idle.COPYING]:
        copies = work.take((work.agent == time.agent) & ~work.is_kernel)
        where = names[_largest(copies.name, copies.duration)]
        advice = (
            "Copy less, or overlap copies with kernels: pinned memory, on a stream of their own."
        )
        yield Finding(f"{gpu} only copied", cost, where, advice, pid)
    if cost := time.idle_ns[idle.WAITING]:
        held = names[_largest(work.name[gaps.work], gaps.ready - gaps.issued)]
        advice = "`gputap waits` names the producer. Balance the GPUs, or give this one other work."
        yield Finding(f"{gpu} waited for another GPU's stream", cost, f"before {held}", advice, pid)
    delay = gaps.end - gaps.ready
    if cost := time.idle_ns[idle.UNKNOWN]:
        held = names[_largest(work.name[gaps.work], delay)]
        advice = "It may have run work from before the trace, or another process's."
        if np.all(work.call < 0):
            advice = "The trace has no launches. Record API calls too, to see what the host did."
        yield Finding(f"{gpu} idled for no cause in the trace", cost, f"before {held}", advice, pid)
    if cost := time.idle_ns[idle.LAUNCH_DELAY]:
        held = names[_largest(work.name[gaps.work], delay * (delay <= idle.LONGEST_DELAY_NS))]
        advice = "Each piece of work costs microseconds to start: fuse kernels, or capture a graph."
        yield Finding(f"{gpu} was slow to start issued work", cost, f"before {held}", advice, pid)


def kernel_findings(timing: Timing) -> Iterator[Finding]:
    graph, pid = timing.graph, timing.graph.process.info.pid
    parts = [p for p in parts_of(step_columns(timing), graph.process.names) if p.kind == "kernel"]
    parts = [part for part in parts[:2] if part.total_ns >= WORTHWHILE_SHARE * graph.length_ns]
    for part in parts:
        finish, _ = Replayer(timing).finish([Speedup("", "kernel", part.name.__eq__, 2)])
        advice = f"Twice as fast, it would save {format_duration(graph.end_ns - finish)}. "
        title = f"{_short(part.name)} is on the critical path"
        yield Finding(title, part.total_ns, part.name, advice + _next_step(part.name), pid)

    # A late host hides a slow kernel, which is then the next thing to mend.
    kernels = graph.work.take(graph.work.is_kernel)
    code, cost = next(iter(sums(kernels.name, kernels.duration).items()), (0, 0))
    name, share = graph.process.names[code], cost / max(int(kernels.duration.sum()), 1)
    if share > 1 / 3 and all(part.name != name for part in parts):
        title = f"{_short(name)} takes {share:.0%} of the kernels' time"
        advice = f"It is mostly off the critical path, until the rest is mended. {_next_step(name)}"
        yield Finding(title, cost, name, advice, pid)


def _short(kernel: str) -> str:
    name = truncate(kernel)
    return name if len(name) <= _LONGEST_TITLE_NAME else name[: _LONGEST_TITLE_NAME - 1] + "…"


def _next_step(kernel: str) -> str:
    if is_collective_kernel(kernel):
        return "Some of it may be waiting for other ranks: see `gputap ranks`."
    return "Record with --pc-sampling, and `gputap hotspots` shows its slow lines."


def _copies(graph: Graph, direction: re.Pattern[str]) -> Mask:
    codes = [code for code, name in enumerate(graph.process.names) if direction.search(name)]
    return ~graph.work.is_kernel & np.isin(graph.work.name, codes)


def _is_for_input(graph: Graph, gaps: idle.Gaps) -> Mask:
    """Long gaps that end, again and again, when the host at last asks for a copy to the GPU."""
    asked = pick(graph.calls.start, graph.work.call[gaps.work], 0)
    found: Mask = _copies(graph, _COPY_IN)[gaps.work] & (asked > gaps.start + _LONG_GAP_NS)
    # What comes before the GPU's first work is the program's start-up.
    found &= gaps.end > graph.work.start[0]
    return found if found.sum() >= 3 else np.zeros_like(found)


def _host_late(graph: Graph, gpu: str, gaps: idle.Gaps, is_for_input: bool) -> Iterator[Finding]:
    late = np.flatnonzero(gaps.issued > gaps.start)
    launch = graph.work.call[gaps.work[late]]
    thread = graph.thread_of(launch)
    gap, start, end, marker = split_by_range(
        graph.markers, thread, gaps.start[late], gaps.issued[late]
    )
    # PyTorch numbers its steps.
    names = graph.process.names
    stems = graph.process.codes([re.sub(r"#\d+$", "", name) for name in names])
    marker = stems[marker]
    for code, cost in sums(marker, end - start).items():
        if cost < WORTHWHILE_SHARE * graph.length_ns:
            return
        its = marker == code
        detail, advice = _host_detail(graph, launch[gap[its]], start[its], end[its])
        awaited, place = "the host", "unmarked host code"
        if is_for_input:
            awaited, place, advice = "input", "before copies to the GPU", _INPUT_ADVICE
        where = ", ".join(dict.fromkeys(filter(None, [names[code], detail]))) or place
        title = f"{gpu} waited for {awaited}" + (f" in {names[code]}" if code else "")
        yield Finding(title, cost, where, advice, graph.process.info.pid)


def _host_detail(graph: Graph, launch: Ints, start: Ints, end: Ints) -> tuple[str, str]:
    """What the threads that were late with these launches did meanwhile, and what would help."""
    process, calls = graph.process, graph.calls
    thread, total = graph.thread_of(launch), int(np.sum(end - start))
    every = graph.thread_of(np.arange(len(calls)))
    as_events = Events(calls.event_id, calls.stack_id, calls.name, every, calls.start, calls.end)
    name, share = _longest(as_events, thread, start, end)
    if share > total / 3:
        call = process.names[name]
        early = (calls.name == name) & (calls.start < graph.work.start[0])
        early &= ~np.isin(calls.role, HOST_SYNCS) & (process.tables.window is None)
        if np.max((calls.end - calls.start)[early], initial=0) > share / 2:
            return call, _START_UP_ADVICE
        return call, next(text for kind, text in _SLOW_CALL_ADVICE.items() if re.search(kind, call))

    others = graph.ranges.take(~process.in_categories(graph.ranges, MARKER_CATEGORY))
    name, share = _longest(others, thread, start, end)
    detail = _sampled_line(graph, thread, start, end) or (
        process.names[name] if share > total / 5 else ""
    )
    if not detail:
        detail = f"before {line}" if (line := _costliest_line(graph, launch, end - start)) else ""
    if len(start) >= _MANY and np.sum((end - start)[end - start < _SHORT_GAP_NS]) > total / 2:
        return detail, "The GPU outruns the launches: fuse kernels, batch more, or capture a graph."
    advice = "Make this host code faster, or run it while the GPU works, as a prefetch does."
    return detail, advice if detail else f"{advice} Record with --cpu-sampling to see its stacks."


def _costliest_line(graph: Graph, calls: Ints, costs: Ints) -> str:
    process, events = graph.process, graph.calls.event_id[calls]
    (stacks,) = process.tables.of_events("gputap_call", events, "call_stack_id", missing=0)
    lines: Counter[str] = Counter()
    for stack, cost in sums(np.maximum(stacks, 0), costs).items():
        if line := process.stacks.python_line(stack):
            lines[str(line)] += cost
    return max(lines, key=lines.__getitem__, default="")


def _largest(names: Ints, times: Ints) -> int:
    return next(iter(sums(names, times)), 0)


def _longest(ranges: Events, thread: Ints, start: Ints, end: Ints) -> tuple[int, int]:
    """The name that was innermost for longest during the intervals, and for how long."""
    _, start, end, name = split_by_range(ranges, thread, start, end)
    return next(iter(sums(name, (end - start) * (name > 0)).items()), (0, 0))


def _sampled_line(graph: Graph, thread: Ints, start: Ints, end: Ints) -> str:
    stacks, samples = graph.process.stacks, graph.process.stacks.samples
    lines: Counter[str] = Counter()
    for row, its in groups(thread) if len(samples.time) else ():
        rows, spans = np.flatnonzero(samples.thread == row), Spans(start[its], end[its])
        time, weight = samples.time[rows], samples.weight_ns[rows]
        # A running sample is an instant, and a wait an interval.
        waited, ran = spans.within(time, time + weight), weight * spans.contains(time)
        inside = np.where(samples.is_running[rows] == 0, waited, ran)
        for stack, count in sums(np.maximum(samples.stack[rows], 0), inside).items():
            if frames := stacks.frames(stack):
                own = next((frame for frame in reversed(frames) if frame.source), frames[-1])
                lines[str(stacks.python_line(stack) or own)] += count
    return max(lines, key=lines.__getitem__, default="")


def _draining_syncs(graph: Graph, gaps: idle.Gaps) -> Ints:
    """For each gap, the synchronisation that left the host with an empty queue, or -1."""
    calls = graph.calls
    syncs = calls.having(*HOST_SYNCS, Role.BLOCKING_COPY, Role.FREE)
    syncs = syncs[np.argsort(calls.end[syncs], kind="stable")]
    sync = np.append(-1, syncs)[np.searchsorted(calls.end[syncs], gaps.issued, "right")]
    end = pick(calls.end, sync, 0)
    # The host needs several launches to get ahead again.
    is_cause = (end >= gaps.start) | (gaps.issued - end < _LONG_GAP_NS)
    sync = np.where(is_cause & (gaps.issued > gaps.start), sync, -1)
    return sync if len(np.unique(sync[sync >= 0])) >= _MANY else np.full(len(sync), -1)


def _drains(graph: Graph, gpu: str, gaps: idle.Gaps, sync: Ints) -> Iterator[Finding]:
    calls, drained = graph.calls, sync >= 0
    if count := len(np.unique(sync[drained])):
        lost = (gaps.issued - gaps.start)[drained]
        name = graph.process.names[_largest(calls.name[sync[drained]], lost)]
        advice = "Synchronise less often, so that the host can issue work while the GPU runs."
        culprits, fetches = sync[drained], graph.work.call[_copies(graph, _COPY_OUT)]
        if np.mean(np.isin(culprits, fetches) | np.isin(culprits - 1, fetches)) > 0.5:
            advice += " They fetch results, as `.item()`, `.cpu()` and printing a tensor do."
        if line := _costliest_line(graph, culprits, lost):
            name = f"{name}, {line}"
        else:
            advice += " In Python, --python-stacks gives the line."
        title = f"{gpu} ran dry after {count:,} synchronisations"
        yield Finding(title, int(lost.sum()), name, advice, graph.process.info.pid)
