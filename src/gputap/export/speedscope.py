"""Writes speedscope's JSON: GPU time by launch stack, and each thread's CPU samples."""

import functools
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gputap.analysis.launch_stacks import gpu_time_by_stack
from gputap.errors import TraceError
from gputap.model import process_label, thread_label
from gputap.store.reader import ProcessTrace
from gputap.store.stacks import Frame

_SCHEMA = "https://www.speedscope.app/file-format-schema.json"


def write_speedscope(processes: Sequence[ProcessTrace], path: Path) -> None:
    frames: dict[tuple[str, str | None, int | None], int] = {}

    def numbered(stack: Iterable[Frame]) -> list[int]:
        return [frames.setdefault((f.function, f.file, f.line), len(frames)) for f in stack]

    profiles = []
    for process in processes:
        stack_of = functools.cache(lambda row, p=process: numbered(p.stacks.frames(row)))
        owner = f"{process_label(process.info)} (pid {process.info.pid})"
        totals = Counter[tuple[int, str]]()
        for stack, name, moments in gpu_time_by_stack(process):
            totals[stack, name] += moments.total
        if totals:
            stacks = [stack_of(stack) + numbered([Frame(name)]) for stack, name in totals]
            profiles.append(_profile(f"GPU time: {owner}", stacks, list(totals.values())))
        for title, rows, weights in _cpu_profiles(process):
            stacks = [stack_of(row) or numbered([Frame("(no stack)")]) for row in rows]
            profiles.append(_profile(f"{title} of {owner}", stacks, weights))
    if not profiles:
        raise TraceError(
            "speedscope shows GPU work and CPU samples, and the trace has neither;"
            " record with --cpu-sampling HZ"
        )
    described = [
        {
            key: value
            for key, value in zip(("name", "file", "line"), frame, strict=True)
            if value is not None
        }
        for frame in frames
    ]
    document = {"$schema": _SCHEMA, "exporter": "gputap", "name": path.name}
    path.write_text(json.dumps({**document, "shared": {"frames": described}, "profiles": profiles}))


def _cpu_profiles(process: ProcessTrace) -> Iterator[tuple[str, list[int], list[int]]]:
    """A title, stacks in time order and their weights. Waiting is not CPU time, so it is apart."""
    samples = process.stacks.samples
    is_waiting = samples.is_running == 0
    order = np.lexsort((samples.time, samples.thread, is_waiting))
    order = order[~np.isin(samples.thread[order], process.tool_threads)]
    columns = (is_waiting, samples.thread, samples.stack, samples.weight_ns)
    rows = zip(*(column[order].tolist() for column in columns), strict=True)
    for (waits, row), of_thread in itertools.groupby(rows, lambda sample: sample[:2]):
        stacks, weights = [], []
        for stack, run in itertools.groupby(of_thread, lambda sample: sample[2]):
            stacks.append(stack)
            weights.append(sum(sample[3] for sample in run))
        thread = process.threads.get(row)
        name = f"{thread_label(process.info, thread)} {thread.system_tid}" if thread else "Thread"
        yield f"{'Waiting' if waits else 'CPU time'}: {name}", stacks, weights


def _profile(name: str, stacks: list[list[int]], weights: list[int]) -> dict[str, Any]:
    span = {"unit": "nanoseconds", "startValue": 0, "endValue": sum(weights)}
    return {"type": "sampled", "name": name, **span, "samples": stacks, "weights": weights}
