"""PC sampling never starts on counters that another process holds: the stand-in would abort."""

import os

from support.cli import gputap
from support.database import counts, only_database, sql
from support.target import attached, wait_for

LAUNCHES = "launch(b'k', 7), launch(b'k', 7)"
REFUSAL = "SELECT detail FROM gputap_loss WHERE name = 'pc_sampling_refused'"


def refusal(path):
    return "".join(detail for (detail,) in sql(path, REFUSAL))


def test_run_traces_without_sampling_and_gives_the_fix(run, counters):
    counters.write_text("busy")
    path = run(LAUNCHES, "--force-pc-sampling")
    assert counts(path, "kernels") == {"k": 2}
    assert "dcgmi profile --pause" in refusal(path)


def test_attach_says_so_at_once_and_samples_when_they_are_free(target, counters, tmp_path):
    counters.write_text("busy")
    target.ask("keep(\"launch(b'k', 7)\")")
    done = gputap("attach", target.pid, "--pc-sampling", "--duration", 0.1, "-d", tmp_path / "1")
    assert "without PC sampling: the GPU's performance counters are in use" in done.stderr
    counters.write_text("free")
    with attached(target.pid, tmp_path / "2", "--pc-sampling"):
        wait_for(lambda: target.ask("is_sampling()") == "1")


def test_each_capture_range_is_checked_as_it_opens(run, counters):
    script = f"""import gputap, pathlib
with gputap.range('step'): synchronize(7, None); assert is_sampling()
while is_sampling(): synchronize(7, None)
pathlib.Path({str(counters)!r}).write_text('busy')
with gputap.range('step'): synchronize(7, None); assert not is_sampling()"""
    assert "in use" in refusal(run(script, "--pc-sampling", "--capture-range", "step"))


def test_without_a_check_it_samples_only_if_forced(run, counters):
    counters.write_text("unknown")
    path = run(f"{LAUNCHES}\nassert not is_sampling()", "--pc-sampling")
    assert "--force-pc-sampling" in refusal(path)
    path.unlink()
    assert not refusal(run(f"{LAUNCHES}\nassert is_sampling()", "--force-pc-sampling"))


def test_a_second_gputap_does_not_sample_the_same_gpu(target, run, tmp_path):
    target.ask("keep('synchronize(7, None)')")
    with attached(target.pid, tmp_path / "first", "--pc-sampling"):
        wait_for(lambda: target.ask("is_sampling()") == "1")
        assert "under gputap" in refusal(run(LAUNCHES, "--pc-sampling"))


def test_cupti_12_8_is_not_taken_for_its_update(run):
    path = run(LAUNCHES, "--pc-sampling", env=os.environ | {"FAKE_CUPTI_VERSION": "26"})
    assert "12.8 Update 1" in refusal(path)


def test_the_holds_and_threads_of_sampling_are_stored_as_ours(target, tmp_path):
    with attached(target.pid, tmp_path, "--pc-sampling"):
        target.ask("keep('synchronize(7, None)')")
        wait_for(lambda: target.ask("is_sampling()") == "1")
    path = only_database(tmp_path)
    own = "SELECT tid FROM rocpd_info_thread JOIN gputap_thread USING (id) WHERE NOT is_tool"
    assert sql(path, own) == [(target.pid,)]
    assert sql(path, "SELECT count(*) FROM rocpd_info_thread WHERE name = 'CUPTI thread'") == [(1,)]


def test_a_hold_names_its_thread(run):
    path = run(LAUNCHES, "--pc-sampling")
    held = """SELECT DISTINCT t.tid = (SELECT pid FROM rocpd_info_process) FROM gputap_pause p
        JOIN rocpd_info_thread t ON t.id = p.tid WHERE is_hold"""
    assert sql(path, held) == [(1,)]
