"""What CPU sampling costs a program, and whether it is right, beside py-spy and perf.

usage: cpu_sampling.py [cost] [agreement]

cost       time lost to stalls by a program that mixes Python and native code
agreement  a known 75/25 split as each profiler measures it

Needs py-spy (`pip install py-spy`), perf, two free cores, and leave to trace.
"""

import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
GPUTAP = [sys.executable, "-m", "gputap"]
ROUNDS, SECONDS = 60, 0.8
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
Program = subprocess.Popen[str]


def ask(program: Program, line: str) -> str:
    assert program.stdin and program.stdout
    program.stdin.write(f"{line}\n")
    return program.stdout.readline()


@contextmanager
def attached(tool: str, hertz: int, pid: int, out: Path) -> Iterator[None]:
    name, *flags = tool.split()
    line, ready = {
        "gputap": (
            [*GPUTAP, "attach", pid, "-q", "-d", out, "--cpu-sampling", hertz],
            "recording process",
        ),
        "py-spy": (
            ["py-spy", "record", "-p", pid, "-r", hertz, "-f", "raw", "-o", out, *flags],
            "Sampling process",
        ),
        "perf": (["perf", "record", "-e", "cpu-clock", "-p", pid, "-F", hertz, "-o", out], ""),
    }[name]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(list(map(str, line)), text=True, **pipes) as profiler:
        try:
            if ready and not any(ready in said for said in profiler.stdout):
                sys.exit(f"{tool} did not start")
            time.sleep(0.2 if ready else 2)
            yield
        finally:
            profiler.send_signal(signal.SIGINT)
            profiler.communicate()


def cost(folder: Path, idle_threads: int, cases: list[tuple[str, int]]) -> None:
    """Each round measures every case in turn, and takes off that round's unprofiled loss."""
    lost: dict[tuple[str, int], list[float]] = {case: [] for case in [("", 0), *cases]}
    command = [sys.executable, Path(__file__).with_name("cpu_sampling_target.py")]
    with subprocess.Popen(command, **PIPES) as program:
        # Each has a core of its own, as on a machine with one to spare.
        first, *others = sorted(cores := os.sched_getaffinity(0))
        os.sched_setaffinity(program.pid, [first])
        os.sched_setaffinity(0, others)
        ask(program, f"start_idle({idle_threads})")
        for number in range(ROUNDS):
            for (tool, hertz), shares in lost.items():
                out = folder / f"{tool} {hertz} {idle_threads} {number}"
                with attached(tool, hertz, program.pid, out) if tool else nullcontext():
                    shares.append(float(ask(program, f"measure({SECONDS})")))
    os.sched_setaffinity(0, cores)
    alone = np.array(lost.pop(("", 0)))
    print(f"With {idle_threads} idle threads; unprofiled, {np.median(alone):.2%} is lost")
    for (tool, hertz), shares in lost.items():
        slowdowns = (1 - alone) / (1 - np.array(shares)) - 1
        draws = np.random.default_rng(0).choice(slowdowns, (2000, ROUNDS))
        low, high = np.percentile(np.median(draws, axis=1), (2.5, 97.5))
        median = statistics.median(slowdowns)
        print(f"  {tool:22}{hertz:6} Hz {median:8.2%}  (95%: {low:.2%} to {high:.2%})")


def share(tool: str, out: Path) -> str:
    if tool == "gputap":
        rows = json.loads(subprocess.check_output([*GPUTAP, "hotspots", "--json", out]))["cpu"]
        stacks = [(row["function"], row["total"]) for row in rows]
    elif tool == "perf":
        script = ["perf", "script", "-F", "ip,sym", "-i", out]
        stacks = [(line, 1) for line in subprocess.check_output(script, text=True).splitlines()]
    else:
        stacks = [(line, int(line.split()[-1])) for line in out.read_text().splitlines()]
    large, small = (
        sum(count for text, count in stacks if name in text)
        for name in ("three_quarters", "one_quarter")
    )
    return f"{large / (large + small):.1%} of {large + small:,} samples"


def agreement(folder: Path) -> None:
    programs = {
        "C": ([ROOT / "build/dev/tests/cpu/cpu_target"], "split 4000", "perf"),
        "Python": ([sys.executable, ROOT / "tests/cpu/target.py"], "split(4)", "py-spy"),
    }
    for language, (command, work, peer) in programs.items():
        out = folder / f"{language} run"
        run = [*GPUTAP, "run", "-d", out, "--cpu-sampling", "500", "--", *command]
        subprocess.run(run, input=work, text=True, capture_output=True, check=True)
        print(f"{language:8}{'gputap run':15}{share('gputap', out)}")
        for tool in ("gputap", peer):
            out = folder / f"{language} {tool}"
            with subprocess.Popen(command, **PIPES) as program:
                program.stdout.readline()
                with attached(tool, 500, program.pid, out):
                    ask(program, work)
            print(f"{language:8}{tool.replace('gputap', 'gputap attach'):15}{share(tool, out)}")


def main(*parts: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if "cost" in parts:
            tools = ("gputap", "py-spy --native")
            cost(Path(folder), 0, [(tool, hertz) for tool in tools for hertz in (100, 1000)])
            cost(Path(folder), 200, [("gputap", 200)])
        if "agreement" in parts:
            agreement(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:] or ("cost", "agreement"))
