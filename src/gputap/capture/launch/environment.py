"""The variables that bring the agent into a program that we start."""

import hashlib
import os
import re
import stat
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

from gputap import _native
from gputap.capture.runtimes import built_runtimes
from gputap.errors import RecordingError

COLLECTOR = "GPUTAP_COLLECTOR"
OPTIONS = "GPUTAP_OPTIONS"
STANDBY = "GPUTAP_STANDBY"
NVTX = "NVTX_INJECTION64_PATH"


def with_agent(environment: Mapping[str, str], say: Callable[[str], None]) -> dict[str, str]:
    preloads = [_preloadable(_native.library_path("agent")), environment.get("LD_PRELOAD")]
    # ASan exits unless it comes first or is told not to mind. Later options win, so the user's do.
    asan = ["verify_asan_link_order=0", environment.get("ASAN_OPTIONS")]
    return {
        **environment,
        **tool_variables(environment, say),
        "LD_PRELOAD": ":".join(filter(None, preloads)),
        "ASAN_OPTIONS": ":".join(filter(None, asan)),
    }


def tool_variables(environment: Mapping[str, str], say: Callable[[str], None]) -> dict[str, str]:
    """Those that make NVTX and the GPU runtimes load us. Another tool's are left alone."""
    wanted = {NVTX: str(_native.library_path("agent"))}
    for runtime in built_runtimes().values():
        wanted |= runtime.launch_variables()
    for name in list(wanted):
        if (value := environment.get(name)) and "libgputap_" not in value:
            say(f"{name} names another tool ({value}), so gputap does not get those records")
            del wanted[name]
    return wanted


def _preloadable(path: Path) -> str:
    """LD_PRELOAD has no quoting, so an awkward path gets a link that outlives this process."""
    if not re.search(r"[\s:$]", str(path)):
        return str(path)
    folder = Path(tempfile.gettempdir(), f"gputap-{os.geteuid()}")
    folder.mkdir(mode=0o755, exist_ok=True)
    found = folder.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.geteuid() or found.st_mode & 0o022:
        raise RecordingError(f"{folder} is not ours alone; remove it or set TMPDIR")
    link = folder / f"libgputap_agent-{hashlib.sha256(bytes(path)).hexdigest()[:16]}.so"
    if not link.is_symlink():
        fresh = link.with_name(f"{link.name}.{os.getpid()}")
        fresh.symlink_to(path)
        fresh.replace(link)
    return str(link)
