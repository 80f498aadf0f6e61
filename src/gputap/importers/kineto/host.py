"""Kineto's events on CPU threads: calls, operators, annotations, Python frames and allocations."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from operator import attrgetter

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers.builder import (
    MARKER_RANGE,
    UNSUPPORTED,
    UNSUPPORTED_ON_GPU,
    UNUSABLE,
    Columns,
    ProcessBuilder,
    integer,
    integers,
    rows_of,
)
from gputap.importers.chrome.spans import Id
from gputap.importers.devices import HOST_ROW, Devices
from gputap.importers.kineto.events import Event, external_ids, intervals, starts
from gputap.importers.kineto.operators import Operators
from gputap.importers.python_stacks import PythonStacks
from gputap.importers.rocprof.roctracer import takes_whole_grid
from gputap.model import NULL

_CALL_CATEGORIES = {"cuda_runtime": "RUNTIME", "runtime": "RUNTIME", "cuda_driver": "DRIVER"}
_RENAMED = {"user_annotation": MARKER_RANGE, "": "host"}
_OPERATOR_ARGUMENTS = ("Input Dims", "Input type", "Input Strides", "Concrete Inputs")
# Before PyTorch 1.12 these annotations had the category of operators.
_ANNOTATIONS = ("ProfilerStep#", "Optimizer.", "enumerate(DataLoader)")
_MEMORY_TABLES = {"[memory]": "gputap_tensor_allocation", "[OutOfMemory]": "gputap_out_of_memory"}
_GPU_TRACK = re.compile(r"gpu|cuda|device|stream|kernel", re.IGNORECASE)
_HIP_ARGUMENTS = ("kernel", "grid", "block", "shared_memory", "src", "dst", "size")
_THREAD_TITLE = re.compile(r"thread -?\d+ \((.*)\)\s*", re.DOTALL)


@dataclass
class HipFacts:
    """What the calls say about the GPU events of a ROCm trace."""

    has_calls: bool = False
    whole_grid_launches: list[int] = field(default_factory=list)
    """Correlation ids."""
    allocating_devices: set[int] = field(default_factory=set)


class HostEvents:
    def __init__(self, builder: ProcessBuilder, devices: Devices) -> None:
        self._builder = builder
        self._devices = devices
        self.hip = HipFacts()
        self._stacks = PythonStacks(builder.writer)
        self._operators = Operators(builder.writer)
        self._pids: Counter[Id] = Counter()
        self._process_names: dict[Id, str] = {}
        self._thread_names: dict[tuple[Id, int], str] = {}

    def add(self, category: str, events: Sequence[Event]) -> None:
        self._pids.update([event.pid for event in events])
        if category in _CALL_CATEGORIES:
            # Kineto files HIP calls under CUDA's category.
            hip = [event for event in events if event.name.startswith(("hip", "__hip"))]
            cuda = [event for event in events if not event.name.startswith(("hip", "__hip"))]
            self._add_calls(f"CUDA_{_CALL_CATEGORIES[category]}_API", cuda)
            self._add_hip_calls(hip)
        elif category in ("cpu_op", "operator"):
            annotations = [event for event in events if event.name.startswith(_ANNOTATIONS)]
            if annotations:
                self._add_ranges(MARKER_RANGE, annotations)
                events = [event for event in events if not event.name.startswith(_ANNOTATIONS)]
            self._add_ranges("cpu_op", events)
        else:
            self._add_ranges(_RENAMED.get(category, category), events)

    def add_names(self, events: Sequence[Event]) -> None:
        for event in events:
            name = str(event.args.name or "")
            if event.name == "process_name":
                self._process_names[event.pid] = name
            elif event.name == "thread_name":
                title = _THREAD_TITLE.fullmatch(name)
                self._thread_names[event.pid, thread_number(event.tid)] = (
                    title[1] if title else name
                )

    def add_instants(self, events: Sequence[Event]) -> None:
        """Allocations are kept. Instants without a category mark the profiler's own window."""
        others = [event.name for event in events if event.name not in _MEMORY_TABLES and event.cat]
        for name, table in _MEMORY_TABLES.items():
            self._add_tensor_events(table, [event for event in events if event.name == name])
        self._builder.writer.lose(UNSUPPORTED, len(others), "instant events")
        events = [event for event in events if event.name == "[memory]"]
        change = integers([event.args.allocated for event in events])
        devices = integers([event.args.allocated_on for event in events])
        self.hip.allocating_devices.update(devices[devices >= 0].tolist())
        agents = self._devices.agent_rows(devices)
        columns = {
            "start": starts(events),
            "end": starts(events),
            "tid": _threads(events),
            "agent_id": np.where(agents == NULL, HOST_ROW, agents),
            "address": integers([event.args.address for event in events]),
            "size": np.abs(change),
        }
        self._builder.add_allocations(columns, is_free=change < 0)

    def _add_tensor_events(self, table: str, events: Sequence[Event]) -> None:
        events = [event for event in events if integer(event.args.allocated_on) >= 0]
        arguments = [event.args for event in events]
        columns = {
            "timestamp": starts(events),
            "tid": _threads(events),
            "agent_id": self._devices.agent_rows(integers([a.allocated_on for a in arguments])),
            "size": integers([a.allocated for a in arguments]),
            "allocated": integers([a.total_allocated for a in arguments]),
            "reserved": integers([a.total_reserved for a in arguments]),
        }
        if table == _MEMORY_TABLES["[memory]"]:
            columns["address"] = integers([a.address for a in arguments])
        is_whole = np.all(
            [columns[key] != NULL for key in ("timestamp", "agent_id", "size")], axis=0
        )
        self._builder.writer.insert(table, **rows_of(columns, is_whole))
        # Such an allocation is counted when it becomes a row of rocpd_memory_allocate.
        if table == _MEMORY_TABLES["[OutOfMemory]"]:
            lacking = int(np.sum(~is_whole))
            self._builder.writer.lose(
                UNUSABLE, lacking, "out-of-memory events with no time or size"
            )

    def finish(self) -> None:
        self._stacks.finish()
        self._operators.finish(self._stacks)
        builder = self._builder
        pids = [pid for pid, _ in self._pids.most_common() if integer(pid) > 0]
        if len(pids) > 1:
            text = f"the file holds events of {len(pids)} processes, which are shown as one"
            builder.writer.note("import", text)
        if pids:
            builder.pid = integer(pids[0])
            builder.command = self._process_names.get(pids[0], "")
            names = self._thread_names.items()
            builder.thread_names = {tid: name for (pid, tid), name in names if pid == pids[0]}

    def count_events_on_gpu_tracks(self) -> None:
        """A trace by an unknown writer must not pass for one in which the GPU did nothing."""
        for pid, count in self._pids.items():
            if _GPU_TRACK.match(title := (self._process_names.get(pid) or str(pid)).lstrip("/")):
                detail = f"events of {title!r}, which have no category that says what they are"
                self._builder.writer.lose(UNSUPPORTED_ON_GPU, count, detail)

    def _add_ranges(self, category: str, events: Sequence[Event]) -> None:
        columns = self._columns(events)
        ids = self._builder.add_regions(category, columns)
        if category == "python_function":
            self._stacks.add_frames([event.name for event in events], columns)
            return
        if category == "cpu_op":
            self._operators.add(ids, columns, events)
        # Before PyTorch 1.11, with_stack gave each operator its whole stack.
        if stacked := [row for row, event in enumerate(events) if event.args.call_stack]:
            stacks = [str(events[row].args.call_stack) for row in stacked]
            self._stacks.add_frames(stacks, rows_of(columns, stacked), whole=True)
        shaped = [row for row, e in enumerate(events) if e.args.dims or e.args.old_dims]
        arguments = (events[row].args for row in shaped)
        values = [(a.dims or a.old_dims, a.types, a.strides, a.values) for a in arguments]
        self._builder.add_arguments(ids[shaped], _OPERATOR_ARGUMENTS, list(chain(*values)))

    def _add_calls(self, category: str, events: Sequence[Event]) -> Ints:
        columns = self._columns(events)
        columns["stack_id"] = integers([event.args.correlation for event in events])
        ids = self._builder.add_regions(category, columns)
        self._stacks.add_calls(ids, columns)
        return ids

    def _add_hip_calls(self, events: Sequence[Event]) -> None:
        ids = self._add_calls("HIP_RUNTIME_API", events)
        self.hip.has_calls |= bool(events)
        self.hip.whole_grid_launches += [
            integer(event.args.correlation) for event in events if takes_whole_grid(event.name)
        ]
        cells = chain.from_iterable(attrgetter(*_HIP_ARGUMENTS)(event.args) for event in events)
        values = [b"" if cell in (None, NULL) else str(cell).encode() for cell in cells]
        self._builder.add_arguments(ids, _HIP_ARGUMENTS, values)

    def _columns(self, events: Sequence[Event]) -> Columns:
        return intervals(events) | {
            "tid": _threads(events),
            "name_id": self._builder.writer.strings([event.name for event in events]),
            "correlation_id": external_ids(events),
        }


def operator_category(name: str) -> str:
    return MARKER_RANGE if name.startswith(_ANNOTATIONS) else "cpu_op"


def _threads(events: Sequence[Event]) -> Ints:
    tids = integers([event.tid for event in events])
    return integers([thread_number(event.tid) for event in events]) if NULL in tids else tids


def thread_number(tid: Id) -> int:
    """A thread that has only a title gets a number made from it."""
    number = integer(tid)
    return zlib.crc32(str(tid).encode()) if number == NULL else number
