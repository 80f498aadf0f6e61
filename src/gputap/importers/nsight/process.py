"""The rows of one process of an Nsight Systems export."""

import re
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gputap._native.sqlite import Ints, Texts
from gputap.importers.builder import (
    MARKER_RANGE,
    OVERHEAD,
    Columns,
    ProcessBuilder,
    concatenate,
    known_or,
    rows_of,
)
from gputap.importers.devices import HOST_ROW, SYNC_KINDS, Devices, valid_ids
from gputap.model import NULL, PAGE_MIGRATION
from gputap.store.columns import distinct_rows

Id = TypeVar("Id", int, Ints)

ID_BITS = 24
_VERSION_SUFFIXES = re.compile(r"(_v\d+|_ptsz|_ptds)+$")
_NVTX_MARKS = (34, 69)
_NVTX_RANGES = (59, 60, 70, 71)
_DIRECTIONS = {
    **dict.fromkeys((1, 3), "HOST_TO_DEVICE"),
    **dict.fromkeys((2, 4), "DEVICE_TO_HOST"),
    **dict.fromkeys((5, 6, 7, 8, 10), "DEVICE_TO_DEVICE"),
    9: "HOST_TO_HOST",
}
_MIGRATIONS = {11: "HOST_TO_DEVICE", 12: "DEVICE_TO_HOST", 13: "DEVICE_TO_DEVICE"}
_GRAPH_SHIFT = 32


def low_id(global_id: Id) -> Id:
    return global_id & ((1 << ID_BITS) - 1)


class Strings(dict[int, str]):
    """The export's table of strings. Text that a row holds itself joins it under a negative id."""

    def __init__(self, rows: Iterable[Any]) -> None:
        super().__init__(rows)
        self._inline: dict[str, int] = {"": NULL}

    def __missing__(self, key: int) -> str:
        return ""

    def ids_of(self, texts: Texts) -> Ints:
        strings = texts.tolist()
        ids = [self._inline.setdefault(text, -len(self._inline)) for text in strings]
        self.update(zip(ids, strings, strict=True))
        return np.array(ids, np.int64)


class Process:
    def __init__(self, builder: ProcessBuilder, strings: Strings) -> None:
        self.builder = builder
        self.devices = Devices(builder)
        self._strings = strings
        self._context_gpus: dict[int, int] = {}
        self._open_ranges: list[Columns] = []

    def add_calls(self, rows: Columns) -> None:
        is_runtime = _mapped(rows["nameId"], lambda i: self._strings[i].startswith("cuda")) == 1
        for category, chosen in (("RUNTIME", is_runtime), ("DRIVER", ~is_runtime)):
            calls = rows_of(rows, chosen)
            names = self._names(calls["nameId"], lambda name: _VERSION_SUFFIXES.sub("", name))
            columns = _on_thread(calls, names) | {"stack_id": calls["correlationId"]}
            self.builder.add_regions(f"CUDA_{category}_API", columns)

    def add_regions(self, rows: Columns, category: str) -> None:
        self.builder.add_regions(category, _on_thread(rows, self._names(rows["nameId"])))

    def add_markers(self, rows: Columns) -> None:
        """Rows of other types give names to domains, categories and threads."""
        is_mark = np.isin(rows["eventType"], _NVTX_MARKS)
        is_range = np.isin(rows["eventType"], _NVTX_RANGES) | (rows["eventType"] == NULL)
        columns = _on_thread(rows, self._names(known_or(rows["text"], rows["textId"])))
        columns["end"] = np.where(is_mark, rows["start"], rows["end"])
        is_open = is_range & (rows["end"] == NULL)
        self._open_ranges.append(rows_of(columns, is_open))
        self.builder.add_regions(MARKER_RANGE, rows_of(columns, (is_mark | is_range) & ~is_open))

    def add_kernels(self, rows: Columns) -> None:
        shown = known_or(rows["demangledName"], rows["shortName"])
        _, first, inverse = np.unique(shown, return_index=True, return_inverse=True)
        symbols = [
            self.builder.symbol(
                self._strings[int(shown[row])],
                kernel_name=self._strings[int(known_or(rows["mangledName"][row], shown[row]))],
                arch_vgpr_count=int(rows["registersPerThread"][row]),
            )
            for row in first.tolist()
        ]
        columns = {"kernel_id": np.array(symbols, np.int64)[inverse]}
        shared = (known_or(rows[f"{kind}SharedMemory"], 0) for kind in ("static", "dynamic"))
        columns["group_segment_size"] = np.add(*shared)
        columns["private_segment_size"] = rows["localMemoryPerThread"]
        for axis in "xyz":
            block, grid = (known_or(rows[kind + axis.upper()], 0) for kind in ("block", "grid"))
            columns |= {f"workgroup_size_{axis}": block, f"grid_size_{axis}": grid * block}
        self._add_graph_nodes(self._add_dispatches(rows, columns), rows)

    def add_graphs(self, rows: Columns) -> None:
        """By default Nsight times a graph as a whole, and not its nodes."""
        symbols = _mapped(rows["graphId"], lambda graph: self.builder.symbol(f"CUDA graph {graph}"))
        self._add_dispatches(rows, {"kernel_id": symbols})

    def add_copies(self, rows: Columns) -> None:
        def is_on_host(side: str) -> Any:
            return _mapped(rows["copyKind"], lambda kind: side in _copy_name(kind)) == 1

        is_migration = np.isin(rows["copyKind"], list(_MIGRATIONS))
        for name in ("streamId", "contextId", "correlationId"):
            rows[name] = np.where(is_migration, NULL, rows[name])
        columns = self._on_gpu(rows)
        agents = columns.pop("agent_id")
        for end, side in (("src", "HOST_TO"), ("dst", "TO_HOST")):
            gpus = known_or(self.devices.agent_rows(rows[f"{end}DeviceId"]), agents)
            columns[f"{end}_agent_id"] = np.where(is_on_host(side), HOST_ROW, gpus)
        columns["name_id"] = _mapped(
            rows["copyKind"], lambda kind: self.builder.writer.string(_copy_name(kind))
        )
        self._add_graph_nodes(self.builder.add_copies(columns | {"size": rows["bytes"]}), rows)

    def add_memsets(self, rows: Columns) -> None:
        columns = self._on_gpu(rows) | {"size": rows["bytes"]}
        columns["src_agent_id"] = columns["dst_agent_id"] = columns.pop("agent_id")
        columns["name_id"] = np.full(len(rows["start"]), self.builder.writer.string("MEMORY_SET"))
        self._add_graph_nodes(self.builder.add_copies(columns), rows)

    def add_syncs(self, rows: Columns) -> None:
        self._add_sync_records(np.where(rows["syncType"] > 0, rows["syncType"], NULL), rows)

    def add_event_records(self, rows: Columns) -> None:
        kinds = np.full(len(rows["eventId"]), SYNC_KINDS.index("event_record"))
        self._add_sync_records(kinds, rows)

    def finish(self) -> None:
        if self._open_ranges:
            columns = concatenate(self._open_ranges)
            columns["end"] = np.maximum(columns["start"], self.builder.last_end)
            events = self.builder.add_regions(MARKER_RANGE, columns)
            self.builder.writer.insert("gputap_call", id=events[events != NULL], is_open=1)

    def _add_sync_records(self, kinds: Ints, rows: Columns) -> None:
        # An export may give every sync record device 0, so the context identifies the GPU.
        known = _mapped(rows["contextId"], lambda context: self._context_gpus.get(context, NULL))
        rows["deviceId"] = known_or(known, rows["deviceId"])
        columns = self._located(rows) | {"gpu_event": valid_ids(rows["eventId"])}
        columns["sync_id"] = np.where(rows["eventSyncId"] > 0, rows["eventSyncId"], NULL)
        self.devices.add_syncs(kinds, columns)

    def _add_dispatches(self, rows: Columns, columns: Columns) -> Ints:
        columns |= self._on_gpu(rows)
        return self.builder.add_kernels(columns | {"queue_id": columns["stream_id"]})

    def _add_graph_nodes(self, events: Ints, rows: Columns) -> None:
        nodes = rows["graphNodeId"]
        self.builder.add_graph_nodes(events, nodes >> _GRAPH_SHIFT, nodes)

    def _located(self, rows: Columns) -> Columns:
        agents = self.devices.agent_rows(rows["deviceId"])
        streams = self.devices.stream_rows(agents, rows["streamId"])
        return {"agent_id": agents, "stream_id": streams, "stack_id": rows["correlationId"]}

    def _on_gpu(self, rows: Columns) -> Columns:
        _, pairs = distinct_rows(rows["contextId"], rows["deviceId"])
        self._context_gpus |= {context: gpu for context, gpu in pairs if context != NULL}
        return self._located(rows) | {"start": rows["start"], "end": rows["end"]}

    def _names(self, ids: Ints, spell: Callable[[str], str] = str) -> Ints:
        return _mapped(ids, lambda i: self.builder.writer.string(spell(self._strings[i])))


def _copy_name(kind: int) -> str:
    if kind in _MIGRATIONS:
        return f"{PAGE_MIGRATION}_{_MIGRATIONS[kind]}"
    return f"MEMORY_COPY_{_DIRECTIONS.get(kind, 'NONE')}"


def _on_thread(rows: Columns, names: Ints) -> Columns:
    tids = low_id(rows["globalTid"])
    return {"start": rows["start"], "end": rows["end"], "tid": tids, "name_id": names}


def _mapped(ids: Ints, function: Callable[[int], int]) -> Ints:
    unique, inverse = np.unique(ids, return_inverse=True)
    return np.array([function(i) for i in unique.tolist()], np.int64)[inverse]


_LOCATED = "deviceId contextId streamId correlationId"
_WORK = f"start end graphNodeId {_LOCATED}"
TABLES: dict[str, tuple[str, Callable[[Process, Columns], None]]] = {
    "CUPTI_ACTIVITY_KIND_RUNTIME": ("start end nameId correlationId", Process.add_calls),
    "CUPTI_ACTIVITY_KIND_DRIVER": ("start end nameId correlationId", Process.add_calls),
    "CUPTI_ACTIVITY_KIND_KERNEL": (
        f"{_WORK} demangledName shortName mangledName registersPerThread gridX gridY gridZ"
        " blockX blockY blockZ staticSharedMemory dynamicSharedMemory localMemoryPerThread",
        Process.add_kernels,
    ),
    "CUPTI_ACTIVITY_KIND_GRAPH_TRACE": (f"{_WORK} graphId", Process.add_graphs),
    "CUPTI_ACTIVITY_KIND_MEMCPY": (
        f"{_WORK} bytes copyKind srcDeviceId dstDeviceId",
        Process.add_copies,
    ),
    "CUPTI_ACTIVITY_KIND_MEMSET": (f"{_WORK} bytes", Process.add_memsets),
    "CUPTI_ACTIVITY_KIND_CUDA_EVENT": (
        f"{_LOCATED} eventId eventSyncId",
        Process.add_event_records,
    ),
    "CUPTI_ACTIVITY_KIND_SYNCHRONIZATION": (
        f"{_LOCATED} syncType eventId eventSyncId",
        Process.add_syncs,
    ),
    "NVTX_EVENTS": ("start end eventType text textId", Process.add_markers),
    **{
        table: ("start end nameId", partial(Process.add_regions, category=category))
        for table, category in (
            ("OSRT_API", "os_runtime"),
            ("CUBLAS_EVENTS", "cublas"),
            ("CUDNN_EVENTS", "cudnn"),
            ("CUPTI_ACTIVITY_KIND_OVERHEAD", OVERHEAD),
        )
    },
}
"""The tables that are read, calls before their work: the columns of each, and what takes them."""
