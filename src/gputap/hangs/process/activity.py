"""Watches threads for a moment, to tell those that work from those that wait."""

import asyncio
import random
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from gputap.capture import proc
from gputap.hangs.process.target import Target
from gputap.hangs.results import ThreadState

_SLEEPS = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)")
_MEAN_INTERVAL_S = 0.01
_WORKING_SHARE = 0.05


@dataclass
class Activity:
    states: set[str] = field(default_factory=set)
    cpu_share: float = 0.0
    sleeps: int = 0
    """Voluntary context switches."""
    is_in_kernel: bool = False
    """Nearly all its CPU time was inside system calls."""
    python_stacks: set[int] = field(default_factory=set)
    """Hashes of those that were seen."""

    @property
    def has_moved(self) -> bool:
        return len(self.python_stacks) > 1

    @property
    def state(self) -> ThreadState:
        if self.states <= {"T", "t"}:
            return "stopped"
        # On a loaded machine, a thread that is always runnable may get little CPU time.
        if self.cpu_share >= _WORKING_SHARE or (self.states == {"R"} and not self.sleeps):
            return "running"
        return "polling" if self.sleeps or self.has_moved else "blocked"


async def watch(target: Target, tids: Collection[int], seconds: float) -> dict[int, Activity]:
    """Leaves out threads that end meanwhile."""
    found = {tid: Activity() for tid in tids}

    def sample(tid: int) -> tuple[int, int, int, int] | None:
        if (stat := proc.Stat.read(target.pid, tid)) is None:
            return None
        found[tid].states.add(stat.state)
        if stack := target.python_stack(tid):
            found[tid].python_stacks.add(hash(tuple(frame[:3] for frame in stack)))
        sleeps = _SLEEPS.search(proc.read(target.pid, f"task/{tid}/status"))
        return time.monotonic_ns(), stat.cpu_ns, stat.user_ns, int(sleeps[1]) if sleeps else 0

    first = {tid: sample(tid) for tid in tids}
    end = time.monotonic() + seconds
    sampled_often = [tid for tid in tids if tid == target.pid or "R" in found[tid].states]
    while time.monotonic() < end:
        # With jitter, so that a loop of the same period does not look stationary.
        await asyncio.sleep(random.uniform(0, 2 * _MEAN_INTERVAL_S))
        for tid in sampled_often:
            sample(tid)
    for tid, before in first.items():
        if before and (after := sample(tid)):
            elapsed, cpu, user, sleeps = (b - a for a, b in zip(before, after, strict=True))
            found[tid].sleeps = sleeps
            found[tid].is_in_kernel = user < cpu / 20
            found[tid].cpu_share = cpu / elapsed
        else:
            del found[tid]
    return found
