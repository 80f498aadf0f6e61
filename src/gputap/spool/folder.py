"""The files of one process's spool. Each is appended to or replaced whole, so a kill tears none."""

import fcntl
import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from gputap.errors import RecordingError

SPOOLS = ".gputap-spools"


@dataclass(kw_only=True)
class Facts:
    """What is known of a process when its recording starts."""

    version: str
    name: str
    """Of its database, from the output folder and without `_results.db`."""
    machine: dict[str, str]
    pid: int
    ppid: int | None
    command: list[str]
    environment: dict[str, str]
    options: dict[str, str]
    start_ns: int
    realtime_offset_ns: int
    is_attached: bool
    is_wanted_if_empty: bool


@dataclass(kw_only=True)
class Task:
    """A thread as /proc showed it. `tid` is as the process itself sees it."""

    tid: int
    name: str
    start_ns: int
    first_seen_ns: int
    last_seen_ns: int
    cpu_before_ns: int
    cpu_ns: int
    pthread: int
    has_ended: bool = False
    python_name: str | None = None


@dataclass(kw_only=True)
class State:
    """What was known at the last checkpoint."""

    time_ns: int
    has_ended: bool = False
    is_complete: bool = False
    """Whether the collector closed the recording, and was not killed first."""
    losses: list[list[Any]] = field(default_factory=list)
    notes: list[list[str]] = field(default_factory=list)
    gates: list[list[int]] = field(default_factory=list)
    forgotten: list[list[int]] = field(default_factory=list)
    """The spans of time whose events a flight recorder has deleted."""
    tasks: list[dict[str, Any]] = field(default_factory=list)
    mapped_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Spool:
    path: Path

    @property
    def output_folder(self) -> Path:
        return self.path.parent.parent

    @property
    def definitions(self) -> Path:
        return self.path / "definitions"

    @property
    def open_spans(self) -> Path:
        return self.path / "open-spans"

    @property
    def ended_tasks(self) -> Path:
        return self.path / "ended-tasks.jsonl"

    @property
    def has_write_failed(self) -> bool:
        return (self.path / "write-failed").exists()

    def mark_write_failed(self) -> None:
        """A rename needs no free block, so this works where the loss itself cannot be saved."""
        with suppress(OSError):
            (self.path / "write-ok").rename(self.path / "write-failed")

    def segment(self, number: int) -> Path:
        return self.path / f"events-{number:09}"

    def segments(self) -> list[Path]:
        return sorted(self.path.glob("events-*"))

    def cpu_segments(self) -> list[Path]:
        return sorted(self.path.glob("samples-cpu-*"))

    def has_data(self) -> bool:
        files = [*self.segments(), *self.path.glob("open-spans"), *self.path.glob("samples-*")]
        return any(path.stat().st_size for path in files) or bool(self.state().losses)

    def facts(self) -> Facts:
        return Facts(**self._load("facts.json"))

    def state(self) -> State:
        if not (self.path / "state.json").exists():
            return State(time_ns=self.facts().start_ns)
        return State(**self._load("state.json"))

    def tasks(self) -> list[Task]:
        lines = self.ended_tasks.read_bytes().split(b"\n")[:-1] if self.ended_tasks.exists() else []
        rows = [*self.state().tasks, *map(json.loads, lines)]
        return list({(row["tid"], row["start_ns"]): Task(**row) for row in rows}.values())

    def save(self, what: Facts | State) -> None:
        name = "facts.json" if isinstance(what, Facts) else "state.json"
        replace_file(self.path / name, json.dumps(asdict(what)).encode())

    def copy_to(self, output_folder: Path, newest_bytes: int | None = None) -> "Spool":
        """A spool that is still being written. With `newest_bytes`, only its last events."""
        copy = Spool(output_folder / SPOOLS / self.path.name)
        copy.path.mkdir(parents=True)
        room = math.inf if newest_bytes is None else newest_bytes
        for segment in reversed(self.segments()):
            # A flight recorder deletes as we go.
            with suppress(FileNotFoundError):
                if room > 0:
                    room -= Path(shutil.copy(segment, copy.path)).stat().st_size
        # After the events, which refer to them; and facts last, since they make it a spool.
        for path in sorted(self.path.iterdir(), key=lambda path: path.name == "facts.json"):
            is_observed = path.name.startswith("samples-")
            if not path.name.startswith(("events-", ".")) and not (is_observed and newest_bytes):
                with suppress(FileNotFoundError):
                    shutil.copy(path, copy.path)
        return copy

    def remove(self) -> None:
        (self.path / "facts.json").unlink(missing_ok=True)
        shutil.rmtree(self.path, ignore_errors=True)
        with suppress(OSError):
            self.path.parent.rmdir()

    def lock(self) -> int | None:
        """A descriptor that keeps others off this spool, or None if another process has it."""
        fd = os.open(self.definitions, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(fd)
            return None
        except OSError:
            pass  # Some cluster file systems have no locks.
        return fd

    def _load(self, name: str) -> Any:
        return json.loads((self.path / name).read_bytes())


def find_spools(folder: Path) -> list[Spool]:
    # Unlike Path.glob, this skips a spool that another process removes meanwhile.
    found = (Path(parent) for parent, _, names in os.walk(folder) if "facts.json" in names)
    return [Spool(path) for path in sorted(found) if path.parent.name == SPOOLS]


def replace_file(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}")
    partial.write_bytes(content)
    partial.replace(path)


@contextmanager
def explained(spool: Spool) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise RecordingError(f"the spool {spool.path} is damaged: {error!r}") from error
