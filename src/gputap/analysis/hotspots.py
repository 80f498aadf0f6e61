"""Which code is hot: CPU functions from stack samples, and GPU lines from PC samples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gputap.analysis.gpu_hotspots import GpuHotspots, gpu_hotspots
from gputap.analysis.thread_times import ThreadTime, thread_times
from gputap.result import Result
from gputap.store.columns import distinct_rows
from gputap.store.reader import ProcessTrace
from gputap.store.stacks import Frame

_Function = tuple[str, str | None, str]
_UNKNOWN = Frame("(unknown)", kind="native")


@dataclass(frozen=True)
class HotFunction:
    """`self` and `total` count samples. `source` is its hottest line, or else its library.

    `self` counts where it was the innermost of its kind. So a Python function's includes the
    native code that it called, and those samples are that code's `self` too.
    """

    function: str
    source: str | None
    kind: str
    self: int
    total: int


@dataclass(frozen=True)
class Hotspots(GpuHotspots, Result, renderer="hotspots"):
    cpu: list[HotFunction]
    cpu_samples: int
    """Of the program's own threads, while they ran."""
    threads: list[ThreadTime]


def hotspots(processes: Sequence[ProcessTrace]) -> Hotspots:
    innermost: Counter[_Function] = Counter()
    total: Counter[_Function] = Counter()
    lines: dict[_Function, Counter[str | None]] = defaultdict(Counter)
    samples = 0
    for process in processes:
        for frames, count in _running_stacks(process):
            samples += count
            python = [frame for frame in frames if frame.kind == "python"]
            for function in {_function(frame) for frame in (frames[-1], *python[-1:])}:
                innermost[function] += count
            # A function that recurses counts once, at its innermost line.
            for function, frame in {_function(frame): frame for frame in frames}.items():
                total[function] += count
                lines[function][frame.source or frame.module] += count
    functions = [
        HotFunction(f[0], lines[f].most_common(1)[0][0], f[2], innermost[f], count)
        for f, count in total.items()
    ]
    functions.sort(key=lambda f: (-f.self, -f.total, f.function))
    gpu, threads = gpu_hotspots(processes), thread_times(processes)
    return Hotspots(**vars(gpu), cpu=functions, cpu_samples=samples, threads=threads)


def _running_stacks(process: ProcessTrace) -> Iterator[tuple[list[Frame], int]]:
    """Native frames that were kept apart come last: here they only count for themselves."""
    stacks, samples = process.stacks, process.stacks.samples
    is_counted = (samples.is_running != 0) & ~np.isin(samples.thread, process.tool_threads)
    group, distinct = distinct_rows(samples.stack[is_counted], samples.native_stack[is_counted])
    for (stack, native), count in zip(distinct, np.bincount(group).tolist(), strict=True):
        yield stacks.frames(stack) + stacks.frames(native) or [_UNKNOWN], count


def _function(frame: Frame) -> _Function:
    is_python = frame.kind == "python"
    return (
        frame.function,
        frame.file if is_python else frame.module,
        "python" if is_python else "native",
    )
