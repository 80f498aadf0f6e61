"""Each method of recording on an AMD GPU: all the work that a program issued, and nothing else."""

import os
from pathlib import Path

import pytest

from gputap.capture.runtimes import rocm
from support.cli import gputap, gputap_json
from support.database import counts, losses, notes, only_database, sql
from support.target import wait_for

pytestmark = pytest.mark.amd
ATTACHES = ("standby", "amd_attach", "unprepared")
CYCLES = int(os.environ.get("GPUTAP_CYCLES", "20"))
LARGE_BYTES = 2 << 20
# HIP makes some copies with kernels of its own, which the SDK reports as kernels.
COPY_CALLS_WITHOUT_WORK = """SELECT name FROM regions WHERE name LIKE 'hipMemcpy%'
    AND stack_id NOT IN (SELECT stack_id FROM memory_copies UNION SELECT stack_id FROM kernels)"""
COPIES = """SELECT c.name, size, src_agent_type, src_agent_type_index, dst_agent_type,
    dst_agent_type_index FROM memory_copies c WHERE size = ? ORDER BY start"""


def own_kernels(path):
    return {name: n for name, n in counts(path, "kernels").items() if "__amd_rocclr" not in name}


def assert_whole(path):
    assert losses(path) == {}
    assert sql(path, COPY_CALLS_WITHOUT_WORK) == []


def start_with_two_gpus(job, **variables):
    if len(rocm.gpus()) < 2:
        pytest.skip("needs two GPUs")
    return job.start(**variables)


def test_the_method_is_the_best_that_this_rocm_allows(job, has_sdk):
    said = notes(job.start().record("pipeline(1)"))
    method = {"amd_attach": "by AMD's attach", "unprepared": ""}.get(
        job.method, "rocprofiler-sdk 1"
    )
    assert (method if has_sdk else "recorded through HIP's tracer hook") in said
    assert said.count("recorded through") == 1


def test_streams_chained_by_events_lose_nothing(job):
    path = job.start().record("pipeline(5)")
    assert own_kernels(path) == {"fill": 5, "transpose": 5}
    assert_whole(path)
    calls = counts(path, "regions")
    assert [calls[f"hip{name}"] for name in ("EventRecord", "StreamWaitEvent")] == [10, 10]
    # Our own flushes are not the program's calls.
    assert (calls["hipStreamSynchronize"], calls.get("hipStreamQuery")) == (5, None)
    waits = [w for w in gputap_json("waits", path)["waits"] if w["call"] == "hipStreamWaitEvent"]
    assert sorted(wait["producer"]["name"] for wait in waits) == ["fill"] * 5 + ["transpose"] * 5


def test_a_stream_that_is_never_synchronized_loses_nothing(job):
    path = job.start().record("unsynchronized(gpu.streams[0], 3)")
    assert own_kernels(path) == {"fill": 3}
    assert_whole(path)
    for name, size, *_ in sql(path, COPIES, LARGE_BYTES):
        assert (name, size) == ("MEMORY_COPY_DEVICE_TO_HOST", LARGE_BYTES)


def test_a_default_stream_that_is_never_synchronized_is_recorded_or_counted(job, hip):
    path = job.start().record("unsynchronized(None, 3)")
    # HIP 6's cannot be flushed, and is reported only as the program exits.
    if ".so.6" in hip.resolve().name and job.method != "run":
        assert losses(path) == {"launches_without_gpu_record": 3, "gpu_work_without_record": 3}
    else:
        assert own_kernels(path) == {"fill": 3}
        assert_whole(path)


def test_streams_that_are_made_during_the_recording_are_seen(job):
    """More than the program has had, so that HIP makes new hardware queues."""
    new_streams = "[made('StreamCreateWithFlags', 1) for _ in range(5)]"
    path = job.start(GPU_MAX_HW_QUEUES="8").record(
        f"min(unsynchronized(s, 1) for s in {new_streams})"
    )
    assert own_kernels(path) == {"fill": 5}
    assert_whole(path)


def test_a_graph_gives_each_kernel_of_each_launch(job):
    job.start().ask("(graph := capture())")
    path = job.record("replay(graph, 4)")
    assert own_kernels(path) == {"fill": 4, "add": 4, "transpose": 4}
    launched = (
        "SELECT DISTINCT r.name FROM kernels k JOIN regions r USING (stack_id) WHERE k.name = ?"
    )
    assert sql(path, launched, "add") == [("hipGraphLaunch",)]
    assert_whole(path)


def test_a_capture_outlives_the_flushes_of_other_streams(job):
    path = job.start().record("capture_beside_unreported_work()")
    assert own_kernels(path) == {"fill": 1, "add": 4, "transpose": 1}
    assert_whole(path)


def test_two_gpus_and_copies_between_them(job):
    start_with_two_gpus(job).ask("(other := Gpu(1))")
    path = job.record("peer_copies(other)")
    where = "SELECT name, agent_type_index FROM kernels WHERE name NOT LIKE '__amd%' ORDER BY start"
    assert sql(path, where) == [("fill", 0), ("transpose", 1)]
    assert sql(path, COPIES, LARGE_BYTES) == [
        ("MEMORY_COPY_DEVICE_TO_DEVICE", LARGE_BYTES, "GPU", 0, "GPU", 1),
        ("MEMORY_COPY_DEVICE_TO_DEVICE", LARGE_BYTES, "GPU", 1, "GPU", 0),
    ]
    assert_whole(path)


@pytest.mark.parametrize("variable", ["HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"])
def test_a_subset_of_the_gpus_keeps_the_machines_numbers(job, variable):
    path = start_with_two_gpus(job, **{variable: "1"}).record("pipeline(1)")
    assert sql(path, "SELECT DISTINCT agent_type_index FROM kernels") == [(1,)]
    gpus = "SELECT count(*) FROM rocpd_info_agent WHERE type = 'GPU'"
    assert sql(path, gpus) == [(len(rocm.gpus()),)]


def test_code_that_is_loaded_before_and_during_the_recording_is_named(job):
    assert job.start().ask("run_new_code('early')") == "ok"
    path = job.record("gpu.launch('early', gpu.streams[0], gpu.a) or run_new_code('late')")
    assert own_kernels(path) == {"early": 2 if job.method == "run" else 1, "late": 1}


def test_memory_is_freed_on_its_own_gpu(job, has_sdk):
    if not has_sdk:
        pytest.skip("only rocprofiler-sdk reports allocations")
    path = job.start().record("allocate_and_free(64 << 20)")
    rows = """SELECT type, agent_type, agent_type_index FROM memory_allocations WHERE address IN (
        SELECT address FROM memory_allocations WHERE size = 64 << 20) ORDER BY start"""
    assert sql(path, rows)[-2:] == [("ALLOC", "GPU", 0), ("FREE", "GPU", 0)]


def test_roctx_ranges_enclose_their_launches(job):
    if job.start().ask("roctx") == "None":
        pytest.skip("this ROCm has no ROCTx")
    summary = gputap_json("summary", job.record("marked_pipeline()"), "--kernel-rename")
    assert [marker["name"] for marker in summary["markers"]] == ["step"]
    assert [kernel["name"] for kernel in summary["kernels"]] == ["step"]
    assert summary["marks"] == {"done": 1}


def test_python_stacks_name_the_line_of_each_launch(job):
    path = job.start("--python-stacks").record("pipeline(2)")
    lines = gputap_json("summary", path, "--by", "python")["python"]
    assert all("workloads.py" in line["name"] for line in lines)
    assert sum(line["calls"] for line in lines) >= 6


def waits_of(pid, waiter):
    (process,) = gputap_json("hang", pid)["processes"]
    (thread,) = (thread for thread in process["threads"] if thread["system_tid"] == waiter)
    return thread["waiting_for"] or ""


@pytest.mark.parametrize(
    ("job", "named"), [("run", "`spin`"), ("unprepared", "hip")], indirect=["job"]
)
def test_hang_says_what_a_stuck_kernel_holds_up(job, named):
    job.start()
    with job.recording() as folder:
        waiter = int(job.ask("get_stuck()"))
        try:
            # It counts as stuck once it has made no progress for a while.
            wait_for(lambda: named in waits_of(job.pid, waiter))
        finally:
            assert job.ask("release()") == "ok"
    assert own_kernels(only_database(folder)) == {"spin": 1}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("job", ATTACHES, indirect=True)
def test_attach_cycles_leave_the_results_unchanged(job):
    assert job.start().ask("keep_running()") == "ok"
    for _ in range(CYCLES):
        path = job.record("wait_for_rounds(3)")
        launches, kernels = counts(path, "regions")["hipModuleLaunchKernel"], own_kernels(path)
        assert set(kernels) == {"fill", "transpose", "add"}
        joined = "SELECT count(*) FROM kernels k JOIN regions r USING (stack_id) WHERE r.name = ?"
        assert sql(path, joined, "hipModuleLaunchKernel") == [(launches,)]
        assert losses(path) == {}
    assert job.ask("wait_for_rounds(1) and stop_running()") == "ok"


@pytest.mark.parametrize("job", ["standby", "unprepared"], indirect=True)
def test_pc_sampling_that_is_refused_costs_no_kernel(job, tmp_path):
    if Path("/sys/module/amdgpu").exists():
        pytest.skip("AMD warns that PC sampling can hang a real machine")
    assert job.start().ask("keep_running()") == "ok"
    flags = ["--pc-sampling", "--duration", "1s", "-d", tmp_path / "sampled"]
    if gputap("attach", job.pid, *flags, status=None).returncode == 0:
        assert set(losses(only_database(tmp_path / "sampled"))) == {"pc_sampling_refused"}
    assert job.ask("stop_running()") == "ok"
    path = job.record("pipeline(2)")
    assert own_kernels(path) == {"fill": 2, "transpose": 2}
    assert_whole(path)


@pytest.mark.timeout(900)
@pytest.mark.usefixtures("hip")
def test_the_self_test_passes():
    assert gputap_json("doctor", "--self-test", timeout=800)["passed"]
