"""HIP's tracer hook, against the stand-in. test_real_hip.py has the real runtime."""

import os
import signal

import pytest

from support.cli import GPUTAP
from support.database import arguments, counts, losses, notes, only_database, sql
from support.target import attached, wait_for

STANDBY = (*GPUTAP, "run", "--standby", "--")
IS_HOOKED = "call('amdhip64', 'fake_is_hooked') & 1"
OTHERS_CALLS = "call('other_tool', 'other_calls')"


def test_it_says_what_it_cannot_see_and_invents_no_result(without_sdk):
    path = without_sdk.run("made('Malloc', 64); made('Malloc', 2**40)", "--pc-sampling")
    made, failed = arguments(path, "hipMalloc")
    assert int(made["ptr"], 16) > 0
    assert failed == {"ptr": None, "size": str(2**40)}
    assert sql(path, "SELECT DISTINCT result_id FROM gputap_call") == [(None,)]
    assert "HIP's tracer hook, since its ROCm has no rocprofiler-sdk" in notes(path)
    assert losses(path) == {"pc_sampling_refused": 1}


ENDINGS = {
    "kernel": "None",
    "event": "hip('EventRecord', 8, s)",
    "copy": "hip('MemcpyAsync', 16, 32, 4096, 2, s)",
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("handle", ["stream()", "0"])
def test_a_stream_that_is_never_synchronized_is_flushed(without_sdk, transpose, handle, ending):
    target = without_sdk.start(*STANDBY)
    target.ask(f"(k := load('{transpose}')), (s := {handle})")
    path = without_sdk.attach(target, f"launch(k, s), launch(k, s), {ENDINGS[ending]}")
    assert sum(counts(path, "kernels").values()) == 2
    assert sum(counts(path, "memory_copies").values()) == (ending == "copy")
    assert not {"hipStreamQuery", "hipStreamSynchronize"} & set(counts(path, "regions"))
    assert losses(path) == {}


def test_a_stream_that_is_never_idle_is_flushed_before_its_event_records(without_sdk, transpose):
    target = without_sdk.start(*STANDBY)
    target.ask(f"(k := load('{transpose}')), (s := stream()), hold(1), launch(k, s)")
    target.ask("keep_recording(k, s)")
    path = without_sdk.attach(target, "wait_for_launches()")
    assert sum(counts(path, "kernels").values()) == counts(path, "regions")["hipModuleLaunchKernel"]
    assert losses(path) == {}
    target.ask("stop_launching()")


def test_no_stream_is_synchronized_while_another_is_stuck(without_sdk, transpose):
    target = without_sdk.start(*STANDBY)
    target.ask(f"(k := load('{transpose}')), (idle := stream()), (stuck := stream())")
    with without_sdk.attached(target) as out:
        target.ask("hip('MemcpyAsync', 16, 32, 4096, 2, idle), hold(1), launch(k, stuck)")
    assert losses(only_database(out)) == {
        "launches_without_gpu_record": 1,
        "gpu_work_without_record": 1,
    }


def test_copies_that_need_no_gpu_are_no_loss(without_sdk):
    path = without_sdk.run(
        "hip('MemcpyAsync', 16, 32, 0, 2, 0); hip('MemcpyAsync', 16, 32, 8, 0, 0)"
    )
    assert losses(path) == {}


def test_a_flush_leaves_a_capture_alone(without_sdk, transpose):
    target = without_sdk.start(*STANDBY)
    target.ask(f"(k := load('{transpose}')), (s := stream()), (other := stream())")
    line = "launch(k, other), hip('StreamBeginCapture', s, 0), launch(k, s)"
    path = without_sdk.attach(target, line)
    assert sum(counts(path, "kernels").values()) == 1
    assert losses(path) == {}


def test_the_default_stream_of_hip_6_is_not_flushed_and_its_work_is_counted(without_sdk, transpose):
    path = without_sdk.folder / "libamdhip64.so.7"
    path.write_bytes(path.read_bytes().replace(b"libamdhip64.so.7", b"libamdhip64.so.6"))
    script = f"launch(load('{transpose}')); hip('MemcpyAsync', 16, 32, 4096, 2, 0)"
    assert losses(without_sdk.run(script, FAKE_HIP_6="1")) == {
        "launches_without_gpu_record": 1,
        "gpu_work_without_record": 1,
    }


def test_what_hip_leaves_out_of_a_report_comes_from_the_call(without_sdk):
    on_gpu, by_address = 2 << 60, 4
    path = without_sdk.run(
        f"hip('MemcpyAsync', 16, {on_gpu}, 1 << 20, {by_address}, s := stream())\n"
        "hip('StreamWriteValue32', s, 16, 1, 0); hip('StreamSynchronize', s)"
    )
    copies = sql(path, "SELECT name, size FROM memory_copies")
    assert copies == [("MEMORY_COPY_DEVICE_TO_HOST", 1 << 20)]
    assert counts(path, "kernels") == {"__amd_rocclr_streamOpsWrite": 1}


def test_a_container_with_some_of_the_gpus_has_its_work_on_the_right_one(without_sdk, transpose):
    path = without_sdk.run(f"launch(load('{transpose}'))", FAKE_CONTAINER="1")
    assert sql(path, "SELECT agent_type_index FROM kernels") == [(1,)]
    assert sql(path, "SELECT count(*) FROM rocpd_info_agent WHERE type = 'GPU'") == [(2,)]


def test_attach_to_an_unprepared_process_leaves_the_hook_free(rocm, transpose):
    target = rocm.start()
    target.ask(f"launch(k := load('{transpose}'), s := stream()), library('roctx64')")
    for _ in range(2):
        path = rocm.attach(target, "launch(k, s), mark_ranges('roctx64')")
        assert sql(path, "SELECT stream_id, grid_x FROM kernels") == [(1, 64)]
        assert set(counts(path, "regions")) == {"hipModuleLaunchKernel", "step", "first", "second"}
        assert "rocprofiler-sdk 1.1.0 cannot start in a running program" in notes(path)
        assert target.ask(IS_HOOKED) == "0"


@pytest.mark.slow
def test_work_of_an_earlier_attach_stays_out_of_the_next(without_sdk, transpose):
    target = without_sdk.start()
    target.ask(f"(k := load('{transpose}'))")
    first = without_sdk.attach(target, "hold(1), launch(k)")
    assert losses(first) == {"launches_without_gpu_record": 1}
    assert counts(without_sdk.attach(target, "hold(0)"), "kernels") == {}


@pytest.mark.slow
def test_the_hook_is_given_back_when_the_collector_is_killed(without_sdk, tmp_path):
    target = without_sdk.start()
    target.ask("hip('Init', 0)")
    with attached(target.pid, tmp_path / "out") as attach:
        assert target.ask(IS_HOOKED) == "1"
        os.kill(attach.pid, signal.SIGKILL)
        attach.process.wait()
    wait_for(lambda: target.ask(IS_HOOKED) == "0")


def test_a_tool_that_holds_the_hook_keeps_it(without_sdk):
    target = without_sdk.start()
    target.ask("other_tool_takes_hook()")
    assert "another tool, such as torch.profiler or rocprof, holds" in without_sdk.refusal(target)
    assert target.ask(f"hip('Init', 0), {OTHERS_CALLS}") == "(0, 1)"

    path = without_sdk.run(f"other_tool_takes_hook(); hip('Init', 0); assert {OTHERS_CALLS} == 1")
    assert losses(path) == {"runtimes_not_recorded": 1}


def test_a_tool_that_takes_the_hook_later_keeps_it(without_sdk):
    target = without_sdk.start()
    target.ask("hip('Init', 0)")
    with without_sdk.attached(target) as out:
        target.ask("hip('Init', 0), other_tool_takes_hook(), hip('Init', 0)")
    assert target.ask(f"hip('Init', 0), {OTHERS_CALLS}") == "(0, 2)"
    path = only_database(out)
    assert counts(path, "regions") == {"hipInit": 1}
    assert losses(path) == {"gpu_records_taken": 1}


@pytest.mark.slow
def test_a_hip_whose_layout_is_unknown_is_left_alone(without_sdk):
    path = without_sdk.folder / "libamdhip64.so.7"
    path.write_bytes(path.read_bytes().replace(b"libamdhip64.so.7", b"libamdhip64.so.8"))
    recorded = without_sdk.run(f"hip('Init', 0); assert not {IS_HOOKED}")
    assert losses(recorded) == {"runtimes_not_recorded": 1}
    assert "only of HIP 6 and 7" in notes(recorded)


def test_markers_that_go_to_another_tool_are_a_loss(without_sdk):
    target = without_sdk.start()
    target.ask("hip('Init', 0)")
    target.ask("call('roctx64', 'roctxRegisterTracerCallback', library('other_tool').other_tracer)")
    path = without_sdk.attach(target, "hip('Init', 0), mark_ranges('roctx64')")
    assert counts(path, "regions") == {"hipInit": 1}
    assert losses(path) == {"markers_taken": 1}


def test_the_end_of_a_range_that_began_before_the_attach_is_counted(without_sdk):
    target = without_sdk.start()
    target.ask("hip('Init', 0), (early := call('roctx64', 'roctxRangeStartA', b'early'))")
    path = without_sdk.attach(target, "call('roctx64', 'roctxRangeStop', early)")
    assert losses(path) == {"ranges_without_start": 1}
