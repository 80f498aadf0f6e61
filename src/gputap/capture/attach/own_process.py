"""Makes the calling process reachable, for `gputap.record`."""

import ctypes
import os
import time
import warnings

from gputap import _native
from gputap.capture import proc
from gputap.capture.attach.control import AGENT_THREAD
from gputap.capture.launch import environment
from gputap.errors import RecordingError

_THREAD_START_S = 5.0


def is_under_run() -> bool:
    collector = os.environ.get(environment.COLLECTOR, "")
    return os.path.exists(collector) and hasattr(ctypes.CDLL(None), "gputap_host_v1")  # noqa: PTH110


def start_agent() -> None:
    agent = ctypes.CDLL(str(_native.library_path("agent")), ctypes.RTLD_GLOBAL)
    if error := agent.gputap_agent_start_v1():
        raise RecordingError(f"cannot start gputap's threads: {os.strerror(error)}")
    # So that NVTX and a GPU runtime that have not started yet come to us when they do.
    os.environ.update(environment.tool_variables(os.environ, warnings.warn))
    deadline = time.monotonic() + _THREAD_START_S
    while not proc.threads_named(os.getpid(), AGENT_THREAD) and time.monotonic() < deadline:
        time.sleep(0.001)
