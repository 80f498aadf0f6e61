"""Puts our libraries where a process of another user or mount namespace can load them."""

import logging
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

from gputap import _native
from gputap.capture import proc
from gputap.capture.permissions.privileges import is_world_readable
from gputap.errors import AttachError

logger = logging.getLogger(__name__)

_PLACES = ("tmp", "var/tmp", "dev/shm", "run", "")


class Staging:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._parent = self._folder = -1
        self._path = Path()

    def library(self, name: str) -> Path:
        """A path at which the process finds this library of ours."""
        ours = _native.library_path(name)
        if self._can_read(ours):
            return ours
        if self._folder < 0:
            self._make_folder()
        logger.info("copying %s to %s in process %d", ours.name, self._path, self._pid)
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with os.fdopen(os.open(ours.name, flags, dir_fd=self._folder), "wb") as copy:
            copy.write(ours.read_bytes())
            os.fchmod(copy.fileno(), 0o755)
        return self._path / ours.name

    def close(self) -> None:
        """What the process has loaded stays loaded."""
        if self._folder >= 0:
            shutil.rmtree(self._path.name, dir_fd=self._parent, ignore_errors=True)
            os.close(self._folder)
            os.close(self._parent)
            self._folder = -1

    def _can_read(self, path: Path) -> bool:
        try:
            if not proc.in_root(proc.live_id(self._pid), path).samefile(path):
                return False
        except OSError:
            return False
        user = int((proc.status(self._pid).get("Uid") or "0").split()[-1])
        return user in (0, os.geteuid()) or is_world_readable(path)

    def _make_folder(self) -> None:
        name = f".gputap-{secrets.token_hex(8)}"
        for place in _PLACES:
            with suppress(OSError):
                parent = self._open_inside(place)
                try:
                    if os.fstatvfs(parent).f_flag & os.ST_NOEXEC:
                        continue
                    os.mkdir(name, 0o700, dir_fd=parent)
                    self._folder = os.open(name, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
                    os.fchmod(self._folder, 0o755)
                    self._parent, self._path = os.dup(parent), Path("/", place, name)
                    return
                finally:
                    os.close(parent)
        raise AttachError(
            f"process {self._pid} cannot see gputap's files, and has no folder that is writable"
            " and executable to copy them to; mount one at its /tmp"
        )

    def _open_inside(self, place: str) -> int:
        # A link in the process's root would be followed in ours, so follow none.
        folder = os.open(proc.in_root(proc.live_id(self._pid), "/"), os.O_DIRECTORY)
        for part in Path(place).parts:
            try:
                inner = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
            finally:
                os.close(folder)
            folder = inner
        return folder
