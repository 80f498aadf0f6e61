"""Reads a thread's Python and native stacks at one moment, stopping it only if it must."""

import os
import posixpath
import re
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from gputap._native.pystack import PythonFrame
from gputap._native.unwind import Place, Unwinder
from gputap.hangs.process.activity import Activity
from gputap.hangs.process.frames import SYSTEM_LIBRARY
from gputap.hangs.process.polled import polled_by
from gputap.hangs.process.stopper import ThreadStopper
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.model import Frame
from gputap.symbols.cpu.merge import EVALUATOR, merge_stacks
from gputap.symbols.cpu.names import frames_at

_INTERPRETER = re.compile(r"(lib)?python3?[\d.]*[dt]*(\.so.*)?")
_UNKNOWN_CALLERS = Frame("(callers unknown)", kind="native")
_UNMATCHED = Frame("(the native stack, which could not be merged)", kind="native")
_ATTEMPTS = 20
# A stop that catches a thread entering a long write would make that a short write.
_MAX_SLEEPS_TO_STOP = 5
# Indexing the debug information of a file of this size takes about a second.
_MAX_BYTES_FOR_LINES = 64 << 20


@dataclass
class Snapshot:
    """Stacks are outermost first."""

    python: list[PythonFrame]
    call: SystemCall | None = None
    places: list[Place] = field(default_factory=list)
    is_whole: bool = False
    polled: list[int] | None = None
    """The descriptors that the call waits for, if it is of that kind and they are known."""

    @cached_property
    def native(self) -> list[tuple[Frame, Place]]:
        return [
            (frame, place)
            for place in self.places
            for frame in frames_at(place.file, place.address, _are_lines_wanted(place))
        ]

    @cached_property
    def leaf(self) -> list[tuple[Frame, Place]]:
        """The native frames that the innermost Python frame called, or all if there is none."""
        loops = [at for at, (frame, _) in enumerate(self.native) if frame.function == EVALUATOR]
        return self.native[loops[-1] + 1 :] if loops else self.native

    def merged(self) -> list[Frame]:
        groups: list[list[Frame]] = []
        for function, file, line, is_entry, _ in self.python:
            if is_entry or not groups:
                groups.append([])
            groups[-1].append(Frame(function, file, line or None))
        native = [frame for frame, _ in self.native]
        if not groups:
            return native if self.is_whole or not native else [_UNKNOWN_CALLERS, *native]
        merged = merge_stacks(native, groups, is_whole=self.is_whole)
        return merged or [*(frame for group in groups for frame in group), _UNMATCHED, *native]


class StackReader:
    """Symbolize a snapshot's frames before its target is closed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._unwinder = target.enter_context(closing(Unwinder(target.live_id)))
        self._stopper = target.enter_context(closing(ThreadStopper()))

    def read(self, tid: int, activity: Activity) -> Snapshot:
        # Our own threads may hold locks that we need.
        may_stop = self._target.pid != os.getpid()
        for _ in range(_ATTEMPTS):
            if asleep := self._while_asleep(tid):
                call = asleep.call
                # /proc gives only rip and rsp, and code with frame pointers also needs rbp.
                if may_stop and not asleep.is_whole and call and self._is_resumable(call):
                    return self._while_stopped(tid, call) or asleep
                return asleep
            # A stop inside the kernel would interrupt a long read or write.
            is_working = activity.state == "running" and not activity.is_in_kernel
            if may_stop and is_working and activity.sleeps <= _MAX_SLEEPS_TO_STOP:
                return self._while_stopped(tid, None) or quick_snapshot(self._target, tid)
            time.sleep(0.001)
        return quick_snapshot(self._target, tid)

    def _while_asleep(self, tid: int) -> Snapshot | None:
        if (call := SystemCall.read(self._target.pid, tid)) is None:
            return None
        snapshot = self._unwind(tid, call, call.registers)
        return snapshot if SystemCall.read(self._target.pid, tid) == call else None

    def _while_stopped(self, tid: int, call: SystemCall | None) -> Snapshot | None:
        if call and SystemCall.read(self._target.pid, tid) != call:
            return None
        with self._stopper.stopped(tid) as registers:
            if registers is None or (call and registers["rsp"] != call.stack_pointer):
                return None
            return self._unwind(tid, call, registers)

    def _unwind(self, tid: int, call: SystemCall | None, registers: dict[str, int]) -> Snapshot:
        python = (self._target.python_stack(tid) or [])[::-1]
        polled = polled_by(self._target, call) if call else None
        return Snapshot(python, call, *self._unwinder.unwind(tid, registers), polled)

    def _is_resumable(self, call: SystemCall) -> bool:
        descriptor = f"/proc/{self._target.live_id}/fd/{call.integer(0)}"
        return call.is_resumable or (call.name == "read" and Path(descriptor).is_fifo())


def quick_snapshot(target: Target, tid: int) -> Snapshot:
    """Only the Python stack and the system call, which need no unwinding."""
    snapshot = Snapshot((target.python_stack(tid) or [])[::-1], SystemCall.read(target.pid, tid))
    polled = polled_by(target, snapshot.call) if snapshot.call else None
    if polled is not None and SystemCall.read(target.pid, tid) == snapshot.call:
        snapshot.polled = polled
    return snapshot


def _are_lines_wanted(place: Place) -> bool:
    name = posixpath.basename(place.file.path)
    is_system = SYSTEM_LIBRARY.fullmatch(name) or _INTERPRETER.fullmatch(name)
    return not is_system and ".cpython-" not in name and place.file.size < _MAX_BYTES_FOR_LINES
