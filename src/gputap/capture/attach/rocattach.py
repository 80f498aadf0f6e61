"""Loads the agent through AMD's attach library, for which a safe thread is waiting."""

import os
import subprocess
import sys
from pathlib import Path

from gputap import _native
from gputap.capture import proc
from gputap.capture.options import RecordOptions
from gputap.capture.runtimes import built_runtimes, rocm
from gputap.errors import AttachError

_THREAD = "rocp-bg-attach"
_TIME_LIMIT_S = 60
_CALLER = Path(__file__).with_name("rocattach_caller.py")


def load_agent(pid: int, options: RecordOptions) -> bool:
    """False if the process is not prepared for it, or if it did not work."""
    if "rocm" not in built_runtimes() or not proc.threads_named(pid, _THREAD):
        return False
    if (library := _attach_library(pid)) is None:
        return False
    agent = _native.library_path("agent")
    # It copies every variable that begins with ROCP into the process, and no other.
    settings = {
        f"ROCP_GPUTAP_{name.upper()}": value
        for name, value in options.for_agent().items()
        if name.startswith("pc_sampling")
    }
    environment = {name: value for name, value in os.environ.items() if name[:4] != "ROCP"}
    environment |= settings | {
        "ROCP_GPUTAP_AGENT": str(agent),
        "ROCPROF_ATTACH_TOOL_LIBRARY": str(_native.library_path("rocm")),
    }
    # Never killed: that would leave the thread halfway through a call that it did not make.
    caller = subprocess.Popen(
        [sys.executable, "-I", "-S", _CALLER, library, str(pid)],
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        caller.wait(_TIME_LIMIT_S)
    except subprocess.TimeoutExpired:
        raise AttachError(
            f"AMD's attach library has not come back from process {pid} after {_TIME_LIMIT_S} s;"
            f" it is left running as process {caller.pid}, so try again once that has ended"
        ) from None
    return any(Path(path).name == agent.name for path in proc.mapped_files(pid))


def _attach_library(pid: int) -> Path | None:
    """That of the process's own ROCm. We run it, so it must be one that we would trust anyway."""
    live = proc.live_id(pid)
    users = set((proc.status(live).get("Uid") or "").split())
    try:
        is_ours = users == {str(os.geteuid())} and all(
            Path(f"/proc/{live}/{part}").samefile(f"/proc/self/{part}")
            for part in ("root", "ns/mnt")
        )
    except OSError:
        return None
    files = map(Path, proc.mapped_files(pid) if is_ours else ())
    folders = [path.parent for path in files if path.name.startswith("librocprofiler-register")]
    found = rocm.libraries("librocprofiler-sdk-rocattach", folders) if folders else []
    return found[0] if found else None
