"""Dialects of which we have no real file are built here from their published columns."""

import random
import re
import sqlite3
from contextlib import closing, suppress

import pytest

from gputap.api import Trace
from gputap.errors import GputapError
from gputap.store.reader import read_database
from support.cli import refusal
from support.database import sql
from support.perfetto import pfquery
from support.recording import recording


def altered(path, script):
    """`{s}` is the suffix. Our own tables go, as in a file by AMD's tools."""
    ((suffix,),) = sql(path, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    ours = sql(path, "SELECT type, name FROM sqlite_master WHERE name GLOB 'gputap_*'")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("".join(f"DROP {kind} {name};" for kind, name in ours))
        connection.executescript(script.replace("{s}", suffix))
    return path


@pytest.fixture
def plain(tmp_path):
    with recording(tmp_path / "in" / "a.db") as trace:
        launch = trace.call(
            "hipGraphLaunch", 1, 2, category="HIP_RUNTIME_API", arguments={"a": "b"}
        )
        trace.kernel("k", 10, 20, launch)
        trace.copy(20, 30, launch)
        trace.range("roctxRange", 0, 40, extdata='{"message": "step"}')
        trace.counter(1, "SQ_WAVES")
        trace.metric(1, 12, 5.0)
        trace.allocation("ALLOC", 1, 8, 64)
        trace.mark("here", 3)
    return tmp_path / "in" / "a.db"


def test_rocprofv3_keeps_a_markers_text_in_its_event(plain):
    assert [marker.name for marker in Trace(altered(plain, "")).summary().markers] == ["step"]


def test_graph_ids_hip_events_and_streaming_counters(plain, tmp_path):
    altered(
        plain,
        """ALTER TABLE rocpd_kernel_dispatch{s} ADD graph_exec_id INTEGER DEFAULT 4;
        ALTER TABLE rocpd_kernel_dispatch{s} ADD graph_node_id INTEGER DEFAULT 0;
        CREATE TABLE rocpd_graph_launch{s} AS SELECT 1 id, guid, tid, agent_id, queue_id, 9 start,
            31 "end", 4 graph_exec_id, 1 kernel_dispatch_count, 1 event_id
            FROM rocpd_kernel_dispatch;
        CREATE TABLE rocpd_hip_event{s} AS SELECT 1 id, guid, tid, 30 start, 33 "end", 1 name_id,
            agent_id, queue_id, stream_id, 255 hip_event_handle, 1 source_queue_id, 1 event_id
            FROM rocpd_kernel_dispatch;
        ALTER TABLE rocpd_pmc_event{s} ADD sample_id INTEGER;
        INSERT INTO rocpd_sample{s} (id, track_id, timestamp, event_id) VALUES
            (50, 1, 13, 2), (51, 1, 14, 2);
        INSERT INTO rocpd_pmc_event{s} (event_id, pmc_id, value, sample_id) VALUES
            (2, 1, 6, 50), (2, 1, 7, 51);""",
    )
    trace = Trace(plain)
    slices, counters = pfquery(
        *trace.export("pftrace", tmp_path, dependencies=False),
        """SELECT category, extract_arg(arg_set_id, 'debug.graph_id') AS graph,
           extract_arg(arg_set_id, 'debug.event') AS event FROM slice WHERE ts >= 9 ORDER BY ts""",
        "SELECT ts, value FROM counter WHERE ts > 1",
    )
    assert [tuple(row.values()) for row in slices] == [
        ("graph_launch", 4, None),
        ("kernel_dispatch", 4, None),
        ("memory_copy", None, None),
        ("hip_event", None, "0xff"),
    ]
    assert [tuple(row.values()) for row in counters] == [(12, 5), (13, 6), (14, 7)]
    written = {path.name for path in trace.export("csv", tmp_path)}
    assert written >= {"out_hip_event_trace.csv", "out_graph_launch_trace.csv"}

    with recording(tmp_path / "in" / "older.db") as older:
        older.kernel("k", 1, 2)
    rows = Trace(tmp_path / "in").query("SELECT graph_exec_id AS id FROM rocpd_kernel_dispatch")
    assert rows == [{"id": 4}, {"id": None}]


def test_rocprof_sys_cpu_samples_become_stacks(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        for start, functions in (0, ["main", "solve"]), (10, ["main"]):
            for name in functions:
                stack = '{"file": "a.c"}' if name == "solve" else ""
                trace.call(name, start, start + 10, category="timer_sampling", call_stack=stack)
    (process,) = read_database(altered(tmp_path / "a.db", ""))
    samples = process.stacks.samples
    assert [list(map(str, process.stacks.frames(stack))) for stack in samples.stack] == [
        ["main", "solve (a.c)"],
        ["main"],
    ]
    assert samples.weight_ns.tolist() == [10, 10]
    assert Trace(tmp_path).summary().other == []


def test_a_copy_with_no_gpu_at_either_end_has_its_streams(corpus):
    (process,) = read_database(corpus / "rocpd" / "sys-w7800-transpose.db")
    assert {process.agents[row].type for row in process.copies.agent} == {"GPU"}


def test_the_rank_comes_from_rocprofv3s_environment(plain):
    altered(plain, """UPDATE rocpd_info_process{s} SET environment = '{"SLURM_PROCID": "3"}'""")
    assert read_database(plain)[0].info.rank == 3


def test_tables_with_no_suffix_are_read_and_merged(plain, tmp_path):
    ((suffix,),) = sql(plain, "SELECT value FROM rocpd_metadata WHERE tag = 'uuid'")
    with closing(sqlite3.connect(altered(plain, ""))) as old:
        kept = [line for line in old.iterdump() if not re.match("CREATE VIEW|.*sqlite_seq", line)]
    with closing(sqlite3.connect(tmp_path / "bare.db")) as bare:
        bare.executescript("\n".join(kept).replace(suffix, ""))
    (merged,) = Trace(tmp_path / "bare.db").export("rocpd", tmp_path)
    assert Trace(merged).summary() == Trace(plain).summary()
    assert sql(merged, "SELECT name FROM kernels") == [("k",)]


def test_an_unknown_layout_says_so(plain):
    altered(
        plain,
        """UPDATE rocpd_metadata{s} SET value = '4.0.0' WHERE tag = 'schema_version';
        PRAGMA legacy_alter_table = ON;
        ALTER TABLE rocpd_region{s} RENAME start TO start_id""",
    )
    assert "does not know: it says that it is rocpd '4.0.0'" in refusal("summary", plain)


@pytest.mark.parametrize("fault", ["missing", "empty", "truncated", "text", "other database"])
def test_a_bad_input_gets_one_line_and_leaves_nothing(plain, tmp_path, fault):
    bad, whole = tmp_path / "bad.db", plain.read_bytes()
    contents = {"empty": b"", "truncated": whole[: len(whole) // 2], "text": b"hello\n"}
    if fault in contents:
        bad.write_bytes(contents[fault])
    elif fault == "other database":
        with closing(sqlite3.connect(bad)) as connection:
            connection.execute("CREATE TABLE people (name)")
    assert "bad.db" in refusal("convert", plain, bad, "-d", tmp_path / "new" / "out")
    assert not (tmp_path / "new").exists()


def use_fully(path, folder):
    """Only a `GputapError` may come of damage."""
    for use in (
        lambda trace: trace.report(folder / "report.html"),
        lambda trace: trace.select("10%", "step").table("kernels"),
        lambda trace: trace.export("pftrace", folder, annotate_pmc=True),
        *(lambda trace, k=k: trace.export(k, folder) for k in ("csv", "speedscope", "rocpd")),
    ):
        with suppress(GputapError):
            use(Trace(path))
    assert not list(folder.glob(".*"))


ODD_VALUES = [
    "NULL",
    "-1",
    "0",
    "9223372036854775807",
    "-9223372036854775808",
    "1.5",
    "'x'",
    "x'ff'",
]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("rounds", [12, pytest.param(600, marks=pytest.mark.slow)])
def test_damage_never_gives_a_traceback(plain, tmp_path, rounds):
    chance, whole = random.Random(rounds), plain.read_bytes()
    used = [place for place, byte in enumerate(whole) if byte]
    cells = sql(
        plain,
        """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
           WHERE t.type = 'table' AND t.name GLOB 'rocpd*' AND c.name NOT IN ('guid', 'nid')""",
    )
    for number in range(rounds):
        damaged, path = bytearray(whole), tmp_path / f"{number}.db"
        for place in chance.sample(used, 0 if number % 2 else 6):
            damaged[place] = chance.randrange(256)
        path.write_bytes(damaged)
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            for table, column in chance.sample(cells, 25 if number % 2 else 0):
                with suppress(sqlite3.Error):
                    connection.executescript(
                        "PRAGMA synchronous = OFF; PRAGMA ignore_check_constraints = ON;"
                        f'UPDATE {table} SET "{column}" = {chance.choice(ODD_VALUES)}'
                    )
        use_fully(path, tmp_path / "out")
        path.unlink()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("rounds", [3, pytest.param(25, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", ["out_of_memory", "pooled_leak", "roofline", "groups"])
def test_odd_values_in_a_models_tables_never_give_a_traceback(h100, tmp_path, name, rounds):
    chance, path = random.Random(rounds), tmp_path / "odd.db"
    cells = sql(
        h100(name),
        """SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c
           WHERE t.type = 'table' AND c.name != 'guid' AND c.name NOT GLOB 'v[12]?' AND (t.name GLOB
           'gputap_[cot][opue]*' OR t.name GLOB 'gputap_agent*')""",
    )
    for _ in range(rounds):
        path.write_bytes(h100(name).read_bytes())
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            for table, column in chance.sample(cells, len(cells) // 10):
                rows = chance.choice(["1", "rowid % 7 = 1"])
                with suppress(sqlite3.Error):
                    connection.executescript(
                        "PRAGMA synchronous = OFF;"
                        f'UPDATE {table} SET "{column}" = {chance.choice(ODD_VALUES)} WHERE {rows}'
                    )
        for use in (
            *(Trace.why, Trace.roofline, Trace.memory, Trace.ranks),
            lambda trace: trace.summary(by="operator"),
            lambda trace: [trace.table(name) for name in ("allocations", "collectives")],
            lambda trace: trace.export(["pftrace", "pprof"], tmp_path / "out"),
        ):
            with suppress(GputapError):
                str(use(Trace(path)))
