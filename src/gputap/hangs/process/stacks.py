"""Takes a thread's stacks as of one moment, without stopping it wherever that can be done."""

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
from gputap.hangs.process.polled import polled_by
from gputap.hangs.process.stopper import Holder
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.model import Frame
from gputap.symbols.cpu.merge import EVALUATOR, merge_stacks
from gputap.symbols.cpu.names import frames_at

SYSTEM_LIBRARY = re.compile(
    r"(libc|libpthread|librt|libstdc\+\+|libgcc_s|ld-linux|libgputap_\w+)[.-].*|\[vdso\]"
)
_INTERPRETER = re.compile(r"(lib)?python3?[\d.]*[dt]*(\.so.*)?")
_UNKNOWN_CALLERS = Frame("(callers unknown)", kind="native")
_UNMATCHED = Frame("(the native stack, which could not be merged)", kind="native")
_TRIES = 20
# A stop that meets a thread on its way into a long write would cut that write short.
_MOST_SLEEPS_TO_STOP = 5
# Indexing debug information takes about a second for this much.
_LARGEST_FOR_LINES = 64 << 20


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


class Camera:
    """Name a snapshot's frames before its target is closed."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._unwinder = target.enter_context(closing(Unwinder(target.live_id)))
        self._holder = target.enter_context(closing(Holder()))

    def take(self, tid: int, activity: Activity) -> Snapshot:
        # Our own threads may hold locks that we need.
        may_stop = self._target.pid != os.getpid()
        for _ in range(_TRIES):
            if asleep := self._while_asleep(tid):
                call = asleep.call
                # The kernel shows two registers, and code with frame pointers needs a third.
                if may_stop and not asleep.is_whole and call and self._is_resumable(call):
                    return self._while_held(tid, call) or asleep
                return asleep
            # A stop would cut a long transfer short.
            is_working = activity.state == "running" and not activity.is_in_kernel
            if may_stop and is_working and activity.sleeps <= _MOST_SLEEPS_TO_STOP:
                return self._while_held(tid, None) or glance(self._target, tid)
            time.sleep(0.001)
        return glance(self._target, tid)

    def _while_asleep(self, tid: int) -> Snapshot | None:
        if (call := SystemCall.read(self._target.pid, tid)) is None:
            return None
        taken = self._unwound(tid, call, call.registers)
        return taken if SystemCall.read(self._target.pid, tid) == call else None

    def _while_held(self, tid: int, call: SystemCall | None) -> Snapshot | None:
        if call and SystemCall.read(self._target.pid, tid) != call:
            return None
        with self._holder.held(tid) as registers:
            if registers is None or (call and registers["rsp"] != call.stack_pointer):
                return None
            return self._unwound(tid, call, registers)

    def _unwound(self, tid: int, call: SystemCall | None, registers: dict[str, int]) -> Snapshot:
        python = (self._target.python_stack(tid) or [])[::-1]
        polled = polled_by(self._target, call) if call else None
        return Snapshot(python, call, *self._unwinder.unwind(tid, registers), polled)

    def _is_resumable(self, call: SystemCall) -> bool:
        descriptor = f"/proc/{self._target.live_id}/fd/{call.integer(0)}"
        return call.is_resumable or (call.name == "read" and Path(descriptor).is_fifo())


def glance(target: Target, tid: int) -> Snapshot:
    """With no native stack."""
    taken = Snapshot((target.python_stack(tid) or [])[::-1], SystemCall.read(target.pid, tid))
    polled = polled_by(target, taken.call) if taken.call else None
    if polled is not None and SystemCall.read(target.pid, tid) == taken.call:
        taken.polled = polled
    return taken


def is_in(libraries: re.Pattern[str], frame: Frame) -> bool:
    return libraries.fullmatch(posixpath.basename(frame.module or "")) is not None


def _are_lines_wanted(place: Place) -> bool:
    name = posixpath.basename(place.file.path)
    is_system = SYSTEM_LIBRARY.fullmatch(name) or _INTERPRETER.fullmatch(name)
    return not is_system and ".cpython-" not in name and place.file.size < _LARGEST_FOR_LINES
