"""`run` and `attach` end with the verdict of `why`. The GPU is the stand-in CUDA's."""

import signal
import subprocess
import sys

from support.cli import GPUTAP, gputap
from support.paths import BUILT, ROOT
from support.target import started

PROGRAM = [sys.executable, ROOT / "tests" / "cuda" / "program.py", BUILT / "cuda"]


def test_run_prints_it_only_for_a_program_with_gpu_work(tmp_path):
    script = f"start({str(tmp_path)!r}), launch(b'k', 0)"
    done = gputap("run", "-d", tmp_path / "out", "--", *PROGRAM, script)
    assert gputap("why", tmp_path / "out").stdout in done.stderr
    assert "GPU" not in gputap("run", "-d", tmp_path, "--", "true").stderr


def test_attach_prints_it(tmp_path):
    with started(*PROGRAM) as target:
        target.ask(f"start({str(tmp_path)!r})")
        command = [*GPUTAP, "attach", target.pid, "-d", tmp_path / "out"]
        with started(*command, stderr=subprocess.PIPE) as attach:
            while "recording process" not in attach.read_line(attach.process.stderr):
                pass
            target.ask("launch(b'k', 0)")
            status, output = attach.finish(signal.SIGINT)
    assert status == 0
    # The summary above it has already given the notes.
    verdict = gputap("why", tmp_path / "out").stdout.partition("Little or no effect here")[0]
    assert "GPU 0 (Stand-in GPU)" in verdict
    assert verdict in output
