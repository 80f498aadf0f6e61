"""usage: stacks.py FOLDER [CASE...]   Launches kernels named for the stacks that launch them.

With no case, each line of input names one.
"""

import ctypes
import mmap
import os
import sys
import tempfile
import threading

cuda = ctypes.CDLL(f"{sys.argv[1]}/libcupti.so.13")
held = []
launch = cuda.fake_launch  # ctypes lets go of the GIL for it


def here():
    """The caller's whole stack, as Python sees it."""
    frame, parts = sys._getframe(1), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        parts.append(f"{name} ({code.co_filename}:{frame.f_lineno})")
        frame = frame.f_back
    return "\n".join(parts).encode()


class Layer:
    def __init__(self):
        launch(here(), 7)

    def __call__(self):
        launch(here(), 7)
        yield launch(here(), 7)

    def __del__(self):
        launch(here(), 7)


def shapes():
    for _ in range(30):
        list(Layer()())
    sorted([0], key=lambda _: launch(here(), 7))
    ctypes.PyDLL(cuda._name).fake_launch(here(), 7)
    threads = [threading.Thread(target=Layer) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def generated():
    """Each piece of code is freed before the next is made, so addresses repeat."""
    for number in range(100, 400):
        name, blank = f"größe{number % 7}", "\n" * (number % 3)
        source = f"def {name}():\n{blank}  launch(here(), 7)\n{name}()"
        names = {"launch": launch, "here": here}
        exec(compile(source, f"<made {number % 5}>", "exec"), names)
        names.clear()


def forked():
    """A child can use CUDA only if its parent has not."""
    child = os.fork()
    start()
    Layer()
    if child:
        os.waitpid(child, 0)


def deep(left=900):
    return deep(left - 1) if left else launch(b"deep", 7)


def graph():
    cuda.fake_begin_capture(13)
    launch(here(), 13)
    launch(here(), 13)
    cuda.fake_end_capture(13)
    cuda.fake_replay(13)
    cuda.fake_replay(13)


def _engine_run_backward(name, thread_name=b"pt_autograd_0"):
    """As in PyTorch: it waits in C while a thread with no Python frames launches."""
    cuda.fake_launch_on_thread(thread_name, name, 3)


def backward():
    for _ in range(3):
        _engine_run_backward(here())
        _engine_run_backward(here())
    _engine_run_backward(b"foreign", b"watchdog")
    cuda.fake_launch_on_thread(b"pt_autograd_0", b"unasked", 3)


def exits_while_launching():
    begun = threading.Barrier(5)

    def keep_launching():
        launch(b"early", 7)
        begun.wait()
        cuda.fake_launch_often(b"late", 2**31 - 1)

    for _ in range(4):
        threading.Thread(target=keep_launching, daemon=True).start()
    begun.wait()


def start():
    """Leaves the marks by which gputap sees that CUDA has started."""
    held.append(scratch := tempfile.TemporaryDirectory())
    for mark in ("libcuda.so.1", "nvidiactl"):
        descriptor = os.open(f"{scratch.name}/{mark}", os.O_RDWR | os.O_CREAT)
        os.truncate(descriptor, 4096)
        held.append(mmap.mmap(descriptor, 0))
    cuda.fake_start()


for case in sys.argv[2:] or sys.stdin:
    globals()[case.strip()]()
    print("done", flush=True)
