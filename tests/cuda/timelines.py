"""Programs for program.py whose kernels are timed around their calls (fake_timeline.cpp)."""

import ctypes
import threading
import time
from concurrent.futures import ThreadPoolExecutor

US = 1000
library = ctypes.CDLL("libcupti.so.13")  # program.py has loaded it.


class TimedCall(ctypes.Structure):
    _fields_ = [(name, ctypes.c_uint64) for name in ("called", "began", "ended", "correlation")]


def call(name, microseconds=0, is_per_thread=False):
    times = TimedCall()
    library[f"fake_timed_{name}"](ctypes.byref(times), is_per_thread, microseconds)
    return times


def kernel(name, launch, start, end, gpu=0, stream=0, node=0):
    times = ctypes.c_uint64(start), ctypes.c_uint64(end)
    library.fake_timed_kernel(name.encode(), ctypes.byref(launch), gpu, stream, node, *times)


def polled():
    def poll():
        while not is_done.wait(0.004):
            call("query")

    is_done = threading.Event()
    poller = threading.Thread(target=poll)
    poller.start()
    for _ in range(5):
        launch, sync = call("launch"), call("synchronize", 20_000)
        kernel("gemm", launch, launch.ended, sync.ended)
    time.sleep(0.05)
    is_done.set()
    poller.join()


def spinning():
    launch = call("launch")
    for _ in range(20):
        time.sleep(0.01)
        following = call("launch")
        kernel("gemm", launch, launch.ended, following.called)
        launch = following


def full_queue():
    launches = [call("launch", 2000 * (number >= 400)) for number in range(420)]
    # Each blocked launch returns when one more kernel ends. The rest run after the last.
    ends = [launch.ended for launch in launches[400:]]
    ends += [ends[-1] + US * number for number in range(1, 401)]
    for launch, start, end in zip(launches, [launches[0].ended, *ends], ends, strict=False):
        kernel("gemm", launch, start, end)
    time.sleep(0.001)


def graph_replays():
    for _ in range(5):
        launch, sync = call("graph_launch", 500), call("synchronize", 5000)
        step = (sync.ended - launch.ended) // 400
        for node in range(400):
            start = launch.ended + node * step
            kernel("node", launch, start, start + step, node=node + 1)


def two_gpus():
    library.fake_add_second_gpu()
    first = call("launch")
    library.fake_use_device(1)
    second = call("launch")
    library.fake_use_device(0)
    sync = call("synchronize", 5000)
    kernel("on_first", first, first.ended, sync.ended - US)
    kernel("on_second", second, second.ended, sync.ended, gpu=1)


def per_thread_streams():
    own = call("launch", is_per_thread=True)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(call, "launch", is_per_thread=True).result()
    sync = call("synchronize", 5000, is_per_thread=True)
    kernel("own", own, own.ended, sync.ended - US, stream=13)
    kernel("other", other, other.ended, sync.ended, stream=14)


def damaged():
    launches = [call("launch", 100) for _ in range(20)]
    for number, launch in enumerate(launches):
        end = launches[-1].ended if number == 2 else launch.began + US
        if not 10 <= number < 15:
            kernel("k", launch, launch.began, end)
