"""What the SDK and the hook both record, against the stand-in."""

import pytest

from support.cli import GPUTAP, gputap, gputap_json
from support.database import arguments, counts, databases, losses, notes, sql
from support.paths import BUILT
from support.target import wait_for

KERNEL = "transpose(float*, float const*, int)"


def test_work_has_its_call_stream_sizes_and_gpu(either, transpose):
    path = either.run(
        f"k = load('{transpose}'); a, b = stream(1), stream(0)\n"
        "launch(k, a); launch(k, b); launch(k); hip('MemcpyAsync', 16, 32, 4096, 1, b)"
    )
    columns = "k.name, r.name, stream_id, grid_x, grid_y, workgroup_x, lds_size, k.tid = r.tid"
    joined = f"SELECT {columns} FROM kernels k JOIN regions r USING (stack_id) ORDER BY k.start"
    assert sql(path, joined) == [
        (KERNEL, "hipModuleLaunchKernel", stream, 64, 32, 16, 512, 1) for stream in (1, 2, 0)
    ]
    assert sql(path, "SELECT id, handle, kind FROM gputap_stream") == [
        (0, 0, "legacy"),
        (1, 0x5010, "non_blocking"),
        (2, 0x5020, "blocking"),
    ]
    assert sql(path, "SELECT name, size, stream_id FROM memory_copies") == [
        ("MEMORY_COPY_HOST_TO_DEVICE", 4096, 2)
    ]
    gpu = "SELECT DISTINCT a.type_index, a.name FROM rocpd_kernel_dispatch JOIN rocpd_info_agent a"
    assert sql(path, f"{gpu} ON a.id = agent_id") == [(1, "gfx942")]
    assert arguments(path, "hipStreamCreateWithFlags")[0] == {"stream": "0x5010", "flags": "1"}
    assert arguments(path, "hipModuleLoad")[0]["fname"] == str(transpose)
    assert arguments(path, "hipMemcpyAsync")[0]["kind"] == "hipMemcpyHostToDevice"
    named = "SELECT count(*) FROM gputap_call JOIN rocpd_string s ON s.id = kernel_name_id"
    assert sql(path, f"{named} WHERE string = ?", KERNEL) == [(3,)]
    assert losses(path) == {}


@pytest.mark.slow
def test_a_wait_is_traced_to_the_kernel_of_the_other_stream(either, transpose):
    path = either.run(
        f"k = load('{transpose}'); a, b = stream(), stream(); e = made('EventCreateWithFlags', 0)\n"
        "hold(1); launch(k, a); hip('EventRecord', e, a); hip('StreamWaitEvent', b, e, 0)\n"
        "launch(k, b); hold(0)"
    )
    (wait,) = gputap_json("waits", path)["waits"]
    assert (wait["call"], wait["producer"]["name"]) == ("hipStreamWaitEvent", KERNEL)
    first = sql(path, "SELECT stack_id FROM kernels WHERE stream_id = 1")
    assert first == [(wait["producer"]["correlation_id"],)]


def test_captured_launches_run_only_with_their_graph(either, transpose):
    path = either.run(
        f"k = load('{transpose}'); s = stream(); hip('StreamBeginCapture', s, 2)\n"
        "launch(k, s); launch(k, s); hip('StreamEndCapture', s, ctypes.byref(ctypes.c_uint64()))\n"
        "for _ in range(3): hip('GraphLaunch', 8, s)"
    )
    joined = "SELECT r.name, count(*) FROM kernels JOIN regions r USING (stack_id) GROUP BY 1"
    assert sql(path, joined) == [("hipGraphLaunch", 6)]
    assert sql(path, "SELECT sum(is_captured) FROM gputap_call") == [(2,)]
    assert losses(path) == {}


@pytest.mark.slow
def test_work_that_never_ends_is_counted(either, transpose):
    path = either.run(f"k = load('{transpose}'); launch(k); hold(1); launch(k); launch(k)")
    assert counts(path, "kernels") == {KERNEL: 1}
    by_sdk = {"gpu_work_without_record": 2} if "through rocprofiler-sdk" in notes(path) else {}
    assert losses(path) == {"launches_without_gpu_record": 2} | by_sdk


@pytest.mark.slow
def test_flags_choose_what_is_recorded(either, transpose):
    script = f"hip('GetLastError'); launch(load('{transpose}'), stream())"
    only_kernels = either.run(script, "--kernel-trace")
    assert counts(only_kernels, "regions") == {}
    assert sql(only_kernels, "SELECT name, stream_id FROM kernels") == [(KERNEL, 1)]
    only_calls = either.run(script, "--hip-trace", "--all-calls")
    assert counts(only_calls, "regions")["hipGetLastError"] == 1
    assert (counts(only_calls, "kernels"), losses(only_calls)) == ({}, {})


@pytest.mark.slow
def test_hip_profiler_start_opens_the_capture_range(either, transpose):
    path = either.run(
        f"k = load('{transpose}'); launch(k); hip('ProfilerStart'); hip('GetLastError')\n"
        "launch(k); launch(k); hip('ProfilerStop'); launch(k)",
        *("--capture-range", "cudaProfilerApi"),
    )
    assert counts(path, "kernels") == {KERNEL: 2}
    assert counts(path, "regions") == {"hipModuleLaunchKernel": 2, "hipProfilerStop": 1}


def test_work_that_ends_after_the_capture_range_is_kept_and_later_work_is_not(either, transpose):
    path = either.run(
        f"k = load('{transpose}'); hip('ProfilerStart'); hold(1); launch(k); launch(k)\n"
        "hip('ProfilerStop'); launch(k); hold(0); launch(k)",
        *("--capture-range", "cudaProfilerApi"),
    )
    assert counts(path, "kernels") == {KERNEL: 2}
    assert losses(path) == {}


def test_copies_are_recorded_without_kernels(either, transpose):
    script = f"launch(load('{transpose}')); hip('MemcpyAsync', 16, 32, 4096, 1, 0)"
    path = either.run(script, "--memory-copy-trace")
    assert sql(path, "SELECT size FROM memory_copies") == [(4096,)]
    assert counts(path, "kernels") == {}


@pytest.mark.slow
def test_a_forked_child_has_only_its_own_records(either, transpose):
    out = either.run_all(
        f"k = load('{transpose}'); hip('ModuleUnload', load('{transpose}'))\n"
        "if os.fork() == 0: launch(k); launch(k); sys.exit()\n"
        "os.wait(); launch(k)"
    )
    assert sorted(counts(path, "kernels")[KERNEL] for path in databases(out)) == [1, 2]


def test_a_forked_child_does_not_inherit_the_loaders_lock(either, tmp_path):
    program = [BUILT / "attach/fork_beside_worker", either.folder / "libamdhip64.so.7", "hipInit"]
    done = gputap("run", "-q", "-d", tmp_path / "out", "--", *program, env=either.environment)
    assert done.stdout == "0 hung\n"


@pytest.mark.slow
def test_a_program_can_record_itself(either, transpose, tmp_path):
    target = either.start()
    script = f"""import gputap
for name in "ab":
    with gputap.record(f"{tmp_path}/own/{{name}}"): launch(load("{transpose}"))"""
    target.ask(f"exec({script!r})")
    assert [counts(path, "kernels") for path in databases(tmp_path / "own")] == [{KERNEL: 1}] * 2


def test_standby_records_nothing_until_each_attach(either, transpose):
    target = either.start(*GPUTAP, "run", "--standby", "--")
    target.ask(f"launch(k := load('{transpose}'), s := stream())")
    for count in (1, 2):
        assert target.ask("call('amdhip64', 'fake_is_hooked') & 1") == "0"
        path = either.attach(target, f"[launch(k, s) for _ in range({count})]")
        assert counts(path, "kernels") == {KERNEL: count}
        assert counts(path, "regions") == {"hipModuleLaunchKernel": count}
        assert losses(path) == {}
        target.ask("launch(k, s)")


@pytest.mark.slow
def test_hang_names_the_launch_that_has_not_ended(rocm, transpose):
    target = rocm.start(*GPUTAP, "run", "-q", "--flight", "30s", "-d", rocm.folder, "--")
    pid = target.ask(f"launch(k := load('{transpose}')) or hold(1) or launch(k) or os.getpid()")
    # Until the first kernel's record has come, the program counts as busy and nothing is listed.
    pending = wait_for(lambda: gputap_json("hang", pid)["processes"][0]["pending"])
    assert [(work["name"], work["state"]) for work in pending] == [(KERNEL, "unknown")]


@pytest.mark.parametrize("library", ["roctx64", "rocprofiler-sdk-roctx"])
def test_roctx_needs_no_gpu(rocm, library):
    del rocm.environment["AMD_KFD_TOPOLOGY"]
    path = rocm.run(f"mark_ranges('{library}')")
    summary = gputap_json("summary", path)
    assert {row["name"] for row in summary["markers"]} == {"step", "first", "second"}
    ends = "SELECT name FROM regions ORDER BY end"
    assert sql(path, ends) == [("first",), ("step",), ("second",)]
    assert sql(path, "SELECT count(*) FROM rocpd_sample") == [(1,)]
    assert summary["losses"] == {}
    assert "tracer hook" not in notes(path)


@pytest.mark.parametrize("library", ["roctx64", "rocprofiler-sdk-roctx"])
@pytest.mark.slow
def test_a_roctx_range_can_be_the_capture_range(rocm, library, transpose):
    path = rocm.run(
        f"k = load('{transpose}'); launch(k); call('{library}', 'roctxRangePushA', b'step')\n"
        f"launch(k); call('{library}', 'roctxRangePop'); launch(k)",
        *("--capture-range", "step"),
    )
    assert counts(path, "kernels") == {KERNEL: 1}
