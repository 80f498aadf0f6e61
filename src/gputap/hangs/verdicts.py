"""Finds cycles of waits, tells stuck from busy, and compares processes."""

import posixpath
from collections import defaultdict
from collections.abc import Hashable, Sequence

from gputap.hangs.results import Hang, HungProcess, HungThread, ProcessGroup, StackFrame, Verdict

_NO_PROGRESS = ("blocked", "spinning")


def find_cycles(threads: Sequence[HungThread]) -> list[list[int]]:
    """Threads are not read at one moment, so only waits that lasted the whole watch count."""
    waits_for = {
        thread.system_tid: thread.blocked_by
        for thread in threads
        if thread.blocked_by and not thread.has_timeout and _waited_throughout(thread)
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


def wait_chain(process: HungProcess) -> list[HungThread]:
    """The main thread, then the thread that it waits for, and so on."""
    unvisited = {thread.system_tid: thread for thread in process.threads}
    chain = []
    thread: HungThread | None = _first_thread(process) if process.threads else None
    while thread:
        chain.append(unvisited.pop(thread.system_tid))
        thread = unvisited.get(thread.blocked_by or 0) if _waited_throughout(thread) else None
    return chain


def judge(process: HungProcess, is_gpu_busy: bool) -> Verdict:
    states = {thread.state for thread in process.threads}
    if not states:
        return "unknown"
    if states == {"stopped"}:
        return "stopped"
    if process.cycles:
        return "deadlocked"
    if is_gpu_busy:
        return "busy"
    chain = wait_chain(process)
    # Other threads may run all through a hang in a GPU call.
    if chain[0].wait_kind == "gpu" and chain[0].state in _NO_PROGRESS:
        return "stuck"
    # NCCL's proxy threads spin while they wait for a peer, which is no progress.
    if any(thread.state == "running" and not thread.idle_in for thread in process.threads):
        return "busy"
    # Watchdogs and progress bars poll in any program, so only the main thread's chain counts.
    last = chain[-1]
    return "stuck" if _waited_throughout(last) and last.wait_kind != "sleep" else "polling"


def compare(processes: list[HungProcess]) -> Hang:
    by_key: dict[Hashable, list[HungProcess]] = defaultdict(list)
    for process in processes:
        if process.threads:
            by_key[_group_key(process)].append(process)
    groups = [_group(members) for members in sorted(by_key.values(), key=len, reverse=True)]
    alone = [group.pids[0] for group in groups if len(group.pids) == 1]
    odd_one_out = alone[0] if len(alone) == 1 and len(groups) > 1 else None
    return Hang(processes, groups, odd_one_out)


def _first_thread(process: HungProcess) -> HungThread:
    """The main thread may have ended."""
    return process.main_thread or process.threads[0]


def _waited_throughout(thread: HungThread) -> bool:
    # A thread that wants the GIL wakes every few milliseconds to request it.
    return thread.state in _NO_PROGRESS or (thread.wait_kind == "gil" and thread.state == "polling")


def _group_key(process: HungProcess) -> Hashable:
    main = _first_thread(process)
    if process.verdict == "busy" or (process.verdict == "unknown" and main.state == "running"):
        return "busy"
    frames = [frame for frame in main.stack if frame.kind == "python"] or _up_to_gpu_call(main)
    stack = tuple((frame.function, posixpath.basename(frame.source or "")) for frame in frames)
    # Not the verdict itself: a process that was only partly read belongs with its peers.
    return process.verdict == "stopped", bool(process.cycles), main.wait_kind, stack


def _up_to_gpu_call(thread: HungThread) -> list[StackFrame]:
    """Where a thread spins inside a GPU call is chance, so those frames are left out."""
    depths = [at for at, frame in enumerate(thread.stack) if frame.function == thread.gpu_call]
    if depths:
        return thread.stack[depths[-1] :]
    if thread.wait_kind == "gpu":
        return [frame for frame in thread.stack if frame.origin == "program"]
    return thread.stack


def _group(members: list[HungProcess]) -> ProcessGroup:
    first = min(members, key=lambda process: process.verdict == "unknown")
    pids = [process.pid for process in members]
    main = first.main_thread
    if main is None or (first.verdict == "busy" and len(members) > 1):
        return ProcessGroup(pids, first.verdict, None, None)
    return ProcessGroup(pids, first.verdict, main.source, main.waiting_for, main.wait_kind)
