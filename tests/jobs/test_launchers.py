"""Real launchers, with four ranks on the CPU."""

import os
import shutil
import subprocess
import sys

import pytest

import gputap as api
from support.cli import GPUTAP, gputap_json
from support.database import databases, sql

RANK = """import os, gputap
with gputap.range("step"):
    gputap.mark("rank " + os.environ["OMPI_COMM_WORLD_RANK"])"""
MPIRUN = ["mpirun", "--oversubscribe", "--bind-to", "none", "-n", "4"]
AS_ROOT = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


@pytest.mark.skipif(not shutil.which("mpirun"), reason="needs mpirun")
@pytest.mark.parametrize("is_in_front", [True, False])
def test_mpirun_gives_a_labelled_database_for_each_rank(tmp_path, is_in_front):
    run = [*GPUTAP, "run", "-q", "-d", tmp_path, "-o", "job", "--"]
    launcher = MPIRUN + run if is_in_front else run + MPIRUN
    subprocess.run([*launcher, sys.executable, "-c", RANK], env=os.environ | AS_ROOT, check=True)
    labels = "SELECT tag, value FROM gputap_metadata WHERE tag IN ('rank', 'world_size')"
    found = [label for path in databases(tmp_path) if (label := dict(sql(path, labels)))]
    assert sorted(found, key=lambda label: label["rank"]) == [
        {"rank": str(rank), "world_size": "4"} for rank in range(4)
    ]
    for rank in range(4):
        assert api.open(tmp_path).select(ranks=[rank]).summary().marks == {f"rank {rank}": 1}
    job = gputap_json("ranks", tmp_path)
    assert [(r["rank"], r["clock_offset_ns"]) for r in job["ranks"]] == [(n, 0) for n in range(4)]
    assert (job["straggler"], job["missing"]) == (None, [])
