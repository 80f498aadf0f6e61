"""Prints a line for each slow step of a running job.

usage: slow_step_alert.py PID [MARKER]

A step ends with each range whose name begins with MARKER. By default that is PyTorch's optimizer.
"""

import statistics
import sys
from collections import deque

import gputap

SLOW, LEAST_STEPS = 1.5, 10


def watch(pid: int, marker: str = "Optimizer.step#") -> None:
    recent: deque[int] = deque(maxlen=100)
    last_end = None
    for batch in gputap.stream(pid, tables=["regions"]):
        if batch.losses:
            last_end = None  # A lost range would make two steps look like one.
        regions = batch.table("regions")
        for name, end in zip(regions["name"], regions["end_ns"].tolist(), strict=True):
            if not name.startswith(marker):
                continue
            if last_end is not None:
                step = end - last_end
                if len(recent) >= LEAST_STEPS and step > SLOW * (
                    usual := statistics.median(recent)
                ):
                    print(f"slow step: {step / 1e6:.1f} ms, against {usual / 1e6:.1f}", flush=True)
                recent.append(step)
            last_end = end


if __name__ == "__main__":
    watch(int(sys.argv[1]), *sys.argv[2:])
