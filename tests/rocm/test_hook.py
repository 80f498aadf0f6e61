"""HIP's tracer hook, against the stand-in. test_real_hip.py has the real runtime."""

import os
import signal

import pytest

from support.database import arguments, counts, losses, notes, only_database, sql
from support.target import attached, wait_for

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
