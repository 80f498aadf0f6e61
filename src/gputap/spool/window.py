"""Chooses the segments that a flight recorder keeps."""

import time
from itertools import pairwise
from pathlib import Path

_SEGMENTS_PER_WINDOW = 10


class Window:
    """Keeps the last `seconds`, and as much before the program's last progress.

    A stuck program may go on polling, which would else push out the launches that it is stuck on.
    """

    def __init__(self, seconds: float, start_ns: int) -> None:
        self.progress_ns = self._start_ns = start_ns
        self._length_ns = int(seconds * 1e9)
        self._closed: list[tuple[Path, int, int]] = []
        self._open: tuple[Path, int] | None = None

    def is_time_to_turn(self) -> bool:
        return not self._open or _now() - self._open[1] > self._length_ns // _SEGMENTS_PER_WINDOW

    def turn_to(self, segment: Path) -> list[Path]:
        """Returns the segments to delete."""
        now = _now()
        if self._open:
            self._closed.append((*self._open, now))
        self._open = segment, now if self._open else self._start_ns
        stale = [
            (path, start, end)
            for path, start, end in self._closed
            if end < now - self._length_ns
            and (start > self.progress_ns or end < self.progress_ns - self._length_ns)
        ]
        self._closed = [closed for closed in self._closed if closed not in stale]
        return [path for path, _, _ in stale]

    def forgotten(self) -> list[list[int]]:
        if not self._open:
            return []
        kept = [(start, end) for _, start, end in self._closed]
        edges = [(self._start_ns, self._start_ns), *kept, (self._open[1], self._open[1])]
        return [[end, start] for (_, end), (start, _) in pairwise(edges) if end < start]


def _now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
