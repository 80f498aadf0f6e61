"""Counters by kernel: simulated GPUs with known truths, a real H100, and AMD's workloads."""

import numpy as np
import pytest

from gputap.analysis.roofline import nvidia
from gputap.analysis.roofline.bounds import Hardware, roof_of
from gputap.analysis.roofline.groups import Group
from gputap.analysis.roofline.overlap import Calls, attribute_samples
from gputap.analysis.roofline.readings import Reading
from gputap.analysis.roofline.utilization import Gpu, Launch
from gputap.api import Trace
from support.cli import gputap, gputap_json

GIB, US = 2**30, 1000


def simulated(seed, streams, shortest_us, is_uneven=False, clock_error_ns=0):
    """Each stream repeats its own kernels. Returns the levels found, and the true ones."""
    chance, each = np.random.default_rng(seed), 6
    lengths = np.exp(chance.uniform(np.log(shortest_us), np.log(800), each * streams)) * US
    truth = chance.uniform(0, 1, each * streams)
    # A kernel does the share `early` of its work in the share `turn` of its time.
    turn = chance.uniform(0.3, 0.7, len(truth))
    early = turn * chance.uniform(0.5, 1.4, len(truth)) if is_uneven else turn
    rows = []
    for stream in range(streams):
        group = np.tile(np.arange(each) + stream * each, 4000)
        duration = (lengths[group] * chance.normal(1, 0.01, len(group))).astype(np.int64)
        gap = np.where(group % each == 0, chance.integers(0, 300 * US, len(group)), 2 * US)
        end = np.cumsum(duration + gap)
        rows.append(np.stack([end - duration, end, group])[:, end < 10**9])
    start, end, group = np.concatenate(rows, axis=1)
    edges = np.arange(0, 98 * 10**7, 450 * US)
    amount, done = (truth * lengths)[group], np.zeros(len(edges))
    for its in (group // each == stream for stream in range(streams)):
        times = np.stack([start[its], (start + (end - start) * turn[group])[its], end[its]], axis=1)
        first = (amount * early[group])[its]
        parts = np.stack([np.zeros(len(first)), first, amount[its] - first], axis=1)
        done += np.interp(edges + clock_error_ns, times.ravel(), np.cumsum(parts))
    levels = np.diff(done) / np.diff(edges) * chance.normal(1, 0.01, len(edges) - 1)
    calls = Calls(start, end, group, len(truth))
    found = attribute_samples(calls, edges[:-1], edges[1:], levels[:, None], np.eye(len(truth)))
    return found.value[:, 0], found.error[:, 0], truth * lengths / calls.mean_durations()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(
    "options",
    [
        {"streams": 1, "shortest_us": 2},
        {"streams": 3, "shortest_us": 2},
        {"streams": 1, "shortest_us": 20, "is_uneven": True},
        {"streams": 2, "shortest_us": 20, "is_uneven": True, "clock_error_ns": 30 * US},
    ],
    ids=str,
)
def test_the_truth_lies_within_the_stated_error(seed, options):
    value, error, truth = simulated(seed, **options)
    assert np.all(np.abs(value - truth) <= error)


@pytest.mark.parametrize("seed", range(5))
def test_kernels_of_50_us_are_told_apart(seed):
    value, error, truth = simulated(seed, streams=1, shortest_us=50)
    assert value == pytest.approx(truth, abs=0.03)
    assert error.max() < 0.1


def test_kernels_that_always_come_together_are_unknown_and_their_sum_is_known():
    first = np.arange(0, 10**8, 10 * US)
    calls = Calls(
        np.append(first, first + 5 * US),
        np.append(first + 5 * US, first + 10 * US),
        np.repeat([0, 1], len(first)),
        2,
    )
    edges = np.arange(0, 10**8, 450 * US)
    sets = np.array([[1, 0], [0, 1], [0.5, 0.5]])
    found = attribute_samples(calls, edges[:-1], edges[1:], np.ones((len(edges) - 1, 1)), sets)
    assert found.error[:2].min() > 1
    assert (found.value[2, 0], found.error[2, 0]) == pytest.approx((1, 0), abs=0.01)


@pytest.mark.parametrize(
    ("memory", "compute", "bound", "percents"),
    [
        ((91, 2), (23, 9), "memory", (91, 23)),
        ((91, 2), (23, 11), "memory", (91, None)),
        ((20, 30), (85, 2), "compute", (None, 85)),
        ((91, 2), (75, 20), None, (91, None)),
        ((61, 2), (23, 11), None, (61, None)),
        ((91, 11), (23, 2), None, (None, 23)),
    ],
    ids=str,
)
def test_a_rough_share_hides_the_bound_only_if_it_could_change_it(memory, compute, bound, percents):
    names = [f"{unit}__throughput.avg.pct_of_peak_sustained_elapsed" for unit in ("dram", "sm")]
    values, errors = (
        dict(zip(names, each, strict=True)) for each in zip(memory, compute, strict=True)
    )
    group = Group(0, "sum", Launch(16384, 512, 0, 32), None, False, 100, 35_000 * US)
    hardware = Hardware(Gpu("sm_90", "NVIDIA H100", {"multiprocessors": 132}), nvidia, None)
    roof = roof_of(group, Reading(values, errors), hardware)
    assert (roof.bound, (roof.memory_percent, roof.compute_percent)) == (bound, percents)


@pytest.mark.parametrize(
    ("name", "bound", "traffic"),
    [
        ("copy", "memory", 2 * GIB),
        ("strided_transpose", "memory", None),
        ("nvjet", "compute", None),
        ("simt_sgemm", "compute", GIB),
        ("sdpa", "compute", GIB),
        ("polynomial", "compute", 2 * GIB),
        ("SoftMax", "memory", 2 * GIB),
        ("tiny_grid", "grid", GIB),
        ("reduce_kernel", "memory", GIB),
    ],
)
def test_a_real_graphs_kernels_have_their_bounds_and_traffic(graph_kernels, name, bound, traffic):
    kernel = next(kernel for kernel in graph_kernels if name in kernel["name"])
    assert (kernel["bound"], kernel["evidence"]) == (bound, "counters")
    measured = kernel["dram_read_bytes"] + kernel["dram_write_bytes"]
    assert measured == pytest.approx(traffic or measured, rel=0.05)


@pytest.fixture(scope="module")
def graph_kernels(h100):
    return gputap_json("roofline", h100("roofline"))["kernels"]


def test_why_tells_a_slow_kernel_from_one_at_its_limit(h100):
    verdict = Trace(h100("roofline")).why()
    (slow,) = (finding for finding in verdict.findings if finding.kind == "slow_kernel")
    assert slow.where == "strided_transpose" and "L2 7" in slow.evidence
    assert "--counters" not in slow.advice
    assert list(verdict.at_limit) == ["polynomial"]


def test_with_no_counters_operators_give_the_roofline_and_it_says_so(h100):
    head = Trace(h100("llama")).roofline().kernels[0]
    assert (head.evidence, head.bound, head.dram_read_bytes) == ("operators", "compute", None)
    assert head.compute_percent == pytest.approx(10, abs=1)
    assert "no hardware counters" in gputap("roofline", h100("llama")).stdout


@pytest.mark.parametrize("workload", ["vcopy-MI200", "vcopy-MI300X_A1"])
def test_amds_workloads_move_what_their_kernel_copies(recordings, workload):
    (kernel,) = Trace(recordings / "rocprof-compute" / workload).roofline().kernels
    traffic = kernel.dram_read_bytes, kernel.dram_write_bytes
    assert traffic == pytest.approx((8_388_608, 8_388_608), rel=0.01)
