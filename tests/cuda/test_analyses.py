"""Records each kind of input that the dependency graph relies on, and then analyzes it."""

from pathlib import Path

import pytest

import gputap
from support.database import arguments, counts, sql
from support.simulated_files import write_simulation
from support.simulator import Simulation


@pytest.fixture
def recorded(run):
    def record(program):
        timelines = str(Path(__file__).with_name("timelines.py"))
        return run(f"import runpy; runpy.run_path({timelines!r})[{program!r}]()")

    return record


def assert_halved(trace):
    """The kernels are the critical path, so half of their time is gained."""
    answer, (kernels,) = trace.whatif({"kernel:.": 2}), trace.summary().kernels
    assert answer.baseline_ns - answer.predicted_ns == pytest.approx(kernels.total_ns / 2, rel=0.3)


def test_a_polling_thread(recorded):
    assert_halved(gputap.open(recorded("polled")))


def test_a_host_that_spins(recorded):
    trace = gputap.open(recorded("spinning"))
    assert_halved(trace)
    assert [(group.kind, group.cause) for group in trace.waits().groups] == [("spin", "gemm")]


def test_a_full_launch_queue(recorded):
    (group,) = gputap.open(recorded("full_queue")).waits().groups
    assert (group.kind, group.count, group.cause) == ("full_queue", 20, "gemm")


def test_the_cost_of_graph_launches_is_stored_and_taken_out(recorded):
    path = recorded("graph_replays")
    ((nodes, launches, added_ns),) = sql(
        path, "SELECT nodes, launches, added_ns FROM gputap_graph_cost"
    )
    assert (nodes, launches) == (400, 5)
    assert added_ns > 490_000
    assert gputap.open(path).critical_path().by_kind["overhead"] > 5 * 400_000


@pytest.mark.parametrize(
    ("program", "producer"), [("two_gpus", "on_first"), ("per_thread_streams", "own")]
)
def test_a_default_stream_is_that_of_the_current_gpu_and_thread(recorded, program, producer):
    (wait,) = gputap.open(recorded(program)).waits().waits
    assert wait.producer.name == producer


def test_missing_and_impossible_kernels(recorded):
    warnings = gputap.open(recorded("damaged")).waits().warnings
    assert [warning.kind for warning in warnings] == ["missing_kernels", "impossible_kernels"]
    assert warnings[0].text.startswith("5 of 20 launches")


def test_the_simulator_emits_only_what_the_recorder_does(run, tmp_path):
    program = [
        *[("set_device", 0), ("create_stream", "a", True), ("create_event", "e"), ("copy", 9)],
        *[("begin_capture", "a"), ("end_capture", "a"), ("launch", "a", "k", 9)],
        *[("launch_graph", "a", [[("k", 9)]]), ("record", "e", "a"), ("wait", "a", "e")],
        *[("sync_event", "e"), ("sync_stream", "a"), ("sync_device",), ("create_event", "e")],
        ("destroy_stream", "a"),
    ]
    simulated = tmp_path / "simulated.db"
    write_simulation(Simulation([program], poll_ns=10**6), simulated, "cuda")
    real = run("call_everything()")
    assert len(counts(simulated, "regions")) == 16
    for name in counts(simulated, "regions"):
        assert arguments(real, name), f"{name} is not recorded"
        assert set(arguments(simulated, name)[0]) <= set().union(*arguments(real, name)), name
