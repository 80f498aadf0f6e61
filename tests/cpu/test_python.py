"""Samples of Python programs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import gputap as api
from support.cli import gputap
from support.database import databases, losses, only_database
from support.paths import ROOT
from support.pythons import EVERY_PYTHON, interpreter
from support.sampling import (
    FIRST,
    PYTHON_TARGET,
    SECOND,
    run_sampled,
    samples,
    split_percent,
    under,
)
from support.target import attached, started

pytestmark = pytest.mark.usefixtures("perf")


@pytest.fixture(
    scope="module", params=[*EVERY_PYTHON, pytest.param("system", marks=pytest.mark.slow)]
)
def python(request):
    """A distribution's is stripped, and has the interpreter in the program itself."""
    return "/usr/bin/python3" if request.param == "system" else interpreter(request.param)


@pytest.fixture(scope="module")
def recording(perf, python, tmp_path_factory):
    lines = ["split(1.6)", f"through_native({FIRST!r})", f"alternate({FIRST!r}, {SECOND!r}, 0.6)"]
    return run_sampled(tmp_path_factory.mktemp("python"), [python, PYTHON_TARGET], lines)[0]


def test_run_measures_a_known_split(recording):
    assert split_percent(samples(recording)) == pytest.approx(75, abs=3)
    hottest = api.open(recording).hotspots().cpu[0]
    assert (hottest.function, hottest.kind) == ("three_quarters", "python")
    file, line = hottest.source.split(":")
    assert Path(file).read_text().splitlines()[int(line) - 1].split()[0] in ("for", "pass")


def test_garbage_collections_have_a_frame(python, tmp_path):
    if python.split("/")[-3].endswith("t"):
        pytest.skip("with no GIL, the thread that collects is not known")
    found = samples(run_sampled(tmp_path, [python, PYTHON_TARGET], ["collect(0.8)"])[0])
    collecting = under("(garbage collection)", under("collect", found))
    assert len(collecting) > 0.8 * len(under("split", found)) > 100
    assert len(under("split", collecting)) <= 1  # The state is read just after the stack.


def test_python_frames_lie_between_the_native_ones(recording):
    found = under("in_first", under("through_native", samples(recording)))
    assert len(found) > 75
    wanted = ["<module>", "through_native", "call_back", "called_back", "in_first"]
    for sample in found:
        ours = [name.rpartition(".")[2] for name in sample.names]
        assert [name for name in ours if name in wanted][1:] == wanted
        assert "_PyEval_EvalFrameDefault" not in sample.names


def test_stacks_of_different_moments_are_stored_separately_and_counted(recording):
    found = samples(recording)
    first, second = under("calls_first", found), under("calls_second", found)
    crossed = under("in_second", first) + under("in_first", second)
    # Only a thread that came back to the same call twice around our reading can deceive us.
    assert len(crossed) <= 0.03 * len(first + second)
    apart = [sample for sample in found if sample.apart]
    assert len(apart) <= losses(recording).get("cpu_stacks_not_merged", 0)
    total = {f.function: f.total for f in api.open(recording).hotspots().cpu}
    assert total["calls_second"] == len(second) > 50
    assert total["in_second"] > 50


def test_attach_shows_the_split_and_who_holds_the_gil(python, tmp_path):
    with started(python, PYTHON_TARGET) as target:
        target.read_line()
        has_gil = target.ask("getattr(sys, '_is_gil_enabled', lambda: True)()") == "True"
        with attached(target.pid, tmp_path, "--cpu-sampling", 500):
            *busy, asleep = json.loads(target.ask("contend(0.8)"))
    database = only_database(tmp_path)
    assert split_percent(samples(database)) == pytest.approx(75, abs=3)
    assert {s.tid for s in under("sleeper", samples(database, running=False))} == {asleep}
    times = {thread.system_tid: thread for thread in api.open(database).hotspots().threads}
    assert times[asleep].waiting_ns > 500e6 > 10 * times[asleep].running_ns
    for thread in map(times.get, busy):
        assert thread.running_ns == pytest.approx(800e6, rel=0.25)
        if has_gil:
            assert thread.holding_gil_ns > thread.running_ns / 2
            assert thread.waiting_for_gil_ns > 200e6
        else:
            assert thread.holding_gil_ns is None


def test_a_program_can_record_itself(tmp_path):
    program = f"""
import gputap, runpy
split = runpy.run_path({str(PYTHON_TARGET)!r})["split"]
with gputap.record({str(tmp_path)!r}, cpu_sampling=500):
    split(0.2)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
    assert under("three_quarters", samples(only_database(tmp_path)))


def test_children_get_their_own_samples(tmp_path):
    program = f"""
import os, runpy
target = runpy.run_path({str(PYTHON_TARGET)!r})
child = os.fork()
for _ in range(10 if child else 30):
    target["three_quarters" if child else "one_quarter"]()
os.wait() if child else os._exit(0)
"""
    gputap("run", "-q", "-d", tmp_path, "--cpu-sampling", 200, "--", sys.executable, "-c", program)
    found = [samples(database) for database in databases(tmp_path)]
    seen = {(bool(under("three_quarters", s)), bool(under("one_quarter", s))) for s in found}
    assert len(found) == 2 and seen == {(True, False), (False, True)}


def test_the_example_shows_its_hot_spot(tmp_path):
    example = ROOT / "examples" / "pipeline.py"
    shown = gputap("run", "-d", tmp_path, "--cpu-sampling", 200, "--", sys.executable, example)
    lines = shown.stderr.splitlines()
    title = next(n for n, line in enumerate(lines) if line.startswith("Hottest Python functions"))
    assert "normalize" in lines[title + 3] and "pipeline.py:" in lines[title + 3]
