"""Examines processes side by side, within one deadline."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from functools import partial
from typing import TypeVar

from gputap.analysis.pending import Pending
from gputap.capture import proc
from gputap.capture.pending import pending_work
from gputap.errors import AttachError, GputapError, UsageError
from gputap.hangs.answer import Hang, HungProcess
from gputap.hangs.examine import examine
from gputap.hangs.verdicts import compare, find_cycles, judge
from gputap.model import RANK_VARIABLES, first_number

_Result = TypeVar("_Result")


def hang(*pids: int | Iterable[int], timeout: float = 4.0) -> Hang:
    """Says what these processes are waiting for, and leaves them as they were.

    What is not known after `timeout` seconds is left out, with a note.
    """
    given = [pid for entry in pids for pid in ([entry] if isinstance(entry, int) else entry)]
    if not given or not 1 <= timeout <= threading.TIMEOUT_MAX:
        raise UsageError("give at least one process id, and a timeout of at least a second")
    deadline = time.monotonic() + timeout
    processes = [HungProcess(pid, [], None) for pid in dict.fromkeys(map(_leader, given))]
    looks = [_in_background(partial(_look_at, process)) for process in processes]
    works = [_in_background(partial(pending_work, process.pid)) for process in processes]
    wait(looks, deadline - time.monotonic())
    wait(works, deadline - time.monotonic())
    answers = [_concluded(*parts) for parts in zip(processes, looks, works, strict=True)]
    if not any(process.threads or process.pending for process in answers):
        raise AttachError("; ".join(note for process in answers for note in process.notes))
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


def _look_at(process: HungProcess) -> None:
    pid = process.pid
    if (stat := proc.Stat.read(pid)) is None:
        return process.notes.append(f"there is no process {pid}")
    if stat.is_dead:
        return process.notes.append(f"process {pid} has ended: it is a zombie")
    process.command = proc.command(proc.live_id(pid))
    process.rank = first_number(proc.environment(proc.live_id(pid)), RANK_VARIABLES)
    try:
        examine(process)
    except GputapError as error:
        return process.notes.append(str(error))
    except OSError as error:
        return process.notes.append(f"process {pid} cannot be read: {error.strerror}")
    if not process.threads:
        process.notes.append(f"process {pid} ended while it was watched")
    return None


def _concluded(
    growing: HungProcess, look: Future[None], work: Future[Pending | None]
) -> HungProcess:
    is_complete = look.done()
    process = replace(growing, threads=list(growing.threads), notes=list(growing.notes))
    if is_complete:
        look.result()
    else:
        process.notes.append(
            f"time ran out with {len(process.threads)} threads of process {process.pid} read; it"
            " may be stuck in the kernel, or need a longer --timeout"
        )
    pending = work.result() if work.done() else None
    if pending:
        _add_gpu_work(process, pending)
    elif not work.done():
        process.notes.append("time ran out before its recording could be asked about the GPU")
    process.cycles = find_cycles(process.threads)
    if is_complete or process.cycles:
        process.verdict = judge(process, bool(pending and pending.is_busy))
    return process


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
