"""XLA's events on CPU threads: runtime calls, annotations, its own ranges and Python frames."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from gputap.importers.builder import MARKER_RANGE, OVERHEAD, integer, integers
from gputap.importers.timeline import PYTHON_CATEGORY, Timeline, call_category

CUPTI_OVERHEAD = ("COMPILER", "BUFFER_FLUSH", "INSTRUMENTATION", "RESOURCE", "<UNKNOWN>")
_XLA_CATEGORY = "xla"
_XLA_RANGE = re.compile(
    r".*::|Pjit|PJRT_|PjRt|ParseArguments|Memory(Dea|A)llocation|XlaModule|DevicePut|.*shard_arg"
    r"|Wait for \w+ holds"
)
_PROFILER_FRAME = re.compile(r"\$profiler\w*\.py:\d+ (start|stop)(_trace)?")
_BOOKKEEPING = "ThreadpoolListener::"
# XLA names a call after the work that it issues. These are the functions that it uses for that.
_CALLS_BY_WORK = {
    "MemcpyH2D": "MemcpyHtoDAsync",
    "MemcpyD2H": "MemcpyDtoHAsync",
    "MemcpyD2D": "MemcpyDtoDAsync",
    "MemcpyP2P": "MemcpyPeerAsync",
    "MemcpyOther": "MemcpyAsync",
    "Memset": "MemsetAsync",
    "MemoryAlloc": "MemAlloc",
    "MemoryFree": "MemFree",
}


class _Region(NamedTuple):
    name: str
    tid: int
    start: int
    end: int
    correlation: int = 0


class HostEvents:
    """Held until the end, since what an event means depends on those around it."""

    def __init__(self) -> None:
        self._calls: list[_Region] = []
        self._ranges: dict[str, list[_Region]] = defaultdict(list)
        self._outermost: dict[int, list[tuple[int, int]]] = defaultdict(list)
        """Each thread's ranges of XLA that lie in no other."""

    def add(self, name: str, tid: int, start: int, end: int, stats: Mapping[str, Any]) -> None:
        if "correlation_id" in stats:
            self._calls.append(_Region(name, tid, start, end, integer(stats["correlation_id"])))
            return
        category, outermost = _category(name), self._outermost[tid]
        # XLA's own ranges differ from the program's only in their names, or by nesting in one.
        is_nested = bool(outermost) and outermost[-1][0] <= start and end <= outermost[-1][1]
        if category == MARKER_RANGE and (is_nested or "hlo_op" in stats):
            category = _XLA_CATEGORY
        if category == _XLA_CATEGORY and not is_nested:
            outermost.append((start, end))
        if category:
            self._ranges[category].append(_Region(name, tid, start, end))

    def write(self, timeline: Timeline, is_amd: bool) -> None:
        # Starting and stopping the profiler can take seconds, which are not the program's.
        frames = self._ranges[PYTHON_CATEGORY]
        names = set(filter(_PROFILER_FRAME.fullmatch, {frame.name for frame in frames}))
        own = [(frame.start, frame.end) for frame in frames if frame.name in names]
        for category, ranges in self._ranges.items():
            for name, tid, start, end, _ in ranges:
                if not any(min(end, b) - max(start, a) >= 0.9 * (end - start) >= 0 for a, b in own):
                    timeline.add_region(category, name, tid, start, end)
        threads = self._threads_of_calls()
        for name, tid, *rest in self._calls:
            timeline.add_region(*_function(name, is_amd), threads.get(tid, tid), *rest)

    def _threads_of_calls(self) -> dict[int, int]:
        """On ROCm, a thread has one id for its calls and another for its ranges."""
        starts = defaultdict(list)
        for call in self._calls:
            if not self._outermost.get(call.tid):
                starts[call.tid].append(call.start)
        threads = {}
        for tid, times in starts.items():
            owners = [other for other, spans in self._outermost.items() if _cover(spans, times)]
            if len(owners) == 1:
                threads[tid] = owners[0]
        return threads


def _cover(spans: list[tuple[int, int]], times: list[int]) -> bool:
    if not spans:
        return False
    (start, end), wanted = map(integers, zip(*sorted(spans), strict=True)), integers(times)
    latest = np.searchsorted(start, wanted, "right") - 1
    return bool(np.all((latest >= 0) & (wanted <= end[latest])))


@lru_cache(4096)
def _category(name: str) -> str | None:
    if name.startswith(_BOOKKEEPING):
        return None
    if name in CUPTI_OVERHEAD:
        return OVERHEAD
    if name.startswith("$"):
        return PYTHON_CATEGORY
    return _XLA_CATEGORY if _XLA_RANGE.match(name) else MARKER_RANGE


@lru_cache(4096)
def _function(name: str, is_amd: bool) -> tuple[str, str]:
    """A call's category and name. A graph's launch is called `cuGraphLaunch (CudaGraph:3)`."""
    function = re.sub(r"(_v\d|_ptsz)*( \(CudaGraph.*)?$", "", name, count=1)
    if category := call_category(function):
        return category, function
    if is_amd:
        return "HIP_RUNTIME_API", "hip" + _CALLS_BY_WORK.get(name, "ModuleLaunchKernel")
    return "CUDA_DRIVER_API", "cu" + _CALLS_BY_WORK.get(name, "LaunchKernel")
