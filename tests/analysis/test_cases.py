"""Programs whose answers can be worked out by hand."""

import pytest

from gputap.analysis.critical_path import critical_path
from gputap.analysis.waits import waits
from gputap.analysis.whatif import whatif
from gputap.analysis.why import why
from gputap.errors import TraceError, UsageError
from gputap.store.reader import read_database
from gputap.store.stacks import Frame
from support.recording import recording
from support.simulated_files import write_simulation
from support.simulator import Simulation

US, MS = 1000, 1_000_000
SETUP = [("create_stream", name, False) for name in "abc"] + [("create_event", "e")]


@pytest.fixture(params=["cuda", "rocprofv3"])
def simulated(request, tmp_path):
    def run(*operations):
        simulation = Simulation([[*SETUP, *operations]])
        return [write_simulation(simulation, tmp_path / "t.db", request.param)]

    return run


def producers(processes):
    found = sorted(waits(processes).waits, key=lambda wait: wait.start_ns)
    return [wait.producer and wait.producer.name for wait in found]


def on_path(processes, kind, range_name=None):
    return [step.name for step in critical_path(processes, range_name).steps if step.kind == kind]


def gain(processes, factors):
    answer = whatif(processes, factors)
    return answer.baseline_ns - answer.predicted_ns


def test_rerecorded_never_recorded_and_recreated_events(simulated):
    processes = simulated(
        *[("launch", "a", "on_a", 5 * MS), ("launch", "b", "on_b", MS), ("wait", "c", "e")],
        *[("record", "e", "a"), ("launch", "a", "too_late", MS), ("wait", "c", "e")],
        *[("record", "e", "b"), ("wait", "c", "e")],
        *[("create_event", "e"), ("wait", "c", "e"), ("launch", "c", "on_c", MS)],
    )
    assert producers(processes) == [None, "on_a", "on_b", None]


def test_a_stream_that_runs_nothing_passes_its_waits_on(simulated):
    processes = simulated(
        *[("launch", "a", "first", MS), ("record", "e", "a"), ("wait", "b", "e")],
        *[("record", "e", "b"), ("sync_event", "e")],
    )
    assert producers(processes) == ["first", "first"]


def test_the_path_runs_through_the_kernels_of_a_graph(simulated):
    layers = [[(f"node{n}", MS), ("beside", MS // 2)] for n in range(50)]
    processes = simulated(("launch_graph", "a", layers), ("sync_stream", "a"))
    assert on_path(processes, "kernel") == [f"node{n}" for n in range(50)]
    assert gain(processes, {"^node": 4}) == pytest.approx(25 * MS, rel=0.001)


def test_a_gain_ends_where_another_chain_takes_over(simulated):
    processes = simulated(
        *[("launch", "a", "long", 10 * MS), ("launch", "b", "short", 7 * MS)],
        *[("record", "e", "b"), ("wait", "a", "e"), ("launch", "a", "last", MS), ("sync_device",)],
    )
    assert gain(processes, {"short": 2}) == 0
    assert gain(processes, {"long": 2}) == pytest.approx(3 * MS, rel=0.01)
    assert gain(processes, {"long": 2, "kernel:short": 2}) == 5 * MS
    assert [candidate.name for candidate in whatif(processes).ranking[:2]] == ["long", "last"]
    with pytest.raises(TraceError, match="'call:long' matches no"):
        whatif(processes, {"call:long": 2})
    for factors in ({"(": 2}, {"long": 0}, {"long": float("nan")}):
        with pytest.raises(UsageError):
            whatif(processes, factors)


def test_the_verdict_names_what_the_host_was_doing(simulated):
    step = [
        ("compute", "load", 6 * MS),
        ("copy", MS),
        ("launch", "a", "k", 3 * MS),
        ("sync_device",),
    ]
    verdict = why(simulated(*step * 25))
    (gpu,) = verdict.gpus
    assert (gpu.busy_ns, gpu.idle_ns["copying"]) == (75 * MS, 25 * MS)
    assert gpu.idle_ns["host_late"] == pytest.approx(150 * MS, rel=0.01)
    costs = {finding.where: finding.cost_ns for finding in verdict.findings}
    assert (costs["load"], costs["k"], costs["copy"]) == (150 * MS, 75 * MS, 25 * MS)
    assert [finding.kind for finding in verdict.findings] == ["host", "slow_kernel", "copies"]


def test_a_gpu_that_waits_for_another(simulated):
    processes = simulated(
        *[("launch", "a", "there", 9 * MS), ("record", "e", "a"), ("set_device", 1)],
        *[("create_stream", "d", False), ("wait", "d", "e"), ("launch", "d", "here", MS)],
    )
    idle = why(processes).gpus[1].idle_ns
    assert idle["waiting_on_stream"] == pytest.approx(9 * MS, rel=0.01)


@pytest.fixture
def written(tmp_path):
    """With no arguments and no sync records, as PyTorch's profiler writes by default."""

    def run(write):
        with recording(tmp_path / "t.db") as trace:
            write(trace)
        return read_database(tmp_path / "t.db")

    return run


def steps(trace, count=3, thread=1, at=0):
    for start in range(at, at + count * 10 * MS, 10 * MS):
        trace.range("step", start, start + 10 * MS, thread=thread)
        trace.range("forward", start + MS, start + 2 * MS, thread=thread)
        launch = trace.call("cudaLaunchKernel", start + MS, start + MS + 5000, thread)
        trace.kernel("work", start + MS + 9000, start + 9 * MS, launch)
        trace.call("cudaStreamSynchronize", start + 3 * MS, start + 9 * MS + 2000, thread)


def test_a_wait_that_names_nothing_has_no_producer_but_still_replays(written):
    processes = written(steps)
    assert {(w.evidence, w.producer) for w in waits(processes).waits} == {("unknown", None)}
    assert gain(processes, {"work": 2}) == pytest.approx(12 * MS, rel=0.01)
    assert critical_path(processes).guessed == 3


def test_ranges(written):
    processes = written(steps)
    assert critical_path(processes, "step").length_ns == 30 * MS
    second = critical_path(processes, "step#2")
    assert (second.steps[0].start_ns, second.length_ns) == (10 * MS, 10 * MS)
    assert on_path(processes, "kernel", "forward") == ["work"] * 3
    assert gain(processes, {"step": 2}) == pytest.approx(15 * MS, rel=0.001)
    with pytest.raises(TraceError, match="no range called 'step#4'"):
        critical_path(processes, "step#4")


def test_a_pause_of_the_recording_is_not_blamed_on_the_host(written):
    def write(trace):
        steps(trace, count=1)
        trace.writer.insert("gputap_pause", start=10 * MS, end=900 * MS)
        steps(trace, count=1, at=900 * MS)

    processes = written(write)
    verdict = why(processes)
    assert verdict.gpus[0].idle_ns["not_recorded"] == pytest.approx(892 * MS, rel=0.001)
    assert verdict.findings == []
    assert on_path(processes, "unknown") == ["not recorded"]


def test_a_slow_loader_needless_fetches_and_a_hidden_slow_kernel_are_each_found(written):
    def write(trace):
        stack = trace.writer.stacks.add([Frame("log", "train.py", 7)])
        for start in range(0, 100 * MS, 20 * MS):
            trace.copy(
                start + 10 * US, start + 20 * US, trace.call("cudaMemcpyAsync", start, start + US)
            )
            launch = trace.call("cudaLaunchKernel", start + 15 * US, start + 16 * US)
            trace.kernel("decay", start + 20 * US, start + 2 * MS, launch)
            for at in range(start + 2 * MS + 100 * US, start + 6 * MS, 200 * US):
                fetch = trace.call("cudaMemcpyAsync", at, at + US)
                trace.copy(at + 3 * US, at + 5 * US, fetch, way="DEVICE_TO_HOST")
                trace.call(
                    "cudaStreamSynchronize", at + 2 * US, at + 6 * US, more={"call_stack_id": stack}
                )

    found = {finding.title: finding for finding in why(written(write)).findings}
    assert found["GPU 0 waited for input"].cost_ns == pytest.approx(4 * 14.1 * MS, rel=0.01)
    dry = found["GPU 0 went idle after 95 synchronizations"]
    assert dry.where == "cudaStreamSynchronize, log (train.py:7)"
    assert ".item()" in dry.advice
    assert found["decay takes 100% of the kernels' time"].cost_ns == 5 * 1980 * US


def test_a_hidden_slow_kernel_is_found_beside_a_lesser_one_on_the_critical_path(written):
    def write(trace):
        for start in range(0, 100 * MS, 10 * MS):
            launch = trace.call("cudaLaunchKernel", start, start + US)
            trace.kernel("decay", start + 5 * US, start + 5 * MS, launch)
            launch = trace.call("cudaLaunchKernel", start + 6 * MS, start + 6 * MS + US)
            trace.kernel("gemm", start + 6 * MS + 5 * US, start + 8 * MS, launch)
            trace.call("cudaDeviceSynchronize", start + 6 * MS + 2 * US, start + 8 * MS + US)

    titles = {finding.title for finding in why(written(write)).findings}
    assert {"gemm is on the critical path", "decay takes 71% of the kernels' time"} <= titles


def test_samples_say_where_the_host_was_late(written):
    def write(trace):
        steps(trace)
        stack = trace.writer.stacks.add(
            [Frame("main", "train.py", 3), Frame("decode", "data.py", 9)]
        )
        times = [n * 10 * MS + MS // 2 for n in range(3)]
        trace.writer.insert(
            "gputap_cpu_sample", tid=1, timestamp=times, call_stack_id=stack, weight_ns=MS
        )

    assert "step, decode (data.py:9)" in [finding.where for finding in why(written(write)).findings]


def test_the_path_crosses_to_a_thread_that_is_joined(written):
    def write(trace):
        for start in (0, 1000, 2000):
            trace.call("cudaMalloc", start, start + 500)
        steps(trace, thread=2, at=100_000)
        trace.call("cudaDeviceReset", 31 * MS, 32 * MS)

    processes = written(write)
    assert on_path(processes, "kernel") == ["work"] * 3
    assert gain(processes, {"work": 2}) == pytest.approx(12 * MS, rel=0.01)


def test_launches_that_block_on_a_full_queue_are_not_host_time(written):
    def write(trace):
        now = 0
        for n in range(700):
            end = max(now + 3000, 10_000 + (n - 299) * 100_000 + 500)
            launch = trace.call("cudaLaunchKernel", now, end)
            trace.kernel("work", 10_000 + n * 100_000, 10_000 + (n + 1) * 100_000, launch)
            now = end + 1000

    assert gain(written(write), {"work": 4}) == pytest.approx(52.5 * MS, rel=0.01)


def test_kernels_that_overlap_slightly_stay_on_the_path(written):
    def write(trace):
        launch = trace.call("hipGraphLaunch", 0, 5000)
        for n in range(50):
            trace.kernel("node", 9000 + n * 20_000, 9000 + (n + 1) * 20_000 + 800, launch)

    assert len(on_path(written(write), "kernel")) == 50


@pytest.mark.parametrize(
    "write",
    [
        lambda trace: None,
        lambda trace: trace.range("alone", 5, 50),
        lambda trace: trace.kernel("alone", 5, 50),
        lambda trace: trace.call("cudaDeviceSynchronize", 5, 50),
        lambda trace: (trace.copy(5, 50), trace.kernel("backwards", 9, 3)),
    ],
)
def test_traces_with_almost_nothing(written, write):
    processes = written(write)
    length = critical_path(processes).length_ns
    assert length in (0, 45)
    assert whatif(processes).baseline_ns == length
    assert all(wait.producer is None for wait in waits(processes).waits)
    assert all(gpu.busy_ns + sum(gpu.idle_ns.values()) == length for gpu in why(processes).gpus)
