"""usage: attach.py [CYCLES]   What attach and detach cost a CUDA program, and what stays after."""

import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from rounds import (
    COPIES,
    GPUTAP,
    Program,
    build_rounds,
    close_all,
    interleave,
    interleave_copies,
    report,
)

import gputap
from gputap.capture.attach.attachment import Attachment
from gputap.capture.options import RecordOptions


@contextmanager
def attached(program: Program, folder: Path, **options: bool) -> Iterator[None]:
    attachment = Attachment(
        program.process.pid, folder, "x", RecordOptions(**options), False, print
    )
    attachment.start()
    stop = threading.Event()

    def collect() -> None:
        while attachment.step() and not stop.is_set():
            pass

    collector = threading.Thread(target=collect)
    collector.start()
    yield
    stop.set()
    collector.join()
    for spool in attachment.finish():
        spool.remove()


def pauses(rounds: Path, folder: Path, cycles: int, **options: bool) -> None:
    """Every fifth cycle is the first attach to a new process."""
    first, later = [], []
    for _ in range(cycles // 5):
        program = Program(rounds)
        program.ask("launch")
        for cycle in range(5):
            program.send("stall")
            with attached(program, folder, **options):
                time.sleep(0.05)
            (later if cycle else first).append(program.ask("") / 1e6)
        program.close()
    for name, found in (("first", first), ("later", later), ("all", first + later)):
        middle, high = np.quantile(found, [0.5, 0.95])
        print(
            f"Longest pause, {name} cycles, {options or 'tracing'}: median {middle:.1f} ms,"
            f" 95th percentile {high:.1f}, most {max(found):.1f} (of {len(found)})",
            flush=True,
        )


def first_record(rounds: Path, folder: Path) -> None:
    program = Program(rounds)
    program.ask("launch")
    program.send("stall")
    asked = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    command = [
        "attach",
        str(program.process.pid),
        "-q",
        "--duration",
        "0.2",
        "-d",
        folder / "first",
    ]
    subprocess.run([*GPUTAP, *command], check=True)
    first = gputap.open(folder / "first").table("kernels")["start_ns"].min()
    print(f"From the command's start to the first kernel recorded: {(first - asked) / 1e9:.2f} s")
    program.ask("")
    program.close()


def detached(rounds: Path, folder: Path, line: str) -> Program:
    program = Program(rounds)
    program.ask("launch")
    with attached(program, folder):
        program.ask(line)
        program.send("stall")
    program.ask("")
    return program


def afterwards(rounds: Path, folder: Path) -> None:
    copies = {
        "plain": [Program(rounds) for _ in range(COPIES)],
        "after a full detach": [detached(rounds, folder, "launch") for _ in range(COPIES)],
        "after a detach from a graph": [detached(rounds, folder, "node") for _ in range(COPIES)],
    }
    everyone = [program for name in copies for program in copies[name]]
    for program in everyone:
        program.ask("pin")
    report("One launch of an empty kernel", interleave_copies(copies, "launch", 30))
    report("One node of a graph", interleave_copies(copies, "node", 15))
    programs = {name: copies[name][0] for name in copies}
    programs["continuous PC sampling"] = sampled = Program(rounds)
    sampled.ask("bound")
    with attached(sampled, folder, pc_sampling=True):
        report("One kernel of a GPU-bound job", interleave(programs, "bound", 15))
        sampled.send("stall")
    sampled.ask("")
    close_all([*everyone, sampled])


def main(cycles: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rounds = build_rounds(folder)
        first_record(rounds, folder)
        pauses(rounds, folder, cycles)
        pauses(rounds, folder, cycles, pc_sampling=True)
        afterwards(rounds, folder)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100)
