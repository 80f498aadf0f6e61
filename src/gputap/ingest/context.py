"""What the steps of an ingest share."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gputap._native.sqlite import Ints
from gputap.progress import Progress
from gputap.spool.folder import Spool
from gputap.spool.records import Records, TextTable
from gputap.spool.reserve import check_free_space
from gputap.store.writer import DatabaseWriter


class Context:
    def __init__(self, spool: Spool, writer: DatabaseWriter, progress: Progress) -> None:
        self.progress = progress
        self.spool = spool
        self.writer = writer
        self.facts = spool.facts()
        self.state = spool.state()
        self.definitions = Records(spool.definitions.read_bytes())
        self.texts = TextTable(self.definitions)
        starts = self.definitions.rows("ProcessStart")
        self.pid = int(starts["pid"][0]) if len(starts) else self.facts.pid
        self.start_ns = int(starts["time"].min(initial=2**63 - 1))
        self.start_ns = min(self.start_ns, self.facts.start_ns)
        exits = self.definitions.rows("ProcessEnd")["time"]
        self.end_ns = int(exits.max()) if len(exits) else self.state.time_ns
        """Grows as later records are met."""
        self._tracks: dict[tuple[int | None, int], int] = {}
        self._cut_files = {spool.definitions.name} if self.definitions.is_cut else set()

    def segments(self) -> Iterator[Records]:
        return self.read(self.spool.segments())

    def read(self, paths: list[Path]) -> Iterator[Records]:
        for path in paths:
            check_free_space(self.spool.path)
            data = path.read_bytes()
            records = Records(data)
            if records.is_cut:
                self._cut_files.add(path.name)
            yield records
            self.progress.advance(len(data))

    @property
    def cut_files(self) -> int:
        return len(self._cut_files)

    def saw(self, starts: Ints, ends: Ints) -> None:
        self.start_ns = int(np.min(starts, initial=self.start_ns))
        self.end_ns = int(np.max(ends, initial=self.end_ns))

    def track(self, thread: int | None, name_id: int) -> int:
        """The rocpd_track row of these samples."""
        if (thread, name_id) not in self._tracks:
            row = self._tracks[thread, name_id] = len(self._tracks) + 1
            self.writer.insert("rocpd_track", id=row, tid=thread, name_id=name_id)
        return self._tracks[thread, name_id]

    def pauses(self) -> list[tuple[int, int]]:
        """When nothing was recorded, or nothing was kept."""
        gates = self.definitions.rows("Gate")
        changes = [*zip(gates["time"].tolist(), gates["is_open"].tolist(), strict=True)]
        changes += [(time, is_open) for time, is_open in self.state.gates]
        since = self.start_ns if "start_paused" in self.facts.options else None
        found = [(start, end) for start, end in self.state.forgotten]
        gaps = self.definitions.rows("Gap")
        found += zip(gaps["start"].tolist(), gaps["end"].tolist(), strict=True)
        for time, is_open in sorted(changes):
            if is_open and since is not None:
                found.append((since, time))
                since = None
            elif not is_open and since is None:
                since = time
        return sorted(found if since is None else [*found, (since, max(since, self.end_ns))])
