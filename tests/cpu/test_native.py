"""Samples of C programs."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

import gputap as api
from support.cli import gputap, gputap_json
from support.database import losses, only_database, sql
from support.paths import BUILT
from support.perfetto import pfquery
from support.sampling import C_TARGET, FIRST, SECOND, run_sampled, samples, split_percent, under
from support.target import attached, started

pytestmark = pytest.mark.usefixtures("perf")
# Each of its 20 phases is off by at most one sample in 500. With short phases the share is left to
# chance once the program is preempted, and has a standard error of 2 points.
LONG_SPLIT = ["quarter 25", "split 1000"]


@pytest.fixture(scope="module")
def recording(perf, tmp_path_factory):
    plugins = [f"plugin 60 in_first {FIRST}", f"plugin 120 in_second {SECOND}"]
    lines = ["worker 200", "nap 700", "descend 20", "descend 50", "signal"]
    return run_sampled(
        tmp_path_factory.mktemp("native"), [C_TARGET], [*LONG_SPLIT, *lines, *plugins, *plugins]
    )


def test_run_measures_a_known_split(recording):
    found = samples(recording[0])
    assert split_percent(found) == pytest.approx(75, abs=3)
    hot = gputap_json("hotspots", recording[0])["cpu"]
    (total,) = (row["total"] for row in hot if row["function"] == "three_quarters")
    assert total == len(under("three_quarters", found))
    assert hot[0]["function"] == "spin" and "spin.h:" in hot[0]["source"]


def test_attach_measures_it_too_and_keeps_its_own_threads_out(tmp_path):
    with started(C_TARGET) as target:
        target.read_line()
        with attached(target.pid, tmp_path, "--cpu-sampling", 500):
            for line in LONG_SPLIT:
                target.ask(line)
    database = only_database(tmp_path)
    assert split_percent(samples(database)) == pytest.approx(75, abs=3)
    assert sql(database, "SELECT count(*) FROM gputap_thread WHERE is_tool") != [(0,)]
    assert [thread.system_tid for thread in api.open(database).hotspots().threads] == [target.pid]


def test_stacks_are_whole_with_inlined_frames_and_lines(recording):
    found = [s for s in under("three_quarters", samples(recording[0])) if s.names[-1] == "spin"]
    assert found
    for sample in found:
        assert sample.names[0] == "_start"
        assert sample.names[-4:] == ["main", "split", "three_quarters", "spin"]
    *_, split, _, spin = found[0].frames
    assert (split.kind, spin.kind, Path(spin.file).name) == ("native", "inlined", "spin.h")
    assert "three_quarters();" in Path(split.file).read_text().splitlines()[split.line - 1]


def test_a_signal_handler_is_unwound_to_what_it_interrupted(recording):
    found = under("handler", samples(recording[0]))
    assert found and all({"raise", "main"} <= set(sample.names) for sample in found)


def test_a_stack_deeper_than_the_copy_is_marked_and_counted(recording):
    deep = under("descend", samples(recording[0]))
    cut = under("(outer frames unknown)", deep)
    assert 21 in {sample.names.count("descend") for sample in under("main", deep)}
    # On the way down, the copy may also end within `main`.
    assert under("spin", cut) and not under("main", under("spin", cut))
    assert not under("_start", cut)
    assert losses(recording[0])["cpu_stacks_cut"] >= len(cut)


def test_libraries_that_reuse_one_address_keep_their_samples(recording):
    database, answers = recording
    assert len(set(answers[-4:])) == 1
    found = under("in_plugin", samples(database))
    first, second = under("in_first", found), under("in_second", found)
    assert len(second) / len(first) == pytest.approx(2, rel=0.25)
    assert {f.module for s in second for f in s.frames if f.function == "in_second"} == {SECOND}


def test_samples_bear_the_threads_own_id_and_lie_in_its_life(recording):
    database, answers = recording
    found = under("worker", samples(database))
    assert {sample.tid for sample in found} == {int(answers[2])}
    worker = api.open(database).threads().find(system_tid=int(answers[2]))
    assert worker.name == "worker" and all(worker.is_valid(sample.time) for sample in found)


def test_running_and_waiting_time(recording):
    database, answers = recording
    times = {thread.system_tid: thread for thread in api.open(database).hotspots().threads}
    worker = times.pop(int(answers[2]))
    (main,) = times.values()
    assert worker.running_ns == pytest.approx(200e6, rel=0.2)
    assert worker.holding_gil_ns is None
    napped = sum(sample.weight_ns for sample in under("nap", samples(database, running=False)))
    assert 400e6 < napped < main.waiting_ns


def test_exports_hold_the_samples(recording, tmp_path):
    gputap("convert", recording[0], "-f", "pftrace", "speedscope", "-d", tmp_path)
    found = under("three_quarters", samples(recording[0]))
    stacks = (
        "SELECT count(*) AS n FROM slice JOIN args USING (arg_set_id) WHERE key = 'debug.stack'"
    )
    (trace,) = tmp_path.glob("*.pftrace")
    assert pfquery(trace, f"{stacks} AND string_value GLOB '*three_quarters*'") == [
        [{"n": len(found)}]
    ]
    document = json.loads(next(tmp_path.glob("*.json")).read_text())
    names = [frame["name"] for frame in document["shared"]["frames"]]
    assert sum(sample.weight_ns for sample in found) == sum(
        weight
        for profile in document["profiles"]
        if profile["name"].startswith("CPU time")
        for stack, weight in zip(profile["samples"], profile["weights"], strict=True)
        if "three_quarters" in map(names.__getitem__, stack)
    )


def test_a_library_that_is_deleted_after_use_keeps_its_names(tmp_path):
    library = shutil.copy(FIRST, tmp_path / "caf\udce9 plugin.so")
    with started(C_TARGET) as target:
        target.read_line()
        with attached(target.pid, tmp_path / "out", "--cpu-sampling", 500):
            target.process.stdin.write(b"plugin 400 in_first %s\n" % bytes(library))
            target.read_line()
            library.unlink()
    assert under("in_first", samples(only_database(tmp_path / "out")))


def test_a_static_program_is_sampled_with_no_agent(tmp_path):
    program = BUILT / "cpu" / "cpu_static_target"
    ran, _ = run_sampled(tmp_path / "run", [program], ["split 400"], 1000)
    with started(program) as target:
        target.read_line()
        with attached(target.pid, tmp_path / "attach", "--cpu-sampling", 1000):
            target.ask("split 300")
            tid = int(target.ask("worker 30"))
    for database in (ran, attach := only_database(tmp_path / "attach")):
        assert under("main", under("three_quarters", samples(database)))
        assert "agent_refused" in losses(database)
    assert {sample.tid for sample in under("worker", samples(attach))} == {tid}


@pytest.mark.parametrize(("address", "frame"), [(0x1080, 0), (2**40, -1), (2**46 + 8, 2)])
def test_no_frame_spans_the_gap_between_a_handlers_stack_and_its_threads(address, frame):
    words = map(str, [address, 0x1000, 0x1100, 2**46, 2**46 + 0x100])
    assert int(subprocess.check_output([BUILT / "cpu" / "frame_holding", *words])) == frame
