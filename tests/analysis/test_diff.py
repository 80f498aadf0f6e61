import random

import pytest

from support.cli import gputap, gputap_json, refusal
from support.recording import recording


def write(path, seed, calls=40, **lengths):
    """Each kernel runs on two sizes, with 3% of jitter."""
    chance = random.Random(seed)
    with recording(path) as trace:
        for n in range(calls):
            for name, length in lengths.items():
                duration = round(length * (1, 9)[n % 2] * chance.gauss(1, 0.03))
                trace.kernel(name, n * 10**7, n * 10**7 + duration)
        trace.call("cudaMalloc", 0, 1000 * seed)
    return path


@pytest.fixture
def before(tmp_path):
    return write(tmp_path / "a.db", 1, steady=50_000, grows=50_000, tiny=100, old=10)


def test_change_is_told_from_noise(tmp_path, before):
    after = write(tmp_path / "b.db", 2, steady=50_000, grows=54_000, tiny=50, fresh=10)
    found = gputap_json("diff", before, after)
    assert {change["name"]: change["verdict"] for change in found["kernels"] + found["api"]} == {
        "grows": "slower",
        "steady": "noise",
        "tiny": "faster",
        "old": "gone",
        "fresh": "new",
        "cudaMalloc": "unsure",
    }
    assert (found["kernels"][0]["name"], found["kernels"][0]["after_calls"]) == ("grows", 40)
    assert "grows grew by" in refusal("diff", before, after, "--fail-over", "5%")
    gputap("diff", before, after, "--fail-over", "15")
    gputap("diff", before, after, "--fail-over", "15", "--fail-on", "api", status=1)


def test_noise_and_tiny_kernels_do_not_fail_a_build(tmp_path, before):
    after = write(tmp_path / "b.db", 3, steady=50_000, grows=50_000, tiny=200, old=10)
    gputap("diff", before, after, "--fail-over", "0%")


def test_a_run_that_recorded_no_kernels_does_not_pass(tmp_path, before):
    empty = write(tmp_path / "b.db", 1)
    assert "nothing to compare" in refusal("diff", before, empty, "--fail-over", "5%")


@pytest.mark.parametrize(
    ("calls", "length", "verdict"),
    [
        (120, 50_000, "more calls"),
        (120, 40_000, "more calls"),
        (120, 150_000, "slower"),
        (10, 50_000, "fewer calls"),
        (20, 5_000, "faster"),
    ],
)
def test_more_calls_are_not_slower_calls(tmp_path, calls, length, verdict):
    before = write(tmp_path / "a.db", 1, kernel=50_000)
    after = write(tmp_path / "b.db", 2, calls, kernel=length)
    found = gputap_json("diff", before, after)
    assert [found[key][0]["verdict"] for key in ("kernels", "totals")] == [verdict] * 2
    gputap("diff", before, after, "--fail-over", "5%", status=int(calls > 40))
