"""The Chrome traces of rocprof (results.json) and of RPD's rpd2tracing."""

import bisect
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from gputap.importers.builder import MARKER_RANGE, integer
from gputap.importers.chrome import ChromeTrace, read_trace
from gputap.importers.chrome.spans import Id, Span, Spans
from gputap.importers.output import Output
from gputap.importers.rocprof.roctracer import host_category, is_barrier, is_copy
from gputap.importers.timeline import Launch, Timelines, Work
from gputap.model import NULL

_GPU_TRACK = re.compile(r"GPU ?(\d{1,9})")
_ISSUES_WORK = re.compile(r"Launch|Memcpy|Memset")
# Both tools round a flow's ends to microseconds, and rpd2tracing starts it 2 us before a call ends.
_FLOW_SLACK_NS = 3000


class _Call(NamedTuple):
    start: int
    end: int
    correlation: int
    pid: int


class _HeldWork(NamedTuple):
    work: Work
    is_copy: bool
    is_from_hsa: bool
    pid: int
    flow_target: tuple[str, int]
    launch: Launch


def convert(path: Path, output: Output) -> None:
    read_trace(path, lambda trace: _convert(trace, output))


def _convert(trace: ChromeTrace, output: Output) -> None:
    with Timelines(output, "rocprof (JSON)") as timelines:
        importer, spans = _Importer(timelines), Spans(trace)
        for span in spans:
            importer.add(span)
        importer.finish()
        spans.report(timelines.first.builder.writer)


class _Importer:
    """rocprof's pids are tracks, and its real pids are arguments. Only flows tie work to calls."""

    def __init__(self, timelines: Timelines) -> None:
        self._timelines = timelines
        self._tracks: dict[str, str] = {}
        self._work: list[_HeldWork] = []
        self._call_count = 0
        self._issuing_calls: dict[int, list[_Call]] = defaultdict(list)
        self._flow_starts: dict[Id, tuple[int, int]] = {}
        self._flow_ids: dict[tuple[str, int], Id] = {}

    def add(self, span: Span) -> None:
        track = self._tracks.get(str(span.pid), "")
        if span.ph == "M" and span.name == "process_name":
            # Some versions number the tracks: "2 GPU0".
            self._tracks[str(span.pid)] = str(span.args.get("name")).lstrip("0123456789 ")
        elif span.ph == "s":
            self._flow_starts[span.id] = integer(span.tid), span.start
        elif span.ph in ("t", "f"):
            self._flow_ids[_flow_target(span)] = span.id
        elif span.ph == "X" and track.startswith(("GPU", "COPY")):
            self._add_work(span, track)
        elif span.ph in ("X", "i"):
            self._add_on_host(span, track)

    def finish(self) -> None:
        for calls in self._issuing_calls.values():
            calls.sort()
        # With --sys-trace, both HSA and HIP report each kernel and copy.
        from_hip = {held.is_copy for held in self._work if not held.is_from_hsa}
        for held in self._work:
            if held.is_from_hsa and held.is_copy in from_hip:
                continue
            call = self._call_of(held)
            pid = call.pid if call else held.pid
            timeline = self._timelines.first if pid == NULL else self._timelines[pid]
            work = held.work._replace(correlation=call.correlation if call else 0)
            if held.is_copy:
                timeline.add_copy(work)
            else:
                timeline.add_kernel(work, held.launch)

    def _add_on_host(self, span: Span, track: str) -> None:
        pid = max(integer(span.args.get("pid", 0 if track else span.pid)), 0)
        tid, (start, end) = integer(span.args.get("tid", span.tid)), _times(span)
        # rpd2tracing repeats a marker's text as its description.
        is_marker = track.startswith("Markers") or span.args.get("desc") == span.name
        category = MARKER_RANGE if is_marker else host_category(span.name)
        self._call_count += 1
        self._timelines[pid].add_region(category, span.name, tid, start, end, self._call_count)
        if category.startswith(("HIP", "CUDA")) and _ISSUES_WORK.search(span.name):
            self._issuing_calls[tid].append(_Call(start, end, self._call_count, pid))

    def _add_work(self, span: Span, track: str) -> None:
        args, gpu = span.args, _GPU_TRACK.fullmatch(track)
        operation = str(args.get("desc") or span.name)
        # rpd2tracing also draws graphs and marker ranges over the work that they hold.
        is_drawing = "kernels" in args or operation.startswith("UserMarker")
        if is_drawing or is_barrier(operation) or not (gpu or track == "COPY"):
            return
        device = integer(args.get("dev-id", gpu[1] if gpu else 0))
        stream = integer(args.get("queue-id" if "gpu-id" in args else "stream-id", span.tid))
        name = str(args.get("Name") or span.name)
        grid, block = (integer(args.get(size)) for size in ("grd", "wgr"))
        self._work.append(
            _HeldWork(
                Work(name, device, stream, *_times(span)),
                is_copy=not gpu or is_copy(operation),
                is_from_hsa="gpu-id" in args or name.startswith("async-copy"),
                pid=integer(args.get("pid")) if "BeginNs" in args else NULL,
                flow_target=_flow_target(span),
                launch=Launch((grid, 1, 1), (block, 1, 1)) if grid > 0 else Launch(),
            )
        )

    def _call_of(self, held: _HeldWork) -> _Call | None:
        flow = self._flow_ids.get(held.flow_target)
        if flow is None or flow not in self._flow_starts:
            return None
        tid, time = self._flow_starts[flow]
        calls = self._issuing_calls[tid]
        after = bisect.bisect_right(calls, time + _FLOW_SLACK_NS, key=lambda call: call.start)
        near = calls[max(after - 3, 0) : after]
        nearest = min(near, key=lambda call: max(call.start - time, time - call.end), default=None)
        return nearest if nearest and time <= nearest.end + _FLOW_SLACK_NS else None


def _times(span: Span) -> tuple[int, int]:
    """rocprof cuts its times to microseconds, but keeps the nanoseconds as arguments."""
    if "BeginNs" in span.args:
        return integer(span.args["BeginNs"]), integer(span.args.get("EndNs"))
    if "DurationNs" in span.args:
        return span.start, span.start + integer(span.args["DurationNs"])
    return span.start, span.end


def _flow_target(span: Span) -> tuple[str, int]:
    return str(span.pid), span.start
