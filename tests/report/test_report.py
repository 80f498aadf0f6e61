import html
import json
import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputap.analysis.gpu_use import _Cover
from gputap.api import Trace
from gputap.report import answers
from gputap.report.over_time import OverTime
from gputap.store.reader import read_database
from support.job import simulate, write_job
from support.recording import recording


def own_part(path):
    """The page without plotly.js."""
    return path.read_text().partition("</main>")[0]


def figures(path):
    found = re.findall(r'<script type="application/json">(.*?)</script>', own_part(path))
    return [figure["data"] for figure in map(json.loads, found) if "data" in figure]


def flames(path):
    found = re.findall(r'<script type="application/json">(.*?)</script>', own_part(path))
    return [figure for figure in map(json.loads, found) if "children" in figure]


def boxes(root):
    return [(root["name"], root["value"]), *(b for child in root["children"] for b in boxes(child))]


def words(path):
    text = re.sub(r"<(script|style).*?</\1>|<[^>]*>", "", own_part(path), flags=re.DOTALL)
    return " ".join(html.unescape(text).split())


def test_the_page_holds_the_answers_and_names_stay_text(page):
    text = own_part(page)
    assert "of rank 1 running kernels 60%" in words(page)
    assert "<img" not in text
    assert "k.cu:3" in text
    assert "another tool's trace" in words(page)
    kernels = next(data[0] for data in figures(page) if data[0].get("name") == "Kernels")
    assert np.mean(kernels["y"]) == pytest.approx(60)
    gpu, cpu = ([value for _, value in boxes(root)] for root in flames(page))
    assert (gpu, cpu) == ([1_200_000] * 3 + [800_000, 400_000], [18] * 3)


@pytest.mark.parametrize("source", ["attach", "trace.json"])
def test_empty_sections_fold_into_one_line_with_the_flags_that_were_off(tmp_path, source):
    with recording(tmp_path / "a.db") as trace:
        trace.writer.metadata["source"] = source
        trace.writer.note("pc_sampling", "another process holds the counters")
    Trace(tmp_path).report(tmp_path / "report.html")
    line = words(tmp_path / "report.html").partition("Not in this trace: ")[2]
    assert line.startswith("Modules and operators; Roofline")
    flags = ["--counters", "--cpu-sampling", "--metrics"] if source == "attach" else []
    assert re.findall(r"--[a-z-]+", line) == flags
    assert re.findall(r'<section id="(\w+)"', own_part(tmp_path / "report.html")) == [
        *("step", "threads", "losses")
    ]


def test_a_training_job_leads_with_its_step(h100, tmp_path):
    Trace(h100("llama")).report(path := tmp_path / "report.html")
    sections = re.findall(r'<section id="(\w+)"', own_part(path))
    assert sections[:4] == ["step", "model", "roofline", "memory"]
    step = words(path).partition("GPU time by module")[0]
    for expected in (
        "GPU-bound",
        "FLOP utilization is",
        "backward",
        "gemm",
        "Pad 32,001 to 32,064",
    ):
        assert expected in step
    assert re.search(r"Gain: about \d+\.\d+ ms a step", step)
    assert "`" not in words(path)
    assert "Alive at the peak" in words(path)
    assert "layers.*" in dict(boxes(flames(path)[0]))
    longest = max((row.name for row in Trace(h100("llama")).summary().kernels), key=len)
    assert len(longest) > 300
    assert longest in html.unescape(own_part(path))
    roofs = next(data for data in figures(path) if data[0].get("mode") == "lines+text")
    assert roofs[0]["y"][-1] == pytest.approx(989.4)


def test_ranks_are_named_and_their_streams_kept_apart(h100, tmp_path):
    Trace(h100("ddp")).report(path := tmp_path / "report.html")
    assert "Rank 2 is the straggler" in words(path)
    assert "AllReduce" in words(path).partition("Bandwidth")[2]
    assert not re.search(r"\bpid \d", words(path))
    (sankey,) = (data[0] for data in figures(path) if data[0]["type"] == "sankey")
    assert len({label.partition(":")[0] for label in sankey["node"]["label"]}) > 1


def test_a_large_trace_is_analysed_in_its_middle(tmp_path, monkeypatch):
    monkeypatch.setattr(answers, "_GRAPH_EVENTS", 1100)
    with recording(tmp_path / "a.db") as trace:
        trace.range("all", 0, 10**7)
        for step in range(1500):
            trace.kernel("k", 1000 * step, 1000 * step + 500)
            trace.range("step", 1000 * step, 1000 * step + 600)
    for whole, verdict in (False, r"median of \d{3}\."), (True, r"median of 1,\d{3}\."):
        Trace(tmp_path).report(tmp_path / "report.html", whole=whole)
        text = own_part(tmp_path / "report.html")
        assert re.search(verdict, text)
        assert ("only a window" in text) != whole
        assert ">1,500<" in text


def test_the_straggler_is_named(tmp_path):
    Trace(write_job(simulate(4, late=2), tmp_path)).report(tmp_path / "report.html")
    text = own_part(tmp_path / "report.html")
    assert "Rank <b>2</b> is the straggler" in text
    assert "in the kernel <code>gemm</code>" in text


def test_the_whole_corpus_gives_one_small_page(corpus, tmp_path):
    Trace(*(path for path in corpus.iterdir() if path.is_dir())).report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 7 * 10**6
    assert {data[0]["type"] for data in figures(tmp_path / "report.html")} >= {"heatmap", "sankey"}


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 20))), st.randoms())
def test_overlapping_work_is_counted_once(spans, chance: random.Random):
    spans, edges = sorted(spans), np.arange(5, 61, 5)
    cover, cut = _Cover(edges), chance.randint(0, len(spans))
    for part in filter(None, (spans[:cut], spans[cut:])):
        start, length = np.array(part).T
        cover.add(start, start + length)
    busy = [any(start <= t < start + length for start, length in spans) for t in range(5, 60)]
    assert cover.shares() == pytest.approx(np.reshape(busy, (-1, 5)).mean(axis=1))


def test_memory_held_stays_drawn_at_the_level_it_was_left(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.range("all", 0, 4000)
        trace.allocation("ALLOC", 1000, 1, 300)
        trace.allocation("ALLOC", 2001, 2, 500)
        trace.allocation("FREE", 2002, 2)
    ((line,),) = (metric.lines for metric in OverTime(read_database(tmp_path / "a.db")).memory())
    assert line.values.tolist() == [300] * 100 + [800] + [300] * 199
