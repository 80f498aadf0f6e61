from gputap.importers.inputs import open_inputs
from gputap.losses import describe
from support.cases import case
from support.database import assert_sound, sql
from support.foreign import events, load, losses, write_nsight, write_tables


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


def test_page_migrations_are_copies_of_no_stream(tmp_path):
    process = load(case("nsight-unified-memory", tmp_path) / "with.sqlite")
    query = "SELECT name, stream_id, src_agent_type, count(*) FROM memory_copies GROUP BY name"
    assert sql(process.tables.path, query) == [
        ("PAGE_MIGRATION_DEVICE_TO_HOST", None, "GPU", 10),
        ("PAGE_MIGRATION_HOST_TO_DEVICE", None, "CPU", 89),
    ]


def test_only_tables_of_gpu_work_can_hide_it(tmp_path):
    path = case("nsight-false-loss", tmp_path) / "t.sqlite"
    assert not any(describe(name).hides_gpu_work for name in losses(load(path)))
    write_tables(path, {"CUPTI_ACTIVITY_KIND_CDP_KERNEL start end": [(1, 2)]})
    assert losses(load(path)) == {"unsupported_rows": 6, "unsupported_gpu_rows": 1}


def test_a_cuda_ordinal_is_no_gpu_id(tmp_path):
    tables = {
        "TARGET_INFO_GPU id name": [(0, "T4"), (1, "A100"), (2, "H100")],
        "TARGET_INFO_CUDA_DEVICE pid cudaId gpuId": [(100, 0, 2), (200, 0, 2), (200, 1, 1)],
    }
    first, second = open_inputs([write_tables(write_nsight(tmp_path / "t.sqlite"), tables)])
    assert (first.agents[1].name, second.agents[2].name) == ("H100", "A100")
