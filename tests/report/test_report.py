import json
import random
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputap.analysis.gpu_use import _Cover
from gputap.api import Trace
from gputap.report import page as report_page
from gputap.report.over_time import OverTime
from gputap.store.reader import read_database
from gputap.store.stacks import Frame
from support.cli import gputap
from support.job import simulate, write_job
from support.recording import recording

HOSTILE = '</script><img src=x onerror="window.hacked=1"><a href="https://example.invalid">x</a>'


def own_part(path):
    """The page without plotly.js."""
    return path.read_text().partition("</main>")[0]


def figures(path):
    found = re.findall(r'<script type="application/json">(.*?)</script>', own_part(path))
    return [json.loads(text)["data"] for text in found]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """Of a trace that fills every section, and names everything `HOSTILE`."""
    folder = tmp_path_factory.mktemp("report")
    for rank in (0, 1):
        with recording(folder / f"{rank}.db", 100 + 10 * rank, HOSTILE, HOSTILE, rank) as trace:
            writer = trace.writer
            stack = writer.stacks.add([Frame("main", "a.py", 1), Frame(HOSTILE, HOSTILE, 7)])
            trace.range(HOSTILE, 0, 10**6)
            for name, start, end in (HOSTILE, 100, 500), ("short", 500, 600), ("short", 800, 900):
                launch = trace.call(
                    "cudaLaunchKernel",
                    start * 1000 - 9,
                    start * 1000,
                    more={"call_stack_id": stack},
                )
                trace.kernel(name, start * 1000, end * 1000, launch)
            trace.call("cudaDeviceSynchronize", 801_000, 901_000)
            trace.counter(1, HOSTILE, HOSTILE)
            trace.metric(1, 5000, 300.0)
            writer.insert("gputap_cpu_sample", tid=1, timestamp=5, call_stack_id=stack, weight_ns=9)
            writer.insert(
                "gputap_instruction", id=1, kernel=HOSTILE, file="k.cu", line=3, source_text=HOSTILE
            )
            writer.insert("gputap_pc_sample", instruction_id=1, samples=4)
            writer.lose(HOSTILE, 1, HOSTILE)
    gputap("report", folder, "-o", folder / "new" / "report.html")
    return folder / "new" / "report.html"


def test_the_page_holds_the_answers_and_names_stay_text(page):
    text = own_part(page)
    assert "ran kernels <b>60%</b> of 1.00 ms" in text
    assert "<img" not in text
    assert "--cpu-sampling" not in text
    assert "k.cu:3" in text
    kernels = figures(page)[0][0]
    assert np.mean(kernels["y"]) == pytest.approx(60)
    flames = [data[0] for data in figures(page) if data[0]["type"] == "icicle"]
    assert [flame["values"] for flame in flames] == [[18] * 3, [1_200_000] * 3 + [800_000, 400_000]]
    assert not any("<" in label for flame in flames for label in flame["labels"])


def test_empty_sections_name_their_flags(tmp_path):
    with recording(tmp_path / "a.db"):
        pass
    Trace(tmp_path).report(tmp_path / "report.html")
    for flag in ("--cpu-sampling", "--python-stacks", "--pc-sampling", "--metrics"):
        assert flag in own_part(tmp_path / "report.html")


def test_a_large_trace_is_analysed_in_its_middle(tmp_path, monkeypatch):
    monkeypatch.setattr(report_page, "_GRAPH_EVENTS", 512)
    with recording(tmp_path / "a.db") as trace:
        trace.range("all", 0, 10**7)
        for step in range(1500):
            trace.kernel("k", 1000 * step, 1000 * step + 500)
    for whole, verdict in (False, r"<b>50%</b> of 5\d\d.\d\d us"), (True, "<b>50%</b> of 1.50 ms"):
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


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(("scheme", "width"), [("light", 1300), ("dark", 380)])
def test_it_works_offline_in_chromium(page, scheme, width):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        tab = browser.new_page(
            viewport={"width": width, "height": 9000}, color_scheme=scheme, offline=True
        )
        problems, requests = [], []
        tab.on("pageerror", problems.append)
        tab.on("console", lambda message: message.type == "error" and problems.append(message.text))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        for chart in tab.locator(".chart").all():
            chart.locator("svg").first.wait_for()
        kernels = tab.locator("#time table").first
        assert kernels.locator("td").first.inner_text() == HOSTILE
        kernels.get_by_role("button", name="Calls").click()
        assert kernels.locator("td").first.inner_text() == "short"
        assert tab.locator("main img, .chart a").count() == 0
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
        assert (problems, requests) == ([], [page.as_uri()])


def test_memory_held_stays_drawn_at_the_level_it_was_left(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        trace.range("all", 0, 4000)
        trace.allocation("ALLOC", 1000, 1, 300)
        trace.allocation("ALLOC", 2001, 2, 500)
        trace.allocation("FREE", 2002, 2)
    ((line,),) = (metric.lines for metric in OverTime(read_database(tmp_path / "a.db")).metrics())
    assert line.values.tolist() == [300] * 100 + [800] + [300] * 199
