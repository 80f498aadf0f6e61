import os
import re
import subprocess
import sys
import threading
import time

import pytest

import gputap
from gputap.capture import proc
from gputap.hangs import explain
from support import cli
from support.hangs import C_SOURCE, OPTIMISED, PATIENCE_S, PYTHON_SOURCE, place
from support.target import wait_for


def hang(*arguments):
    return cli.gputap("hang", "--timeout", PATIENCE_S, *arguments).stdout


def test_text_has_the_cycle_and_groups_equal_threads(start):
    target = start(OPTIMISED, "left_first", "right_first", *["sleeper"] * 200)
    text = hang(target.pid)
    assert text.startswith(f"Process {target.pid} is deadlocked.")
    assert re.search(
        rf"A cycle:\n  The main thread .*, at {place(C_SOURCE, 'wants right')}, waits for the mutex"
        r" at 0x\w+, held by thread \d+ \(right_first\)\.",
        text,
    )
    assert "Each of 200 threads" in text
    assert text.count("    sleeper (") == 1


def test_json_and_the_odd_one_out(start):
    targets = [
        start(sys.executable, PYTHON_SOURCE, case, env={"RANK": str(rank)})
        for rank, case in enumerate(["consumer", "consumer", "pipe_reader", "consumer"])
    ]
    pids = [target.pid for target in targets]
    found = cli.gputap_json("hang", "--timeout", PATIENCE_S, *pids)
    assert found["odd_one_out"] == pids[2]
    assert [group["pids"] for group in found["groups"]] == [[*pids[:2], pids[3]], [pids[2]]]
    process = found["processes"][2]
    assert (process["pid"], process["rank"], process["pending"]) == (pids[2], 2, None)
    (thread,) = process["threads"]
    assert (thread["system_tid"], thread["name"]) == (pids[2], "MainThread")
    assert "pipe" in thread["waiting_for"]
    frames = [(frame["function"], frame["source"]) for frame in thread["stack"]]
    assert ("pipe_reader", place(PYTHON_SOURCE, "reads")) in frames

    text = hang(*pids)
    assert text.startswith(f"Process {pids[2]} (rank 2) is the odd one out.")
    assert text.count("is stuck") == 2
    assert gputap.hang(pids[1:3], timeout=PATIENCE_S).odd_one_out is None


def test_a_process_that_is_gone_is_refused_or_noted(start):
    with subprocess.Popen(["true"]) as ended:
        wait_for(lambda: proc.Stat.read(ended.pid).is_dead)
        assert "zombie" in cli.refusal("hang", ended.pid)
        alive, gone = gputap.hang(
            start(OPTIMISED, "pipe_reader").pid, ended.pid, timeout=PATIENCE_S
        ).processes
    assert (alive.verdict, gone.verdict, len(gone.notes)) == ("stuck", "unknown", 1)
    assert cli.refusal("hang", 2**22 + 1) == f"gputap: there is no process {2**22 + 1}"
    with pytest.raises(gputap.UsageError):
        gputap.hang()


def test_a_process_that_blocks_its_readers_holds_up_no_other(start, monkeypatch):
    blocking, other = (start(OPTIMISED, "pipe_reader").pid for _ in range(2))
    released, command, examine = threading.Event(), proc.command, explain.examine

    def blocked_command(pid):
        assert pid != blocking or released.wait()
        return command(pid)

    def examine_then_release(process):
        yield from examine(process)
        released.set()

    monkeypatch.setattr(proc, "command", blocked_command)
    with pytest.raises(gputap.AttachError, match="may be stuck in the kernel"):
        gputap.hang(blocking, timeout=1)
    monkeypatch.setattr(explain, "examine", examine_then_release)
    found = gputap.hang(blocking, other, timeout=PATIENCE_S)
    assert [process.verdict for process in found.processes] == ["stuck", "stuck"]


def test_a_process_can_ask_about_itself():
    script = """if True:
        import gputap, os
        (process,) = gputap.hang(os.getpid(), timeout=100).processes
        print(*(frame.function for frame in process.main_thread.stack[-2:]))"""
    assert subprocess.check_output([sys.executable, "-c", script]) == b"hang <module>\n"


def test_without_time_for_native_stacks_the_rest_is_still_said(start, monkeypatch):
    def stop_after_the_first_pass(jobs, deadline):
        (job,) = jobs
        while (pause := next(job)) > 0:
            time.sleep(pause)
        job.close()

    monkeypatch.setattr(explain, "take_turns", stop_after_the_first_pass)
    target = start(sys.executable, PYTHON_SOURCE, "left_first", "right_first")
    (process,) = gputap.hang(target.pid, timeout=PATIENCE_S).processes
    assert process.verdict == "deadlocked"
    assert process.main_thread.source == place(PYTHON_SOURCE, "wants right")
    assert "the whole stacks of 2 threads" in process.notes[0]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start another user's process")
def test_a_lack_of_permission_is_explained(start, monkeypatch):
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    target = start(*nobody, "sh", "-c", "echo ready; read _")
    monkeypatch.setattr(cli, "GPUTAP", ["setpriv", "--bounding-set=-sys_ptrace", *cli.GPUTAP])
    assert "belongs to user 65534" in cli.refusal("hang", "--timeout", PATIENCE_S, target.pid)
