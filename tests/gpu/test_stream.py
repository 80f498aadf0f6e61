"""A stream of a real training job."""

import sys
import time
from pathlib import Path

import numpy as np
import pytest

import gputap as api
from support.streams import assert_same, joined
from support.target import started

pytestmark = pytest.mark.gpu


def test_a_training_jobs_rows_equal_the_databases(tmp_path):
    with started(sys.executable, Path(__file__).with_name("llama_job.py")) as job:
        job.ask("step_seconds()"), job.ask("(is_training := True)")
        batches, ages = [], []
        with api.stream(job.pid, tmp_path, duration=4, counters=True) as stream:
            for batch in stream:
                now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
                ages.append((now - batch.table("kernels")["end_ns"].min(initial=now)) / 1e9)
                batches.append(batch)
        assert float(job.ask("step_seconds()")) > 0
    print("The age of each batch's oldest kernel:", np.round(ages, 2))
    for name in ("kernels", "copies", "regions", "operators", "counters"):
        print(name, count := assert_same(batches, stream.databases, name, without=["phase"]))
        assert count > 100
    ours, theirs = joined(batches, "kernels"), api.open(tmp_path).table("kernels")
    phases = ours["phase"][np.argsort(ours["dispatch_id"])]
    differs = phases != theirs["phase"][np.argsort(theirs["dispatch_id"])]
    print(f"{differs.mean():.2%} of the kernels lack their phase")
    assert set(phases[differs]) <= {None}
