"""Works on several processes of a trace at once."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a part of a trace, so this also bounds memory.
_MOST_WORKERS = 8


def map_processes(function: Callable[[Item], Result], processes: Sequence[Item]) -> list[Result]:
    """Threads are enough: SQLite, numpy and the encoder all run without the GIL."""
    workers = min(len(processes), len(os.sched_getaffinity(0)), _MOST_WORKERS)
    if workers <= 1:
        return list(map(function, processes))
    pool = ThreadPoolExecutor(workers)
    try:
        return list(pool.map(function, processes))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
