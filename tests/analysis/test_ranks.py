import json

import distributed
import pytest

from gputap.api import Trace
from gputap.model import collective_library
from support.cases import case, kernel, rank_events, rank_header, save
from support.cli import gputap, gputap_json
from support.foreign import kineto_event, write_json
from support.job import ALL_REDUCE, END_SKEW_NS, MS, TRANSFER_NS, simulate, write_job


def assert_clocks(found, job):
    for rank in found.ranks:
        error = abs(rank.clock_offset_ns - (job[rank.rank].offset - job[0].offset))
        assert error <= min(rank.clock_error_ns, 2 * END_SKEW_NS)
        assert rank.clock_error_ns < 3 * TRANSFER_NS


@pytest.mark.parametrize("size", [4, 32, pytest.param(1024, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("slow", "kind"), [("gemm", "kernel"), ("load", "range")])
def test_offsets_and_the_straggler(tmp_path, size, slow, kind):
    job = simulate(size, seed=size, late=size - 1, slow=slow)
    found = Trace(write_job(job, tmp_path)).ranks()
    assert_clocks(found, job)
    assert (found.straggler, found.cause.kind, found.cause.name) == (size - 1, kind, slow)
    assert (found.ranks[1].clock_offset_ns, found.ranks[1].clock_error_ns) == (0, 0)
    for collective in found.collectives:
        assert collective.transfer_ns == pytest.approx(TRANSFER_NS, abs=3 * END_SKEW_NS)
        assert collective.waiting_ns > 2 * MS
    assert found.ranks[-1].waiting_ns == 0
    assert found.ranks[0].waiting_ns == pytest.approx(12 * 3 * MS, rel=0.1)


@pytest.mark.parametrize("seed", range(8))
def test_jitter_is_no_straggler(tmp_path, seed):
    job = simulate(2 + seed, seed, steps=3 + 2 * seed, per_host=1)
    found = Trace(write_job(job, tmp_path)).ranks()
    assert (found.straggler, found.ambiguous) == (None, [])
    assert_clocks(found, job)


def test_traces_that_begin_at_different_steps(tmp_path):
    job = simulate(4, late=2, steps=20)
    del job[2].kernels[:6], job[2].kernels[-2:], job[0].kernels[:2]
    found = Trace(write_job(job, tmp_path)).ranks()
    assert (found.straggler, found.ranks[0].matched) == (2, 16)
    assert_clocks(found, job)


def test_hosts_that_only_share_a_name(tmp_path):
    job = simulate(4, per_host=1)
    for rank in job:
        rank.host = "localhost"
    assert_clocks(Trace(write_job(job, tmp_path)).ranks(), job)


def test_several_communicators_match_by_name_and_sequence(tmp_path):
    job = simulate(16, late=9, group=4, per_host=1)
    found = Trace(write_job(job, tmp_path, is_labelled=True, has_streams=True)).ranks()
    assert (found.straggler, found.ambiguous, len(found.collectives)) == (9, [], 8 * 12)
    assert_clocks(found, job)


@pytest.mark.parametrize("has_streams", [True, False])
def test_several_communicators_with_no_names_are_ambiguous(tmp_path, has_streams):
    job = simulate(16, late=9, group=4, per_host=1)
    found = Trace(write_job(job, tmp_path, has_streams=has_streams)).ranks()
    assert (found.straggler, found.ranks[1].clock_offset_ns) == (None, None)
    assert "ambiguous" in found.ambiguous[0]


def test_pytorch_traces_give_rank_communicator_and_sequence(tmp_path):
    job = simulate(4, late=1, group=2, per_host=1)
    for number, rank in enumerate(job):
        events = []
        for name, start, end, group, sequence in rank.kernels:
            told = {"Collective name": "allreduce", "Process Group Name": group, "Seq": sequence}
            times = (start + rank.offset) / 1000, (end - start) / 1000
            events.append(
                kineto_event("kernel", name, *times, 0, 7, **(told if name == ALL_REDUCE else {}))
            )
        trace = {"distributedInfo": {"rank": number}, "traceEvents": events}
        write_json(tmp_path / f"{number}.json", trace)
    found = Trace(tmp_path).ranks()
    assert (found.straggler, found.cause.name) == (1, "gemm")
    assert_clocks(found, job)


@pytest.fixture(scope="module")
def damaged_job(tmp_path_factory):
    folder = write_job(simulate(8, late=5), tmp_path_factory.mktemp("job"))
    (folder / "7_results.db").unlink()
    (folder / "2_results.db").write_bytes((folder / "2_results.db").read_bytes()[:50_000])
    return folder


def test_damaged_and_missing_ranks_are_reported_and_the_rest_count(damaged_job):
    done = gputap("ranks", damaged_job, "--json")
    found = json.loads(done.stdout)
    assert (found["straggler"], found["missing"], len(found["ranks"])) == (5, [2, 7], 6)
    assert "2_results.db" in found["damaged"][0]
    assert "missing ranks: 2,7" in done.stderr
    assert "Rank 5 is the straggler" in gputap("ranks", damaged_job, "--rank", "3-6").stdout


@pytest.mark.slow
def test_a_dask_cluster_gives_the_local_answer(damaged_job):
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **options) as cluster:
        for command, trace in (("ranks", damaged_job), ("why", damaged_job / "[345]*.db")):
            remote = gputap_json(command, trace, "--scheduler", cluster.scheduler_address)
            assert remote == gputap_json(command, trace)


def test_the_corpus_has_two_ranks_of_a_larger_job(corpus):
    found = gputap_json("ranks", corpus / "kineto" / "cuda-rank*")
    assert [(rank["rank"], rank["collectives"]) for rank in found["ranks"]] == [(0, 10), (1, 10)]
    assert (found["straggler"], len(found["missing"])) == (None, 126)
    assert "2 streams" in found["ambiguous"][0]


@pytest.mark.parametrize(
    ("name", "late_ms"), [("merged-ranks", 60), ("custom-allreduce", 60), ("repeat-cycles", 120)]
)
def test_the_traces_that_serving_and_training_jobs_leave(tmp_path, name, late_ms):
    found = Trace(case(name, tmp_path)).ranks()
    assert (found.straggler, found.cause.name, found.notes) == (1, "load", [])
    assert found.ranks[1].late_ns == late_ms * MS
    assert [rank.clock_offset_ns for rank in found.ranks] == [0] * 4


def test_the_verdict_adds_up_the_cycles_of_a_rank(tmp_path):
    folder = case("repeat-cycles", tmp_path)
    with pytest.warns(match="2 runs"):
        gpus = Trace(folder).why().gpus
    cycles = [Trace(path).why().gpus[0] for path in (folder / "dir").glob("host_100.*")]
    assert [gpu.rank for gpu in gpus] == [0, 1, 2, 3]
    assert gpus[0].busy_ns == sum(cycle.busy_ns for cycle in cycles)


@pytest.mark.parametrize("cycle", [0, 1])
def test_a_cycle_that_one_rank_lacks_is_left_out(tmp_path, cycle):
    folder = case("repeat-cycles", tmp_path)
    (folder / "dir" / f"host_102.{cycle}.pt.trace.json").unlink()
    found = Trace(folder).ranks()
    assert [(rank.clock_offset_ns, rank.matched) for rank in found.ranks] == [(0, 20)] * 4
    assert found.notes[0].startswith("left out 3 traces")


def test_of_two_runs_in_one_folder_the_later_counts(tmp_path):
    for run, late in enumerate((1, 3)):
        for rank in range(4):
            events = rank_events(rank, start=(run + 1) * 10**8, late_rank=late)
            pid = {"pid": 200 + (run + rank) % 2}
            save(tmp_path / f"{run}-{rank}.json", [e | pid for e in events], **rank_header(rank))
    found = Trace(tmp_path).ranks()
    assert (found.straggler, {rank.clock_offset_ns for rank in found.ranks}) == (3, {0})


def test_each_library_is_matched_by_itself(tmp_path):
    for rank in range(4):
        events = rank_events(rank, "void sglang::cross_device_reduce_1stage<half, 4>(int)")
        gather = kernel("ncclDevKernel_AllGather_RING_LL", 2 * 10**6, 50, 999, rank, stream=9)
        save(tmp_path / f"{rank}.json", [*events, gather], **rank_header(rank))
    found = Trace(tmp_path).ranks()
    assert (found.straggler, found.ambiguous, len(found.collectives)) == (1, [], 21)


@pytest.mark.parametrize(
    ("name", "library"),
    [
        ("ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)", "NCCL"),
        ("void aiter::cross_device_reduce_2stage<__hip_bfloat16, 8>(aiter::RankData*)", "custom"),
        ("_ZN4vllm26cross_device_reduce_1stageI6__halfLi2EEEvPNS_8RankDataE", "custom"),
        ("void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>()", "custom"),
        ("void deep_ep::internode_ll::dispatch<true, 7168>(void*)", "DeepEP"),
        ("void deep_ep::intranode::cached_notify_combine<8>(void**)", "DeepEP"),
        ("void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)", None),
        ("triton_poi_fused_add_all_reduce_0", None),
        ("block_all_reduce_sum_f32_kernel(float*)", None),
        ("void softmax<vllm::AllReduce<4> >(float*)", None),
    ],
)
def test_which_kernels_communicate(name, library):
    assert collective_library(name) == library


def test_every_window_of_a_real_job_has_its_straggler(recordings):
    trace = Trace(recordings / "ddp")
    whole = trace.ranks()
    assert (whole.straggler, whole.cause.kind) == (2, "host")
    assert "jobs.py:85" in whole.cause.name
    times = sorted(collective.start_ns for collective in whole.collectives)
    for first in range(6, 66, 11):
        found = trace.select(times[first] + 7 * MS, times[first + 14]).ranks()
        assert (found.straggler, {rank.clock_offset_ns for rank in found.ranks}) == (2, {0})


def test_workers_take_the_window_of_the_whole_host(recordings):
    found = gputap_json("ranks", recordings / "ddp", "--start", "80%", "--end", "90%")
    assert found == json.loads(Trace(recordings / "ddp").select("80%", "90%").ranks().to_json())
    assert (found["straggler"], found["damaged"]) == (2, [])
