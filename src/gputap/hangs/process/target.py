"""A live process, opened for reading."""

import os
import struct
from contextlib import ExitStack, suppress
from typing import Any, Self

from gputap._native.pystack import PythonFrame, PythonProcess, PythonThread, UnreadablePythonError
from gputap.capture import proc
from gputap.capture.attach.refusals import why_memory_is_closed
from gputap.errors import AttachError
from gputap.model import preferred_name


class Target(ExitStack):
    """Thread ids are those of our PID namespace. `own_ids` maps them to the process's."""

    def __init__(self, pid: int, notes: list[str]) -> None:
        super().__init__()
        self.pid = pid
        self.live_id = proc.live_id(pid)
        self.python: PythonProcess | None = None
        self.python_threads: dict[int, PythonThread] = {}
        self.own_ids: dict[int, int] = {}
        self.names: dict[int, str] = {}
        self.gil_holders: list[int] = []
        self._notes = notes
        self._memory = -1

    def __enter__(self) -> Self:
        try:
            self._memory = os.open(f"/proc/{self.live_id}/mem", os.O_RDONLY)
        except PermissionError:
            raise AttachError(why_memory_is_closed(self.pid)) from None
        self.callback(os.close, self._memory)
        try:
            self.python = PythonProcess.find(self.live_id)
        except UnreadablePythonError as error:
            self._notes.append(f"it has no Python stacks: {error}")
        self._list_threads()
        return self

    def _list_threads(self) -> None:
        """Leaves out gputap's own, and those that have ended."""
        python = {thread.tid: thread for thread in self.python.threads()} if self.python else {}
        python_names = self.python.thread_names() if self.python else {}
        for tid in proc.thread_ids(self.pid):
            status = proc.status(self.pid, tid)
            name = status.get("Name", "")
            is_ours = name.startswith("gputap-") and tid != self.pid
            if is_ours or status.get("State", "Z")[0] in "ZX":
                continue
            self.own_ids[tid] = int((status.get("NSpid") or str(tid)).split()[-1])
            if thread := python.get(self.own_ids[tid]):
                self.python_threads[tid] = thread
                name = preferred_name(python_names.get(thread.pthread), name) or name
            self.names[tid] = name

    def find_gil_holders(self) -> None:
        threads = self.python.threads() if self.python else []
        holders = (self.by_own_id(thread.tid) for thread in threads if thread.holds_gil)
        self.gil_holders = [tid for tid in holders if tid]

    def python_stack(self, tid: int) -> list[PythonFrame] | None:
        thread = self.python_threads.get(tid)
        return self.python.stack(thread) if self.python and thread else []

    def by_own_id(self, own_id: int) -> int | None:
        return next((tid for tid, own in self.own_ids.items() if own == own_id), None)

    def by_pthread(self, pthread: int) -> int | None:
        return next((tid for tid, t in self.python_threads.items() if t.pthread == pthread), None)

    def label(self, tid: int) -> str:
        if tid == self.pid:
            return "the main thread"
        return f"thread {self.own_ids[tid]} ({self.names[tid]})"

    def read(self, address: int, size: int) -> bytes:
        """Shorter if it is not all mapped."""
        with suppress(OSError, OverflowError):
            return os.pread(self._memory, size, address)
        return b""

    def unpack(self, layout: str, address: int) -> tuple[Any, ...]:
        """Zeros where nothing is mapped."""
        size = struct.calcsize(layout)
        return struct.unpack(layout, self.read(address, size).ljust(size, b"\0"))
