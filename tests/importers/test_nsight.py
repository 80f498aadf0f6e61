from gputap.importers.inputs import open_inputs
from support.database import assert_sound, sql
from support.foreign import events, losses, write_nsight


def test_each_process_gets_its_own_rows(tmp_path):
    first, second = open_inputs([write_nsight(tmp_path / "report.sqlite")])
    path = first.tables.path
    assert_sound(path)
    assert_sound(second.tables.path)
    assert (first.info.pid, second.info.pid) == (100, 200)
    assert events(first, "regions") == [
        ("a mark", 6, 6),
        ("cuStreamSynchronize", 25, 80),
        ("cudaLaunchKernel", 10, 20),
        ("load", 5, 9),
        ("never ended", 9, 85),
    ]
    assert sql(path, "SELECT name, tid, grid_x FROM kernels") == [("scale(float*)", 101, 128)]
    assert events(first, "copies") == [("MEMORY_COPY_DEVICE_TO_HOST", 81, 85)]
    assert events(second, "kernels") == [("CUDA graph 5", 70, 90), ("scale(float*)", 31, 61)]
    assert sql(path, "SELECT stack_id, kind, stream_id FROM gputap_sync") == [(2, "stream_sync", 7)]
    assert sql(path, "SELECT id, kind FROM gputap_stream") == [(7, "legacy")]
    assert sql(path, "SELECT count(*) FROM gputap_call WHERE is_open") == [(1,)]
    assert sql(second.tables.path, "SELECT agent_id, stream_id FROM gputap_sync") == [(2, 7)]
    assert losses(first) == {"unsupported_rows": 2}
