import sys

import pytest
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace

import gputap as api
from gputap.analysis.threads import ThreadInfo
from support.cli import gputap, gputap_json
from support.database import losses, only_database
from support.paths import BUILT, FIXTURES
from support.perfetto import pfquery
from support.recording import recording
from support.target import attached, started

SHORT_THREADS = BUILT / "threads" / "short_threads"
TRANSPOSE = FIXTURES / "transpose_results.db"
FAMILY = """import threading
def tell(): print(threading.get_native_id(), threading.get_ident(), flush=True)
def child(): tell(), done.wait()
def parent(): tell(), threading.Thread(target=child, daemon=True).start(), done.wait()
done = threading.Event()
tell(), threading.Thread(target=parent, daemon=True).start(), input()
late = threading.Thread(target=child, daemon=True)
late.start(), input()"""


@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_each_short_thread_has_its_own_row_though_ids_are_reused(tmp_path, count):
    done = gputap("run", "-q", "-d", tmp_path, "--", SHORT_THREADS, count)
    path = only_database(tmp_path)
    assert losses(path) == {}
    threads = api.open(path).threads()
    assert len(threads) == count + 1
    told = [tuple(map(int, line.split())) for line in done.stdout.splitlines()]
    assert len({handle for _, handle, _ in told}) < 10
    for number, (tid, handle, time) in enumerate(told, 1):
        thread = threads.find(sequent_id=number)
        assert (thread.system_tid, thread.pthread) == (tid, handle)
        assert (thread.name, thread.parent_internal_id) == (f"short-{number}", 0)
        assert threads.find(system_tid=tid, at=time) is thread
        assert threads.find(pthread=handle, at=time) is thread
    with pytest.raises(api.UsageError, match="give a time"):
        threads.find(pthread=handle)
    assert threads.find(system_tid=tid, at=thread.end_ns + 1) is None


def test_threads_older_than_an_attach_are_marked_and_ordered_and_ours_are_separate(tmp_path):
    with started(sys.executable, "-c", FAMILY) as target:
        told = [target.read_line() for _ in range(3)]
        with attached(target.pid, tmp_path):
            told.append(target.ask())
    answer = gputap_json("threads", tmp_path)
    own = [thread for thread in answer["threads"] if not thread["is_tool"]]
    assert [f"{t['system_tid']} {t['pthread']}" for t in own] == told
    assert [t["sequent_id"] for t in own] == [0, 1, 2, 3]
    assert [t["predates_recording"] for t in own] == [True, True, True, False]
    tools = [thread for thread in answer["threads"] if thread["is_tool"]]
    assert ("gputap-agent", None) in {(t["name"], t["sequent_id"]) for t in tools}
    assert [t["internal_id"] for t in answer["threads"]] == list(range(len(own) + len(tools)))
    assert answer["overhead"] == {
        "tool_threads": len(tools),
        "tool_cpu_ns": sum(t["cpu_ns"] or 0 for t in tools),
        "program_cpu_ns": sum(t["cpu_ns"] or 0 for t in own),
    }


def test_a_real_recording_is_listed_with_its_overhead_and_by_window():
    table = gputap("threads", TRANSPOSE).stdout
    assert table.count(" profiler\n") == 3
    assert "the profiler's 3 threads used" in table
    trace = api.open(TRANSPOSE)
    early = trace.select(end=trace.threads().find(internal_id=6).start_ns - 1).threads()
    assert [thread.internal_id for thread in early] == [0, 1, 2, 3, 4, 5]
    assert early.find(name="gputap-agent").is_tool
    assert early.find(name="transpose", sequent_id=0, pid=684).internal_id == 0
    assert early.find(internal_id=0, pid=1) is None


def test_perfetto_ranks_threads_by_creation_and_groups_ours_separately(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.writer.insert(
            "gputap_thread", id=[1, 2, 3], internal_id=[0, 2, 1], is_tool=[0, 0, 0], predates=0
        )
        trace.writer.insert("rocpd_info_thread", id=4, tid=50, name="gputap-worker")
        trace.writer.insert("gputap_thread", id=4, internal_id=3, is_tool=1, predates=0)
        for thread in (4, 2, 3, 1):
            trace.call(f"call {thread}", 10, 20, thread)
    opened = api.open(tmp_path / "a.db")
    assert "call 4" not in {row.name for row in opened.summary().api}
    (path,) = opened.export(directory=tmp_path)
    tracks = [p.track_descriptor for p in Trace.FromString(path.read_bytes()).packet]
    ranked = sorted((t.sibling_order_rank, t.thread.tid) for t in tracks if t.thread.tid)
    assert ranked == [(0, 100), (1, 102), (2, 101)]
    ours = """SELECT p.name FROM slice s JOIN track t ON t.id = s.track_id
              JOIN track p ON p.id = t.parent_id WHERE s.name = 'call 4'"""
    assert pfquery(path, ours) == [[{"name": "Profiler threads"}]]


def test_other_tools_threads_are_numbered_from_the_main_one(corpus):
    threads = list(api.open(corpus / "rocpd" / "sys-w7800-transpose.db").threads())
    assert [thread.sequent_id for thread in threads] == list(range(len(threads)))
    assert threads[0].system_tid == threads[0].pid


@pytest.mark.parametrize(
    ("life", "interval", "clamped"),
    [
        ((10, 20), (10, 20), (10, 20)),
        ((10, 20), (5, 15), (10, 15)),
        ((10, 20), (20, 30), (20, 20)),
        ((10, 20), (21, 30), None),
        ((10, 20), (15, 12), None),
        ((None, 20), (0, 30), (0, 20)),
        ((10, None), (15, 10**18), (15, 10**18)),
    ],
)
def test_a_life_clamps_an_interval(life, interval, clamped):
    thread = ThreadInfo(1, 1, 0, 0, None, None, *life, False, None, False, None, "", None)
    assert thread.clamp(*interval) == clamped
    assert thread.is_valid(*interval) == (clamped == interval)
