"""The program of cpu_sampling.py. It reads lines of Python, and answers each with its value."""

import sys
import threading
import time
import zlib

DEPTH = 20
STALL_NS = 2500


def lost_to_stalls(seconds):
    """Takes steps of well under a microsecond. Returns the share of time in gaps between them."""
    clock, block, lost = time.perf_counter_ns, bytes(64), 0
    start = last = clock()
    end = start + int(seconds * 1e9)
    while last < end:
        zlib.crc32(block)
        now = clock()
        if now - last > STALL_NS:
            lost += now - last
        last = now
    return lost / (last - start)


def measure(seconds, depth=DEPTH):
    """Every fourth call goes through native code."""
    if depth == 0:
        return lost_to_stalls(seconds)
    return measure(seconds, depth - 1) if depth % 4 else next(map(measure, [seconds], [depth - 1]))


def start_idle(count):
    for _ in range(count):
        threading.Thread(target=threading.Event().wait, daemon=True).start()


if __name__ == "__main__":
    for line in sys.stdin:
        print(eval(line), flush=True)
