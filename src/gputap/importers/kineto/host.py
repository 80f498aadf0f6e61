"""Kineto's events on CPU threads: calls, operators, annotations, Python frames and allocations."""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from operator import attrgetter

import numpy as np

from gputap._native.sqlite import Ints
from gputap.importers.builder import (
    MARKER_RANGE,
    UNSUPPORTED,
    Columns,
    ProcessBuilder,
    integer,
    integers,
)
from gputap.importers.devices import HOST_ROW, Devices
from gputap.importers.kineto.events import Event, intervals, starts
from gputap.model import NULL

_CALL_CATEGORIES = {"cuda_runtime": "RUNTIME", "runtime": "RUNTIME", "cuda_driver": "DRIVER"}
_RENAMED = {"user_annotation": MARKER_RANGE, "operator": "cpu_op", "": "host"}
_OPERATOR_ARGUMENTS = {
    "Input Dims": "dims",
    "Input type": "types",
    "Input Strides": "strides",
    "Concrete Inputs": "values",
}
_HIP_ARGUMENTS = ("kernel", "grid", "block", "shared_memory", "src", "dst", "size")
_THREAD_TITLE = re.compile(r"thread -?\d+ \((.*)\)\s*", re.DOTALL)


class HostEvents:
    def __init__(self, builder: ProcessBuilder, devices: Devices) -> None:
        self._builder = builder
        self._devices = devices
        self._pids: Counter[int | str] = Counter()
        self._process_names: dict[int | str, str] = {}
        self._thread_names: dict[tuple[int | str, int], str] = {}

    def add(self, category: str, events: Sequence[Event]) -> None:
        self._pids.update([event.pid for event in events])
        if category in _CALL_CATEGORIES:
            # Kineto files HIP calls under CUDA's category.
            hip = [event for event in events if event.name.startswith(("hip", "__hip"))]
            cuda = [event for event in events if not event.name.startswith(("hip", "__hip"))]
            self._add_calls(f"CUDA_{_CALL_CATEGORIES[category]}_API", cuda)
            self._add_hip_arguments(self._add_calls("HIP_RUNTIME_API", hip), hip)
            return
        ids = self._builder.add_regions(_RENAMED.get(category, category), self._columns(events))
        shaped = [row for row, event in enumerate(events) if event.args.dims]
        take = attrgetter(*_OPERATOR_ARGUMENTS.values())
        values = list(chain.from_iterable([take(events[row].args) for row in shaped]))
        self._builder.add_arguments(ids[shaped], list(_OPERATOR_ARGUMENTS), values)

    def add_names(self, events: Sequence[Event]) -> None:
        for event in events:
            name = str(event.args.name or "")
            if event.name == "process_name":
                self._process_names[event.pid] = name
            elif event.name == "thread_name":
                title = _THREAD_TITLE.fullmatch(name)
                self._thread_names[event.pid, _thread(event.tid)] = title[1] if title else name

    def add_instants(self, events: Sequence[Event]) -> None:
        """Allocations are kept. Instants without a category mark the profiler's own window."""
        others = [event.name for event in events if event.name != "[memory]" and event.cat]
        self._builder.writer.lose(UNSUPPORTED, len(others), "instant events")
        events = [event for event in events if event.name == "[memory]"]
        change = integers([event.args.allocated for event in events])
        agents = self._devices.agent_rows(integers([event.args.allocated_on for event in events]))
        columns = {
            "start": starts(events),
            "end": starts(events),
            "tid": _threads(events),
            "agent_id": np.where(agents == NULL, HOST_ROW, agents),
            "address": integers([event.args.address for event in events]),
            "size": np.abs(change),
        }
        self._builder.add_allocations(columns, is_free=change < 0)

    def finish(self) -> None:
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

    def _add_calls(self, category: str, events: Sequence[Event]) -> Ints:
        columns = self._columns(events)
        columns["stack_id"] = integers([event.args.correlation for event in events])
        return self._builder.add_regions(category, columns)

    def _add_hip_arguments(self, ids: Ints, events: Sequence[Event]) -> None:
        cells = chain.from_iterable(attrgetter(*_HIP_ARGUMENTS)(event.args) for event in events)
        values = [b"" if cell in (None, NULL) else str(cell).encode() for cell in cells]
        self._builder.add_arguments(ids, _HIP_ARGUMENTS, values)

    def _columns(self, events: Sequence[Event]) -> Columns:
        return intervals(events) | {
            "tid": _threads(events),
            "name_id": self._builder.writer.strings([event.name for event in events]),
            "correlation_id": integers([event.args.external_id for event in events]),
        }


def _threads(events: Sequence[Event]) -> Ints:
    tids = integers([event.tid for event in events])
    return integers([_thread(event.tid) for event in events]) if NULL in tids else tids


def _thread(tid: int | str) -> int:
    """A thread that has only a title gets a number made from it."""
    number = integer(tid)
    return zlib.crc32(str(tid).encode()) if number == NULL else number
