import os
import select
import signal
from contextlib import contextmanager

import pytest

from gputap.capture import proc
from gputap.hangs.process.stopper import ThreadStopper
from gputap.hangs.process.syscalls import SystemCall
from support.hangs import C_SOURCE, OPTIMISED, WITH_FRAME_POINTERS, explain, functions, place
from support.hostile import HOSTILE, assert_unharmed, modes
from support.target import started, wait_for

BOTH_BUILDS = pytest.mark.parametrize("program", [OPTIMISED, WITH_FRAME_POINTERS], ids=["O2", "O0"])
WAITS = {
    "joiner": ("thread", "(reader) to end"),
    "sleeper": ("sleep", "a timer"),
    "poller": ("pipe", "a pipe (descriptor"),
    "epoller": ("pipe", "a pipe (descriptor"),
    "pipe_reader": ("pipe", "data from a pipe"),
    "pipe_writer": ("pipe", "whose other end is open in this process"),
    "receiver": ("socket", "connected to 127.0.0.1:"),
    "parent": ("child", "its child, process"),
    "writer": ("signal", "a signal"),
    "reader": ("mutex", "read-write lock"),
}


@BOTH_BUILDS
def test_two_mutexes(start, program):
    process, threads = explain(start(program, "left_first", "right_first"))
    left, right = threads["left_first"], threads["right_first"]
    assert process.verdict == "deadlocked"
    assert [set(cycle) for cycle in process.cycles] == [{left.system_tid, right.system_tid}]
    assert (left.blocked_by, right.blocked_by) == (right.system_tid, left.system_tid)
    assert left.waiting_for.endswith(f"held by thread {right.system_tid} (right_first)")
    assert left.source == place(C_SOURCE, "wants right")
    assert right.source == place(C_SOURCE, "wants left")
    assert [name for name in functions(left) if name in ("left_first", "main")] == [
        "left_first",
        "main",
    ]


def test_a_wait_with_a_timeout_is_no_deadlock(start):
    process, threads = explain(start(OPTIMISED, "left_first", "impatient"))
    assert (process.verdict, process.cycles) == ("stuck", [])
    assert threads["impatient"].has_timeout
    assert threads["impatient"].blocked_by == process.pid


def test_an_owner_that_has_ended(start):
    _, threads = explain(start(OPTIMISED, "left_first", "abandoner"))
    assert "which has ended" in threads["left_first"].waiting_for


def test_a_process_whose_main_thread_has_ended(start):
    _, threads = explain(start(OPTIMISED, "abandoner", "left_first", awake=1))
    assert list(threads) == ["left_first"]
    assert threads["left_first"].source == place(C_SOURCE, "wants right")


@BOTH_BUILDS
def test_each_kind_of_wait_is_named_and_left_alone(start, program):
    target = start(program, *WAITS)
    before = target.sleeps()
    # The second time, calls that were stopped go on under another number.
    for _ in range(1 if program == OPTIMISED else 2):
        process, threads = explain(target)
        assert process.verdict == "stuck"
        for name, (kind, text) in WAITS.items():
            assert (name, threads[name].wait_kind) == (name, kind)
            assert text in threads[name].waiting_for
            assert name in functions(threads[name])
        wait_for(lambda: all(target.sleeps().values()))
    assert threads["reader"].blocked_by == threads["writer"].system_tid
    assert threads["pipe_reader"].source == place(C_SOURCE, "reads")

    woken = {
        thread.name
        for thread in threads.values()
        if target.sleeps()[thread.system_tid] != before[thread.system_tid]
    }
    assert not woken & (
        set(WAITS) if program == OPTIMISED else {"epoller", "pipe_writer", "receiver"}
    )
    assert not select.select([target.process.stdout], [], [], 0)[0]
    assert {proc.status(target.pid, tid)["TracerPid"] for tid in before} == {"0"}


def test_a_thread_that_is_slow_to_sleep_again_keeps_its_descriptors(start, monkeypatch):
    stopped = ThreadStopper.stopped

    @contextmanager
    def stopped_and_never_scheduled_again(stopper, tid):
        with stopped(stopper, tid) as registers:
            yield registers
        monkeypatch.setattr(SystemCall, "read", lambda *_: None)

    monkeypatch.setattr(ThreadStopper, "stopped", stopped_and_never_scheduled_again)
    target = start(WITH_FRAME_POINTERS, "poller")
    _, threads = explain(target)
    assert SystemCall.read(target.pid, target.pid) is None
    assert "a pipe (descriptor" in threads["poller"].waiting_for


@pytest.mark.parametrize(
    ("cases", "verdict", "state"),
    [
        (["worker"], "busy", "running"),
        (["joiner", "worker"], "busy", "blocked"),
        (["napper"], "polling", "polling"),
        (["pipe_reader", "napper"], "stuck", "blocked"),
        (["gpu_waiter", "worker"], "stuck", "spinning"),
        (["gpu_user"], "busy", "running"),
    ],
)
def test_stuck_is_told_from_busy(start, cases, verdict, state):
    awake = sum(case not in ("joiner", "pipe_reader") for case in cases)
    process, threads = explain(target := start(OPTIMISED, *cases, awake=awake))
    assert (process.verdict, process.main_thread.state) == (verdict, state)
    for name, thread in threads.items():
        assert name in functions(thread)
    if state == "spinning":
        assert process.main_thread.waiting_for == "cudaStreamSynchronize"
        assert (process.wait_kind, process.main_thread.gpu_call) == ("gpu", "cudaStreamSynchronize")
        assert place(C_SOURCE, "synchronizes") in [f.source for f in process.main_thread.stack]
    assert not select.select([target.process.stdout], [], [], 0)[0]


def test_a_stopped_process_stays_stopped(start):
    target = start(WITH_FRAME_POINTERS, "pipe_reader", "worker", awake=1)

    def is_stopped():
        return {proc.Stat.read(target.pid, tid).state for tid in target.sleeps()} == {"T"}

    os.kill(target.pid, signal.SIGSTOP)
    wait_for(is_stopped)
    process, threads = explain(target)
    assert process.verdict == "stopped"
    assert "worker" in functions(threads["worker"])
    wait_for(is_stopped)


@pytest.mark.slow
@pytest.mark.parametrize("mode", modes())
def test_a_hostile_program_is_unharmed(mode):
    with started(HOSTILE, mode) as target:
        target.read_line()
        for _ in range(3):
            assert explain(target)[0].verdict in ("busy", "polling")
        assert_unharmed(target)


def test_a_thread_that_is_gone_has_no_status():
    assert proc.status(os.getpid(), 2**22 + 1) == {}
