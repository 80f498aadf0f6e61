import itertools
import os
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from gputap.capture.runtimes import rocm
from support.cli import GPUTAP
from support.database import only_database
from support.target import attached, started

METHODS = ("run", "standby", "amd_attach", "unprepared")


@pytest.fixture(scope="session")
def hip():
    if not (found := rocm.libraries("libamdhip64")) or not rocm.gpus():
        pytest.fail("these tests need an AMD GPU and HIP; set ROCM_PATH if it is not in /opt/rocm")
    return found[0]


@pytest.fixture(scope="session")
def has_sdk(hip):
    return bool(rocm.libraries("librocprofiler-sdk", [hip.parent]))


class Job:
    """workloads.py, started for one method of recording."""

    def __init__(self, hip, method, folder, stack):
        self.method = method
        self._command = [sys.executable, Path(__file__).with_name("workloads.py"), hip]
        self._command += rocm.libraries("libhiprtc", [hip.parent])
        self._outputs = (folder / f"out-{number}" for number in itertools.count())
        self._stack = stack
        self._flags = ()
        self.target = None

    def start(self, *flags, **variables):
        """`flags` are those of each recording."""
        self._flags, self._run_output = flags, next(self._outputs)
        prefix = {
            "run": [*GPUTAP, "run", "-q", "-d", self._run_output, *flags, "--"],
            "standby": [*GPUTAP, "run", "--standby", "--"],
            "amd_attach": ["env", "ROCP_TOOL_ATTACH=1"],
            "unprepared": [],
        }[self.method]
        self.target = self._stack.enter_context(
            started(*prefix, *self._command, env=os.environ | variables)
        )
        self.pid = int(self.ask("os.getpid()"))
        return self

    def ask(self, line):
        return self.target.ask(line)

    @contextmanager
    def recording(self):
        """Yields its folder. Under `run`, the block's end is the program's too."""
        if self.method == "run":
            yield self._run_output
            self.finish()
        else:
            with attached(self.pid, folder := next(self._outputs), *self._flags):
                yield folder

    def record(self, *lines):
        with self.recording() as folder:
            for line in lines:
                assert self.ask(line) == "ok"
        return only_database(folder)

    def finish(self):
        if self.target and self.target.process.returncode is None:
            assert self.target.finish() == (0, "")


@pytest.fixture(params=METHODS)
def job(request, hip, tmp_path):
    """Not yet started. It must end well."""
    with ExitStack() as stack:
        yield (made := Job(hip, request.param, tmp_path, stack))
        made.finish()
