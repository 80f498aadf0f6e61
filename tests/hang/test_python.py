import sys

from gputap.hangs.process.syscalls import SystemCall
from support.hangs import PYTHON_SOURCE, explain, functions, place
from support.target import wait_for


def test_locks_and_other_waits(start, python):
    pairs = [("pays", "refunds"), ("left_first", "right_first")]
    others = ["joiner", "consumer", "pipe_reader", "parent"]
    process, threads = explain(start(python, PYTHON_SOURCE, *others, *pairs[0], *pairs[1]))
    assert process.verdict == "deadlocked"
    assert {frozenset(cycle) for cycle in process.cycles} == {
        frozenset(threads[name].system_tid for name in pair) for pair in pairs
    }
    left, right = threads["left_first"], threads["right_first"]
    assert (left.wait_kind, left.is_inferred) == ("python_lock", False)
    assert "`right`" in left.waiting_for
    assert "`target.lock`" in threads["pays"].waiting_for
    assert left.source == place(PYTHON_SOURCE, "wants right")
    assert right.source == place(PYTHON_SOURCE, "wants left")

    assert (process.main_thread.wait_kind, process.main_thread.blocked_by) == (
        "thread",
        right.system_tid,
    )
    assert threads["consumer"].waiting_for.endswith("get")
    assert "(cat), to end" in threads["parent"].waiting_for
    reader = threads["pipe_reader"]
    assert (reader.wait_kind, reader.source) == ("pipe", place(PYTHON_SOURCE, "reads"))
    # Native frames are on top, and Python's stand in for the interpreter's.
    assert reader.stack[0].kind == "native"
    assert functions(reader)[-4:] == ["pipe_reader", "run", "_bootstrap_inner", "_bootstrap"]


def test_owners_that_only_the_source_shows_are_marked_as_inferred(start):
    process, threads = explain(start(sys.executable, PYTHON_SOURCE, "takes_left", "takes_right"))
    assert process.verdict == "deadlocked"
    assert [thread.is_inferred for thread in process.threads] == [True, True]
    assert threads["takes_right"].waiting_for.endswith("probably held by the main thread")


def test_a_cycle_through_the_gil(start, python):
    target = start(python, "-Xgil=1", PYTHON_SOURCE, "gil_then_mutex", "mutex_then_gil", awake=2)
    futex_wait_on_a_contended_mutex = (202, (128, 2))
    wait_for(
        lambda: (
            (call := SystemCall.read(target.pid, target.pid))
            and (call.number, call.arguments[1:3]) == futex_wait_on_a_contended_mutex
            and call == SystemCall.read(target.pid, target.pid)
        )
    )
    process, threads = explain(target)
    assert process.verdict == "deadlocked"
    assert (process.main_thread.wait_kind, process.main_thread.holds_gil) == ("mutex", True)
    assert threads["mutex_then_gil"].waiting_for == "the GIL, held by the main thread"


def test_threads_that_share_the_gil_are_busy(start):
    process, _ = explain(start(sys.executable, PYTHON_SOURCE, "worker", "worker", awake=2))
    assert (process.verdict, process.cycles) == ("busy", [])
    assert ["worker" in functions(thread) for thread in process.threads] == [True, True]


def test_an_abstract_sockets_name_has_no_padding(start):
    process, _ = explain(target := start(sys.executable, PYTHON_SOURCE, "listener"))
    assert process.main_thread.waiting_for.endswith(f", at @stuck-{target.pid}")


def test_an_installed_program_is_located_in_its_own_package(start, tmp_path):
    packages, script = tmp_path / "site-packages", tmp_path / "bin" / "serve"
    packages.mkdir()
    script.parent.mkdir()
    script.write_text("import server\nserver.main()")
    (packages / "server.py").write_text("import helper\ndef main():\n    helper.wait()")
    (packages / "helper.py").write_text(
        "import queue\ndef wait():\n    print('ready', flush=True)\n    queue.Queue().get()"
    )
    process, _ = explain(start(sys.executable, script, env={"PYTHONPATH": str(packages)}))
    assert process.main_thread.source == f"{packages}/server.py:3"
