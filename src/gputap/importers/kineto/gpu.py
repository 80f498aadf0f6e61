"""Kineto's events on GPUs: kernels, copies, memsets, sync records and hardware counters."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers.builder import Columns, ProcessBuilder, distinct, integers, known_or
from gputap.importers.devices import HOST_ROW, SYNC_KINDS, Devices, valid_ids
from gputap.importers.kineto.collectives import Collectives
from gputap.importers.kineto.events import Event, external_ids, intervals
from gputap.importers.kineto.host import HipFacts
from gputap.model import NULL
from gputap.store.columns import look_up

_SYNC_CATEGORIES = ("cuda_sync", "cuda_event")
GPU_CATEGORIES = frozenset(
    {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset", *_SYNC_CATEGORIES}
)
_SYNC_KINDS = {
    "cudaEvent": SYNC_KINDS.index("event_record"),
    "Event Sync": SYNC_KINDS.index("event_sync"),
    "Stream Wait Event": SYNC_KINDS.index("stream_wait"),
    "Stream Sync": SYNC_KINDS.index("stream_sync"),
    "Context Sync": SYNC_KINDS.index("device_sync"),
}


class GpuEvents:
    """Holds work as columns until the end, since a kernel may come before the call that made it."""

    def __init__(self, builder: ProcessBuilder, devices: Devices) -> None:
        self.collectives = Collectives()
        self._builder = builder
        self._devices = devices
        self._kernels: list[Columns] = []
        self._copies: list[Columns] = []
        self._syncs: list[Columns] = []
        self._ranges: list[Event] = []
        self._ordinals: dict[int, int] = {}

    @property
    def has_work(self) -> bool:
        return bool(self._kernels or self._copies or self._ranges)

    def add(self, category: str, events: Sequence[Event]) -> None:
        if category in _SYNC_CATEGORIES:
            self._syncs.append(_places(events) | _sync_columns(events))
        elif category == "kernel":
            self._kernels.append(_work_columns(events) | self._kernel_columns(events))
        else:
            self._copies.append(_work_columns(events) | self._copy_columns(events))

    def add_ranges(self, events: Sequence[Event]) -> None:
        """With `profiler_metrics`, CUPTI's range profiler reports each kernel's counters."""
        self._ranges += events

    def finish(self, hip: HipFacts, products: Mapping[int, str]) -> None:
        if hip.has_calls:
            self._number_gpus_as_hip_does(hip, products)
        whole_grids = np.array(hip.whole_grid_launches, np.int64)
        written = [self._write_kernels(columns, whole_grids) for columns in self._kernels]
        if self._ranges:
            self._write_counters(written)
        for columns in self._copies:
            self._write_copies(columns)
        for columns in self._syncs:
            self._locate(columns)
            recorded_on = columns["record_stream_id"]
            columns["record_stream_id"] = self._devices.stream_rows(
                columns["agent_id"], recorded_on
            )
            self._devices.add_syncs(columns.pop("kind"), columns)
        self._devices.name_all(products)

    def _number_gpus_as_hip_does(self, hip: HipFacts, products: Mapping[int, str]) -> None:
        """roctracer gives work the KFD node of its GPU, where all else has HIP's ordinal."""
        nodes = sorted(
            {n for rows in self._kernels + self._copies for n in distinct(rows["device"])}
        )
        for ordinals in (hip.allocating_devices, products):
            if len(ordinals) == len(nodes):
                self._ordinals = dict(zip(nodes, sorted(ordinals), strict=True))
                return

    def _write_kernels(self, columns: Columns, whole_grids: Ints) -> Columns:
        """Returns the event, the agent and the correlation id of each."""
        self._locate(columns)
        graph, node, described = (columns.pop(n) for n in ("graph", "node", "collective"))
        in_blocks = ~np.isin(columns["stack_id"], whole_grids)
        for axis in "xyz":
            columns[f"grid_size_{axis}"] *= np.where(
                in_blocks, columns[f"workgroup_size_{axis}"], 1
            )
        ids = self._builder.add_kernels(columns | {"queue_id": columns["stream_id"]})
        self._builder.add_graph_nodes(ids, graph, node)
        self.collectives.write(self._builder.writer, ids, described)
        return {"id": ids, "agent_id": columns["agent_id"], "stack_id": columns["stack_id"]}

    def _write_counters(self, kernels: list[Columns]) -> None:
        ranges = self._ranges
        columns = _work_columns(ranges) | self._kernel_columns(ranges)
        if kernels:
            ids, agents, links = (np.concatenate([k[n] for k in kernels]) for n in kernels[0])
            wanted = np.where(columns["stack_id"] > 0, columns["stack_id"], -1)
            ids, agents = look_up(links, ids, wanted), look_up(links, agents, wanted)
        else:
            ids, agents, _ = self._write_kernels(columns, np.empty(0, np.int64)).values()
            text = "with profiler_metrics, Kineto spreads kernels evenly: their times mean nothing"
            self._builder.note_on_timing(text)
        counters = [
            (row, name, value)
            for row, event in enumerate(ranges)
            for name, value in (event.counters or {}).items()
        ]
        rows = [row for row, _, _ in counters]
        names, values = (
            [name for _, name, _ in counters],
            np.array([v for *_, v in counters], float),
        )
        self._builder.add_counters(ids[rows], agents[rows], names, values)

    def _write_copies(self, columns: Columns) -> None:
        self._locate(columns)
        graph, node, agents = (columns.pop(name) for name in ("graph", "node", "agent_id"))
        for end in ("src", "dst"):
            gpus = known_or(self._devices.agent_rows(columns.pop(f"{end}_device")), agents)
            columns[f"{end}_agent_id"] = np.where(columns.pop(f"{end}_is_host"), HOST_ROW, gpus)
        self._builder.add_graph_nodes(self._builder.add_copies(columns), graph, node)

    def _locate(self, columns: Columns) -> None:
        devices = columns.pop("device")
        if self._ordinals:
            devices = look_up(integers(self._ordinals), integers(self._ordinals.values()), devices)
        columns["agent_id"] = self._devices.agent_rows(devices)
        columns["stream_id"] = self._devices.stream_rows(columns["agent_id"], columns.pop("stream"))

    def _kernel_columns(self, events: Sequence[Event]) -> Columns:
        examples = {event.name: event for event in events}
        registers = integers([event.args.registers for event in examples.values()]).tolist()
        symbols = {
            name: self._builder.symbol(name, arch_vgpr_count=count)
            for name, count in zip(examples, registers, strict=True)
        }
        block = _triples([event.args.block for event in events])
        grid = _triples([event.args.grid for event in events])
        return {
            "kernel_id": integers([symbols[event.name] for event in events]),
            "group_segment_size": integers([event.args.shared_memory for event in events]),
            "collective": self.collectives.add_kernels(events),
            **{f"workgroup_size_{axis}": block[:, i].copy() for i, axis in enumerate("xyz")},
            **{f"grid_size_{axis}": grid[:, i].copy() for i, axis in enumerate("xyz")},
        }

    def _copy_columns(self, events: Sequence[Event]) -> Columns:
        names = [event.name for event in events]
        return {
            "name_id": self._builder.writer.strings(names),
            "size": integers([event.args.size for event in events]),
            "src_device": integers([event.args.source_device for event in events]),
            "dst_device": integers([event.args.target_device for event in events]),
            "src_is_host": integers(["Hto" in name and "HtoH" not in name for name in names]),
            "dst_is_host": integers(["toH" in name and "HtoH" not in name for name in names]),
        }


def _places(events: Sequence[Event]) -> Columns:
    devices = known_or(
        integers([event.args.device for event in events]),
        integers([event.args.running_device for event in events]),
    )
    streams = integers([event.args.stream for event in events])
    return {
        "device": known_or(devices, integers([event.pid for event in events])),
        "stream": known_or(streams, integers([event.tid for event in events])),
        "stack_id": integers([event.args.correlation for event in events]),
    }


def _work_columns(events: Sequence[Event]) -> Columns:
    return {
        **_places(events),
        **intervals(events),
        "correlation_id": external_ids(events),
        "graph": integers([event.args.graph for event in events]),
        "node": integers([event.args.graph_node for event in events]),
    }


def _sync_columns(events: Sequence[Event]) -> Columns:
    awaited = integers([event.args.gpu_event for event in events])
    recorded = integers([event.args.recorded_event for event in events])
    return {
        "kind": integers([_SYNC_KINDS.get(event.name, NULL) for event in events]),
        "gpu_event": valid_ids(known_or(awaited, recorded)),
        "record_stack_id": valid_ids(integers([event.args.record_call for event in events])),
        "record_stream_id": integers([event.args.record_stream for event in events]),
    }


def _triples(sizes: list[Any]) -> Ints:
    """Sizes along x, y and z; zeros where the event has none."""
    whole = (size if type(size) is list and len(size) == 3 else (0, 0, 0) for size in sizes)
    return np.maximum(integers(chain.from_iterable(whole)), 0).reshape(-1, 3)
