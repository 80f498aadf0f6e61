import random
from collections import Counter

import pytest

from gputap.api import Trace
from gputap.export import perfetto
from gputap.export.perfetto import Style, write_perfetto
from gputap.store import reader, zones
from gputap.store.reader import read_database
from gputap.store.stacks import Frame
from support.cli import gputap
from support.database import sql
from support.paths import FIXTURES
from support.perfetto import pfquery
from support.recording import recording

RECORDED = "category NOT IN ('wait', 'critical_path', 'step', 'launch')"
SLICES = f"SELECT name, ts, dur FROM slice WHERE {RECORDED}"
FLOWS = """SELECT a.name AS call, a.ts AS issued, b.name AS work, b.ts AS ran
           FROM flow JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in
           WHERE b.category IN ('kernel_dispatch', 'memory_copy') AND a.category != 'wait'"""
ARGUMENTS = """SELECT s.name, s.ts, substr(key, 7) AS key, display_value AS value
               FROM slice s JOIN args USING (arg_set_id) WHERE key GLOB 'debug.*'"""
COUNTERS = """SELECT t.name, ts, value FROM counter c JOIN counter_track t ON t.id = c.track_id
              ORDER BY t.name, ts"""


def tuples(rows):
    return [tuple(row.values()) for row in rows]


def exported(paths, folder, *queries, style=None):
    trace = folder / "out.pftrace"
    write_perfetto([process for path in paths for process in read_database(path)], trace, style)
    return [tuples(rows) for rows in pfquery(trace, *queries)]


def test_the_corpus_keeps_its_times_arguments_and_launches(corpus, tmp_path):
    counters = check_against_databases(sorted(corpus.glob("rocpd/*.db")), tmp_path)
    stored, of_missing_sensors = 880 + 1296, 128 + 324
    assert sum("held" not in name for name, _, _ in counters) == stored - of_missing_sensors


def test_our_own_recording_keeps_its_times_arguments_and_launches(tmp_path):
    counters = check_against_databases([FIXTURES / "transpose_results.db"], tmp_path)
    held = [value for name, _, value in counters if name == "Memory held"]
    assert max(held) > 0
    assert min(held) >= 0


def check_against_databases(paths, tmp_path):
    """Returns the counters."""
    gputap("convert", "-i", *paths, "-f", "pftrace", "-d", tmp_path, "-o", "all")
    slices, arguments, flows, counters = map(
        tuples, pfquery(tmp_path / "all_results.pftrace", SLICES, ARGUMENTS, FLOWS, COUNTERS)
    )

    def stored(query):
        return Counter(row for path in paths for row in sql(path, query))

    work = "SELECT start, duration, stack_id FROM kernels"
    work += " UNION ALL SELECT start, duration, stack_id FROM memory_copies"
    assert Counter(row[1:] for row in slices) == stored(
        "SELECT timestamp, 0 FROM samples WHERE category LIKE 'MARKER%' UNION ALL "
        f"SELECT start, duration FROM regions UNION ALL SELECT start, duration FROM ({work})"
    )
    expected = stored(
        """SELECT start, a.name, ifnull(value, '') FROM rocpd_arg a
           JOIN rocpd_region USING (event_id)"""
    )
    assert len(expected) > 100
    assert not expected - Counter(row[1:] for row in arguments)
    assert Counter((issued, ran) for _, issued, _, ran in flows) == stored(
        f"""WITH r AS MATERIALIZED (SELECT start, stack_id FROM regions)
            SELECT r.start, w.start FROM r JOIN ({work}) w USING (stack_id) WHERE stack_id > 0"""
    )
    return counters


@pytest.mark.parametrize("part_rows", [1 << 18, 64])
def test_crossing_equal_and_empty_slices_keep_their_times(tmp_path, monkeypatch, part_rows):
    monkeypatch.setattr(reader, "PART_ROWS", part_rows)
    monkeypatch.setattr(zones, "_ZONE_ROWS", 16)
    chance, expected, launches = random.Random(7), [], []
    with recording(tmp_path / "a.db") as trace:
        for number in range(600):
            start, length = chance.randrange(1, 400), chance.choice([0, 0, 1, 2, 5, 40])
            times, lane = (start, start + length), chance.choice([1, 2])
            call = trace.call(f"call {number}", *times, lane, arguments={"n": str(number)})
            trace.kernel(f"kernel {number}", start + 400, start + 400 + length, call, lane)
            trace.copy(start + 401, start + 401 + length, stream=lane)
            trace.mark("mark", start)
            expected += [(f"call {number}", start, length), ("mark", start, 0)]
            expected += [(f"kernel {number}", start + 400, length)]
            expected += [("MEMORY_COPY_HOST_TO_DEVICE", start + 401, length)]
            launches += [(f"call {number}", start, f"kernel {number}", start + 400)]
    slices, flows, arguments = exported([tmp_path / "a.db"], tmp_path, SLICES, FLOWS, ARGUMENTS)
    assert Counter(slices) == Counter(expected)
    assert Counter(flows) == Counter(launches)
    assert {name: value for name, _, key, value in arguments if key == "n"} == {
        f"call {number}": str(number) for number in range(600)
    }


def test_what_our_recorder_writes_is_drawn(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        writer = trace.writer
        stack = writer.stacks.add([Frame("main", "a.py", 1), Frame("step", "a.py", 7)])
        more = {"call_stack_id": stack, "result_id": writer.string("cudaSuccess")}
        launch = trace.call("cudaGraphLaunch", 10, 20, more=more, arguments={"stream": "0x7"})
        for start in (30, 40, 50):
            trace.kernel("node", start, start + 5, launch, grid_size_x=512, workgroup_size_x=128)
        trace.call("cudaDeviceSynchronize", 21, 99, more={"is_open": 1})
        trace.mark("loaded", 5, arguments={"batch": "3"})
        trace.call("flush", 1, 2, thread=3)
        writer.insert("gputap_thread", id=3, internal_id=2, is_tool=1, predates=0)
        writer.insert("gputap_cpu_sample", tid=2, timestamp=15, call_stack_id=stack, weight_ns=10)
        trace.counter(1, "Power", "W")
        trace.metric(1, 11, 300.5)
        for row in ("ALLOC", 1, 8, 100), ("ALLOC", 2, 16, 50), ("FREE", 3, 8), ("FREE", 4, 99):
            trace.allocation(*row)
    threads = """SELECT s.name, tid FROM slice s JOIN thread_track t ON t.id = s.track_id
                 JOIN thread USING (utid)"""
    flows, arguments, counters, on_threads = exported(
        [tmp_path / "a.db"], tmp_path, FLOWS, ARGUMENTS, COUNTERS, threads
    )
    assert flows == [("cudaGraphLaunch", 10, "node", start) for start in (30, 40, 50)]
    assert set(arguments) >= {
        ("cudaGraphLaunch", 10, "stream", "0x7"),
        ("cudaGraphLaunch", 10, "return", "cudaSuccess"),
        ("cudaDeviceSynchronize", 21, "is_open", "1"),
        ("loaded", 5, "batch", "3"),
        ("node", 30, "grid", "(4, 1, 1)"),
        ("node", 50, "python_stack", "step (a.py:7)\nmain (a.py:1)"),
        ("step", 15, "stack", "step (a.py:7)\nmain (a.py:1)"),
    }
    held = [("Memory held", *point) for point in ((1, 100), (2, 150), (3, 50))]
    assert counters == [*held, ("Power", 11, 300.5)]
    assert dict(on_threads) == {
        **dict.fromkeys(["cudaGraphLaunch", "cudaDeviceSynchronize", "loaded"], 100),
        "step": 101,
    }


def test_each_dispatch_has_its_own_counters_and_queues_group(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.counter(1, "SQ_WAVES")
        for start, values in (10, [1.0, 2.0]), (20, [40.0]):
            event = trace.kernel("k", start, start + 1, stream=start // 10)
            trace.writer.insert("rocpd_pmc_event", event_id=event, pmc_id=1, value=values)
    query = """SELECT t.name, extract_arg(arg_set_id, 'debug.SQ_WAVES')
               FROM slice s JOIN track t ON t.id = s.track_id WHERE s.name = 'k' ORDER BY ts"""
    style = Style(counters=True, by_queue=True)
    assert exported([tmp_path / "a.db"], tmp_path, query, style=style) == [
        [("Queue 1", 3.0), ("Queue 1", 40.0)]
    ]


def test_processes_with_one_pid_stay_apart(tmp_path):
    paths = [tmp_path / f"{host}.db" for host in "ab"]
    for rank, path in enumerate(paths):
        with recording(path, pid=7, host=path.stem, rank=rank) as trace:
            for thread in (1, 2):
                launch = trace.call(path.stem, 10 + rank, 20 + rank, thread)
                trace.kernel(path.stem, 30, 40, launch)
    query = """SELECT DISTINCT s.name AS slice, p.name FROM slice s
               JOIN thread_track t ON t.id = s.track_id JOIN thread USING (utid)
               JOIN process p USING (upid) ORDER BY 1"""
    owners, flows = exported(paths, tmp_path, query, FLOWS)
    assert owners == [("a", "Rank 0: app on a"), ("b", "Rank 1: app on b (pid 7)")]
    assert sorted((call, work) for call, _, work, _ in flows) == [("a", "a")] * 2 + [("b", "b")] * 2


@pytest.fixture
def chained(tmp_path):
    """Stream 2 waits for stream 1, from the wait's end at 50 until 300."""
    with recording(tmp_path / "a.db") as trace:
        first, second = {"stream": "0x10"}, {"stream": "0x20"}
        trace.kernel("make", 100, 300, trace.call("cudaLaunchKernel", 10, 20, arguments=first))
        trace.call("cudaEventRecord", 20, 30, arguments={"event": "0xe0", **first})
        trace.call("cudaStreamWaitEvent", 40, 50, arguments={"event": "0xe0", **second})
        trace.kernel("use", 310, 400, trace.call("cudaLaunchKernel", 60, 70, arguments=second), 2)
        trace.writer.insert("gputap_pause", start=1, end=9)
    return tmp_path / "a.db"


def test_waits_the_critical_path_and_pauses_are_drawn(chained, tmp_path):
    drawn = """SELECT t.name AS track, s.name, ts, ts + dur FROM slice s
               JOIN track t ON t.id = s.track_id WHERE category = '{}' ORDER BY ts"""
    kinds = map(drawn.format, ("wait", "critical_path", "pause"))
    flows, blocked, path, pauses = exported([chained], tmp_path, FLOWS.split("WHERE")[0], *kinds)
    assert blocked == [("Stream 2", "blocked by make", 50, 300)]
    assert {(source, target) for source, _, target, _ in flows} == {
        ("cudaLaunchKernel", "make"),
        ("cudaLaunchKernel", "use"),
        ("cudaEventRecord", "cudaStreamWaitEvent"),
        ("blocked by make", "make"),
    }
    assert [row[1:] for row in path if row[1].startswith("kernel")] == [
        ("kernel: make", 100, 300),
        ("kernel: use", 310, 400),
    ]
    assert sum(end - start for *_, start, end in path) == 400 - 10
    assert pauses == [("Recording", "Not recorded", 1, 9)]


def test_a_large_trace_gets_its_waits_only_when_asked(chained, tmp_path, monkeypatch):
    monkeypatch.setattr(perfetto, "GRAPH_EVENTS", 5)
    with pytest.warns(UserWarning, match="--dependencies"):
        (path,) = Trace(chained).export("pftrace", tmp_path)
    assert b"blocked by" not in path.read_bytes()
    Trace(chained).export("pftrace", tmp_path, dependencies=True)
    assert b"blocked by" in path.read_bytes()


def test_rows_with_impossible_times_are_counted(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.kernel("good", 1, 2)
        trace.kernel("backwards", 9, 0)
    assert "left out 1 rows" in gputap("convert", tmp_path / "a.db", "-d", tmp_path).stderr
    assert tuples(*pfquery(tmp_path / "out_results.pftrace", SLICES)) == [("good", 1, 1)]
