"""`top` on the stand-in CUDA and NVML: its lines, its budget, and its screen in a real terminal."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import termios
from pathlib import Path

import psutil
import pyte
import pytest

import gputap as api
from support.amd_sysfs import write_sysfs
from support.cli import GPUTAP, gputap, gputap_json, refusal
from support.paths import BUILT
from support.target import started, wait_for

LOOP = """import gputap, time
stream(7), launch(b"first", 7), print(flush=True)
while True:
    with gputap.range("step"):
        time.sleep(0.02), launch(b"gemm", 7), launch(b"decay", 7), synchronize(7, None)"""


@pytest.fixture
def job(tmp_path):
    program = sys.executable, Path(__file__).with_name("program.py"), BUILT / "cuda"
    with started(*program, f"start({str(tmp_path)!r})\n{LOOP}") as running:
        running.read_line()
        yield running
        running.process.kill()


def test_with_no_process_it_lists_the_gpus_and_who_uses_them(tmp_path):
    nodes = write_sysfs(tmp_path)
    (user := nodes.parent.parent / "proc" / str(os.getpid())).mkdir(parents=True)
    (user / "vram_50002").write_text("4096\n")
    environment = os.environ | {
        "AMD_KFD_TOPOLOGY": str(nodes),
        "LD_LIBRARY_PATH": str(BUILT / "metrics"),
    }
    nvidia, *_, amd = gputap_json("top", "--count", 1, env=environment)["gpus"]
    assert nvidia["use_percent"] is not None
    assert (amd["name"], amd["use_percent"], amd["power_watts"]) == ("gfx942", 80, 300.5)
    assert [(p["pid"], p["memory_bytes"]) for p in amd["processes"]] == [(os.getpid(), 4096)]
    assert gputap("top", "--count", 1, env=environment).stdout.startswith("GPU 0: ")


def test_each_window_is_a_line(job):
    lines = gputap("top", job.pid, "--json", "--count", 2, "--budget", "50%").stdout.splitlines()
    updates = list(map(json.loads, lines))
    assert [update["windows"] for update in updates] == [1, 2]
    assert {"gemm", "decay"} == {row["name"] for row in updates[-1]["kernels"]}
    # The sleep of 20 ms, less an estimate of the tracer's overhead.
    assert updates[-1]["step_ns"] > 15_000_000
    assert job.process.poll() is None


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_lines_and_leaves_the_program_detached(job, number, tmp_path):
    with started(*GPUTAP, "top", job.pid, "--budget", "100%") as top:
        top.read_line()
        assert top.finish(number)[0] == 128 + number
    gputap("attach", job.pid, "-q", "--duration", "10ms", "-d", tmp_path / "out")


def test_a_signal_that_another_thread_takes_ends_the_lines(job):
    with started(*GPUTAP, "top", job.pid, "--budget", "0.1%") as top:
        top.read_line()
        # Linux prefers the thread whose id is given.
        threads = {thread.id for thread in psutil.Process(top.pid).threads()}
        os.kill(max(threads - {top.pid}), signal.SIGINT)
        assert top.finish()[0] == 128 + signal.SIGINT


def test_the_pause_keeps_the_cost_within_the_budget(job):
    with api.top(job.pid, budget=0.001) as monitor:
        update = next(iter(monitor))
    assert update.slowdown_percent < update.budget_percent == 0.1
    assert update.next_window_s > 20


def test_it_stops_before_its_windows_leave_too_much(job, monkeypatch):
    monkeypatch.setattr("gputap._monitor.windows.MOST_WINDOWS", 2)
    with api.top(job.pid, budget=1) as monitor:
        assert [update.stopped for update in monitor] == [None, "limit"]


def test_bad_requests_are_refused(job):
    assert "budget" in refusal("top", job.pid, "--budget", "0", status=2)
    assert "no process" in refusal("top", 2**22 + 1)


class Terminal:
    def __init__(self, *command):
        self._ours, theirs = pty.openpty()
        self._screen = pyte.Screen(80, 24)
        self._stream = pyte.ByteStream(self._screen)
        termios.tcsetwinsize(self._ours, (24, 80))
        sized_by_terminal = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            list(map(str, command)),
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
            env=sized_by_terminal | {"TERM": "xterm-256color"},
        )
        self._theirs = theirs

    def text(self):
        while select.select([self._ours], [], [], 0)[0]:
            self._stream.feed(os.read(self._ours, 1 << 16))
        return "\n".join(self._screen.display)

    def shows(self, words):
        wait_for(lambda: words in self.text())

    def press(self, key):
        os.write(self._ours, key.encode())

    def resize(self, columns, rows):
        self._screen.resize(rows, columns)
        termios.tcsetwinsize(self._ours, (rows, columns))
        self.process.send_signal(signal.SIGWINCH)

    def close(self):
        self.process.kill(), self.process.wait()
        os.close(self._ours), os.close(self._theirs)


def test_its_screen_follows_keys_a_resize_and_the_programs_end(job, tmp_path):
    terminal = Terminal(*GPUTAP, "top", job.pid, "--budget", "50", "-d", tmp_path / "out")
    try:
        terminal.shows("Lines by time")
        print(terminal.text())
        terminal.press("s"), terminal.shows("Kernels by calls")
        terminal.press("p"), terminal.shows("Paused")
        terminal.press("w"), wait_for(lambda: list(tmp_path.glob("out/*.db")))
        terminal.resize(120, 40)
        wait_for(lambda: "Quit" in terminal.text().splitlines()[39])
        job.process.kill(), terminal.shows("The process has ended")
        terminal.press("q")
        wait_for(lambda: terminal.text() and terminal.process.poll() is not None)
        assert terminal.process.returncode == 0
    finally:
        terminal.close()
    assert gputap_json("summary", tmp_path / "out")["kernels"]
