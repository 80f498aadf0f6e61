"""Predictions from one recording, against the program really changed and run with no profiler."""

import subprocess

import pytest

import gputap as api
from support.cli import gputap
from support.paths import ROOT

pytestmark = pytest.mark.gpu
LENGTHS_US = {"load": 2000, "compute": 4000, "side": 3000, "finish": 1000}
ROUNDS = 50


@pytest.fixture(scope="module")
def streams(tmp_path_factory):
    program, source = tmp_path_factory.mktemp("streams") / "streams", ROOT / "examples/streams.cu"
    flags = ["-O2", "-arch=native", "-I", api.get_include()]
    subprocess.run(["nvcc", *flags, source, "-o", program], check=True)
    return program


@pytest.fixture(scope="module")
def trace(streams):
    folder = streams.with_name("out")
    gputap("run", "-q", "--strict", "-d", folder, "--", streams, *LENGTHS_US.values(), ROUNDS)
    return api.open(folder).select("rounds", "rounds")


# Halving `compute` gains only 1 ms a round, since `side` then sets the pace.
@pytest.mark.parametrize(("kernel", "gain_us"), [("load", 1000), ("compute", 1000), ("side", 0)])
def test_halving_a_kernel_takes_as_long_as_predicted(streams, trace, kernel, gain_us):
    lengths = LENGTHS_US | {kernel: LENGTHS_US[kernel] // 2}
    printed = subprocess.check_output([streams, *map(str, lengths.values()), str(ROUNDS)])
    measured_ns = float(printed.split()[0]) * 1e6
    answer = trace.whatif({f"kernel:^{kernel}": 2})
    print(f"{kernel}: {answer.baseline_ns=} {answer.predicted_ns=} {measured_ns=:.0f}")
    assert answer.predicted_ns == pytest.approx(measured_ns, rel=0.05)
    gain_a_round_us = (answer.baseline_ns - answer.predicted_ns) / ROUNDS / 1000
    assert gain_a_round_us == pytest.approx(gain_us, abs=100)


def test_the_path_runs_through_the_longer_branch(trace):
    steps = trace.critical_path().steps
    kernels = [step.name.partition("(")[0] for step in steps if step.kind == "kernel"]
    assert kernels == ["load", "compute", "finish"] * ROUNDS
