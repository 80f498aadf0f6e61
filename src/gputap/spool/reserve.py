"""Keeps a recording from filling a disk that the program may need."""

import errno
import os
import time
from collections.abc import Callable
from pathlib import Path

from gputap.model import format_size

# Room for the databases, which are several times the size of their spools, and for the program.
_FREE_PER_SPOOL_BYTE = 8
_LARGEST_FLOOR = 256 << 20
_CHECK_PERIOD_S = 1.0


def check_free_space(folder: Path, wanted: int = 0) -> int:
    """Raises ENOSPC unless `wanted` bytes and a floor are free. Returns how many more are."""
    disk = os.statvfs(folder)
    if not disk.f_blocks:  # Some FUSE and object-store mounts report no size.
        return _LARGEST_FLOOR
    free = disk.f_bavail * disk.f_frsize
    floor = min(disk.f_blocks * disk.f_frsize // 10, _LARGEST_FLOOR)
    if free < floor + wanted:
        reason = f"only {format_size(free)} is free on its disk, and gputap leaves that in reserve"
        raise OSError(errno.ENOSPC, reason)
    return free - floor - wanted


class DiskReserve:
    """Shared by the spools of one recording, whose total size `spooled` gives."""

    def __init__(self, folder: Path, spooled: Callable[[], int]) -> None:
        self._folder = folder
        self._spooled = spooled
        # statvfs is a round trip on a network file system, so it is not called for each write.
        self._allowance = 0
        self._next_check = 0.0

    def claim(self, size: int) -> None:
        """Call before writing `size` bytes. Raises ENOSPC if they would cut into the reserve."""
        if size > self._allowance or time.monotonic() >= self._next_check:
            self._allowance = 0
            self._next_check = 0.0
            spare = check_free_space(self._folder, _FREE_PER_SPOOL_BYTE * (self._spooled() + size))
            self._allowance = size + spare // (4 * _FREE_PER_SPOOL_BYTE)
            self._next_check = time.monotonic() + _CHECK_PERIOD_S
        self._allowance -= size
