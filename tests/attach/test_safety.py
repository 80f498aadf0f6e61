"""benchmarks/attach_soak.py does these hundreds of times."""

import os
import random
import signal
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest

from gputap._native import library_path
from gputap.capture import proc
from gputap.capture.attach.inject import inject
from gputap.errors import AttachError
from support.cli import GPUTAP, gputap
from support.database import counts, only_database
from support.hostile import HOSTILE, assert_unharmed, await_injector, has_agent, modes, record
from support.target import attached, started, wait_for

PYTHON_PROGRAMS = {
    "busy": "while not stop: step()",
    "threaded": """
def loop():
    while not stop: step()
threads = [threading.Thread(target=loop) for _ in range(4)]
for thread in threads: thread.start()
loop()
""",
    "asyncio": """
async def loop():
    while not stop:
        step()
        await asyncio.sleep(0.001)
async def main():
    await asyncio.gather(loop(), loop())
asyncio.run(main())
""",
}
PYTHON_PRELUDE = """
import asyncio, os, signal, threading, time, gputap
stop, due = [], [0]
signal.signal(signal.SIGTERM, lambda *_: stop.append(1))
def step():
    with gputap.range("step"):
        assert sum(len(str(n)) for n in range(10000)) == 38890
    if time.monotonic() > due[0]:
        due[0] = time.monotonic() + 0.05
        os.write(1, b"beat\\n")
"""


def test_there_are_19_hostile_modes():
    assert len(modes()) == 19


@pytest.mark.parametrize("mode", modes())
def test_a_hostile_program_survives_with_the_agent_loaded(mode, tmp_path):
    with started(HOSTILE, mode) as target:
        target.read_line()
        for _ in range(2):
            assert record(target.pid, tmp_path)
        assert has_agent(target.pid)
        assert_unharmed(target)


def test_a_hostile_program_is_reached_on_a_core_shared_with_it():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        for _ in range(10):
            with started(HOSTILE, "handler") as target:
                target.read_line()
                inject(target.pid, library_path("agent"), 10)
                wait_for(partial(has_agent, target.pid))
                assert_unharmed(target)
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("kind", PYTHON_PROGRAMS)
def test_cpython_survives_and_its_markers_are_recorded(kind, tmp_path):
    with started(sys.executable, "-c", PYTHON_PRELUDE + PYTHON_PROGRAMS[kind]) as target:
        target.read_line()
        with attached(target.pid, tmp_path):
            target.read_fresh_line(), target.read_line()
        assert_unharmed(target)
    assert counts(only_database(tmp_path), "regions")["step"] > 0


def try_to_inject(target, seconds):
    with suppress(AttachError):
        inject(target.pid, library_path("agent"), seconds)


def test_a_thread_in_long_writes_has_at_most_one_cut_short():
    script = """
import os, select, subprocess
sink = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
data, short = bytes(64 << 20), 0
print(flush=True)
while not select.select([0], [], [], 0)[0]:
    short += os.write(sink.stdin.fileno(), data) < len(data)
print(short, flush=True)
"""
    with started(sys.executable, "-c", script) as target:
        target.read_line()
        try_to_inject(target, 1)
        assert int(target.ask()) <= 1


def test_a_wait_that_is_no_safe_point_is_not_restarted_again_and_again():
    # Inside a callback from libc. Each stop makes the thread go to sleep twice.
    script = """
import ctypes, select
wait = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: print(flush=True) or len(select.epoll().poll(60)))
ctypes.CDLL(None).qsort(ctypes.create_string_buffer(2), 2, 1, wait)
"""
    with started(sys.executable, "-c", script) as target:
        target.read_line()
        before = int(proc.status(target.pid)["voluntary_ctxt_switches"])
        try_to_inject(target, 1)
        assert not has_agent(target.pid)
        assert 2 <= int(proc.status(target.pid)["voluntary_ctxt_switches"]) - before < 40


def test_cycles_leave_no_descriptors_threads_or_mappings_behind(tmp_path):
    def held():
        wait_for(lambda: "gputap-recording" not in (folder / "maps").read_text())
        mappings = len((folder / "maps").read_text().splitlines())
        return mappings, sorted(os.listdir(folder / "fd")), sorted(os.listdir(folder / "task"))  # noqa: PTH208

    with started(HOSTILE, "sleep") as target:
        target.read_line()
        folder = Path("/proc", str(target.pid))
        states = []
        for _ in range(2):
            for _ in range(10):
                record(target.pid, tmp_path)
            states.append(held())
        assert states[0] == states[1]
        assert_unharmed(target)


@pytest.mark.parametrize("seed", range(3))
def test_a_kill_of_the_command_at_any_moment_harms_nothing(seed, tmp_path):
    chance = random.Random(seed)
    with started(HOSTILE, chance.choice(["mutex-dlopen", "sleep-epoll", "signals"])) as target:
        target.read_line()
        with started(*GPUTAP, "attach", target.pid, "-d", tmp_path / "killed"):
            wait_for((tmp_path / "killed").exists)
            time.sleep(chance.uniform(0, 0.15))
        await_injector(target.pid)
        gputap("attach", target.pid, "-q", "--duration", "10ms", "-d", tmp_path / "again")
        assert_unharmed(target)


def test_a_recording_stops_by_itself_when_its_collector_dies(tmp_path):
    with started(HOSTILE, "sleep") as target:
        target.read_line()
        maps = Path(f"/proc/{target.pid}/maps")
        with attached(target.pid, tmp_path) as attach:
            assert "gputap-recording" in maps.read_text()
            attach.process.kill()
            attach.process.wait()
        wait_for(lambda: "gputap-recording" not in maps.read_text())
        assert_unharmed(target)
    gputap("recover", tmp_path)
    only_database(tmp_path)


def test_signals_to_both_sides_during_a_recording_disturb_neither(tmp_path):
    with started(HOSTILE, "single") as target:
        target.read_line()
        with attached(target.pid, tmp_path) as attach:
            for process in (target.process, attach.process):
                for number in (signal.SIGWINCH, signal.SIGSTOP, signal.SIGCONT):
                    process.send_signal(number)
        assert_unharmed(target)
    only_database(tmp_path)


def test_the_attach_ends_with_its_target_and_keeps_the_recording(tmp_path):
    with started(HOSTILE, "single") as target:
        target.read_line()
        with attached(target.pid, tmp_path) as attach:
            assert_unharmed(target)
            assert attach.finish()[0] == 0
    only_database(tmp_path)
