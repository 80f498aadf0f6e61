"""The spool's files of hardware counters: a description, and each set's samples in segments."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from gputap.model import HardwareCounter
from gputap.spool.folder import Spool, replace_file

_SEGMENTS = "samples-counters-"
_DESCRIPTION = "counters.json"
_SEGMENT_BYTES = 16 << 20
_SEGMENTS_PER_WINDOW = 10


@dataclass
class SampledGpu:
    """What happened to the sampling of one GPU."""

    failure: str = ""
    dropped: int = 0
    other_processes: int = 0
    """The most that had a context on it at one time."""
    remarks: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CounterSet:
    gpu: str
    counters: list[HardwareCounter]


@dataclass
class Description:
    gpus: dict[str, SampledGpu] = field(default_factory=dict)
    """By UUID."""
    sets: list[CounterSet] = field(default_factory=list)


def row_type(counters: int) -> np.dtype[np.void]:
    return np.dtype([("start", "<i8"), ("end", "<i8"), ("values", "<f8", (counters,))])


@dataclass
class _Segment:
    path: Path
    start_ns: int
    end_ns: int
    size: int = 0


class CounterWriter:
    """Raises OSError when the disk is full."""

    def __init__(self, spool: Spool, window: float | None) -> None:
        """With a `window` in seconds, older rows are deleted."""
        self.description = Description()
        self.size = 0
        self._folder = spool.path
        self._window_ns = window and int(window * 1e9)
        self._segments: dict[int, deque[_Segment]] = {}

    def save_description(self) -> None:
        replace_file(self._folder / _DESCRIPTION, msgspec.json.encode(self.description))

    def append(self, counter_set: CounterSet, end_ns: int, rows: bytes) -> None:
        if counter_set not in self.description.sets:
            self.description.sets.append(counter_set)
            self.save_description()
        number = self.description.sets.index(counter_set)
        segments = self._segments.setdefault(number, deque())
        if not segments or self._is_complete(segments[-1]):
            path = self._folder / f"{_SEGMENTS}{number}-{end_ns:020}"
            segments.append(_Segment(path, end_ns, end_ns))
        with segments[-1].path.open("ab") as file:
            file.write(rows)
        segments[-1].end_ns = end_ns
        segments[-1].size += len(rows)
        self.size += len(rows)
        while self._window_ns and segments[0].end_ns < end_ns - self._window_ns:
            self.size -= segments[0].size
            segments.popleft().path.unlink(missing_ok=True)

    def _is_complete(self, segment: _Segment) -> bool:
        age = segment.end_ns - segment.start_ns
        is_old = bool(self._window_ns and age > self._window_ns // _SEGMENTS_PER_WINDOW)
        return is_old or segment.size >= _SEGMENT_BYTES


def read_description(spool: Spool) -> Description:
    path = spool.path / _DESCRIPTION
    if not path.exists():
        return Description()
    return msgspec.json.decode(path.read_bytes(), type=Description)


def row_type_of_segment(spool: Spool, name: str) -> np.dtype[np.void] | None:
    """None if the file with this name holds no counters."""
    if not name.startswith(_SEGMENTS):
        return None
    number = int(name.removeprefix(_SEGMENTS).partition("-")[0])
    return row_type(len(read_description(spool).sets[number].counters))


def read_samples(spool: Spool, number: int, counter_set: CounterSet) -> Iterator[NDArray[np.void]]:
    """The whole rows of each segment. A kill may have cut the last one short."""
    row = row_type(len(counter_set.counters))
    for path in sorted(spool.path.glob(f"{_SEGMENTS}{number}-*")):
        data = path.read_bytes()
        yield np.frombuffer(data, row, len(data) // row.itemsize)
