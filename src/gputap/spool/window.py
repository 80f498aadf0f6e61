"""Chooses the segments that a flight recorder keeps."""

import time
from itertools import pairwise
from pathlib import Path

_SEGMENTS_PER_WINDOW = 10


class Window:
    """Keeps the last `seconds`, and as much before the program's last progress.

    A stuck program may go on polling, which would else push out the launches that it is stuck on.
    The records of its last work come with a later flush, so their segments stay too.
    """

    def __init__(self, seconds: float, start_ns: int) -> None:
        self._progress_ns = self._start_ns = start_ns
        self._length_ns = int(seconds * 1e9)
        self._closed: list[tuple[Path, int, int]] = []
        self._open: tuple[Path, int] | None = None
        self._with_late_work: set[Path] = set()

    def saw_progress(self, time_ns: int) -> None:
        self._progress_ns = max(self._progress_ns, time_ns)

    def is_time_to_turn(self) -> bool:
        return not self._open or _now() - self._open[1] > self._length_ns // _SEGMENTS_PER_WINDOW

    def turn_to(self, segment: Path) -> list[Path]:
        """Returns the segments to delete."""
        now = _now()
        if self._open:
            self._closed.append((*self._open, now))
        self._open = segment, now if self._open else self._start_ns
        # The records of the last progress may have opened the next segment.
        later = [closed for closed in self._closed if closed[1] > self._progress_ns][1:]
        earlier = [c for c in self._closed if c[2] < self._progress_ns - self._length_ns]
        stale = [closed for closed in earlier if closed[2] < now - self._length_ns]
        self._with_late_work.difference_update(path for path, _, _ in stale)
        stale += [c for c in later if c[2] < now - self._length_ns and not self._has_work(c[0])]
        self._closed = [closed for closed in self._closed if closed not in stale]
        return [path for path, _, _ in stale]

    @property
    def oldest_kept_ns(self) -> int:
        return self._closed[0][1] if self._closed else _now()

    def forgotten(self) -> list[list[int]]:
        if not self._open:
            return []
        kept = [(start, end) for _, start, end in self._closed]
        edges = [(self._start_ns, self._start_ns), *kept, (self._open[1], self._open[1])]
        return [[end, start] for (_, end), (start, _) in pairwise(edges) if end < start]

    def _has_work(self, segment: Path) -> bool:
        from gputap.spool.records import Records

        if segment not in self._with_late_work:
            records = Records(segment.read_bytes())
            if any(len(records.rows(kind)) for kind in ("Kernel", "Copy")):
                self._with_late_work.add(segment)
        return segment in self._with_late_work


def _now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)
