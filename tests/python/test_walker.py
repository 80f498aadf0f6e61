"""The frame walker against what real interpreters say of themselves."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from gputap._native.pystack import PythonProcess, UnreadablePythonError
from support.pythons import interpreter
from support.target import started, wait_for

PARKED = Path(__file__).with_name("parked.py")


def stacks_by_name(process):
    names = process.thread_names()
    return {names[thread.pthread]: process.stack(thread) for thread in process.threads()}


def assert_reads_parked_threads(target):
    expected = json.loads(target.read_line())
    process = PythonProcess.find(target.pid)
    threads, names = {thread.tid: thread for thread in process.threads()}, process.thread_names()
    assert set(threads) == {target.pid, *(thread["tid"] for thread in expected)}
    assert names[threads[target.pid].pthread] == "MainThread"
    for thread in expected:
        found = threads[thread["tid"]]
        assert (found.pthread, names[found.pthread]) == (thread["pthread"], thread["name"])
        assert [list(frame[:3]) for frame in process.stack(found)] == thread["stack"]


def test_threads_names_and_lines(python):
    with started(python, PARKED) as target:
        assert_reads_parked_threads(target)


def test_entries_mark_calls_from_c(python):
    with started(python, PARKED) as target:
        target.read_line()
        process = PythonProcess.find(target.pid)
        park, key, caller, *_, outermost = stacks_by_name(process)["through C"]
        assert caller.function == "through_c"
        assert (park.is_entry, key.is_entry) == (process.version == "3.10", True)
        assert outermost.is_entry
        # The stack grows down, from just under the thread's descriptor.
        (pthread,) = (id for id, name in process.thread_names().items() if name == "through C")
        assert pthread - 2**20 < key.stack_address < outermost.stack_address < pthread


def test_holder_of_the_gil(python):
    with started(python, "-Xgil=1", PARKED) as target:
        target.read_line()
        process = PythonProcess.find(target.pid)
        wait_for(lambda: not any(thread.holds_gil for thread in process.threads()))
        target.process.stdin.write(
            b"import ctypes; print(flush=True); ctypes.PyDLL(None).pause()\n"
        )
        target.read_line()
        wait_for(lambda: [t.tid for t in process.threads() if t.holds_gil] == [target.pid])


def test_child_of_a_fork(python):
    with started(python, "-Wignore", PARKED) as target:
        target.read_line()
        child = int(target.ask("fork()"))
        process = PythonProcess.find(child)
        (thread,) = process.threads()
        assert thread.tid == child
        wait_for(lambda: process.stack(thread)[0].function == "fork")


def test_a_running_thread_gives_only_its_own_functions(python):
    with started(python, PARKED) as target:
        target.read_line()
        target.ask("threading.Thread(target=spin, name='spin', daemon=True).start()")
        process = PythonProcess.find(target.pid)
        names = process.thread_names()
        (thread,) = (thread for thread in process.threads() if names[thread.pthread] == "spin")
        wait_for(lambda: "spin" in [frame.function for frame in process.stack(thread) or ()])
        stacks = [process.stack(thread) for _ in range(500)]
        whole = [stack for stack in stacks if stack and stack[-1].function.endswith("_bootstrap")]
        assert len(whole) > 400
        assert {frame.file for stack in whole for frame in stack[:-3]} == {str(PARKED)}


# Each leaves permanently what a read can meet for a moment in a thread that runs.
TEARS = {
    "yielded": ("3.10", "poke(id(frame) + 24, id(paused.gi_frame))"),
    "not started": ("3.10", "poke(id(frame) + 24, id((new := generated()).gi_frame))"),
    "returned": ("3.10", "poke(id(frame) + 24, id(left)); poke(id(left) + 24, 0)"),
    "yielded, inline": ("3.11", "poke(word(id(frame) + 24).value + 48, id(paused) + 80)"),
    "shim written over": ("3.12", "ctypes.memset({shim} + 70, 0, 1)"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("release", "tear"), TEARS.values(), ids=TEARS)
def test_a_torn_chain_is_no_stack(release, tear):
    with started(interpreter(release), PARKED) as target:
        target.read_line()
        process = PythonProcess.find(target.pid)
        shim = stacks_by_name(process)["through C"][1].stack_address
        for line in (
            "import ctypes; word = ctypes.c_uint64.from_address",
            "def poke(address, value): word(address).value = value",
            "left = (lambda: sys._getframe())()",
            "paused = (number for number in [1, 2]); next(paused)",
            "(torn,) = (thread for thread in threads if thread.name == 'through C')",
            "frame = sys._current_frames()[torn.ident]",
            tear.format(shim=shim),
        ):
            target.ask(line)
        stacks = stacks_by_name(process)
        assert {name: stack for name, stack in stacks.items() if not stack} == {"through C": None}


def test_a_thread_may_start_in_a_generator(python):
    with started(python, PARKED) as target:
        target.read_line()
        start = "import _thread; print(_thread.start_new_thread(next, (generated(),)), end='')"
        pthread = int(target.ask(start))
        target.ask("while len(arrived) <= len(threads): time.sleep(0.001)")
        process = PythonProcess.find(target.pid)
        (thread,) = (thread for thread in process.threads() if thread.pthread == pthread)
        assert process.stack(thread)[-1].function == "generated"


def test_what_is_not_python_or_is_gone():
    with started("cat") as target:
        assert target.ask("up") == "up"
        assert PythonProcess.find(target.pid) is None
    with started(sys.executable, PARKED) as target:
        target.read_line()
        process = PythonProcess.find(target.pid)
        thread = process.threads()[0]
    assert (process.threads(), process.stack(thread), process.thread_names()) == ([], None, {})


def test_a_static_stripped_program_that_exports_nothing_and_was_deleted(tmp_path):
    archive = Path(sysconfig.get_config_var("LIBPL"), sysconfig.get_config_var("LIBRARY"))
    if not archive.exists() or not shutil.which("cc"):
        pytest.skip("needs libpython as an archive")
    source, program = tmp_path / "main.c", tmp_path / "embedded"
    source.write_text(
        "int Py_BytesMain(); int main(int n, char** v) { return Py_BytesMain(n, v); }"
    )
    libraries = " ".join(sysconfig.get_config_vars("LIBS", "MODLIBS", "SYSLIBS")).split()
    subprocess.run(["cc", "-s", "-no-pie", source, archive, *libraries, "-o", program], check=True)
    script = "import sys\ndef wait():\n  print(flush=True); sys.stdin.read()\nwait()"
    with started(program, "-S", "-c", script, env={"PYTHONHOME": sys.base_prefix}) as target:
        target.read_line()
        program.unlink()
        process = PythonProcess.find(target.pid)
        (thread,) = process.threads()
        assert [frame[:3] for frame in process.stack(thread)] == [
            ("wait", "<string>", 3),
            ("<module>", "<string>", 4),
        ]


@pytest.mark.slow
def test_an_older_python_is_refused():
    with started(interpreter("3.9"), "-c", "print(flush=True); input()") as target:
        target.read_line()
        with pytest.raises(UnreadablePythonError, match=r"older than 3\.10"):
            PythonProcess.find(target.pid)
