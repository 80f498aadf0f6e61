"""--metrics, against a stand-in for NVML and the stand-in CUDA."""

import os
import signal
import sys
from collections import defaultdict

import numpy as np
import pytest

import gputap as api
from gputap.spool.folder import Spool, find_spools
from gputap.spool.metrics import PROCESS, MetricsWriter, pack, read_rows
from support.cli import GPUTAP, gputap
from support.database import databases, files_under, losses, notes, only_database
from support.paths import BUILT, ROOT
from support.perfetto import pfquery
from support.target import attached, started, wait_for

CUDA_PROGRAM = [sys.executable, ROOT / "tests" / "cuda" / "program.py", BUILT / "cuda"]
GPU_VALUES = {
    "GPU use": {80},
    "GPU memory activity": {20},
    "GPU memory used": {2**35},
    "GPU power": {300.5},
    "GPU clock": {1000},
    "GPU memory clock": {2000},
    "GPU temperature": {60},
    "GPU throttled": {1},
    "GPU throttled by power cap": {1},
    "Memory held": {4096},
}


def with_nvml(mode=""):
    return {**os.environ, "LD_LIBRARY_PATH": str(BUILT / "metrics"), "FAKE_NVML": mode}


def values(path, gpu):
    table, found = api.open(path).table("metrics"), defaultdict(set)
    for name, value, owner in zip(table["name"], table["value"], table["gpu"], strict=True):
        if owner == gpu:
            found[name].add(value)
    return found


def spooled(folder):
    spools = find_spools(folder)
    return read_rows(spools[0]) if spools else np.empty(0, [("source", int), ("time", int)])


def record_gpu_program(folder, mode=""):
    command = [*GPUTAP, "run", "-q", "--metrics", "-d", folder / "out", "--", *CUDA_PROGRAM]
    with started(*command, env=with_nvml(mode)) as target:
        target.ask(f"start({str(folder)!r}), malloc(4096), launch(b'k', 0)")
        wait_for(lambda: PROCESS in spooled(folder)["source"])
        if mode in ("", "mig", "foreign"):
            wait_for(lambda: PROCESS + 2 in spooled(folder)["source"])
        elif mode == "broken":
            wait_for(lambda: files_under(folder, "metrics-gpus.json"))
        assert target.finish()[0] == 0
    return only_database(folder / "out")


def test_the_gpu_with_the_programs_uuid_is_stored_drawn_and_reported(tmp_path):
    path = record_gpu_program(tmp_path)
    assert values(path, gpu=0) == GPU_VALUES
    assert losses(path) == {}
    assert "GPU 0 was throttled by power cap in 100% of its samples" in notes(path)

    trace = api.open(path)
    assert trace.summary().marks == {}
    (tracks,) = pfquery(
        trace.export(directory=tmp_path)[0],
        """SELECT t.name, p.name AS parent, max(value) AS peak FROM counter
           JOIN track t ON t.id = track_id LEFT JOIN track p ON p.id = t.parent_id GROUP BY t.id""",
    )
    drawn = {t["name"]: {t["peak"]} for t in tracks if t["parent"] == "GPU 0 Stand-in"}
    assert drawn == GPU_VALUES
    assert {"Resident memory", "Threads"} <= {track["name"] for track in tracks}
    trace.report(tmp_path / "report.html")
    assert "GPU power (W)" in (tmp_path / "report.html").read_text()


def test_a_mig_instance_gets_the_values_of_its_gpu(tmp_path):
    path = record_gpu_program(tmp_path, "mig")
    assert values(path, gpu=0).keys() == GPU_VALUES.keys() - {"GPU use", "GPU memory activity"}
    assert "no value for GPU 0 of: GPU use, GPU memory activity" in notes(path)


@pytest.mark.parametrize(
    ("mode", "cause"),
    [("foreign", "no GPU with its UUID"), ("stuck", "not answer"), ("broken", "Driver Not Loaded")],
)
def test_a_gpu_without_metrics_is_a_loss_with_its_cause(tmp_path, mode, cause):
    path = record_gpu_program(tmp_path, mode)
    assert losses(path) == {"gpu_metrics": 1}
    assert cause in api.open(path).summary().loss_details["gpu_metrics"]
    assert values(path, gpu=0).keys() == {"Memory held"}
    assert "Resident memory" in values(path, gpu=-1)


def test_cpu_use_adds_up_to_the_cpu_time_and_memory_follows_the_program(tmp_path):
    script = """import time
print(flush=True), input()
held, start = b"x" * (64 << 20), time.process_time()
while time.process_time() < start + 0.3: pass
print(time.process_time(), flush=True), input()"""

    def wait_for_samples():
        count = len(spooled(tmp_path))
        wait_for(lambda: len(spooled(tmp_path)) >= count + 6)

    with started(sys.executable, "-c", script) as target:
        target.read_line()
        with attached(target.pid, tmp_path, "--metrics"):
            wait_for_samples()
            total = float(target.ask())
            wait_for_samples()
    table = api.open(only_database(tmp_path)).table("metrics")
    is_cpu, is_memory = table["name"] == "CPU use", table["name"] == "Resident memory"
    used = np.diff(table["time_ns"][is_cpu]) @ table["value"][is_cpu][:-1] / 100e9
    assert 0.3 <= used <= total + 0.1
    assert 64 << 20 <= np.ptp(table["value"][is_memory]) <= 72 << 20


def test_short_descendants_get_no_database_of_metrics_alone(tmp_path):
    gputap("run", "--metrics", "--strict", "-d", tmp_path, "--", "sh", "-c", "/bin/true; /bin/true")
    assert len(databases(tmp_path)) == 1


def test_a_killed_collector_leaves_its_metrics_to_recover(tmp_path):
    with started(*GPUTAP, "run", "--metrics", "-d", tmp_path, "--", "cat") as run:
        wait_for(lambda: len(spooled(tmp_path)))
        os.killpg(run.pid, signal.SIGKILL)
        run.process.wait()
    gputap("recover", tmp_path)
    assert values(only_database(tmp_path), gpu=-1)["Threads"] == {1}


def test_a_flight_recorder_keeps_only_its_window(tmp_path):
    writer = MetricsWriter(Spool(tmp_path), window=1.0)
    for time in range(0, 10 * 10**9, 10**8):
        writer.append(time, pack(time, PROCESS, {"threads": 1}))
    assert 1e9 <= np.ptp(read_rows(Spool(tmp_path))["time"]) <= 1.3e9
