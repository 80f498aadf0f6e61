"""What the kernel lets this process do to others."""

import os
import stat
from pathlib import Path

from gputap.capture import proc

_CAPABILITIES = {"SYS_PTRACE": 19, "SYS_ADMIN": 21, "PERFMON": 38}


def has_capability(name: str) -> bool:
    return bool(int(proc.status(os.getpid()).get("CapEff", "0"), 16) >> _CAPABILITIES[name] & 1)


def kernel_setting(name: str) -> int | None:
    """Such as `yama/ptrace_scope`. None if this kernel lacks it."""
    path = Path("/proc/sys/kernel", name)
    return int(path.read_text()) if path.exists() else None


def is_world_readable(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IROTH) and all(
        folder.stat().st_mode & stat.S_IXOTH for folder in path.parents
    )
