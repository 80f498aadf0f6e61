"""Kineto's events on GPUs: kernels, copies, memsets and sync records."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers.builder import Columns, ProcessBuilder, integers, known_or
from gputap.importers.devices import HOST_ROW, SYNC_KINDS, Devices, valid_ids
from gputap.importers.kineto.collectives import Collectives
from gputap.importers.kineto.events import Event, intervals
from gputap.model import NULL

GPU_CATEGORIES = frozenset({"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset", "cuda_sync"})
_SYNC_KINDS = {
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

    def add(self, category: str, events: Sequence[Event]) -> None:
        devices = known_or(
            integers([event.args.device for event in events]),
            integers([event.args.running_device for event in events]),
        )
        agents = self._devices.agent_rows(known_or(devices, integers([e.pid for e in events])))
        streams = known_or(
            integers([event.args.stream for event in events]), integers([e.tid for e in events])
        )
        columns = {
            "agent_id": agents,
            "stream_id": self._devices.stream_rows(agents, streams),
            "stack_id": integers([event.args.correlation for event in events]),
        }
        if category == "cuda_sync":
            self._add_syncs(events, columns)
            return
        columns |= intervals(events)
        columns["correlation_id"] = integers([event.args.external_id for event in events])
        columns["graph"] = integers([event.args.graph for event in events])
        columns["node"] = integers([event.args.graph_node for event in events])
        if category == "kernel":
            self._kernels.append(columns | self._kernel_columns(events))
        else:
            self._copies.append(self._copy_columns(events, columns.pop("agent_id")) | columns)

    def finish(self) -> None:
        builder = self._builder
        for columns in self._kernels:
            graph, node, described = (columns.pop(n) for n in ("graph", "node", "collective"))
            ids = builder.add_kernels(columns | {"queue_id": columns["stream_id"]})
            builder.add_graph_nodes(ids, graph, node)
            self.collectives.write(builder.writer, ids, described)
        for columns in self._copies:
            graph, node = columns.pop("graph"), columns.pop("node")
            builder.add_graph_nodes(builder.add_copies(columns), graph, node)

    def _kernel_columns(self, events: Sequence[Event]) -> Columns:
        builder = self._builder
        examples = {event.name: event for event in events}
        registers = integers([event.args.registers for event in examples.values()]).tolist()
        symbols = {
            name: builder.symbol(name, arch_vgpr_count=count)
            for name, count in zip(examples, registers, strict=True)
        }
        block = _triples([event.args.block for event in events])
        grid = _triples([event.args.grid for event in events]) * block
        return {
            "kernel_id": integers([symbols[event.name] for event in events]),
            "group_segment_size": integers([event.args.shared_memory for event in events]),
            "collective": self.collectives.add_kernels(events),
            **{f"workgroup_size_{axis}": block[:, i] for i, axis in enumerate("xyz")},
            **{f"grid_size_{axis}": grid[:, i] for i, axis in enumerate("xyz")},
        }

    def _copy_columns(self, events: Sequence[Event], agents: Ints) -> Columns:
        names = [event.name for event in events]
        ends = {}
        for column, peers, host_side in (
            ("src_agent_id", [event.args.source_device for event in events], "Hto"),
            ("dst_agent_id", [event.args.target_device for event in events], "toH"),
        ):
            on_host = np.array([host_side in name and "HtoH" not in name for name in names])
            gpus = known_or(self._devices.agent_rows(integers(peers)), agents)
            ends[column] = np.where(on_host, HOST_ROW, gpus)
        return ends | {
            "name_id": self._builder.writer.strings(names),
            "size": integers([event.args.size for event in events]),
        }

    def _add_syncs(self, events: Sequence[Event], columns: Columns) -> None:
        recorded_on = integers([event.args.record_stream for event in events])
        columns |= {
            "gpu_event": valid_ids(integers([event.args.gpu_event for event in events])),
            "record_stack_id": valid_ids(integers([event.args.record_call for event in events])),
            "record_stream_id": self._devices.stream_rows(columns["agent_id"], recorded_on),
        }
        kinds = integers([_SYNC_KINDS.get(event.name, NULL) for event in events])
        self._devices.add_syncs(kinds, columns)


def _triples(sizes: list[Any]) -> Ints:
    """Sizes along x, y and z; zeros where the event has none."""
    whole = (size if type(size) is list and len(size) == 3 else (0, 0, 0) for size in sizes)
    return np.maximum(integers(chain.from_iterable(whole)), 0).reshape(-1, 3)
