"""Answers fit the terminal, show in a notebook, and keep names from a trace harmless."""

import io
import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gputap
from gputap.analysis.findings import Finding
from gputap.analysis.updates import ProcessUpdate
from gputap.cli.main import main
from gputap.model import Note
from gputap.render.json import encode
from gputap.render.losses import show_losses
from gputap.render.page import Name, Page
from gputap.render.text import brief_duration, width_of, wrap
from support.cli import gputap as command
from support.recording import recording
from support.surface import TRACE

HOSTILE = "<b>\x1b[2J\x9b$x$"
ANALYSES = ["summary", "why", "hotspots", "threads", "waits", "critical_path", "whatif", "ranks"]


def rows_under(title, text):
    table = text[text.index(title) :].partition("\n\n")[0]
    return re.split(r"\n-+\n", table)[1].splitlines()


def shown(result, **options):
    result.show(file := io.StringIO(), **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def answer(recordings):
    results = {}

    def of(name, analysis):
        if (name, analysis) not in results:
            path = recordings / (name if name == "ddp" else f"{name}_results.db")
            results[name, analysis] = getattr(gputap.open(path), analysis)()
        return results[name, analysis]

    return of


@pytest.mark.parametrize("analysis", ["summary", "why", "hotspots", "ranks"])
@pytest.mark.parametrize("name", ["train", "decode", "generate", "leak", "ddp"])
def test_real_jobs_fit_80_and_120_columns(answer, name, analysis):
    for width in (80, 120):
        lines = shown(answer(name, analysis), width=width).splitlines()
        assert 0 < max(map(len, lines)) <= width
        assert not [line for line in lines if "at::native" in line and analysis != "hotspots"]
        assert sum(line.startswith(("Lost: ", "Incomplete: ")) for line in lines) <= 3


@pytest.mark.parametrize("width", [80, 120])
def test_the_ten_top_kernels_of_a_training_job_can_be_told_apart(answer, width):
    text = shown(answer("train", "summary"), width=width, top=10)
    names = [row.partition("  ")[0] for row in rows_under("Kernels", text)]
    assert len(set(names)) == len(names) == 10
    assert names[0] == "cutlass_75 bf16 128x128 tn align1"
    assert "elementwise<add, f32>" in names
    assert "…" not in "".join(names)
    assert {"Median", "P99"} <= set(text.splitlines()[1].split())
    assert ("Max" in text.splitlines()[1]) == (width == 120)


@pytest.mark.parametrize("analysis", ANALYSES)
def test_a_result_prints_as_its_command_does(analysis, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    result = getattr(gputap.open(TRACE), analysis)()
    assert main([analysis.replace("_", "-"), str(TRACE), "--top", "20"]) == 0
    printed = capsys.readouterr().out
    assert printed == f"{result}\n"
    assert max(map(len, printed.splitlines())) <= 80
    assert result._repr_html_().startswith("<div")


@pytest.fixture
def hostile(tmp_path):
    with recording(tmp_path / "a.db") as trace:
        for number in range(30):
            trace.kernel(f"void ns::k{number}<float>({'int, ' * 40}int)", 1, 2 + number)
        trace.range(HOSTILE, 0, 50)
    return str(tmp_path / "a.db")


def test_top_and_full_names(hostile, capsys, monkeypatch):
    def kernels(*options):
        assert main(["summary", hostile, *options]) == 0
        return rows_under("Kernels", capsys.readouterr().out)

    monkeypatch.setenv("COLUMNS", "80")
    assert [len(kernels(*top)) for top in ([], ["--top", "3"], ["--top", "0"])] == [20, 3, 30]
    assert kernels()[0].startswith("k29<f32> ")
    assert kernels("--full-names")[0].endswith(gputap.open(hostile).summary().kernels[0].name)


def test_no_name_or_path_drives_the_terminal(hostile):
    for words in (
        ["summary", hostile],
        ["summary", hostile, "-f", "csv"],
        ["query", hostile, "-f", "csv", "-q", "SELECT name FROM regions"],
        ["summary", HOSTILE],
        ["summary", HOSTILE, "--verbose"],
        ["summary", hostile, f"--{HOSTILE}"],
    ):
        done = command(*words, status=None)
        assert "\\x1b[2J\\x9b" in done.stdout + done.stderr
        assert not set(done.stdout + done.stderr) & {"\x1b", "\x9b"}


def test_a_notebook_gets_a_table_in_which_names_stay_text(hostile):
    html = gputap.open(hostile).summary()._repr_html_()
    assert html.count("<table>") == 2
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


TEXTS = st.text("ab_ 前\x1b", max_size=150)


@given(st.lists(st.tuples(TEXTS, TEXTS, st.integers(0, 10**9))), TEXTS, st.integers(40, 130))
def test_any_table_and_paragraph_fit(rows, text, width):
    page = Page(width=width)
    page.table(text, ["A", "B", "N"], rows, lambda row: [Name(row[0]), *row[1:]], wrapped=["B"])
    page.paragraph(text, "1. ")
    page.line(text, "  ")
    assert max(map(width_of, page.text().splitlines())) <= width


def test_names_that_differ_in_their_middles_stay_distinct():
    page = Page(width=40)
    page.table("", ["Name"], "12", lambda middle: ["a" * 50 + middle + "z" * 50])
    assert {"1", "2"} <= set(page.text())


@pytest.mark.parametrize("text", ["前\x9b", "a\udcff"])
def test_json_is_ascii_and_keeps_any_text(text):
    encoded = encode([Note("path", text)])
    assert encoded.isascii()
    assert json.loads(encoded) == [{"topic": "path", "text": text}]


def test_numbers_keep_their_units():
    assert wrap("it took 12.5 ms in all", 13) == ["it took", "12.5 ms in", "all"]
    times = [999, 999_400, 999_600, 12_340_000, 4e12]
    assert list(map(brief_duration, times)) == ["999 ns", "999 us", "1.00 ms", "12.3 ms", "4,000 s"]


@pytest.mark.parametrize(
    "analysis", ["summary", "why", "waits", "critical_path", "whatif", "ranks"]
)
def test_a_power_cap_and_lost_kernels_show_in_each_answer_about_gpu_work(tmp_path, analysis):
    with recording(tmp_path / "a.db") as trace:
        trace.kernel("gemm", 1, 9)
        trace.writer.lose("gpu_records_dropped", 3)
        trace.writer.note("throttling", "a power cap")
    text = str(getattr(gputap.open(tmp_path), analysis)())
    assert "Note: a power cap" in text
    assert "3 GPU operations, 75.0%" in text


def test_a_loss_or_note_shows_where_it_changes_the_answer():
    losses = {"gpu_records_dropped": 300, "launches_without_gpu_record": 1, "cpu_samples": 9}
    shares = {"gpu_records_dropped": 0.3, "launches_without_gpu_record": 0.001}
    notes = [Note("overhead", "a short hold"), Note("throttling", "a power cap")]
    show_losses(page := Page(width=200), "why", losses, notes, shares=shares)
    cap, dropped, rest = page.text().splitlines()
    assert cap == "Note: a power cap"
    assert "(300 GPU operations, 30.0%)" in dropped
    assert "2 losses and 1 note" in rest
    show_losses(page := Page(caveats=False), "why", losses, notes)
    assert page.text() == ""


@pytest.mark.parametrize(
    ("title", "where", "line"),
    [
        ("GPU 0 waited in load", "load, f (/a/b.py:3)", "GPU 0 waited in load: f (b.py:3)"),
        ("GPU 0 waited in load", "load", "GPU 0 waited in load"),
        ("decay is on the critical path", "decay", "decay is on the critical path"),
        ("Attention is slow", "blocks.0, f (/a/b.py:3)", "Attention is slow: blocks.0, f (b.py:3)"),
    ],
)
def test_top_gives_a_finding_its_share_and_names_its_place_once(title, where, line):
    finding = Finding(title, 30, where, "", pid=1)
    update = ProcessUpdate(1, 0, 1, 1.0, 2.0, 1.0, None, length_ns=100, findings=[finding])
    assert f"1.  50%  {line}" in str(replace(update, untraced_length_ns=60)).splitlines()
