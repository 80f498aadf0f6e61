"""What `hang` learns from a recording, and the flight recorder."""

import re
import subprocess

import pytest

from gputap.hangs.gpu.client import pending_work
from support.cli import GPUTAP, gputap, gputap_json
from support.database import counts, databases, losses, sql
from support.hangs import TIMEOUT_S
from support.target import wait_for

CHAIN = "hold_kernels(1), launch(b'spin', 3), record(3), wait(8), launch(b'behind', 8)"
TIME = r"[\d.]+ [mun]?s"


@pytest.fixture
def recorded(launch, tmp_path):
    def start(*flags, **options):
        run = launch(*GPUTAP, "run", "-q", "-d", tmp_path / "out", *flags, "--", **options)
        run.ask(f"start({str(tmp_path)!r}), stream(3), stream(8), launch(b'done', 3)")
        return run, int(run.ask("os.getpid()"))

    return start


def test_a_blocked_call_is_traced_through_an_event_to_the_unfinished_kernel(recorded):
    run, pid = recorded()
    run.ask(CHAIN)
    tid = int(run.ask("block(8)"))
    found = pending_work(pid, TIMEOUT_S)
    assert [(w.name, w.state, w.stream) for w in found.work] == [
        ("spin", "unfinished", 3),
        ("behind", "unfinished", 8),
    ]
    (chain,) = found.blocked_calls
    assert (chain.system_tid, chain.call) == (tid, "cudaStreamSynchronize")
    assert re.fullmatch(
        "cudaStreamSynchronize for stream 8, which waits for an event recorded on"
        f" stream 3 after `spin`, launched {TIME} ago at <string>:1",
        chain.text,
    )

    # CUPTI reports unfinished work only once.
    again = pending_work(pid, TIMEOUT_S)
    assert [work.state for work in again.work] == ["unknown"] * 2
    assert re.search(rf"after `spin`, .* \(unfinished {TIME} ago\)$", again.blocked_calls[0].text)

    run.ask("hold_kernels(0), release(), synchronize(8, None)")
    assert pending_work(pid, TIMEOUT_S).work == []


def test_all_that_a_synchronization_came_after_has_ended(recorded):
    run, pid = recorded()
    run.ask("hold_kernels(1), launch(b'first', 3), launch(b'second', 3)")
    run.ask("record(3), wait(8), block(8)")
    assert len(pending_work(pid, TIMEOUT_S).work) == 2
    run.ask("hold_kernels(0), release(), synchronize(8, None)")
    assert pending_work(pid, TIMEOUT_S).work == []


def test_work_that_only_shares_a_buffer_with_unfinished_work_is_not_pending(recorded):
    run, pid = recorded()
    run.ask("launch(b'done', 8), hold_kernels(1), launch(b'spin', 3), block(3)")
    found = pending_work(pid, TIMEOUT_S)
    assert [work.name for work in found.work] == ["spin"]
    assert "for stream 3, which is at `spin`" in found.blocked_calls[0].text


def test_a_wait_on_an_event_from_before_the_stuck_kernel_is_no_cause(recorded):
    run, pid = recorded()
    run.ask("record(3), hold_kernels(1), launch(b'spin', 3), wait(8), block(8)")
    found = pending_work(pid, TIMEOUT_S)
    assert [work.name for work in found.work] == ["spin"]
    assert found.blocked_calls == []


def test_a_stream_that_only_waits_is_named_by_its_number(recorded):
    run, pid = recorded()
    run.ask("hold_kernels(1), launch(b'spin', 3), record(3), wait(8), block(8)")
    assert (
        "for stream 8, which waits for an event"
        in pending_work(pid, TIMEOUT_S).blocked_calls[0].text
    )


def test_a_process_that_no_run_records_has_no_answer(target):
    assert pending_work(target.pid, TIMEOUT_S) is None


def test_a_flight_recorder_keeps_the_stuck_launch_and_is_saved_when_asked(recorded, tmp_path):
    run, pid = recorded("--flight", "0.3s")
    first = wait_for(lambda: next(tmp_path.glob("out/.*/*/events-*0000"), None))
    run.ask("keep(\"launch(b'old', 3)\")")
    wait_for(lambda: not first.exists())
    run.ask(f"keep('synchronize(9, None)'), launch(b'old', 3), {CHAIN}, block(8)")
    # The polling goes on for several windows.
    newest = lambda: int(max(first.parent.glob("events-*")).name[7:])  # noqa: E731
    stuck_at = newest()
    wait_for(lambda: newest() > stuck_at + 40)
    assert len(list(first.parent.glob("events-*"))) < 26

    found = pending_work(pid, TIMEOUT_S)
    assert [work.name for work in found.work] == ["spin", "behind"]
    assert "after `spin`, launched" in found.blocked_calls[0].text
    assert "is being saved" in found.notes[0]
    (saved,) = wait_for(lambda: [p for p in databases(tmp_path / "out") if p.stat().st_size])
    assert "old" in counts(saved, "kernels")
    assert counts(saved, "regions").get("cudaStreamCreateWithFlags", 0) < 2
    # Before the stall and after it. A segment with late records splits the second.
    ((stall,),) = sql(saved, "SELECT max(start) FROM regions WHERE name LIKE '%Launch%'")
    pauses = sql(saved, f"SELECT DISTINCT start > {stall} FROM gputap_pause ORDER BY 1")
    assert pauses == [(0,), (1,)]
    assert losses(saved)["gpu_work_unfinished"] == 2

    # The records that the first question brought out must not move the window.
    asked_at = newest()
    wait_for(lambda: newest() > asked_at + 15)
    run.ask("hold_kernels(0), release()")
    assert run.finish()[0] == 0
    (final,) = set(databases(tmp_path / "out")) - {saved}
    assert counts(final, "regions")["cudaStreamWaitEvent"] == 1
    assert gputap_json("summary", tmp_path / "out") == gputap_json("summary", final)


def test_a_flight_recorder_keeps_the_kernels_whose_records_came_after_the_stall(recorded, tmp_path):
    """They come with the next flush, which is several of these short segments later."""
    run, _ = recorded("--flight", "0.1s")
    spool = wait_for(lambda: next(tmp_path.glob("out/.*/*/events-*"), None)).parent
    run.ask("keep('synchronize(9, None)')" + ", launch(b'last', 3)" * 5)
    newest = lambda: int(max(spool.glob("events-*")).name[7:])  # noqa: E731
    stalled_at = newest()
    wait_for(lambda: newest() > stalled_at + 60)
    assert run.finish()[0] == 0
    (path,) = databases(tmp_path / "out")
    assert counts(path, "kernels").get("last") == 5


def test_hang_puts_the_chain_on_its_thread(recorded):
    run, pid = recorded("--python-stacks")
    run.ask(CHAIN)
    tid = int(run.ask("block(8)"))
    (process,) = gputap_json("hang", pid, "--timeout", 100)["processes"]
    assert [work["name"] for work in process["pending"]] == ["spin", "behind"]
    assert [work["kind"] for work in process["pending"]] == ["kernel", "kernel"]
    assert not [thread for thread in process["threads"] if thread["name"].startswith("gputap")]
    assert re.search(
        rf"Thread {tid} .* waits in cudaStreamSynchronize for stream 8,"
        rf" which waits for an event recorded on stream 3 after `spin`, launched {TIME} ago at ",
        gputap("hang", pid, "--timeout", 100).stdout,
    )


def test_hang_after_reports_a_program_that_makes_no_progress(recorded):
    run, _ = recorded("--hang-after", "1s", stderr=subprocess.PIPE)
    run.ask(f"{CHAIN}, block(8)")
    lines = iter(lambda: run.read_line(run.process.stderr), None)
    assert next(lines) == "gputap: no progress for 1.00 s:"
    # On a loaded machine, `hang` may reach its time limit first, and must then say so.
    answer = "which waits for an event recorded on stream 3|time ran out before"
    assert any(re.search(answer, line) for line in lines)
