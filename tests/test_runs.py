"""Several runs in one folder are added up, so the user must be told."""

import warnings

import pytest

import gputap
from gputap.analysis.runs import Origin, note_on_runs
from gputap.cli.main import main
from gputap.model import Process
from support.cli import gputap as command


def origin(pid, start, end, ppid=1, host="a", rank=None, is_launched=True):
    return Origin(Process("", pid, ppid, host, "", start, end, rank), is_launched)


@pytest.mark.parametrize(
    ("origins", "is_many"),
    [
        ([origin(5, 1, 2), origin(6, 3, 4)], True),
        ([origin(5, 1, 2, is_launched=False), origin(5, 3, 4, is_launched=False)], True),
        ([origin(5, 1, 2, host="", rank=0), origin(6, 3, 4, host="", rank=0)], True),
        ([origin(5, 1, 2, host="", rank=0), origin(6, 3, 4, host="", rank=1)], False),
        ([origin(4, 1, 9), origin(5, 2, 3), origin(6, 4, 5)], False),
        ([origin(5, 1, 2), origin(5, 3, 4), origin(6, 5, 6, ppid=5)], False),
        ([origin(5, 1, 2), origin(6, 3, 4, host="b")], False),
        ([origin(5, None, None), origin(6, 3, 4)], False),
    ],
)
def test_what_counts_as_another_run(origins, is_many):
    assert bool(note_on_runs(origins)) == is_many


def test_two_runs_into_one_folder(tmp_path, capsys):
    for _ in range(2):
        command("run", "-q", "-d", tmp_path, "--", "true")
    for words in (["why"], ["summary", "--scheduler", "processes"]):
        assert main([*words, str(tmp_path)]) == 0
        assert capsys.readouterr().err.count("the trace holds 2 runs") == 1
    trace = gputap.open(tmp_path)
    with pytest.warns(gputap.GputapWarning, match="2 runs"):
        assert [note.topic for note in trace.summary().notes] == ["runs"]
    with warnings.catch_warnings(action="error"):
        gputap.open(tmp_path).select(pids=[trace.processes[0].pid]).summary()
