"""What a thread did while a GPU waited for it."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Self

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph import Graph
from gputap.analysis.graph.search import Mask, groups, sums
from gputap.analysis.graph.spans import Spans, split_by_range
from gputap.analysis.idle import Gaps
from gputap.model import MARKER_CATEGORY
from gputap.runtime_calls import HOST_SYNCS
from gputap.store.columns import Events, map_rows
from gputap.store.stacks import CpuSamples, Frame, own_python_line

SEVERAL, MANY = 3, 20
LONG_GAP_NS = 1_000_000

_NUMBERING = re.compile(r"(?<=.)[ _#]+\d+$")
_MOST_NAMED_RANGES = 2


@dataclass(frozen=True)
class Delays:
    """Intervals in which a GPU waited for a thread, each inside one marker range or none."""

    thread: Ints
    launch: Ints
    """The call that it waited for, or -1."""
    start: Ints
    end: Ints
    marker: Ints
    cost: Ints
    """Its length without the tracer's part."""

    @classmethod
    def of(cls, graph: Graph, thread: Ints, launch: Ints, start: Ints, end: Ints) -> Self:
        markers = graph.markers
        # A range whose end was missed would stand for all that came after it.
        (is_open,) = graph.process.tables.of_events("gputap_call", markers.event_id, "is_open")
        row, start, end, marker = split_by_range(markers.take(is_open != 1), thread, start, end)
        process = graph.process
        marker = map_rows(lambda c: process.code(_NUMBERING.sub("", process.names[c])), marker)
        cost = end - start - graph.overhead.on_host(thread[row], start, end)
        return cls(thread[row], launch[row], start, end, marker, cost)

    @classmethod
    def of_gaps(cls, graph: Graph, gaps: Gaps) -> Self:
        launch = graph.work.call[gaps.work]
        return cls.of(graph, graph.thread_of(launch), launch, gaps.start, gaps.issued)

    def take(self, rows: Mask) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


@dataclass
class CpuTime:
    """The sum of some `Delays`, and where the threads were in them. Each counter holds times."""

    total: int = 0
    markers: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    first_calls: Counter[str] = field(default_factory=Counter)
    """Those of `calls` that came before any GPU work."""
    operators: Counter[str] = field(default_factory=Counter)
    sampled_lines: Counter[str] = field(default_factory=Counter)
    launch_lines: Counter[str] = field(default_factory=Counter)
    model_lines: Counter[str] = field(default_factory=Counter)
    """As `launch_lines`, but a launch inside a module counts where the model was called."""
    call_lines: Counter[str] = field(default_factory=Counter)
    """The lines that made the calls."""
    call_counts: Counter[str] = field(default_factory=Counter)
    """How often, and not for how long."""

    def __add__(self, other: "CpuTime") -> "CpuTime":
        return CpuTime(*(mine + getattr(other, name) for name, mine in vars(self).items()))

    @classmethod
    def of(cls, graph: Graph, delays: Delays) -> "CpuTime":
        if len(delays.cost) == 0:
            return cls()
        process, calls = graph.process, graph.calls
        thread = graph.thread_of(np.arange(len(calls)))
        every = Events(calls.event_id, calls.stack_id, calls.name, thread, calls.start, calls.end)
        is_first = (calls.start < graph.work.start[0]) & ~np.isin(calls.role, HOST_SYNCS)
        is_first &= process.tables.window is None and graph.start_ns <= graph.work.start[0]
        operators = graph.ranges.take(~process.in_categories(graph.ranges, MARKER_CATEGORY))
        inside = np.flatnonzero(Spans(delays.start, delays.end).contains(calls.end))
        inside = inside[np.isin(thread[inside], delays.thread)]
        return cls(
            total=int(delays.cost.sum()),
            markers=named_sums(graph, delays.marker, delays.cost),
            calls=_innermost(graph, every, delays),
            first_calls=_innermost(graph, every.take(is_first), delays),
            operators=_innermost(graph, operators, delays),
            sampled_lines=_sampled_lines(graph, delays),
            launch_lines=python_lines(graph, delays.launch, delays.cost),
            model_lines=python_lines(graph, delays.launch, delays.cost, _line_outside_modules),
            call_lines=python_lines(graph, inside, (calls.end - calls.start)[inside]),
            call_counts=named_sums(graph, calls.name[inside], np.ones(len(inside), np.int64)),
        )

    @property
    def call(self) -> str:
        """The API call that takes a large part of the time, if one does."""
        return largest(self.calls, self.total / 3)

    @property
    def is_runtime_start(self) -> bool:
        return self.first_calls[self.call] > self.calls[self.call] / 2

    @property
    def marker(self) -> str:
        return largest(self.markers, self.total / 2)

    @property
    def where(self) -> str:
        line = largest(self.launch_lines)
        detail = (
            self.call
            or largest(self.sampled_lines)
            or largest(self.operators, self.total / 5)
            or (line and f"before {line}")
        )
        return ", ".join(dict.fromkeys(filter(None, [self.marker or self._ranges, detail])))

    @property
    def _ranges(self) -> str:
        if self.markers.total() < self.total / 2:
            return ""
        named = ", ".join(name for name, _ in self.markers.most_common(_MOST_NAMED_RANGES))
        more = len(self.markers) - _MOST_NAMED_RANGES
        return f"{named} and {more:,} more" if more > 0 else named


def largest(times: Counter[str], least: float = 0) -> str:
    """The name with the most time, if that is over `least`."""
    return next((name for name, time in times.most_common(1) if time > least), "")


def named_sums(graph: Graph, codes: Ints, times: Ints) -> Counter[str]:
    names = graph.process.names
    return Counter({names[code]: time for code, time in sums(codes, times).items() if code})


def copies(graph: Graph, direction: re.Pattern[str]) -> Mask:
    """Which of the graph's work are copies with such a name."""
    work, names = graph.work, graph.process.names
    codes = [
        code for code in np.unique(work.name[~work.is_kernel]) if direction.search(names[code])
    ]
    return ~work.is_kernel & np.isin(work.name, codes)


def python_lines(
    graph: Graph,
    calls: Ints,
    costs: Ints,
    line_of: Callable[[Sequence[Frame]], object] = own_python_line,
) -> Counter[str]:
    process, events = graph.process, graph.calls.event_id[calls[calls >= 0]]
    (stacks,) = process.tables.of_events("gputap_call", events, "call_stack_id", missing=0)
    lines: Counter[str] = Counter()
    for stack, cost in sums(np.maximum(stacks, 0), costs[calls >= 0]).items():
        if line := line_of(process.stacks.frames(stack)):
            lines[str(line)] += cost
    return lines


def _line_outside_modules(frames: Sequence[Frame]) -> Frame | None:
    return own_python_line(list(takewhile(lambda frame: frame.kind != "module", frames)))


def sampled_ns(samples: CpuSamples, rows: Ints, spans: Spans) -> Ints:
    """How much of each of these samples' time lies in the spans."""
    time, weight = samples.time[rows], samples.weight_ns[rows]
    # A running sample is an instant, and a wait an interval.
    waited, ran = spans.within(time, time + weight), weight * spans.contains(time)
    return np.where(samples.is_running[rows] == 0, waited, ran)


def _innermost(graph: Graph, ranges: Events, delays: Delays) -> Counter[str]:
    if len(ranges) == 0:
        return Counter()
    row, start, end, name = split_by_range(ranges, delays.thread, delays.start, delays.end)
    own = end - start - graph.overhead.on_host(delays.thread[row], start, end)
    return named_sums(graph, name, own)


def _sampled_lines(graph: Graph, delays: Delays) -> Counter[str]:
    stacks, samples = graph.process.stacks, graph.process.stacks.samples
    lines: Counter[str] = Counter()
    for row, its in groups(delays.thread) if len(samples.time) else ():
        rows = np.flatnonzero(samples.thread == row)
        spans = Spans(delays.start[its], delays.end[its])
        inside = sampled_ns(samples, rows, spans)
        for stack, count in sums(np.maximum(samples.stack[rows], 0), inside).items():
            if frames := stacks.frames(stack):
                own = next((frame for frame in reversed(frames) if frame.source), frames[-1])
                lines[str(stacks.python_line(stack) or own)] += count
    return lines
