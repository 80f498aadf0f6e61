"""Looks at one process, and fills in the answer as it goes."""

import time

from gputap.hangs.activity import Activity, watch
from gputap.hangs.answer import HungProcess, HungThread, StackFrame
from gputap.hangs.gpu_calls import callers_state
from gputap.hangs.snapshots import SYSTEM_LIBRARY, Camera, Snapshot, is_in
from gputap.hangs.syscalls import SystemCall
from gputap.hangs.target import Target
from gputap.hangs.wait import Wait
from gputap.hangs.waits import Waits
from gputap.model import Frame
from gputap.store.stacks import own_python_line

_WATCH_S, _SECOND_WATCH_S = 0.6, 0.3
_SYSTEM_HEADERS = ("/usr/include/", "/usr/lib/")


def examine(process: HungProcess) -> None:
    """The main thread comes first, in case time runs out."""
    with Target(process.pid, process.notes) as target:
        camera, start = Camera(target), time.monotonic_ns()
        activities = watch(target, list(target.own_ids), _WATCH_S)
        process.watched_ns = time.monotonic_ns() - start
        target.list_threads()
        waits, recent = Waits(target), {}
        for tid in sorted(activities.keys() & target.own_ids, key=lambda t: (t != target.pid, t)):
            activity = activities[tid]
            snapshot = camera.take(tid, activity)
            wait = waits.of(tid, snapshot)
            thread = _described(target, tid, activity, snapshot, wait)
            is_awake_in_gpu_call = wait and wait.kind == "gpu" and activity.state != "blocked"
            if is_awake_in_gpu_call and _stays(target, camera, tid, activity, snapshot):
                thread.state = "spinning" if thread.state == "running" else "blocked"
            process.threads.append(thread)
            if thread.blocked_by and not thread.has_timeout and thread.state != "blocked":
                recent[tid] = thread, snapshot.call
        # These may have met their lock only while we watched.
        for tid, again in watch(target, recent, _SECOND_WATCH_S if recent else 0).items():
            thread, call = recent[tid]
            if again.state == "blocked" and SystemCall.read(target.pid, tid) == call:
                thread.state = "blocked"


def _stays(target: Target, camera: Camera, tid: int, activity: Activity, before: Snapshot) -> bool:
    """A GPU runtime spins or polls while it waits, so being awake there is no progress."""
    if activity.has_moved or activity.state == "stopped":
        return False
    state = callers_state(target, before)
    again = watch(target, [tid], _SECOND_WATCH_S).get(tid)
    if again is None or again.python_places != activity.python_places:
        return False
    return callers_state(target, camera.take(tid, activity)) == state


def _described(
    target: Target, tid: int, activity: Activity, snapshot: Snapshot, wait: Wait | None
) -> HungThread:
    frames, python = snapshot.merged(), target.python_threads.get(tid)
    thread = HungThread(
        system_tid=target.own_ids[tid],
        name=target.names[tid],
        state=activity.state,
        stack=[StackFrame(f.function, f.source, f.module, f.kind) for f in reversed(frames)],
        source=_own_line(frames),
        holds_gil=bool(python and python.holds_gil),
        is_main=tid == target.pid,
    )
    if wait:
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
