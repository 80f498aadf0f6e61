"""The spool's files of metrics: rows of one size, in segments that a flight recorder can delete."""

import json
from collections import deque
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gputap.spool.folder import Spool, replace_file

PROCESS = -1
"""The `source` of a row about the process. Any other is an index into `Gpus.uuids`."""
PROCESS_FIELDS = ("cpu", "resident", "threads")
GPU_FIELDS = (
    *("use", "memory_use", "memory", "power"),
    *("clock", "memory_clock", "temperature", "throttle_reasons"),
)
# NVML's bits. The others say that the GPU is idle, or that its clocks were set on purpose.
THROTTLE_REASONS = {
    0x04: "power cap",
    0x08: "hardware slowdown",
    0x10: "sync boost",
    0x20: "temperature",
    0x40: "overheating",
    0x80: "power brake",
}
ROW = np.dtype([("time", "<i8"), ("source", "<i8"), ("values", "<f8", len(GPU_FIELDS))])

_SEGMENTS = "samples-metrics-"
_GPUS = "metrics-gpus.json"
_SEGMENTS_PER_WINDOW = 10


@dataclass
class Gpus:
    uuids: list[list[str]] = field(default_factory=list)
    """Of each GPU: its own, and those of its MIG instances."""
    failure: str = "NVML did not answer before the recording ended"
    """Why there are none."""


def pack(time: int, source: int, values: dict[str, float]) -> bytes:
    """A field with no value is unknown."""
    names = PROCESS_FIELDS if source == PROCESS else GPU_FIELDS
    padding = [np.nan] * (len(GPU_FIELDS) - len(names))
    cells = [values.get(name, np.nan) for name in names] + padding
    return np.array((time, source, cells), ROW).tobytes()


class MetricsWriter:
    """Raises OSError when the disk is full."""

    def __init__(self, spool: Spool, window: float | None) -> None:
        """With a `window` in seconds, older rows are deleted."""
        self._folder = spool.path
        self._window_ns = window and int(window * 1e9)
        self._starts: deque[int] = deque()

    def describe(self, gpus: Gpus) -> None:
        replace_file(self._folder / _GPUS, json.dumps(asdict(gpus)).encode())

    def append(self, time: int, rows: bytes) -> None:
        starts, window = self._starts, self._window_ns
        if not starts or (window and time - starts[-1] > window // _SEGMENTS_PER_WINDOW):
            starts.append(time)
        with self._segment(starts[-1]).open("ab") as file:
            file.write(rows)
        while window and len(starts) > 1 and starts[1] < time - window:
            self._segment(starts.popleft()).unlink(missing_ok=True)

    def _segment(self, start: int) -> Path:
        return self._folder / f"{_SEGMENTS}{start:020}"


def read_gpus(spool: Spool) -> Gpus:
    path = spool.path / _GPUS
    return Gpus(**json.loads(path.read_bytes())) if path.exists() else Gpus()


def is_segment(name: str) -> bool:
    return name.startswith(_SEGMENTS)


def read_rows(spool: Spool) -> NDArray[np.void]:
    """The whole rows. A kill may have cut the last one short."""
    segments = [path.read_bytes() for path in sorted(spool.path.glob(f"{_SEGMENTS}*"))]
    whole = (np.frombuffer(data, ROW, len(data) // ROW.itemsize) for data in segments)
    return np.concatenate([np.empty(0, ROW), *whole])
