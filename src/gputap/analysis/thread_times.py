"""How long each thread ran and waited, and who held the GIL, by CPU samples."""

from dataclasses import dataclass

import numpy as np

from gputap.analysis.graph.search import groups
from gputap.model import NULL
from gputap.store.reader import ProcessTrace


@dataclass(frozen=True)
class ThreadTime:
    pid: int
    system_tid: int
    name: str | None
    running_ns: int
    waiting_ns: int
    waiting_for_cpu_ns: int
    """A part of `waiting_ns`, as is `waiting_for_gil_ns`."""
    waiting_for_gil_ns: int | None
    holding_gil_ns: int | None
    """None if the process has no GIL."""


def thread_times(process: ProcessTrace) -> list[ThreadTime]:
    """Of the program's own threads."""
    found = []
    columns = ("tid", "weight_ns", "is_running", "wants_cpu", "wants_gil", "holds_gil")
    owner, weight, running, *flags = process.tables.integers("gputap_cpu_sample", *columns)
    has_gil = bool(np.any(flags[-1] != NULL))
    parts = (running != 0, running == 0, *(flag == 1 for flag in flags))
    for row, rows in groups(owner):
        if (thread := process.threads.get(row)) and not thread.is_tool:
            ran, waited, queued, wanted, held = (int(weight[rows] @ p[rows]) for p in parts)
            gil = (wanted, held) if has_gil else (None, None)
            who = (process.info.pid, thread.system_tid, thread.name)
            found.append(ThreadTime(*who, ran, waited, queued, *gil))
    return found
