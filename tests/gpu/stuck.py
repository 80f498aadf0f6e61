"""One stream spins on a host flag, a second waits for its event, and the host for the second.

A line of input lets it go, and so does half a minute.
"""

import os
import sys
import threading

import cupy
import numpy

SOURCE = """extern "C" __global__ void spin(volatile int* flag) {
  for (const long start = clock64(); !*flag && clock64() - start < 50000000000L;) {}
}"""
spin = cupy.RawKernel(SOURCE, "spin")
pinned = cupy.cuda.alloc_pinned_memory(4)
flag, address = numpy.frombuffer(pinned, numpy.int32, 1), (numpy.uint64(pinned.ptr),)
first, second = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)

flag[0] = 1
spin((1,), (1,), address, stream=first)
first.synchronize()

flag[0] = 0
threading.Thread(target=lambda: (sys.stdin.readline(), flag.fill(1))).start()
spin((1,), (1,), address, stream=first)  # stuck
second.wait_event(first.record())
print(os.getpid(), flush=True)
second.synchronize()  # blocked
print("released")
