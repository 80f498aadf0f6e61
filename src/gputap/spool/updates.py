"""What a spool has gained from one checkpoint to the next, for a reader in another process."""

import math
from pathlib import Path

import msgspec
import numpy as np

from gputap.spool import counters, metrics
from gputap.spool.folder import Spool
from gputap.spool.records import Records


class SpoolUpdate(msgspec.Struct):
    spool: str
    complete_until_ns: int
    """Each call, range and operator that began earlier is in the events or the open spans."""
    is_last: bool
    files: dict[str, bytes]
    """Those that are replaced whole."""
    definitions: bytes
    segments: list[bytes]
    samples: dict[str, bytes]
    dropped: int = 0
    """Events that were left out."""

    @property
    def size(self) -> int:
        return sum(map(len, (*self.segments, *self.samples.values())))

    def drop_events(self) -> None:
        """The definitions stay, since later events refer to them."""
        self.dropped += sum(len(Records(segment)) for segment in self.segments) + bool(self.samples)
        self.segments, self.samples = [], {}

    def prepend(self, earlier: "SpoolUpdate") -> None:
        self.definitions = earlier.definitions + self.definitions
        self.segments = earlier.segments + self.segments
        for name, rows in earlier.samples.items():
            self.samples[name] = rows + self.samples.get(name, b"")
        self.dropped += earlier.dropped


class SpoolTail:
    """With `deletes`, it removes the segments that it has read, so that the spool does not grow."""

    def __init__(self, spool: Spool, deletes: bool) -> None:
        self._spool, self._deletes = spool, deletes
        self._read_bytes: dict[Path, int] = {}
        self._next_segment = 0

    def read(self, complete_until_ns: int, is_last: bool) -> SpoolUpdate:
        """Call it just after a checkpoint, at which the writer has ended its segment."""
        spool = self._spool
        whole = [*spool.path.glob("[!.]*.json"), *spool.path.glob(spool.open_spans.name)]
        files = {path.name: path.read_bytes() for path in whole}
        definitions = self._unread(spool.definitions)
        self._read_bytes[spool.definitions] += len(definitions)
        samples = self._samples(math.inf if is_last else spool.state().time_ns)
        return SpoolUpdate(
            spool.path.name, complete_until_ns, is_last, files, definitions, self._events(), samples
        )

    def _events(self) -> list[bytes]:
        found = []
        while (path := self._spool.segment(self._next_segment)).exists():
            found.append(path.read_bytes())
            # The newest stays, to show that the process has recorded something.
            if self._deletes and self._next_segment:
                self._spool.segment(self._next_segment - 1).unlink()
            self._next_segment += 1
        return found

    def _samples(self, until_ns: float) -> dict[str, bytes]:
        """Whole rows. Other threads write these files meanwhile."""
        found, paths = {}, sorted(self._spool.path.glob("samples-*"))
        for path in paths:
            if metrics.is_segment(path.name):
                row, time = metrics.ROW, "time"
            elif (of_set := counters.row_type_of_segment(self._spool, path.name)) is not None:
                row, time = of_set, "end"
            else:
                continue
            data = self._unread(path)
            rows = np.frombuffer(data, row, len(data) // row.itemsize)
            # Ingest keeps no sample from after the checkpoint.
            rows = rows[np.logical_and.accumulate(rows[time] <= until_ns)]
            self._read_bytes[path] += rows.nbytes
            if len(rows):
                found[path.name] = rows.tobytes()
            elif self._deletes and not data and _has_successor(path, paths):
                path.unlink()
                del self._read_bytes[path]
        return found

    def _unread(self, path: Path) -> bytes:
        with path.open("rb") as file:
            file.seek(self._read_bytes.setdefault(path, 0))
            return file.read()


def _has_successor(segment: Path, every: list[Path]) -> bool:
    """A segment's name ends with its time."""
    stem = segment.name.rpartition("-")[0]
    return any(path > segment and path.name.rpartition("-")[0] == stem for path in every)
