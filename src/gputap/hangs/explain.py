"""Examines processes side by side, within one deadline."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gputap.capture import proc
from gputap.errors import AttachError, GputapError, UsageError
from gputap.hangs.examine import examine
from gputap.hangs.gpu.client import pending_work
from gputap.hangs.gpu.pending import Pending
from gputap.hangs.results import Hang, HungProcess
from gputap.hangs.turns import Steps, take_turns
from gputap.hangs.verdicts import compare, find_cycles, judge
from gputap.model import RANK_VARIABLES, first_number

_Result = TypeVar("_Result")


def hang(*pids: int | Iterable[int], timeout: float = 4.5) -> Hang:
    """Says what these processes are waiting for, and leaves them as they were.

    What is not known after `timeout` seconds is left out, with a note.
    """
    given = [pid for entry in pids for pid in ([entry] if isinstance(entry, int) else entry)]
    if not given or not 1 <= timeout <= threading.TIMEOUT_MAX:
        raise UsageError("give at least one process id, and a timeout of at least a second")
    deadline = time.monotonic() + timeout
    processes = [HungProcess(pid, [], None) for pid in dict.fromkeys(map(_leader, given))]
    works = [_in_background(partial(pending_work, process.pid)) for process in processes]
    complete: set[int] = set()
    jobs = [_look_at(process, complete) for process in processes]
    looks = _in_background(partial(take_turns, jobs, deadline))
    if wait([looks], deadline - time.monotonic()).done:
        looks.result()
    wait(works, deadline - time.monotonic())
    answers = [_concluded(p, p.pid in complete, w) for p, w in zip(processes, works, strict=True)]
    if not any(process.threads or process.pending for process in answers):
        raise AttachError("; ".join({note: None for p in answers for note in p.notes}))
    return compare(answers)


def _leader(pid: int) -> int:
    return int(proc.status(pid).get("Tgid", pid))


def _in_background(action: Callable[[], _Result]) -> Future[_Result]:
    """On a daemon: reading a process blocks for as long as a driver holds its memory map."""
    future: Future[_Result] = Future()

    def run() -> None:
        try:
            future.set_result(action())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _identify(process: HungProcess) -> None:
    live_id = proc.live_id(process.pid)
    process.command = proc.command(live_id)
    process.rank = first_number(proc.environment(live_id), RANK_VARIABLES)


def _look_at(process: HungProcess, complete: set[int]) -> Steps[None]:
    pid = process.pid
    # One whose memory map is held would block all the others, so it is first tried on the side.
    probe = _in_background(partial(_identify, process))
    while not probe.done():
        yield 0.005
    try:
        if (stat := proc.Stat.read(pid)) is None:
            raise AttachError(f"there is no process {pid}")
        if stat.is_dead:
            raise AttachError(f"process {pid} has ended: it is a zombie")
        yield from examine(process)
        if not process.threads:
            raise AttachError(f"process {pid} ended while it was watched")
    except GputapError as error:
        process.notes.append(str(error))
    except OSError as error:
        process.notes.append(f"process {pid} cannot be read: {error.strerror}")
    complete.add(pid)


def _concluded(
    growing: HungProcess, is_complete: bool, work: Future[Pending | None]
) -> HungProcess:
    process = replace(growing, threads=list(growing.threads), notes=list(growing.notes))
    if not is_complete:
        process.notes.append(f"time ran out before {_missing(process)} read; see --timeout")
    pending = work.result() if work.done() else None
    if pending:
        _add_gpu_work(process, pending)
    elif not work.done():
        process.notes.append("time ran out before its recording could be asked about the GPU")
    process.cycles = find_cycles(process.threads)
    # Only its native stack tells a thread that works from one that spins in a GPU call.
    is_open = any(t.state == "running" and not t.has_native_stack for t in process.threads)
    if is_complete or process.cycles or not is_open:
        process.verdict = judge(process, bool(pending and pending.is_busy))
    return process


def _missing(process: HungProcess) -> str:
    if not process.threads:
        return "the process, which may be stuck in the kernel, was"
    left = sum(not thread.has_native_stack for thread in process.threads)
    return f"the whole stacks of {left} threads were"


def _add_gpu_work(process: HungProcess, pending: Pending) -> None:
    process.pending = pending.work
    process.notes += pending.notes
    threads = {thread.system_tid: thread for thread in process.threads}
    for chain in pending.chains:
        if thread := threads.get(chain.system_tid):
            thread.waiting_for, thread.wait_kind = chain.text.removeprefix("waits in "), "gpu"
            # The recording knows that the call is still the same one.
            if thread.state == "running" and chain.blocked_ns >= process.watched_ns:
                thread.state = "spinning"
        else:
            process.notes.append(f"thread {chain.system_tid} {chain.text}")
