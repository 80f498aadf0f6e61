"""Reads the Python threads and stacks of another process (native/pystack)."""

import ctypes
import functools
import weakref
from collections.abc import Sequence
from ctypes import (
    CFUNCTYPE,
    POINTER,
    c_bool,
    c_char_p,
    c_int,
    c_int32,
    c_size_t,
    c_uint64,
    c_void_p,
)
from typing import Any, NamedTuple, Self

from gputap import _native
from gputap.errors import GputapError
from gputap.model import decode_text

_TRIES = 20


class UnreadablePythonError(GputapError):
    """The process has a Python, or may have one, that cannot be read."""


class PythonThread(ctypes.Structure):
    """`tid` is as the process itself sees it."""

    _fields_ = (
        ("state", c_uint64),
        ("interpreter", c_uint64),
        ("pthread", c_uint64),
        ("tid", c_int32),
        ("holds_gil", c_bool),
    )
    pthread: int
    tid: int
    holds_gil: bool


class PythonFrame(NamedTuple):
    function: str
    file: str
    line: int
    """Zero if it has none."""
    is_entry: bool
    """It is the outermost frame of one call of the evaluation loop."""
    stack_address: int
    """Of an entry: an address inside that call's native frame."""


class LockReference(NamedTuple):
    """A `threading` lock that a frame can see. It may be left over from earlier."""

    tid: int
    address: int
    """Of the lock's own fields, after its header."""
    depth: int
    """Of the frame, from the innermost."""
    name: str
    """As that frame's code would spell it. May be empty."""
    is_held: bool
    """By a `with` statement of that frame."""


_Thread = POINTER(PythonThread)
_AddThread = CFUNCTYPE(None, _Thread)
_AddName = CFUNCTYPE(None, c_uint64, c_char_p)
_AddFrame = CFUNCTYPE(None, c_char_p, c_char_p, c_int32, c_bool, c_uint64)
_AddLock = CFUNCTYPE(None, c_int32, c_uint64, c_int32, c_char_p, c_bool)


@functools.cache
def _library() -> ctypes.CDLL:
    library = _native.load("pystack")
    signatures: list[tuple[Any, ...]] = [
        ("find", c_void_p, c_int, c_char_p, c_size_t),
        ("close", None, c_void_p),
        ("minor", c_int, c_void_p),
        ("threads", None, c_void_p, _AddThread),
        ("names", None, c_void_p, _AddName),
        ("stack", c_bool, c_void_p, _Thread, _AddFrame),
        ("is_in_gil", c_bool, c_void_p, _Thread, c_uint64),
        ("locks", None, c_void_p, _Thread, c_size_t, c_int32, _AddLock),
        ("number_of_self", c_uint64, c_void_p, _Thread, c_char_p),
    ]
    for name, result, *arguments in signatures:
        function = library[f"gputap_python_{name}"]
        function.restype, function.argtypes = result, arguments
        setattr(library, name, function)
    return library


class PythonProcess:
    """It is never stopped, so what is read of a running thread may be a moment old."""

    def __init__(self, handle: int) -> None:
        self._handle = handle
        self.version = f"3.{_library().minor(handle)}"
        # Not at exit, when a daemon thread may still be reading.
        weakref.finalize(self, _library().close, handle).atexit = False

    @classmethod
    def find(cls, pid: int) -> Self | None:
        """None if it has no Python, or none yet."""
        why_not = ctypes.create_string_buffer(256)
        handle = _library().find(pid, why_not, len(why_not))
        if why_not.value:
            raise UnreadablePythonError(decode_text(why_not.value))
        return cls(handle) if handle else None

    def threads(self) -> list[PythonThread]:
        found: list[PythonThread] = []
        add = _AddThread(lambda thread: found.append(PythonThread.from_buffer_copy(thread[0])))
        _library().threads(self._handle, add)
        return found

    def thread_names(self) -> dict[int, str]:
        """By pthread handle."""
        found: dict[int, str] = {}
        add = _AddName(lambda pthread, name: found.update({pthread: decode_text(name)}))
        _library().names(self._handle, add)
        return found

    def stack(self, thread: PythonThread) -> list[PythonFrame] | None:
        """Innermost first. None if the thread has ended, or never held still enough."""
        found: list[PythonFrame] = []

        def add(function: bytes, file: bytes, line: int, is_entry: bool, address: int) -> None:
            names = decode_text(function), decode_text(file)
            found.append(PythonFrame(*names, line, is_entry, address))

        callback = _AddFrame(add)
        tries = (_library().stack(self._handle, thread, callback) for _ in range(_TRIES))
        return found if any(tries) else None

    def is_in_gil(self, thread: PythonThread, futex: int) -> bool:
        """Whether a thread that sleeps on this address is waiting for its GIL."""
        return bool(_library().is_in_gil(self._handle, thread, futex))

    def locks(self, threads: Sequence[PythonThread], most_frames: int) -> list[LockReference]:
        found: list[LockReference] = []

        def add(tid: int, address: int, depth: int, name: bytes, is_held: bool) -> None:
            found.append(LockReference(tid, address, depth, decode_text(name), is_held))

        array = (PythonThread * len(threads))(*threads)
        _library().locks(self._handle, array, len(threads), most_frames, _AddLock(add))
        return found

    def number_of_self(self, thread: PythonThread, attribute: str) -> int:
        """An attribute of the innermost frame's first argument. Zero if it is no number."""
        return int(_library().number_of_self(self._handle, thread, attribute.encode()))
