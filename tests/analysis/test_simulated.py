"""The graph's answers against a simulator's, on random programs."""

import itertools
import os
import random

import pytest

from gputap.analysis.critical_path import critical_path
from gputap.analysis.waits import waits
from gputap.analysis.whatif import whatif
from gputap.analysis.why import why
from support.simulated_files import write_simulation
from support.simulator import NULL_STREAM, Simulation

SEEDS = range(int(os.environ.get("GPUTAP_SEEDS", "20")))
DIALECTS = ["cuda", "rocprofv3"]
POLL_NS = 700_000
KERNELS = ["alpha", "beta", "gamma"]
WAITING = (
    "StreamWaitEvent",
    "EventSynchronize",
    "StreamSynchronize",
    "DeviceSynchronize",
    "Memcpy",
)


def program(chance, owner, gpus, shared=(), steps=70):
    """Each stream runs something when it is made, or a rocprofv3 file could not show its id."""
    streams, events = ([f"{kind}{owner}.{n}" for n in range(3)] for kind in "se")

    def kernel():
        return chance.choice(KERNELS), chance.choice([3, 30, 300]) * chance.randrange(1000, 2000)

    def new_stream(name):
        return [("create_stream", name, chance.random() < 0.5), ("launch", name, *kernel())]

    def replace_stream(name):
        return [("sync_stream", name), ("destroy_stream", name), *new_stream(name)]

    def capture():
        origin, other = chance.sample(streams, 2)
        fork, join = chance.sample(events, 2)
        inside = [("record", fork, origin), ("wait", other, fork), ("launch", other, *kernel())]
        inside += [("record", join, other), ("wait", origin, join)]
        return [("begin_capture", origin), *inside, ("end_capture", origin)]

    def stream():
        return chance.choice([*streams, NULL_STREAM])

    def event():
        return chance.choice([*events, *shared])

    def layers():
        return [
            [kernel() for _ in range(chance.randint(1, 2))] for _ in range(chance.randint(1, 3))
        ]

    choices = {
        lambda: [("launch", stream(), *kernel())]: 20,
        lambda: [("record", event(), stream())]: 10,
        lambda: [("wait", stream(), event())]: 10,
        lambda: [("compute", "prepare", chance.randrange(1000, 200_000))]: 4,
        lambda: [("sync_event", event())]: 2,
        lambda: [("sync_stream", stream())]: 2,
        lambda: [("launch_graph", stream(), layers())]: 2,
        lambda: [("set_device", chance.choice(gpus))]: 2,
        lambda: [("create_event", chance.choice(events))]: 2,
        lambda: [("sync_device",)]: 1,
        lambda: [("copy", chance.randrange(5000, 90_000))]: 1,
        lambda: replace_stream(chance.choice(streams)): 1,
        capture: 1,
    }
    start = [("create_event", name) for name in (*(shared if owner == 0 else ()), *events)]
    start += [("set_device", gpus[0]), *itertools.chain(*map(new_stream, streams))]
    body = (make() for make in chance.choices(list(choices), list(choices.values()), k=steps))
    return [*start, *itertools.chain(*body)]


def racing_threads(seed):
    chance = random.Random(seed)
    return [program(chance, owner, [0, 1], ["x", "y"]) for owner in range(chance.randint(1, 3))]


def separate_threads(seed):
    """No speed-up can change which record a wait binds to, or what a synchronisation covers."""
    chance = random.Random(seed)
    shares = [[0, 1]] if seed % 2 else [[0], [1]]
    return [program(chance, owner, gpus) for owner, gpus in enumerate(shares)]


@pytest.mark.parametrize(
    ("dialect", "sync_ids"), [("cuda", True), ("cuda", False), ("rocprofv3", False)]
)
@pytest.mark.parametrize("seed", SEEDS)
def test_every_wait_has_its_record_producer_and_blocked_time(tmp_path, seed, dialect, sync_ids):
    simulation = Simulation(racing_threads(seed), poll_ns=POLL_NS)
    process = write_simulation(simulation, tmp_path / "t.db", dialect, sync_ids=sync_ids)
    found = waits([process]).waits
    calls = [call for call in simulation.calls if call.name in WAITING and not call.is_captured]
    assert {
        w.correlation_id: (
            w.record_correlation_id,
            w.producer and (w.producer.name, w.producer.correlation_id % 1_000_000),
            w.blocked_ns,
        )
        for w in found
    } == {
        c.id: (
            c.record and c.record.id,
            c.producer and (c.producer.name, c.producer.call.id),
            c.blocked,
        )
        for c in calls
    }
    bound = {wait.evidence for wait in found if wait.record_correlation_id}
    assert bound == {"recorded" if sync_ids else "inferred"}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_trace_that_starts_mid_run_binds_no_wait_wrongly(tmp_path, seed, dialect):
    simulation = Simulation(racing_threads(seed))
    captures = [call.start for call in simulation.calls if call.is_captured]
    since = next(
        call.start
        for call in simulation.calls[len(simulation.calls) // 3 :]
        if all(abs(call.start - time) > 30_000 for time in captures)
    )
    process = write_simulation(simulation, tmp_path / "t.db", dialect, since)
    for wait in waits([process]).waits:
        record = simulation.calls[wait.correlation_id - 1].record
        if record and record.start >= since:
            assert wait.record_correlation_id == record.id
        elif wait.event:
            assert (wait.record_correlation_id, wait.producer, wait.evidence) == (
                None,
                None,
                "unknown",
            )
    same = whatif([process], {"host": 1})
    assert same.predicted_ns == same.baseline_ns == critical_path([process]).length_ns


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("seed", SEEDS)
def test_whatif_is_within_a_percent_of_simulating_again(tmp_path, seed, dialect):
    threads = separate_threads(seed)
    simulation = Simulation(threads, poll_ns=POLL_NS)
    process = write_simulation(simulation, tmp_path / "t.db", dialect)
    for speeds in (
        {"alpha": 2},
        {"beta": 0.5, "gamma": 4},
        {"host": 3},
        {"prepare": 2},
        {"LaunchKernel": 2},
    ):
        if "prepare" not in speeds or simulation.ranges:
            answer = whatif([process], speeds)
            assert answer.baseline_ns == simulation.length
            again = Simulation(threads, speeds).length
            assert answer.predicted_ns == pytest.approx(again, rel=0.01), speeds


@pytest.mark.parametrize("seed", SEEDS)
def test_the_time_without_the_tracer_is_that_of_simulating_without_it(tmp_path, seed):
    threads = separate_threads(seed)
    traced = Simulation(threads, is_traced=True)
    answer = whatif([write_simulation(traced, tmp_path / "t.db", "cuda")], {"alpha|beta": 30})
    speeds = {"alpha": 30, "beta": 30}
    assert answer.baseline_ns == traced.length
    assert (answer.predicted_ns, answer.untraced_baseline_ns, answer.untraced_predicted_ns) == (
        pytest.approx(Simulation(threads, speeds, is_traced=True).length, rel=0.01),
        pytest.approx(Simulation(threads).length, rel=0.01),
        pytest.approx(Simulation(threads, speeds).length, rel=0.01),
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_the_path_and_the_verdict_account_for_all_the_time(tmp_path, seed):
    simulation = Simulation(racing_threads(seed))
    process = write_simulation(simulation, tmp_path / "t.db", DIALECTS[seed % 2])
    path = critical_path([process])
    assert path.length_ns == simulation.length == sum(path.by_kind.values())
    assert all(a.end_ns == b.start_ns for a, b in itertools.pairwise(path.steps))
    on_gpu = {(s.name, s.start_ns, s.end_ns) for s in path.steps if s.kind in ("kernel", "copy")}
    assert on_gpu <= {(work.name, work.start, work.end) for work in simulation.work}
    for gpu in why([process]).gpus:
        assert gpu.busy_ns + sum(gpu.idle_ns.values()) == simulation.length
        assert min(gpu.idle_ns.values()) >= 0
