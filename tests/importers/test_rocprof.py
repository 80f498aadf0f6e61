"""rocprof, rocprofv2 and rocmProfileData."""

import pytest

import gputap
from gputap.errors import TraceError
from gputap.importers.inputs import open_inputs
from support.cases import case
from support.database import assert_sound, sql
from support.foreign import T0, csv_text, events, load, losses, write_json
from support.legacy_amd import KERNEL, rocprof_json, rocprof_rows, rpd_json, write_rpd

LINKED = "SELECT k.name, r.name FROM kernels k JOIN regions r USING (guid, stack_id)"
KERNELS = [(KERNEL, T0 + 1001, T0 + 9002), (KERNEL, T0 + 11_001, T0 + 19_002)]


def write_csv(folder, rows, **dialect):
    (folder / "results.csv").write_text(csv_text(rows, **dialect))
    return folder / "results.csv"


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_csv_gives_kernels_and_their_counters(tmp_path, delimiter):
    path = write_csv(tmp_path, rocprof_rows(), delimiter=delimiter)
    process = load(path)
    assert_sound(process.tables.path)
    assert (process.info.pid, events(process, "kernels"), losses(process)) == (50, KERNELS, {})
    assert sql(process.tables.path, "SELECT DISTINCT tid, grid_x FROM kernels") == [(51, 1024)]
    counters = {row.counter: row.total for row in gputap.open(path).summary().counters}
    assert counters == {"SQ_WAVES": 32, "TCC_HIT[0]": 2}


def test_csv_that_was_edited(tmp_path):
    rows = rocprof_rows()
    rows[0] = [title.replace("Ns", " Ns") for title in rows[0]]
    rows[1][1], rows[1][12] = f" {rows[1][1]} ", "#DIV/0!"
    process = load(write_csv(tmp_path, rows))
    assert (events(process, "kernels"), losses(process)) == (KERNELS, {"unusable_rows": 1})
    with pytest.raises(TraceError, match="lacks rocprof's column KernelName"):
        load(write_csv(tmp_path, [row[2:] for row in rows]))


def test_csv_of_rocprofv2(tmp_path):
    header = ["Dispatch_ID", "GPU_ID", "PID", "Kernel_Name", "Start_Timestamp", "End_Timestamp"]
    rows = [[1, 2, 50, f"{name} (.kd)", start, end] for name, start, end in KERNELS]
    assert events(load(write_csv(tmp_path, [header, [], *rows])), "kernels") == KERNELS


def test_csv_without_times_still_has_its_kernels(tmp_path):
    process = load(write_csv(tmp_path, [row[:-4] for row in rocprof_rows()]))
    assert (len(process.kernels), losses(process)) == (2, {})
    assert "--timestamp on" in process.notes[0].text
    with pytest.raises(TraceError, match="lacks rocprof's column EndNs"):
        load(write_csv(tmp_path, [row[:-2] for row in rocprof_rows()]))


def test_json_keeps_nanoseconds_and_counts_each_kernel_once(tmp_path):
    write_csv(tmp_path, rocprof_rows())
    (tmp_path / "results.stats.csv").write_text('"Name","Calls"\n"k",1\n')
    write_json(tmp_path / "results.json", rocprof_json())
    process = load(tmp_path)
    assert_sound(process.tables.path)
    assert (process.info.pid, losses(process)) == (50, {})
    assert events(process, "kernels") == [(KERNEL, T0 + 20_001, T0 + 70_002)]
    assert events(process, "copies") == [("CopyDeviceToHost", T0 + 81_000, T0 + 85_000)]
    assert sql(process.tables.path, LINKED) == [(KERNEL, "hipLaunchKernel")]
    assert [row.name for row in gputap.open(tmp_path).summary().markers] == ["step"]


def test_json_whose_tracks_are_numbered(tmp_path):
    trace = rocprof_json()
    for number, event in enumerate(trace["traceEvents"][1:6]):
        event["args"]["name"] = f"{number} {event['args']['name']}"
    process = load(write_json(tmp_path / "results.json", trace))
    assert (len(process.kernels), len(process.copies)) == (1, 1)


def test_json_whose_times_are_strings(tmp_path):
    kernels = gputap.open(case("legacy-rocprof-json", tmp_path)).summary().kernels
    assert (len(kernels), sum(row.total_ns for row in kernels)) == (4, 600_000)


def test_json_of_rpd2tracing(tmp_path):
    process = load(write_json(tmp_path / "trace.json", rpd_json()))
    assert (process.info.pid, events(process, "kernels")) == (50, [(KERNEL, 20_001, 70_002)])
    assert events(process, "copies") == [("CopyDeviceToHost", 81_000, 85_000)]
    assert sql(process.tables.path, LINKED) == [(KERNEL, "hipLaunchKernel")]


@pytest.mark.parametrize("version", [2, 3])
def test_rpd(tmp_path, version):
    write_rpd(tmp_path / "trace.rpd", version)
    write_json(tmp_path / "trace.json", rpd_json())
    first, second = open_inputs([tmp_path])
    assert [first.info.pid, second.info.pid, losses(first)] == [50, 60, {"unsupported_rows": 1}]
    for process, call in ((first, "hipExtModuleLaunchKernel"), (second, "hipLaunchKernel")):
        assert_sound(process.tables.path)
        assert sql(process.tables.path, LINKED) == [(KERNEL, call)]
        assert sql(process.tables.path, "SELECT grid_x FROM kernels") == [(1024,)]
    path = first.tables.path
    assert sql(path, "SELECT size, dst_agent_type FROM memory_copies") == [(64, "CPU")]
    categories = dict(sql(path, "SELECT name, category FROM regions"))
    assert categories["step"] == "MARKER_CORE_RANGE_API"
    assert categories["OpTable::writeRows"] == "profiler_overhead"
