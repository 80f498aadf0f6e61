"""A database that a release wrote opens whole in every later one.

So a released format's fixture is never written again, and the values below never change.
"""

import gzip

import pytest

from gputap.api import Trace
from gputap.store import rocpd, schema
from gputap.store.placeholders import EMPTY_STRING_ROW, ROW, thread_row
from support.database import sql
from support.paths import FIXTURES
from support.perfetto import pfquery

VERSION = "SELECT value FROM gputap_metadata WHERE tag = 'format_version'"
# A conversion fills in empty cells, adds placeholders, renumbers rows and raises the format.
CHANGED_SINCE_FORMAT_1 = {
    *(f"rocpd_{name} row" for name in ("string", "info_thread", "info_agent")),
    *(f"rocpd_{name} row" for name in ("info_queue", "info_stream")),
    *(("id", 1, 100), ("pid", 1, 100), ("value", "1", "2")),
    *(("id", 2, 101), ("id", 3, 102), ("tid", 1, 100), ("tid", 2, 101), ("parent_id", 1, 100)),
}


@pytest.fixture(scope="module", params=range(1, schema.FORMAT_VERSION + 1))
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("released") / "a.db"
    path.write_bytes(gzip.decompress((FIXTURES / f"format-{request.param}.db.gz").read_bytes()))
    return path


def totals(rows):
    return {row.name: (row.calls, row.total_ns) for row in rows}


def test_its_events_and_facts(path):
    trace = Trace(path).select(ranks=[3], pids=[100])
    summary = trace.summary()
    assert totals(summary.kernels) == {"gemm": (1, 3000), "ncclDevKernel_AllReduce": (1, 2000)}
    assert totals(summary.copies) == {"MEMORY_COPY_HOST_TO_DEVICE": (1, 500)}
    assert totals(summary.api)["cudaLaunchKernel"] == (3, 160)
    assert (totals(summary.markers), summary.marks) == ({"step": (1, 7000)}, {"loaded": 1})
    assert [(c.kernel, c.counter, c.total) for c in summary.counters] == [("gemm", "SQ_WAVES", 64)]
    assert summary.losses == {"dropped_records": 2}
    assert [note.text for note in summary.notes] == ["CUPTI stays dormant"]
    metrics = trace.table("metrics")
    assert sorted(zip(metrics["time_ns"], metrics["name"], metrics["value"], strict=True)) == [
        (1060, "Memory held", 4096),
        (2000, "GPU power", 301.5),
        (8400, "Memory held", 0),
    ]


def test_its_threads_waits_stacks_and_samples(path):
    trace = Trace(path)
    assert [
        (t.system_tid, t.sequent_id, t.pthread, t.parent_internal_id, t.is_tool, t.cpu_ns)
        for t in trace.threads()
    ] == [
        (100, 0, 0x7F00, None, False, 5000),
        (102, None, None, None, True, 30),
        (101, 1, 0x7F80, 0, False, 700),
    ]
    (wait,) = trace.waits().waits
    assert (wait.producer.name, wait.blocked_ns, wait.evidence) == ("gemm", 3250, "recorded")
    (line,) = (row for row in trace.python_lines() if "train.py:4" in row.name)
    assert (line.calls, line.total_ns) == (2, 5000)
    hot = trace.hotspots()
    assert (hot.cpu[0].function, hot.cpu[0].source, hot.cpu[0].self) == ("skip", "loader.h:7", 2)
    assert [(i.source, i.offset, i.samples) for i in hot.gpu] == [("gemm.cu:12", 0x40, 17)]
    (rank,) = trace.ranks().ranks
    assert (rank.rank, rank.host, rank.collectives) == (3, "node0", 1)


def test_its_timeline(path, tmp_path):
    found = pfquery(
        *Trace(path).export(directory=tmp_path),
        "SELECT extract_arg(arg_set_id, 'debug.batch') AS value FROM slice WHERE dur = 7000"
        " AND category = 'marker_api'",
        "SELECT extract_arg(arg_set_id, 'debug.return') AS value FROM slice WHERE ts = 1300"
        " AND category = 'cuda_api'",
        "SELECT ts AS value FROM slice WHERE category = 'pause'",
    )
    assert [[row["value"] for row in rows] for rows in found] == [["3"], ["cudaSuccess"], [8500]]


def test_a_merge_keeps_every_cell_of_every_table(path, tmp_path):
    (merged,) = Trace(path).export("rocpd", tmp_path)
    views = sql(path, "SELECT name FROM sqlite_master WHERE type = 'view' AND name GLOB 'gputap_*'")
    changed = set()
    for table in (*rocpd.TABLE_COLUMNS, *(name for (name,) in views)):
        columns = [name for (name,) in sql(path, "SELECT name FROM pragma_table_info(?)", table)]
        query = f"SELECT {', '.join(f'[{name}]' for name in columns)} FROM {table}"
        before, after = sql(path, query), sql(merged, query)
        assert before != []
        if len(after) > len(before):
            changed.add(f"{table} row")
            after = [row for row in after if row[0] not in (ROW, thread_row(100), EMPTY_STRING_ROW)]
        for old_row, new_row in zip(before, after, strict=True):
            for name, old, new in zip(columns, old_row, new_row, strict=True):
                if old not in (new, None, "{}"):
                    changed.add((name, old, new))
    is_current = sql(path, VERSION) == [(str(schema.FORMAT_VERSION),)]
    assert changed == (set() if is_current else CHANGED_SINCE_FORMAT_1)
