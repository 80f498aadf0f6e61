"""rocprofiler-sdk and its three start modes, against a stand-in that enforces AMD's rules."""

import json
import shutil

import pytest

from support.cli import GPUTAP, gputap_json
from support.database import arguments, counts, databases, losses, notes, sql

OTHERS_CALLS = "call('other_tool', 'other_calls')"
OTHER_STARTS = "sdk('rocprofiler_force_configure', library('other_tool').rocprofiler_configure)"
RESULTS = """SELECT r.name, s.string FROM regions r JOIN gputap_call c ON c.id = r.event_id
    JOIN rocpd_string s ON s.id = c.result_id ORDER BY r.start"""


def test_it_adds_results_allocations_agents_and_any_calls_arguments(rocm):
    path = rocm.run(
        "made('Malloc', 64); made('Malloc', 2**40); launch(0); hip('DeviceSetLimit', 2, 2**33)\n"
        "call('rocprofiler-sdk-roctx', 'roctxNameOsThread', b'trainer')"
    )
    assert sql(path, RESULTS) == [
        ("hipMalloc", "hipSuccess"),
        ("hipMalloc", "hipErrorOutOfMemory"),
        ("hipModuleLaunchKernel", "hipErrorInvalidHandle"),
        ("hipDeviceSetLimit", "hipSuccess"),
    ]
    made, failed = arguments(path, "hipMalloc")
    assert failed["ptr"] is None
    allocated = (
        "SELECT r.name, address, size FROM memory_allocations JOIN regions r USING (stack_id)"
    )
    assert sql(path, allocated) == [("hipMalloc", int(made["ptr"], 16), 64)]
    assert sql(path, "SELECT count(*) FROM rocpd_memory_allocate") == [(1,)]
    assert arguments(path, "hipDeviceSetLimit") == [{"limit": "2", "value": str(2**33)}]
    gpus = sql(
        path, "SELECT product_name, details FROM rocpd_info_agent JOIN gputap_agent USING (id)"
    )
    assert [(name, json.loads(more)["uuid"]) for name, more in gpus] == [
        ("Stand-in MI300X", f"GPU-{0xABC0 + node:016x}") for node in (1, 2)
    ]
    threads = gputap_json("threads", path)["threads"]
    assert [thread["name"] for thread in threads if not thread["is_tool"]] == ["trainer"]
    assert notes(path) == "recorded through rocprofiler-sdk 1.1.0"
    assert losses(path) == {}


@pytest.mark.slow
def test_a_collectives_kernel_belongs_to_the_launch_inside_it(rocm, transpose):
    path = rocm.run(f"call('amdhip64', 'ncclAllReduce', 16, 32, 8, 7, 0, load('{transpose}'), 0)")
    (told,) = arguments(path, "ncclAllReduce")
    assert (told["count"], told["datatype"], told["op"]) == ("8", "ncclFloat32", "ncclSum")
    assert ("ncclAllReduce", "ncclSuccess") in sql(path, RESULTS)
    joined = "SELECT r.name FROM kernels JOIN regions r USING (stack_id)"
    assert sql(path, joined) == [("hipModuleLaunchKernel",)]


def test_a_copy_between_two_gpus_names_both(either):
    path = either.run(f"hip('MemcpyAsync', {1 << 60}, {2 << 60}, 4096, 3, stream())")
    ends = "SELECT name, src_agent_type_index, dst_agent_type_index FROM memory_copies"
    assert sql(path, ends) == [("MEMORY_COPY_DEVICE_TO_DEVICE", 1, 0)]


def test_a_free_is_on_the_gpu_of_its_allocation_or_on_none(rocm):
    path = rocm.run("hip('Free', made('Malloc', 64)); hip('Free', 4096)")
    rows = "SELECT type, agent_type, agent_type_index FROM memory_allocations ORDER BY start"
    assert sql(path, rows) == [("ALLOC", "GPU", 1), ("FREE", "GPU", 1), ("FREE", None, None)]


def test_the_sdk_is_not_started_where_it_would_turn_off_a_tool_of_hsa(rocm):
    path = rocm.run("hip('Init', 0)", HSA_TOOLS_LIB="librocm-debug-agent.so.2")
    assert counts(path, "regions") == {"hipInit": 1}
    assert "would turn off the tool in its HSA_TOOLS_LIB" in notes(path)


def test_dropped_and_short_records_are_counted_once(rocm, transpose):
    path = rocm.run(
        f"k = load('{transpose}'); os.environ['FAKE_DROP'] = '1'; launch(k); launch(k)\n"
        f"del os.environ['FAKE_DROP']; launch(k); hip('ModuleUnload', load('{transpose}'))\n"
        "os.environ['FAKE_SHORT'] = '1'; launch(k)"
    )
    assert sum(counts(path, "kernels").values()) == 1
    assert losses(path) == {
        "gpu_records_dropped": 2,
        "rocm_records_unreadable": 1,
        "launches_without_gpu_record": 3,
        "gpu_work_without_record": 3,
    }


def test_the_rest_of_a_graph_and_copies_in_flight_are_counted(rocm, transpose):
    target = rocm.start(*GPUTAP, "run", "--standby", "--")
    target.ask(f"(k := load('{transpose}')), hip('StreamBeginCapture', s := stream(), 2)")
    target.ask("[launch(k, s) for _ in range(3)]")
    target.ask("hip('StreamEndCapture', s, ctypes.byref(ctypes.c_uint64()))")
    copy = "hip('MemcpyAsync', 16, 32, 4096, 1, s)"
    finish_one = "call('hsa-runtime64', 'fake_finish_one')"
    path = rocm.attach(target, f"hold(1), hip('GraphLaunch', 8, s), {copy}, {finish_one}")
    assert sum(counts(path, "kernels").values()) == 1
    assert losses(path) == {"gpu_work_without_record": 3}
    # Those three end in the next recording, and must not pass for its own.
    path = rocm.attach(target, f"hold(0), hold(1), {copy}")
    assert losses(path) == {"gpu_work_without_record": 1}


def test_a_wheels_rocm_is_found_and_the_programs_copy_wins(rocm, tmp_path):
    assert not (rocm.folder / "librocprofiler-sdk.so").exists()
    own = shutil.copy(rocm.folder / "librocprofiler-sdk.so.1", tmp_path)
    path = rocm.run(
        f"library('amdhip64'); own = ctypes.CDLL('{own}'); hip('Init', 0)\n"
        "assert own.fake_contexts_on()\n"
        f"assert '{rocm.folder}/librocprofiler-sdk.so' not in Path('/proc/self/maps').read_text()"
    )
    assert sql(path, RESULTS) == [("hipInit", "hipSuccess")]


@pytest.mark.parametrize("fault", ["old", "damaged"])
@pytest.mark.slow
def test_an_unusable_sdk_leaves_the_hook(rocm, fault):
    if fault == "damaged":
        (rocm.folder / "librocprofiler-sdk.so.1").write_text("not a library")
    path = rocm.run("hip('Init', 0)", FAKE_SDK_VERSION="500")
    assert counts(path, "regions") == {"hipInit": 1}
    assert {"old": "is 0.5.0, and", "damaged": "cannot be loaded"}[fault] in notes(path)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_tool_that_is_named_or_exported_works_beside_us(rocm, is_named):
    other = str(rocm.folder / "libother_tool.so")
    script = "" if is_named else f"ctypes.CDLL('{other}', ctypes.RTLD_GLOBAL); "
    script += f"hip('Init', 0); assert {OTHERS_CALLS} == 1"
    path = rocm.run(script, **{"ROCP_TOOL_LIBRARIES": other} if is_named else {})
    assert sql(path, RESULTS) == [("hipInit", "hipSuccess")]


@pytest.mark.slow
def test_a_program_started_by_one_that_uses_the_sdk_gets_it_too(rocm):
    child = "[sys.executable, *sys.argv[:2], 'hip(\"Init\", 1)']"
    out = rocm.run_all(f"import subprocess; hip('Init', 0); subprocess.run({child}, check=True)")
    assert [sql(path, RESULTS) for path in databases(out)] == [[("hipInit", "hipSuccess")]] * 2


@pytest.mark.slow
def test_a_tool_that_starts_the_sdk_after_hip_is_loaded_is_not_shut_out(rocm):
    path = rocm.run(
        f"library('amdhip64'); assert {OTHER_STARTS} == 0\n"
        f"hip('Init', 0); assert {OTHERS_CALLS} == 1"
    )
    assert counts(path, "regions") == {"hipInit": 1}
    assert "another tool had started rocprofiler-sdk 1.1.0" in notes(path)


def test_standby_keeps_only_the_code_objects_context_on(rocm):
    target = rocm.start(*GPUTAP, "run", "--standby", "--")
    assert target.ask("hip('Init', 0), sdk('fake_contexts_on')") == "(0, 1)"
    assert "set-up only once" in rocm.refusal(target, "--pc-sampling")
    assert target.ask("sdk('fake_contexts_on')") == "1"
    path = rocm.attach(target, "hip('Init', 0), hip('GetLastError')", "--all-calls")
    assert counts(path, "regions") == {"hipInit": 1, "hipGetLastError": 1}
    assert target.ask("sdk('fake_contexts_on')") == "1"


@pytest.mark.parametrize("has_attacher", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_amds_attach_and_re_attach(rocm, transpose, fill, has_attacher):
    if not has_attacher:
        rocm.remove("*rocattach*")
    target = rocm.start(ROCP_TOOL_ATTACH="1", FAKE_SDK_VERSION="10302")
    target.ask(f"(k := load('{transpose}'))")
    for name in ("transpose", "fill"):
        path = rocm.attach(target, "launch(k)")
        assert sql(path, "SELECT name GLOB ?, dispatch_id > 1 FROM kernels", f"*{name}*") == [
            (1, 1)
        ]
        assert sql(path, "SELECT arch_vgpr_count FROM rocpd_info_kernel_symbol") == [(12,)]
        assert "by AMD's attach" in notes(path)
        assert losses(path) == {}
        assert target.ask("sdk('fake_is_attached') & 1, sdk('fake_contexts_on')") == "(0, 1)"
        # It would name a file that may be gone, and that aborts a child that uses the GPU.
        assert target.ask("inherited('ROCP_TOOL_LIBRARIES')") == "None"
        assert target.ask("inherited('ROCPROFILER_QUEUE_INTERPOSITION')") == "None"
        target.ask(f"(k := load('{fill}'))")
    served = "call('rocprofiler-sdk-attach', 'fake_attaches_served')"
    assert target.ask(served) == str(int(has_attacher))


def test_amds_detach_is_left_out_once_work_has_not_ended(rocm, transpose):
    target = rocm.start(ROCP_TOOL_ATTACH="1")
    target.ask(f"(k := load('{transpose}'))")
    assert "stays attached" in notes(rocm.attach(target, "hold(1), launch(k)"))
    assert counts(rocm.attach(target, "hip('Init', 0)"), "regions") == {"hipInit": 1}
    assert target.ask("sdk('fake_is_attached') & 1, sdk('fake_contexts_on')") == "(1, 1)"


def test_a_late_start_takes_calls_from_the_sdk_and_work_from_the_hook(rocm, transpose):
    target = rocm.start(FAKE_SDK_VERSION="10300")
    target.ask(
        f"launch(k := load('{transpose}'), s := stream()), mark_ranges('rocprofiler-sdk-roctx')"
    )
    for _ in range(2):
        path = rocm.attach(target, "launch(k, s), mark_ranges('rocprofiler-sdk-roctx')")
        assert sql(path, RESULTS) == [("hipModuleLaunchKernel", "hipSuccess")]
        assert set(counts(path, "regions")) == {"hipModuleLaunchKernel", "step", "first", "second"}
        joined = "SELECT k.name, stream_id FROM kernels k JOIN regions USING (stack_id)"
        assert sql(path, joined) == [("transpose(float*, float const*, int)", 1)]
        assert "1.3.0, started late, with kernels and copies from HIP's tracer hook" in notes(path)
        assert losses(path) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "variables", [{}, {"ROCP_TOOL_ATTACH": "1"}, {"FAKE_SDK_VERSION": "10300"}], ids=str
)
def test_attaching_often_while_threads_launch_and_the_program_exits(rocm, transpose, variables):
    target = rocm.start(**variables)
    target.ask(f"launch(k := load('{transpose}')), [keep_launching(k) for _ in range(3)]")
    for _ in range(4):
        path = rocm.attach(target, "wait_for_launches()")
        assert set(losses(path)) <= {"launches_without_gpu_record", "gpu_work_without_record"}
        streams = "SELECT count(DISTINCT stream_id) FROM kernels JOIN regions USING (stack_id)"
        assert sql(path, streams) == [(3,)]
    with rocm.attached(target):
        assert target.ask("stop_launching()") == "None"
        rocm.targets.remove(target)
        assert target.finish()[0] == 0
