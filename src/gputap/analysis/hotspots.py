"""Which code is hot: CPU functions from stack samples, and GPU lines from PC samples."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gputap.analysis.gpu_hotspots import GpuHotspots, gpu_hotspots
from gputap.model import NULL
from gputap.store.reader import ProcessTrace
from gputap.store.stacks import Frame

_Function = tuple[str, str | None, str]


@dataclass(frozen=True)
class HotFunction:
    """`self` and `total` count samples. `source` is its hottest line, or else its library."""

    function: str
    source: str | None
    kind: str
    self: int
    total: int
    own: int
    """Of a Python function: `self`, and the native code that it called."""


@dataclass(frozen=True)
class Hotspots(GpuHotspots):
    cpu: list[HotFunction]
    cpu_samples: int
    """Of the program's own threads, while they ran."""


def hotspots(processes: Sequence[ProcessTrace]) -> Hotspots:
    innermost: Counter[_Function] = Counter()
    own: Counter[_Function] = Counter()
    total: Counter[_Function] = Counter()
    lines: dict[_Function, Counter[str | None]] = defaultdict(Counter)
    for process in processes:
        for stack, count in _running_stacks(process).items():
            frames = process.stacks.frames(stack) or [Frame("(unknown)", kind="native")]
            innermost[_function(frames[-1])] += count
            own[_function(next((f for f in frames[::-1] if f.kind == "python"), frames[-1]))] += (
                count
            )
            # A function that recurses counts once, at its innermost line.
            for function, frame in {_function(frame): frame for frame in frames}.items():
                total[function] += count
                lines[function][frame.source or frame.module] += count
    functions = [
        HotFunction(f[0], lines[f].most_common(1)[0][0], f[2], innermost[f], count, own[f])
        for f, count in total.items()
    ]
    functions.sort(key=lambda f: (-f.self, -f.total, f.function))
    return Hotspots(**vars(gpu_hotspots(processes)), cpu=functions, cpu_samples=innermost.total())


def _running_stacks(process: ProcessTrace) -> dict[int, int]:
    samples = process.stacks.samples
    tools = [row["id"] for row in process.tables.rows("gputap_thread", "is_tool")]
    is_counted = np.isin(samples.is_running, (1, NULL)) & ~np.isin(samples.thread, tools)
    stacks, counts = np.unique(samples.stack[is_counted], return_counts=True)
    return dict(zip(stacks.tolist(), counts.tolist(), strict=True))


def _function(frame: Frame) -> _Function:
    is_python = frame.kind == "python"
    return (
        frame.function,
        frame.file if is_python else frame.module,
        "python" if is_python else "native",
    )
