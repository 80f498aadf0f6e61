"""Each command that takes --scheduler gives the same answer with it as without."""

import json

import distributed
import pytest

import gputap
from gputap.cli.main import main
from support.job import simulate, write_job
from support.surface import commands

SCHEDULED = [n for n, p in commands().items() if "--scheduler" in p._option_string_actions]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    return write_job(simulate(3, late=1), tmp_path_factory.mktemp("job"))


@pytest.fixture(scope="module")
def address():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=1, **options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize("command", SCHEDULED)
def test_a_cluster_gives_the_local_answer(job, address, command, capsys):
    def answer(*options):
        assert main([command, str(job), "--json", "--rank", "1-2", *options]) == 0
        return json.loads(capsys.readouterr().out)

    assert {"summary", "why", "ranks", "hotspots", "threads"} <= set(SCHEDULED)
    assert answer("--scheduler", address) == answer()


def test_names_and_selections_reach_the_workers(job, address):
    def summary(**options):
        trace = gputap.open(job, **options).select(ranks=[0, 1]).rename("truncated")
        return trace.select(ranks=[1]).summary(by="python", by_rank=True)

    assert summary(scheduler=address) == summary()
    assert [process.rank for process in summary().processes] == [1]


def test_an_analysis_that_needs_every_process_reads_them_here(job):
    trace = gputap.open(job, scheduler="processes").select(ranks=[2])
    assert set(trace.table("kernels")["rank"]) == {2}
