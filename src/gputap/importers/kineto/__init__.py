"""PyTorch's profiler (Kineto): Chrome trace JSON. A file is one process, unless it was merged."""

from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from gputap.importers import limits
from gputap.importers.builder import (
    UNSUPPORTED,
    UNSUPPORTED_ON_GPU,
    UNUSABLE,
    ProcessBuilder,
    integer,
)
from gputap.importers.chrome import ChromeTrace, read_trace
from gputap.importers.devices import Devices
from gputap.importers.kineto.events import RANGE_CATEGORY, Event, decode_events
from gputap.importers.kineto.gpu import GPU_CATEGORIES, GpuEvents
from gputap.importers.kineto.host import HostEvents
from gputap.importers.kineto.merged import ranks_of, split_pid
from gputap.importers.output import Output
from gputap.model import NULL
from gputap.store.writer import Machine

# Kineto derives these from the other events, to draw them. Some writers end with an empty event.
_DRAWING_PHASES = frozenset({"s", "t", "f", ""})
_DRAWING_CATEGORIES = frozenset({"trace", "gpu_user_annotation", "user"})


def convert(path: Path, output: Output) -> None:
    read_trace(path, lambda trace: _convert(trace, path, output))


def _convert(trace: ChromeTrace, path: Path, output: Output) -> None:
    with ExitStack() as stack:
        importers: dict[str, _Importer] = {}

        def importer_of(label: str) -> _Importer:
            if label not in importers:
                limits.check_processes(len(importers) + 1, path)
                builder = stack.enter_context(output.process("PyTorch (Kineto)"))
                importers[label] = _Importer(builder)
            return importers[label]

        for piece in trace.pieces():
            events, faults = decode_events(piece)
            for label, own in _by_rank(events).items():
                importer_of(label).add(own)
            if faults:
                writer = importer_of(next(iter(importers), "")).builder.writer
                writer.lose(UNUSABLE, len(faults), faults[0])
        ranks = ranks_of([label for label in importers if label])
        for label, importer in importers.items():
            importer.finish(trace.header, ranks.get(label))
            trace.note_repairs(importer.builder.writer)


def _by_rank(events: list[Event]) -> dict[str, list[Event]]:
    if not any(split_pid(pid)[0] for pid in {event.pid for event in events}):
        return {"": events} if events else {}
    groups: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        label, event.pid = split_pid(event.pid)
        groups[label].append(event)
    return groups


class _Importer:
    def __init__(self, builder: ProcessBuilder) -> None:
        self.builder = builder
        self._devices = Devices(builder)
        self._host = HostEvents(builder, self._devices)
        self._gpu = GpuEvents(builder, self._devices)

    def add(self, events: list[Event]) -> None:
        lose = self.builder.writer.lose
        groups: dict[tuple[str, str], list[Event]] = defaultdict(list)
        for event in events:
            groups[event.ph, event.cat].append(event)
        for (phase, spelled), group in groups.items():
            category = spelled.lower()
            if phase in _DRAWING_PHASES or category in _DRAWING_CATEGORIES:
                continue
            if phase == "X" and category in GPU_CATEGORIES:
                self._gpu.add(category, group)
            elif phase == "X" and category == RANGE_CATEGORY:
                self._gpu.add_ranges(group)
            elif phase == "X" and _is_on_gpu(category, group[0]):
                lose(
                    UNSUPPORTED_ON_GPU, len(group), f"GPU events of the category {category[:40]!r}"
                )
            elif phase == "X":
                self._host.add(category, group)
                if category == "cpu_op":
                    self._gpu.collectives.add_operators(group)
            elif phase == "M":
                self._host.add_names(group)
            elif phase in ("i", "I"):
                self._host.add_instants(group)
            else:
                loss = UNSUPPORTED if phase == "C" else UNSUPPORTED_ON_GPU
                lose(loss, len(group), f"events of phase {phase[:8]!r}")

    def finish(self, header: dict[str, Any], rank: int | None) -> None:
        properties = header.get("deviceProperties")
        products = {
            integer(device.get("id")): str(device["name"])
            for device in (properties if isinstance(properties, list) else ())
            if isinstance(device, dict) and "name" in device
        }
        self._host.finish()
        self._gpu.finish(self._host.hip, products)
        if not self._gpu.has_work:
            self._host.count_events_on_gpu_tracks()
        metadata = self.builder.writer.metadata
        # Times stay as the file has them: Unix time, less this base where there is one.
        metadata["realtime_offset_ns"] = max(integer(header.get("baseTimeNanoseconds")), 0)
        if isinstance(job := header.get("distributedInfo"), dict):
            for tag in ("rank", "world_size"):
                if (number := integer(job.get(tag))) >= 0:
                    metadata[tag] = number
        if rank is None:
            self.builder.machine = Machine(str(header.get("host_name") or ""))
        else:
            # A merged file has the header of one rank only.
            metadata["rank"] = rank


def _is_on_gpu(category: str, event: Event) -> bool:
    is_call = category.endswith(("runtime", "driver", "_op"))
    return not is_call and NULL not in (event.args.device, event.args.stream)
