"""A run is a profile however it ends, and whichever process is killed."""

import os
import resource
import signal
import subprocess

import pytest

from support.cli import GPUTAP, gputap, refusal
from support.database import counts, databases, losses, notes, only_database, sql
from support.paths import BUILT
from support.target import started, wait_for

ENDINGS, MARKED = BUILT / "recording" / "endings", BUILT / "recording" / "marked"
OPEN = "SELECT name FROM regions r JOIN gputap_call c ON c.id = r.event_id WHERE is_open"


@pytest.mark.parametrize(
    ("how", "status"),
    [
        ("return", 5),
        ("_exit", 3),
        ("abort", -signal.SIGABRT),
        ("segfault", -signal.SIGSEGV),
        ("kill", -signal.SIGKILL),
        ("exec", 4),
        ("pthread_exit", 0),
    ],
)
def test_the_status_is_the_programs_and_every_record_is_kept(how, status, tmp_path):
    gputap("run", "-q", "-d", tmp_path, "--", ENDINGS, how, status=status, cwd=tmp_path)
    (path,) = [path for path in databases(tmp_path) if counts(path, "regions")]
    assert counts(path, "regions") == {"closed": 1, "open": 1}
    assert sql(path, OPEN) == [("open",)]


def test_a_program_whose_main_thread_exits_ends_although_it_has_our_threads():
    gputap("run", "--standby-threads", "--", ENDINGS, "pthread_exit", timeout=30)


def test_recover_finishes_a_recording_whose_whole_group_was_killed(tmp_path):
    with started(*GPUTAP, "run", "-d", tmp_path, "--", MARKED) as run:
        run.ask("step")
        wait_for(lambda: any(b"handed" in p.read_bytes() for p in tmp_path.glob(".*/*/events-*")))
        assert "still being recorded" in gputap("recover", tmp_path, status=1).stderr
        os.killpg(run.pid, signal.SIGKILL)
    assert "gputap recover" in refusal("summary", tmp_path)
    gputap("recover", tmp_path)
    assert counts(only_database(tmp_path), "regions") == {"outer": 1, "step": 1, "handed over": 1}
    assert losses(only_database(tmp_path)) == {"recording_stopped_early": 1}
    assert list(tmp_path.glob(".*")) == []


def test_recover_finishes_a_recording_that_was_killed_while_finishing(tmp_path):
    with started(*GPUTAP, "run", "-d", tmp_path, "--", MARKED, 300_000) as run:
        run.process.stdin.close()
        wait_for(lambda: any(tmp_path.glob(".*/*/*database*")))
        os.killpg(run.pid, signal.SIGKILL)
    if not databases(tmp_path):
        gputap("recover", tmp_path)
    assert counts(only_database(tmp_path), "regions") == {"flood": 300_000}


def test_the_program_outlives_its_collector(tmp_path):
    with started(*GPUTAP, "run", "-d", tmp_path, "--", MARKED) as run:
        run.ask("before")
        run.process.kill()
        run.process.wait()
        assert run.ask("after") == "1"


def test_a_full_disk_stops_the_recording_and_not_the_program(tmp_path):
    command = [
        *GPUTAP,
        "run",
        "-d",
        tmp_path,
        "--",
        "sh",
        "-c",
        f"echo; read _; exec {MARKED} 9999",
    ]
    with started(*command, stderr=subprocess.PIPE) as run:
        run.read_line()
        resource.prlimit(run.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
        assert run.ask("\nstep") == "1"
        status, output = run.finish()
    assert status == 0
    assert "stopped early" in output
    assert "Traceback" not in output
    gputap("recover", tmp_path)
    (path,) = [path for path in databases(tmp_path) if counts(path, "regions")]
    assert 0 < counts(path, "regions")["flood"] < 9999
    assert "recording_stopped_early" in losses(path)


def test_what_a_stopped_collector_cannot_take_is_dropped_and_counted(tmp_path):
    rounds = 1_000_000
    script = f"echo; read _; exec {MARKED} {rounds}"
    with started(*GPUTAP, "run", "-q", "--strict", "-d", tmp_path, "--", "sh", "-c", script) as run:
        run.read_line()
        run.process.send_signal(signal.SIGSTOP)
        run.ask("\nstep")
        run.process.send_signal(signal.SIGCONT)
        assert run.finish()[0] == 1
    (path,) = [path for path in databases(tmp_path) if counts(path, "regions")]
    kept, dropped = counts(path, "regions")["flood"], losses(path)["dropped_records"]
    assert dropped > 0
    # The one round of input makes a few more records.
    assert rounds <= kept + dropped < rounds + 10


def test_the_size_limit_stops_the_recording_and_says_so(tmp_path):
    with started(*GPUTAP, "run", "-q", "--max-size", "100KB", "-d", tmp_path, "--", MARKED) as run:
        wait_for(lambda: run.ask("x" * 400) and b"size limit" in _state(tmp_path))
        run.ask("late")
        assert run.finish()[0] == 0
    path = only_database(tmp_path)
    assert "size limit" in notes(path)
    assert "late" not in counts(path, "regions")


def _state(folder):
    return b"".join(path.read_bytes() for path in folder.glob(".*/*/state.json"))
