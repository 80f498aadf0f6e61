"""Examinations take turns on one thread. On many, they would spend their time passing the GIL."""

import heapq
import time
from collections.abc import Generator, Sequence
from typing import TypeAlias, TypeVar

_Result = TypeVar("_Result")
Steps: TypeAlias = Generator[float, None, _Result]
"""Each step yields the seconds to wait before the next."""


def take_turns(jobs: Sequence[Steps[None]], deadline: float) -> None:
    """Closes those that have not ended by the deadline."""
    due = [(0.0, position) for position in range(len(jobs))]
    try:
        while due and time.monotonic() < deadline:
            when, position = heapq.heappop(due)
            if (pause := when - time.monotonic()) > 0:
                time.sleep(pause)
            if (wanted := next(jobs[position], None)) is not None:
                heapq.heappush(due, (time.monotonic() + wanted, position))
    finally:
        for job in jobs:
            job.close()
