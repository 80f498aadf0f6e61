"""Four ranks of real NCCL on one GPU: what they issue, who is late, and why they hang.

Other work on the GPU makes every rank late, so these need it to themselves.
"""

import json
import os
import signal
from collections import Counter
from contextlib import ExitStack

import pytest

import gputap as api
from support.cli import GPUTAP, gputap_json
from support.lines import line_of
from support.nccl_ranks import JOB, ask_all, started_ranks, tell_all
from support.target import attached, wait_for

pytestmark = pytest.mark.gpu
STEPS = 12
ISSUED = {
    "ddp": {("AllReduce", 4 * (512 * 512 + 512)): 2},
    "groups": dict.fromkeys(
        ((name, 4000) for name in ("AllGather", "AllReduce", "ReduceScatter", "Send", "Recv")), 1
    ),
}
LATE = {"ddp": (2, "late"), "groups": (1, "late in groups")}


@pytest.fixture(scope="module")
def ranks():
    with started_ranks() as running:
        ask_all(running, "ddp(2)")
        yield running
        for rank in running:
            rank.process.kill()


def under_run(folder, *flags):
    return started_ranks(*GPUTAP, "run", "-q", "-d", folder, *flags, "--")


def check_job(trace, job):
    calls = trace.table("collectives")
    for rank in range(4):
        its = calls["rank"] == rank
        issued = Counter(zip(calls["name"][its], calls["bytes"][its], strict=True))
        assert issued == {key: count * STEPS for key, count in ISSUED[job].items()}
    found = trace.ranks()
    assert found.ambiguous == []
    assert found.straggler == LATE[job][0]
    assert line_of(JOB, LATE[job][1]) in found.cause.where


@pytest.mark.parametrize("job", ISSUED)
def test_an_attach_sees_what_was_issued_and_who_is_late(ranks, tmp_path, job):
    expected = ask_all(ranks, f"{job}({STEPS})")
    with ExitStack() as stack:
        for rank in ranks:
            stack.enter_context(attached(rank.pid, tmp_path, "--cpu-sampling", "100"))
        assert ask_all(ranks, f"{job}({STEPS})") == expected
    check_job(api.open(tmp_path), job)


def test_run_sees_the_same(ranks, tmp_path):
    lines = [f"time.clock_gettime_ns(time.CLOCK_BOOTTIME), {job}({STEPS})" for job in ISSUED]
    expected = [[eval(answer)[1] for answer in ask_all(ranks, line)] for line in lines]
    with under_run(tmp_path, "--cpu-sampling", "100") as recorded:
        answers = [list(map(eval, ask_all(recorded, line))) for line in lines]
        ask_all(recorded, "dist.destroy_process_group()")
        assert [rank.finish()[0] for rank in recorded] == [0] * 4
    assert [[result for _, result in each] for each in answers] == expected
    first, second = (min(time for time, _ in each) for each in answers)
    check_job(api.open(tmp_path).select(first, second, inclusive=False), "ddp")
    check_job(api.open(tmp_path).select(second), "groups")


def explained(pids):
    """The first ten lines as one, once the ranks have stalled, and the JSON."""
    found = wait_for(lambda: (answer := api.hang(pids, timeout=20)).collectives and answer)
    lines = found._page(width=80).text().splitlines()[:10]
    print(*lines, sep="\n")
    return " ".join(lines), json.loads(found.to_json())


def test_a_skipped_and_a_mismatched_collective_are_explained(tmp_path):
    wake = tmp_path / "wake"
    with under_run(tmp_path / "out") as recorded:
        pids = list(map(int, ask_all(recorded, "os.getpid()")))
        try:
            tell_all(recorded, f"ddp(1, {str(wake)!r})")
            text, found = explained(pids)
            assert "Ranks 0, 1 and 3 wait in AllReduce" in text
            assert f"from backward at {line_of(JOB, 'backward')}" in text
            assert "Rank 2 never issued it; it sleeps at" in text
            assert found["processes"][0]["collective"]["name"] == "AllReduce"
            wake.touch()
            for rank in recorded:
                rank.read_line()

            tell_all(recorded, "mismatch()")
            text, found = explained(pids)
            assert f"(4.0 MiB of float32, at {line_of(JOB, 'usual')})" in text
            assert (
                f"Rank 2 issued Broadcast (4.0 KiB of float32, at {line_of(JOB, 'other')})" in text
            )
        finally:
            for pid in pids:
                os.kill(pid, signal.SIGKILL)


def test_with_no_recording_nccls_counts_tell_a_skipped_collective_and_a_lost_rank(ranks, tmp_path):
    pids = [rank.pid for rank in ranks]
    tell_all(ranks, f"ddp(1, {str(tmp_path / 'never')!r})")
    text, _ = explained(pids)
    assert "Ranks 0, 1 and 3 wait in AllReduce" in text
    assert "Rank 2 never issued it; it sleeps at" in text
    ranks[2].process.send_signal(signal.SIGSTOP)
    found = gputap_json("hang", *pids, "--timeout", "20")
    assert (found["collectives"][0]["kind"], found["collectives"][0]["at_fault"]) == ("gone", [2])
