"""How late a stream's rows come, and whether its memory stays flat.

It streams a process, or else the tests' stand-in for CUDA, which needs scripts/setup.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

import gputap

ROOT = Path(__file__).resolve().parents[1]
LOOP = "print(flush=True)\nwhile True: launch_often(b'kernel', 500), sleep(0.01)"
TRAINING = """from training import trainer
step = trainer(launch_often)
step(0), print(flush=True)
while True: step({})"""
REPORTS = 10


def measure(pid: int, wanted: int, framework: bool) -> None:
    consumer, delays, losses = psutil.Process(), [], Counter()
    count = operators = reports = 0
    with gputap.stream(pid, framework=framework) as stream:
        collector = max(consumer.children(), key=psutil.Process.create_time)
        began, cpu = time.monotonic(), time.process_time()
        for batch in stream:
            now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
            ends = np.concatenate([batch.table(name)["end_ns"] for name in ("kernels", "regions")])
            delays += [(now - ends.min()) / 1e9] if len(ends) else []
            losses.update(batch.losses)
            count += len(ends)
            operators += len(batch.table("operators")["id"])
            if count >= wanted * (reports + 1) / REPORTS:
                reports += 1
                sizes = (process.memory_info().rss >> 20 for process in (consumer, collector))
                print(
                    f"{count:12,} rows; MB of the consumer and the collector:", *sizes, flush=True
                )
            if count >= wanted:
                break
        seconds, cpu = time.monotonic() - began, time.process_time() - cpu
    print(f"{count / seconds:,.0f} rows a second, for {cpu / seconds:.0%} of a core")
    print(f"{operators / seconds:,.0f} of them are operators")
    print(f"A batch's oldest row: {np.median(delays):.2f} s old, and at most {max(delays):.2f} s")
    print("Lost:", dict(losses) or "nothing")


def main(millions: float, pid: int | None, framework: bool, training: float | None) -> None:
    if pid:
        return measure(pid, int(millions * 1e6), framework)
    with tempfile.TemporaryDirectory() as scratch:
        program = [ROOT / "tests/cuda/program.py", ROOT / "build/dev/tests/cuda"]
        loop = LOOP if training is None else TRAINING.format(training)
        command = [sys.executable, *program, f"start({scratch!r})\n{loop}"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as job:
            try:
                job.stdout.readline()
                return measure(job.pid, int(millions * 1e6), framework)
            finally:
                job.kill()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", type=float, nargs="?", default=10, help="of rows")
    parser.add_argument("pid", type=int, nargs="?")
    parser.add_argument("--no-framework", dest="framework", action="store_false")
    parser.add_argument(
        "--training", type=float, metavar="SECONDS", help="real PyTorch, with steps this long"
    )
    main(**vars(parser.parse_args()))
