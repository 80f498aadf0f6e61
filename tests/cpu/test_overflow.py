"""Samples that the kernel drops while the collector is stopped."""

import os
import platform
import signal
import sys
from collections import Counter

import pytest

from gputap.spool.records import Records, split
from support.paths import BUILT
from support.sampling import C_TARGET
from support.target import started

COLLECTOR = """
import sys
from gputap._native.sampler import Sampler
sampler = Sampler(1000)
for line in sys.stdin:
    print(eval(line), flush=True)
sampler.close()
"""
OLD_KERNEL = BUILT / "cpu" / "libold_kernel.so"
# The smallest ring may drop some of the other process's own four samples.
FEW = 50
HAS_COUNTS = int(platform.release().split(".")[0]) >= 6


def losses_in(folder):
    found = Counter()
    for path in folder.iterdir():
        losses = Records(path.read_bytes()).rows("CpuLoss")
        for count, text in zip(losses["count"].tolist(), split(losses.tails()), strict=True):
            found[text.partition(b"\0")[0].decode()] += count
    return found


def overflow(folder, other_runs, **variables):
    """One process overfills a ring and then idles. Gives its losses, and those of another."""
    with (
        started(C_TARGET) as loser,
        started(C_TARGET) as other,
        started(C_TARGET) as spare,
        started(sys.executable, "-c", COLLECTOR, env=os.environ | variables) as collector,
    ):
        for name, target in {"loser": loser, "other": other, "spare": spare}.items():
            target.read_line()
            os.sched_setaffinity(target.pid, {min(os.sched_getaffinity(0))})
            (folder / name).mkdir()
            collector.ask(f"sampler.watch({target.pid}, {str(folder / name)!r})")
        os.kill(collector.pid, signal.SIGSTOP)
        os.waitpid(collector.pid, os.WUNTRACED)
        # About 400 samples, and the largest ring holds 127.
        loser.ask("split 400")
        os.kill(collector.pid, signal.SIGCONT)
        # This empties the rings.
        collector.ask(f"sampler.unwatch({spare.pid})")
        if other_runs:
            other.ask("split 4")
        for target in (loser, other):
            collector.ask(f"sampler.unwatch({target.pid})")
        assert collector.finish()[0] == 0
    return losses_in(folder / "loser"), losses_in(folder / "other")


@pytest.mark.skipif(not HAS_COUNTS, reason="needs Linux 6.0")
@pytest.mark.parametrize("other_runs", [False, True])
def test_dropped_samples_are_charged_to_the_process_that_lost_them(perf, tmp_path, other_runs):
    loser, other = overflow(tmp_path, other_runs)
    assert other["cpu_samples"] < FEW < loser["cpu_samples"]
    assert "cpu_sample_buffers_full" not in loser


@pytest.mark.skipif(not OLD_KERNEL.exists(), reason="is not built with sanitizers")
def test_an_older_kernels_full_ring_is_a_loss(perf, tmp_path):
    preloads = f"{os.environ.get('LD_PRELOAD', '')} {OLD_KERNEL}"
    loser, other = overflow(tmp_path, True, LD_PRELOAD=preloads)
    assert loser["cpu_sample_buffers_full"] > 0
    assert other["cpu_samples"] < FEW
