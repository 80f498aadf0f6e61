"""usage: attach_soak.py [fresh] [cycles] [kills]   Attaches thousands of times, and counts harm.

The target is tests/tools/hostile.c, so run scripts/setup first. It exits with 1 if any was harmed.
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from gputap.errors import AttachError
from support.cli import GPUTAP
from support.hostile import HOSTILE, assert_unharmed, await_injector, has_agent, modes, record
from support.target import started, wait_for


def try_on(mode: str, action: Callable[[int, Path], None]) -> str:
    with tempfile.TemporaryDirectory() as folder, started(HOSTILE, mode) as target:
        target.read_line()
        outcome = "unharmed"
        try:
            action(target.pid, Path(folder))
        except AttachError as refusal:
            print(f"  {mode}: {refusal}")
            outcome = "refused"
        try:
            assert_unharmed(target)
        except AssertionError as harm:
            print(f"  {mode}: {harm}")
            return "harmed"
    return outcome


def attach_once(pid: int, folder: Path) -> None:
    assert record(pid, folder) and has_agent(pid)


def attach_again_and_again(pid: int, folder: Path) -> None:
    process = psutil.Process(pid)
    for cycle in range(1, 1001):
        for spool in record(pid, folder):
            spool.remove()
        if cycle in (10, 100, 500, 1000):
            time.sleep(0.5)
            tasks = Path(f"/proc/{pid}/task")
            print(
                f"  after {cycle}: {process.memory_info().rss >> 10} kB resident,"
                f" {len(process.memory_maps(grouped=False))} mappings,"
                f" {len(list(tasks.glob('*/fd/*')))} descriptors in {process.num_threads()} threads"
            )


def attach_and_be_killed(chance: random.Random, pid: int, folder: Path) -> None:
    with started(*GPUTAP, "attach", pid, "-d", folder / "out", stderr=subprocess.DEVNULL) as attach:
        # Most of the danger lies just after this.
        wait_for((folder / "out").exists)
        time.sleep(chance.uniform(0, 0.6) ** 2)
        attach.process.send_signal(signal.SIGKILL)
    await_injector(pid)


def fresh() -> Counter[str]:
    return Counter(try_on(mode, attach_once) for mode in modes() for _ in range(100))


def cycles() -> Counter[str]:
    return Counter([try_on("malloc", attach_again_and_again)])


def kills() -> Counter[str]:
    action = partial(attach_and_be_killed, random.Random(0))
    return Counter(try_on(mode, action) for mode in (modes() * 11)[:200])


if __name__ == "__main__":
    parts, harmed = {"fresh": fresh, "cycles": cycles, "kills": kills}, 0
    for part in sys.argv[1:] or parts:
        outcomes = parts[part]()
        print(f"{part}: {dict(outcomes)}", flush=True)
        harmed += outcomes["harmed"]
    sys.exit(harmed > 0)
