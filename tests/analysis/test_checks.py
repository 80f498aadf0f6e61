"""Traces that cannot be right, and what the analyses say and do about them."""

import pytest

import gputap
from support.cases import case
from support.cli import gputap as command
from support.perfetto import pfquery
from support.recording import recording

US, MS = 1000, 1_000_000


def warnings(path):
    return {warning.kind: warning.text for warning in gputap.open(path).critical_path().warnings}


@pytest.fixture
def written(tmp_path):
    def run(write):
        with recording(tmp_path / "t.db") as trace:
            write(trace)
        return tmp_path / "t.db"

    return run


def test_a_kernel_that_covers_later_ones_gets_a_usual_duration(tmp_path):
    path = case("impossible-duration", tmp_path) / "t.json"
    assert list(warnings(path)) == ["impossible_kernels"]
    assert "covers 94 later kernels" in warnings(path)["impossible_kernels"]
    verdict = gputap.open(path).why()
    assert verdict.gpus[0].busy_ns / verdict.length_ns == pytest.approx(0.3, abs=0.005)


def test_a_stream_that_is_no_in_order_queue_is_left_alone(written):
    def write(trace):
        for start in range(0, 100 * MS, 5 * MS):
            for offset, length in ((0, 4 * MS), (MS, 100 * US), (2 * MS, 100 * US)):
                launch = trace.call("hipLaunchKernel", start + offset, start + offset + US)
                trace.kernel("k", start + offset + 5 * US, start + offset + length, launch)

    assert "impossible_kernels" not in warnings(written(write))


@pytest.mark.parametrize(("name", "counts"), [("some", "30 of 32"), ("none", "50 of 50")])
def test_launches_without_kernels_are_counted_by_every_command(tmp_path, name, counts):
    path = case("launches-without-kernels", tmp_path) / f"{name}.json"
    trace = gputap.open(path)
    for answer in (trace.waits(), trace.critical_path(), trace.whatif()):
        assert [warning.kind for warning in answer.warnings] == ["missing_kernels"]
        assert f"{counts} launches have no GPU record" in str(answer)


def test_launches_that_are_still_queued_at_the_end_are_not_missing(written):
    def write(trace):
        for n in range(200):
            launch = trace.call("cudaLaunchKernel", n * 10 * US, n * 10 * US + 5 * US)
            if n < 20:
                trace.kernel("k", 8 * US + n * 100 * US, 8 * US + (n + 1) * 100 * US, launch)

    assert warnings(written(write)) == {}


def test_kernels_before_their_launch_are_reported_and_their_arrows_run_forwards(tmp_path):
    path = case("kernel-before-launch", tmp_path) / "t.json"
    assert warnings(path)["kernels_before_launch"].startswith("20 kernels")
    command("convert", path, "-f", "pftrace", "-d", tmp_path)
    (arrows,) = pfquery(
        tmp_path / "out_results.pftrace",
        "SELECT a.name AS source, b.name AS target FROM flow"
        " JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in",
    )
    expected = {"source": "cuLaunchKernelEx", "target": "ncclDevKernel_SendRecv"}
    assert arrows == [expected] * 20


def test_a_path_of_host_code_beside_a_full_gpu_is_doubted(written):
    def write(trace):
        for start in range(0, 100 * MS, 10 * MS):
            launch = trace.call("cudaLaunchKernel", start, start + 5 * US)
            trace.kernel("gemm", start + 10 * US, start + 9500 * US, launch)

    assert "busy for 95% of the time" in warnings(written(write))["doubtful_path"]


def test_page_migrations_have_no_place_in_a_streams_order(tmp_path):
    trace = gputap.open(case("nsight-unified-memory", tmp_path) / "with.sqlite")
    answer = trace.whatif({"add": 10})
    assert answer.baseline_ns - answer.predicted_ns == pytest.approx(810 * MS, rel=0.001)
    (wait,) = trace.waits().waits
    assert (wait.kind, wait.producer.name, wait.cause) == ("device_sync", "add", "add")
