"""`gputap.stream` on the stand-in CUDA."""

import os
import signal
import sys
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import gputap as api
from support.database import databases
from support.paths import BUILT, ROOT
from support.streams import assert_same, joined
from support.target import started, wait_for

PROGRAM = [sys.executable, Path(__file__).with_name("program.py"), BUILT / "cuda"]
WORK = "launch(b'gemm', 7), copy(7), all_reduce(1, 10), replay(21), synchronize(7, None)"
SET_UP = "open_client(), stream(7), join(1, 0, 4)"
CAPTURE = "begin_capture(21), launch(b'node', 21), end_capture(21)"


def until(stream, is_enough):
    """All batches of a recording that is stopped once those so far are enough."""
    batches = []
    for batch in stream:
        batches.append(batch)
        if is_enough(batches):
            stream.stop()
    return batches


def with_rows(batches, name):
    return sum(len(batch.table(name)["pid"]) > 0 for batch in batches)


def test_an_attach_gives_the_rows_of_its_database(target, tmp_path, monkeypatch):
    # So that the capture is older than all else that is remembered.
    monkeypatch.setattr("gputap.ingest.live.history._MOST_PARTS", 6)
    target.ask(SET_UP)
    with api.stream(target.pid, tmp_path / "out", metrics=True, counter_interval="2ms") as stream:
        target.ask(CAPTURE), target.ask(f'keep("{WORK}")'), target.ask("block(9)")
        batches = until(stream, lambda b: min(with_rows(b, n) for n in ("kernels", "counters")) > 9)
    target.ask("release()")
    for name in ("kernels", "copies", "regions", "collectives", "counters"):
        assert assert_same(batches, stream.databases, name) > 10
    assert assert_same(batches, stream.databases, "metrics") > 0
    # Once a graph has been traced, work is recorded until the teardown, and calls until the stop.
    kernels, calls = joined(batches, "kernels"), joined(batches, "regions")
    last_launch = calls["start_ns"][calls["name"] == "cudaGraphLaunch"].max()
    lines = kernels["line"][kernels["start_ns"] < last_launch]
    assert len(lines) > 10 and None not in lines
    assert not any(batch.losses for batch in batches)


def test_a_command_and_its_child_are_streamed_to_their_ends(tmp_path):
    script = f"""import gputap
os.fork()
start({str(tmp_path)!r}), stream(7)
with gputap.range("whole"):
    for _ in range(300):
        with gputap.range("step"):
            launch(b"k", 7), gputap.mark("launched"), sleep(0.003)
try: os.wait()
except OSError: pass
raise SystemExit(3)"""
    with api.stream([*PROGRAM, script], tmp_path / "out") as stream:
        batches = list(stream)
    assert (stream.returncode, len(stream.databases)) == (3, 2)
    assert with_rows(batches, "kernels") > 1
    for name in ("kernels", "marks"):
        assert assert_same(batches, stream.databases, name) == 600
    assert assert_same(batches, stream.databases, "regions") > 1200


def test_rows_come_while_the_program_is_idle_and_nothing_is_kept(target, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()
    with api.stream(target.pid, tables="kernels") as stream:
        batches = iter(stream)
        for number in range(4):
            target.ask(f"launch(b'k{number}', 7)")
            names = next(n for batch in batches if len(n := batch.table("kernels")["name"]))
            assert names.tolist() == [f"k{number}"]
        assert len(list(scratch.glob("*/.*/*/events-*"))) <= 2
    assert (stream.databases, list(scratch.iterdir())) == ([], [])


def test_a_consumer_that_sleeps_loses_counted_records_and_the_database_none(target, tmp_path):
    def spooled():
        return sum(path.stat().st_size for path in tmp_path.glob("out/.*/*/events-*"))

    launched = 0
    with api.stream(target.pid, tmp_path / "out", tables=["kernels"]) as stream:
        while spooled() < 80 << 20:
            target.ask("launch_often(b'k', 30_000)")
            launched += 30_000
            # The calls alone take less, so the kernels have come too.
            wait_for(lambda: spooled() > 240 * launched)  # noqa: B023
        stream.stop()
        batches = list(stream)
    streamed = len(joined(batches, "kernels")["name"])
    dropped = sum(batch.losses.get("stream_records_dropped", 0) for batch in batches)
    # A launch is a call and a kernel.
    assert 0 < launched - streamed <= dropped <= 3 * (launched - streamed)
    assert api.open(*stream.databases).summary().kernels[0].calls == launched


@pytest.mark.parametrize("end", ["raises", "is killed", "forgets it"])
def test_a_consumer_that_ends_ends_the_recording(target, tmp_path, end):
    target.ask("keep(\"launch(b'k', 7)\")")
    script = f"""import gputap, sys
for batch in gputap.stream({target.pid}, {str(tmp_path / "out")!r}):
    if len(batch.table("kernels")["name"]):
        print(flush=True)
        {"break" if end == "forgets it" else "raise ValueError(input())"}
input()"""
    with started(sys.executable, "-c", script) as consumer:
        consumer.read_line()
        if end == "is killed":
            os.kill(consumer.pid, signal.SIGKILL)
        elif end == "raises":
            assert consumer.finish()[0] == 1
        wait_for(lambda: databases(tmp_path / "out") and not list(tmp_path.glob("out/.gputap-*")))
    assert target.ask("is_subscribed()") == "0"
    assert api.open(tmp_path / "out").summary().kernels


def test_an_exception_leaves_a_started_program_running(tmp_path):
    gate, done = tmp_path / "gate", tmp_path / "done"
    script = f"""import os, time
while not os.path.exists({str(gate)!r}): time.sleep(0.01)
open({str(done)!r}, "w")"""
    with pytest.raises(KeyError), api.stream([sys.executable, "-c", script]) as stream:
        next(iter(stream))
        raise KeyError
    gate.touch()
    wait_for(done.exists)


@pytest.mark.parametrize(
    ("target_of", "options", "words"),
    [
        (os.getppid, {"tables": ["allocations"]}, "no table 'allocations'"),
        (os.getppid, {"flight": 1}, "flight"),
        (os.getppid, {"cpu_sampling": 100}, "give a directory"),
        (os.getpid, {}, "itself"),
        (lambda: "python train.py", {}, "as a list"),
        (lambda: 2**22 + 1, {}, "no process"),
        (lambda: ["/no/such/program"], {}, "/no/such/program"),
    ],
)
def test_bad_requests_are_refused(target_of, options, words):
    with pytest.raises(api.GputapError, match=words):
        api.stream(target_of(), **options)


def test_the_prometheus_example_counts_kernels(target, tmp_path):
    def calls():
        families = text_string_to_metric_families(path.read_text() if path.exists() else "")
        samples = (sample for family in families for sample in family.samples)
        return {s.labels["kernel"]: s.value for s in samples if s.name.endswith("calls_total")}

    path, example = tmp_path / "gputap.prom", ROOT / "examples" / "prometheus_textfile.py"
    with started(sys.executable, example, target.pid, path):
        wait_for(path.exists)
        target.ask("launch_often(b'a \"b\"', 7)")
        wait_for(lambda: calls() == {'a "b"': 7})


def test_the_alert_example_tells_a_slow_step():
    script = """import gputap, itertools, time
for number in itertools.count(1):
    with gputap.range("step"):
        time.sleep(0.01 if number % 30 else 0.5)"""
    example = ROOT / "examples" / "slow_step_alert.py"
    with started(sys.executable, "-c", f"print(flush=True)\n{script}") as job:
        job.read_line()
        with started(sys.executable, example, job.pid, "step") as alert:
            wait_for(lambda: float(alert.read_line().split()[2]) >= 500)
