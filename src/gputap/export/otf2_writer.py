"""The child process of `otf2.py`. It writes a location for each thread and stream."""

import functools
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import otf2

from gputap._native.sqlite import Ints
from gputap._native.timeline import Lanes
from gputap.errors import TraceError
from gputap.model import MARKER_CATEGORY, process_label, thread_label
from gputap.store.columns import Events, Work, map_rows
from gputap.store.reader import ProcessTrace

_SMALLEST_CHUNK = 256 * 1024
_LONGEST_NAME = 1 << 19
_PARADIGMS = {"cuda_api": "CUDA", "hip_api": "HIP", "hsa_api": "HIP", MARKER_CATEGORY: "USER"}
_ROLES = {"kernel_dispatch": "KERNEL", "memory_copy": "DATA_TRANSFER"}


def main() -> None:
    described, folder, name, by_queue = pickle.load(sys.stdin.buffer)
    with otf2.writer.open(
        str(folder), name, timer_resolution=10**9, chunk_size_events=_SMALLEST_CHUNK
    ) as archive:
        regions = functools.cache(functools.partial(_define_region, archive.definitions))
        for tables, naming in described:
            _ProcessWriter(archive, regions, ProcessTrace(tables, naming), by_queue).write()


def _define_region(definitions: Any, name: str, category: str) -> Any:
    return definitions.region(
        _text(name),
        description=_text(category),
        region_role=getattr(otf2.RegionRole, _ROLES.get(category, "FUNCTION")),
        paradigm=getattr(otf2.Paradigm, _PARADIGMS.get(category, "UNKNOWN")),
    )


def _text(name: str) -> str:
    """OTF2's strings end at a NUL, and must fit a chunk of its definitions."""
    return name[:_LONGEST_NAME].replace("\0", "\\x00")


@dataclass
class _Location:
    """Its events must nest and come in time order."""

    events: Any
    entered: list[tuple[int, Any]] = field(default_factory=list)

    def enter(self, start: int, end: int, region: Any) -> None:
        self.leave_until(start)
        self.events.enter(start, region)
        self.entered.append((end, region))

    def leave_until(self, time: float) -> None:
        while self.entered and self.entered[-1][0] <= time:
            self.events.leave(*self.entered.pop())


class _ProcessWriter:
    def __init__(
        self, archive: Any, region: Callable[[str, str], Any], process: ProcessTrace, by_queue: bool
    ) -> None:
        self._archive, self._region = archive, region
        self._process, self._by_queue = process, by_queue
        self._lanes = Lanes()
        self._tracks: dict[tuple[int, int], int] = {}
        self._described: list[dict[str, Any]] = []
        self._locations: dict[tuple[int, int], _Location] = {}
        definitions, info = archive.definitions, process.info
        self._node = definitions.system_tree_node(_text(info.host or "host"), class_name="node")
        self._name = _text(f"{process_label(info)} (pid {info.pid})")
        self._group = definitions.location_groups.create(self._name, system_tree_parent=self._node)
        self._device = functools.cache(self._define_device)

    def write(self) -> None:
        for part in self._process.parts():
            host = [part.regions, part.marks]
            tracks = [map_rows(self._thread, rows.thread) for rows in host]
            self._write(host, tracks, [rows.category for rows in host], may_nest=True)
            work: list[Work] = [part.kernels, part.copies]
            tracks = [
                map_rows(self._stream, rows.agent, rows.queue if self._by_queue else rows.stream)
                for rows in work
            ]
            kinds = [np.full(len(r), part.code(k)) for r, k in zip(work, _ROLES, strict=True)]
            self._write(work, tracks, kinds, may_nest=False)
        for location in self._locations.values():
            location.leave_until(float("inf"))

    def _write(
        self, tables: Sequence[Events], tracks: list[Ints], kinds: list[Ints], *, may_nest: bool
    ) -> None:
        pieces = [
            np.stack([track, rows.start, rows.end, rows.name, kind])[:, rows.is_timed]
            for rows, track, kind in zip(tables, tracks, kinds, strict=True)
        ]
        columns, names = np.concatenate(pieces, axis=1), self._process.names
        columns[1:3] = self._process.tables.shifted(columns[1:3])
        lanes, order = self._lanes.assign(*columns[:3], may_nest=may_nest)
        for lane, track, start, end, name, kind in zip(
            lanes[order].tolist(), *columns[:, order].tolist(), strict=True
        ):
            self._location(track, lane).enter(start, end, self._region(names[name], names[kind]))

    def _location(self, track: int, lane: int) -> _Location:
        if (track, lane) not in self._locations:
            described = dict(self._described[track])
            name = _text(described.pop("name")) + (f" (overlapping {lane})" if lane else "")
            location = self._archive.definitions.locations.create(name, **described)
            self._locations[track, lane] = _Location(
                self._archive.event_writer_from_location(location)
            )
        return self._locations[track, lane]

    def _thread(self, row: int) -> int:
        thread, name = self._process.threads.get(row), "Unknown thread"
        if thread:
            name = f"{thread_label(self._process.info, thread)} {thread.system_tid}"
        return self._track((-1, row), name=name, group=self._group)

    def _stream(self, agent: int, row: int) -> int:
        names = self._process.queues if self._by_queue else self._process.streams
        kind = otf2.LocationType.ACCELERATOR_STREAM
        name = names.get(row, "Unknown")
        return self._track((agent, row), name=name, group=self._device(agent), type=kind)

    def _track(self, key: tuple[int, int], **described: Any) -> int:
        if key not in self._tracks:
            self._tracks[key] = len(self._described)
            self._described.append(described)
        return self._tracks[key]

    def _define_device(self, agent: int) -> Any:
        return self._archive.definitions.location_groups.create(
            _text(f"{self._process.agent_label(agent) or 'GPU'} of {self._name}"),
            location_group_type=otf2.LocationGroupType.ACCELERATOR,
            system_tree_parent=self._node,
            creating_location_group=self._group,
        )


if __name__ == "__main__":
    try:
        main()
    except TraceError as error:
        sys.exit(str(error))
