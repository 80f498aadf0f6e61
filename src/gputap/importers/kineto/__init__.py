"""PyTorch's profiler (Kineto): Chrome trace JSON, one process a file."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from gputap.importers.builder import UNSUPPORTED, UNUSABLE, ProcessBuilder, integer
from gputap.importers.devices import Devices
from gputap.importers.files import open_bytes
from gputap.importers.json_stream import JsonStream
from gputap.importers.kineto.events import Event, decode_events
from gputap.importers.kineto.gpu import GPU_CATEGORIES, GpuEvents
from gputap.importers.kineto.host import HostEvents
from gputap.importers.output import Output
from gputap.store.writer import Machine

EVENTS_KEY = "traceEvents"
_HEADER_KEYS = ("distributedInfo", "deviceProperties", "baseTimeNanoseconds", "host_name")
# Kineto derives these from the other events, to draw them.
_DRAWING_PHASES = frozenset("stf")
_DRAWING_CATEGORIES = frozenset({"trace", "gpu_user_annotation"})


def convert(path: Path, output: Output) -> None:
    with open_bytes(path) as file, output.process("PyTorch (Kineto)") as builder:
        importer = _Importer(builder)
        stream = JsonStream(file)
        header = {}
        # Old versions of PyTorch write the array of events alone.
        for key in [EVENTS_KEY] if stream.peek() == b"[" else stream.keys():
            if key == EVENTS_KEY:
                for piece in stream.pieces():
                    importer.add(piece)
            elif key in _HEADER_KEYS:
                header[key] = stream.value(object)
            else:
                stream.skip()
        stream.finish()
        importer.finish(header)


class _Importer:
    def __init__(self, builder: ProcessBuilder) -> None:
        self._builder = builder
        self._devices = Devices(builder)
        self._host = HostEvents(builder, self._devices)
        self._gpu = GpuEvents(builder, self._devices)

    def add(self, piece: bytes) -> None:
        events, faults = decode_events(piece)
        lose = self._builder.writer.lose
        lose(UNUSABLE, len(faults), "".join(faults[:1]))
        groups: dict[tuple[str, str], list[Event]] = defaultdict(list)
        for event in events:
            groups[event.ph, event.cat].append(event)
        for (phase, spelled), group in groups.items():
            category = spelled.lower()
            if phase in _DRAWING_PHASES or category in _DRAWING_CATEGORIES:
                continue
            if phase == "X" and category in GPU_CATEGORIES:
                self._gpu.add(category, group)
            elif phase == "X":
                self._host.add(category, group)
                if category == "cpu_op":
                    self._gpu.collectives.add_operators(group)
            elif phase == "M":
                self._host.add_names(group)
            elif phase in ("i", "I"):
                self._host.add_instants(group)
            else:
                lose(UNSUPPORTED, len(group), f"events of phase {phase[:8]!r}")

    def finish(self, header: dict[str, Any]) -> None:
        self._host.finish()
        self._gpu.finish()
        metadata = self._builder.writer.metadata
        # Times stay as the file has them: Unix time, less this base where there is one.
        metadata["realtime_offset_ns"] = max(integer(header.get("baseTimeNanoseconds")), 0)
        if isinstance(job := header.get("distributedInfo"), dict):
            for tag in ("rank", "world_size"):
                if (number := integer(job.get(tag))) >= 0:
                    metadata[tag] = number
        if isinstance(devices := header.get("deviceProperties"), list):
            for device in devices:
                if isinstance(device, dict) and "name" in device:
                    self._devices.name(integer(device.get("id")), str(device["name"]))
        self._builder.machine = Machine(str(header.get("host_name") or ""))
