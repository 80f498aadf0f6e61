"""usage: program.py LIBRARY [HIPRTC]   The program that the self-test records.

It says when it is ready. Then, for each line of input, it launches a kernel of that many rounds and
says how many results are wrong. It needs only CUDA's driver, or HIP and the compiler that is in it.
"""

import ctypes
import os
import re
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint32, c_void_p

KERNEL = "gputap_self_test"
LAUNCHES, BLOCKS, THREADS = 10, 64, 256
RESULT_BYTES = 4 * BLOCKS * THREADS
_FACTOR, _ADDEND = 1664525, 1013904223
_PR_SET_PTRACER = 0x59616D61

PTX = f"""
.version 6.4
.target sm_%d
.address_size 64
.visible .entry {KERNEL}(.param .u64 out, .param .u32 rounds) {{
    .reg .pred more;
    .reg .u32 block, lane, value, left;
    .reg .u64 place;
    ld.param.u64 place, [out];
    ld.param.u32 left, [rounds];
    cvta.to.global.u64 place, place;
    mov.u32 block, %%ctaid.x;
    mov.u32 lane, %%tid.x;
    mad.lo.u32 value, block, {THREADS}, lane;
    mad.wide.u32 place, value, 4, place;
again:
    mad.lo.u32 value, value, {_FACTOR}, {_ADDEND};
    sub.u32 left, left, 1;
    setp.ne.u32 more, left, 0;
    @more bra again;
    st.global.u32 [place], value;
    ret;
}}
"""
HIP = f"""
extern "C" __attribute__((global)) void {KERNEL}(unsigned* out, unsigned rounds) {{
  const unsigned block = __builtin_amdgcn_workgroup_id_x();
  const unsigned at = block * {THREADS} + __builtin_amdgcn_workitem_id_x();
  unsigned value = at;
  while (rounds--) value = value * {_FACTOR}u + {_ADDEND}u;
  out[at] = value;
}}
"""
# HIP's name for each call, less its prefix, and the CUDA driver's where that differs.
_CUDA_NAMES = {
    "Malloc": "MemAlloc_v2",
    "StreamCreateWithFlags": "StreamCreate",
    "EventCreateWithFlags": "EventCreate",
    "ModuleLaunchKernel": "LaunchKernel",
    "MemcpyDtoHAsync": "MemcpyDtoHAsync_v2",
}


def _call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := library[name](*arguments):
        sys.exit(f"{name} failed with error {status}")


def compile_hip(hiprtc: str, architecture: str) -> bytes:
    compiler, program, size = ctypes.CDLL(hiprtc), c_void_p(), c_size_t()
    options = (c_char_p * 2)(f"--offload-arch={architecture}".encode(), b"-gline-tables-only")
    source = HIP.encode(), b"self_test.hip"
    _call(compiler, "hiprtcCreateProgram", byref(program), *source, 0, None, None)
    _call(compiler, "hiprtcCompileProgram", program, len(options), options)
    _call(compiler, "hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    _call(compiler, "hiprtcGetCode", program, code)
    return code.raw


def _expected(rounds: int) -> list[int]:
    factor = pow(_FACTOR, rounds, 2**32 * (_FACTOR - 1))
    addend = (factor - 1) // (_FACTOR - 1) * _ADDEND
    return [(factor * at + addend) % 2**32 for at in range(BLOCKS * THREADS)]


class Gpu:
    def __init__(self, library: str, hiprtc: str = "") -> None:
        self._library, self._is_hip = ctypes.CDLL(library), bool(hiprtc)
        self._call("Init", 0)
        self._image = compile_hip(hiprtc, self._architecture()) if hiprtc else self._start_cuda()
        module = self._make("ModuleLoadData", self._image)
        self._kernel = self._make("ModuleGetFunction", module, KERNEL.encode())
        self._memory = self._make("Malloc", c_size_t(RESULT_BYTES))
        self._streams = [self._make("StreamCreateWithFlags", 1) for _ in range(2)]
        self._event = self._make("EventCreateWithFlags", 0)

    def count_wrong(self, rounds: int) -> int:
        first, second = self._streams
        values = self._memory, c_uint32(rounds)
        parameters = (c_void_p * 2)(*map(ctypes.addressof, values))
        results = (c_uint32 * (BLOCKS * THREADS))()
        for _ in range(LAUNCHES):
            shape = BLOCKS, 1, 1, THREADS, 1, 1
            self._call("ModuleLaunchKernel", self._kernel, *shape, 0, first, parameters, None)
        self._call("EventRecord", self._event, first)
        self._call("StreamWaitEvent", second, self._event, 0)
        self._call("MemcpyDtoHAsync", results, self._memory, c_size_t(RESULT_BYTES), second)
        self._call("StreamSynchronize", second)
        return sum(a != b for a, b in zip(results, _expected(rounds), strict=True))

    def _architecture(self) -> str:
        properties = ctypes.create_string_buffer(4096)
        self._call("GetDevicePropertiesR0600", properties, 0)
        return str(re.findall(rb"\0(gfx[0-9a-f]+)", properties.raw)[0].decode())

    def _start_cuda(self) -> bytes:
        device, major, minor = c_int(), c_int(), c_int()
        self._call("DeviceGet", byref(device), 0)
        self._call("CtxSetCurrent", self._make("DevicePrimaryCtxRetain", device))
        self._call("DeviceGetAttribute", byref(major), 75, device)
        self._call("DeviceGetAttribute", byref(minor), 76, device)
        # The driver compiles PTX for any later GPU.
        return (PTX % min(10 * major.value + minor.value, 75)).encode()

    def _call(self, name: str, *arguments: object) -> None:
        full = f"hip{name}" if self._is_hip else f"cu{_CUDA_NAMES.get(name, name)}"
        _call(self._library, full, *arguments)

    def _make(self, name: str, *arguments: object) -> c_void_p:
        handle = c_void_p()
        self._call(name, byref(handle), *arguments)
        return handle


if __name__ == "__main__":
    # Where Yama lets only ancestors attach, this admits the gputap beside us.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    gpu = Gpu(*sys.argv[1:])
    print("ready", flush=True)
    for line in sys.stdin:
        print(gpu.count_wrong(int(line)), flush=True)
