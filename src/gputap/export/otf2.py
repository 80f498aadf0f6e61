"""Writes OTF2 in a child process, because its library aborts when a write fails."""

import importlib.util
import pickle
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from gputap.errors import TraceError
from gputap.model import decode_text
from gputap.store.reader import ProcessTrace


def write_otf2(processes: Sequence[ProcessTrace], folder: Path, name: str, by_queue: bool) -> None:
    """Writes NAME.otf2, NAME.def and the folder NAME."""
    if not importlib.util.find_spec("otf2"):
        raise TraceError("OTF2 output needs the otf2 package: pip install 'gputap[otf2]'")
    job = [(process.tables, process.naming) for process in processes], folder, name, by_queue
    done = subprocess.run(
        [sys.executable, "-P", "-m", "gputap.export.otf2_writer"],
        input=pickle.dumps(job),
        capture_output=True,
        check=False,
    )
    if done.returncode:
        lines = decode_text(done.stderr).splitlines() or [f"status {done.returncode}"]
        # The library names the cause first, and Python last.
        cause = lines[0].partition("error: ")[2] if lines[0].startswith("[OTF2]") else lines[-1]
        raise TraceError(f"cannot write OTF2: {cause}")
