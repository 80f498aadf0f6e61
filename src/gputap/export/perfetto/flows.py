"""Arrows from each call to the GPU work that it issued, numbered as that work's event."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.export.perfetto.timeline import Slices
from gputap.store.columns import SortedIndex
from gputap.store.reader import ProcessTrace

_EVENT_BITS = 40


class Flows:
    def __init__(self, process: ProcessTrace, sequence: int) -> None:
        self._base = sequence << _EVENT_BITS
        found = [np.empty((2, 0), np.int64)]
        for table in ("rocpd_kernel_dispatch", "rocpd_memory_copy", "rocpd_hip_event"):
            for chunk in process.tables.chunks(table, {"event_id": "int"}):
                events = chunk["event_id"]
                (stack_id,) = process.tables.of_events("rocpd_event", events, "stack_id")
                found.append(np.stack([stack_id, events])[:, stack_id > 0])
        self._work_of_call = SortedIndex(*np.concatenate(found, axis=1))

    def from_calls(self, slices: Slices, stack_id: Ints) -> None:
        rows, events = self._work_of_call.every(stack_id)
        slices.flows(rows, self._base ^ events)

    def to_work(self, slices: Slices, event_id: Ints) -> None:
        rows = np.flatnonzero(event_id >= 0)
        slices.flows(rows, self._base ^ event_id[rows])
