"""What PyTorch's profiler writes with other options, on ROCm, and in its older versions."""

import pytest

import gputap
from gputap.importers.inputs import open_inputs
from gputap.importers.kineto.merged import ranks_of, split_pid
from support.cases import T, call, case, kernel, launch, save, span, track_name
from support.database import sql
from support.foreign import events, load, losses, write_json


def launch_lines(process):
    stacks = process.stacks.of_work(process.kernels).tolist()
    return [str(process.stacks.python_line(stack)) for stack in stacks]


def test_a_kernel_with_no_time_is_a_loss(tmp_path):
    folder = case("zero-timestamp", tmp_path)
    assert losses(load(folder)) == {"untimed_gpu_work": 1}
    (gpu,) = gputap.open(folder).why().gpus
    assert (gpu.busy_ns, gpu.busy_ns + sum(gpu.idle_ns.values())) == (8_910_000, 10_000_000)


def test_zero_is_a_time_only_where_the_trace_starts_there(tmp_path):
    now = 1_700_000_000_000_000
    half_timed = [launch(0, 1), launch(now, 2), kernel("a", 0, now, 1), kernel("b", now, 5, 2)]
    process = load(save(tmp_path / "t.json", half_timed))
    assert losses(process) == {"unusable_rows": 1, "untimed_gpu_work": 1}
    process = load(save(tmp_path / "t.json", [launch(0, 1), kernel("a", 0, 9, 1)]))
    assert (losses(process), len(process.kernels), len(process.regions)) == ({}, 1, 1)


def test_with_stack_gives_launches_their_python_lines(tmp_path):
    def frame(name, ts, dur):
        return span("python_function", name, ts, dur)

    trace = [
        frame("train.py(8): main", 1, 200),
        frame("model.py(3): forward", 2, 40),
        frame("torch/nn/modules/linear.py(9): forward", 3, 20),
        frame("<built-in function linear>", 4, 18),
        frame("torch/autograd/graph.py(7): _engine_run_backward", 100, 50),
        *(launch(ts, ts) for ts in (10, 60, 300)),
        *(launch(ts, ts, tid=101) for ts in (110, 160)),
        *(kernel("k", ts + 6, 1, ts) for ts in (10, 60, 110, 160, 300)),
    ]
    assert launch_lines(load(save(tmp_path / "t.json", trace))) == [
        "forward (model.py:3)",
        "main (train.py:8)",
        "main (train.py:8) [inferred]",
        "None",
        "None",
    ]


def test_the_form_of_pytorch_1_9(tmp_path):
    stack = "lib/site-packages/torch/nn/functional.py(5): relu;model.py(3): forward;"
    old = {"Input dims": [[2]], "Call stack": stack, "External id": 4}
    trace = [
        span("Operator", "ProfilerStep#6", 1, 90, tid="100"),
        span("Operator", "aten::relu", 2, 20, tid="100", **old),
        span("Runtime", "cudaLaunchKernel", 5, 5, tid="100", correlation=1),
        span("Kernel", "relu", 12, 9, 0, "stream 7", device=0, stream=7, correlation=1),
        span("User", "forward", 12, 9, 0, "stream 7 user"),
    ]
    process = load(write_json(tmp_path / "t.json", trace))
    assert (launch_lines(process), list(process.threads)) == (["forward (model.py:3)"], [100])
    assert sql(process.tables.path, "SELECT name, value FROM rocpd_arg") == [
        ("Input Dims", "[[2]]")
    ]
    assert [row.name for row in gputap.open(tmp_path).summary().markers] == ["ProfilerStep#6"]


def test_the_autograd_profilers_json(tmp_path):
    (row,) = gputap.open(case("autograd-profiler-json", tmp_path)).summary().kernels
    assert (row.calls, row.total_ns) == (4, 600_000)


def test_nested_operators_count_once_on_the_gpu(tmp_path):
    spans = [("forward", 1, 99), ("aten::conv2d", 2, 50), ("aten::mm", 3, 9), ("aten::add", 60, 5)]
    trace = [
        {"name": name, "ph": "X", "ts": ts, "dur": dur, "tid": 0, "pid": "CUDA functions"}
        for name, ts, dur in spans
    ]
    kernels = events(load(write_json(tmp_path / "t.json", trace)), "kernels")
    assert [name for name, *_ in kernels] == ["aten::add", "aten::conv2d"]


def test_the_range_profilers_kernels_have_their_counters(tmp_path):
    summary = gputap.open(case("cupti-range-kernels", tmp_path)).summary()
    assert [(row.name, row.calls) for row in summary.kernels] == [("gemm", 5)]
    assert [(row.counter, row.total) for row in summary.counters] == [("smsp__inst_executed", 25)]
    assert "their times mean nothing" in summary.notes[0].text


def test_counters_join_kernels_that_were_traced_too(tmp_path):
    measured = span("cuda_profiler_range", "gemm", 1, 99, 0, 0, correlation=1, dram__bytes=8)
    summary = gputap.open(save(tmp_path / "t.json", [measured, kernel("gemm", 9, 5, 1)])).summary()
    assert ([row.total_ns for row in summary.kernels], summary.counters[0].total) == ([5000], 8)


def test_an_out_of_memory_event_with_no_size_is_a_loss(tmp_path):
    error = {"ph": "i", "name": "[OutOfMemory]", "ts": 1, "args": {"Device Id": 0}}
    trace = save(tmp_path / "t.json", [kernel("gemm", 9, 5, 1), error])
    assert losses(load(trace)) == {"unusable_rows": 1}


def test_rocm_grids_and_gpu_numbers(tmp_path):
    block = {"block": [256, 1, 1], "device": 2}
    memory = {"ph": "i", "name": "[memory]", "ts": 1, "args": {"Bytes": 8, "Device Id": 0}}
    trace = [
        kernel("a", 20, 5, 1, grid=[1024, 1, 1], **block),
        kernel("b", 30, 5, 2, grid=[4, 1, 1], **block),
        call("hipExtModuleLaunchKernel", 2, 5, 1),
        call("hipLaunchKernel", 8, 5, 2),
        memory,
    ]
    properties = [{"id": gpu, "name": "MI300X"} for gpu in range(8)]
    process = load(save(tmp_path / "t.json", trace, deviceProperties=properties))
    assert sql(process.tables.path, "SELECT grid_x FROM kernels") == [(1024,), (1024,)]
    assert [(a.index, a.name) for a in process.agents.values()] == [(0, "CPU"), (0, "MI300X")]


def test_a_real_rocm_trace_has_one_gpu_and_its_stacks(recordings):
    process = load(recordings / "rocm-bert-shapes.json.gz")
    assert [agent.index for agent in process.agents.values() if agent.type == "GPU"] == [0]
    assert sql(process.tables.path, "SELECT max(grid_x) < 1000000 FROM kernels") == [(1,)]
    assert "None" not in launch_lines(process)


def test_gpu_events_make_no_threads(tmp_path):
    trace = [
        call("cudaEventRecord", T, 5, 1),
        kernel("cudaEvent", T + 1, 0, 1, cat="cuda_event", event_id=3),
        kernel("new", T + 9, 5, 2, cat="future_kind"),
    ]
    process = load(save(tmp_path / "t.json", trace))
    assert (list(process.threads), losses(process)) == ([100], {"unsupported_gpu_rows": 1})
    syncs = sql(process.tables.path, "SELECT kind, stream_id, gpu_event FROM gputap_sync")
    assert syncs == [("event_record", 7, 3)]


def test_an_unknown_writers_gpu_tracks_are_not_called_idle(tmp_path):
    title = track_name("process_name", "/device:GPU:0/stream:all Compute", 3)
    trace = {"traceEvents": [title, span("Op", "MatMul", 1, 5, 3, 0), span("Op", "Read", 1, 5)]}
    assert losses(load(write_json(tmp_path / "t.json", trace))) == {"unsupported_gpu_rows": 1}


@pytest.mark.parametrize("missing", ["", "p-TP-2*", "p-*", "merged*"])
def test_a_merged_trace_counts_once_whichever_parts_are_beside_it(tmp_path, missing):
    folder = case("merged-ranks", tmp_path) / "dir"
    for path in folder.glob(missing) if missing else ():
        path.unlink()
    processes = open_inputs([folder])
    assert [(p.info.rank, p.info.pid, len(p.kernels)) for p in processes] == [
        (rank, 100 + rank, 40) for rank in range(4)
    ]


def test_labels_of_merged_ranks():
    assert [split_pid(pid) for pid in ("[TP01-DP00] 7", "7_rank3", "Spans", 7)] == [
        ("[TP01-DP00]", 7),
        ("rank3", 7),
        ("", "Spans"),
        ("", 7),
    ]
    stages = ["[TP00-PP00]", "[TP01-PP00]", "[TP00-PP01]", "[TP01-PP01]"]
    assert ranks_of(sorted(stages)) == {label: rank for rank, label in enumerate(stages)}
