"""Attaches again and again to a program that prints `rate N` each second, and compares its speed.

usage: cycles.py CYCLES COMMAND...   The program must exit if one of its results is wrong.
"""

import itertools
import queue
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil
from rounds import GPUTAP

import gputap
from gputap.capture.attach.attachment import Attachment
from gputap.capture.collect.finishing import finish_spools
from gputap.capture.options import RecordOptions
from gputap.spool.folder import Spool

RATES = 3
KILLED_EVERY = 10
OPTIONS = [
    {},
    {"sync_ids": True},
    {"python_stacks": True},
    {"copies": False},
    {"pc_sampling": True},
    {"all_calls": True},
    {"delay": 0.02},
]


class Program:
    def __init__(self, command: list[str]) -> None:
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self._rates: queue.Queue[float] = queue.Queue()
        threading.Thread(target=self._read, daemon=True).start()

    def speed(self) -> list[float]:
        while not self._rates.empty():
            self._rates.get()
        self._rates.get(timeout=120)  # It began before now.
        return [self._rates.get(timeout=10) for _ in range(RATES)]

    def _read(self) -> None:
        for line in self.process.stdout:
            if line.startswith("rate"):
                self._rates.put(float(line.split()[1]))
            else:
                print(line, end="")


def record(pid: int, folder: Path, options: dict[str, object]) -> list[Spool]:
    attachment = Attachment(pid, folder, "x", RecordOptions(duration=0.05, **options), False, print)
    attachment.start()
    while attachment.step():
        pass
    return attachment.finish()


def record_and_kill(pid: int, folder: Path, seconds: float) -> None:
    command = [*GPUTAP, "attach", str(pid), "-d", folder]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as attach:
        attach.stderr.readline()
        time.sleep(seconds)
        attach.kill()


def examine(spool: Spool) -> Counter[str]:
    """Counts its kernels, those that overlap the next on their stream, its losses and its notes."""
    trace = gputap.open(*finish_spools([spool]))
    rows = trace.query("SELECT stream_id, start, end FROM kernels ORDER BY stream_id, start")
    stream, start, end = (np.array([row[c] for row in rows]) for c in ("stream_id", "start", "end"))
    # A kernel may begin a little before the last one ends, as its blocks drain.
    is_impossible = (stream[:-2] == stream[2:]) & (end[:-2] > end[2:]) & (start[:-2] < start[2:])
    found = Counter(kernels=len(rows), impossible=int(is_impossible.sum()))
    found["recordings with no kernel"] = int(not rows)
    for row in trace.query("SELECT name, count FROM gputap_loss"):
        found[row["name"]] += row["count"]
    remains = trace.query("SELECT text FROM gputap_note WHERE topic = 'detach'")
    return found + Counter(row["text"][:90] for row in remains)


def main(cycles: int, command: list[str]) -> None:
    program, spools, chance = Program(command), [], random.Random(0)
    pid = program.process.pid
    with tempfile.TemporaryDirectory() as name:
        try:
            before = program.speed()
            memory = psutil.Process(pid).memory_info().rss
            for cycle, options in zip(range(cycles), itertools.cycle(OPTIONS), strict=False):
                if cycle % KILLED_EVERY == KILLED_EVERY // 2:
                    record_and_kill(pid, Path(name, "killed"), chance.uniform(0, 0.1))
                else:
                    spools += record(pid, Path(name), options)
            after = program.speed()
            growth = psutil.Process(pid).memory_info().rss - memory
        finally:
            program.process.terminate()
            print("The program ended with", program.process.wait(), f"after {len(spools)} detaches")
        with ProcessPoolExecutor() as pool:
            print(dict(sum(pool.map(examine, spools), Counter())))
    change = statistics.median(after) / statistics.median(before) - 1
    print(f"Before {before}\nAfter  {after}\nSpeed {change:+.2%}, memory {growth / 1e6:+.0f} MB")


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2:])
