"""A trace that is analyzed window by window gives the answers of one graph."""

import pytest

from gputap.analysis.critical_path import critical_path
from gputap.analysis.graph import windows
from gputap.analysis.waits import waits
from gputap.analysis.whatif import whatif
from gputap.store import reader
from support.simulated_files import write_simulation
from support.simulator import Simulation

US = 1000
SETUP = [
    *[("set_device", 1), ("create_stream", "a", False), ("create_stream", "b", False)],
    ("create_event", "e"),
]
ROUND = [
    *[("launch", "a", "produce", 40 * US), ("record", "e", "a"), ("wait", "b", "e")],
    ("launch", "b", "consume", 25 * US),
]
PROGRAMS = {
    "synchronized": [("compute", "load", 200 * US), *ROUND * 10, ("sync_device",)] * 80,
    "host_bound": [("compute", "load", 100 * US), *ROUND] * 600,
    "graphs": [("launch_graph", "a", [[("produce", 9 * US)]] * 50), ("sync_stream", "a")] * 80,
    "never_synchronized": [*[("launch", "a", "produce", 900 * US), *ROUND] * 600, ("sync_device",)],
}


def answers(process):
    found = waits([process])
    return (
        # A wait that outlasts a window has its cause from the last one alone.
        sorted((w.start_ns, w.blocked_ns, w.producer.name, w.cause) for w in found.waits),
        critical_path([process]),
        whatif([process], {"produce": 3}),
    )


def use_small_windows(monkeypatch, rows):
    monkeypatch.setattr(reader, "PART_ROWS", rows)
    monkeypatch.setattr(windows, "WINDOW_PARTS", 3)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_simulated_program(tmp_path, monkeypatch, name):
    simulation = Simulation([[*SETUP, *PROGRAMS[name]]], is_traced=True)
    process = write_simulation(simulation, tmp_path / "t.db", "cuda", sync_ids=False)
    whole_waits, whole_path, whole_answer = answers(process)
    use_small_windows(monkeypatch, 256)
    spans = [(graph.start_ns, graph.end_ns) for graph in windows.graph_windows(process)]
    assert len(spans) > 4
    assert [end for _, end in spans[:-1]] == [start for start, _ in spans[1:]]

    found, path, answer = answers(process)
    assert found == whole_waits
    assert (path.length_ns, path.warnings) == (simulation.length, whole_path.warnings)
    assert path.by_kind == pytest.approx(whole_path.by_kind, abs=path.length_ns / 100)
    assert answer.baseline_ns == simulation.length
    # A window's replay does not know how far ahead the host got in the windows before it.
    backlog_ns = simulation.calls[-1].start - simulation.calls[0].start
    error = {"abs": backlog_ns} if name == "never_synchronized" else {"rel": 0.02}
    assert answer.predicted_ns == pytest.approx(whole_answer.predicted_ns, **error)
    assert answer.untraced_baseline_ns == pytest.approx(whole_answer.untraced_baseline_ns, rel=0.02)
    assert whatif([process], {"produce": 1}).predicted_ns == simulation.length


def test_ranges_are_numbered_across_windows(tmp_path, monkeypatch):
    simulation = Simulation([[*SETUP, *PROGRAMS["synchronized"]]])
    process = write_simulation(simulation, tmp_path / "t.db", "cuda")
    use_small_windows(monkeypatch, 256)
    every, one = (critical_path([process], name) for name in ("load", "load#70"))
    assert (every.occurrences, every.length_ns) == (80, 80 * 200 * US)
    assert [(step.start_ns, step.end_ns) for step in one.steps] == [simulation.ranges[69][2:]]


def test_a_real_job_with_a_full_queue_and_two_threads(recordings, monkeypatch):
    (process,) = reader.read_database(recordings / "train_results.db")
    whole = whatif([process], {"kernel:.": 3})
    use_small_windows(monkeypatch, 4096)
    answer = whatif([process], {"kernel:.": 3})
    assert (answer.baseline_ns, answer.warnings) == (whole.baseline_ns, [])
    assert answer.predicted_ns == pytest.approx(whole.predicted_ns, rel=0.02)
