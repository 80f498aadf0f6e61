"""A stream of real PyTorch, on the CPU."""

from collections import Counter
from pathlib import Path

import numpy as np

import gputap as api
from gputap.store.columns import look_up
from support.paths import BUILT, ROOT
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


def test_kernels_keep_their_operators_across_batches(tmp_path):
    script = f"""from training import trainer
step = trainer(launch_often)
start({str(tmp_path)!r})
for _ in range(20):
    step(0.05)"""
    program = [python_with("own"), ROOT / "tests/cuda/program.py", BUILT / "cuda", script]
    with api.stream(program, tmp_path / "out") as stream:
        batches = list(stream)
    assert sum(len(batch.table("kernels")["name"]) > 0 for batch in batches) > 1
    assert_same(batches, stream.databases, "kernels")
    assert assert_same(batches, stream.databases, "operators", without=["phase"]) > 20_000
    kernels = joined(batches, "kernels")
    assert set(kernels["operator"]) == {"stand_in::launch"}
    assert Counter(kernels["phase"]) == {"forward": 20 * 56 * 8, "backward": 20 * 56 * 16}
