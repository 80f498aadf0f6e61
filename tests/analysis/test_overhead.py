"""The tracer's time is not the program's."""

import re

import pytest

import gputap
from support.recording import recording
from support.simulated_files import write_simulation
from support.simulator import Simulation

US, MS = 1000, 1_000_000


def test_a_summary_leaves_a_hold_out_of_the_call_that_it_prolonged(tmp_path):
    with recording(tmp_path / "t.db") as trace:
        trace.call("cudaLaunchKernel", MS, 386 * MS, 1)
        trace.call("cudaStreamSynchronize", 0, 400 * MS, 2)
        trace.writer.insert("gputap_pause", start=MS, end=386 * MS - 5 * US, is_hold=1, tid=1)
    calls = gputap.open(tmp_path / "t.db").summary().api
    assert {call.name: call.total_ns for call in calls} == {
        "cudaLaunchKernel": 5 * US,
        "cudaStreamSynchronize": 400 * MS,
    }


def parts(trace):
    return {(part.kind, part.name): part.total_ns for part in trace.critical_path().parts}


@pytest.mark.parametrize(("nodes", "node_ns"), [(20, 2 * US), (400, 3 * US), (1500, 40 * US)])
def test_a_replayed_graph_takes_as_long_as_without_the_tracer(tmp_path, nodes, node_ns):
    replay = ("launch_graph", "a", [[("node", node_ns)]] * nodes)
    step = [replay, ("launch", "a", "sample", 5 * US), ("sync_stream", "a")]
    threads = [[("create_stream", "a", False), *step * 4]]
    write_simulation(Simulation(threads, is_traced=True), tmp_path / "t.db", "cuda")
    answer = gputap.open(tmp_path / "t.db").whatif({"GraphLaunch": 100})
    assert answer.untraced_baseline_ns == pytest.approx(Simulation(threads).length, rel=0.04)
    assert answer.baseline_ns - answer.predicted_ns < 4 * 7 * US


def test_the_slow_graph_launches_of_hip_are_the_programs(tmp_path):
    step = [("launch_graph", "a", [[("node", 3 * US)]] * 400), ("sync_stream", "a")]
    simulation = Simulation([[("create_stream", "a", False), *step * 3]], is_traced=True)
    write_simulation(simulation, tmp_path / "t.db", "rocprofv3")
    assert "overhead" not in gputap.open(tmp_path / "t.db").critical_path().by_kind


def test_a_stored_cost_is_preferred_to_an_estimate(tmp_path):
    with recording(tmp_path / "t.db") as trace:
        launch = trace.call("cudaGraphLaunch", 0, 100 * US)
        for start in range(100 * US, 200 * US, US):
            trace.kernel("node", start, start + US, launch)
        stored = {"launch_ns": 100 * US, "added_ns": 60 * US, "added_between_nodes_ns": 0}
        trace.writer.insert("gputap_graph_cost", nodes=100, launches=1, **stored)
    assert parts(gputap.open(tmp_path / "t.db"))["overhead", "cudaGraphLaunch"] == 60 * US


@pytest.mark.parametrize(("thread", "held_ns"), [(None, 40 * MS), (1, 40 * MS), (2, 0)])
def test_a_hold_is_taken_out_of_the_thread_that_was_held(tmp_path, thread, held_ns):
    with recording(tmp_path / "t.db") as trace:
        for start in (0, 50 * MS):
            launch = trace.call("cudaLaunchKernel", start, start + 5 * US)
            trace.kernel("gemm", start + 10 * US, start + MS, launch)
        held = {"tid": thread} if thread else {}
        trace.writer.insert("gputap_pause", start=5 * MS, end=45 * MS, is_hold=1, **held)
    trace = gputap.open(tmp_path / "t.db")
    assert parts(trace).get(("overhead", "held by the tracer"), 0) == held_ns
    answer = trace.whatif({"host": 2})
    assert answer.untraced_baseline_ns == 51 * MS - held_ns
    assert answer.baseline_ns - answer.predicted_ns == pytest.approx(
        (50 * MS - held_ns) / 2, rel=0.01
    )


def test_the_body_of_a_conditional_node_belongs_to_its_launch(tmp_path):
    with recording(tmp_path / "t.db") as trace:
        for start in range(0, 50 * MS, 10 * MS):
            launch = trace.call("cudaGraphLaunch", start, start + 5 * US)
            first = trace.kernel("head", start + 10 * US, start + MS, launch)
            body = trace.kernel("body", start + MS, start + 9 * MS, stream=2)
            trace.writer.insert("gputap_graph_node", id=[first, body], graph_id=7)
            trace.call("cudaDeviceSynchronize", start + 6 * US, start + 9 * MS + US)
    trace = gputap.open(tmp_path / "t.db")
    assert "unknown" not in trace.critical_path().by_kind
    answer = trace.whatif({"head": 2, "body": 2})
    assert answer.baseline_ns - answer.predicted_ns == pytest.approx(22.5 * MS, rel=0.01)


def test_a_findings_percent_is_of_the_step_without_the_tracer(tmp_path):
    """Each step of 10 ms is a kernel of 2, a hold of 5, and 3 of the program's own waiting."""
    with recording(tmp_path / "t.db") as trace:
        for start in range(0, 200 * MS, 10 * MS):
            trace.range("step", start, start + 10 * MS)
            launch = trace.call("cudaLaunchKernel", start, start + 5 * US)
            trace.kernel("gemm", start + 10 * US, start + 2 * MS, launch)
            trace.writer.insert("gputap_pause", start=start + 3 * MS, end=start + 8 * MS, is_hold=1)
    trace = gputap.open(tmp_path / "t.db")
    verdict = trace.why()
    assert verdict.untraced_length_ns == pytest.approx(verdict.length_ns / 2, rel=0.06)
    trace.report(tmp_path / "t.html")
    for text in (str(verdict), (tmp_path / "t.html").read_text()):
        milliseconds, percent = re.search(r"([\d.]+) ms a step\s+\((\d+)%\)", text).groups()
        assert (float(milliseconds), int(percent)) == pytest.approx((3, 60), rel=0.06)
