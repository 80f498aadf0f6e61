"""What XLA's events mean, whichever of its two formats holds them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gputap.importers.builder import MARKER_RANGE, UNSUPPORTED_ON_GPU, ProcessBuilder, integer
from gputap.importers.timeline import PYTHON_CATEGORY, Launch, Timeline, Work, call_category
from gputap.model import NULL, PAGE_MIGRATION

PRODUCER = "XLA"
DROPPED = "profiler_dropped_events"
STATS = frozenset(
    {"correlation_id", "device_id", "kernel_details", "memcpy_details", "memset_details"}
    | {"cuda_graph_id", "cuda_graph_node_id", "hlo_op"}
)
"""The stats of an event that are read."""

_GPU_PLANE = re.compile(r"/device:GPU:(\d{1,9})\b")
_STREAM_LINE = re.compile(r"Stream #(\d{1,18})")
_COPY = re.compile(r"Mem(cpy|set)\w*|Copy(Host|Device)To\w+|FillBuffer\w*|MEMORY_COPY\w+")
_MIGRATIONS = {
    "UnifiedMemoryH2D": "HOST_TO_DEVICE",
    "UnifiedMemoryD2H": "DEVICE_TO_HOST",
    "UnifiedMemoryD2D": "DEVICE_TO_DEVICE",
}
# CUPTI's records of synchronization, allocation and overhead share the streams' lines.
_OVERHEAD = ("COMPILER", "BUFFER_FLUSH", "INSTRUMENTATION", "RESOURCE", "<UNKNOWN>")
_NOT_WORK = re.compile(
    r"cu(Event|Stream|Ctx)(Synchronize|WaitEvent)|Memory(Alloc|Free|Residency).*|UnifiedMemory.*"
    r"|UM .*|" + "|".join(_OVERHEAD)
)
_XLA_CATEGORY = "xla"
_RUNTIME_RANGE = re.compile(
    r".*::|Pjit|PJRT_|PjRt|ParseArguments|Memory(Dea|A)llocation|XlaModule|DevicePut|.*shard_arg"
    r"|Wait for \w+ holds"
)
_PROFILER_FRAME = re.compile(r"\$profiler\w*\.py:\d+ (start|stop)(_trace)?")
_BOOKKEEPING = ("ThreadpoolListener::",)
_DETAIL = re.compile(r"(\w+):(\S+)")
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


class XlaProcess:
    """A plane is a host or a device, a line is a thread or a stream, and stats are arguments."""

    def __init__(self, builder: ProcessBuilder) -> None:
        self.builder = builder
        self.timeline = Timeline(builder)
        self._unnamed_calls: list[tuple[str, int, int, int, int]] = []
        self._frames: list[tuple[str, int, int, int]] = []
        self._runtime_ranges: dict[int, tuple[int, int]] = {}
        self._is_amd = False

    def add(
        self,
        plane: str,
        line: str,
        tid: int,
        name: str,
        times: tuple[int, int],
        stats: Mapping[str, Any],
    ) -> None:
        if plane.startswith("/host:"):
            self.builder.thread_names.setdefault(tid, line.partition("/")[0])
            self._add_on_host(tid, name, *times, stats)
        elif (place := _stream_of(plane, line)) is not None:
            correlation = integer(stats.get("correlation_id", 0))
            self._add_on_gpu(Work(name, *place, *times, correlation), stats)
        elif plane.startswith("/device:") and not _GPU_PLANE.match(plane):
            self.builder.writer.lose(UNSUPPORTED_ON_GPU, 1, f"events of {plane!r}, which is no GPU")
        # A GPU's other lines, such as "XLA Ops", are derived from its streams.

    def finish(self) -> None:
        prefix = "hip" if self._is_amd else "cu"
        launch = "ModuleLaunchKernel" if self._is_amd else "LaunchKernel"
        for work, *rest in self._unnamed_calls:
            name = prefix + (work or launch)
            self.timeline.add_region(str(call_category(name)), name, *rest)
        self._add_frames()
        self.timeline.finish()

    def _add_frames(self) -> None:
        """Starting and stopping the profiler can take seconds, which are not the program's."""
        own_names = set(filter(_PROFILER_FRAME.fullmatch, {frame[0] for frame in self._frames}))
        own = [frame[1:] for frame in self._frames if frame[0] in own_names]
        for name, tid, start, end in self._frames:
            shared = (min(end, b) - max(start, a) for thread, a, b in own if thread == tid)
            if max(shared, default=-1) < 0.9 * (end - start):
                self.timeline.add_region(PYTHON_CATEGORY, name, tid, start, end)

    def _add_range(self, tid: int, name: str, start: int, end: int, is_hlo: bool) -> None:
        """XLA's own ranges differ from the program's only in their names, or by nesting in one."""
        category = _host_category(name)
        if category == PYTHON_CATEGORY:
            self._frames.append((name, tid, start, end))
            return
        outer_start, outer_end = self._runtime_ranges.get(tid, (0, -1))
        is_nested = outer_start <= start and end <= outer_end
        if category == MARKER_RANGE and (is_hlo or is_nested):
            category = _XLA_CATEGORY
        if category == _XLA_CATEGORY and not is_nested:
            self._runtime_ranges[tid] = start, end
        if category:
            self.timeline.add_region(category, name, tid, start, end)

    def _add_on_host(
        self, tid: int, name: str, start: int, end: int, stats: Mapping[str, Any]
    ) -> None:
        if "correlation_id" not in stats:
            self._add_range(tid, name, start, end, is_hlo="hlo_op" in stats)
            return
        correlation = integer(stats["correlation_id"])
        function, category = _function(name)
        if category:
            self._is_amd |= category.startswith("HIP")
            self.timeline.add_region(category, function, tid, start, end, correlation)
        else:
            self._unnamed_calls.append((_CALLS_BY_WORK.get(name, ""), tid, start, end, correlation))

    def _add_on_gpu(self, work: Work, stats: Mapping[str, Any]) -> None:
        details = str(stats.get("memcpy_details") or stats.get("memset_details") or "")
        if "kernel_details" not in stats and (details or _COPY.fullmatch(work.name)):
            self._is_amd |= work.name.startswith(("Copy", "Fill"))
            if work.name in _MIGRATIONS:
                work = work._replace(name=f"{PAGE_MIGRATION}_{_MIGRATIONS[work.name]}")
            fields = dict(_DETAIL.findall(details))
            self.timeline.add_copy(work, integer(fields.get("size") or fields.get("num_bytes")))
        elif "kernel_details" in stats or not _NOT_WORK.fullmatch(work.name):
            details = str(stats.get("kernel_details", ""))
            self._is_amd |= "group_mem" in details
            launch = _launch(details)
            if "cuda_graph_id" in stats:
                graph, node = (
                    integer(stats["cuda_graph_id"]),
                    integer(stats.get("cuda_graph_node_id")),
                )
                launch = launch._replace(graph=graph, graph_node=node)
            self.timeline.add_kernel(work, launch)


@lru_cache(1024)
def _stream_of(plane: str, line: str) -> tuple[int, int] | None:
    gpu, stream = _GPU_PLANE.match(plane), _STREAM_LINE.match(line)
    return (int(gpu[1]), int(stream[1])) if gpu and stream else None


@lru_cache(4096)
def _host_category(name: str) -> str | None:
    if name.startswith(_BOOKKEEPING):
        return None
    if name in _OVERHEAD:
        return "profiler_overhead"
    if name.startswith("$"):
        return PYTHON_CATEGORY
    return _XLA_CATEGORY if _RUNTIME_RANGE.match(name) else MARKER_RANGE


@lru_cache(4096)
def _function(name: str) -> tuple[str, str | None]:
    """A graph's launch is called `cuGraphLaunch (CudaGraph:3)`."""
    function = re.sub(r"(_v\d|_ptsz)*( \(CudaGraph.*)?$", "", name, count=1)
    return function, call_category(function)


@lru_cache(4096)
def _launch(details: str) -> Launch:
    """From `regs:32 static_shared:0 dynamic_shared:0 grid:8,1,1 block:128,1,1`."""
    fields = dict(_DETAIL.findall(details))
    grid, block = (_triple(fields.get(name, "")) for name in ("grid", "block"))
    shared = [integer(fields.get(n)) for n in ("static_shared", "dynamic_shared", "group_mem")]
    known = [size for size in shared if size >= 0]
    return Launch(
        grid=(grid[0] * block[0], grid[1] * block[1], grid[2] * block[2]),
        block=block,
        shared_bytes=sum(known) if known else NULL,
        registers=integer(fields.get("regs")),
    )


def _triple(text: str) -> tuple[int, int, int]:
    x, y, z = [max(integer(size), 0) for size in (*text.split(","), "", "")][:3]
    return x, y, z
