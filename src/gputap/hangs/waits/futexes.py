"""What a thread that sleeps on a futex waits for. The layouts are glibc's."""

from dataclasses import replace

from gputap.hangs.process.stacks import Snapshot
from gputap.hangs.process.syscalls import SystemCall
from gputap.hangs.process.target import Target
from gputap.hangs.waits.python_locks import PythonLocks
from gputap.hangs.waits.wait import Wait

_WAIT, _LOCK_PI, _LOCK_PI2, _COMMAND_MASK, _PRIVATE_FLAG = 0, 6, 13, 0x7F, 128
_CONTENDED, _OWNER_MASK = 2, 0x3FFFFFFF
_RWLOCK_FUTEXES, _RWLOCK_WRITER = 8, 24
_BY_FUNCTION = {
    "pthread_cond": "a condition variable",
    "condition_variable": "a condition variable",
    "sem_": "a semaphore",
    "barrier": "other threads at a barrier",
    "pthread_once": "another thread's initialization",
    "__cxa_guard": "another thread's initialization",
}


def futex_wait(
    target: Target, tid: int, snapshot: Snapshot, call: SystemCall, locks: PythonLocks
) -> Wait:
    address, thread = call.arguments[0], target.python_threads.get(tid)
    if target.python and thread and target.python.is_in_gil(thread, address):
        # Its timeout only repeats the request to drop the GIL.
        return _gil(target, tid)
    functions = " ".join(frame.function for frame, _ in snapshot.leaf[-6:])
    wait = (
        _thread(target, call)
        or _mutex(target, tid, call, functions)
        or _rwlock(target, address, functions)
        or locks.wait_of(tid, snapshot, address)
    )
    what = (text for part, text in _BY_FUNCTION.items() if part in functions)
    wait = wait or Wait("condition", next(what, "another thread to wake it"))
    return replace(wait, has_timeout=call.arguments[3] != 0)


def _gil(target: Target, waiter: int) -> Wait:
    holder = next((tid for tid in target.gil_holders if tid != waiter), None)
    return Wait("gil", f"the GIL, held by {target.label(holder)}" if holder else "the GIL", holder)


def _thread(target: Target, call: SystemCall) -> Wait | None:
    """pthread_join sleeps on the id in the other thread's descriptor, which the kernel clears."""
    joined = target.by_own_id(call.integer(2))
    is_private = call.arguments[1] & _PRIVATE_FLAG
    if joined is None or is_private or call.integer(2) <= _CONTENDED:
        return None
    return Wait("thread", f"{target.label(joined)} to end", joined)


def _mutex(target: Target, tid: int, call: SystemCall, functions: str) -> Wait | None:
    address, command = call.arguments[0], call.arguments[1] & _COMMAND_MASK
    word, _, owner_id, users = target.unpack("IIiI", address)
    owner = target.by_own_id(owner_id)
    is_named = any(part in functions for part in ("pthread_mutex", "mtx_lock"))
    # In a stripped static program there are no symbols, only the mutex's layout.
    has_layout = command == _WAIT and word == _CONTENDED and owner is not None and users > 0
    if not (is_named or has_layout or command in (_LOCK_PI, _LOCK_PI2)):
        if "lll_lock_wait" in functions:
            return Wait("mutex", f"a lock inside libc, at {address:#x}")
        return None
    if owner == tid:
        holder = "which it holds itself"
    elif owner is not None:
        holder = f"held by {target.label(owner)}"
    elif 0 < owner_id < _OWNER_MASK:
        holder = f"held by thread {owner_id}, which has ended or is in another process"
    else:
        holder = "whose owner is unknown"
    return Wait("mutex", f"the mutex at {address:#x}, {holder}", owner)


def _rwlock(target: Target, address: int, functions: str) -> Wait | None:
    if "pthread_rwlock" not in functions:
        return None
    start = address - address % 8 - _RWLOCK_FUTEXES
    writer = target.by_own_id(*target.unpack("i", start + _RWLOCK_WRITER))
    holder = target.label(writer) if writer else "readers"
    return Wait("mutex", f"the read-write lock at {start:#x}, held by {holder}", writer)
