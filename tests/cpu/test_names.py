"""Unwinding, names and the merge, each on its own."""

import shutil
import subprocess
from contextlib import closing
from pathlib import Path

from gputap._native.unwind import CodeFile, Unwinder
from gputap.model import Frame
from gputap.symbols.cpu.merge import EVALUATOR, merge_stacks
from gputap.symbols.cpu.names import frames_at, is_readable
from support.paths import BUILT
from support.target import started, wait_for

TARGET = BUILT / "cpu" / "cpu_target"


def waiting_stack(program):
    with started(program) as target:
        target.read_line()
        target.process.stdin.write(b"nap 100000\n")
        call = Path(f"/proc/{target.pid}/syscall")
        *_, top, counter = wait_for(
            lambda: (words := call.read_text().split())[0] == "230" and words
        )
        with closing(Unwinder(target.pid)) as unwinder:
            registers = {"rsp": int(top, 16), "rip": int(counter, 16)}
            places, _ = unwinder.unwind(target.pid, registers)
            return places, [frame for p in places for frame in frames_at(p.file, p.address)]


def test_a_waiting_thread_is_unwound_and_named():
    _, frames = waiting_stack(TARGET)
    (nap,) = (frame for frame in frames if frame.function == "nap")
    assert frames[frames.index(nap) - 1].function == "main"
    assert "usleep(" in Path(nap.file).read_text().splitlines()[nap.line - 1]
    assert nap.module == str(TARGET)


def test_a_stripped_function_is_called_by_its_start_until_its_debug_file_is_there(tmp_path):
    symbols = subprocess.check_output(["nm", TARGET], text=True).splitlines()
    (start,) = (int(line.split()[0], 16) for line in symbols if line.endswith(" nap"))
    subprocess.run(["strip", "-o", tmp_path / "bare", TARGET], check=True)
    assert f"bare+{start:#x}" in [frame.function for frame in waiting_stack(tmp_path / "bare")[1]]

    shutil.copy(TARGET, tmp_path / "app.debug")
    link = ["objcopy", "--add-gnu-debuglink=app.debug", "bare", "app"]
    subprocess.run(link, check=True, cwd=tmp_path)
    assert "nap" in [frame.function for frame in waiting_stack(tmp_path / "app")[1]]


def test_a_changed_or_damaged_file_gives_no_wrong_names(tmp_path):
    status = TARGET.stat()
    rebuilt = CodeFile(str(TARGET), status.st_size, status.st_mtime_ns - 1, -1)
    (cut := tmp_path / "cut").write_bytes(TARGET.read_bytes()[:3000])
    for file in (rebuilt, CodeFile(str(cut), 3000, cut.stat().st_mtime_ns, -1)):
        assert not is_readable(file)
        assert frames_at(file, 0x1234)[0].function == f"{Path(file.path).name}+0x1234"


def test_another_owners_note_is_not_taken_for_a_build_id(tmp_path):
    # SystemTap's probes have the same type number.
    note = r'.section .note.stapsdt,"",@note; .long 8, 4, 3; .asciz "stapsdt"; .long 1; .text'
    (tmp_path / "probe.s").write_text(f"{note}\n.globl f; .type f,@function; f: ret; .size f,1\n")
    build = ["cc", "-shared", "-nostdlib", "-Wl,--build-id=none", "probe.s", "-o", "probe.so"]
    subprocess.run(build, check=True, cwd=tmp_path)
    status = (path := tmp_path / "probe.so").stat()
    address = int(subprocess.check_output(["nm", "-D", path]).split()[0], 16)
    file = CodeFile(str(path), status.st_size, status.st_mtime_ns, -1)
    assert frames_at(file, address)[0].function == "f"


def native(*names, module="/usr/lib/libpython3.12.so.1.0"):
    return [Frame(name, module=module, kind="native") for name in names]


def names(frames):
    return frames and [frame.function for frame in frames]


MIXED = [
    *native("__libc_start_main", module="/lib/libc.so.6"),
    *native("Py_RunMain", EVALUATOR),
    Frame("_PyObject_VectorcallTstate", kind="inlined"),
    *native("cfunction_call"),
    *native("run_hooks", module="libtorch_python.so"),
    *native("PyObject_Call", EVALUATOR, "PyObject_Vectorcall", "time_sleep"),
]
PYTHON = [[Frame("<module>"), Frame("train")], [Frame("hook")]]


def test_python_frames_replace_the_evaluator():
    expected = ["<module>", "train", "run_hooks", "hook", "time_sleep"]
    assert names(merge_stacks(MIXED, PYTHON)) == expected
    assert names(merge_stacks(MIXED[5:], PYTHON, is_whole=False)) == expected
    assert merge_stacks(MIXED[:2], []) == MIXED[:2]


def test_stacks_that_disagree_are_not_merged():
    assert merge_stacks(MIXED, PYTHON[:1]) is None
    assert merge_stacks(MIXED, PYTHON[:1], is_whole=False) is None
    assert merge_stacks(MIXED[5:], PYTHON) is None
    assert merge_stacks(MIXED, []) is None
