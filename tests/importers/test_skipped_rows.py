"""Rows that cannot be used are counted by name, and the rest of the trace is read."""

import gputap
from support.cases import T, kernel, launch, save, span


def test_a_synchronization_record_of_no_call_is_counted(tmp_path):
    sync = {"cuda_sync_kind": "Stream Sync", "device": 0, "stream": 7}
    events = [launch(T, 1), kernel("gemm", T + 10, 100, 1)]
    events.append(span("cuda_sync", "Stream Sync", T + 20, 90, pid=0, tid=7, **sync))
    summary = gputap.open(save(tmp_path / "trace.json", events)).summary()
    assert [row.name for row in summary.kernels] == ["gemm"]
    assert summary.losses == {"unusable_sync_records": 1}
