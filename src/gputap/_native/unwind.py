"""Unwinds the threads of another process (native/unwind/exports.cpp)."""

import ctypes
import functools
import os
from collections.abc import Mapping
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint32, c_uint64, c_void_p
from dataclasses import dataclass, field
from typing import NamedTuple

from gputap import _native

# In DWARF's order.
_REGISTERS = (
    *("rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp"),
    *(f"r{number}" for number in range(8, 16)),
    "rip",
)
_OnFrame = ctypes.CFUNCTYPE(None, c_char_p, c_int, c_uint64, c_int64, c_uint64, c_uint64)


@dataclass(frozen=True)
class CodeFile:
    """An executable or library. Its size and time tell it from a later file of the same name."""

    path: str
    """As the process knew it. Empty for an address outside any mapping."""
    size: int
    modified_ns: int
    descriptor: int = field(compare=False)
    """Open in the process that unwound, or negative."""


class Place(NamedTuple):
    file: CodeFile
    address: int
    """In the file's own terms. A caller's is inside its call instruction."""
    stack_pointer: int


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("unwind")
    library.gputap_unwind_open.restype = c_void_p
    library.gputap_unwind_open.argtypes = (c_int,)
    library.gputap_unwind_thread.restype = c_bool
    library.gputap_unwind_thread.argtypes = (c_void_p, c_int, c_void_p, c_uint32, _OnFrame)
    library.gputap_unwind_close.restype = None
    library.gputap_unwind_close.argtypes = (c_void_p,)
    return library


class Unwinder:
    """Knows what the process had mapped when this was made. Look up names before `close`."""

    def __init__(self, live_tid: int) -> None:
        self._handle = _library().gputap_unwind_open(live_tid)

    def unwind(self, tid: int, registers: Mapping[str, int]) -> tuple[list[Place], bool]:
        """A still thread's stack, outermost first, and whether it reaches the thread's start.

        `rip` and `rsp` are needed. Without `rbp`, it may end at a function with a frame pointer.
        """
        places: list[Place] = []

        def add(path: bytes, fd: int, size: int, modified_ns: int, address: int, top: int) -> None:
            places.append(Place(CodeFile(os.fsdecode(path), size, modified_ns, fd), address, top))

        values = (c_uint64 * len(_REGISTERS))(*(registers.get(name, 0) for name in _REGISTERS))
        known = sum(1 << bit for bit, name in enumerate(_REGISTERS) if name in registers)
        is_whole = _library().gputap_unwind_thread(self._handle, tid, values, known, _OnFrame(add))
        return places[::-1], is_whole

    def close(self) -> None:
        _library().gputap_unwind_close(self._handle)
        self._handle = None
