"""usage: workloads.py HIP HIPRTC   Evaluates each line of input on the first AMD GPUs.

Each workload checks its own results. It needs no compiler but the one in HIP, and no package.
"""

import ctypes
import os
import re
import sys
import threading
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path

SIDE = 16
ITEMS, BYTES = SIDE * SIDE, 4 * SIDE * SIDE
LARGE_BYTES = 2 << 20
TO_DEVICE, TO_HOST, BY_ADDRESS = 1, 2, 4
SOURCE = f"""
#define KERNEL extern "C" __attribute__((global)) void
#define ITEM (__builtin_amdgcn_workgroup_id_x() * 64 + __builtin_amdgcn_workitem_id_x())
KERNEL fill(unsigned* out, const unsigned*, unsigned first) {{ out[ITEM] = first + ITEM; }}
KERNEL transpose(unsigned* out, const unsigned* in, unsigned) {{
  out[ITEM % {SIDE} * {SIDE} + ITEM / {SIDE}] = in[ITEM];
}}
KERNEL add(unsigned* out, const unsigned*, unsigned amount) {{ out[ITEM] += amount; }}
KERNEL spin(unsigned*, unsigned* flag, unsigned) {{
  while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM)) {{}}
}}
"""

hip, hiprtc = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])


class Dim3(ctypes.Structure):
    _fields_ = [(axis, c_uint32) for axis in "xyz"]


def call(name, *arguments, library=hip):
    status = library[f"hip{name}"](*arguments)
    assert status == 0, f"hip{name} failed with error {status}"


def made(name, *arguments, library=hip):
    handle = c_void_p()
    call(name, byref(handle), *arguments, library=library)
    return handle


def device_count():
    call("GetDeviceCount", byref(count := c_int()))
    return count.value


def compiled(source):
    properties = ctypes.create_string_buffer(4096)
    call("GetDevicePropertiesR0600", properties, 0)
    architecture = re.findall(rb"\0(gfx[0-9a-f]+)", properties.raw)[0]
    program = made("rtcCreateProgram", source.encode(), b"k.hip", 0, None, None, library=hiprtc)
    options = (c_char_p * 1)(b"--offload-arch=" + architecture)
    call("rtcCompileProgram", program, 1, options, library=hiprtc)
    call("rtcGetCodeSize", program, byref(size := c_size_t()), library=hiprtc)
    call("rtcGetCode", program, code := ctypes.create_string_buffer(size.value), library=hiprtc)
    return code


class Gpu:
    def __init__(self, number=0):
        self.number = number
        call("SetDevice", number)
        self.code, self.kernels = [], {}
        self.load(SOURCE, "fill", "transpose", "add", "spin")
        self.streams = [made("StreamCreateWithFlags", 1) for _ in range(3)]
        self.events = [made("EventCreateWithFlags", 0) for _ in range(3)]
        self.a, self.b = (made("Malloc", c_size_t(LARGE_BYTES)) for _ in range(2))
        self.pinned = made("HostMalloc", c_size_t(LARGE_BYTES), 0)
        self.results = (c_uint32 * ITEMS).from_address(self.pinned.value)

    def load(self, source, *names):
        self.code.append(compiled(source))
        module = made("ModuleLoadData", self.code[-1])
        self.kernels |= {name: made("ModuleGetFunction", module, name.encode()) for name in names}

    def launch(self, name, stream, out, source=None, number=0, blocks=ITEMS // 64):
        values = out, source or c_void_p(), c_uint32(number)
        parameters = (c_void_p * 3)(*map(ctypes.addressof, values))
        shape = blocks, 1, 1, 64, 1, 1
        call("ModuleLaunchKernel", self.kernels[name], *shape, 0, stream, parameters, None)

    def order(self, before, after):
        call("EventRecord", self.events[before], self.streams[before])
        call("StreamWaitEvent", self.streams[after], self.events[before], 0)

    def fetch(self, source, stream):
        call("MemcpyAsync", self.pinned, source, c_size_t(BYTES), TO_HOST, stream)
        call("StreamSynchronize", stream)
        return list(self.results)


def transposed(first):
    return [first + at % SIDE * SIDE + at // SIDE for at in range(ITEMS)]


def pipeline(rounds):
    """A transpose on three streams, chained by events. Only the last is ever synchronized."""
    first, second, third = gpu.streams
    for number in range(rounds):
        gpu.launch("fill", first, gpu.a, number=number)
        gpu.order(0, 1)
        gpu.launch("transpose", second, gpu.b, gpu.a)
        gpu.order(1, 2)
        assert gpu.fetch(gpu.b, third) == transposed(number)
    return "ok"


def unsynchronized(stream, rounds):
    """Waits only for an event, after a kernel and after a copy that a DMA engine makes."""
    for _ in range(rounds):
        gpu.launch("fill", stream, gpu.a, number=7)
        call("MemcpyAsync", gpu.pinned, gpu.a, c_size_t(LARGE_BYTES), TO_HOST, stream)
        call("EventRecord", gpu.events[0], stream)
        call("EventSynchronize", gpu.events[0])
        assert list(gpu.results) == list(range(7, 7 + ITEMS))
    return "ok"


def capture(mode=0, meanwhile=lambda: None):
    stream = gpu.streams[0]
    call("StreamBeginCapture", stream, mode)
    gpu.launch("fill", stream, gpu.a, number=1)
    meanwhile()
    gpu.launch("add", stream, gpu.a, number=2)
    gpu.launch("transpose", stream, gpu.b, gpu.a)
    call("StreamEndCapture", stream, byref(graph := c_void_p()))
    return made("GraphInstantiateWithFlags", graph, ctypes.c_uint64(0))


def replay(graph, rounds):
    for _ in range(rounds):
        call("GraphLaunch", graph, gpu.streams[0])
        assert gpu.fetch(gpu.b, gpu.streams[0]) == transposed(3)
    return "ok"


def capture_beside_unreported_work():
    """Lasts for several of gputap's flushes, none of which may invalidate the capture."""
    for stream in gpu.streams:
        gpu.launch("add", stream, gpu.b)
        call("EventRecord", gpu.events[0], stream)
        call("EventSynchronize", gpu.events[0])
    return replay(capture(meanwhile=lambda: time.sleep(2)), 1)


def peer_copies(other):
    """To the second GPU by a call that names it, and back by one that leaves that to HIP."""
    call("SetDevice", 0)
    stream = gpu.streams[0]
    gpu.launch("fill", stream, gpu.a, number=5)
    call("MemcpyPeerAsync", other.a, 1, gpu.a, 0, c_size_t(LARGE_BYTES), stream)
    call("StreamSynchronize", stream)
    call("SetDevice", 1)
    other.launch("transpose", other.streams[0], other.b, other.a)
    call("StreamSynchronize", other.streams[0])
    call("SetDevice", 0)
    call("MemcpyAsync", gpu.b, other.b, c_size_t(LARGE_BYTES), BY_ADDRESS, stream)
    assert gpu.fetch(gpu.b, stream) == transposed(5)
    return "ok"


def run_new_code(name):
    gpu.load(SOURCE.replace("KERNEL fill", f"KERNEL {name}"), name)
    gpu.launch(name, gpu.streams[0], gpu.a, number=9)
    assert gpu.fetch(gpu.a, gpu.streams[0]) == list(range(9, 9 + ITEMS))
    return "ok"


def allocate_and_free(size):
    call("Free", made("Malloc", c_size_t(size)))
    return "ok"


def roctx_library():
    folder = Path(sys.argv[1]).parent
    found = [*folder.glob("librocprofiler-sdk-roctx.so*"), *folder.glob("libroctx64.so*")]
    return ctypes.CDLL(str(found[0])) if found else None


def marked_pipeline():
    roctx.roctxRangePushA(b"step")
    pipeline(1)
    roctx.roctxMarkA(b"done")
    roctx.roctxRangePop()
    return "ok"


def get_stuck():
    """Until `release`, a thread waits for a kernel that waits for the host."""
    gpu.results[0] = 0
    gpu.launch("spin", gpu.streams[0], gpu.a, gpu.pinned, blocks=1)
    background.append(threading.Thread(target=call, args=["StreamSynchronize", gpu.streams[0]]))
    background[-1].start()
    return background[-1].native_id


def release():
    gpu.results[0] = 1
    background.pop().join()
    return "ok"


def keep_running():
    """The pipeline, beside streams that come and go. A wrong result ends the program."""

    def loop():
        while not stopping.is_set():
            pipeline(1)
            stream = made("StreamCreateWithFlags", 1)
            gpu.launch("add", stream, gpu.a)
            call("StreamDestroy", stream)
            assert hip.hipGetLastError() == 0
            rounds_done.release()

    background.append(threading.Thread(target=loop))
    background[-1].start()
    return "ok"


def wait_for_rounds(count):
    while rounds_done.acquire(blocking=False):
        pass
    for _ in range(count):
        rounds_done.acquire()
    return "ok"


def stop_running():
    stopping.set()
    background.pop().join()
    return "ok"


def end_at_once(failure):
    sys.excepthook(failure.exc_type, failure.exc_value, failure.exc_traceback)
    os._exit(1)


threading.excepthook = end_at_once
background, stopping, rounds_done = [], threading.Event(), threading.Semaphore(0)
roctx = roctx_library()
if __name__ == "__main__":
    # The first call of a program that begins with a <<<>>> launch.
    hip["__hipPushCallConfiguration"](Dim3(1, 1, 1), Dim3(1, 1, 1), c_size_t(0), None)
    gpu = Gpu()
    for line in sys.stdin:
        print(eval(line), flush=True)
