"""Recordings of real jobs, which are kept outside the project as archives."""

import fcntl
import shutil
import subprocess

from support.paths import RECORDINGS, ROOT


def unpacked():
    """The folder with the contents of every archive. It is unpacked once and kept in build/."""
    archives = sorted(RECORDINGS.glob("*.tar.xz"))
    version = repr([(a.name, a.stat().st_size, a.stat().st_mtime_ns) for a in archives])
    folder = ROOT / "build" / "recordings"
    stamp = folder / ".unpacked"
    folder.parent.mkdir(exist_ok=True)
    # Under xdist, each worker comes here.
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != version:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            for archive in archives:
                subprocess.run(["tar", "--no-same-owner", "-xf", archive], cwd=folder, check=True)
            stamp.write_text(version)
    return folder
