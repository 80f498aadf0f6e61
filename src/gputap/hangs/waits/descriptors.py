"""What a descriptor leads to, and who is at its other end."""

import os
import stat
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import psutil

from gputap.capture import proc
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.hangs.results import WaitKind
from gputap.hangs.waits.wait import Wait

_MOST_SHOWN = 3
_VERBS = {
    "read": "data from",
    "write": "a write to",
    "accept": "a connection to",
    "connect": "the peer of",
    "flock": "a lock on",
    "fcntl": "a lock on",
    "fsync": "the disk, to save",
    "ioctl": "the driver of",
}


class Descriptors:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._open_files = cache(_open_files)

    def wait_of(self, call: SystemCall, name: str, polled: list[int] | None) -> Wait | None:
        if verb := _VERBS.get(name):
            kind, text = self._describe(call.integer(0))
            return Wait(kind, f"{'room in' if (name, kind) == ('write', 'pipe') else verb} {text}")
        if name not in ("poll", "select", "epoll_wait"):
            return None
        if polled is None:
            return Wait("file", "one of its descriptors")
        if not polled:
            return Wait("sleep", "time to pass", has_timeout=True)
        kinds, texts = zip(*map(self._describe, polled[:_MOST_SHOWN]), strict=True)
        more = [f"{len(polled) - _MOST_SHOWN} more"] * (len(polled) > _MOST_SHOWN)
        return Wait(kinds[0], "; or ".join([*texts, *more]))

    def _describe(self, fd: int) -> tuple[WaitKind, str]:
        link = Path(f"/proc/{self._target.live_id}/fd/{fd}")
        which = "standard input" if fd == 0 else f"descriptor {fd}"
        try:
            leads_to, is_read = _open_file(link)
        except OSError:
            return "file", f"{which}, which has been closed"
        if leads_to.startswith("pipe:"):
            ends = self._holders((leads_to, not is_read))
            other = (
                f", whose other end is open in {' and '.join(ends[:_MOST_SHOWN])}" if ends else ""
            )
            return "pipe", f"a pipe ({which}){other}"
        if leads_to.startswith("socket:"):
            return "socket", f"a socket ({which}){_addresses(self._sockets.get(fd))}"
        return "file", f"{leads_to.removeprefix('anon_inode:')} ({which})"

    def _holders(self, end: tuple[str, bool]) -> list[str]:
        """Pipes are shared within a family. Siblings come last, since a job has many."""
        pid = self._target.pid
        parent = int(proc.status(pid).get("PPid", 0))
        near = [pid]
        for member in near:
            near += children_of(member)
        holders = [member for member in (*near, parent) if end in self._open_files(member)]
        if not holders and parent > 1:
            holders = [other for other in children_of(parent) if end in self._open_files(other)]
        return ["this process" if holder == pid else process_label(holder) for holder in holders]

    @cached_property
    def _sockets(self) -> dict[int, Any]:
        with suppress(psutil.Error, OSError):
            return {row.fd: row for row in psutil.Process(self._target.pid).net_connections("all")}
        return {}


def _open_file(link: Path) -> tuple[str, bool]:
    """What it leads to, and whether for reading. To look at the file itself could hang us too."""
    return os.fspath(link.readlink()), bool(link.lstat().st_mode & stat.S_IRUSR)


def _open_files(pid: int) -> set[tuple[str, bool]]:
    found = set()
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                found.add(_open_file(link))
    return found


def children_of(pid: int) -> list[int]:
    lists = (proc.read(pid, f"task/{tid}/children") for tid in proc.thread_ids(pid))
    return [int(child) for listed in lists for child in listed.split()]


def process_label(pid: int) -> str:
    name = proc.status(pid).get("Name")
    return f"process {pid} ({name})" if name else f"process {pid}"


def _addresses(connection: Any) -> str:
    def spelled(address: Any) -> str:
        return address if isinstance(address, str) else f"{address.ip}:{address.port}"

    if connection and connection.raddr:
        return f", connected to {spelled(connection.raddr)}"
    return f", at {spelled(connection.laddr)}" if connection and connection.laddr else ""
