"""The loop of every job. It takes one command a line, and answers with its steps and the time.

`faulty` and `fixed` run that variant of the step, and `pause` leaves the GPU idle. Each answers
once the GPU has caught up.
"""

import os
import select
import sys
import time
from collections.abc import Callable

Step = Callable[[bool], object]
"""Runs one step: the fixed one if its argument is true."""

_WARM_UP_STEPS = 2


def has_command() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def read_command() -> str:
    return sys.stdin.readline().strip()


def serve(
    step: Step,
    synchronize: Callable[[], object],
    release_memory: Callable[[], object] = lambda: None,
    has_command: Callable[[], bool] = has_command,
    read_command: Callable[[], str] = read_command,
) -> None:
    variant, steps = "pause", 0
    while command := read_command():
        if command not in ("pause", variant):
            for _ in range(_WARM_UP_STEPS):
                step(command == "fixed")
        variant = command
        synchronize()
        if command == "pause":
            release_memory()
        if os.environ.get("RANK", "0") == "0":
            print("=", steps, time.monotonic(), flush=True)
        while variant != "pause":
            step(variant == "fixed")
            steps += 1
            if has_command():
                break
