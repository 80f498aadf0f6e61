"""Puts a thread's Python frames in the places where its native stack ran them."""

import functools
import posixpath
import re
from collections.abc import Sequence

from gputap.model import Frame

EVALUATOR = "_PyEval_EvalFrameDefault"

_INTERPRETER = re.compile(r"(lib)?python[\d.]*[dmt]*(\.so.*)?")
_THREAD_STARTER = re.compile(r"(libc|libpthread|libgputap_agent)[.-].*")
# How the interpreter gets from a call to its callee.
_PLUMBING = re.compile(
    r"_?Py(Object|Eval|CFunction|Function|Vectorcall)_\w*(Call|call|Eval|Vector)\w*"
    r"|\w*_vectorcall\w*|(cfunction|slot_tp)_call|call_function|do_call_core|_TAIL_CALL_\w+"
)


def merge_stacks(
    native: Sequence[Frame], python: Sequence[Sequence[Frame]], *, is_whole: bool = True
) -> list[Frame] | None:
    """One stack, or None if the two cannot be of the same moment. All are outermost first.

    `python` has one list for each call of the evaluator: a list begins at an entry frame. If the
    native stack is not whole, it lacks outer frames.
    """
    between = _split(native)
    if not python:
        return list(native) if len(between) == 1 else None
    missing = len(python) + 1 - len(between)
    if missing < 0 or (missing and is_whole):
        return None
    unseen: list[list[Frame]] = [[]] * missing
    *outer, leaf = unseen + between
    outer[0] = [frame for frame in outer[0] if not _is_in(_THREAD_STARTER, frame.module)]
    merged: list[Frame] = []
    for callers, frames in zip(outer, python, strict=True):
        merged += (f for f in callers if not (is_interpreter(f) or _is_plumbing(f.function)))
        merged += frames
    return merged + called_by_python(leaf)


def called_by_python(leaf: Sequence[Frame]) -> list[Frame]:
    """What a merge keeps of the frames inside the innermost evaluator's."""
    return [*(frame for frame in leaf[:-1] if not _is_plumbing(frame.function)), *leaf[-1:]]


def without_interpreter(native: Sequence[Frame]) -> list[Frame]:
    """The native frames that a merge would keep."""
    return merge_stacks(native, [[]] * (len(_split(native)) - 1)) or []


def is_interpreter(frame: Frame) -> bool:
    return _is_in(_INTERPRETER, frame.module)


def _split(native: Sequence[Frame]) -> list[list[Frame]]:
    """The runs of frames around the evaluator's. What is inlined into it is part of it."""
    runs: list[list[Frame]] = [[]]
    for frame in native:
        if frame.function == EVALUATOR and frame.kind == "native":
            runs.append([])
        elif runs[-1] or frame.kind != "inlined":
            runs[-1].append(frame)
    return runs


@functools.cache
def _is_in(library: re.Pattern[str], module: str | None) -> bool:
    return library.fullmatch(posixpath.basename(module or "")) is not None


@functools.cache
def _is_plumbing(function: str) -> bool:
    return _PLUMBING.fullmatch(function) is not None
