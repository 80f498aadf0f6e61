"""Reads counters: values over time, values of each dispatch, and the memory held."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, Kind
from gputap.model import NULL
from gputap.store.columns import distinct_rows, find_rows, look_up, pick
from gputap.store.reader import ProcessTrace
from gputap.store.rocprof_sys import Metric, corrected, stores_raw_units

_LEVELS = {
    "REAL": "Memory held",
    "VIRTUAL": "Virtual memory held",
    "SCRATCH": "Scratch memory held",
}
HELD = frozenset(_LEVELS.values())
"""The names of the series that `memory_held` gives."""
TENSOR_MEMORY = "Tensor memory"
"""Begins the names of those of `tensor_memory`."""
_VALUES: dict[str, Kind] = {"event_id": "int", "pmc_id": "int", "sample_id": "int", "value": "real"}


@dataclass(frozen=True)
class Series:
    """`agent` and `thread` are rows of the info tables, or NULL."""

    name: str
    unit: str
    agent: int
    thread: int
    time: Ints
    value: NDArray[np.float64]


@dataclass(frozen=True)
class EventCounters:
    """One row for each event and counter: the sum over the counter's hardware instances."""

    row: Ints
    """Into the events that were asked about."""
    name: Ints
    value: NDArray[np.float64]


class Counters:
    def __init__(self, process: ProcessTrace) -> None:
        self._process = process
        self._described = {row["id"]: row for row in process.tables.rows("rocpd_info_pmc")}
        self._ids = np.array(list(self._described), np.int64)
        self._names = process.codes([row["name"] or "" for row in self._described.values()])

    def of_events(self, events: Ints) -> EventCounters:
        event_id, counter, sample, value = self._process.tables.arrays(
            "rocpd_pmc_event", _VALUES, events=events
        )
        rows = find_rows(events, event_id)
        kept = (rows >= 0) & (sample == NULL) & np.isfinite(value)
        rows, names = rows[kept], look_up(self._ids, self._names, counter[kept], missing=0)
        width = len(self._process.names)
        keys, group = np.unique(rows * width + names, return_inverse=True)
        sums = np.bincount(group, value[kept], len(keys)).astype(np.float64)
        return EventCounters(keys // width, keys % width, sums)

    def over_time(self, part: ProcessTrace) -> Iterator[Series]:
        """The sampled counters of one of the process's `parts`."""
        tables = part.tables
        ids, events, tracks, times = tables.integers(
            "rocpd_sample", "id", "event_id", "track_id", "timestamp"
        )
        event_id, counter, sample, value = tables.arrays("rocpd_pmc_event", _VALUES, events=events)
        # Several counters and samples may share one event, and then they share its time too.
        rows = np.where(sample != NULL, find_rows(ids, sample), find_rows(events, event_id))
        kept = (rows >= 0) & np.isfinite(value)
        rows, counter, value = rows[kept], counter[kept], value[kept]
        track_ids, owners = tables.integers("rocpd_track", "id", "tid")
        threads = look_up(track_ids, owners, tracks[rows])
        for (pmc, thread), chosen in _groups(counter, threads):
            if row := self._described.get(pmc):
                agent = NULL if row["agent_id"] is None else row["agent_id"]
                stored = Metric(
                    row["name"] or "", row["units"] or "", times[rows[chosen]], value[chosen]
                )
                for metric in corrected(stored, self._has_raw_units):
                    yield Series(metric.name, metric.unit, agent, thread, metric.time, metric.value)

    @cached_property
    def _has_raw_units(self) -> bool:
        return stores_raw_units(self._process.tables, self._described)


def memory_held(process: ProcessTrace) -> Iterator[Series]:
    """Bytes allocated and not yet freed. What was allocated before the recording is unknown."""
    whole = process.tables.unselected()
    for level, name in _LEVELS.items():
        columns = ("end", "address", "size", "agent_id")
        where = f"ifnull(level, 'REAL') = '{level}' AND type"
        taken, freed = (
            np.stack(whole.integers("rocpd_memory_allocate", *columns, where=f"{where} {test}"))
            for test in ("IN ('ALLOC', 'REALLOC')", "IN ('FREE', 'RECLAIM')")
        )
        # A free may come with no size or agent, so it takes those of its address's last allocation.
        freed[2] = 0
        both = np.concatenate([taken, freed], axis=1)
        time, address, size, agent = both[:, np.lexsort((both[0], both[1]))]
        before = np.arange(len(time)) - 1
        before[1:][address[1:] != address[:-1]] = -1
        change = size - pick(size, before, 0)
        agent = np.where(size > 0, agent, pick(agent, before))
        order = np.argsort(time, kind="stable")
        order = order[change[order] != 0]
        for (owner,), chosen in _groups(agent[order]):
            times, held = time[order[chosen]], np.cumsum(change[order[chosen]], dtype=np.float64)
            if window := process.tables.window:
                first = max(np.searchsorted(times, window.start_ns, "right") - 1, 0)
                inside = slice(first, np.searchsorted(times, window.end_ns, "right"))
                times, held = np.maximum(times[inside], window.start_ns), held[inside]
            yield Series(name, "bytes", owner, NULL, times, held)


def tensor_memory(process: ProcessTrace) -> Iterator[Series]:
    """The totals of PyTorch's caching allocator."""
    for column in ("allocated", "reserved"):
        time, agent, size = process.tables.integers(
            "gputap_tensor_allocation", "timestamp", "agent_id", column, where=f"{column} >= 0"
        )
        for (owner,), rows in _groups(agent):
            rows = rows[np.argsort(time[rows], kind="stable")]
            rows = rows[np.diff(size[rows], prepend=-1) != 0]
            name, value = f"{TENSOR_MEMORY} {column}", size[rows].astype(np.float64)
            yield Series(name, "bytes", owner, NULL, time[rows], value)


def every_series(process: ProcessTrace) -> Iterator[Series]:
    yield from memory_held(process)
    if not process.tables.is_empty("rocpd_pmc_event"):
        counters = Counters(process)
        for part in process.parts():
            yield from counters.over_time(part)


def _groups(*columns: Ints) -> Iterator[tuple[list[int], Ints]]:
    """Each distinct row, and where it occurs."""
    codes, distinct = distinct_rows(*columns)
    places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
    return zip(distinct, places, strict=False)
