"""Times `summary` and the Perfetto export, each as a whole command, against a yardstick.

usage: read_side.py [speed] [scale] [many]

speed  1.5 million events, against Python's sqlite3 iterating over the same rows
scale  15 million events, against 1.5 million; needs 8 GB of temporary disk
many   64 databases, against one of them
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

CALLS = 1_000_000
GPUTAP = [sys.executable, "-m", "gputap"]


@dataclass(frozen=True)
class Cost:
    cpu_s: float
    wall_s: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu_s:.2f} s CPU, {self.wall_s:.2f} s wall, {self.peak_mb:.0f} MB"


def measure(command: list[str | Path]) -> Cost:
    began = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(cpu_s, time.perf_counter() - began, usage.ru_maxrss / 1024)


def medians(rounds: int, **commands: list[str | Path]) -> dict[str, Cost]:
    """The commands take turns, so that a busy machine slows all alike."""
    runs = [{name: measure(line) for name, line in commands.items()} for _ in range(rounds)]
    costs = {}
    for name in commands:
        columns = zip(*(vars(run[name]).values() for run in runs), strict=True)
        costs[name] = Cost(*map(statistics.median, columns))
        print(f"  {name}: {costs[name]}")
    return costs


def holds(what: str, value: float, limit: float) -> bool:
    print(f"{'ok  ' if value <= limit else 'MISS'} {what}: {value:.3g} (at most {limit:g})")
    return value <= limit


def helper(*arguments: object) -> list[str | Path]:
    """Heavy work runs in a child, since a child's peak memory starts at its parent's."""
    return [sys.executable, __file__, *map(str, arguments)]


def export(trace: Path, folder: Path) -> list[str | Path]:
    return [*GPUTAP, "convert", trace, "-f", "pftrace", "-d", folder / "out"]


def generated(path: Path, calls: int, pid: int = 100) -> Path:
    if not path.exists():
        measure(helper("--write", path, calls, pid))
    return path


def speed(folder: Path) -> list[bool]:
    trace = generated(folder / "small.db", CALLS)
    costs = medians(
        5,
        iterate=helper("--iterate", trace),
        export=export(trace, folder),
        summary=[*GPUTAP, "summary", trace],
    )
    return [
        holds(f"{name} / iterate, CPU", costs[name].cpu_s / costs["iterate"].cpu_s, limit)
        for name, limit in (("export", 0.6), ("summary", 0.15))
    ]


def scale(folder: Path) -> list[bool]:
    small, large = generated(folder / "small.db", CALLS), generated(folder / "large.db", 10 * CALLS)
    costs = medians(3, small=export(small, folder), large=export(large, folder))
    page = folder / "report.html"
    medians(1, report=[*GPUTAP, "report", large, "-o", page])
    return [
        holds("the report's size, MB", page.stat().st_size / 1e6, 10),
        holds("ten times the events, CPU", costs["large"].cpu_s / costs["small"].cpu_s, 11),
        holds("peak memory, MB", costs["large"].peak_mb, 1000),
    ]


def many(folder: Path) -> list[bool]:
    ranks = [generated(folder / "ranks" / f"{n}.db", CALLS // 10, 1000 * n) for n in range(1, 65)]
    # Else only the small export would draw waits, and so cost more for its size.
    one, every = ([*export(t, folder), "--no-dependencies"] for t in (ranks[0], folder / "ranks"))
    costs = medians(3, one=one, all=every)
    cores = min(len(os.sched_getaffinity(0)), 8)
    print(f"  busy cores: {costs['all'].cpu_s / costs['all'].wall_s:.2f} of {cores}")
    return [
        holds("64 databases / one, CPU", costs["all"].cpu_s / costs["one"].cpu_s, 64),
        holds("64 databases / one, wall", costs["all"].wall_s / costs["one"].wall_s, 64 / cores),
    ]


def iterate(path: str) -> None:
    import sqlite3

    connection = sqlite3.connect(path)
    for table in ("event", "region", "arg", "kernel_dispatch"):
        for _ in connection.execute(f"SELECT * FROM rocpd_{table}"):
            pass


def main(arguments: list[str]) -> int:
    match arguments:
        case ["--iterate", path]:
            iterate(path)
        case ["--write", path, calls, pid]:
            from synthetic_trace import write_trace

            write_trace(Path(path), int(calls), int(pid))
        case _:
            known = {"speed": speed, "scale": scale, "many": many}
            with tempfile.TemporaryDirectory() as folder:
                results = [known[name](Path(folder)) for name in arguments or known]
            return 0 if all(map(all, results)) else 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
