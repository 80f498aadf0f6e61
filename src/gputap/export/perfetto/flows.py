"""Arrows between slices. One from a call to its GPU work is numbered as that work's event."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.export.perfetto.timeline import Slices
from gputap.store.columns import SortedIndex
from gputap.store.reader import ProcessTrace

_EVENT_BITS = 40


class Flows:
    def __init__(self, process: ProcessTrace, sequence: int) -> None:
        self._base = sequence << _EVENT_BITS
        self._next = 1 << _EVENT_BITS - 1
        found = [np.empty((2, 0), np.int64)]
        for table in ("rocpd_kernel_dispatch", "rocpd_memory_copy", "rocpd_hip_event"):
            for chunk in process.tables.chunks(table, {"event_id": "int"}):
                events = chunk["event_id"]
                (stack_id,) = process.tables.of_events("rocpd_event", events, "stack_id")
                found.append(np.stack([stack_id, events])[:, stack_id > 0])
        self._of_calls = [SortedIndex(*np.concatenate(found, axis=1))]
        self._of_work: list[SortedIndex] = []

    def new_ids(self, count: int) -> Ints:
        """For other arrows. Give each to two slices, directly or through `add_to_*`."""
        self._next += count
        return self._base ^ np.arange(self._next - count, self._next)

    def add_to_calls(self, stack_id: Ints, ids: Ints) -> None:
        self._of_calls.append(SortedIndex(stack_id[stack_id > 0], self._base ^ ids[stack_id > 0]))

    def add_to_work(self, event_id: Ints, ids: Ints) -> None:
        self._of_work.append(SortedIndex(event_id[event_id >= 0], ids[event_id >= 0]))

    def draw_on_calls(self, slices: Slices, stack_id: Ints) -> None:
        for index in self._of_calls:
            rows, numbers = index.every(stack_id)
            slices.flows(rows, self._base ^ numbers)

    def draw_launches(self, slices: Slices, event_id: Ints) -> None:
        """The arrows from calls. A negative event gets none."""
        rows = np.flatnonzero(event_id >= 0)
        slices.flows(rows, self._base ^ event_id[rows])

    def draw_on_work(self, slices: Slices, event_id: Ints) -> None:
        for index in self._of_work:
            slices.flows(*index.every(event_id))
