import os
import signal
import sys
import time
from collections import Counter

import pytest

from support.cli import GPUTAP, gputap, gputap_json
from support.database import arguments, counts, losses, only_database, sql
from support.target import started

pytestmark = pytest.mark.gpu
COUNT = "count(unsigned long long*, int)"


def test_the_transpose_example_is_recorded_whole(transpose, tmp_path):
    done = gputap("run", "-d", tmp_path, "--strict", "--sync-ids", "--", transpose, 20)
    assert "20 rounds, 0 wrong" in done.stdout
    path = only_database(tmp_path)
    assert sorted(counts(path, "kernels").values()) == [20, 20, 20]
    assert counts(path, "memory_copies") == {"MEMORY_COPY_DEVICE_TO_HOST": 20, "MEMORY_SET": 20}
    calls = counts(path, "regions")
    issued = {"cudaLaunchKernel": 60, "cudaEventRecord": 40, "cudaStreamWaitEvent": 40}
    assert {name: calls[name] for name in issued} == issued
    assert "cudaGetLastError" not in calls
    streams = [call["pStream"] for call in arguments(path, "cudaStreamCreateWithFlags")]
    launches = arguments(path, "cudaLaunchKernel")
    assert [launch["stream"] for launch in launches] == streams * 20
    assert launches[0]["gridDim"] == "{x=128, y=128, z=1}"
    assert arguments(path, "cudaMemcpyAsync")[0]["kind"] == "cudaMemcpyDeviceToHost"
    assert sql(path, "SELECT DISTINCT grid_x, workgroup_x FROM kernels") == [(4096, 32)]
    joined = "SELECT count(*) FROM kernels k JOIN regions r USING (stack_id) WHERE k.end > r.start"
    assert sql(path, joined) == [(60,)]
    assert sql(path, "SELECT count(*) FROM gputap_stream WHERE kind = 'non_blocking'") == [(3,)]
    bound = """SELECT count(*) FROM gputap_sync w JOIN gputap_sync r USING (gpu_event, sync_id)
        WHERE w.kind = 'stream_wait' AND r.kind = 'event_record'"""
    assert sql(path, bound) == [(40,)]
    assert sql(path, "SELECT name GLOB 'sm_*' FROM rocpd_info_agent WHERE type = 'GPU'")[0] == (1,)


def test_without_sync_ids_the_waits_of_the_transpose_example_are_inferred(transpose, tmp_path):
    gputap("run", "-d", tmp_path, "--strict", "--", transpose, 20)
    waits = [w for w in gputap_json("waits", tmp_path)["waits"] if "Event" in w["call"]]
    found = Counter((w["evidence"], w["producer"]["name"].partition("(")[0]) for w in waits)
    assert found == {("inferred", "fill"): 20, ("inferred", "transpose"): 20}


def test_every_node_of_a_replayed_graph_is_recorded(workloads, tmp_path):
    done = gputap("run", "-d", tmp_path, "--strict", "--", workloads, "graph", 100)
    path = only_database(tmp_path)
    assert counts(path, "kernels") == {COUNT: 6400}
    nodes = "SELECT count(*), count(DISTINCT capture_stack_id) FROM gputap_graph_node"
    assert sql(path, nodes) == [(6400, 64)]
    assert sql(path, "SELECT sum(is_captured) FROM gputap_call") == [(64 + 16,)]
    tid = int(done.stdout.split()[1])
    assert sql(path, "SELECT tid FROM regions UNION SELECT tid FROM kernels") == [(tid,)]


@pytest.mark.parametrize("mode", ["eager", "graph"])
def test_pytorch_gives_the_same_loss_and_the_kernels_that_its_profiler_counts(
    train, mode, tmp_path
):
    with started(sys.executable, train, f"count-{mode}", 10) as plain:
        done = gputap("run", "-d", tmp_path, "--strict", "--", sys.executable, train, mode, 10)
        _, loss, kernels = plain.finish()[1].splitlines()
    assert loss in done.stdout
    path = only_database(tmp_path)
    assert sum(counts(path, "kernels").values()) == int(kernels)
    assert counts(path, "regions")["step"] == 10


def test_cuda_profiler_start_and_stop_choose_what_is_recorded(workloads, tmp_path):
    gputap(
        "run", "-d", tmp_path, "--capture-range", "cudaProfilerApi", "--", workloads, "profiler", 5
    )
    assert counts(only_database(tmp_path), "kernels") == {COUNT: 10}


def test_capture_ranges_around_a_graph_survive_the_restarts_in_their_pauses(workloads, tmp_path):
    flags = ["--capture-range", "cudaProfilerApi", "--strict"]
    gputap("run", "-d", tmp_path, *flags, "--", workloads, "graph-ranges", 3)
    each = "SELECT count(*) FROM kernels GROUP BY stack_id"
    assert sql(only_database(tmp_path), each) == [(64,)] * 3


def test_a_killed_program_loses_at_most_a_second_of_gpu_work(workloads, tmp_path):
    with started(*GPUTAP, "run", "-q", "-d", tmp_path, "--", workloads, "backlog") as run:
        pid = int(run.read_line().split()[1])
        time.sleep(3)
        os.kill(pid, signal.SIGKILL)
        assert run.finish()[0] == -signal.SIGKILL
    path = only_database(tmp_path)
    ((last_kernel, kernels),) = sql(path, "SELECT max(end), count(*) FROM kernels")
    ((last_call,),) = sql(path, "SELECT max(start) FROM regions")
    assert last_call - last_kernel < 1e9
    launches = counts(path, "regions")["cudaLaunchKernel"]
    assert losses(path) == {"launches_without_gpu_record": launches - kernels}


def test_pc_sampling_under_run_finds_the_strided_access(transpose, tmp_path):
    gputap("run", "-d", tmp_path, "--pc-sampling", "--", transpose, 500)
    hottest = gputap_json("hotspots", tmp_path)["gpu_lines"][0]
    assert "in[column * kSide + row]" in hottest["source_text"]
    assert "pc_samples_unresolved" not in losses(only_database(tmp_path))
