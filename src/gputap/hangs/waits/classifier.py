"""Classifies a thread's wait, by its GPU call or its system call."""

import os
from dataclasses import replace

from gputap.capture import proc
from gputap.hangs.process.stacks import Snapshot
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.hangs.waits.descriptors import Descriptors, children_of, process_label
from gputap.hangs.waits.futexes import futex_wait
from gputap.hangs.waits.gpu_calls import gpu_wait
from gputap.hangs.waits.python_locks import PythonLocks
from gputap.hangs.waits.wait import SLEEP, Wait
from gputap.model import decode_text

_MAX_CHILDREN = 4


class WaitClassifier:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._locks = PythonLocks(target)
        self._descriptors = Descriptors(target)

    def classify(self, tid: int, snapshot: Snapshot) -> Wait | None:
        """None for a thread that runs outside any GPU call."""
        wait = self._in_kernel(tid, snapshot, snapshot.call) if snapshot.call else None
        if (gpu := gpu_wait(snapshot)) is None:
            return wait
        if wait and wait.owner:
            text = f"{gpu.text}, for {wait.text}"
            return replace(wait, kind="gpu", text=text, gpu_call=gpu.gpu_call)
        return gpu

    def _in_kernel(self, tid: int, snapshot: Snapshot, call: SystemCall) -> Wait:
        name = (
            _restarted_call(snapshot) if call.name == "restart" and snapshot.places else call.name
        )
        match name:
            case "futex":
                return futex_wait(self._target, tid, snapshot, call, self._locks)
            case "sleep":
                return SLEEP
            case "pause" | "sigtimedwait":
                return Wait("signal", "a signal")
            case "wait4":
                return self._child(call.integer(0))
            case "waitid":
                return self._child(call.integer(1) if call.integer(0) == os.P_PID else 0)
            case "open" | "openat":
                address = call.arguments[1] if name == "openat" else call.arguments[0]
                path = self._target.read(address, 4096).partition(b"\0")[0]
                return Wait("file", f"{decode_text(path)} to open")
        if wait := self._descriptors.wait_of(call, name, snapshot.polled):
            return wait
        what = "a page fault" if name == "fault" else f"system call {name}"
        wchan = decode_text(proc.read(self._target.pid, f"task/{tid}/wchan")).strip("0\n")
        return Wait("other", f"the kernel, in {what}" + (f" ({wchan})" if wchan else ""))

    def _child(self, own_id: int) -> Wait:
        children = children_of(self._target.pid)
        if own_id > 0:
            named = (process_label(pid) for pid in children if proc.own_id(pid, pid) == own_id)
            return Wait("child", f"its child, {next(named, f'process {own_id}')}, to end")
        shown = ", ".join(map(process_label, children[:_MAX_CHILDREN]))
        more = ", ..." if len(children) > _MAX_CHILDREN else ""
        return Wait("child", "a child to end" + (f": {shown}{more}" if shown else ""))


def _restarted_call(snapshot: Snapshot) -> str:
    """After a stop, a call with a timeout continues as restart_syscall, with its arguments."""
    functions = " ".join(frame.function for frame, _ in snapshot.native[-3:])
    return next((name for name in ("sleep", "poll") if name in functions), "futex")
