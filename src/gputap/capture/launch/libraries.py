"""Where a launched program and its descendants find our libraries."""

import hashlib
import logging
import os
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from gputap import _native
from gputap.capture.permissions.privileges import is_world_readable
from gputap.capture.runtimes import built_runtimes
from gputap.errors import RecordingError

logger = logging.getLogger(__name__)

# LD_PRELOAD has no quoting.
_SPECIAL = re.compile(r"[\s:$]")


def library_folder() -> Path:
    """The installed folder, or a lasting stand-in for it where the loader could not use it."""
    agent = _native.library_path("agent")
    # A descendant of root may become another user, whose loader would print an error.
    if os.geteuid() == 0 and not is_world_readable(agent):
        with suppress(OSError, RecordingError):
            return _public_copy()
    if _SPECIAL.search(str(agent)):
        return _plain_link(agent.parent)
    return agent.parent


def _public_copy() -> Path:
    libraries = [_native.library_path(name) for name in ("agent", *built_runtimes())]
    versions = [(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in libraries]
    # Not /tmp, which a sandbox is more likely to replace, and a cleaner to empty during a long job.
    parent = _own_folder(Path("/var/tmp"))
    if os.statvfs(parent).f_flag & os.ST_NOEXEC:
        raise RecordingError(f"{parent} allows no libraries")
    folder = parent / _digest(repr(versions))
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    for library in libraries:
        if not (folder / library.name).exists():
            logger.info("copying %s to %s, for descendants that drop root", library, folder)
            partial = folder / f".{library.name}.{os.getpid()}"
            try:
                shutil.copyfile(library, partial)
                partial.chmod(0o755)
                partial.replace(folder / library.name)
            finally:
                partial.unlink(missing_ok=True)
    return folder


def _plain_link(folder: Path) -> Path:
    link = _own_folder(Path(tempfile.gettempdir())) / f"lib-{_digest(str(folder))}"
    with suppress(FileExistsError):
        link.symlink_to(folder)
    return link


def _own_folder(parent: Path) -> Path:
    folder = parent / f"gputap-{os.geteuid()}"
    folder.mkdir(mode=0o755, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise RecordingError(f"other users can change {folder}; remove it or set TMPDIR")
    folder.chmod(0o755)
    return folder


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
