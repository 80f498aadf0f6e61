"""Which of Python's locks a thread waits for, and which thread has it."""

import ast
import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from gputap._native.pystack import LockReference, PythonFrame
from gputap.hangs.process.frames import SYSTEM_LIBRARY, is_in
from gputap.hangs.process.sources import source_path
from gputap.hangs.process.stacks import Snapshot
from gputap.hangs.process.target import Target
from gputap.hangs.waits.wait import Wait
from gputap.symbols.cpu.merge import is_interpreter

_WAITING_MODULE = re.compile(
    r".*/python3[\d.]*t?/(threading|queue|multiprocessing/\w+|concurrent/futures/\w+)\.py"
)
_JOINS = ("join", "_wait_for_tstate_lock")
_FIELDS, _FIELD_BYTES = "4Q", 32
_MAX_FRAMES = 200
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


class PythonLocks:
    def __init__(self, target: Target) -> None:
        self._target = target
        self._parsed = cache(_parsed)

    def wait_of(self, tid: int, snapshot: Snapshot, futex: int) -> Wait | None:
        python, thread = self._target.python, self._target.python_threads.get(tid)
        if python is None or thread is None or not snapshot.python:
            return None
        top = snapshot.python[-1]
        is_in_threading = posixpath.basename(top.file) == "threading.py"
        if is_in_threading and top.function == "_shutdown":
            return Wait("thread", "the other threads to end, since Python is exiting")
        if is_in_threading and top.function.endswith(_JOINS):
            joined = self._target.by_pthread(python.number_of_self(thread, "_ident"))
            if joined:
                return Wait("thread", f"{self._target.label(joined)} to end", joined)
        if not top.function.endswith("wait") or not _WAITING_MODULE.fullmatch(top.file):
            found = [s for s in python.locks([thread], 1) if self._owns_futex(s.address, futex)]
            if found:
                return self._wait_for(tid, max(found, key=lambda reference: bool(reference.name)))
        if entered := _public_entry_point(snapshot.python):
            return Wait("condition", f"another thread or process, in {entered}")
        is_plain = all(is_interpreter(f) or is_in(SYSTEM_LIBRARY, f) for f, _ in snapshot.leaf)
        return Wait("python_lock", "a Python lock") if is_plain and snapshot.leaf else None

    def _owns_futex(self, lock: int, futex: int) -> bool:
        """Before 3.13 a lock points to a semaphore. From 3.13 each waiter has its own, in a
        parking lot entry, right after the lock's address."""
        (parked_on,) = self._target.unpack("Q", futex - 8)
        return futex in self._target.unpack(_FIELDS, lock) or 0 <= parked_on - lock < _FIELD_BYTES

    def _wait_for(self, waiter: int, lock: LockReference) -> Wait:
        name = f" `{lock.name}`" if lock.name else ""
        text = f"the Python lock{name} at {lock.address:#x}"
        references = [found for found in self._all_references if found.address == lock.address]
        # An RLock keeps its owner.
        owners = {
            self._target.by_pthread(word) for word in self._target.unpack(_FIELDS, lock.address)
        }
        owners = owners - {None} or {self._target.by_own_id(s.tid) for s in references if s.is_held}
        is_inferred = not owners
        if is_inferred:
            acquirers = (found.tid for found in references if self._seems_acquired(found))
            # Acquiring a lock twice is an idiom for waiting until another thread releases it.
            owners = set(map(self._target.by_own_id, acquirers)) - {waiter}
        if len(owners) != 1 or (owner := owners.pop()) is None:
            return Wait("python_lock", f"{text}, whose owner is unknown")
        if owner == waiter:
            return Wait("python_lock", f"{text}, which it holds itself", owner)
        held = "probably held" if is_inferred else "held"
        text = f"{text}, {held} by {self._target.label(owner)}"
        return Wait("python_lock", text, owner, is_inferred)

    @cached_property
    def _all_references(self) -> list[LockReference]:
        python, threads = self._target.python, list(self._target.python_threads.values())
        return python.locks(threads, _MAX_FRAMES) if python else []

    def _seems_acquired(self, found: LockReference) -> bool:
        """Whether, by its source, that frame has called `acquire` and not yet `release`."""
        stack = self._target.python_stack(self._target.by_own_id(found.tid) or 0) or []
        if not found.name or found.depth >= len(stack):
            return False
        frame = stack[found.depth]
        calls = sorted(
            (node.lineno, node.func.attr)
            for node in _own_nodes(self._scope_of(frame))
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in ("acquire", "release")
            and (node.end_lineno or 0) < frame.line
            and ast.unparse(node.func.value) == found.name
        )
        return bool(calls) and calls[-1][1] == "acquire"

    def _scope_of(self, frame: PythonFrame) -> ast.AST:
        scope = self._parsed(source_path(self._target.live_id, frame.file))
        for node in ast.walk(scope):  # Outer ones come first.
            if isinstance(node, _SCOPES) and node.lineno <= frame.line <= (node.end_lineno or 0):
                scope = node
        return scope


def _parsed(path: Path) -> ast.AST:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        if path.is_file():
            return ast.parse(path.read_bytes())
    return ast.Module([], [])


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for node in ast.iter_child_nodes(scope):
        if not isinstance(node, _SCOPES):
            yield node
            yield from _own_nodes(node)


def _public_entry_point(stack: list[PythonFrame]) -> str | None:
    """Such as `Queue.get`, rather than the `Condition.wait` inside it."""
    entered = None
    for frame in reversed(stack):
        if not _WAITING_MODULE.fullmatch(frame.file) or frame.function.endswith("run"):
            break
        entered = frame.function
    return entered
