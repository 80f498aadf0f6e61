import csv

import numpy as np
import otf2
import pytest

from gputap.api import Trace
from support.cli import gputap
from support.job import ALL_REDUCE, END_SKEW_NS, simulate, write_job
from support.perfetto import pfquery
from support.recording import recording


def csv_times(folder, column, name=None):
    with (folder / "out_kernel_trace.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if name in (None, row["Kernel_Name"])]
    return sorted(int(row[column]) for row in rows)


def test_every_timeline_has_the_collectives_ends_on_rank_zeros_clock(tmp_path):
    job = simulate(4, late=2, steps=5)
    write_job(job, tmp_path / "job")
    done = gputap("convert", tmp_path / "job", "-f", "pftrace", "csv", "otf2", "-d", tmp_path)
    assert "moved 2 processes onto rank 0's clock by their collectives" in done.stderr
    true = sorted(k[2] + job[0].offset for rank in job for k in rank.kernels if k[0] == ALL_REDUCE)

    ends = csv_times(tmp_path, "End_Timestamp", ALL_REDUCE)
    assert np.abs(np.subtract(ends, true)).max() <= 2 * END_SKEW_NS
    (slices,) = pfquery(
        tmp_path / "out_results.pftrace",
        "SELECT ts + dur AS t FROM slice WHERE name GLOB 'nccl*' AND category = 'kernel_dispatch'",
    )
    assert sorted(row["t"] for row in slices) == ends
    with otf2.reader.open(str(tmp_path / "out_results.otf2")) as archive:
        leaves = [e for _, e in archive.events if isinstance(e, otf2.events.Leave)]
        assert sorted(e.time for e in leaves if e.region.name == ALL_REDUCE) == ends

    gputap("convert", tmp_path / "job", "-f", "csv", "-d", tmp_path, "--no-align-clocks")
    own = sorted(kernel[2] + rank.offset for rank in job for kernel in rank.kernels)
    assert csv_times(tmp_path, "End_Timestamp") == own


@pytest.mark.parametrize(
    ("epochs", "starts", "said"),
    [
        ((5000, 5400), [100, 500], "by wall time"),
        ((5000, 4000), [0, 1000], "by wall time"),
        ((5000, None), [100, 100], "keep their own clocks"),
    ],
)
def test_without_collectives_wall_time_ties_hosts(tmp_path, epochs, starts, said):
    for rank, epoch in enumerate(epochs):
        with recording(tmp_path / f"{rank}.db", host=f"node{rank}", rank=rank) as trace:
            trace.kernel("k", 100, 200)
            if epoch:
                trace.writer.metadata["realtime_offset_ns"] = epoch
    with pytest.warns(UserWarning, match=said):
        Trace(tmp_path).export("csv", tmp_path)
    assert csv_times(tmp_path, "Start_Timestamp") == starts
