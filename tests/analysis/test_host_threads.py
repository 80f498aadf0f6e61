"""Threads that poll, sleep or spin, which a trace shows only as gaps between calls."""

import pytest

import gputap
from support.cases import case
from support.simulated_files import write_simulation
from support.simulator import Simulation

US, MS = 1000, 1_000_000
SETUP = [("create_stream", "a", False), ("create_event", "e")]
STEP = [("compute", "prepare", MS), ("launch", "a", "gemm", 10 * MS)]


@pytest.fixture
def opened(tmp_path):
    def write(threads):
        write_simulation(Simulation(threads), tmp_path / "t.db", "cuda", sync_ids=False)
        return gputap.open(tmp_path / "t.db")

    return write


def gain(trace, **speeds):
    answer = trace.whatif(speeds)
    return answer.baseline_ns - answer.predicted_ns


def test_a_watchdog_neither_ends_the_run_nor_bounds_a_replay(tmp_path):
    folder = case("watchdog-poll", tmp_path)
    polled, alone = (gputap.open(folder / name) for name in ("with.json", "without.json"))
    assert polled.critical_path().by_kind == alone.critical_path().by_kind
    answer = polled.whatif({"gemm": 2})
    assert answer == alone.whatif({"gemm": 2})
    assert answer.predicted_ns == pytest.approx(answer.baseline_ns / 2, rel=0.001)


@pytest.mark.parametrize(
    "action",
    [("create_event", "tick"), ("sync_stream", "side"), ("launch", "side", "heartbeat", 2 * US)],
)
def test_a_thread_that_mostly_sleeps_bounds_no_replay(opened, action):
    main = [*SETUP, *[*STEP, ("sync_stream", "a")] * 20]
    monitor = [("create_stream", "side", False), *[("sleep", 25 * MS), action] * 9]
    trace = opened([main, monitor])
    assert trace.critical_path().by_kind["kernel"] == 200 * MS
    assert gain(trace, gemm=2) == pytest.approx(100 * MS, rel=0.001)
    assert gain(trace, host=1) == 0
    assert any("sleeps" in text for text in trace.whatif().assumptions)


def test_a_thread_that_works_on_after_the_others_does_end_the_run(opened):
    main = [*SETUP, *[*STEP, ("sync_stream", "a")] * 3]
    saver = [("create_stream", "side", False), *[("sleep", 5 * MS), ("sync_stream", "side")] * 40]
    assert gain(opened([main, saver]), gemm=2) == 0


def test_a_host_that_spins_on_a_flag_waits_for_the_kernel_that_sets_it(tmp_path):
    trace = gputap.open(case("host-spins-on-gpu", tmp_path) / "t.json")
    assert gain(trace, gemm=2) == pytest.approx(100 * MS, rel=0.001)
    (group,) = trace.waits().groups
    assert (group.kind, group.count, group.producer, group.cause) == ("spin", 10, "notify", "gemm")
    assert trace.critical_path().warnings == []


def test_a_spin_is_found_behind_work_that_is_already_queued(opened):
    def batch(stream):
        return [("launch", stream, "gemm", 10 * MS), ("launch", stream, "notify", 5 * US)]

    queue_next = [("launch", "b", "next", 11 * MS)]
    step = [*batch("a"), *queue_next, ("spin", "a"), ("compute", "sample", 40 * US)]
    threads = [[*SETUP, ("create_stream", "b", False), *step * 8, ("sync_stream", "a")]]
    trace, speeds = opened(threads), {"gemm": 2, "next": 2}
    assert trace.whatif(speeds).predicted_ns == pytest.approx(
        Simulation(threads, speeds).length, rel=0.001
    )


def test_host_code_that_only_happens_to_end_with_a_kernel_is_no_spin(opened):
    step = [*[("launch", "a", "small", 50 * US)] * 100, ("compute", "load", 4 * MS)]
    trace = opened([[*SETUP, *step * 10]])
    assert trace.waits().waits == []


def test_a_loop_of_queries_is_a_wait(opened):
    step = [*STEP, ("record", "e", "a"), ("poll", "e", 100 * US)]
    trace = opened([[*SETUP, *step * 5]])
    assert gain(trace, gemm=2) == pytest.approx(25 * MS, rel=0.001)
    assert gain(trace, host=1) == 0
    (group,) = trace.waits().groups
    assert (group.kind, group.call, group.count) == ("polling", "cudaEventQuery", 5)
    assert group.blocked_ns == pytest.approx(50 * MS, rel=0.001)
