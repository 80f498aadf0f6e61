"""Reads source files as a live process sees them."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from gputap.capture import proc
from gputap.model import decode_text

_MAX_FILE_BYTES = 8 << 20


def source_path(pid: int, file: str) -> Path:
    if file.startswith("/"):
        return proc.in_root(pid, file)
    return Path(f"/proc/{pid}/cwd", file)


def source_texts(pid: int, sources: Iterable[str]) -> dict[str, str | None]:
    """The code at each `file:line`, or None where it cannot be trusted or read."""
    return {source: _source_text(pid, source) for source in sources}


def _source_text(pid: int, source: str) -> str | None:
    file, _, line = source.rpartition(":")
    with suppress(OSError, ValueError, IndexError, psutil.Error):
        path = source_path(pid, file)
        status = path.stat()
        # A file that was edited while the job ran has other code at this line. The boot time,
        # and so the start time, is known only to a second.
        is_unchanged = status.st_mtime <= psutil.Process(pid).create_time() + 1
        if is_unchanged and path.is_file() and status.st_size <= _MAX_FILE_BYTES:
            return decode_text(path.read_bytes().splitlines()[int(line) - 1]).strip()
    return None
