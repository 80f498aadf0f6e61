"""Looks at one process, and fills in the answer as it goes."""

import time

from gputap.hangs.process.activity import Activity, watch
from gputap.hangs.process.stacks import SYSTEM_LIBRARY, Camera, Snapshot, glance, is_in
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.hangs.results import HungProcess, HungThread, StackFrame
from gputap.hangs.turns import Steps
from gputap.hangs.waits.classifier import Waits
from gputap.hangs.waits.gpu_calls import callers_state
from gputap.model import Frame
from gputap.store.stacks import own_python_line

_WATCH_S, _SECOND_WATCH_S = 0.6, 0.3
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/")


def examine(process: HungProcess) -> Steps[None]:
    """What is quick to learn comes first, in case time runs out."""
    with Target(process.pid, process.notes) as target:
        start = time.monotonic_ns()
        activities = yield from watch(target, list(target.own_ids), _WATCH_S)
        process.watched_ns = time.monotonic_ns() - start
        target.find_gil_holders()
        yield from Examination(target, activities).fill(process.threads)


class Examination:
    def __init__(self, target: Target, activities: dict[int, Activity]) -> None:
        self._target = target
        self._activities = activities
        self._waits = Waits(target)

    def fill(self, threads: list[HungThread]) -> Steps[None]:
        target = self._target
        tids = sorted(self._activities, key=lambda tid: (tid != target.pid, tid))
        threads += [self._listed(tid) for tid in tids]
        for position, tid in enumerate(tids):
            threads[position] = self._described(tid, glance(target, tid))

        # Naming native frames takes seconds in a large program.
        yield 0
        camera, recent = Camera(target), {}
        for position, tid in enumerate(tids):
            yield 0
            snapshot = camera.take(tid, self._activities[tid])
            thread = self._described(tid, snapshot)
            is_awake = thread.state in ("running", "polling")
            is_in_gpu_call = is_awake and thread.wait_kind == "gpu"
            if is_in_gpu_call and (yield from self._stays(camera, tid, snapshot)):
                thread.state = "spinning" if thread.state == "running" else "blocked"
            elif is_awake and thread.blocked_by and not thread.has_timeout:
                recent[tid] = thread, snapshot.call
            threads[position] = thread

        # A thread that was held has to run to get back into its call, which is no progress.
        patience = time.monotonic() + _SECOND_WATCH_S
        for tid in recent:
            while SystemCall.read(target.pid, tid) is None and time.monotonic() < patience:
                yield 0.001
        # These may have met their lock only while we watched.
        later = yield from watch(target, recent, _SECOND_WATCH_S if recent else 0)
        for tid, again in later.items():
            thread, call = recent[tid]
            if again.state == "blocked" and SystemCall.read(target.pid, tid) == call:
                thread.state = "blocked"

    def _stays(self, camera: Camera, tid: int, before: Snapshot) -> Steps[bool]:
        """A GPU runtime spins or polls while it waits, so being awake there is no progress."""
        target, activity = self._target, self._activities[tid]
        if activity.has_moved:
            return False
        state = callers_state(target, before)
        again = (yield from watch(target, [tid], _SECOND_WATCH_S)).get(tid)
        if again is None or again.python_places != activity.python_places:
            return False
        return callers_state(target, camera.take(tid, activity)) == state

    def _listed(self, tid: int) -> HungThread:
        target = self._target
        return HungThread(
            system_tid=target.own_ids[tid],
            name=target.names[tid],
            state=self._activities[tid].state,
            holds_gil=tid in target.gil_holders,
            is_main=tid == target.pid,
        )

    def _described(self, tid: int, snapshot: Snapshot) -> HungThread:
        target, thread, frames = self._target, self._listed(tid), snapshot.merged()
        thread.stack = [StackFrame(f.function, f.source, f.module, f.kind) for f in frames[::-1]]
        thread.has_native_stack, thread.source = bool(snapshot.places), _own_line(frames)
        if wait := self._waits.of(tid, snapshot):
            thread.waiting_for, thread.wait_kind = wait.text, wait.kind
            thread.blocked_by = target.own_ids[wait.owner] if wait.owner else None
            thread.is_inferred, thread.has_timeout = wait.is_inferred, wait.has_timeout
        return thread


def _own_line(frames: list[Frame]) -> str | None:
    native = (
        frame
        for frame in reversed(frames)
        if frame.file
        and not frame.file.startswith(_SYSTEM_HEADERS)
        and not is_in(SYSTEM_LIBRARY, frame)
    )
    found = own_python_line(frames) or next(native, None)
    return found.source if found else None
