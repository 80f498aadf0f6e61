"""Samples other processes' threads (native/sampler/sampler.cpp)."""

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int, c_uint64, c_void_p
from pathlib import Path
from typing import Any

from gputap import _native

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "open": (c_void_p, c_double, c_uint64),
    "refusal": (c_int, c_void_p),
    "sees_kernel": (c_bool, c_void_p),
    "watch": (None, c_void_p, c_int, c_char_p),
    "size": (c_uint64, c_void_p, c_int),
    "unwatch": (c_int, c_void_p, c_int, POINTER(c_bool)),
    "close": (None, c_void_p),
}


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("sampler")
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, f"gputap_sampler_{name}")
        function.restype, function.argtypes = result, arguments
    return library


class Sampler:
    def __init__(self, hertz: float, window: float | None = None) -> None:
        """With a `window` in seconds, older samples are deleted."""
        self._handle = _library().gputap_sampler_open(hertz, int((window or 0) * 1e9))
        self.refusal = int(_library().gputap_sampler_refusal(self._handle))
        """The errno with which the kernel refuses perf events, or zero."""
        self.sees_kernel = bool(_library().gputap_sampler_sees_kernel(self._handle))

    def watch(self, pid: int, folder: Path) -> None:
        """Raises our limit on descriptors, which a program started later would inherit."""
        _library().gputap_sampler_watch(self._handle, pid, os.fsencode(folder))

    def size(self, pid: int) -> int:
        return int(_library().gputap_sampler_size(self._handle, pid))

    def unwatch(self, pid: int) -> tuple[bool, int]:
        """Whether the process was ever seen running, and the errno of a failed write or zero."""
        has_run = c_bool()
        error = _library().gputap_sampler_unwatch(self._handle, pid, has_run)
        return has_run.value, error

    def close(self) -> None:
        _library().gputap_sampler_close(self._handle)
        self._handle = None
