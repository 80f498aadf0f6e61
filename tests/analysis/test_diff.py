import itertools
import random

import pytest

from gputap.api import Trace
from support.cli import gputap, gputap_json, refusal
from support.loops import MS, US, loop
from support.recording import recording


def unordered(path, seed, calls=40, **lengths):
    """No steps: the kernels come in any order. Each runs on two sizes, with 3% of jitter."""
    chance = random.Random(seed)
    sizes = {name: itertools.cycle((1, 9)) for name in lengths}
    order, time = chance.sample([*lengths] * calls, len(lengths) * calls), 0
    with recording(path) as trace:
        for name in order:
            time += 2 * MS + round(chance.expovariate(1 / (50 * MS)))
            duration = round(lengths[name] * next(sizes[name]) * chance.gauss(1, 0.03))
            trace.kernel(name, time, time + duration)
        trace.call("cudaMalloc", 0, 1000 * seed)
    return path


@pytest.fixture
def before(tmp_path):
    return unordered(tmp_path / "a.db", 1, steady=50_000, grows=50_000, tiny=100, old=10)


def test_change_is_told_from_noise(tmp_path, before):
    after = unordered(tmp_path / "b.db", 2, steady=50_000, grows=54_000, tiny=50, fresh=10)
    found = gputap_json("diff", before, after)
    assert found["step"] is None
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
    after = unordered(tmp_path / "b.db", 3, steady=50_000, grows=50_000, tiny=200, old=10)
    assert Trace(before).diff(Trace(after)).regressions(0) == []


def test_a_run_that_recorded_no_kernels_does_not_pass(tmp_path, before):
    empty = unordered(tmp_path / "b.db", 1)
    assert "nothing to compare" in refusal("diff", before, empty, "--fail-over", "5%")


@pytest.mark.parametrize(
    ("calls", "length", "verdict"),
    [(400, 50_000, "noise"), (400, 150_000, "slower"), (60, 5_000, "faster")],
)
def test_without_steps_a_longer_window_is_no_regression(tmp_path, calls, length, verdict):
    before = Trace(unordered(tmp_path / "a.db", 1, 100, kernel=50_000))
    found = before.diff(Trace(unordered(tmp_path / "b.db", 2, calls, kernel=length)))
    assert [found.kernels[0].verdict, found.totals[0].verdict] == [verdict] * 2
    assert bool(found.regressions(5)) == (verdict == "slower")


def attach(path, seed, length=300 * MS, gemm=600 * US, tiny=5 * US, gemms=8, load=MS, wander=0.0):
    """As many steps as fit in `length`, on a CPU whose speed may wander."""
    chance, slowness = random.Random(seed), 1.0
    with loop(path, seed, jitter=0.02) as job:
        while job.now < length:
            slowness = 0.8 * slowness + 0.2 * (1 + wander * chance.uniform(0, 2))
            job.compute(load * slowness)
            for name, ns in [("tiny", tiny), *[("gemm", gemm)] * gemms, ("adam", 50 * US)]:
                job.compute(100 * US * slowness)
                job.launch(name, ns)
            job.synchronize()
    return Trace(path)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"length": 900 * MS}, []),
        ({"tiny": 15 * US}, []),
        ({"gemm": 780 * US}, ["step", "kernels", "gemm"]),
        ({"gemms": 10}, ["step", "kernels", "gemm"]),
        ({"load": 1500 * US}, ["step"]),
    ],
)
def test_two_timed_attaches_are_compared_step_with_step(tmp_path, change, expected):
    found = attach(tmp_path / "a.db", 1).diff(attach(tmp_path / "b.db", 2, **change))
    assert [change.name for change in found.regressions(5)] == expected
    assert found.step.before_ns == pytest.approx(6.05 * MS, rel=0.02)
    if "gemms" in change:
        assert found.kernels[0].verdict == "more calls"


def test_a_slower_kernel_fails_though_the_cpu_hides_it(tmp_path):
    before = attach(tmp_path / "a.db", 1, gemm=50 * US)
    found = before.diff(attach(tmp_path / "b.db", 2, gemm=65 * US))
    assert found.step.verdict == "noise"
    assert "gemm" in [change.name for change in found.regressions(5)]


def test_the_gate_sees_through_a_cpu_whose_speed_wanders(tmp_path):
    job = {"gemm": 20 * US, "gemms": 30, "load": 200 * US, "length": 200 * MS}
    before = attach(tmp_path / "a.db", 1, wander=0.3, **job)
    same = before.diff(attach(tmp_path / "b.db", 2, wander=0.42, **job))
    assert same.step.after_ns > 1.06 * same.step.before_ns
    assert same.regressions(5) == []
    assert "from the CPU's speed" in str(same)
    slower = attach(tmp_path / "c.db", 3, wander=0.25, **job | {"load": 500 * US})
    assert [change.name for change in before.diff(slower).regressions(5)] == ["step"]


def test_a_cpu_that_is_slower_all_the_way_through_is_a_regression(tmp_path):
    def run(name, pause):
        with loop(tmp_path / name, pause, jitter=0.05) as job:
            for _ in range(30):
                for number in range(20):
                    job.compute(pause)
                    job.launch(f"k{number}", 5 * US)
                job.synchronize()
        return Trace(tmp_path / name)

    (step,) = run("a.db", 50 * US).diff(run("b.db", 55 * US)).regressions(5)
    assert step.growth == pytest.approx(0.09, abs=0.02)


def test_two_halves_of_a_real_recording_are_alike(recordings):
    for name in ("train", "generate", "leak"):
        trace = Trace(recordings / f"{name}_results.db")
        found = trace.select(end="60%").diff(trace.select("60%"))
        assert found.step.before_calls > found.step.after_calls
        assert found.regressions(5) == []
