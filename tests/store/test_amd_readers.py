"""Our databases hold what AMD's tools need, and that changes nothing that gputap shows.

`only_database` checks the first of every recording in the tests, through CUDA and ROCm alike.
"""

import csv
import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from gputap.api import Trace
from gputap.store import placeholders, rocpd, schema
from gputap.store.reader import read_database
from gputap.store.writer import Machine, create_database
from support.amd_readers import faults_for_amd
from support.cases import T, call, kernel, save
from support.cli import gputap
from support.database import assert_sound, sql
from support.paths import FIXTURES
from support.perfetto import pfquery
from support.recording import recording

VIEWS = list(schema.view_queries())
UNKNOWN_THREADS = [placeholders.thread_row(process_row) for process_row in (1, 100)]


@pytest.fixture(params=["format-1.db.gz", "transpose_results.db"])
def released(request, tmp_path):
    data = (FIXTURES / request.param).read_bytes()
    path = tmp_path / "old.db"
    path.write_bytes(gzip.decompress(data) if request.param.endswith(".gz") else data)
    return path


@pytest.fixture
def unknowns(tmp_path):
    """Nothing says who issued its work, where its copy went, or what its command was."""
    path = tmp_path / "in" / "a.db"
    with recording(path, command="") as trace:
        insert, times = trace.writer.insert, {"start": 30, "end": 40, "size": 8}
        trace.call("cudaFree", 1, 2)
        trace.kernel("k", 10, 20, tid=None)
        name = trace.writer.string("MEMORY_COPY")
        insert("rocpd_memory_copy", name_id=name, event_id=trace.event("MEMORY_COPY"), **times)
        for kind in ("ALLOC", "FREE"):
            event = trace.event("MEMORY_ALLOCATION")
            insert("rocpd_memory_allocate", type=kind, address=len(kind), event_id=event, **times)
        insert("rocpd_info_pmc", id=1, name="CPU use", symbol="cpu")
        trace.metric(1, 15, 50.0)
    return path


def converted(path, folder):
    (result,) = Trace(path).export("rocpd", folder)
    assert_sound(result)
    return result


def shown(path, view):
    """`init` and `fini` are filled in where they were NULL."""
    names = [name for (name,) in sql(path, "SELECT name FROM pragma_table_info(?)", view)]
    cells = ", ".join(f"[{n}]" for n in names if n not in ("extdata", "init", "fini"))
    return sorted(sql(path, f"SELECT {cells} FROM {view}"), key=repr)


def exported_csv(path, folder):
    return {file.name: file.read_text() for file in Trace(path).export("csv", folder)}


def test_a_first_release_database_becomes_readable_and_means_the_same(released, tmp_path):
    assert {"rocpd_kernel_dispatch.region_name_id", "rocpd_memory_copy.queue_id"} <= set(
        faults_for_amd(released)
    )
    new = converted(released, tmp_path / "new")
    assert faults_for_amd(new) == []
    assert sql(new, "SELECT value FROM gputap_metadata WHERE tag = 'format_version'") == [("2",)]
    for view in VIEWS:
        assert shown(new, view) == shown(released, view), view
    assert exported_csv(new, tmp_path / "a") == exported_csv(released, tmp_path / "b")
    assert Trace(new).threads() == Trace(released).threads()

    again = converted(new, tmp_path / "again")
    for table in (*rocpd.TABLE_COLUMNS, "gputap_agent"):
        assert sql(again, f"SELECT * FROM {table}") == sql(new, f"SELECT * FROM {table}")


def test_an_agents_details_move_out_of_its_extdata(tmp_path):
    old = FIXTURES / "transpose_results.db"
    details = sql(old, "SELECT id, extdata FROM rocpd_info_agent WHERE type = 'GPU'")
    assert "uuid" in json.loads(details[0][1])
    new = converted(old, tmp_path / "new")
    assert sql(new, "SELECT id, details FROM gputap_agent") == details
    assert read_database(new)[0].agent_details() == read_database(old)[0].agent_details()


def test_an_old_marker_may_have_an_empty_name(tmp_path):
    old = tmp_path / "old.db"
    old.write_bytes(gzip.decompress((FIXTURES / "format-1.db.gz").read_bytes()))
    ((suffix,),) = sql(old, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    with closing(sqlite3.connect(old)) as connection, connection:
        connection.execute(f"UPDATE rocpd_string{suffix} SET string = '' WHERE string = 'step'")
    new = converted(old, tmp_path / "new")
    assert faults_for_amd(new) == []
    assert sql(new, "SELECT duration FROM regions WHERE name = ''") == [(7000,)]
    assert sql(new, "SELECT DISTINCT region FROM kernels") == [(None,)]


def test_a_merge_of_both_formats_and_a_window_of_it(released, unknowns, tmp_path):
    gputap("merge", released, unknowns, "-d", tmp_path / "out", "-o", "all")
    assert faults_for_amd(tmp_path / "out" / "all.db") == []
    gputap("convert", unknowns, "-f", "rocpd", "--start", "12", "-d", tmp_path / "late")
    assert faults_for_amd(tmp_path / "late" / "out_results.db") == []


def test_no_two_processes_share_a_row_id(recordings, tmp_path):
    new = converted(recordings / "ddp", tmp_path)
    assert faults_for_amd(new) == []
    assert sql(new, "SELECT count(*) > 1 FROM rocpd_info_thread WHERE name = '(unknown)'") == [(1,)]
    assert Trace(new).threads() == Trace(recordings / "ddp").threads()


def test_recordings_and_imports_share_no_row_id(tmp_path):
    gputap("run", "-q", "-d", tmp_path / "in", "--", "true")
    gputap("run", "-q", "-d", tmp_path / "in", "--", "true")
    for pid in (5, 6):
        events = [call("cudaFree", T, 1, 1, pid=pid, tid=pid), kernel("k", T, 5, correlation=9)]
        save(tmp_path / f"{pid}.json", events)
    gputap("merge", *tmp_path.iterdir(), "-d", tmp_path, "-o", "all")
    assert faults_for_amd(tmp_path / "all.db") == []
    assert sql(tmp_path / "all.db", "SELECT id FROM rocpd_info_thread WHERE id != tid") == []
    assert sql(tmp_path / "all.db", "SELECT tid FROM kernels") == [(None,), (None,)]


def test_a_query_sees_old_files_as_they_are_stored(released, unknowns):
    query = "SELECT count(*) FROM rocpd_kernel_dispatch WHERE region_name_id IS NULL"
    done = gputap("query", released, unknowns, "--query", query, "--format", "csv")
    assert int(done.stdout.split()[-1]) == sql(released, query)[0][0] > 0


def test_our_views_show_placeholders_as_null(unknowns, tmp_path):
    for path in (unknowns, converted(unknowns, tmp_path / "out")):
        assert sql(path, "SELECT tid FROM threads") == [(100,), (101,), (102,)]
        assert sql(path, "SELECT command FROM processes") == [("",)]
        assert sql(path, "SELECT tid, region FROM kernels") == [(None, None)]
        assert sql(path, "SELECT tid FROM samples") == [(None,)]
        for view in VIEWS:
            cells = {cell for row in sql(path, f"SELECT * FROM {view}") for cell in row}
            assert not cells & {placeholders.ROW, *UNKNOWN_THREADS, placeholders.NAME}, view
        assert sql(path, "SELECT type, agent_id FROM rocpd_memory_allocate") == [
            ("ALLOC", placeholders.ROW),
            ("FREE", None),
        ]


def test_no_answer_or_export_shows_a_placeholder(unknowns, tmp_path):
    trace = Trace(unknowns)
    assert [thread.system_tid for thread in trace.threads()] == [100, 101, 102]
    assert trace.table("kernels")["tid"].tolist() == [-1]
    copies = trace.table("copies")
    assert [copies[key].tolist() for key in ("tid", "gpu", "stream", "queue")] == [[-1]] * 4
    assert set(trace.table("metrics")["gpu"]) == {-1}

    files = exported_csv(unknowns, tmp_path / "csv")
    agents = csv.DictReader(files["out_agent_info.csv"].splitlines())
    assert [agent["Name"] for agent in agents] == ["Host", "Device"]
    texts = list(files.values())
    for command in ("summary", "why", "threads", "waits", "critical-path"):
        texts.append(gputap(command, unknowns, "--json").stdout)
    (timeline,) = trace.export(directory=tmp_path)
    queries = (f"SELECT * FROM {table}" for table in ("track", "thread", "process", "args"))
    texts.append(str(pfquery(timeline, *queries)))
    for text in texts:
        assert not any(str(row) in text for row in (placeholders.ROW, *UNKNOWN_THREADS))
        assert placeholders.NAME not in text


def test_a_file_with_nothing_unknown_has_no_placeholder(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.kernel("k", 10, 20)
    assert sql(tmp_path / "a.db", "SELECT id FROM rocpd_info_thread") == [(1,), (2,), (3,)]


@pytest.mark.parametrize("name", ["", 'a "b"\\\n', "é😀", "bad \udcff byte"])
def test_a_markers_message_is_its_stored_name(tmp_path, name):
    with create_database(tmp_path / "a.db") as writer:
        writer.describe_process(Machine("host"), 1)
        writer.insert("rocpd_info_thread", id=1, tid=7)
        names = writer.strings([name])
        category = writer.string("MARKER_CORE_RANGE_API")
        events = writer.add_events(1, category_id=category, extdata=writer.marker_extdata(names))
        writer.insert("rocpd_region", tid=1, start=1, end=2, name_id=names, event_id=events)
    assert faults_for_amd(tmp_path / "a.db") == []


def test_amds_own_files_are_copied_as_they_are(corpus, tmp_path):
    for path in corpus.glob("rocpd/*.db"):
        (copy,) = Trace(path).export("rocpd", tmp_path / path.stem)
        for query in (
            *(f"SELECT * FROM {table}" for table in rocpd.TABLE_COLUMNS),
            "SELECT id, tid, region, queue FROM kernels ORDER BY id",
        ):
            assert sql(copy, query) == sql(path, query), (path.name, query)


@pytest.mark.parametrize(
    "name", ["kineto/*", "nsys/*", "rocprofv3-json/*", "rocprofv3-csv", "pc-sampling/gfx1201_host*"]
)
def test_real_traces_of_other_tools_become_readable(corpus, tmp_path, name):
    paths = list(corpus.glob(name))
    assert paths
    for path in paths:
        assert faults_for_amd(converted(path, tmp_path / path.name)) == [], path.name
