import os
import signal
import sys
from pathlib import Path

import pytest

from support.cli import gputap
from support.database import counts, losses, only_database
from support.target import started

pytestmark = pytest.mark.gpu
PROGRAM = Path(__file__).with_name("frameworks.py")


@pytest.mark.parametrize(
    ("name", "package"), [("compiled", "torch"), ("jax", "jax"), ("cupy", "cupy")]
)
def test_a_plain_program_is_recorded_twice_and_runs_on(name, package, tmp_path):
    pytest.importorskip(package)
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    with started(sys.executable, PROGRAM, name, env=environment) as target:
        target.read_line()
        for folder, flags in (("plain", []), ("stacks", ["--python-stacks"])):
            flags = ["--duration", "0.5s", "-d", tmp_path / folder, *flags]
            print(gputap("attach", target.pid, *flags).stderr)
            path = only_database(tmp_path / folder)
            assert sum(counts(path, "kernels").values()) > 10
            assert "launches_without_gpu_record" not in losses(path)
        assert target.finish(signal.SIGTERM)[0] == 0
