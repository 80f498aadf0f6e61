"""A stream of real PyTorch, on the CPU."""

from pathlib import Path

import numpy as np

import gputap as api
from gputap.store.columns import look_up
from support.pytorches import python_with
from support.streams import assert_same, joined

JOBS = Path(__file__).with_name("jobs.py")


def parent_starts(operators):
    order = np.argsort(operators["start_ns"])
    return look_up(operators["id"], operators["start_ns"], operators["parent_id"], -1)[order]


def test_operators_keep_their_origins_across_batches(tmp_path):
    with api.stream([python_with("own"), JOBS, "slowly"], tmp_path) as stream:
        batches = list(stream)
    assert sum(len(batch.table("operators")["id"]) > 0 for batch in batches) > 4
    assert_same(batches, stream.databases, "regions")
    assert assert_same(batches, stream.databases, "operators", without=["phase"]) > 2000
    ours, theirs = joined(batches, "operators"), api.open(tmp_path).table("operators")
    assert np.array_equal(parent_starts(ours), parent_starts(theirs))
    # A phase that only later operators tell may be unknown, but is never wrong.
    phases = ours["phase"][np.argsort(ours["start_ns"])]
    assert set(phases[phases != theirs["phase"]]) <= {None}
    assert np.mean(phases == theirs["phase"]) > 0.95
