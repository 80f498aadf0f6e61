import asyncio
import io
import os
import re
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

import gputap
from gputap.capture import proc
from gputap.hangs import explain
from gputap.hangs.examine import Examination
from support import cli
from support.hangs import C_SOURCE, OPTIMISED, PYTHON_SOURCE, TIMEOUT_S, place
from support.hangs import explain as explain_one
from support.target import wait_for


def hang(*arguments):
    return cli.gputap("hang", "--timeout", TIMEOUT_S, *arguments).stdout


def test_text_leads_with_the_cycle_and_groups_equal_threads(start):
    target = start(OPTIMISED, "left_first", "right_first", *["sleeper"] * 200)
    text = hang(target.pid)
    line = Path(place(C_SOURCE, "wants right")).name
    assert re.match(
        rf"Process {target.pid} is deadlocked at {line}\.\n"
        r"  The main thread waits for the mutex at 0x\w+, held by thread \d+ \(right_first\)\.\n"
        rf"    {line}: pthread_mutex_lock\(&right\);",
        text,
    )
    assert re.search(r"Each of 200 threads, .*, sleeps\.", text)
    assert text.count("    sleeper (") == 1


def test_idle_threads_are_folded_and_the_text_fits(start):
    target = start(sys.executable, PYTHON_SOURCE, "pool_user")
    found = gputap.hang(target.pid, timeout=TIMEOUT_S)
    short, whole = io.StringIO(), io.StringIO()
    found.show(short, width=80)
    found.show(whole, width=80, shows_all=True)
    lines = short.getvalue().splitlines()
    assert f"is stuck at {Path(place(PYTHON_SOURCE, 'wants the result')).name}" in lines[0]
    assert lines[-1] == "3 idle threads (thread pool 3); --all shows them."
    assert any("pool_user.<locals>.task" in line for line in lines)
    assert len(lines) < 25
    assert "Each of 3 threads" in whole.getvalue()
    assert max(map(len, [*lines, *whole.getvalue().splitlines()])) <= 80


def test_a_source_file_that_was_edited_is_not_quoted(start, tmp_path):
    script = Path(shutil.copy2(PYTHON_SOURCE, tmp_path))
    target = start(sys.executable, script, "pipe_reader")
    assert explain_one(target)[0].main_thread.source_text == "os.read(os.pipe()[0], 1)  # reads"
    os.utime(script, (0, time.time() + 5))
    assert explain_one(target)[0].main_thread.source_text is None


def test_json_and_the_odd_one_out(start):
    targets = [
        start(sys.executable, PYTHON_SOURCE, case, env={"RANK": str(rank)})
        for rank, case in enumerate(["consumer", "consumer", "pipe_reader", "consumer"])
    ]
    pids = [target.pid for target in targets]
    found = cli.gputap_json("hang", "--timeout", TIMEOUT_S, *pids)
    assert found["odd_one_out"] == pids[2]
    assert [group["pids"] for group in found["groups"]] == [[*pids[:2], pids[3]], [pids[2]]]
    process = found["processes"][2]
    assert (process["pid"], process["rank"], process["pending"]) == (pids[2], 2, None)
    (thread,) = process["threads"]
    assert (thread["system_tid"], thread["name"]) == (pids[2], "MainThread")
    assert "pipe" in thread["waiting_for"]
    assert (process["wait_kind"], process["wait_chain"]) == ("pipe", [pids[2]])
    frames = [(frame["function"], frame["source"]) for frame in thread["stack"]]
    assert ("pipe_reader", place(PYTHON_SOURCE, "reads")) in frames

    text = hang(*pids)
    assert text.startswith(f"Process {pids[2]} (rank 2) is the odd one out.")
    assert text.count("is stuck") == 2
    assert gputap.hang(pids[1:3], timeout=TIMEOUT_S).odd_one_out is None


def test_a_process_that_is_gone_is_refused_or_noted(start):
    with subprocess.Popen(["true"]) as ended:
        wait_for(lambda: proc.Stat.read(ended.pid).is_dead)
        assert "zombie" in cli.refusal("hang", ended.pid)
        alive, gone = gputap.hang(
            start(OPTIMISED, "pipe_reader").pid, ended.pid, timeout=TIMEOUT_S
        ).processes
    assert (alive.verdict, gone.verdict, len(gone.notes)) == ("stuck", "unknown", 1)
    assert cli.refusal("hang", 2**22 + 1) == f"gputap: there is no process {2**22 + 1}"
    with pytest.raises(gputap.UsageError):
        gputap.hang()


def test_a_process_that_blocks_its_readers_blocks_no_other(start, monkeypatch):
    blocking, other = (start(OPTIMISED, "pipe_reader").pid for _ in range(2))
    released, command, examine = threading.Event(), proc.command, explain.examine

    def blocked_command(pid):
        assert pid != blocking or released.wait()
        return command(pid)

    async def examine_then_release(process):
        await examine(process)
        released.set()

    monkeypatch.setattr(proc, "command", blocked_command)
    with pytest.raises(gputap.AttachError, match="may be stuck in the kernel"):
        gputap.hang(blocking, timeout=1)
    monkeypatch.setattr(explain, "examine", examine_then_release)
    found = gputap.hang(blocking, other, timeout=TIMEOUT_S)
    assert [process.verdict for process in found.processes] == ["stuck", "stuck"]


def test_a_process_can_ask_about_itself():
    script = """if True:
        import gputap, os
        (process,) = gputap.hang(os.getpid(), timeout=100).processes
        print(*(frame.function for frame in process.main_thread.stack[-2:]))"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"hang <module>\n"


def test_without_time_for_native_stacks_the_rest_is_still_said(start, monkeypatch):
    async def time_out(_):
        raise asyncio.CancelledError

    monkeypatch.setattr(Examination, "read_native_stacks", time_out)
    target = start(sys.executable, PYTHON_SOURCE, "left_first", "right_first")
    (process,) = gputap.hang(target.pid, timeout=TIMEOUT_S).processes
    assert process.verdict == "deadlocked"
    assert process.main_thread.source == place(PYTHON_SOURCE, "wants right")
    assert "the native stacks of 2 threads" in process.notes[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_a_lack_of_permission_is_explained(start, monkeypatch):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    target = start(*nobody, "sh", "-c", "echo ready; read _")
    monkeypatch.setattr(cli, "GPUTAP", ["setpriv", "--bounding-set=-sys_ptrace", *cli.GPUTAP])
    assert "belongs to user 65534" in cli.refusal("hang", "--timeout", TIMEOUT_S, target.pid)
