"""usage: recording.py [markers] [flight] [ingest]   What recording costs, with no GPU.

`ingest` records the tests' stand-in CUDA, so run scripts/setup first.
"""

import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

import gputap
from gputap.capture.collect.finishing import finish_spools
from gputap.capture.launch.supervisor import launch
from gputap.capture.options import RecordOptions

HERE = Path(__file__).resolve().parent
ROWS_AT_ONCE = 50


def build_marker_cost(folder: Path) -> Path:
    include, program = Path(gputap.__file__).with_name("include"), folder / "marker_cost"
    subprocess.run(["cc", "-O2", f"-I{include}", HERE / "marker_cost.c", "-o", program], check=True)
    return program


def flight_run(folder: Path, window: str, *command: object) -> list[str]:
    run = [sys.executable, "-m", "gputap", "run", "-q", "-d", folder, "--flight", window, "--"]
    return [str(word) for word in (*run, *command)]


def markers(folder: Path) -> None:
    program = build_marker_cost(folder)
    plain = np.loadtxt(subprocess.check_output([program, "1"]).splitlines())
    output = subprocess.check_output(flight_run(folder / "markers", "50ms", program, 10))
    clock, cost, resident = np.loadtxt(output.splitlines()).T
    print(f"A range: {plain[1]:.1f} ns unrecorded, {np.median(cost):.1f} ns recorded,")
    print(f"  which is {np.median(cost / clock):.2f} clock reads of {np.median(clock):.1f} ns")
    print("MB gained after each 5 million:", *np.round((resident - plain[2]) / 1024, 1))


def flight(folder: Path) -> None:
    def spooled() -> int:
        with suppress(FileNotFoundError):
            return sum(file.stat().st_size for file in folder.glob("flight/.*/*/*"))
        return spooled()

    script = "import gputap, select, sys\n"
    script += "while not select.select([sys.stdin], [], [], 0)[0]: gputap.mark('step', size=1)"
    command = flight_run(folder / "flight", "1s", sys.executable, "-c", script)
    with subprocess.Popen(command, stdin=subprocess.PIPE) as run:
        time.sleep(2)
        collector = psutil.Process(run.pid)
        both, rows = [collector, max(collector.children(), key=lambda p: p.pid)], []
        for _ in range(12):
            time.sleep(1)
            rows.append([spooled(), *(process.memory_info().rss for process in both)])
    for name, sizes in zip(("disk", "collector", "program"), np.transpose(rows), strict=True):
        print(f"MB after each window, {name}:", *np.round(sizes / 2**20, 1))


def ingest(folder: Path) -> None:
    stand_in = [HERE.parent / "tests/cuda/program.py", HERE.parent / "build/dev/tests/cuda"]
    script = f"start({str(folder)!r})\nfor n in range(500_000): launch(b'k', 7); record(7)"
    command = [sys.executable, *map(str, stand_in), script]
    spools = launch(command, os.environ, folder, "ingest", RecordOptions(), print).spools
    start = time.process_time()
    (path,) = finish_spools(spools)
    ours = time.process_time() - start
    peer, rows = rewrite(path, folder / "peer.db")
    print(f"Ingest of {rows:,} rows: {ours:.1f} s of CPU, {ours / peer:.2f} times executemany's")


def rewrite(path: Path, copy: Path) -> tuple[float, int]:
    """The CPU time of the inserts alone, and their rows."""
    spent, total = 0.0, 0
    with closing(sqlite3.connect(path)) as source, closing(sqlite3.connect(copy)) as target:
        target.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
        listed = "SELECT name, sql FROM sqlite_schema WHERE type = 'table' AND name GLOB '[rg]*'"
        for name, definition in source.execute(listed).fetchall():
            target.execute(definition)
            cursor = source.execute(f"SELECT * FROM `{name}`")
            row = f"({', '.join('?' * len(cursor.description))})"
            insert = f"INSERT INTO `{name}` VALUES {', '.join([row] * ROWS_AT_ONCE)}"
            while len(rows := cursor.fetchmany(1000 * ROWS_AT_ONCE)) >= ROWS_AT_ONCE:
                ends = range(ROWS_AT_ONCE, len(rows) + 1, ROWS_AT_ONCE)
                batches = [[v for r in rows[end - ROWS_AT_ONCE : end] for v in r] for end in ends]
                start = time.process_time()
                target.executemany(insert, batches)
                spent += time.process_time() - start
                total += len(batches) * ROWS_AT_ONCE
    return spent, total


if __name__ == "__main__":
    parts = {"markers": markers, "flight": flight, "ingest": ingest}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
