"""GPUTAP_CYCLES=100 makes these the soak that docs/performance.md reports."""

import itertools
import os
import signal
import sys
import time
from collections import Counter

import pytest

from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.capture.collect.finishing import finish_spools
from gputap.store.reader import read_database
from support.cli import GPUTAP, gputap
from support.database import counts, losses, notes, only_database, sql
from support.hostile import record
from support.target import attached, started

pytestmark = [pytest.mark.gpu, pytest.mark.timeout(500)]
CYCLES = int(os.environ.get("GPUTAP_CYCLES", "4"))


def ends_well(target):
    status, output = target.finish(signal.SIGTERM)
    assert status == 0, output


def test_attach_samples_a_program_whose_modules_were_loaded_long_before(transpose, tmp_path):
    modes = ["continuous", "per-dispatch"]
    with started(transpose, 0) as target:
        target.read_line()
        spools = [
            record(target.pid, tmp_path, 0.25, pc_sampling=True, pc_sampling_mode=modes[n % 2])
            for n in range(CYCLES)
        ]
        ends_well(target)
    total = Counter()
    for number, (path,) in enumerate(map(finish_spools, spools)):
        found = gpu_hotspots(read_database(path))
        assert "in[column * kSide + row]" in found.gpu_lines[0].source_text
        assert len({line.kernel for line in found.gpu_lines}) == 3
        resolved = sum(row.samples for row in found.gpu if row.instruction and row.source)
        assert resolved >= 0.99 * found.gpu_samples
        assert "CUPTI" not in notes(path)
        if number % 2:
            strays = """SELECT count(*) FROM gputap_pc_sample s LEFT JOIN kernels k
                USING (dispatch_id, stack_id) WHERE k.id IS NULL"""
            assert sql(path, strays) == [(0,)]
        total.update(losses(path), samples=found.gpu_samples, resolved=resolved)
    print(total)


def test_no_kernel_loses_its_samples_to_a_launch_under_way_at_the_attach(workloads, tmp_path):
    with started(workloads, "variety") as target:
        target.read_line()
        spools = [record(target.pid, tmp_path, 0.02, pc_sampling=True) for _ in range(CYCLES)]
        ends_well(target)
    for (path,) in map(finish_spools, spools):
        assert len({row.kernel for row in gpu_hotspots(read_database(path)).gpu}) == 6


TURNS = {
    "plain": [{}],
    "sync_ids": [{"sync_ids": True}],
    "mixed": [{}, {"sync_ids": True}, {}, {"pc_sampling": True}],
}


@pytest.mark.parametrize(
    ("mode", "turns"),
    [
        *(("chain", turns) for turns in TURNS),
        *((mode, "mixed") for mode in ("capture", "threads", "driver", "poll")),
        *((mode, "mixed") for mode in ("crowd", "sparse-crowd", "graph-crowd")),
        *((mode, "mixed") for mode in ("graphs-poller", "graph-sparse-crowd")),
    ],
)
def test_toggling_changes_no_result(workloads, mode, turns, tmp_path):
    options = itertools.islice(itertools.cycle(TURNS[turns]), CYCLES)
    with started(workloads, mode) as target:
        target.read_line()
        spools = [record(target.pid, tmp_path, 0.1, **chosen) for chosen in options]
        ends_well(target)
    assert all(counts(path, "kernels") for found in spools for path in finish_spools(found))


def test_a_graph_loop_survives_with_all_its_kernels_recorded(workloads, tmp_path):
    with started(workloads, "graph") as target:
        target.read_line()
        spools = [
            record(target.pid, tmp_path, 0.15, pc_sampling=True) for _ in range(min(CYCLES, 20))
        ]
        ends_well(target)
    for (path,) in map(finish_spools, spools):
        each = "SELECT count(*) FROM kernels WHERE stack_id GROUP BY stack_id"
        launches = sql(path, each)
        assert set(launches) == {(64,)}
        assert len(launches) == counts(path, "regions")["cudaGraphLaunch"]
        assert "launches_without_gpu_record" not in losses(path)
        assert losses(path)["pc_samples_without_pc"] > 0
        assert "CUPTI" not in notes(path)


def test_attach_resolves_a_triton_kernel_in_a_training_loop(train, tmp_path):
    with started(sys.executable, train, "eager", 0) as target:
        target.read_line()
        spools = [record(target.pid, tmp_path, 1, pc_sampling=True) for _ in range(3)]
        ends_well(target)
    for (path,) in map(finish_spools, spools):
        found = gpu_hotspots(read_database(path))
        assert "tl.load" in next(n.source_text for n in found.gpu_lines if n.kernel == "smooth")
        assert sum(row.samples for row in found.gpu if row.instruction) >= 0.99 * found.gpu_samples
        assert counts(path, "kernels")["smooth"] > 10


def profile(target):
    """The kernels of one step, by torch.profiler."""
    target.process.send_signal(signal.SIGWINCH)
    return int(target.read_line())


def test_torch_profiler_works_after_us_and_then_we_work_or_refuse_plainly(train, tmp_path):
    with started(sys.executable, train, "eager", 0) as target:
        target.read_line()
        finish_spools(record(target.pid, tmp_path / "before", 0.15))
        kernels = profile(target)
        assert kernels > 5
        after = gputap(
            "attach", target.pid, "--duration", 0.3, "-d", tmp_path / "after", status=None
        )
        print(after.stderr)
        if after.returncode:
            assert "another CUPTI client" in after.stderr
        else:
            assert counts(only_database(tmp_path / "after"), "kernels")
        assert profile(target) == kernels
        ends_well(target)


def test_torch_profiler_during_a_recording_works_and_is_reported(train, tmp_path):
    with started(sys.executable, train, "eager", 0) as target:
        target.read_line()
        with attached(target.pid, tmp_path):
            time.sleep(0.5)
            kernels = profile(target)
            time.sleep(0.5)
        assert kernels > 5
        assert profile(target) == kernels
        ends_well(target)
    assert "gpu_records_taken" in losses(only_database(tmp_path))
    assert counts(only_database(tmp_path), "kernels")["smooth"] > 10


def test_standby_is_reached_and_shows_nvtx(train, tmp_path):
    with started(*GPUTAP, "run", "--standby", "--", sys.executable, train, "eager", 0) as target:
        target.read_line()
        (path,) = finish_spools(record(target.pid, tmp_path, 0.3))
        ends_well(target)
    assert counts(path, "regions")["step"] > 3
    assert counts(path, "kernels")["smooth"] > 3
