"""The analyses, against real jobs that are really changed. These need the GPU to themselves."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import gputap as api
from support.cli import gputap, gputap_json
from support.target import started

pytestmark = pytest.mark.gpu
GEMMS = "gemm|cutlass|nvjet"


@pytest.fixture(scope="module")
def job():
    pytest.importorskip("torch")
    with started(sys.executable, Path(__file__).with_name("loader_job.py")) as running:
        running.ask("step_seconds()")
        yield running


def record(job, folder):
    gputap("attach", job.pid, "-q", "--duration", "1.3s", "-d", folder)
    return folder


def gemm_ns_per_step(folder):
    trace = api.open(folder).select("step#2", "step#11")
    kernels = trace.summary().kernels
    return sum(k.total_ns for k in kernels if any(w in k.name for w in GEMMS.split("|"))) / 10


def test_whatif_predicts_the_gain_of_tf32_in_a_job_with_a_pinning_loader(job, tmp_path):
    job.ask("use_tf32(False)")
    before_s, before = float(job.ask("step_seconds()")), record(job, tmp_path / "before")
    job.ask("use_tf32(True), step_seconds()")
    after_s, after = float(job.ask("step_seconds()")), record(job, tmp_path / "after")
    factor = gemm_ns_per_step(before) / gemm_ns_per_step(after)
    answer = gputap_json("whatif", before, "--speedup", f"kernel:{GEMMS}={factor:.4f}")
    predicted = answer["untraced_baseline_ns"] / answer["untraced_predicted_ns"]
    measured = before_s / after_s
    print(f"{before_s=:.4f} {after_s=:.4f} {factor=:.2f} {predicted=:.3f} {measured=:.3f}")
    assert measured > 1.2
    assert predicted == pytest.approx(measured, rel=0.1)


def test_the_gate_fails_only_for_a_job_that_is_8_percent_slower(job, tmp_path):
    # A shared host's speed moves by several percent, so the GPU must bound these steps by far.
    job.ask("use_tf32(False), accumulate(2), step_seconds()")
    extra = 0.08 * float(job.ask("step_seconds()"))
    changes = [f"{('gpu', 'host')[n // 2 % 2]}={extra}" if n % 2 else "" for n in range(10)]
    pairs = []
    for number, change in enumerate(changes):
        job.ask("add_seconds()")
        before = record(job, tmp_path / f"{number}-before")
        job.ask(f"add_seconds({change})")
        pairs.append((before, record(job, tmp_path / f"{number}-after")))
    job.ask("add_seconds(), accumulate(1)")
    gates = [gputap("diff", *pair, "--fail-over", "5%", status=None) for pair in pairs]
    print(*(gate.stdout.partition("\n")[0] for gate in gates), sep="\n")
    assert [gate.returncode for gate in gates] == [int(bool(change)) for change in changes]


def test_a_jax_trace_has_the_kernels_that_gputap_records(tmp_path):
    pytest.importorskip("jax")
    program = [sys.executable, Path(__file__).with_name("jax_job.py")]
    environment = os.environ | {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "XLA_FLAGS": "--xla_gpu_autotune_level=0",  # Two runs could choose different kernels.
    }
    subprocess.run([*program, tmp_path / "jax"], env=environment, check=True)
    flags = ["-q", "--capture-range", "steps", "-d", tmp_path / "ours"]
    gputap("run", *flags, "--", *program, env=environment)

    def kernels(path):
        return {row["name"]: row["calls"] for row in gputap_json("summary", path)["kernels"]}

    ours = kernels(tmp_path / "ours")
    assert sum(ours.values()) >= 100
    for pattern in ("*.xplane.pb", "*.trace.json.gz"):
        assert kernels(next((tmp_path / "jax").rglob(pattern))) == ours
