"""Watches threads for a moment, to tell those that work from those that wait."""

import random
import re
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from gputap.capture import proc
from gputap.hangs.process.target import Target
from gputap.hangs.results import ThreadState
from gputap.hangs.turns import Steps

_SLEEPS = re.compile(rb"\nvoluntary_ctxt_switches:\s*(\d+)")
_MEAN_PAUSE_S = 0.01
_WORKING_SHARE = 0.05


@dataclass
class Activity:
    states: set[str] = field(default_factory=set)
    cpu_share: float = 0.0
    sleeps: int = 0
    """How often it went to sleep."""
    is_in_kernel: bool = False
    """Nearly all its CPU time was inside system calls."""
    python_places: set[int] = field(default_factory=set)

    @property
    def has_moved(self) -> bool:
        return len(self.python_places) > 1

    @property
    def state(self) -> ThreadState:
        if self.states <= {"T", "t"}:
            return "stopped"
        # On a crowded machine, a thread that always wants to run may get little time.
        if self.cpu_share >= _WORKING_SHARE or (self.states == {"R"} and not self.sleeps):
            return "running"
        return "polling" if self.sleeps or self.has_moved else "blocked"


def watch(target: Target, tids: Collection[int], seconds: float) -> Steps[dict[int, Activity]]:
    """Leaves out threads that end meanwhile."""
    found = {tid: Activity() for tid in tids}

    def look(tid: int) -> tuple[int, int, int, int] | None:
        if (stat := proc.Stat.read(target.pid, tid)) is None:
            return None
        found[tid].states.add(stat.state)
        if stack := target.python_stack(tid):
            found[tid].python_places.add(hash(tuple(frame[:3] for frame in stack)))
        sleeps = _SLEEPS.search(proc.read(target.pid, f"task/{tid}/status"))
        return time.monotonic_ns(), stat.cpu_ns, stat.user_ns, int(sleeps[1]) if sleeps else 0

    first = {tid: look(tid) for tid in tids}
    end = time.monotonic() + seconds
    often = [tid for tid in tids if tid == target.pid or "R" in found[tid].states]
    while time.monotonic() < end:
        # At uneven times, so that a loop of the same period does not seem to stand still.
        yield random.uniform(0, 2 * _MEAN_PAUSE_S)
        for tid in often:
            look(tid)
    for tid, before in first.items():
        if before and (after := look(tid)):
            elapsed, cpu, user, sleeps = (b - a for a, b in zip(before, after, strict=True))
            found[tid].sleeps, found[tid].is_in_kernel = sleeps, user < cpu / 20
            found[tid].cpu_share = cpu / elapsed
        else:
            del found[tid]
    return found
