"""The variables that bring the agent into a program that we start."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from gputap import _native
from gputap.capture import proc
from gputap.capture.launch.libraries import library_folder
from gputap.capture.runtimes import built_runtimes

COLLECTOR = "GPUTAP_COLLECTOR"
RUN_ID = "GPUTAP_RUN_ID"
OPTIONS = "GPUTAP_OPTIONS"
STANDBY = "GPUTAP_STANDBY"
NVTX = "NVTX_INJECTION64_PATH"


def with_agent(environment: Mapping[str, str], say: Callable[[str], None]) -> dict[str, str]:
    folder = library_folder()
    tools = tool_variables(environment, say)
    agent = str(folder / _native.library_path("agent").name)
    # ASan exits unless it comes first or is told not to check. The user's options, later, win.
    asan = ["verify_asan_link_order=0", environment.get("ASAN_OPTIONS")]
    return {
        **environment,
        **{name: str(folder / Path(library).name) for name, library in tools.items()},
        "LD_PRELOAD": ":".join(filter(None, [agent, environment.get("LD_PRELOAD")])),
        "ASAN_OPTIONS": ":".join(filter(None, asan)),
        # The agent stays passive under more filters than we run under ourselves.
        "GPUTAP_SECCOMP_FILTERS": str(seccomp_filters(os.getpid())),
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


def seccomp_filters(pid: int) -> int:
    status = proc.status(pid)
    # Kernels before 5.9 give only the mode.
    return int(status.get("Seccomp_filters") or status.get("Seccomp", "0") != "0")
