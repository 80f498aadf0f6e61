"""usage: program.py FOLDER [SCRIPT]   Runs Python against the ROCm in FOLDER.

With no script it evaluates each line of input. Integers are passed as 64 bits.
"""

import ctypes
import functools
import os
import sys
import threading
from pathlib import Path


@functools.cache
def library(name):
    return ctypes.CDLL(str(min(Path(sys.argv[1]).glob(f"lib{name}.so*"))))


def call(name, function, *arguments):
    wide = (ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments)
    return library(name)[function](*wide)


def hip(function, *arguments):
    return call("amdhip64", f"hip{function}", *arguments)


def made(function, *arguments):
    handle = ctypes.c_uint64()
    hip(function, ctypes.byref(handle), *arguments)
    return handle.value


def stream(flags=1):
    return made("StreamCreateWithFlags", flags)


def load(path):
    return made("ModuleLoad", os.fsencode(path))


def load_data(path):
    return made("ModuleLoadData", Path(path).read_bytes())


def launch(kernel, on=0):
    return hip("ModuleLaunchKernel", kernel, 4, 2, 1, 16, 16, 1, 512, on, 0, 0)


launchers, stop = [], threading.Event()


def keep_launching(kernel):
    def loop(on):
        while not stop.wait(0.0005):
            launch(kernel, on)
            launched.set()

    launched = threading.Event()
    launchers.append((thread := threading.Thread(target=loop, args=[stream()]), launched))
    thread.start()


def keep_recording(kernel, on):
    """The GPU is held, and stays a kernel behind. Each kernel is followed by an event record."""

    def loop():
        while not stop.wait(0.02):
            launch(kernel, on), hip("EventRecord", 8, on), call("hsa-runtime64", "fake_finish_one")
            launched.set()

    launched = threading.Event()
    launchers.append((thread := threading.Thread(target=loop), launched))
    thread.start()


def wait_for_launches():
    """Twice, since the first may have begun before this call."""
    for _, launched in launchers * 2:
        launched.clear()
        launched.wait()


def stop_launching():
    stop.set()
    for thread, _ in launchers:
        thread.join()


def sample_at(*offsets):
    call(
        "hsa-runtime64", "fake_sample_at", (ctypes.c_uint64 * len(offsets))(*offsets), len(offsets)
    )


def inherited(name):
    """By a program that is started with the C library's environment."""
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    return getenv(name.encode())


def hold(on):
    call("hsa-runtime64", "fake_hold", on)


def sdk(function, *arguments):
    return call("rocprofiler-sdk", function, *arguments)


def other_tool_takes_hook():
    hip("RegisterTracerCallback", library("other_tool").other_tracer)


def mark_ranges(name):
    call(name, "roctxRangePushA", b"step")
    first = call(name, "roctxRangeStartA", b"first")
    second = call(name, "roctxRangeStartA", b"second")
    call(name, "roctxMarkA", b"here")
    call(name, "roctxRangeStop", first)
    call(name, "roctxRangePop")
    call(name, "roctxRangeStop", second)


if sys.argv[2:]:
    exec(sys.argv[2])
else:
    for line in sys.stdin:
        print(eval(line), flush=True)
