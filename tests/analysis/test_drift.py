"""A GPU's clock that drifts against the host's changes no answer."""

import random

import pytest

import gputap
from support.recording import recording

US, MS, SECOND = 1000, 1_000_000, 1_000_000_000
CLOCKS = {
    "fast": lambda time: 70e-6 * time,
    "slow": lambda time: -70e-6 * time,
    "set again": lambda time: 200e-6 * (time % (1_300 * MS)),
}


def launch_bound(path, drift=lambda time: 0, latency=lambda: 0):
    """Two seconds of bursts of launches, 30 us apart. Each ends with a synchronization."""
    chance = random.Random(0)
    with recording(path) as trace:
        for burst in range(0, 2 * SECOND, 20 * MS):
            for time in range(burst, burst + 600 * US, 30 * US):
                launch = trace.call("cudaLaunchKernel", time, time + 5 * US)
                start = time + 6 * US + chance.randrange(2 * US) + latency() + round(drift(time))
                trace.kernel("add", start, start + 2 * US, launch)
            trace.call("cudaDeviceSynchronize", time + 6 * US, time + 12 * US)
            copy = trace.call("cudaMemcpyAsync", burst + MS, burst + MS + 9 * US)
            trace.copy(burst + MS + US, burst + MS + 2 * US, copy, way="HOST_TO_HOST")
    return gputap.open(path)


@pytest.fixture(scope="module")
def true_idle_ns(tmp_path_factory):
    return launch_bound(tmp_path_factory.mktemp("drift") / "t.db").why().gpus[0].idle_ns


@pytest.mark.parametrize("clock", ["fast", "slow"])
def test_a_late_cpu_is_not_taken_for_launch_latency(tmp_path, true_idle_ns, clock):
    trace = launch_bound(tmp_path / "t.db", CLOCKS[clock])
    verdict = trace.why()
    assert verdict.warnings == []
    delay_ns = verdict.gpus[0].idle_ns["launch_delay"]
    assert delay_ns == pytest.approx(true_idle_ns["launch_delay"], rel=0.2)
    syncs = [group for group in trace.waits().groups if group.kind == "device_sync"]
    assert [(group.producer, group.count) for group in syncs] == [("add", 100)]


def test_a_selection_that_begins_with_drift_has_most_of_it_removed(tmp_path):
    part = launch_bound(tmp_path / "t.db", CLOCKS["slow"]).select("50%")
    assert part.why().warnings == []


def test_a_clock_that_is_set_again_is_followed_piece_by_piece(tmp_path, true_idle_ns):
    verdict = launch_bound(tmp_path / "t.db", CLOCKS["set again"]).why()
    # The eighth of the time that holds the jump stays wrong. With all wrong, it is 15 times.
    assert verdict.gpus[0].idle_ns["launch_delay"] < 5 * true_idle_ns["launch_delay"]


def test_real_latency_stays(tmp_path):
    """As on a GPU that another process has for part of the time."""
    chance = random.Random(1)
    bursts = (delay for _ in range(100) for delay in [chance.randrange(400 * US)] * 20)
    trace = launch_bound(tmp_path / "t.db", latency=lambda: next(bursts))
    starts = {step.start_ns for step in trace.critical_path().steps if step.kind == "kernel"}
    assert starts and starts <= set(trace.table("kernels")["start_ns"])
