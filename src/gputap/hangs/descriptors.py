"""What a descriptor leads to, and who is at its other end."""

import os
import re
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil

from gputap.capture import proc
from gputap.hangs.answer import WaitKind
from gputap.hangs.syscalls import SystemCall
from gputap.hangs.target import Target
from gputap.hangs.wait import Wait

_MOST_SHOWN, _MOST_READ = 3, 1024
_WATCHED = re.compile(rb"^tfd:\s*(\d+)", re.MULTILINE)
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

    def wait_of(self, call: SystemCall, name: str) -> Wait | None:
        if verb := _VERBS.get(name):
            kind, text = self._describe(call.integer(0))
            return Wait(kind, f"{'room in' if (name, kind) == ('write', 'pipe') else verb} {text}")
        if name not in ("poll", "select", "epoll_wait"):
            return None
        numbers = self._polled(call, name)
        if not numbers:
            return Wait("sleep", "time to pass", has_timeout=True)
        kinds, texts = zip(*map(self._describe, numbers[:_MOST_SHOWN]), strict=True)
        more = [f"{len(numbers) - _MOST_SHOWN} more"] * (len(numbers) > _MOST_SHOWN)
        return Wait(kinds[0], "; or ".join([*texts, *more]))

    def _polled(self, call: SystemCall, name: str) -> list[int]:
        target = self._target
        if name == "epoll_wait":
            info = proc.read(target.live_id, f"fdinfo/{call.integer(0)}")
            return sorted(map(int, _WATCHED.findall(info)))
        if name == "poll":
            count = min(call.arguments[1], _MOST_READ)
            return [fd for fd in target.unpack("i4x" * count, call.arguments[0]) if fd >= 0]
        count = min(max(call.integer(0), 0), _MOST_READ)
        sets = [target.read(address, -(-count // 8)) for address in call.arguments[1:4]]
        masks = [int.from_bytes(bits, "little") for bits in sets]
        return [fd for fd in range(count) if any(mask >> fd & 1 for mask in masks)]

    def _describe(self, fd: int) -> tuple[WaitKind, str]:
        # Only the link is read: to look at a file on a dead server would hang us too.
        link = Path(f"/proc/{self._target.live_id}/fd/{fd}")
        which = "standard input" if fd == 0 else f"descriptor {fd}"
        try:
            leads_to, is_read = (
                os.fspath(link.readlink()),
                bool(link.lstat().st_mode & stat.S_IRUSR),
            )
        except OSError:
            return "file", f"{which}, which has been closed"
        if leads_to.startswith("pipe:"):
            ends = self._pipe_ends.get((leads_to, not is_read))
            other = (
                f", whose other end is open in {' and '.join(ends[:_MOST_SHOWN])}" if ends else ""
            )
            return "pipe", f"a pipe ({which}){other}"
        if leads_to.startswith("socket:"):
            return "socket", f"a socket ({which}){_addresses(self._sockets.get(fd))}"
        return "file", f"{leads_to.removeprefix('anon_inode:')} ({which})"

    @cached_property
    def _pipe_ends(self) -> dict[tuple[str, bool], list[str]]:
        """Who has each pipe open, for reading or not. Pipes are shared within a family."""
        found: dict[tuple[str, bool], list[str]] = {}
        for pid in self._family():
            who = "this process" if pid == self._target.pid else process_label(pid)
            with suppress(OSError):
                for link in Path(f"/proc/{pid}/fd").iterdir():
                    with suppress(OSError):
                        key = os.fspath(link.readlink()), bool(link.lstat().st_mode & stat.S_IRUSR)
                        if who not in found.setdefault(key, []):
                            found[key].append(who)
        return found

    def _family(self) -> list[int]:
        pid = self._target.pid
        parent = int(proc.status(pid).get("PPid", 0))
        siblings = children_of(parent) if parent > 1 else []
        descendants = children_of(pid)
        for child in descendants:
            descendants += children_of(child)
        return list(dict.fromkeys([pid, *descendants, parent, *siblings]))

    @cached_property
    def _sockets(self) -> dict[int, Any]:
        with suppress(psutil.Error, OSError):
            return {row.fd: row for row in psutil.Process(self._target.pid).net_connections("all")}
        return {}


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
