"""Waits on file descriptors: what each refers to, and who has a pipe's other end."""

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
from gputap.hangs.waits.wait import SLEEP, Wait

_MAX_LISTED = 3
_VERBS = {
    "read": "data from",
    "write": "a write to",
    "accept": "a connection to",
    "connect": "the peer of",
    "flock": "a lock on",
    "fcntl": "a lock on",
    "fsync": "an fsync of",
    "ioctl": "the driver of",
}


class Descriptors:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._open_files = cache(_open_files)

    def wait_of(self, call: SystemCall, name: str, polled: list[int] | None) -> Wait | None:
        if verb := _VERBS.get(name):
            kind, text = self._describe(call.integer(0))
            if name == "write" and kind == "pipe":
                verb = "space in"
            return Wait(kind, f"{verb} {text}")
        if name not in ("poll", "select", "epoll_wait"):
            return None
        if polled is None:
            return Wait("file", "one of its descriptors")
        if not polled:
            return SLEEP
        kinds, texts = zip(*map(self._describe, polled[:_MAX_LISTED]), strict=True)
        text = "; or ".join(texts)
        if len(polled) > _MAX_LISTED:
            text += f"; or {len(polled) - _MAX_LISTED} more"
        return Wait(kinds[0], text)

    def _describe(self, fd: int) -> tuple[WaitKind, str]:
        link = Path(f"/proc/{self._target.live_id}/fd/{fd}")
        which = "standard input" if fd == 0 else f"descriptor {fd}"
        try:
            path, is_read = _open_file(link)
        except OSError:
            return "file", f"{which}, which has been closed"
        if path.startswith("pipe:"):
            ends = self._holders((path, not is_read))
            other = (
                f", whose other end is open in {' and '.join(ends[:_MAX_LISTED])}" if ends else ""
            )
            return "pipe", f"a pipe ({which}){other}"
        if path.startswith("socket:"):
            return "socket", f"a socket ({which}){_addresses(self._sockets.get(fd))}"
        return "file", f"{path.removeprefix('anon_inode:')} ({which})"

    def _holders(self, end: tuple[str, bool]) -> list[str]:
        """Only related processes are searched. Siblings come last, since a job has many."""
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
    """Its path, and whether it is open for reading. A stat of the file itself could hang."""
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
    if connection and connection.raddr:
        return f", connected to {_format_address(connection.raddr)}"
    return f", at {_format_address(connection.laddr)}" if connection and connection.laddr else ""


def _format_address(address: Any) -> str:
    if isinstance(address, str):
        # /proc shows the NULs that pad an abstract socket's name as "@".
        return address.rstrip("@") if address.startswith("@") else address
    host = f"[{address.ip}]" if ":" in address.ip else address.ip
    return f"{host}:{address.port}"
