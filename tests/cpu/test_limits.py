"""Sampling where the machine, the options or a kill get in its way."""

import json
import os
import resource
import signal
import subprocess
import sys

import pytest

import gputap as api
from gputap.spool.folder import find_spools
from gputap.spool.records import Records
from support.cli import GPUTAP, gputap
from support.database import losses, notes, only_database, sql
from support.sampling import C_TARGET, PYTHON_TARGET, RESTRICTED, samples, split_percent, under
from support.target import attached, started, wait_for


def restricted(how, *arguments, **options):
    command = [RESTRICTED, how, *GPUTAP, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options)


def running(folder, *flags):
    return started(
        *GPUTAP, "run", "-q", "-d", folder, "--cpu-sampling", 500, *flags, "--", C_TARGET
    )


def test_without_perf_events_python_stacks_and_states_are_still_sampled(tmp_path):
    command = ["run", "-d", tmp_path, "--cpu-sampling", 500, "--", sys.executable, PYTHON_TARGET]
    done = restricted("no-perf", *command, input="split(1.6)\ncontend(0.2)\n")
    assert "perf events are refused" in done.stderr and "--cap-add PERFMON" in done.stderr
    database = only_database(tmp_path)
    # These are samples of wall time, which a busy machine deals out unevenly.
    assert split_percent(samples(database)) == pytest.approx(75, abs=10)
    native = {f.function for s in samples(database) for f in s.frames if f.kind != "python"}
    assert native <= {"(garbage collection)"}
    asleep = json.loads(done.stdout.splitlines()[-1])[-1]
    assert {s.tid for s in under("sleeper", samples(database, running=False))} == {asleep}


def test_doctor_names_the_obstacle_and_its_remedy():
    checks = json.loads(restricted("no-perf", "doctor", "--json").stdout)["checks"]
    (check,) = (check for check in checks if check["name"] == "native CPU stacks")
    assert not check["ok"] and "seccomp" in check["found"] and "PERFMON" in check["remedy"]


def test_an_ordinary_user_gets_native_stacks(perf, tmp_path):
    def little_locked_memory():
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (65536, 65536))

    if "NO" in next(
        line for line in restricted("no-privileges", "doctor").stdout.split("\n") if "CPU" in line
    ):
        pytest.skip("this machine keeps perf events from ordinary users")
    command = ["run", "-d", tmp_path, "--cpu-sampling", 200, "--", C_TARGET]
    restricted("no-privileges", *command, input="split 300\n", preexec_fn=little_locked_memory)
    database = only_database(tmp_path)
    # Others of this user's processes may have taken all the memory that perf events may lock.
    if "threads_without_native_stacks" in losses(database):
        assert samples(database)
    else:
        assert under("main", under("three_quarters", samples(database)))


@pytest.mark.parametrize("descriptors", [4096, 400, pytest.param(128, marks=pytest.mark.slow)])
def test_hundreds_of_threads_within_the_descriptor_limit(perf, tmp_path, descriptors):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, descriptors))

    with started(C_TARGET) as target:
        target.read_line()
        target.ask("idle 200")
        target.ask("split 40")
        with attached(target.pid, tmp_path, "--cpu-sampling", 200, preexec_fn=limit):
            target.ask("split 300")
            worker = int(target.ask("worker 300"))
        assert target.ask("interruptions") == "0"
    database = only_database(tmp_path)
    assert under("three_quarters", samples(database))
    assert len({s.tid for s in under("idle", samples(database, running=False))}) == 200
    assert any(sample.tid == worker for sample in samples(database))
    if descriptors == 128:
        assert losses(database)["threads_without_native_stacks"] > 100
    elif os.geteuid() == 0:
        assert "threads_without_native_stacks" not in losses(database)
        assert under("worker", samples(database))


def test_the_program_keeps_its_own_descriptor_limit(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 1024))

    command = ["run", "-d", tmp_path, "--cpu-sampling", 100, "--", "sh", "-c", "ulimit -n"]
    assert gputap(*command, preexec_fn=limit).stdout == "256\n"


def spooled(folder):
    files = [path for spool in find_spools(folder) for path in spool.cpu_segments()]
    return sum(len(Records(path.read_bytes()).rows("CpuSample")) for path in files)


def spooled_notes(folder):
    return str([spool.state().notes for spool in find_spools(folder)])


def test_recover_after_a_kill_and_a_sample_of_no_living_thread(perf, tmp_path):
    with running(tmp_path) as run:
        run.read_line()
        run.ask("split 400")
        wait_for(lambda: spooled(tmp_path) > 100)
        os.killpg(run.pid, signal.SIGKILL)
    (path,) = find_spools(tmp_path)[0].cpu_segments()
    stray = Records(path.read_bytes()).rows("CpuSample").fields[:1].copy()
    stray["thread"] = 2**30
    with path.open("ab") as file:
        file.write(stray.tobytes() + stray.tobytes()[:20])
    gputap("recover", tmp_path)
    database = only_database(tmp_path)
    assert under("main", under("three_quarters", samples(database)))
    assert losses(database)["cpu_samples_outside_threads"] == losses(database)["cut_records"] == 1


def test_a_flight_recorder_keeps_only_recent_samples(perf, tmp_path):
    with running(tmp_path, "--flight", "400ms") as run:
        run.read_line()
        run.ask("worker 100")
        first = wait_for(lambda: [p for s in find_spools(tmp_path) for p in s.cpu_segments()])[0]
        run.ask("nap 600")
        wait_for(lambda: not first.exists())
        run.ask("nap 600")
        run.ask("split 100")
        run.finish()
    found = samples(only_database(tmp_path))
    assert under("main", under("three_quarters", found)) and not under("worker", found)


def test_nothing_is_sampled_outside_the_capture_range(perf, tmp_path):
    program = f"""
import gputap, runpy, time
target = runpy.run_path({str(PYTHON_TARGET)!r})
target["one_quarter"]()
time.sleep(0.3)
with gputap.range("wanted"):
    for _ in range(5):
        target["three_quarters"]()
time.sleep(0.3)
target["one_quarter"]()
"""
    flags = ["-d", tmp_path, "--cpu-sampling", 500, "--capture-range", "wanted"]
    gputap("run", *flags, "--", sys.executable, "-c", program)
    database = only_database(tmp_path)
    found = samples(database)
    assert under("three_quarters", found) and not under("one_quarter", found)
    ((start, end),) = sql(database, "SELECT start, end FROM regions WHERE name = 'wanted'")
    (thread,) = api.open(database).hotspots().threads
    assert thread.waiting_ns - thread.waiting_for_cpu_ns <= end - start


def test_sampling_begins_after_the_delay_and_stops_at_the_size_limit(perf, tmp_path):
    with running(tmp_path, "--delay", "200ms", "--max-size", "8K") as run:
        run.read_line()
        wait_for(lambda: run.ask("split 40") and "size limit" in spooled_notes(tmp_path))
        run.finish()
    database = only_database(tmp_path)
    ((resumed,),) = sql(database, 'SELECT "end" FROM gputap_pause')
    assert min(sample.time for sample in samples(database)) > resumed
    assert "size limit" in notes(database)
