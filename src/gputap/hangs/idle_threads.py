"""Recognizes the background threads of runtimes and libraries that have nothing to do.

A PyTorch job has dozens, and they look the same in a healthy job and in a hung one. When in doubt,
a thread is not idle.
"""

import posixpath
import re
from typing import NamedTuple

from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.results import HungThread, StackFrame


class _Runtime(NamedTuple):
    name: str
    threads: str
    """A pattern for the names that it gives to its threads."""
    libraries: str
    """A pattern for the start of its libraries' file names."""
    is_always_background: bool = False
    """Its threads spin, or block in a driver, even with nothing to do."""


# The first match wins, by thread name and then by library.
_RUNTIMES = (
    _Runtime("CUDA", r"cuda(-\w+|[\da-f]{8,})", r"lib(cuda|cudart|cupti|nvidia-\w+)[.-]", True),
    _Runtime("ROCm", r"", r"lib(hsa-runtime64|hsakmt|amdhip64|rocprofiler[\w-]*)\.", True),
    _Runtime("NCCL", r"NCCL.*|pt_nccl_\w+", r"lib[nr]ccl[.-]", True),
    _Runtime("OpenMP", r"openmp_worker", r"lib(gomp|omp|iomp5)[.-]"),
    _Runtime("Gloo", r"(pt_)?gloo_\w+", r"libgloo"),
    _Runtime("jemalloc", r"jemalloc_bg_thd", r"libjemalloc"),
    _Runtime("PyTorch", r"pt_\w+", r"lib(torch|c10)\w*\."),
    _Runtime("OpenBLAS", r"", r"lib\w*openblas"),
    _Runtime("MPI", r"", r"lib(mpi|mpich|open-pal|pmix|uc[pst]|fabric)[._]"),
    _Runtime("XLA", r"tf_\w+", r"(lib)?(xla|jax|tensorflow)"),
)
# A thread that waits for a lock, a thread or a child is part of the answer.
_NEVER_IDLE = ("mutex", "gil", "thread", "child")
_PASSIVE_WAITS = ("condition", "sleep", "signal")
_EVENT_LOOP_CALLS = ("poll", "select", "epoll_wait", "accept")
# Such a thread waits on behalf of the program: for a peer, or in the middle of an operator.
_WORKING = re.compile(r"::(wait(Recv|Send)|runCollective|evaluate_function|execute)\b")
_PYTHON_PACKAGE = re.compile(r".*/(?:site-packages|dist-packages|python3\.\d+t?)/(\w+)")
_PYTHON_OWNERS = {"concurrent": "thread pool", "torch": "PyTorch"}
_PYTHON_PLUMBING = ("threading", "queue", "selectors")


def idle_in(thread: HungThread, call: SystemCall | None) -> str | None:
    """The runtime or library whose idle background thread this is, else None."""
    if thread.is_main or thread.holds_gil or thread.blocked_by or thread.wait_kind in _NEVER_IDLE:
        return None
    frames = [frame for frame in thread.stack if frame.origin != "system"]
    # The program's code can run on any thread, as a task or a callback.
    if any(frame.origin == "program" or _WORKING.search(frame.function) for frame in frames):
        return None
    if python := [frame for frame in frames if frame.kind == "python"]:
        return _idle_python_owner(thread, python)
    return _idle_native_owner(thread, frames, call)


def _idle_python_owner(thread: HungThread, frames: list[StackFrame]) -> str | None:
    packages = [_python_package(frame) for frame in frames]
    # A pool's worker waits on a SimpleQueue, which is a bare lock.
    is_pool_worker = packages[0] == "concurrent" and thread.wait_kind == "python_lock"
    is_waiting = thread.wait_kind in _PASSIVE_WAITS or packages[0] == "selectors" or is_pool_worker
    if thread.state == "running" or not is_waiting:
        return None
    outermost = next((p for p in reversed(packages) if p not in _PYTHON_PLUMBING), "threading")
    return _PYTHON_OWNERS.get(outermost, outermost)


def _python_package(frame: StackFrame) -> str:
    match = _PYTHON_PACKAGE.match(frame.source or "")
    return match[1] if match else "Python"


def _idle_native_owner(
    thread: HungThread, frames: list[StackFrame], call: SystemCall | None
) -> str | None:
    libraries = [posixpath.basename(frame.module) for frame in reversed(frames) if frame.module]
    named = next((r for r in _RUNTIMES if r.threads and re.fullmatch(r.threads, thread.name)), None)
    # Where unwinding stopped early, the unknown callers may be the program's.
    if not named and frames and frames[-1].module is None:
        return None
    runtime = named or next(
        (r for r in _RUNTIMES if libraries and re.match(r.libraries, libraries[0])), None
    )
    if thread.wait_kind == "gpu":
        # NCCL's watchdog polls events. One that stays in a call is a symptom.
        is_idle = thread.state == "polling" and runtime is not None and runtime.is_always_background
    elif runtime and runtime.is_always_background:
        is_idle = True
    else:
        is_in_event_loop = call is not None and call.name in _EVENT_LOOP_CALLS
        is_waiting = thread.wait_kind in _PASSIVE_WAITS or is_in_event_loop
        is_idle = is_waiting and thread.state != "running"
    if not is_idle:
        return None
    if runtime:
        return runtime.name
    return libraries[0].partition(".")[0] if libraries else None
