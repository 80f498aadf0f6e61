"""Talks to programs that run one round for each line, so that rounds can be interleaved."""

import random
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
GPUTAP = [sys.executable, "-m", "gputap"]
# Two copies of one launch loop differ by up to 5%, for as long as they live.
COPIES = 7


class Program:
    def __init__(self, *command: object) -> None:
        self.process = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def send(self, line: str) -> None:
        print(line, file=self.process.stdin, flush=True)

    def result(self) -> float:
        return float(next(line for line in self.process.stdout if line.startswith("="))[1:])

    def ask(self, line: str) -> float:
        self.send(line)
        return self.result()

    def close(self) -> None:
        self.process.communicate()


def interleave(programs: Mapping[str, Program], line: str, rounds: int) -> dict[str, float]:
    """Each program's 10th percentile. The host is noisy, and noise only adds."""
    times: dict[str, list[float]] = {name: [] for name in programs}
    order, shuffler = list(programs), random.Random(0)
    for _ in range(rounds):
        shuffler.shuffle(order)
        for name in order:
            programs[name].ask(line)  # The GPU has just switched processes.
            times[name].append(programs[name].ask(line))
    return {name: float(np.quantile(values, 0.1)) for name, values in times.items()}


def interleave_copies(
    copies: Mapping[str, Sequence[Program]], line: str, rounds: int
) -> dict[str, float]:
    """The median over each program's copies."""
    each = {f"{name} {n}": copy for name in copies for n, copy in enumerate(copies[name])}
    times = interleave(each, line, rounds)
    return {
        name: float(np.median([times[f"{name} {n}"] for n in range(len(copies[name]))]))
        for name in copies
    }


def close_all(programs: Iterable[Program]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(Program.close, programs))


def report(title: str, times: Mapping[str, float]) -> None:
    print(title)
    for name, time in times.items():
        print(f"  {name:32}{time / 1000:10.2f} us{time / times['plain'] - 1:+9.2%}", flush=True)


def build_rounds(folder: Path) -> Path:
    program = folder / "rounds"
    subprocess.run(["nvcc", "-O2", "-arch=native", HERE / "rounds.cu", "-o", program], check=True)
    return program
