"""JAX waits for the GPU with no call that synchronizes."""

import pytest

import gputap
from support.cases import T, call, kernel, launch, save
from support.paths import FIXTURES


def gain_ns(trace, pattern):
    found = gputap.open(trace).whatif({pattern: 2})
    return found.baseline_ns - found.predicted_ns


def test_block_until_ready_waits_for_the_steps_kernels():
    gemms_ns = 11_800_000
    gain = gain_ns(FIXTURES / "jax" / "vm.xplane.pb.gz", "sm90_xmma")
    assert gain == pytest.approx(gemms_ns / 2, rel=0.05)


@pytest.mark.parametrize(("period_us", "gain"), [(2000, 6_750_000), (9000, 0)])
def test_a_host_function_wakes_a_thread_that_resumes_soon_after_it(tmp_path, period_us, gain):
    events = []
    for i in range(10):
        t = T + i * period_us
        events += [launch(t, 2 * i + 1), call("cuLaunchHostFunc", t + 10, 5, 2 * i + 2)]
        events.append(kernel("gemm", t + 10, 1500, 2 * i + 1))
    # The last kernel ends the trace, whether or not the thread waits for it.
    assert gain_ns(save(tmp_path / "t.json", events), "gemm") == gain + 750_000
