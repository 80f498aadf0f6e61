"""The graph's answers for recordings of real jobs on an H100, against what is known of them."""

import math
import subprocess
import sys

import pytest

import gputap

MS = 1_000_000
WITH_LITTLE_MEMORY = """
import resource, sys
import gputap.analysis.critical_path, gputap.api, gputap.cli.main
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 80 * 2**20, -1))
sys.exit(gputap.cli.main.main(sys.argv[1:]))
"""


def test_a_training_job_with_a_polling_loader_thread(recordings):
    trace = gputap.open(recordings / "train_results.db")
    answer = trace.whatif({"kernel:.": math.inf})
    assert 1 - answer.predicted_ns / answer.baseline_ns == pytest.approx(0.47, abs=0.02)
    assert answer.warnings == []

    path = trace.critical_path(each=False)
    assert path.by_kind["kernel"] > 0.85 * path.length_ns
    assert path.by_kind["api"] < 0.01 * path.length_ns

    sync, queue, *_ = trace.waits(each=False).groups
    assert (sync.kind, sync.producer) == ("stream_sync", "MEMORY_COPY_DEVICE_TO_HOST")
    assert "elementwise" in sync.cause
    assert (queue.kind, queue.call) == ("full_queue", "cudaLaunchKernel")
    assert 330 * MS < queue.blocked_ns < 412 * MS


def test_a_decode_loop_is_gpu_bound_without_the_tracer(recordings):
    trace = gputap.open(recordings / "decode_results.db")
    answer = trace.whatif()
    assert answer.untraced_baseline_ns / 538 == pytest.approx(1.29 * MS, rel=0.1)
    assert answer.ranking[0].kind == "kernel"
    impossible, overhead = answer.warnings
    assert (impossible.kind, overhead.kind) == ("impossible_kernels", "tracer_overhead")
    assert impossible.text.startswith("83 kernels")
    assert trace.critical_path(each=False).by_kind["kernel"] > 0.9 * answer.untraced_baseline_ns


def test_a_launch_bound_job_gains_nothing_from_faster_kernels(recordings):
    trace = gputap.open(recordings / "generate_results.db")
    answer = trace.whatif({"kernel:.": math.inf})
    assert answer.predicted_ns == pytest.approx(answer.baseline_ns, rel=0.01)
    assert {group.kind for group in trace.waits(each=False).groups}.isdisjoint({"spin", "polling"})


def test_a_memory_limit_gives_one_clear_line(recordings):
    words = ["critical-path", recordings / "decode_results.db"]
    done = subprocess.run(
        [sys.executable, "-c", WITH_LITTLE_MEMORY, *words],
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("gputap: out of memory")
    assert "Traceback" not in done.stderr
