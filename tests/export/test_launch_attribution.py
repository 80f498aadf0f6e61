"""Kernels joined to the calls, ranges and Python lines that launched them."""

import sqlite3
from collections import Counter

import pytest

from gputap.api import Trace
from gputap.store import query, reader
from support.loops import US, loop

JOIN = "SELECT count(*) AS n FROM kernels k JOIN regions r USING (guid, stack_id)"


@pytest.fixture(scope="module")
def nested(tmp_path_factory):
    """As the recorder writes them: no call names a range as its parent."""
    path = tmp_path_factory.mktemp("nested") / "t.db"
    with loop(path) as job:
        job.launch("before", US)
        with job.range("outer"):
            for _ in range(300):
                with job.range("inner"):
                    job.launch("k", US)
                job.launch("k", US)
        job.trace.range("another thread's", 0, job.now + 100 * US, thread=2)
        job.launch("after", US)
    return path


@pytest.mark.parametrize("part_rows", [1 << 16, 128])
def test_kernels_take_the_name_of_the_range_open_on_their_thread(nested, monkeypatch, part_rows):
    monkeypatch.setattr(reader, "PART_ROWS", part_rows)
    names = Trace(nested).rename(by_marker=True).table("kernels")["name"]
    assert Counter(names) == {"before": 1, "inner": 300, "outer": 300, "after": 1}


def test_a_range_whose_end_was_missed_names_no_kernel(recordings):
    names = Trace(recordings / "ddp").select(ranks=[0]).rename(by_marker=True).table("kernels")
    counts = Counter(names["name"])
    assert (counts["ncclAllReduce"], counts["ncclCommInitRankConfig"]) == (79, 0)


def test_the_manuals_join_does_work_in_proportion_to_its_rows(nested, monkeypatch):
    instructions = []

    class Counting(sqlite3.Connection):
        def set_progress_handler(self, *_):
            super().set_progress_handler(lambda: instructions.append(1000), 1000)

    monkeypatch.setattr(query.sqlite3, "connect", lambda *a, **k: Counting(*a, **k))
    assert Trace(nested).query(JOIN) == [{"n": 602}]
    assert sum(instructions) < 602 * 602


def test_gpu_time_by_python_reaches_into_an_installed_model(recordings):
    rows = Trace(recordings / "generate_results.db").python_lines()
    assert len(rows) > 20
    assert "transformers/models/llama/modeling_llama.py:" in rows[0].name
    assert rows[0].name.endswith(" via jobs.py:68")
