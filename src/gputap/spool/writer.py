"""Appends a process's records to its spool."""

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from gputap.spool.folder import SPOOLS, Facts, Spool, State, Task, replace_file
from gputap.spool.window import Window

_SEGMENT_BYTES = 16 << 20


class SpoolWriter:
    """Raises OSError when the disk is full. What was written until then stays readable."""

    def __init__(self, output_folder: Path, facts: Facts) -> None:
        self.spool = Spool(_new_folder(output_folder / SPOOLS, f"{facts.pid}-"))
        self.size = 0
        self.has_tensors = False
        flight = facts.options.get("flight")
        self.window = Window(float(flight), facts.start_ns) if flight else None
        self._definitions = self._events = -1
        self._segment_count = self._segment_size = 0
        self._open_spans = b""
        self._is_segment_ended = False
        try:
            self._definitions = self.spool.lock() or -1
            (self.spool.path / "write-ok").touch()
            self.spool.save(facts)
        except OSError:
            self.close()
            self.spool.remove()
            raise

    def append(
        self, definitions: memoryview | bytes, events: memoryview | bytes, progress_ns: int = 0
    ) -> None:
        """Both hold whole records."""
        _write(self._definitions, definitions)
        if self.window:
            self.window.saw_progress(progress_ns)
        if events:
            is_old = self.window and self.window.is_time_to_turn()
            if (
                self._events < 0
                or is_old
                or self._is_segment_ended
                or self._segment_size >= _SEGMENT_BYTES
            ):
                self._next_segment()
            _write(self._events, events)
        self._segment_size += len(events)
        self.size += len(definitions) + len(events)

    def checkpoint(self, state: State, open_spans: bytes, ended: Iterable[Task]) -> None:
        if lines := [json.dumps(asdict(task)) + "\n" for task in ended]:
            with self.spool.ended_tasks.open("a") as file:
                file.writelines(lines)
        if open_spans != self._open_spans:
            replace_file(self.spool.open_spans, open_spans)
            self._open_spans = open_spans
        state.forgotten = self.window.forgotten() if self.window else []
        self.spool.save(state)

    def end_segment(self) -> None:
        """Later events go into a new one."""
        self._is_segment_ended = True

    def close(self) -> None:
        for fd in (self._definitions, self._events):
            if fd >= 0:
                os.close(fd)
        self._definitions = self._events = -1

    def _next_segment(self) -> None:
        path = self.spool.segment(self._segment_count)
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        if self._events >= 0:
            os.close(self._events)
        self._events, self._segment_size = fd, 0
        self._is_segment_ended = False
        self._segment_count += 1
        stale = self.window.turn_to(path) if self.window else []
        if self.window and stale and self.has_tensors:
            from gputap.spool.earlier_allocations import keep_earlier

            keep_earlier(self.spool, stale, self.window.oldest_kept_ns)
        for old in stale:
            self.size -= old.stat().st_size
            old.unlink()


def _new_folder(parent: Path, prefix: str) -> Path:
    # Another gputap removes the parent when it is empty, perhaps between these two calls.
    while True:
        parent.mkdir(parents=True, exist_ok=True)
        try:
            return Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        except FileNotFoundError:
            continue


def _write(fd: int, data: memoryview | bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]
