import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gputap.analysis.gpu_hotspots import gpu_hotspots
from gputap.errors import TraceError
from gputap.importers.inputs import open_inputs
from support.database import assert_sound, sql
from support.foreign import (
    T0,
    csv_text,
    events,
    kernel_rows,
    load,
    losses,
    rocprofv3_json,
    write_json,
)

KERNELS = [("scale<float, 2>", T0, T0 + 1234), ("sum", T0 + 2001, T0 + 2507)]
TIMES = "Start_Timestamp,End_Timestamp"
RUN = {
    "agent_info": "Node_Id,Logical_Node_Id,Agent_Type,Product_Name\n0,0,CPU,A CPU\n1,1,GPU,A GPU\n",
    "kernel_trace": csv_text(kernel_rows()),
    "kernel_stats": "Name,Calls,TotalDurationNs\nsum,1,506\n",
    "hip_api_trace": f"Domain,Function,Process_Id,Thread_Id,Correlation_Id,{TIMES}\n"
    "HIP_RUNTIME_API,hipMemcpy,70,77,9,1,9\nMARKER_CORE_API,'=step,70,77,8,0,10\n",
    "memory_copy_trace": f"Direction,Source_Agent_Id,Destination_Agent_Id,Correlation_Id,{TIMES}\n"
    "MEMORY_COPY_HOST_TO_DEVICE,Agent 0,GPU 0,9,3,8\n",
    "memory_allocation_trace": f"Kind,Operation,Agent_Id,Allocation_Size,Address,{TIMES}\n"
    "MEMORY_ALLOCATION,MEMORY_ALLOCATION_ALLOCATE,Agent 1,64,0x1000,1,2\n",
    "counter_collection": f"Dispatch_Id,Agent_Id,Kernel_Name,Counter_Name,Counter_Value,{TIMES}\n"
    "2,Agent 1,sum,WAVES,6.5,1,2\n3,Agent 1,third,WAVES,1,5,6\n3,Agent 1,third,BUSY,2,5,6\n",
    "pc_sampling_stochastic": "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,"
    "Instruction_Comment,Wave_Issued_Instruction,Stall_Reason\n"
    f"5,{2**64 - 1},2,s_waitcnt,a.hip:7,0,"
    "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT\n"
    "6,1,2,s_waitcnt,a.hip:7,1,OTHER\n7,1,2,,,0,\n",
}


@pytest.fixture
def run(tmp_path):
    for name, text in RUN.items():
        (tmp_path / f"70_{name}.csv").write_text(text)
    return tmp_path


def test_the_files_of_a_run_make_one_process(run):
    process = load(run)
    path = process.tables.path
    assert_sound(path)
    assert (process.info.pid, losses(process)) == (70, {})
    assert events(process, "kernels") == [*KERNELS, ("third", 5, 6)]
    assert events(process, "regions") == [("=step", 0, 10), ("hipMemcpy", 1, 9)]
    assert sql(path, "SELECT tid, src_agent_type, dst_agent_abs_index FROM memory_copies") == [
        (77, "CPU", 1)
    ]
    assert sql(path, "SELECT type, address, size FROM memory_allocations") == [("ALLOC", 4096, 64)]
    assert sql(
        path,
        "SELECT dispatch_id, c.name, value FROM rocpd_pmc_event JOIN rocpd_kernel_dispatch"
        " USING (event_id) JOIN rocpd_info_pmc c ON c.id = pmc_id ORDER BY value",
    ) == [(3, "WAVES", 1), (3, "BUSY", 2), (2, "WAVES", 6.5)]


def test_samples_named_alone_take_their_kernels_names_from_the_run(run):
    process = load(run / "70_pc_sampling_stochastic.csv")
    hot, stray = gpu_hotspots([process]).gpu
    assert (hot.kernel, hot.source, hot.stalls) == ("sum", "a.hip:7", {"waitcnt": 1, "issued": 1})
    assert (stray.kernel, stray.samples, len(process.kernels)) == (None, 1, 0)


def test_guids_tell_processes_apart(tmp_path):
    header, *rows = kernel_rows()
    table = [["Guid", *header, "Graph_Exec_Id", "Graph_Node_Id"]]
    table += [[f"guid{i}", *row, i, 0] for i, row in enumerate(rows)]
    (tmp_path / "out_kernel_trace.csv").write_text(csv_text(table))
    processes = open_inputs([tmp_path])
    assert [events(process, "kernels") for process in processes] == [[k] for k in KERNELS]
    assert [len(process.tables.rows("gputap_graph_node")) for process in processes] == [0, 1]


def _with_numbers(spell):
    return csv_text([[spell(c) if type(c) is int else c for c in row] for row in kernel_rows()])


SAVED = {
    "semicolons": csv_text(kernel_rows(), delimiter=";", quoting=csv.QUOTE_MINIMAL),
    "tabs": csv_text(kernel_rows(), delimiter="\t"),
    "mark and title": "\ufeffKernels of Tuesday\r\n\r\nsep=,\r\n" + csv_text(kernel_rows()),
    "empty rows": csv_text(kernel_rows(), lineterminator="\n").replace("\n", "\n,,,,,,,,,,\n\n"),
    "old mac": csv_text(kernel_rows(), lineterminator="\r"),
    "empty columns": csv_text(["", *row, "", ""] for row in kernel_rows()),
    "other order": csv_text(row[::-1] for row in kernel_rows()),
    "case": csv_text(kernel_rows()).replace("Kernel_Name", " KERNEL NAME "),
    "joined": csv_text(kernel_rows()[:2] + kernel_rows()[::2]),
    "decimals": _with_numbers("{}.00".format),
    "thousands": _with_numbers("{:,}".format),
    "thousands with dots": _with_numbers(lambda number: f"{number:,}".replace(",", ".")),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_spreadsheet_makes_no_difference(tmp_path, way):
    (tmp_path / "k.csv").write_text(SAVED[way], newline="")
    process = load(tmp_path / "k.csv")
    assert (events(process, "kernels"), losses(process)) == (KERNELS, {})
    assert sql(process.tables.path, "SELECT DISTINCT grid_x FROM kernels") == [(1024,)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (RUN["kernel_trace"].replace(str(T0), "1.98778E+15").encode(), "line 2 .* has rounded"),
        (RUN["kernel_trace"].replace("1024", "1.000").encode(), "thousands or decimals"),
        (RUN["kernel_trace"].encode("utf-16"), "UTF-16"),
        (RUN["kernel_trace"].replace("End_", "Stop_").encode(), "lacks .* End_Timestamp"),
        (RUN["kernel_trace"].replace("Queue_Id", "Agent_Id").encode(), "two columns called"),
        (RUN["counter_collection"].replace("Counter_Name", "X").encode(), "lacks .* Counter_Name"),
        (RUN["kernel_stats"].encode(), "only agents or statistics"),
        (csv_text(kernel_rows([("k", 9, 3)])).encode(), "no events .* ending too early"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(tmp_path, content, cause):
    (tmp_path / "k.csv").write_bytes(content)
    with pytest.raises(TraceError, match=cause):
        load(tmp_path / "k.csv")


@pytest.mark.parametrize(
    "cell", ["1234.5", "1234,5", "1,234.5", "1.234,500", "1 234,5", "1,2345E+3"]
)
def test_counter_values_in_any_locale(tmp_path, cell):
    (tmp_path / "c.csv").write_text(
        RUN["counter_collection"].replace(",", ";").replace("6.5", cell)
    )
    path = load(tmp_path / "c.csv").tables.path
    assert sql(path, "SELECT max(value) FROM rocpd_pmc_event") == [(1234.5,)]


def test_a_row_that_is_cut_short_is_counted(tmp_path):
    (tmp_path / "k.csv").write_text(RUN["kernel_trace"][:-20])
    process = load(tmp_path / "k.csv")
    assert (events(process, "kernels"), losses(process)) == (KERNELS[:1], {"unusable_rows": 1})
    assert "line 3 of k.csv" in process.losses[0].detail


def test_times_cut_to_fifteen_digits_are_noticed(tmp_path):
    kernels = [("k", T0 - 1 + 100 * i, T0 + 19 + 100 * i) for i in range(9)]
    (tmp_path / "k.csv").write_text(csv_text(kernel_rows(kernels)))
    assert "15 digits" in load(tmp_path / "k.csv").notes[0].text


@given(st.lists(st.text().filter(lambda name: name[:1] != "'"), min_size=1))
def test_any_name_survives(tmp_path_factory, names):
    kernels = [(name, i, i + 1) for i, name in enumerate(names)]
    path = tmp_path_factory.mktemp("names") / "k.csv"
    path.write_text(csv_text(kernel_rows(kernels)), newline="")
    assert events(load(path), "kernels") == sorted(kernels)


@pytest.mark.parametrize("sort_keys", [False, True])
def test_json(tmp_path, sort_keys):
    process = load(write_json(tmp_path / "r.json", rocprofv3_json(), sort_keys=sort_keys))
    path = process.tables.path
    assert_sound(path)
    assert (process.info.pid, process.info.host, process.info.command) == (77, "node1", "./app 3")
    assert events(process, "kernels") == [("scale(float*)", T0 + 30, T0 + 70)]
    assert events(process, "copies") == [("MEMORY_COPY_HOST_TO_DEVICE", T0 + 1, T0 + 5)]
    assert [name for name, *_ in events(process, "regions")] == ["hipLaunchKernel", "step"]
    assert sql(path, "SELECT name, value FROM rocpd_arg") == [("stream", "0x10")]
    assert sql(path, "SELECT value FROM rocpd_pmc_event") == [(6,)]
    assert losses(process) == {"unsupported_rows": 1}
    assert [(i.kernel, i.source, i.samples) for i in gpu_hotspots([process]).gpu] == [
        ("scale(float*)", "a.hip:12", 2),
        (None, None, 1),
    ]
