"""What XLA's events mean, whichever of its two formats holds them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from gputap.importers.builder import UNSUPPORTED_ON_GPU, ProcessBuilder, integer
from gputap.importers.timeline import Launch, Timeline, Work
from gputap.importers.xla.host import CUPTI_OVERHEAD, HostEvents
from gputap.model import NULL, PAGE_MIGRATION

PRODUCER = "XLA"
DROPPED = "profiler_dropped_events"
STATS = frozenset(
    {"correlation_id", "kernel_details", "memcpy_details", "memset_details"}
    | {"cuda_graph_id", "cuda_graph_node_id", "hlo_op"}
)
"""The stats of an event that are read."""

_GPU_PLANE = re.compile(r"/device:GPU:(\d{1,9})\b")
_STREAM_LINE = re.compile(r"Stream\s#(\d{1,18})")
_COPY = re.compile(r"Mem(cpy|set)\w*|Copy(Host|Device)To\w+|FillBuffer\w*|MEMORY_COPY\w+")
_MIGRATIONS = {
    "UnifiedMemoryH2D": "HOST_TO_DEVICE",
    "UnifiedMemoryD2H": "DEVICE_TO_HOST",
    "UnifiedMemoryD2D": "DEVICE_TO_DEVICE",
}
# CUPTI's records of synchronization, allocation and overhead share the streams' lines.
_NOT_WORK = re.compile(
    r"cu(Event|Stream|Ctx)(Synchronize|WaitEvent)|Memory(Alloc|Free|Residency).*|UnifiedMemory.*"
    r"|UM .*|" + "|".join(CUPTI_OVERHEAD)
)
_DETAIL = re.compile(r"(\w+):(\S+)")


class XlaProcess:
    """A plane is a host or a device, a line is a thread or a stream, and stats are arguments."""

    def __init__(self, builder: ProcessBuilder) -> None:
        self.builder = builder
        self.timeline = Timeline(builder)
        self._host = HostEvents()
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
        device, stream = _place(plane, line)
        is_kernel = "kernel_details" in stats
        if plane.startswith("/host:"):
            self.builder.thread_names.setdefault(tid, line.partition("/")[0])
            self._is_amd |= name.startswith("hip") and "correlation_id" in stats
            self._host.add(name, tid, *times, stats)
        elif device is not None and (stream is not None or is_kernel):
            correlation = integer(stats.get("correlation_id", 0))
            work = Work(name, device, tid if stream is None else stream, *times, correlation)
            self._add_on_gpu(work, stats)
        # A GPU's other named lines, such as "XLA Ops", are derived from its streams.
        elif device is None or not line:
            self.builder.writer.lose(UNSUPPORTED_ON_GPU, 1, f"events of {plane!r}, line {line!r}")

    def finish(self) -> None:
        self._host.write(self.timeline, self._is_amd)
        self.timeline.finish()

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
                node = integer(stats.get("cuda_graph_node_id"))
                launch = launch._replace(graph=integer(stats["cuda_graph_id"]), graph_node=node)
            self.timeline.add_kernel(work, launch)


@lru_cache(1024)
def _place(plane: str, line: str) -> tuple[int | None, int | None]:
    """The GPU and the stream, as far as they are either."""
    gpu, stream = _GPU_PLANE.match(plane), _STREAM_LINE.match(line)
    return int(gpu[1]) if gpu else None, int(stream[1]) if stream else None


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
