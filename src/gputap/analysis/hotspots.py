"""Which code is hot: CPU functions from stack samples, and GPU lines from PC samples."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gputap.analysis.gpu_hotspots import (
    GpuHotspots,
    GpuSamples,
    combine_gpu_samples,
    gpu_samples_of,
)
from gputap.analysis.loss_shares import Caveats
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
    """PC samples by instruction and line, and CPU samples by function. The hottest come first."""

    cpu: list[HotFunction]
    cpu_samples: int
    """Of the program's own threads, while they ran."""
    threads: list[ThreadTime]
    losses: dict[str, int]
    loss_shares: dict[str, float]


@dataclass(frozen=True)
class ProcessSamples:
    innermost: Counter[_Function]
    lines: Counter[tuple[_Function, str | None]]
    """The samples in which a function was on the stack, by the line that it was at."""
    count: int
    gpu: GpuSamples
    threads: list[ThreadTime]
    caveats: Caveats


def hotspots(processes: Sequence[ProcessTrace]) -> Hotspots:
    return combine(list(map(samples_of, processes)))


def samples_of(process: ProcessTrace) -> ProcessSamples:
    innermost: Counter[_Function] = Counter()
    lines: Counter[tuple[_Function, str | None]] = Counter()
    samples = 0
    for frames, count in _running_stacks(process):
        samples += count
        python = [frame for frame in frames if frame.kind == "python"]
        for function in {_function(frame) for frame in (frames[-1], *python[-1:])}:
            innermost[function] += count
        # A function that recurses counts once, at its innermost line.
        for function, frame in {_function(frame): frame for frame in frames}.items():
            lines[function, frame.source or frame.module] += count
    gpu, threads = gpu_samples_of(process), thread_times(process)
    return ProcessSamples(innermost, lines, samples, gpu, threads, Caveats.of(process))


def combine(parts: Sequence[ProcessSamples]) -> Hotspots:
    innermost: Counter[_Function] = Counter()
    lines: dict[_Function, Counter[str | None]] = defaultdict(Counter)
    for part in parts:
        innermost.update(part.innermost)
        for (function, line), count in part.lines.items():
            lines[function][line] += count
    functions = [
        HotFunction(name, at.most_common(1)[0][0], kind, innermost[name, home, kind], at.total())
        for (name, home, kind), at in lines.items()
    ]
    threads = [thread for part in parts for thread in part.threads]
    caveats = Caveats.sum(part.caveats for part in parts)
    return Hotspots(
        **vars(combine_gpu_samples([part.gpu for part in parts])),
        cpu=sorted(functions, key=lambda hot: (-hot.self, -hot.total, hot.function)),
        cpu_samples=sum(part.count for part in parts),
        threads=sorted(threads, key=lambda thread: (-thread.running_ns, -thread.waiting_ns)),
        losses=caveats.losses,
        loss_shares=caveats.shares,
    )


def _running_stacks(process: ProcessTrace) -> Iterator[tuple[list[Frame], int]]:
    """Native frames that are stored separately come last: here they only count for themselves."""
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
