"""The real HIP runtime with no GPU: its calls fail with "no device", but reach the hook."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from gputap.capture.doctor.self_test import program as self_test
from gputap.symbols.gpu.places import Place
from gputap.symbols.gpu.resolve import resolve
from support.cli import GPUTAP, gputap
from support.database import arguments, counts, losses, notes, only_database
from support.gpu_code import amd_listing
from support.perfetto import pfquery
from support.rocm import headers, hip_libraries
from support.target import attached, started, wait_for

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(900),
    pytest.mark.skipif(Path("/dev/kfd").exists(), reason="its handles are made up"),
]
NO_DEVICE = "100"
EXPECTED = {
    "hipMalloc": {"ptr": None, "size": str(2**33)},
    "hipMemcpyAsync": {
        "dst": "0x10",
        "src": "0x20",
        "sizeBytes": "4096",
        "kind": "hipMemcpyDeviceToHost",
        "stream": "0x1000",
    },
    "hipLaunchKernel": {
        "numBlocks": "{x=4, y=5, z=6}",
        "dimBlocks": "{x=32, y=2, z=1}",
        "args": "0",
        "sharedMemBytes": "128",
        "stream": "0x1000",
    },
    "hipModuleGetFunction": {"function": None, "module": "0x40", "kname": "it's a kernel"},
    "hipModuleLaunchKernel": {
        "f": "0x50",
        "gridDimX": "1",
        "gridDimZ": "3",
        "blockDimX": "4",
        "blockDimZ": "6",
        "sharedMemBytes": "7",
        "stream": "0x2000",
        "extra": "0",
    },
    "hipEventRecord": {"event": "0x3000", "stream": "0x1000"},
    "hipStreamWaitEvent": {"stream": "0x2000", "event": "0x3000", "flags": "0"},
    "hipEventElapsedTime": {"ms": None, "start": "0x3000", "stop": "0x4000"},
    "hipDeviceSynchronize": {},
}


@pytest.fixture(scope="module", params=["6.0.2", "6.3.3"])
def libraries(request):
    return hip_libraries(request.param)


@pytest.fixture(scope="module")
def program(libraries, tmp_path_factory):
    path = tmp_path_factory.mktemp("hip") / "calls"
    command = ["g++", "-D__HIP_PLATFORM_AMD__", "-isystem", headers(), "-o", path]
    link = [f"-L{libraries}", "-lamdhip64", f"-Wl,-rpath,{libraries},--allow-shlib-undefined"]
    subprocess.run([*command, Path(__file__).with_name("calls.cpp"), *link], check=True)
    return path


def assert_recorded(folder, rounds):
    path = only_database(folder)
    assert counts(path, "regions") == dict.fromkeys(EXPECTED, rounds)
    for name, expected in EXPECTED.items():
        for found in arguments(path, name):
            assert {key: found[key] for key in expected} == expected
    assert losses(path) == {}
    assert "through HIP's tracer hook" in notes(path)

    gputap("convert", path, "-f", "pftrace", "-d", folder, "-o", "trace")
    query = """SELECT DISTINCT name, category, extract_arg(arg_set_id, 'debug.event') AS event,
        extract_arg(arg_set_id, 'debug.stream') AS stream FROM slice
        WHERE name IN ('hipEventRecord', 'hipStreamWaitEvent') ORDER BY name"""
    (rows,) = pfquery(folder / "trace_results.pftrace", query)
    assert [tuple(row.values()) for row in rows] == [
        ("hipEventRecord", "hip_api", "0x3000", "0x1000"),
        ("hipStreamWaitEvent", "hip_api", "0x3000", "0x2000"),
    ]


def test_run_records_each_call(program, tmp_path):
    done = gputap("run", "-q", "--strict", "-d", tmp_path, "--", program, input="\n\n\n")
    assert done.stdout.split() == [NO_DEVICE] * 3
    assert_recorded(tmp_path, 3)


@pytest.mark.parametrize("prefix", [[], [*GPUTAP, "run", "--standby", "--"]])
def test_attach_records_and_lets_go(program, tmp_path, prefix):
    with started(*prefix, program) as target:
        for rounds in (1, 2):
            assert target.ask() == NO_DEVICE
            with attached(target.pid, tmp_path / str(rounds)):
                assert [target.ask() for _ in range(rounds)] == [NO_DEVICE] * rounds
            assert_recorded(tmp_path / str(rounds), rounds)
        assert target.finish() == (0, "")


def test_a_program_that_loads_hip_later_is_seen_from_its_first_call(use_rocm):
    path = use_rocm(hip_libraries("6.3.3")).run(
        "from concurrent.futures import ThreadPoolExecutor\n"
        "library('amdhip64')\n"
        "with ThreadPoolExecutor(4) as pool: list(pool.map(lambda n: hip('Free', n), range(2000)))"
    )
    assert sorted(int(call["ptr"], 16) for call in arguments(path, "hipFree")) == list(range(2000))


def test_attaching_often_to_a_busy_program(program, tmp_path):
    with started("sh", "-c", f"yes | exec {program} > {os.devnull}") as shell:
        children = psutil.Process(shell.pid).children
        (target,) = wait_for(lambda: [one for one in children() if one.name() == "calls"])
        for number in range(5):
            gputap("attach", target.pid, "-q", "-d", tmp_path / str(number), "--duration", "20ms")
            assert counts(only_database(tmp_path / str(number)), "regions")["hipMalloc"] > 0
        assert target.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_hiprtc_compiles_the_self_tests_kernel(tmp_path, architecture):
    hiprtc = hip_libraries("6.3.3") / "libhiprtc.so"
    script = "import sys; from gputap.capture.doctor.self_test.program import compile_hip\n"
    script += "sys.stdout.buffer.write(compile_hip(*sys.argv[1:]))"
    code = subprocess.check_output([GPUTAP[0], "-c", script, hiprtc, architecture])
    (tmp_path / "code").write_bytes(code)
    first = Place(None, min(amd_listing(tmp_path / "code")))
    assert resolve(code, [first]).instructions[first].kernel == self_test.KERNEL
