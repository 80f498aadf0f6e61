import pytest

from gputap.api import Trace
from support.cli import gputap, gputap_json, refusal
from support.database import assert_sound, sql
from support.perfetto import pfquery
from support.recording import recording

ORIGIN = 10**9


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    """Ten steps of 1 us on each of two ranks, whose hosts' clocks are far apart."""
    folder = tmp_path_factory.mktemp("ranks")
    for rank in (0, 1):
        with recording(folder / f"{rank}.db", 100 + 10 * rank, f"host{rank}", rank=rank) as trace:
            for step in range(10):
                start = ORIGIN * (1 + rank) + 1000 * step
                around = trace.range("step", start, start + 1000)
                outer = trace.call("outer", start + 50, start + 300, parent_stack_id=around)
                launch = trace.call(
                    "launch", start + 100, start + 200, parent_stack_id=outer, arguments={"n": "1"}
                )
                trace.kernel(f"void ns::k{step}<int>(int)", start + 300, start + 700, launch)
            trace.mark("30%", ORIGIN * (1 + rank) + 8900)
            trace.allocation("ALLOC", ORIGIN * (1 + rank), 8, 64)
    return folder


def steps(ranks, *options):
    rows = gputap_json("summary", ranks, "-T", *options)["kernels"]
    return "".join(row["name"][1] * row["calls"] for row in sorted(rows, key=lambda r: r["name"]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--start 25% --end 45%", "223344"),
        ("--start 25% --end 45% --inclusive false", "33"),
        ("--start 2.8us --end 0.004ms --rank 1", "3"),
        (f"--pid 100 --end {ORIGIN + 1300}", "01"),
        ("--start step#9 --rank 0-1", "8899"),
        ("--start-marker step --end-marker step#1", "00"),
        ("--start-marker 30%", "99"),
    ],
)
def test_windows(ranks, options, expected):
    assert steps(ranks, *options.split()) == expected


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--rank 5", 1, "no process with rank 5; it has 0, 1"),
        ("--pid 1", 1, "it has 100, 110"),
        ("--start stpe", 1, "the markers are '30%', 'step'"),
        ("--start step#11", 1, "#1 to #10"),
        ("--start 60% --end 40%", 2, "before it starts"),
        ("--end 150%", 2, "outside"),
        ("--end 5", 1, "A bare number is a timestamp"),
    ],
)
def test_a_selection_of_nothing_says_why(ranks, options, status, words):
    assert words in refusal("summary", ranks, *options.split(), status=status)


def test_an_export_keeps_what_crosses_the_edge_whole(ranks, tmp_path):
    (path,) = (
        Trace(ranks).select("25%", "26%", ranks=[0]).export("pftrace", tmp_path, dependencies=False)
    )
    slices, held = pfquery(
        path, f"SELECT ts - {ORIGIN} AS ts, dur FROM slice", "SELECT value FROM counter"
    )
    assert slices == [{"ts": 2000, "dur": 1000}, {"ts": 2300, "dur": 400}]
    assert held == [{"value": 64}]


def test_a_range_around_a_window_adds_no_idle_time(ranks):
    window = ["--pid", "100", "--start", ORIGIN + 2250, "--end", ORIGIN + 2750]
    (gpu,) = gputap_json("why", ranks, *window)["gpus"]
    # The call `outer` crosses the edge, from 2050, but only the window's 500 ns are judged.
    assert (gpu["busy_ns"], sum(gpu["idle_ns"].values())) == (400, 100)


def test_a_merged_window_holds_only_its_own_rows(ranks, tmp_path):
    gputap("merge", ranks, "-d", tmp_path, "--start", "21%", "--end", "25%")
    assert_sound(tmp_path / "merged.db")
    counts = [f"(SELECT count(*) FROM rocpd_{table})" for table in ("region", "arg", "event")]
    assert sql(tmp_path / "merged.db", f"SELECT {', '.join(counts)}") == [(6, 2, 8)]
    assert steps(tmp_path, "--rank", "1") == "2"


def test_kernels_take_the_name_of_the_range_around_their_launch(ranks):
    (row,) = gputap_json("summary", ranks, "--kernel-rename", "--start", "25%")["kernels"]
    assert (row["name"], row["calls"]) == ("step", 16)


def test_tables_as_numpy_and_pandas(ranks):
    trace = Trace(ranks).select(end="step#2", pids=[110])
    kernels = trace.table("kernels")
    assert kernels["start_ns"].tolist() == [2 * ORIGIN + 300, 2 * ORIGIN + 1300]
    assert {key: kernels[key][0] for key in ("name", "pid", "tid", "rank", "gpu", "stream")} == {
        "name": "void ns::k0<int>(int)",
        "pid": 110,
        "tid": 110,
        "rank": 1,
        "gpu": 0,
        "stream": 1,
    }
    joined = trace.dataframe("kernels").merge(trace.dataframe("regions"), on="correlation_id")
    assert joined["name_y"].tolist() == ["launch", "launch"]
    assert trace.table("copies")["bytes"].tolist() == []
