"""Recognizes a call into a GPU runtime on a native stack."""

import posixpath
import re

from gputap.hangs.process.frames import SYSTEM_LIBRARY, is_in
from gputap.hangs.process.stacks import Snapshot
from gputap.hangs.process.target import Target
from gputap.hangs.waits.wait import Wait

_FUNCTION = re.compile(r"(cu|cuda|cublas|cublasLt|cudnn|hip|nccl)[A-Z]\w+|hsa_\w+")
_LIBRARY = re.compile(r"lib(cuda|cudart|cupti|nccl|rccl|amdhip64|hsa-runtime64)[.-].*")
_SAVED_REGISTERS, _COMPARED_BYTES = 56, 1024


def gpu_wait(snapshot: Snapshot) -> Wait | None:
    """None outside a GPU call, and on a thread that the runtime started for itself."""
    if (at := _entry(snapshot)) is None:
        return None
    frame = snapshot.leaf[at][0]
    if _FUNCTION.fullmatch(frame.function):
        return Wait("gpu", frame.function, gpu_call=frame.function)
    library = posixpath.basename(frame.module or "")
    caller = snapshot.leaf[at - 1][0].function if at else "Python"
    return Wait("gpu", f"a call into {library}, from {caller}")


def caller_stack_bytes(target: Target, snapshot: Snapshot) -> bytes | None:
    """The caller's part of the stack, which differs between the calls of a loop."""
    if (at := _entry(snapshot)) is None:
        return None
    caller = snapshot.native[len(snapshot.native) - len(snapshot.leaf) + at - 1][1]
    return target.read(caller.stack_pointer - _SAVED_REGISTERS, _COMPARED_BYTES)


def _entry(snapshot: Snapshot) -> int | None:
    frames = [frame for frame, _ in snapshot.leaf]
    named = [at for at, frame in enumerate(frames) if _FUNCTION.fullmatch(frame.function)]
    inside = [at for at, frame in enumerate(frames) if is_in(_LIBRARY, frame)]
    if not named and not inside:
        return None
    outside = frames[: min(named + inside)]
    if not snapshot.python and all(is_in(SYSTEM_LIBRARY, frame) for frame in outside):
        return None
    # One with source lines may be the program's own, such as `cudaCheckedSync`.
    return next((at for at in named if not frames[at].file), named[-1] if named else inside[0])
