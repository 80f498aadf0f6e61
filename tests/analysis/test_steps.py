import random

import numpy as np
import pytest

from gputap.api import Trace
from gputap.store import reader
from gputap.store.steps import by_period
from support.cli import gputap, gputap_json, refusal
from support.loops import MS, US, loop
from support.paths import FIXTURES
from support.perfetto import pfquery


@pytest.mark.parametrize(
    ("name", "evidence", "counts", "step_ms", "busy_ms"),
    [
        ("train_results.db", "optimizer", [16], 117, 107),
        ("decode_results.db", "graph_launches", [537, 538], 1.84, 1.26),
        ("generate_results.db", "repetition", [67, 68], 14.3, 1.1),
        ("leak_results.db", "repetition", [91], 21.8, 0.39),
        ("ddp", "optimizer", [40], 88, 82),
    ],
)
def test_real_jobs_with_no_markers(recordings, name, evidence, counts, step_ms, busy_ms):
    found = Trace(recordings / name).steps()
    assert (found.evidence, len(found.steps) in counts) == (evidence, True)
    assert found.step_ns == pytest.approx(step_ms * MS, rel=0.01)
    assert found.processes[0].busy_ns == pytest.approx(busy_ms * MS, rel=0.1)


def test_pytorchs_own_markers(corpus):
    trace = Trace(corpus / "kineto" / "cuda-rank0.json.gz")
    found = trace.steps()
    assert (found.evidence, found.marker, len(found.steps)) == ("markers", "ProfilerStep", 2)
    assert set(trace.select("step#2").table("kernels")["step"]) == {2}
    assert len(trace.select("ProfilerStep", "ProfilerStep").steps().steps) == 2


def test_the_layers_of_one_step_are_not_steps(corpus, recordings):
    for path in (
        corpus / "nsys",
        corpus / "rocprofv3-csv",
        recordings / "vllm-decode-graph.json.gz",
    ):
        assert Trace(path).steps().steps == []


def training(job, chance, steps):
    """A random model and loop. Returns the CPU's time at the start of each step."""
    layer = [f"layer_op{chance.randrange(6)}" for _ in range(chance.randint(2, 6))]
    layers, micro_batches = chance.randint(2, 5), chance.choice([1, 1, 2, 3, 8])
    every, logs_each_batch = chance.choice([3, 5, 7, 1000]), chance.random() < 0.5
    update = chance.choice([["fused_adam"], ["lerp_elementwise", "addcdiv_elementwise"] * 6])

    def forward():
        for name in ["embed", *layer * layers, "head"]:
            job.launch(name, 20 * US)

    for number in range(chance.randrange(6)):
        job.launch(f"init{number}", 5 * US)
    starts = []
    for step in range(steps):
        starts.append(job.now)
        for _ in range(micro_batches):
            forward()
            for name in [f"{name}_backward" for name in layer] * layers:
                job.launch(name, 40 * US)
            if logs_each_batch:
                job.synchronize()
        for name in update:
            job.launch(name, 10 * US)
        job.synchronize()
        if step % every == every - 1 and step < steps - 1:
            forward()
            job.launch("accuracy", 5 * US)
            job.synchronize()
    return np.array(starts)


@pytest.mark.parametrize("seed", range(16))
def test_micro_batches_layers_and_evaluations_neither_halve_nor_double_a_step(tmp_path, seed):
    with loop(tmp_path / "t.db", seed, jitter=0.02) as job:
        starts = training(job, random.Random(seed), steps=12)
    found = Trace(tmp_path / "t.db").steps()
    assert (found.evidence, len(found.steps) in (11, 12)) == ("optimizer", True)
    assert found.step_ns == pytest.approx(np.median(np.diff(starts)), rel=0.03)


@pytest.mark.parametrize("seed", range(12))
def test_a_loop_with_no_optimizer_and_no_kernel_of_its_own(tmp_path, seed):
    """Each kernel comes several times in a step, and the trace begins and ends inside one."""
    chance = random.Random(seed)
    kernels = [*chance.choices("abc", k=chance.randint(8, 30)), *"aabbcc"]
    with loop(tmp_path / "t.db") as job:
        for name in (kernels * 21)[chance.randrange(1, 8) : -chance.randrange(1, 8)]:
            job.launch(name, 100 * US)
    found = Trace(tmp_path / "t.db").steps()
    assert (found.step_ns, len(found.steps) in (19, 20)) == (len(kernels) * 100 * US, True)


@pytest.mark.parametrize("seed", range(24))
def test_kernels_in_no_order_have_no_steps(tmp_path, seed):
    chance = random.Random(seed)
    names = [f"k{number}" for number in range(chance.choice([3, 10, 60]))]
    weights = [1 / (rank + 1) ** (seed % 2) for rank in range(len(names))]
    with loop(tmp_path / "t.db") as job:
        for name in chance.choices(names, weights, k=chance.choice([40, 300])):
            job.compute(chance.expovariate(1 / (50 * US)))
            job.launch(name, chance.randint(5, 100) * US)
            if chance.random() < 0.1:
                job.synchronize()
    found = Trace(tmp_path / "t.db").steps()
    assert (found.step_ns, found.evidence, found.steps) == (None, None, [])


def test_a_server_whose_batches_pick_other_kernels(tmp_path):
    chance = random.Random(1)
    with loop(tmp_path / "t.db") as job:
        for _ in range(40):
            size = chance.choice([8, 16, 32])
            for _ in range(4):
                job.replay(["norm", f"gemm{size}", "rope", "attention", "add", "silu"], 20 * US)
            job.launch("sample", 20 * US)
            job.synchronize()
    found = Trace(tmp_path / "t.db").steps()
    assert (found.evidence, len(found.steps)) == ("graph_launches", 40)


def test_logging_now_and_then_does_not_multiply_a_solvers_step(tmp_path):
    with loop(tmp_path / "t.db") as job:
        for step in range(60):
            for name in ["halo", "stencil", "dot", *["norm"] * (step % 10 == 9)]:
                job.launch(name, 100 * US)
            job.synchronize()
    assert Trace(tmp_path / "t.db").steps().step_ns == pytest.approx(308 * US, rel=0.01)


@pytest.fixture
def ahead(tmp_path):
    """The CPU launches ten marked steps of 2 ms in a moment."""
    with loop(tmp_path / "t.db") as job:
        for number in range(10):
            with job.range(f"iteration {number}"):
                job.launch(f"first{number}", MS)
                job.launch(f"second{number}", MS)
        job.synchronize()
    return tmp_path / "t.db"


def test_a_cpu_that_runs_ahead_does_not_shorten_the_steps(ahead):
    found = gputap_json("steps", ahead)
    assert (found["step_ns"], found["evidence"], found["marker"]) == (
        2 * MS,
        "markers",
        "iteration",
    )
    assert [(s["index"], s["busy_ns"]) for s in found["steps"]] == [
        (index, 2 * MS) for index in range(1, 11)
    ]
    trace = Trace(ahead)
    assert trace.table("kernels")["step"].tolist() == sorted([*range(1, 11)] * 2)
    regions = trace.table("regions")
    assert regions["step"][regions["name"] == "cudaLaunchKernel"].tolist()[::2] == [*range(1, 11)]


@pytest.mark.parametrize("inclusive", [True, False])
def test_selection_by_step_keeps_just_their_kernels(ahead, inclusive):
    part = Trace(ahead).select("step#3", "step#4", inclusive=inclusive)
    assert part.table("kernels")["name"].tolist() == ["first2", "second2", "first3", "second3"]
    assert [step.index for step in part.steps().steps] == [3, 4]


def test_a_step_that_is_not_there_says_so(ahead, tmp_path):
    assert "steps #1 to #10, not #11" in refusal("summary", ahead, "--start", "step#11")
    with loop(tmp_path / "one.db") as job:
        job.launch("once", MS)
    assert "has no steps" in refusal("summary", tmp_path / "one.db", "--start", "step#1")
    assert "has no steps" in gputap("steps", tmp_path / "one.db").stdout


def test_times_in_a_selection_are_written_as_durations_are(ahead):
    assert len(Trace(ahead).select("0 h", "2m").table("kernels")["name"]) == 20


def test_a_range_inside_a_step_or_around_a_micro_batch_is_not_the_step(tmp_path):
    with loop(tmp_path / "t.db") as job:
        for _ in range(6):
            for _ in range(4):
                with job.range("forward_backward"):
                    job.launch("forward", MS)
                    job.launch("backward", MS)
                    job.synchronize()
            job.launch("sgd", 10 * US)
    found = Trace(tmp_path / "t.db").steps()
    assert (found.evidence, found.step_ns) == ("optimizer", pytest.approx(8 * MS, rel=0.01))


def test_a_step_with_a_pause_of_the_recording_is_not_whole(tmp_path):
    with loop(tmp_path / "t.db") as job:
        for number in range(8):
            with job.range("step"):
                job.compute(MS)
            if number == 3:
                job.trace.writer.insert("gputap_pause", start=job.now, end=job.now + 50 * MS)
                job.compute(50 * MS)
    assert [s.end_ns - s.start_ns for s in Trace(tmp_path / "t.db").steps().steps] == [MS] * 7


@pytest.mark.parametrize("seed", [0, 5])
def test_reading_in_parts_gives_the_same_steps(tmp_path, monkeypatch, seed):
    with loop(tmp_path / "t.db", seed) as job:
        training(job, random.Random(seed), steps=30)
    whole = Trace(tmp_path / "t.db").steps()
    monkeypatch.setattr(reader, "PART_ROWS", 256)
    monkeypatch.setattr(by_period, "_SAMPLED_PARTS", (8, 16))
    assert Trace(tmp_path / "t.db").steps() == whole


def test_perfetto_has_a_track_of_steps(tmp_path):
    trace = Trace(FIXTURES / "transpose_results.db")
    query = """SELECT s.name, ts, ts + dur AS until FROM slice s JOIN track t ON t.id = track_id
               WHERE t.name = 'Steps' ORDER BY ts"""
    (slices,) = pfquery(*trace.export("pftrace", tmp_path), query)
    assert len(slices) == 20
    assert [tuple(row.values()) for row in slices] == [
        (f"Step {step.index}", step.start_ns, step.end_ns) for step in trace.steps().steps
    ]
