"""Finds cycles of waits, tells stuck from busy, and compares processes."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Sequence

from gputap.hangs.results import Hang, HungProcess, HungThread, ProcessGroup, Verdict

_STILL = ("blocked", "spinning")


def find_cycles(threads: Sequence[HungThread]) -> list[list[int]]:
    """Threads are not read at one moment, so only waits that lasted the whole watch count."""
    waits_for = {
        thread.system_tid: thread.blocked_by
        for thread in threads
        if thread.blocked_by and not thread.has_timeout and _has_lasted(thread)
    }
    cycles = []
    while waits_for:
        path, tid = [], next(iter(waits_for))
        while tid in waits_for:
            path.append(tid)
            tid = waits_for.pop(tid)
        if tid in path:
            cycles.append(path[path.index(tid) :])
    return cycles


def judge(process: HungProcess, is_gpu_busy: bool) -> Verdict:
    states = {thread.state for thread in process.threads}
    if not states:
        return "unknown"
    if states == {"stopped"}:
        return "stopped"
    if process.cycles:
        return "deadlocked"
    main = process.main_thread or process.threads[0]
    # Other threads, such as NCCL's, may spin all through a hang.
    if main.wait_kind == "gpu" and main.state in _STILL and not is_gpu_busy:
        return "stuck"
    if "running" in states or is_gpu_busy:
        return "busy"
    # Watchdogs and progress bars poll in any program, so only the main thread's chain counts.
    by_id = {thread.system_tid: thread for thread in process.threads}
    while _has_lasted(main) and main.blocked_by in by_id:
        main = by_id.pop(main.blocked_by)
    return "stuck" if _has_lasted(main) and main.wait_kind != "sleep" else "polling"


def compare(processes: list[HungProcess]) -> Hang:
    alike: dict[Hashable, list[HungProcess]] = defaultdict(list)
    for process in processes:
        if process.threads:
            alike[_place_of(process)].append(process)
    groups = [_group(members) for members in sorted(alike.values(), key=len, reverse=True)]
    lone = [group.pids[0] for group in groups if len(group.pids) == 1]
    return Hang(processes, groups, lone[0] if len(lone) == 1 and len(groups) > 1 else None)


def _has_lasted(thread: HungThread) -> bool:
    # A thread that wants the GIL wakes every few milliseconds to ask for it.
    return thread.state in _STILL or (thread.wait_kind == "gil" and thread.state == "polling")


def _place_of(process: HungProcess) -> Hashable:
    main = process.main_thread or process.threads[0]
    if process.verdict == "busy" or (process.verdict == "unknown" and main.state == "running"):
        return "busy"
    python = [frame for frame in main.stack if frame.kind == "python"]
    # Where a thread spins inside a GPU call is chance.
    calls = [at for at, f in enumerate(main.stack) if (main.waiting_for or "").endswith(f.function)]
    native = main.stack[calls[-1] :] if calls and main.wait_kind == "gpu" else main.stack
    frames = tuple((f.function, posixpath.basename(f.source or "")) for f in python or native)
    # One that was not read to its end is still like the others.
    return process.verdict == "stopped", bool(process.cycles), main.wait_kind, frames


def _group(members: list[HungProcess]) -> ProcessGroup:
    first = min(members, key=lambda process: process.verdict == "unknown")
    main = None if first.verdict == "busy" and len(members) > 1 else first.main_thread
    pids = [process.pid for process in members]
    source, waiting_for = (main.source, main.waiting_for) if main else (None, None)
    return ProcessGroup(pids, first.verdict, source, waiting_for)
