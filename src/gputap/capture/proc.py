"""What /proc says about a process. Any of it can vanish between two calls."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gputap.model import decode_text

_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
_PF_FORKNOEXEC = 0x40


def now() -> int:
    """The one clock of all records."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)


@dataclass(frozen=True)
class Stat:
    name: str
    state: str
    ppid: int
    threads: int
    start_ns: int
    cpu_ns: int
    user_ns: int
    has_called_exec: bool = True

    @classmethod
    def read(cls, pid: int, tid: int | None = None) -> Self | None:
        raw = read(pid, "stat" if tid is None else f"task/{tid}/stat")
        head, found, tail = raw.rpartition(b") ")
        if not found:
            return None
        fields = tail.split()
        return cls(
            name=decode_text(head.partition(b"(")[2]),
            state=fields[0].decode(),
            ppid=int(fields[1]),
            threads=int(fields[17]),
            start_ns=int(fields[19]) * _TICK_NS,
            cpu_ns=(int(fields[11]) + int(fields[12])) * _TICK_NS,
            user_ns=int(fields[11]) * _TICK_NS,
            has_called_exec=not int(fields[6]) & _PF_FORKNOEXEC,
        )

    @property
    def is_dead(self) -> bool:
        # The first thread is a zombie after its pthread_exit, while the others run on.
        return self.state in "ZX" and self.threads <= 1


@dataclass(frozen=True)
class Mapping:
    start: int
    end: int
    permissions: str
    offset: int
    inode: int
    path: str


def read(pid: int, name: str) -> bytes:
    """Empty if the process is gone, or access is denied."""
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return file.readall()
    except OSError:
        return b""


def status(pid: int, tid: int | None = None) -> dict[str, str]:
    """Empty if it is gone."""
    lines = decode_text(read(pid, "status" if tid is None else f"task/{tid}/status")).split("\n")
    pairs = (line.partition(":") for line in lines)
    return {key: value.strip() for key, found, value in pairs if found}


def own_id(pid: int, tid: int) -> int:
    """A thread's id in its own PID namespace."""
    return int((status(pid, tid).get("NSpid") or str(tid)).split()[-1])


def thread_ids(pid: int) -> list[int]:
    try:
        return sorted(map(int, os.listdir(f"/proc/{pid}/task")))  # noqa: PTH208
    except OSError:
        return []


def process_ids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdecimal()]  # noqa: PTH208


def family(roots: Iterable[int]) -> set[int]:
    """These processes and their descendants. Unlike psutil, it does not read every process."""
    found = set(roots)
    unread = list(found)
    while unread:
        pid = unread.pop()
        for tid in thread_ids(pid):
            children = set(map(int, read(pid, f"task/{tid}/children").split())) - found
            found |= children
            unread += children
    return found


def threads_named(pid: int, name: str) -> list[int]:
    wanted = f"{name}\n".encode()
    return [tid for tid in thread_ids(pid) if read(pid, f"task/{tid}/comm") == wanted]


def live_id(pid: int) -> int:
    """An id under which /proc shows the process's memory, even if its first thread has ended."""
    stats = ((tid, Stat.read(pid, tid)) for tid in thread_ids(pid))
    first = Stat.read(pid, pid)
    if first and first.state != "Z":
        return pid
    return next((tid for tid, stat in stats if stat and stat.state != "Z"), pid)


def command(pid: int) -> list[str]:
    return [decode_text(word) for word in read(pid, "cmdline").split(b"\0")[:-1]]


def environment(pid: int) -> dict[str, str]:
    """As it was when the program started."""
    pairs = (os.fsdecode(entry).partition("=") for entry in read(pid, "environ").split(b"\0"))
    return {name: value for name, found, value in pairs if found and name}


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in read(live_id(pid), "maps").splitlines():
        span, permissions, offset, _, inode, *path = os.fsdecode(line).split(maxsplit=5)
        start, end = (int(address, 16) for address in span.split("-"))
        found.append(Mapping(start, end, permissions, int(offset, 16), int(inode), "".join(path)))
    return found


def mapped_files(pid: int) -> list[str]:
    lines = read(live_id(pid), "maps").splitlines()
    paths = {line[line.index(b" /") + 1 :]: None for line in lines if b" /" in line}
    return [os.fsdecode(path) for path in paths]


def in_root(pid: int, path: str | Path) -> Path:
    """A path of the process's mount namespace, as we can open it."""
    return Path(f"/proc/{pid}/root{path}")
