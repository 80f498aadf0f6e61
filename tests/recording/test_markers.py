import sys

import pytest

import gputap as api
from support.cli import GPUTAP, gputap
from support.database import arguments, counts, losses, only_database, sql
from support.paths import BUILT
from support.target import attached, started

MARKED = BUILT / "recording" / "marked"
NESTING = """SELECT a.name, b.name FROM regions a JOIN regions b
    ON a.start >= b.start AND a.end <= b.end AND a.id != b.id"""


def check_header_markers(path):
    assert counts(path, "regions") == {"outer": 1, "step": 1, "handed over": 1}
    assert counts(path, "samples") == {"instant": 1}
    assert arguments(path, "outer") == [{"size": "-3", "rate": "0.5", "line": "step"}]
    assert sql(path, NESTING) == [("step", "outer")]


def test_the_header_records_under_run_and_keeps_errno(tmp_path):
    assert gputap("run", "-q", "-d", tmp_path, "--", MARKED, input="step\n").stdout == "1\n"
    check_header_markers(only_database(tmp_path))


def test_the_header_records_after_a_late_attach_and_only_then(tmp_path):
    with started(MARKED) as target:
        target.ask("before")
        with attached(target.pid, tmp_path):
            assert target.ask("step") == "1"
        target.ask("after")
        assert target.finish()[0] == 0
    check_header_markers(only_database(tmp_path))


def test_any_bytes_and_64_kb_of_them_reach_every_format_as_text(tmp_path):
    name = b"'\"<b>=\xff" + b"x" * (64 << 10)
    with started(*GPUTAP, "run", "-q", "-d", tmp_path, "--", MARKED) as run:
        run.process.stdin.writelines([name[:4096], name[4096:], b"\n"])
        assert run.finish()[0] == 0
    text = name.decode(errors="backslashreplace")
    path = only_database(tmp_path)
    assert text in counts(path, "regions")
    assert arguments(path, "outer")[0]["line"] == text
    gputap("convert", path, "-f", "pftrace", "csv", "-d", tmp_path / "exports")
    written = [file.read_bytes() for file in (tmp_path / "exports").iterdir()]
    assert sum(text[2:].encode() in content for content in written) >= 2


def test_python_ranges_are_blocks_and_decorators_of_functions_and_coroutines(record_python):
    path = record_python("""
import asyncio

@gputap.range("task", kind="async")
async def task():
    await asyncio.sleep(0.01)

@gputap.range("function")
def function():
    raise KeyError

async def both():
    await asyncio.gather(task(), task())

with gputap.range("step", batch=3, rate=0.25, huge=2**70, name=None):
    asyncio.run(both())
    gputap.mark("loaded", rows=7)
    try:
        function()
    except KeyError:
        pass
""")
    assert counts(path, "regions") == {"step": 1, "task": 2, "function": 1}
    assert counts(path, "samples") == {"loaded": 1}
    assert arguments(path, "step") == [
        {"batch": "3", "rate": "0.25", "huge": str(2**70), "name": "None"}
    ]
    assert sql(path, "SELECT min(duration) >= 1e7 FROM regions WHERE name = 'task'") == [(1,)]
    assert losses(path) == {}


def test_nvtx_is_recorded_with_no_gpu(record_python):
    path = record_python("""
import nvtx
nvtx.push_range("a", domain="first")
nvtx.push_range("b", domain="second")
nvtx.pop_range(domain="first")
overlapping = nvtx.start_range("c", payload=5)
nvtx.pop_range(domain="second")
nvtx.mark("instant")
nvtx.end_range(overlapping)
with nvtx.annotate("d"):
    pass
""")
    assert sql(path, "SELECT name FROM regions ORDER BY end") == [("a",), ("b",), ("c",), ("d",)]
    assert counts(path, "samples") == {"instant": 1}
    assert arguments(path, "a")[0]["domain"] == "first"
    assert arguments(path, "c")[0]["payload"] == "5"


def test_a_capture_range_records_only_inside_itself(record_python):
    script = """
for number in range(3):
    gputap.mark("outside")
    with gputap.range("step" if number else "warm-up"):
        gputap.mark("inside")
"""
    path = record_python(script, "--capture-range", "step")
    assert counts(path, "regions") == {"step": 2}
    assert counts(path, "samples") == {"inside": 2}


def test_delay_and_duration_choose_a_span_of_time(record_python):
    script = """
import time
deadline = time.monotonic() + 4
while time.monotonic() < deadline:
    gputap.mark("tick")
    time.sleep(0.002)
"""
    path = record_python(script, "--delay", "1s", "--duration", "1s")
    ((resumed,),) = sql(path, "SELECT min(end) FROM gputap_pause")
    ((began,),) = sql(path, "SELECT start FROM processes")
    ((first, last),) = sql(path, "SELECT min(timestamp), max(timestamp) FROM samples")
    assert began + 0.5e9 < resumed <= first < last < began + 3.9e9


def test_record_takes_this_process_and_opens_as_a_trace(tmp_path):
    script = f"""
import gputap
gputap.mark("before")
for cycle in range(2):
    with gputap.record({str(tmp_path)!r}, name=str(cycle)) as recording:
        with gputap.range("step", cycle=cycle):
            pass
    print([row.name for row in recording.open().summary().markers])
"""
    with started(sys.executable, "-c", script) as target:
        assert target.finish() == (0, "['step']\n['step']\n")
    assert arguments(tmp_path / "1_results.db", "step") == [{"cycle": "1"}]


def test_under_run_record_is_just_a_range(record_python, tmp_path):
    path = record_python(f"with gputap.record({str(tmp_path / 'own')!r}): pass")
    assert counts(path, "regions") == {"record": 1}
    assert not (tmp_path / "own").exists()


def test_an_unknown_option_is_named():
    with pytest.raises(api.UsageError, match="pc_samplin"):
        api.record(pc_samplin=True)


def test_nvtx_ranges_may_begin_or_end_through_the_payload_extension(tmp_path):
    program = BUILT / "recording" / "nvtx_payloads"
    if not program.exists():
        pytest.skip("needs NVTX's headers")
    gputap("run", "-q", "--strict", "-d", tmp_path, "--", program)
    path = only_database(tmp_path)
    assert counts(path, "regions") == {"init": 1, "message": 1, "schema": 1}
    assert counts(path, "samples") == {"message": 1}
    assert sql(path, "SELECT count(*) FROM gputap_call WHERE is_open") == [(0,)]


def test_a_decorated_generators_range_covers_its_iteration(record_python):
    path = record_python("""
import asyncio

@gputap.range("plain")
def plain():
    gputap.mark((yield 1))
    return 2

@gputap.range("async")
async def asynchronous():
    try:
        yield 1
    except KeyError:
        gputap.mark((yield 2))

def use_plain():
    assert (yield from plain()) == 2

async def use_async():
    items = asynchronous()
    assert (await anext(items), await items.athrow(KeyError())) == (1, 2)
    try:
        await items.asend("in async")
    except StopAsyncIteration:
        pass

items = use_plain()
next(items)
try:
    items.send("in plain")
except StopIteration:
    asyncio.run(use_async())
""")
    inside = "SELECT r.name, s.name FROM regions r JOIN samples s"
    inside += " ON s.timestamp BETWEEN r.start AND r.end ORDER BY r.start"
    assert sql(path, inside) == [("plain", "in plain"), ("async", "in async")]


def test_a_fork_during_the_first_marker_does_not_deadlock_the_child():
    script = """
import os, signal, sys, threading, time
import gputap

def slow_down(event, arguments):
    if event == "import" and arguments[0] == "gputap._native" and os.getpid() == parent:
        importing.set()
        time.sleep(0.3)

parent, importing = os.getpid(), threading.Event()
sys.addaudithook(slow_down)
threading.Thread(target=lambda: gputap.range).start()
importing.wait()
if os.fork() == 0:
    signal.alarm(20)
    with gputap.range("child"):
        os._exit(0)
print(os.wait()[1])
"""
    with started(sys.executable, "-W", "ignore", "-c", script) as target:
        assert target.finish() == (0, "0\n")
