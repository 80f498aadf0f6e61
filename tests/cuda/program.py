"""usage: program.py FOLDER [SCRIPT]   Runs Python against the stand-in CUDA.

With no script it evaluates each line of input, and while it waits repeats what `keep` was given.
"""

import ctypes
import mmap
import os
import select
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

folder = Path(sys.argv[1])
library = ctypes.CDLL(str(folder / "libcupti.so.13"))
libraries = [library]
held = []
repeated = []


class Names(dict):
    def __missing__(self, name):
        for each in libraries:
            with suppress(AttributeError):
                return each[f"fake_{name}"]
        raise KeyError(name)


def start(scratch):
    """Leaves the marks by which gputap sees that CUDA has started."""
    for name in ("libcuda.so.1", "nvidiactl"):
        with Path(scratch, name).open("w+b") as file:
            file.truncate(4096)
            held.append(mmap.mmap(file.fileno(), 0))
    library.fake_start()


def open_client():
    """It calls the stand-ins for NCCL, cuBLAS and PyTorch's allocator."""
    libraries.append(ctypes.CDLL(str(folder / "libc10_client.so")))


def load(path):
    cubin = Path(path).read_bytes()
    library.fake_load(cubin, len(cubin))


def open_other_subscriber(binding):
    # ctypes would bind every call at once.
    handle = ctypes.CDLL(None).dlopen
    handle.restype = ctypes.c_void_p
    path = folder / f"libsubscriber_{binding}.so"
    names["other_subscriber"] = ctypes.CDLL(path, handle=handle(bytes(path), os.RTLD_LAZY))


def block(stream):
    """Waits in cudaStreamSynchronize, on a thread of its own, until `release`. Returns its id."""
    is_inside = threading.Event()
    inside = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: is_inside.set() or released.wait() - 1)
    thread = threading.Thread(target=library.fake_synchronize, args=(stream, inside), daemon=True)
    thread.start()
    is_inside.wait()
    return thread.native_id


def launch_on_thread():
    thread = threading.Thread(target=library.fake_launch, args=(b"k", 8))
    thread.start()
    thread.join()


def replay_on_thread(wait):
    """Launches the graph on a thread of its own, which then stays in `wait`."""
    has_launched = threading.Event()

    def work():
        library.fake_replay(8)
        has_launched.set()
        {"sleep": lambda: time.sleep(1000), "lock": released.wait}[wait]()

    threading.Thread(target=work, daemon=True).start()
    has_launched.wait()


def poll():
    """Queries an event for ever, on a thread of its own."""

    def query():
        while True:
            library.fake_query()

    threading.Thread(target=query, daemon=True).start()


released = threading.Event()
names = Names(
    block=block,
    launch_on_thread=launch_on_thread,
    poll=poll,
    replay_on_thread=replay_on_thread,
    release=released.set,
    os=os,
    start=start,
    load=load,
    open_client=open_client,
    sleep=time.sleep,
    open_other_subscriber=open_other_subscriber,
    keep=repeated.append,
    ctypes=ctypes,
)
if sys.argv[2:]:
    exec(sys.argv[2], {}, names)
    sys.exit()
while True:
    # With nothing to repeat it blocks, or `hang` could find it running.
    while not select.select([sys.stdin], [], [], 0.002 if repeated else None)[0]:
        eval(repeated[-1], {}, names)
    if not (line := sys.stdin.readline()):
        break
    print(eval(line, {}, names), flush=True)
