"""Which Python code does the GPU's time belong to?"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath

from gputap.analysis.tally import Moments, Statistic, Tally, moments_by
from gputap.store.reader import ProcessTrace
from gputap.store.stacks import Frame, own_python_line

NO_STACK = "(no Python stack)"
_INSTALLED = re.compile(r"(?:site|dist)-packages/(\w+)")
# Their lines are the same for every model, and say less than a kernel's name.
_FRAMEWORKS = {"torch", "triton", "jax", "jaxlib", "tensorflow", "cupy", "numba", "numpy", "cuda"}


def gpu_time_by_python_line(processes: Sequence[ProcessTrace]) -> list[Statistic]:
    """Kernels and copies, by the line of Python that launched them."""
    return Tally.sum(map(tally_python_lines, processes)).statistics()


def tally_python_lines(process: ProcessTrace) -> Tally:
    tally = Tally()
    for stack, _, moments in gpu_time_by_stack(process):
        tally.add(_line_of(process.stacks.frames(stack)), moments)
    return tally


def _line_of(frames: Sequence[Frame]) -> str:
    """The program's own line, or that of an installed model which it called, via its own."""
    if (own := own_python_line(frames)) is None:
        return NO_STACK
    for frame in reversed(frames):
        if frame is own:
            break
        package = _INSTALLED.search(frame.file or "")
        if frame.kind == "python" and package and package[1] not in _FRAMEWORKS:
            inner = replace(frame, file=package.string[package.start(1) :])
            return f"{inner} via {PurePath(own.source or own.function).name}"
    return str(own)


def gpu_time_by_stack(process: ProcessTrace) -> Iterator[tuple[int, str, Moments]]:
    """A launch stack, the name of some work, and its durations. A pair may come again."""
    for part in process.parts():
        for every in (part.kernels, part.copies):
            work = every.take(every.is_timed)
            stacks = part.stacks.of_work(work)
            for (stack, name), moments in moments_by(work.duration, stacks, work.name):
                yield stack, part.names[name], moments
