"""One process of a trace, read the same way whichever rocpd dialect holds it."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints, Kind, Texts
from gputap.model import MARKER_CATEGORY, NULL, SAMPLING_CATEGORIES
from gputap.store.catalog import Catalog, Naming
from gputap.store.columns import (
    Copies,
    Kernels,
    Regions,
    SortedIndex,
    Work,
    distinct_rows,
    find_rows,
    look_up,
    pick,
)
from gputap.store.enclosing import enclosing_markers
from gputap.store.layout import find_processes
from gputap.store.stacks import Stacks
from gputap.store.tables import Tables, literal

PART_ROWS = 1 << 16
KERNEL_NAME_COLUMNS = ("event_id", "kernel_id", "region_name_id")
LARGE_TABLES = ["rocpd_region", "rocpd_kernel_dispatch", "rocpd_memory_copy", "rocpd_sample"]
_READ_PER_PART = ("regions", "kernels", "copies", "marks")


class ProcessTrace(Catalog):
    """Each table is read when first asked for. Rows come in no particular order."""

    def __init__(self, tables: Tables, naming: Naming | None = None) -> None:
        super().__init__(tables, naming or Naming())
        self.stacks = Stacks(tables)
        self._stream_gpus: dict[int, int] = {}

    def parts(self) -> Iterator[Self]:
        """This process in pieces of bounded size, by start time. They share `names`."""
        pieces = self.tables.split(LARGE_TABLES, PART_ROWS)
        if len(pieces) > 1:
            # What is read before the copy is read once for all.
            _ = self._strings, self.threads, self.agents, self.kernel_symbols, self.info
            _ = self.naming.by_marker and self._enclosing_markers
        yield from map(self.with_tables, pieces)

    def with_tables(self, tables: Tables) -> Self:
        """Another selection of this process's events. It shares `names`."""
        other = copy.copy(self)
        other.tables = tables
        for name in _READ_PER_PART:
            vars(other).pop(name, None)
        return other

    def in_categories(self, regions: Regions, *categories: str) -> NDArray[np.bool_]:
        return np.isin(regions.category, [self.code(category) for category in categories])

    @cached_property
    def regions(self) -> Regions:
        event_id, name_id, *rest = self.tables.integers(
            "rocpd_region", "event_id", "name_id", "tid", "start", "end"
        )
        return self._described(event_id, name_id, *rest)

    @cached_property
    def marks(self) -> Regions:
        """Instants: the samples that are neither a counter's value nor a frame of a stack."""
        event_id, track, time = self.tables.integers(
            "rocpd_sample", "event_id", "track_id", "timestamp"
        )
        (counted,) = self.tables.integers("rocpd_pmc_event", "event_id", events=event_id)
        kept = find_rows(counted, event_id) < 0
        tracks, name_id, thread = self.tables.integers("rocpd_track", "id", "name_id", "tid")
        rows = find_rows(tracks, track[kept])
        marks = self._described(
            event_id[kept], pick(name_id, rows), pick(thread, rows), time[kept], time[kept]
        )
        return marks.take(~self.in_categories(marks, *SAMPLING_CATEGORIES))

    @cached_property
    def kernels(self) -> Kernels:
        return self.kernels_with()[0]

    @cached_property
    def copies(self) -> Copies:
        return self.copies_with()[0]

    def kernels_with(self, *extra: str) -> tuple[Kernels, dict[str, Ints]]:
        """The kernels, and more integer columns of rocpd_kernel_dispatch."""
        plain = ("tid", "start", "end", "agent_id", "stream_id", "queue_id", "dispatch_id")
        read = self._read("rocpd_kernel_dispatch", *KERNEL_NAME_COLUMNS, *plain, *extra)
        name = self.kernel_names(read)
        return Kernels(
            read["event_id"], read["stack_id"], name, *map(read.__getitem__, plain)
        ), read

    def copies_with(self, *extra: str) -> tuple[Copies, dict[str, Ints]]:
        """The copies, and more integer columns of rocpd_memory_copy."""
        when, where = ("tid", "start", "end"), ("stream_id", "queue_id", "size")
        sides = ("src_agent_id", "dst_agent_id")
        read = self._read("rocpd_memory_copy", "name_id", *when, *where, *sides, *extra)
        source, target = map(read.__getitem__, sides)
        gpus = [agent.row for agent in self.agents.values() if agent.type == "GPU"]
        agent = np.where(np.isin(source, gpus), source, target)
        # Early rocprof-sys gives a copy to the host a CPU at both ends.
        if not np.all(is_known := np.isin(agent, gpus)):
            of_stream = look_up(*self._gpu_of_stream, read["stream_id"])
            agent = np.where(is_known | (of_stream == NULL), agent, of_stream)
        copies = Copies(
            *(read["event_id"], read["stack_id"], self.string_codes(read["name_id"])),
            *map(read.__getitem__, when),
            *(agent, *map(read.__getitem__, where)),
        )
        return copies, read

    def other_work(self, table: str, *extra: str) -> tuple[Work, dict[str, Ints]]:
        """As `kernels_with`, for a table that only some dialects have, such as rocpd_hip_event."""
        plain = ("tid", "start", "end", "agent_id", "stream_id", "queue_id")
        read = self._read(table, "name_id", *plain, *extra)
        name = self.string_codes(read["name_id"])
        return Work(read["event_id"], read["stack_id"], name, *map(read.__getitem__, plain)), read

    def kernel_names(self, read: Mapping[str, Ints]) -> Ints:
        """From the `KERNEL_NAME_COLUMNS` of rocpd_kernel_dispatch."""
        names = self.symbol_codes(read["kernel_id"])
        if not self.naming.by_marker:
            return names
        (stack_id,) = self.tables.of_events("rocpd_event", read["event_id"], "stack_id")
        stored = self.string_codes(read["region_name_id"])
        markers = np.where(stored > 0, stored, self._enclosing_markers.first(stack_id))
        return np.where(markers > 0, markers, names)

    def region_names(self, event_id: Ints, name_id: Ints, category: Ints) -> Ints:
        """rocprofv3 names a range after the ROCTx function and keeps its text in the event."""
        names = self.string_codes(name_id)
        if self.tables.format_version >= 2:
            # There the event only repeats the name.
            return names
        is_marker = category == self.code(MARKER_CATEGORY)
        for events, index, details in self.details(event_id[is_marker]):
            texts = [self.code(str(d["message"])) if "message" in d else NULL for d in details]
            message = look_up(events, np.array(texts, np.int64)[index], event_id)
            names = np.where(is_marker & (message != NULL), message, names)
        return names

    def details(self, events: Ints) -> Iterator[tuple[Ints, Ints, list[dict[str, Any]]]]:
        """Chunks of (event_id, index, objects): the extdata of those of `events` that have any."""
        kinds: dict[str, Kind] = {"id": "int", "extdata": "text"}
        for chunk in self.tables.chunks("rocpd_event", kinds, "extdata != '{}'", events):
            index, texts = chunk["extdata"].factorize()
            yield chunk["id"], index, [json_object(text) for text in texts]

    def arguments(
        self, names: Sequence[str], events: Ints | None = None
    ) -> Iterator[tuple[Ints, Texts, Texts]]:
        """Chunks of (event_id, name, value) for the arguments with these names.

        With `events`, most rows of other events are skipped.
        """
        return self._arguments(f"name IN ({', '.join(map(literal, names))})", events)

    def arguments_of(self, events: Ints) -> Iterator[tuple[Ints, Texts, Texts]]:
        """As `arguments`, for all those of these events. Some of other events come too."""
        return self._arguments("1", events)

    def _arguments(self, where: str, events: Ints | None) -> Iterator[tuple[Ints, Texts, Texts]]:
        kinds: dict[str, Kind] = {"event_id": "int", "name": "text", "value": "text"}
        for chunk in self.tables.chunks("rocpd_arg", kinds, where, events):
            yield chunk["event_id"], chunk["name"], chunk["value"]

    @property
    def _gpu_of_stream(self) -> tuple[Ints, Ints]:
        """For each stream whose kernels all ran on one GPU."""
        if not self._stream_gpus:
            kinds: dict[str, Kind] = {"stream_id": "int", "agent_id": "int"}
            for chunk in self.tables.unselected().chunks("rocpd_kernel_dispatch", kinds):
                for stream, gpu in distinct_rows(*chunk.values())[1]:
                    is_same = self._stream_gpus.setdefault(stream, gpu) == gpu
                    self._stream_gpus[stream] = gpu if is_same else NULL
        streams, gpus = np.array(list(self._stream_gpus.items()), np.int64).reshape(-1, 2).T
        return streams, gpus

    @cached_property
    def _enclosing_markers(self) -> SortedIndex:
        """The name of the innermost marker range around each call, by its stack_id."""
        whole = copy.copy(self)
        whole.tables, whole.naming = self.tables.unselected(), Naming()
        return enclosing_markers(whole, ((part.tables, part.regions) for part in whole.parts()))

    def _read(self, table: str, *names: str) -> dict[str, Ints]:
        unique = dict.fromkeys(["event_id", *names])
        read = dict(zip(unique, self.tables.integers(table, *unique), strict=True))
        (stack_id,) = self.tables.of_events("rocpd_event", read["event_id"], "stack_id")
        return {**read, "stack_id": np.maximum(stack_id, 0)}

    def _described(self, event_id: Ints, name_id: Ints, *thread_and_times: Ints) -> Regions:
        category_id, stack_id, parent = self.tables.of_events(
            "rocpd_event", event_id, "category_id", "stack_id", "parent_stack_id"
        )
        category = self.category_codes(category_id)
        name = self.region_names(event_id, name_id, category)
        rest = (*thread_and_times, category, np.maximum(parent, 0))
        return Regions(event_id, np.maximum(stack_id, 0), name, *rest)


def json_object(text: str | None) -> dict[str, Any]:
    """Empty for anything else: rocprof-sys leaves empty strings in its JSON columns."""
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def read_database(path: Path, imported_from: Sequence[Path] = ()) -> list[ProcessTrace]:
    found = find_processes(path)
    return [ProcessTrace(replace(tables, imported_from=tuple(imported_from))) for tables in found]


def input_files(processes: Sequence[ProcessTrace]) -> list[Path]:
    """The files that the user named, which no output may replace."""
    return [path for p in processes for path in p.tables.imported_from or [p.tables.path]]
