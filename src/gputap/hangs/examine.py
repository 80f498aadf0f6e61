"""Examines one process, and fills in its result step by step."""

import asyncio
import logging
import time
from functools import partial

from gputap.hangs.background import in_background
from gputap.hangs.idle_threads import idle_in
from gputap.hangs.process.activity import Activity, watch
from gputap.hangs.process.frames import origin_of, own_frame
from gputap.hangs.process.sources import source_texts
from gputap.hangs.process.stacks import Snapshot, StackReader, quick_snapshot
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.hangs.results import HungProcess, HungThread, StackFrame
from gputap.hangs.waits.classifier import WaitClassifier
from gputap.hangs.waits.gpu_calls import caller_stack_bytes

_log = logging.getLogger(__name__)
_WATCH_S, _SECOND_WATCH_S = 0.6, 0.3


async def examine(process: HungProcess) -> None:
    """What is quick to read comes first, in case time runs out."""
    with Target(process.pid, process.notes) as target:
        start = time.monotonic_ns()
        activities = await watch(target, list(target.own_ids), _WATCH_S)
        process.watched_ns = time.monotonic_ns() - start
        target.find_gil_holders()
        examination = Examination(target, activities, process.threads)
        examination.read_python_stacks()
        python = "found" if target.python else "not found"
        _log.info("process %d: %d threads, Python %s", process.pid, len(activities), python)
        await examination.read_source_lines()
        await examination.read_native_stacks()
        _log.info("process %d: read its native stacks", process.pid)
        await examination.read_source_lines()


class Examination:
    def __init__(
        self, target: Target, activities: dict[int, Activity], threads: list[HungThread]
    ) -> None:
        self._target = target
        self._activities = activities
        self._threads = threads
        self._tids = sorted(activities, key=lambda tid: (tid != target.pid, tid))
        self._classifier = WaitClassifier(target)
        self._source_texts: dict[str, str | None] = {}
        threads.extend(self._without_stack(tid) for tid in self._tids)

    def read_python_stacks(self) -> None:
        for position, tid in enumerate(self._tids):
            self._threads[position] = self._with_stack(tid, quick_snapshot(self._target, tid))

    async def read_source_lines(self) -> None:
        sources = {t.source for t in self._threads if t.source and not t.idle_in}
        if unread := sources - self._source_texts.keys():
            # The files may be on the file system that hangs the process.
            reading = in_background(partial(source_texts, self._target.live_id, unread))
            await asyncio.wait([asyncio.wrap_future(reading)], timeout=_SECOND_WATCH_S)
            self._source_texts |= reading.result() if reading.done() else dict.fromkeys(unread)
        for thread in self._threads:
            thread.source_text = self._source_texts.get(thread.source or "")

    async def read_native_stacks(self) -> None:
        """Symbolizing takes seconds in a large program, so other processes run between threads."""
        reader = StackReader(self._target)
        newly_blocked = {}
        for position, tid in enumerate(self._tids):
            await asyncio.sleep(0)
            snapshot = reader.read(tid, self._activities[tid])
            thread = self._with_stack(tid, snapshot)
            if thread.state in ("running", "polling"):
                if thread.wait_kind == "gpu" and await self._is_in_same_call(reader, tid, snapshot):
                    thread.state = "spinning" if thread.state == "running" else "blocked"
                    thread.idle_in = None
                elif thread.blocked_by and not thread.has_timeout:
                    newly_blocked[tid] = thread, snapshot.call
            self._threads[position] = thread
        if newly_blocked:
            await self._confirm_blocked(newly_blocked)

    async def _confirm_blocked(
        self, threads: dict[int, tuple[HungThread, SystemCall | None]]
    ) -> None:
        """These woke during the first watch, but may have blocked on their lock since."""
        pid = self._target.pid
        # A thread that we stopped has to run to restart its system call, which is no progress.
        deadline = time.monotonic() + _SECOND_WATCH_S
        for tid in threads:
            while SystemCall.read(pid, tid) is None and time.monotonic() < deadline:
                await asyncio.sleep(0.001)
        for tid, activity in (await watch(self._target, threads, _SECOND_WATCH_S)).items():
            thread, call = threads[tid]
            if activity.state == "blocked" and SystemCall.read(pid, tid) == call:
                thread.state = "blocked"

    async def _is_in_same_call(self, reader: StackReader, tid: int, before: Snapshot) -> bool:
        """A GPU runtime spins or polls while it waits, so being awake there is no progress."""
        target, activity = self._target, self._activities[tid]
        if activity.has_moved:
            return False
        stack_bytes = caller_stack_bytes(target, before)
        again = (await watch(target, [tid], _SECOND_WATCH_S)).get(tid)
        if again is None or again.python_stacks != activity.python_stacks:
            return False
        return caller_stack_bytes(target, reader.read(tid, activity)) == stack_bytes

    def _without_stack(self, tid: int) -> HungThread:
        target = self._target
        return HungThread(
            system_tid=target.own_ids[tid],
            name=target.names[tid],
            state=self._activities[tid].state,
            holds_gil=tid in target.gil_holders,
            is_main=tid == target.pid,
        )

    def _with_stack(self, tid: int, snapshot: Snapshot) -> HungThread:
        thread, frames = self._without_stack(tid), snapshot.merged()
        thread.stack = [
            StackFrame(frame.function, frame.source, frame.module, frame.kind, origin_of(frame))
            for frame in reversed(frames)
        ]
        thread.has_native_stack = bool(snapshot.places)
        if frame := own_frame(frames):
            thread.source = frame.source
            thread.source_text = self._source_texts.get(frame.source or "")
        if wait := self._classifier.classify(tid, snapshot):
            thread.waiting_for, thread.wait_kind = wait.text, wait.kind
            thread.blocked_by = self._target.own_ids[wait.owner] if wait.owner else None
            thread.is_inferred, thread.has_timeout = wait.is_inferred, wait.has_timeout
            thread.gpu_call = wait.gpu_call
        thread.idle_in = idle_in(thread, snapshot.call)
        return thread
