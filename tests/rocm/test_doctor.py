import json
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from gputap.capture import proc
from gputap.capture.doctor.self_test import program
from support.cli import GPUTAP, gputap, gputap_json
from support.gpu_code import compile_hip
from support.target import started, wait_for


@pytest.fixture
def machine(rocm, tmp_path):
    """The variables of a machine whose ROCm is the stand-in."""
    (tmp_path / "self_test.hip").write_text(program.HIP)
    code = compile_hip(tmp_path / "self_test", tmp_path)
    return rocm.environment | {"ROCM_PATH": str(rocm.folder.parent), "FAKE_COMPILED": str(code)}


def test_a_wheels_rocm_is_found_by_its_versioned_names(rocm, tmp_path):
    rocm.folder.parent.rename(tmp_path / "_rocm_sdk_core")
    variables = rocm.environment | {"PYTHONPATH": str(tmp_path)}
    checks = {check["name"]: check for check in gputap_json("doctor", env=variables)["checks"]}
    assert checks["built with ROCM"]["ok"]
    assert checks["AMD driver"]["found"].startswith("gfx942, gfx942")
    for name, file in (("HIP", "libamdhip64.so.7"), ("rocprofiler-sdk", "librocprofiler-sdk.so.1")):
        assert checks[name]["ok"]
        assert str(tmp_path / "_rocm_sdk_core" / "lib" / file) in checks[name]["found"]


def test_the_self_test_tries_each_start_mode(machine):
    report = gputap_json("doctor", "--self-test", env=machine)
    ways = [trial for trial in report["self_test"] if trial["runtime"] == "ROCm"]
    endings = ["sdk 1.1.0", "sdk 1.1.0", "or PC samples", "AMD's attach"]
    for trial, ending in zip(ways, endings, strict=True):
        assert [check["name"] for check in trial["checks"] if check["ok"]] == [
            *("the kernel's results", "calls", "kernels", "times", "copy", "nothing lost")
        ]
        assert any(note.endswith(ending) for note in trial["notes"])
    assert report["passed"]


def test_sigterm_during_the_self_test_leaves_no_child_and_no_file(machine, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    variables = machine | {"TMPDIR": str(temporary)}
    with started(*GPUTAP, "doctor", "--self-test", env=variables) as doctor:
        wait_for(lambda: any(temporary.rglob("facts.json")))
        children = psutil.Process(doctor.pid).children(recursive=True)
        doctor.process.terminate()
        assert doctor.process.wait() == 143
        wait_for(lambda: not any(map(_is_running, children)))
    assert list(temporary.iterdir()) == []


def _is_running(child):
    stat = proc.Stat.read(child.pid)
    return stat and not stat.is_dead


@pytest.mark.slow
def test_the_self_test_names_what_is_wrong(machine):
    faults = {"FAKE_MISCOUNT": "1", "FAKE_SHORT": "1"}
    done = gputap("doctor", "--self-test", "--pc-sampling", env=machine | faults, status=1)
    failed = {line[4:].split("  ")[0] for line in done.stdout.splitlines() if line[:3] == "NO "}
    assert failed >= {"the kernel's results", "kernels", "times", "PC samples", "nothing lost"}
    assert "can hang the machine" in done.stderr
    assert "Please send us this report" in done.stderr

    done = gputap("doctor", "--self-test", "--json", env=machine | {"FAKE_COMPILED": ""}, status=1)
    (check,) = json.loads(done.stdout)["self_test"][-1]["checks"]
    assert "hiprtcCompileProgram failed with error 1" in check["found"]


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a GPU")
def test_with_no_gpu_the_self_test_fails(tmp_path):
    done = gputap("doctor", "--self-test", env={"AMD_KFD_TOPOLOGY": str(tmp_path)}, status=1)
    assert "found no GPU" in done.stderr


def test_nvidias_assembler_takes_the_self_tests_kernel(tmp_path):
    ptxas = next(p for f in sys.path for p in Path(f).glob("nvidia/cuda_nvcc/bin/ptxas"))
    for oldest, gpu in ((52, "sm_52"), (70, "sm_70"), (75, "sm_90")):
        (source := tmp_path / "kernel.ptx").write_text(program.PTX % oldest)
        subprocess.run([ptxas, "-arch", gpu, source, "-o", tmp_path / gpu], check=True)
        assert program.KERNEL.encode() in (tmp_path / gpu).read_bytes()
