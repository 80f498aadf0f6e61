"""The fixtures are JAX's own trace of tests/gpu/jax_job.py on an H100, less the HLO modules."""

import gzip
import json
import shutil

import pytest

import gputap
from gputap.importers.xla.xspace import space_class
from support.cases import case, track_name
from support.database import assert_sound, sql
from support.foreign import events, load, losses, write_json
from support.paths import FIXTURES

XPLANE, CHROME = FIXTURES / "jax" / "vm.xplane.pb.gz", FIXTURES / "jax" / "vm.trace.json.gz"


@pytest.mark.parametrize("path", [XPLANE, CHROME], ids=["xplane", "chrome"])
def test_a_real_trace_gives_the_kernels_that_gputap_records(path):
    lines = (FIXTURES / "jax" / "recorded_kernels.txt").read_text().splitlines()[1:]
    recorded = [
        (name, int(work_items), int(block), int(calls), pytest.approx(int(total), rel=0.05))
        for calls, total, work_items, block, name in map(str.split, lines)
    ]
    process = load(path)
    assert_sound(process.tables.path)
    query = "SELECT name, grid_x * grid_y * grid_z, workgroup_x, count(*), sum(duration)"
    assert sql(process.tables.path, f"{query} FROM kernels GROUP BY 1, 2, 3") == recorded
    assert (losses(process), process.notes) == ({}, [])


@pytest.mark.parametrize("path", [XPLANE, CHROME], ids=["xplane", "chrome"])
def test_markers_are_the_programs_and_the_profiler_is_not_blamed(path):
    trace = gputap.open(path)
    summary = trace.summary()
    assert [(row.name, row.calls) for row in summary.markers] == [("train", 10)]
    assert [(row.name, row.calls) for row in summary.api] == [("cuGraphLaunch", 10)]
    assert not [name for name in trace.table("regions")["name"] if "_trace" in name]


def test_both_forms_agree_and_a_log_folder_counts_once(tmp_path):
    run = tmp_path / "plugins" / "profile" / "2026_01_01"
    run.mkdir(parents=True)
    (run / "vm.xplane.pb").write_bytes(gzip.decompress(XPLANE.read_bytes()))
    shutil.copy(CHROME, run)
    shutil.copy(CHROME, run / "perfetto_trace.json.gz")
    process = load(tmp_path)
    assert (process.info.host, process.agents[1].name) == ("vm", "NVIDIA H100 80GB HBM3")
    assert events(process, "kernels") == events(load(CHROME), "kernels")
    (run / "vm.xplane.pb").unlink()
    assert len(load(tmp_path).kernels) == 220


def test_a_busy_gpu_is_called_busy(tmp_path):
    (gpu,) = gputap.open(case("jax-trace", tmp_path)).why().gpus
    assert gpu.busy_ns / (gpu.busy_ns + sum(gpu.idle_ns.values())) == pytest.approx(0.95, abs=0.01)


def chrome_trace(host, stream, derived=(), device="/device:GPU:1"):
    def span(pid, tid, name, ts, dur, args):
        return {"ph": "X", "pid": pid, "tid": tid, "name": name, "ts": ts, "dur": dur, "args": args}

    return {
        "traceEvents": [
            track_name("process_name", device, 2),
            track_name("thread_name", "Stream #7(Compute,MemcpyH2D)", 2, tid=7),
            track_name("thread_name", "XLA Ops", 2, tid=99),
            track_name("process_name", "/host:CPU", 701),
            *(span(701, 5, *row) for row in host),
            *(span(2, 7, *row) for row in stream),
            *(span(2, 99, *row) for row in derived),
        ]
    }


@pytest.mark.parametrize(
    ("details", "calls"),
    [
        ("regs:32 grid:8,1,1 block:128,1,1", ["cuLaunchKernel", "cuMemcpyHtoDAsync"]),
        (" grid:8,1,1 block:128,1,1 group_mem:0", ["hipMemcpyHtoDAsync", "hipModuleLaunchKernel"]),
    ],
)
def test_calls_copies_stacks_and_what_is_no_work(tmp_path, details, calls):
    copy = {"correlation_id": "2", "memcpy_details": "kind_src:pinned size:64 dest:0"}
    trace = chrome_trace(
        host=[
            ("$train.py:8 main", 1, 90, {}),
            ("fusion", 10, 5, {"correlation_id": "1", "device_id": "1"}),
            ("MemcpyH2D", 16, 2, copy),
        ],
        stream=[
            ("fusion", 20, 30, {"correlation_id": "1", "kernel_details": details}),
            ("MemcpyH2D", 50, 4, copy),
            ("UnifiedMemoryH2D", 21, 1, {"memcpy_details": "size:4096"}),
            ("cuStreamSynchronize", 19, 40, {}),
        ],
        derived=[("fusion.1", 20, 30, {})],
    )
    process = load(write_json(tmp_path / "t.json", trace))
    path = process.tables.path
    assert sql(path, "SELECT name, tid, stream_id, grid_x FROM kernels") == [("fusion", 5, 7, 1024)]
    assert sql(path, "SELECT name, size, stream_id, src_agent_type FROM memory_copies") == [
        ("MemcpyH2D", 64, 7, "CPU"),
        ("PAGE_MIGRATION_HOST_TO_DEVICE", 4096, None, "CPU"),
    ]
    assert [name for name, *_ in events(process, "regions")] == ["$train.py:8 main", *calls]
    (stack,) = process.stacks.of_work(process.kernels)
    assert str(process.stacks.python_line(stack)) == "main (train.py:8)"
    assert process.agents[int(process.kernels.agent[0])].index == 1


def test_calls_join_the_thread_whose_ranges_hold_them(tmp_path):
    trace = chrome_trace(
        host=[("$profiler.py:1 start_trace", 1, 5, {}), ("A::Gc", 2, 1, {}), ("A::Run", 9, 9, {})],
        stream=[("fusion", 20, 30, {"correlation_id": "1"})],
    )
    call = {"name": "hipModuleLaunchKernel", "ts": 10, "dur": 5, "args": {"correlation_id": "1"}}
    trace["traceEvents"].append({"ph": "X", "pid": 701, "tid": 77, **call})
    process = load(write_json(tmp_path / "t.json", trace))
    regions = sql(process.tables.path, "SELECT name, tid FROM regions ORDER BY start")
    assert regions == [("A::Run", 5), ("hipModuleLaunchKernel", 5)]


def test_kernels_of_a_track_with_no_name_are_kept_or_counted(tmp_path):
    trace = chrome_trace([("step", 1, 9, {})], [("fusion", 2, 3, {"kernel_details": "regs:8"})])
    del trace["traceEvents"][1]
    assert len(load(write_json(tmp_path / "t.json", trace)).kernels) == 1
    del trace["traceEvents"][0]
    assert losses(load(write_json(tmp_path / "t.json", trace))) == {"unsupported_gpu_rows": 1}


def test_a_tpu_is_not_passed_off_as_an_idle_gpu(tmp_path):
    trace = chrome_trace([("step", 1, 9, {})], [("fusion", 2, 3, {})], device="/device:TPU:0")
    assert losses(load(write_json(tmp_path / "t.json", trace))) == {"unsupported_gpu_rows": 1}


def test_what_xla_dropped_is_a_loss(tmp_path, monkeypatch):
    space = space_class().FromString(gzip.decompress(XPLANE.read_bytes()))
    space.warnings.append(b"Some GPU events were dropped: 12")
    (tmp_path / "t.xplane.pb").write_bytes(space.SerializeToString())
    assert losses(load(tmp_path / "t.xplane.pb")) == {"profiler_dropped_events": 1}

    every = json.loads(gzip.decompress(CHROME.read_bytes()))["traceEvents"]
    count = sum(event.get("ph") == "X" for event in every)
    monkeypatch.setattr("gputap.importers.xla.chrome_trace._EVENT_LIMITS", (count,))
    assert losses(load(CHROME)) == {"profiler_dropped_events": 1}
