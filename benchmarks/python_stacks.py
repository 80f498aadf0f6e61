"""What --python-stacks adds to one GPU call, against the tests' stand-in for CUDA.

usage: python_stacks.py [PYTHON...]   Needs scripts/setup. benchmarks/gpu has the real thing.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

STAND_IN = Path(__file__).resolve().parents[1] / "build/dev/tests/cuda/libcupti.so.13"
FRAMES = 40
PROGRAM = f"""
import ctypes, sys, time
cuda = ctypes.CDLL({str(STAND_IN)!r})
cuda.fake_start()

def least(launch):
    times = []
    for _ in range(40):
        start = time.process_time_ns()
        launch(500)
        times.append((time.process_time_ns() - start) / 500)
    return min(times)

def _engine_run_backward(count):
    cuda.fake_launch_on_thread(b"pt_autograd_0", b"kernel", count)

# Each frame has code of its own, and a path as long as one in an installed package.
names = {{"own": lambda count: cuda.fake_launch_often(b"kernel", count)}}
names["backward"] = _engine_run_backward
for depth in range({FRAMES - 3}):
    inner = f"layer_{{depth - 1}}(last, count)" if depth else "names[last](count)"
    path = f"/opt/venv/lib/python3/site-packages/torch/nn/modules/layer_{{depth}}.py"
    exec(compile(f"def layer_{{depth}}(last, count):\\n  {{inner}}", path, "exec"))
print(*(least(lambda count: layer_{FRAMES - 4}(last, count)) for last in names))
"""


def nanoseconds(python: str, *flags: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        run = [sys.executable, "-m", "gputap", "run", "-q", "-d", folder, "--no-framework", *flags]
        done = subprocess.check_output(
            [*run, "--", python, "-c", PROGRAM], stderr=subprocess.DEVNULL
        )
    return [float(word) for word in done.split()]


print(f"CPU time added to a call, with about {FRAMES} frames")
for python in sys.argv[1:] or [sys.executable]:
    rounds = [[nanoseconds(python), nanoseconds(python, "--python-stacks")] for _ in range(3)]
    plain, stacks = np.min(rounds, axis=0)
    version = subprocess.check_output([python, "-V"], text=True).strip()
    own, backward = stacks - plain
    print(f"  {version:16}{own:7.0f} ns on a Python thread{backward:7.0f} ns on an autograd thread")
