import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputap.analysis.distribution import Distribution
from gputap.analysis.summary import summarize
from gputap.store import tables
from gputap.store.reader import read_database
from support.cli import gputap, gputap_json
from support.database import sql
from support.recording import recording


def totals(rows):
    return {row["name"]: (row["calls"], row["total_ns"]) for row in rows}


def test_the_corpus_agrees_with_amds_views(corpus):
    for path in corpus.glob("rocpd/*.db"):
        summary = gputap_json("summary", path)
        for key, source in (
            ("kernels", "kernels"),
            ("copies", "memory_copies"),
            ("api", "regions WHERE category LIKE '%API%' AND category NOT LIKE '%marker%'"),
            ("markers", "regions WHERE category LIKE '%marker%'"),
        ):
            rows = sql(path, f"SELECT name, count(*), sum(duration) FROM {source} GROUP BY name")
            assert totals(summary[key]) == {
                name.removesuffix(" [clone .kd]").removesuffix(".kd"): (calls, total)
                for name, calls, total in rows
            }


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(0, 10**13)), min_size=1, max_size=30))
def test_statistics_are_the_same_in_any_chunks(tmp_path_factory, kernels):
    path = tmp_path_factory.mktemp("summary") / "a.db"
    with recording(path) as trace:
        for name, length in kernels:
            trace.kernel(name, 2**60, 2**60 + length)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "CHUNK_ROWS", 4)
        rows = summarize(read_database(path)).kernels
    assert [row.total_ns for row in rows] == sorted((row.total_ns for row in rows), reverse=True)
    assert {row.name for row in rows} == {name for name, _ in kernels}
    for row in rows:
        lengths = [length for name, length in kernels if name == row.name]
        assert (row.calls, row.total_ns) == (len(lengths), sum(lengths))
        assert (row.min_ns, row.max_ns) == (min(lengths), max(lengths))
        spread = statistics.stdev(lengths) if len(lengths) > 1 else 0
        assert row.stddev_ns == pytest.approx(spread, abs=1)
        expected = np.percentile(lengths, [50, 99])
        assert [row.median_ns, row.p99_ns] == pytest.approx(expected, abs=1, rel=0)


def test_percentiles_of_many_durations_are_close_and_the_same_in_any_order():
    durations = np.random.default_rng(1).lognormal(12, 2, 400_000).astype(np.int64)
    found = []
    for pieces in (np.split(durations, 100), np.split(np.sort(durations), 2)):
        whole = Distribution()
        for piece in pieces:
            part = Distribution()
            part.add(piece)
            whole.update(part)
        found.append(whole.percentiles(50, 99))
    assert found[0] == found[1] == pytest.approx(np.percentile(durations, [50, 99]), rel=0.0005)


def test_markers_losses_and_notes_show_and_tool_threads_do_not(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.range("step", 0, 30)
        trace.range("load", 40, 50)
        trace.mark("loaded", 5)
        trace.call("cudaFree", 1, 3)
        trace.call("cudaFree", 1, 300, thread=3)
        trace.kernel("backwards", 9, 0)
        trace.writer.insert("gputap_thread", id=3, internal_id=2, is_tool=1, predates=0)
        trace.writer.lose("dropped_records", 12, "the buffer was full")
        trace.writer.note("detach", "CUPTI stays loaded")
    summary = gputap_json("summary", tmp_path)
    assert summary["markers"][0] == {
        "name": "step",
        "calls": 1,
        "total_ns": 30,
        "mean_ns": 30,
        "min_ns": 30,
        "max_ns": 30,
        "stddev_ns": 0,
        "percent": 75,
        "median_ns": 30,
        "p99_ns": 30,
    }
    assert totals(summary["markers"]) == {"step": (1, 30), "load": (1, 10)}
    assert totals(summary["api"]) == {"cudaFree": (1, 2)}
    assert summary["marks"] == {"loaded": 1}
    assert summary["losses"] == {"dropped_records": 12, "rows_without_valid_times": 1}
    text = gputap("summary", tmp_path).stdout
    assert "(12 records, 70.6%). [dropped_records]" in text
    assert "CUPTI stays loaded" not in text
    text = gputap("summary", tmp_path, "--losses").stdout
    assert "the buffer was full" in text
    assert "Note: CUPTI stays loaded" in text


def test_a_name_that_the_locale_lacks_is_escaped(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.range("前向", 0, 1)
    assert "\\u524d" in gputap("summary", tmp_path, env={"PYTHONIOENCODING": "ascii"}).stdout


def test_counters_are_summed_by_kernel(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.counter(1, "SQ_WAVES")
        for values in [1.0, 2.0], [7.0]:
            event = trace.kernel("k", 1, 2)
            trace.writer.insert("rocpd_pmc_event", event_id=event, pmc_id=1, value=values)
        trace.kernel("k", 3, 4)
    assert gputap_json("summary", tmp_path)["counters"] == [
        {"kernel": "k", "counter": "SQ_WAVES", "dispatches": 2, "total": 10, "mean": 5}
    ]
