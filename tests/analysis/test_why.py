"""The verdict on real jobs, whose truths are known, and on loops with one fault each."""

import re

import pytest

from gputap.analysis.graph import windows
from gputap.api import Trace
from gputap.model import GARBAGE_COLLECTION
from gputap.store import reader
from gputap.store.stacks import Frame, own_python_line
from support.cases import case
from support.cli import gputap
from support.loops import MS, US, loop
from support.recording import recording


def kinds(verdict):
    return [finding.kind for finding in verdict.findings]


def busy_share(verdict):
    (gpu,) = verdict.gpus
    assert gpu.busy_ns + sum(gpu.idle_ns.values()) == verdict.length_ns
    return gpu.busy_ns / verdict.length_ns


def test_train_has_three_faults_that_its_kernels_names_show(recordings):
    verdict = Trace(recordings / "train_results.db").why()
    assert (verdict.step_count, verdict.bound) == (16, "gpu")
    steps = verdict.length_ns / verdict.step_ns
    costs = {finding.kind: finding.cost_ns / steps / MS for finding in verdict.findings}
    # Of the 48 ms in elementwise kernels, the optimizer has 13.
    expected = {"elementwise": 35, "unaligned_gemm": 25, "unfused_optimizer": 13}
    assert costs == pytest.approx(expected, rel=0.1)
    assert re.search(r"Gain:  about 18\.\d+ ms a step \(15%\)", str(verdict))
    assert "--pc-sampling" not in str(verdict)
    assert str(verdict).startswith("A step takes 117.")


def test_decode_is_not_blamed_for_the_tracer(recordings):
    verdict = Trace(recordings / "decode_results.db").why()
    assert (verdict.bound, set(kinds(verdict))) == ("gpu", {"elementwise"})
    assert verdict.untraced_step_ns == pytest.approx(1.29 * MS, rel=0.1)
    assert next(iter(verdict.gpus[0].idle_ns)) == "overhead"
    assert {w.kind for w in verdict.warnings} >= {"impossible_kernels", "tracer_overhead"}


def test_generate_is_launch_bound_and_nothing_else(recordings):
    verdict = Trace(recordings / "generate_results.db").why()
    assert (verdict.bound, kinds(verdict)) == ("cpu", ["launch_bound"])


def test_ddp_waits_for_the_rank_that_sleeps(recordings):
    verdict = Trace(recordings / "ddp").why()
    first = verdict.findings[0]
    assert (verdict.bound, first.kind, first.rank) == ("straggler", "straggler", 2)
    assert first.gain_ns / verdict.step_count == pytest.approx(33 * MS, rel=0.15)
    assert "jobs.py:85" in first.where
    assert kinds(verdict) == ["straggler"]
    assert "shared_gpu" in {warning.kind for warning in verdict.warnings}
    assert verdict.startup.cost_ns > 7000 * MS
    assert "ncclCommInit" not in str(verdict)
    assert "loader" not in str(verdict)


@pytest.mark.parametrize(
    ("name", "where", "cost"),
    [("spread.json", "layer", 36 * MS), ("tail.json", "save_results", 99 * MS)],
)
def test_a_large_idle_share_has_a_finding(tmp_path, name, where, cost):
    first = Trace(case("idle-without-finding", tmp_path) / name).why().findings[0]
    assert (first.kind, first.where) == ("host", where)
    assert first.cost_ns == pytest.approx(cost, rel=0.01)


def test_rows_that_are_not_gpu_work_give_no_warning(tmp_path):
    verdict = Trace(case("nsight-false-loss", tmp_path) / "t.sqlite").why()
    assert verdict.warnings == []
    assert "lost" not in str(verdict).lower()


def test_an_untimed_kernel_is_a_loss_and_not_fifty_idle_years(tmp_path):
    verdict = Trace(case("zero-timestamp", tmp_path) / "t.json").why()
    assert busy_share(verdict) == pytest.approx(0.89, abs=0.01)
    assert verdict.length_ns == pytest.approx(10 * MS, rel=0.01)
    assert "lost_work" in [warning.kind for warning in verdict.warnings]


def test_launches_with_no_kernels_give_a_warning_and_no_all_clear(tmp_path):
    folder = case("launches-without-kernels", tmp_path)
    for name in ("some.json", "none.json"):
        verdict = Trace(folder / name).why()
        assert [warning.kind for warning in verdict.warnings] == ["missing_kernels"]
        assert verdict.bound is None
        assert "Nothing stands out" not in str(verdict)


def train(job, steps=24, load=0, copies=False, kernel="mine"):
    for _ in range(steps):
        job.compute(load)
        if copies:
            job.copy_in()
        job.launch(kernel, 3 * MS)
        job.launch("adam", 100 * US)
        job.synchronize()


@pytest.mark.parametrize(("load_ms", "bound"), [(0.3, "gpu"), (1.5, "partly_cpu"), (5, "cpu")])
def test_a_job_is_cpu_bound_once_its_gpu_waits_longer_than_it_works(tmp_path, load_ms, bound):
    with loop(tmp_path / "t.db") as job:
        train(job, load=int(load_ms * MS))
    assert Trace(tmp_path / "t.db").why().bound == bound


def test_a_cost_that_only_some_steps_have_is_spread_over_all(tmp_path):
    with loop(tmp_path / "t.db") as job:
        for _ in range(10):
            train(job, steps=3)
            train(job, steps=1, load=20 * MS)
    verdict = Trace(tmp_path / "t.db").why()
    assert (verdict.step_ns, verdict.mean_step_ns) == pytest.approx((3.1 * MS, 8.1 * MS), rel=0.05)
    text = " ".join(str(verdict).split())
    assert "The steps are uneven: their mean is 8." in text
    assert float(re.search(r"Gain: about ([\d.]+) ms a step", text)[1]) == pytest.approx(5, rel=0.1)


def test_one_long_hold_is_not_taken_from_the_median_step(tmp_path):
    with loop(tmp_path / "t.db") as job:
        train(job, steps=12)
        job.trace.writer.insert("gputap_pause", start=job.now, end=job.now + 40 * MS, is_hold=1)
        job.compute(40 * MS)
        train(job, steps=12)
    verdict = Trace(tmp_path / "t.db").why()
    assert verdict.mean_step_ns > 4.5 * MS
    untraced = verdict.untraced_step_ns, verdict.untraced_mean_step_ns
    assert untraced == pytest.approx((3.1 * MS, 3.1 * MS), rel=0.01)


def test_start_up_and_teardown_are_reported_apart(tmp_path):
    with loop(tmp_path / "t.db") as job:
        with job.range("load_weights"):
            job.compute(900 * MS)
        job.launch("fill", 10 * US)
        job.launch("mine", 50 * MS)
        job.launch("adam", 100 * US)
        job.synchronize()
        train(job)
        with job.range("save"):
            job.compute(30 * MS)
    verdict = Trace(tmp_path / "t.db").why()
    assert (verdict.step_count, verdict.bound, kinds(verdict)) == (24, "gpu", ["slow_kernel"])
    assert busy_share(verdict) > 0.99
    assert (verdict.startup.where, verdict.teardown.where) == ("load_weights", "save")
    assert verdict.startup.cost_ns == pytest.approx(950 * MS, rel=0.001)


@pytest.mark.parametrize("has_loader", [True, False])
def test_loader_advice_needs_a_loader(tmp_path, has_loader):
    with loop(tmp_path / "t.db") as job:
        if has_loader:
            job.trace.writer.insert("rocpd_info_thread", id=9, tid=9, name="pt_data_pin")
        train(job, load=5 * MS, copies=True)
    first = Trace(tmp_path / "t.db").why().findings[0]
    assert first.kind == "input"
    assert first.gain_ns == pytest.approx(23 * 5 * MS, rel=0.02)
    assert ("workers" in first.advice) == has_loader


def test_the_programs_own_kernel_is_a_finding_with_the_flags_that_tell_more(tmp_path):
    with loop(tmp_path / "t.db") as job:
        train(job, kernel="mine(float*)")
    (finding,) = Trace(tmp_path / "t.db").why().findings
    assert (finding.where, finding.follow_up) == ("mine(float*)", "--counters")
    assert "--pc-sampling" in finding.advice


@pytest.mark.parametrize(
    ("kernel", "kernel_class"),
    [
        ("nvjet_sm90_tst_64x8_64x16_4x1_v_bz_TNT", "gemm"),
        ("Cijk_Ailk_Bljk_HHS_BH_MT128x128x32", "gemm"),
        ("void at::native::reduce_kernel<512, 1>(int)", "reduction"),
    ],
)
def test_that_a_librarys_kernel_takes_the_time_is_no_fault(tmp_path, kernel, kernel_class):
    with loop(tmp_path / "t.db") as job:
        train(job, kernel=kernel)
    verdict = Trace(tmp_path / "t.db").why()
    assert (verdict.findings, next(iter(verdict.classes))) == ([], kernel_class)


def test_a_flag_that_was_on_is_not_advised(tmp_path):
    with loop(tmp_path / "t.db") as job:
        writer = job.trace.writer
        stack = writer.stacks.add([Frame("main", "train.py", 3)])
        writer.insert("gputap_cpu_sample", tid=2, timestamp=5, call_stack_id=stack, weight_ns=MS)
        writer.note("pc_sampling", "another process holds the counters")
        writer.lose("counters_refused", 1, "another process holds the counters")
        train(job, load=5 * MS)
    verdict = Trace(tmp_path / "t.db").why()
    assert kinds(verdict) == ["host", "slow_kernel"]
    assert not any("--" in finding.advice for finding in verdict.findings)


def test_a_synchronization_is_blamed_for_the_launches_that_it_exposes(tmp_path):
    with loop(tmp_path / "t.db") as job:
        for _ in range(24):
            for number in range(40):
                job.compute(50 * US)
                job.launch(f"small{number}", 5 * US)
            job.launch("large", 10 * MS)
            job.synchronize(line=7)
    verdict = Trace(tmp_path / "t.db").why()
    assert kinds(verdict) == ["slow_kernel", "synchronization"]
    assert verdict.findings[1].where == "cudaDeviceSynchronize, main (train.py:7)"


def test_windows_add_up_to_the_whole(tmp_path, monkeypatch):
    with loop(tmp_path / "t.db", jitter=0.05) as job:
        job.launch("fill", US)
        job.compute(300 * MS)
        train(job, steps=400, load=2 * MS)
    whole = Trace(tmp_path / "t.db").why()
    monkeypatch.setattr(reader, "PART_ROWS", 128)
    monkeypatch.setattr(windows, "WINDOW_PARTS", 3)
    parted = Trace(tmp_path / "t.db").why()
    assert (parted.gpus, parted.step_ns, parted.startup) == (
        whole.gpus,
        whole.step_ns,
        whole.startup,
    )
    assert [(f.kind, f.cost_ns) for f in parted.findings] == [
        (f.kind, f.cost_ns) for f in whole.findings
    ]
    assert parted.findings[0].gain_ns == pytest.approx(whole.findings[0].gain_ns, rel=0.01)


@pytest.mark.parametrize("part_rows", [2048, 1 << 16])
def test_a_selection_keeps_the_gain_of_a_job_whose_cpu_runs_ahead(h100, monkeypatch, part_rows):
    monkeypatch.setattr(reader, "PART_ROWS", part_rows)
    selected = Trace(h100("unaligned_gemm")).select("step#14", "step#16")
    (finding,) = (verdict := selected.why()).findings
    # The fix took the step from 26.7 to 9.6 ms.
    assert finding.gain_ns / verdict.length_ns == pytest.approx(0.64, abs=0.03)
    replay = selected.whatif({"cutlass": 2})
    assert replay.predicted_ns / replay.baseline_ns == pytest.approx(1 - 0.76 / 2, abs=0.03)


def test_a_fault_that_all_ranks_share_is_one_finding(tmp_path):
    for rank in range(3):
        with loop(tmp_path / f"{rank}.db", pid=100 + 10 * rank, rank=rank) as job:
            train(job, load=(5 + rank) * MS)
    verdict = Trace(tmp_path).why()
    assert kinds(verdict) == ["host", "slow_kernel"]
    assert (verdict.findings[0].rank, verdict.findings[0].ranks) == (2, [0, 1, 2])
    assert "(rank 2 and 2 others)" in gputap("why", tmp_path).stdout


def sample(job, thread, ns, *frames, **state):
    """The thread is in these frames for `ns` from now."""
    writer = job.trace.writer
    every = [job.now] if state.get("is_running") == 0 else range(job.now + MS, job.now + ns, 2 * MS)
    for time in every:
        place = {"tid": thread, "timestamp": time, "call_stack_id": writer.stacks.add(frames)}
        writer.insert("gputap_cpu_sample", **place, weight_ns=ns // len(every), **state)


@pytest.mark.parametrize("collector", [1, 2])
def test_garbage_collection_in_any_thread_is_named_with_its_line(tmp_path, collector):
    with loop(tmp_path / "t.db") as job:
        for number in range(40):
            if number % 8 == 7:
                frames = Frame("keep", "train.py", 9), GARBAGE_COLLECTION
                sample(job, collector, 60 * MS, *frames, is_running=1, holds_gil=1)
                if collector != 1:
                    sample(job, 1, 60 * MS, is_running=0, holds_gil=0, wants_gil=1)
                job.compute(60 * MS)
            train(job, steps=1, kernel="nvjet_gemm")
    (finding,) = Trace(tmp_path / "t.db").why().findings
    assert (finding.kind, finding.where) == ("garbage_collection", "keep (train.py:9)")
    assert finding.gain_ns == pytest.approx(300 * MS, rel=0.01)


@pytest.mark.parametrize(("wants_gil", "kind"), [(1, "gil_contention"), (0, "host")])
def test_a_busy_thread_is_blamed_only_if_the_gil_is_waited_for(tmp_path, wants_gil, kind):
    with loop(tmp_path / "t.db") as job:
        job.trace.writer.insert("rocpd_info_thread", id=9, tid=9, name="scorer")
        for _ in range(24):
            sample(job, 9, 10 * MS, Frame("score", "log.py", 4), is_running=1, holds_gil=1)
            waiting = {"is_running": 0, "holds_gil": 0, "wants_gil": wants_gil}
            sample(job, 1, 10 * MS, Frame("main", "train.py", 7), **waiting)
            train(job, steps=1, load=10 * MS, kernel="nvjet_gemm")
    (finding,) = Trace(tmp_path / "t.db").why().findings
    where = "thread scorer, score (log.py:4)" if wants_gil else "main (train.py:7)"
    assert (finding.kind, finding.where) == (kind, where)


@pytest.mark.parametrize(
    ("files", "own"),
    [
        (
            ["a.py", "/site-packages/torch/x.py", "/tmp/torchinductor_me/ab/c.py", "<string>"],
            "a.py",
        ),
        (["<string>", "/site-packages/torch/x.py", "/tmp/torchinductor_me/ab/c.py"], "<string>"),
        (["a.py", "/site-packages/torch/fx.py", "<eval_with_key>.3"], "a.py"),
        (["a.py", "<string>"], "<string>"),
    ],
)
def test_generated_code_is_not_the_programs_own(files, own):
    assert own_python_line([Frame("f", file, 1) for file in files]).file == own


def test_cupys_chains_of_ufuncs_are_told_with_its_own_way_to_fuse_them(tmp_path):
    names = ["cupy_add__float64_float64_float64"] * 3 + ["cupy_copy__float64_float64", "cupy_max"]
    with recording(tmp_path / "t.db") as trace:
        for number, name in enumerate(names * 30):
            launch = trace.call("cuLaunchKernel", number * 10_000, number * 10_000 + 5000)
            trace.kernel(name, 10_000 + number * 500_000, 510_000 + number * 500_000, launch)
    (finding,) = Trace(tmp_path / "t.db").why().findings
    assert (finding.kind, finding.cost_ns) == ("elementwise", 120 * 500_000)
    assert "cupy.fuse" in finding.advice
