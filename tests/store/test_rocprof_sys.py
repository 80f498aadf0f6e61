import sqlite3
from contextlib import closing

import pytest

import gputap
from gputap.store.schema import suffix_of
from gputap.store.writer import Machine, create_database


@pytest.mark.parametrize("has_dispatch", [True, False])
def test_a_kernel_that_is_also_a_region_counts_once(tmp_path, has_dispatch):
    path = tmp_path / "early.db"
    with create_database(path) as writer:
        writer.describe_process(Machine("node"), 7)
        region, dispatch = writer.add_events(2, category_id=writer.string("rocm_kernel_dispatch"))
        times = {"start": 10, "end": 30}
        name = writer.string("scale.kd")
        writer.insert("rocpd_region", event_id=region, tid=1, name_id=name, **times)
        writer.insert("rocpd_info_kernel_symbol", id=1, code_object_id=0, display_name="scale.kd")
        if has_dispatch:
            sizes = {f"{kind}_size_{axis}": 1 for kind in ("grid", "workgroup") for axis in "xyz"}
            ids = dict.fromkeys(
                ("agent_id", "kernel_id", "dispatch_id", "queue_id", "stream_id"), 1
            )
            writer.insert("rocpd_kernel_dispatch", event_id=dispatch, **ids, **times, **sizes)
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"DROP TABLE gputap_metadata{suffix_of(writer.guid)}")
    assert [(row.calls, row.total_ns) for row in gputap.open(path).summary().kernels] == [(1, 20)]


def test_metrics_have_possible_values(corpus):
    def largest(name):
        table = gputap.open(corpus / "rocpd" / name).table("metrics")
        rows = sorted(zip(table["value"], table["name"], table["unit"], strict=True))
        return {(name, unit): value for value, name, unit in rows}

    found = largest("sys-mi350x-bitextract.db")
    assert found["device_memory_usage", "MB"] == pytest.approx(995.5, abs=0.1)
    assert found["process_user_cpu_time", "sec"] == pytest.approx(0.447, abs=0.001)
    assert found["process_physical_memory", "MB"] == pytest.approx(877.7, abs=0.1)
    assert 140_000 < found["process_page_fault", ""] < 500_000
    assert ("device_busy_mm", "%") not in found
    found = largest("sys-w7800-transpose.db")
    assert found["device_memory_usage", "MB"] == pytest.approx(1944.6, abs=0.1)
    assert ("device_power", "w") not in found
