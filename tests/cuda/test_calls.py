import os
import signal

import pytest

from support.database import arguments, counts, losses, sql

KERNEL = "_Z5scalePfi"


def results(path, name):
    query = """SELECT s.string FROM regions r JOIN gputap_call c ON c.id = r.event_id
        LEFT JOIN rocpd_string s ON s.id = c.result_id WHERE r.name = ? ORDER BY r.start"""
    return [result for (result,) in sql(path, query, name)]


def test_arguments_are_named_typed_and_outputs_show_what_was_made(run):
    path = run(f"stream(13); malloc(256); malloc(2**31 - 1); launch(b'{KERNEL}', 13); copy(13)")
    assert arguments(path, "cudaStreamCreateWithFlags") == [{"pStream": "0x500d", "flags": "1"}]
    assert arguments(path, "cudaMalloc") == [
        {"devPtr": "0xd000", "size": "256"},
        {"devPtr": None, "size": "2147483647"},
    ]
    assert results(path, "cudaMalloc") == ["cudaSuccess", "cudaErrorMemoryAllocation"]
    assert arguments(path, "cudaLaunchKernel") == [
        {
            "func": "0",
            "gridDim": "{x=4, y=2, z=1}",
            "blockDim": "{x=32, y=1, z=1}",
            "args": "0",
            "sharedMem": "0",
            "stream": "0x500d",
        }
    ]
    assert arguments(path, "cudaMemcpyAsync")[0]["kind"] == "cudaMemcpyHostToDevice"
    assert sql(path, "SELECT DISTINCT type FROM rocpd_arg WHERE name = 'stream'") == [
        ("cudaStream_t",)
    ]
    assert sql(path, "SELECT id, handle, kind FROM gputap_stream") == [(13, 0x500D, "non_blocking")]
    assert sql(path, "SELECT type, address, size FROM memory_allocations") == [
        ("ALLOC", 0xD000, 256)
    ]
    assert losses(path) == {}


def test_work_belongs_to_the_outermost_call_and_its_thread(run):
    path = run(f"launch(b'{KERNEL}', 7); launch_ex(b'add', 7); copy(7)")
    joined = "SELECT w.name, r.name, w.tid = r.tid FROM {} w JOIN regions r USING (stack_id)"
    assert sql(path, joined.format("kernels") + " ORDER BY w.start") == [
        ("scale(float*, int)", "cudaLaunchKernel", 1),
        ("add", "cuLaunchKernelEx", 1),
    ]
    assert sql(path, joined.format("memory_copies")) == [
        ("MEMORY_COPY_HOST_TO_DEVICE", "cudaMemcpyAsync", 1)
    ]
    assert sql(path, "SELECT DISTINCT grid_x, grid_y, workgroup_x FROM kernels") == [(128, 2, 32)]
    assert arguments(path, "cuLaunchKernelEx")[0]["hStream"] == "0x5007"
    assert "cuLaunchKernel" not in counts(path, "regions")
    assert sql(path, "SELECT DISTINCT tid = pid FROM regions") == [(1,)]


def test_all_calls_adds_the_nested_ones(run):
    path = run("launch(b'k', 7)", "--all-calls")
    nested = "SELECT a.name, b.name FROM regions a JOIN regions b ON b.parent_stack_id = a.stack_id"
    assert sql(path, nested) == [("cudaLaunchKernel", "cuLaunchKernel")]
    assert sql(path, "SELECT r.name FROM kernels JOIN regions r USING (stack_id)") == [
        ("cudaLaunchKernel",)
    ]


@pytest.mark.parametrize("version", ["27", "130000"])
def test_every_call_of_both_releases_is_recorded(run, version):
    path = run("call_everything()", "--all-calls", env=os.environ | {"FAKE_CUPTI_VERSION": version})
    assert len(counts(path, "regions")) > 800
    assert arguments(path, "cudaFromTheFuture") == [{}]
    assert "cacheConfig" in arguments(path, "cudaThreadSetCacheConfig")[0], "only 12 has it"
    assert "memPool" in arguments(path, "cudaMemGetMemPool")[0], "only 13 has it"
    assert results(path, "cuInit") == ["CUDA_SUCCESS"]
    assert results(path, "cudaGetErrorString") == [None]


def test_noise_is_muted_by_default(run):
    called = counts(run("call_everything()"), "regions")
    assert "cudaFree" in called
    assert not called.keys() & {"cudaGetDevice", "cudaGetLastError", "cuCtxGetCurrent"}


@pytest.mark.parametrize(("version", "ids"), [("130000", [1, 1, 2, 2]), ("22", [None] * 4)])
def test_waits_carry_the_sync_id_of_their_record_where_cupti_has_one(run, version, ids):
    script = "record(13); wait(14); record(13); wait(14)"
    path = run(script, "--sync-ids", env=os.environ | {"FAKE_CUPTI_VERSION": version})
    found = sql(path, "SELECT kind, stream_id, sync_id FROM gputap_sync ORDER BY stack_id")
    assert [row[:2] for row in found] == [("event_record", 13), ("stream_wait", 14)] * 2
    assert [row[2] for row in found] == ids


def test_a_graph_of_64_nodes_replayed_100_times_gives_6400_kernels(run):
    path = run(
        "begin_capture(13); record(13); wait(14)\n"
        "for n in range(64): launch(b'node', 13 + n % 2)\n"
        "record(14); wait(13); end_capture(13); record(14)\n"
        "for n in range(100): replay(13)"
    )
    assert counts(path, "kernels") == {"node": 6400}
    nodes = (
        "SELECT count(DISTINCT node_id), count(DISTINCT capture_stack_id) FROM gputap_graph_node"
    )
    assert sql(path, nodes) == [(64, 64)]
    assert sql(path, "SELECT sum(is_captured) FROM gputap_call") == [(68,)]
    assert losses(path) == {}


def test_what_cupti_dropped_or_never_finished_is_counted(run):
    path = run("drop(3); launch(b'done', 7); hold_kernels(1); launch(b'stuck', 7)")
    assert counts(path, "kernels") == {"done": 1}
    assert losses(path) == {"gpu_records_dropped": 3, "gpu_work_unfinished": 1}
    unfinished = "SELECT r.name, stream_id FROM gputap_unfinished JOIN regions r USING (stack_id)"
    assert sql(path, unfinished) == [("cudaLaunchKernel", 7)]


def test_a_killed_program_keeps_its_open_call_and_counts_its_pending_launch(run):
    path = run(
        "hold_kernels(1); launch(b'spin', 7)\n"
        "die = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: __import__('signal').raise_signal(9))\n"
        "synchronize(7, die)",
        status=-signal.SIGKILL,
    )
    calls = """SELECT r.name, c.is_open, k.string FROM regions r JOIN gputap_call c
        ON c.id = r.event_id LEFT JOIN rocpd_string k ON k.id = c.kernel_name_id ORDER BY r.start"""
    assert sql(path, calls) == [("cudaLaunchKernel", 0, "spin"), ("cudaStreamSynchronize", 1, None)]
    assert arguments(path, "cudaStreamSynchronize") == [{"stream": "0x5007"}]
    assert losses(path) == {"launches_without_gpu_record": 1}


@pytest.mark.parametrize(
    ("name", "begin", "end"),
    [
        ("cudaProfilerApi", "profiler(1)", "profiler(0)"),
        ("hot", "r = gputap.range('hot').__enter__()", "r.__exit__()"),
    ],
)
def test_a_capture_range_records_only_inside(run, name, begin, end):
    body = f"launch(b'out', 7); {begin}; launch(b'in', 7); {end}; launch(b'out', 7)"
    path = run(f"import gputap\nfor n in range(3):\n {body}", "--capture-range", name)
    assert sql(path, "SELECT name, count(*) FROM kernels WHERE stack_id GROUP BY name") == [
        ("in", 3)
    ]
    assert counts(path, "kernels") == {"in": 3}
    assert counts(path, "regions")["cudaLaunchKernel"] == 3
    assert sql(path, "SELECT count(*) FROM gputap_pause") == [(4,)]


def test_rocprofv3_flags_choose_what_is_recorded(run):
    path = run("launch(b'k', 7); copy(7)", "--kernel-trace")
    assert (counts(path, "kernels"), counts(path, "regions")) == ({"k": 1}, {})
    assert counts(path, "memory_copies") == losses(path) == {}
