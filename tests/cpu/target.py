"""Reads lines of Python, and answers each with its value. It runs on every CPython from 3.10."""

import ctypes
import gc
import sys
import threading
import time


def three_quarters():
    end = time.thread_time() + 0.030
    while time.thread_time() < end:
        for _ in range(5000):
            pass


def one_quarter():
    end = time.thread_time() + 0.010
    while time.thread_time() < end:
        for _ in range(5000):
            pass


def split(seconds):
    for _ in range(round(seconds / 0.040)):
        three_quarters()
        one_quarter()


def through_native(path):
    """Python calls C, which calls Python, which calls C."""
    library = ctypes.CDLL(path)

    def called_back():
        library.in_first(300_000)

    library.call_back(ctypes.CFUNCTYPE(None)(called_back))


def calls_first(library, microseconds):
    library.in_first(microseconds)


def calls_second(library, microseconds):
    library.in_second(microseconds)


def alternate(first_path, second_path, seconds):
    """So fast that Python has often moved on when its stack is read, but slower than that read."""
    first, second = ctypes.CDLL(first_path), ctypes.CDLL(second_path)
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        calls_first(first, 250)
        calls_second(second, 250)


def collect(seconds):
    """Half of the time in garbage collections, and half in none."""
    kept = [[] for _ in range(200_000)]
    end = time.thread_time() + seconds / 2
    while time.thread_time() < end:
        gc.collect()
    gc.disable()
    split(seconds / 2)
    gc.enable()
    return len(kept)


def sleeper(awake):
    awake.wait()


def contend(seconds):
    """Returns the ids of two threads that share the GIL, and of one that sleeps."""
    awake = threading.Event()
    threads = [threading.Thread(target=split, args=(seconds,)) for _ in range(2)]
    threads.append(threading.Thread(target=sleeper, args=(awake,)))
    for thread in reversed(threads):
        thread.start()
    for thread in threads[:2]:
        thread.join()
    awake.set()
    threads[2].join()
    return [thread.native_id for thread in threads]


if __name__ == "__main__":
    print("ready", flush=True)
    for line in sys.stdin:
        print(eval(line), flush=True)
