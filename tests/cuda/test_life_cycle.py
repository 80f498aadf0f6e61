import os
import subprocess

import pytest

from support.cli import GPUTAP, gputap, gputap_json, refusal
from support.database import counts, databases, losses, notes, only_database, sql
from support.paths import BUILT
from support.target import attached, wait_for

TRANSPOSE = "launch(b'_Z9transposePKfPf', 7)"


def test_detach_finalizes_and_attach_works_again(target, tmp_path):
    target.ask("keep('synchronize(7, None)')")
    for cycle in range(3):
        with attached(target.pid, tmp_path / str(cycle)):
            target.ask("launch(b'k', 7), launch(b'k', 7)")
        assert target.ask("is_initialized()") == "0"
        path = only_database(tmp_path / str(cycle))
        assert sql(path, "SELECT count(*) FROM kernels JOIN regions USING (stack_id)") == [(2,)]
        assert sql(path, "SELECT product_name FROM rocpd_info_agent WHERE type = 'GPU'") == [
            ("Stand-in GPU",)
        ]
        assert "CUPTI" not in notes(path)


# A launch also leaves a buffer for the shutdown to return.
@pytest.mark.parametrize("call", ["synchronize(7, None)", "launch(b'k', 7)"])
def test_an_idle_program_is_released_at_its_next_call(target, call, tmp_path):
    with attached(target.pid, tmp_path, "--pc-sampling"):
        target.ask("launch(b'k', 7)")
    assert "next CUDA work" in notes(only_database(tmp_path))
    assert target.ask("is_sampling()") == "1"
    target.ask(f"{call}, {call}")
    assert target.ask("is_sampling(), is_initialized()") == "(0, 0)"


def test_no_sequence_of_events_finalizes_under_a_hazard_or_leaves_cupti_unannounced():
    walk = subprocess.run([BUILT / "cuda" / "walk_life_cycle"], capture_output=True, text=True)
    assert walk.returncode == 0, walk.stdout


def test_a_capture_range_that_never_opens_leaves_no_subscriber(target, tmp_path):
    target.ask("keep('synchronize(7, None)')")
    with attached(target.pid, tmp_path, "--capture-range", "cudaProfilerApi"):
        assert target.ask("is_subscribed()") == "1"
    wait_for(lambda: target.ask("is_initialized()") == "0")


def test_kernels_with_no_timestamps_are_counted_as_such(run):
    path = run("launch(b'timed', 7), give_no_times(), launch(b'untimed', 7)")
    assert counts(path, "kernels") == {"timed": 1}
    assert losses(path)["untimed_gpu_work"] == 1


def test_the_device_and_the_per_thread_stream_are_recorded(run):
    path = run("set_device(1), launch_per_thread(b'k', 9)")
    arguments = """SELECT r.name, a.value FROM regions r JOIN rocpd_arg a USING (event_id)
        WHERE a.name IN ('device', 'stream') ORDER BY start"""
    assert sql(path, arguments) == [("cudaSetDevice", "1"), ("cudaLaunchKernel", "0x2")]


def test_cupti_is_not_finalized_under_another_thread_but_let_go(target, tmp_path):
    with attached(target.pid, tmp_path):
        target.ask("block(8), keep('synchronize(7, None)')")
    wait_for(lambda: target.ask("is_subscribed()") == "0")
    assert target.ask("is_initialized(), kinds()") == "(1, 0)"

    target.ask("release()")
    with attached(target.pid, tmp_path / "again"):
        target.ask("launch(b'k', 7)")
    assert "now or earlier" in notes(only_database(tmp_path / "again"))
    assert target.ask("is_initialized(), is_subscribed()") == "(1, 0)"


@pytest.mark.parametrize("is_start_reported", [0, 1])
def test_a_call_that_cupti_miscounts_keeps_it_dormant(target, is_start_reported, tmp_path):
    target.ask(f"straddle({is_start_reported}), keep('synchronize(7, None)')")
    for cycle in "12":
        with attached(target.pid, tmp_path / cycle):
            target.ask("launch(b'k', 7)")
        assert target.ask("is_initialized(), is_subscribed()") == "(1, 0)"
        path = only_database(tmp_path / cycle)
        assert counts(path, "kernels") == {"k": 1}
        assert "under way as its callback was enabled" in notes(path)


def test_threads_wait_in_driver_calls_while_runtime_calls_are_turned_on(target, tmp_path):
    target.ask("knock()")
    with attached(target.pid, tmp_path):
        assert target.ask("was_knocker_held()") == "1"


def test_muted_calls_stay_unrecorded_though_sync_ids_have_them_reported(run):
    recorded = counts(run("call_everything()", "--sync-ids"), "regions")
    assert "cudaMalloc" in recorded
    assert "cudaGetDevice" not in recorded


def test_cupti_is_finalized_once_the_other_threads_rest(target, tmp_path):
    with attached(target.pid, tmp_path):
        target.ask("synchronize(7, None), launch_on_thread(), keep('synchronize(7, None)')")
    wait_for(lambda: target.ask("is_initialized()") == "0")


def test_sampling_waits_for_the_end_of_a_capture_that_began_before_the_attach(target, tmp_path):
    target.ask("begin_capture(7)")
    with attached(target.pid, tmp_path, "--pc-sampling"):
        target.ask("record(7), launch(b'node', 7), record(7)")
        assert target.ask("is_sampling()") == "0"
        target.ask("end_capture(7), launch(b'k', 7), keep('synchronize(7, None)')")
        assert target.ask("is_sampling()") == "1"
    assert counts(only_database(tmp_path), "kernels") == {"k": 1}


def test_a_runtime_that_starts_after_the_attach_is_picked_up(launch, tmp_path):
    target = launch()
    with attached(target.pid, tmp_path):
        assert target.ask("is_initialized()") == "0"
        target.ask(f"start({str(tmp_path)!r})")
        wait_for(lambda: target.ask("kinds()") == "8")
        target.ask("launch(b'k', 7), keep('synchronize(7, None)')")
    assert counts(only_database(tmp_path), "kernels") == {"k": 1}


def test_standby_loads_no_vendor_tool_until_an_attach(launch, tmp_path):
    target = launch(*GPUTAP, "run", "--standby", "--")
    target.ask(f"start({str(tmp_path)!r}), keep(\"launch(b'k', 7)\")")
    assert target.ask("is_initialized()") == "0"
    gputap("attach", target.pid, "--duration", "0.1", "-d", tmp_path)
    assert counts(only_database(tmp_path), "kernels")["k"] > 0


def test_another_cupti_client_is_a_refusal(target, tmp_path):
    target.ask("subscribe_other()")
    assert "another CUPTI client" in refusal("attach", target.pid, "-d", tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


def test_a_profiler_that_takes_the_records_is_reported_and_left_alone(target, tmp_path):
    with attached(target.pid, tmp_path):
        target.ask("take_records(), keep(\"launch(b'k', 7)\")")
    assert "gpu_records_taken" in losses(only_database(tmp_path))
    assert target.ask("is_initialized(), is_subscribed(), kinds() > 0") == "(1, 0, True)"
    target.ask("launch(b'into a buffer of the other profiler', 7)")
    with attached(target.pid, tmp_path / "later"):
        target.ask("launch(b'later', 7)")
    assert counts(only_database(tmp_path / "later"), "kernels")["later"] == 1


def test_a_profiler_that_takes_the_records_after_the_detach_is_left_alone_too(target, tmp_path):
    with attached(target.pid, tmp_path):
        target.ask("launch(b'k', 7)")
    target.ask("take_records(), launch(b'k', 7)")
    assert target.ask("is_initialized(), is_subscribed(), kinds() > 0") == "(1, 0, True)"


@pytest.mark.parametrize("binding", ["lazy", "now", "no_plt"])
def test_a_profiler_that_subscribes_during_a_recording_is_given_cupti(target, binding, tmp_path):
    target.ask(f"open_other_subscriber({binding!r})")
    with attached(target.pid, tmp_path):
        target.ask("launch(b'before', 7)")
        assert target.ask("other_subscriber.subscribe(), kinds()") == "(0, 0)"
        target.ask("launch(b'after', 7)")
    path = only_database(tmp_path)
    assert counts(path, "kernels") == {"before": 1}
    assert losses(path) == {"gpu_records_taken": 1}
    assert target.ask("is_initialized(), is_subscribed()") == "(1, 1)"
    assert "another CUPTI client" in refusal("attach", target.pid, "-d", tmp_path / "later")


def test_per_dispatch_samples_taken_after_a_pause_still_have_their_launches(run):
    script = f"""import gputap
with gputap.range('step'): synchronize(7, None); {TRANSPOSE}
{TRANSPOSE}; {TRANSPOSE}"""
    path = run(script, "--capture-range", "step", "--pc-sampling-mode", "per-dispatch")
    joined = """SELECT count(*), count(k.id) FROM gputap_pc_sample
        LEFT JOIN kernels k USING (dispatch_id, stack_id)"""
    assert sql(path, joined) == [(2, 2)]


@pytest.mark.parametrize(("flags", "evidence"), [([], "inferred"), (["--sync-ids"], "recorded")])
def test_a_wait_finds_its_producer_with_and_without_sync_ids(run, flags, evidence):
    path = run("launch(b'first', 7), record(7), launch(b'second', 7), wait(8)", *flags)
    (wait,) = gputap_json("waits", path)["waits"]
    assert (wait["evidence"], wait["producer"]["name"]) == (evidence, "first")


def test_cupti_is_finalized_only_as_a_launch_or_a_synchronization_ends(target, tmp_path):
    with attached(target.pid, tmp_path):
        target.ask("launch(b'k', 7), keep('record(7), wait(8), copy(7)')")
    assert target.ask("is_initialized()") == "1"
    assert target.ask("launch(b'k', 7), is_initialized()").endswith(", 0)")


def test_a_cupti_of_an_unknown_release_is_refused_by_name(run):
    path = run("launch(b'k', 7)", env=os.environ | {"FAKE_CUPTI_VERSION": "140000"})
    assert "API version 140000" in notes(path)
    assert losses(path) == {"runtimes_not_recorded": 1}


def test_without_memory_to_sample_it_turns_sampling_off_and_lets_the_threads_go(run):
    # Were they still held, each launch would wait for seconds and this would never end.
    script = "lack_memory()\nfor n in range(100): synchronize(7, None); launch_on_thread()"
    path = run(f"{script}\nassert not is_sampling()", "--pc-sampling")
    assert counts(path, "kernels") == {"k": 100}
    assert sql(path, "SELECT name, detail FROM gputap_loss") == [
        ("pc_sampling_refused", "no memory for its buffers")
    ]


def test_without_permission_to_sample_it_traces_and_says_how_to_get_it(run):
    path = run("refuse_sampling(); launch(b'k', 7); launch(b'k', 7)", "--pc-sampling")
    assert counts(path, "kernels") == {"k": 2}
    ((name, detail),) = sql(path, "SELECT name, detail FROM gputap_loss")
    assert name == "pc_sampling_refused"
    assert "NVreg_RestrictProfilingToAdminUsers" in detail


@pytest.mark.parametrize("mode", ["continuous", "per-dispatch"])
def test_samples_resolve_in_a_module_loaded_before_the_attach(target, cubin, mode, tmp_path):
    target.ask(f"load({str(cubin)!r})")
    with attached(target.pid, tmp_path, "--pc-sampling-mode", mode):
        target.ask("synchronize(7, None), keep('synchronize(7, None)')")
        wait_for(lambda: target.ask("is_sampling()") == "1")
        target.ask(", ".join([TRANSPOSE] * 7))
    (path,) = databases(tmp_path)
    (hot,) = gputap_json("hotspots", path)["gpu"]
    assert (hot["kernel"], hot["offset"]) == ("transpose(float const*, float*)", 0x10)
    assert hot["stalls"] == {"long_scoreboard": 35}
    assert hot["instruction"]
    assert "transpose.cu:" in hot["source"]
    joined = "SELECT count(*) FROM gputap_pc_sample JOIN kernels USING (dispatch_id, stack_id)"
    assert sql(path, joined) == [(7 if mode == "per-dispatch" else 0,)]
    assert sql(path, "SELECT loaded, unloaded FROM gputap_code_load") == [(None, None)]


def test_a_module_loaded_twice_is_stored_once(run, cubin):
    stay = f"load({str(cubin)!r}); synchronize(7, None); {TRANSPOSE}; unload()"
    path = run(f"{stay}; {stay}", "--pc-sampling")
    assert sql(path, "SELECT bytes FROM gputap_code") == [(cubin.read_bytes(),)]
    assert sql(path, "SELECT code_id, loaded < unloaded FROM gputap_code_load") == [(1, 1)] * 2
    assert sql(path, "SELECT count(DISTINCT code_object_id) FROM gputap_instruction") == [(2,)]
