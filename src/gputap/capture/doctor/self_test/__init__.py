"""Records a tiny kernel on each kind of GPU that is here, with each method of recording."""

import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from gputap.capture.doctor.results import Trial
from gputap.capture.doctor.self_test import program
from gputap.capture.doctor.self_test.inspection import inspect
from gputap.capture.options import RecordOptions
from gputap.capture.runtimes import built_runtimes, rocm, warnings
from gputap.errors import GputapError
from gputap.model import Check
from gputap.store.reader import read_database

_GPUTAP = (sys.executable, "-m", "gputap")
_STANDBY = (*_GPUTAP, "run", "--standby", "--")
_TIME_LIMIT_S = 120
# Sampling needs kernels that run for some milliseconds.
_ROUNDS, _SAMPLED_ROUNDS = 3, 1 << 23


@dataclass(frozen=True)
class _Method:
    name: str
    attaches: bool = False
    prefix: Sequence[str] = ()
    samples: bool = False


def run_trials(pc_sampling: bool, say: Callable[[str], None]) -> list[Trial]:
    """Empty if there is no GPU."""
    for warning in warnings(RecordOptions(pc_sampling=pc_sampling)):
        say(warning)
    trials = []
    for runtime, arguments in _programs().items():
        command = [sys.executable, "-I", "-S", program.__file__, *arguments]
        for method in _methods(runtime, pc_sampling):
            say(f"testing {method.name} on {runtime}")
            trials.append(trial := Trial(runtime, method.name))
            with tempfile.TemporaryDirectory(prefix="gputap-self-test-") as folder:
                _Recorder(trial, Path(folder), method).record(command)
    return trials


def _programs() -> dict[str, list[str]]:
    found, built = {}, built_runtimes()
    if "cuda" in built and any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg")):
        found["CUDA"] = ["libcuda.so.1"]
    if "rocm" in built and rocm.gpus():
        hip = next(iter(rocm.libraries("libamdhip64")), Path("libamdhip64.so"))
        hiprtc = next(iter(rocm.libraries("libhiprtc", [hip.parent])), hip)
        found["ROCm"] = [str(hip), str(hiprtc)]
    return found


def _methods(runtime: str, pc_sampling: bool) -> Iterator[_Method]:
    yield _Method("run")
    yield _Method("attach after run --standby", attaches=True, prefix=_STANDBY)
    yield _Method("attach", attaches=True)
    if runtime == "ROCm":
        prefix = ("env", "ROCP_TOOL_ATTACH=1")
        yield _Method(f"attach after {prefix[1]}", attaches=True, prefix=prefix)
    if pc_sampling:
        yield _Method("run --pc-sampling", samples=True)


class _Recorder:
    def __init__(self, trial: Trial, folder: Path, method: _Method) -> None:
        self._trial, self._folder, self._method = trial, folder, method
        self._flags = ["-q", "-d", str(folder)]
        if method.samples:
            self._flags.append("--pc-sampling")
        self._errors = folder / "errors"

    def record(self, command: Sequence[str]) -> None:
        words = (
            self._method.prefix if self._method.attaches else [*_GPUTAP, "run", *self._flags, "--"]
        )
        try:
            with self._started([*words, *command]) as target:
                self._read(target, "the program did not start")
                wrong = self._attach(target) if self._method.attaches else self._launch(target)
                self._finish(target, "the program")
            self._trial.checks.append(Check("the kernel's results", not wrong, f"{wrong} wrong"))
            paths = sorted(self._folder.rglob("*_results.db"))
            if len(paths) != 1:
                raise GputapError(f"there are {len(paths)} databases, not one")
            (process,) = read_database(paths[0])
            self._trial.checks += inspect(process, self._method.samples)
            self._trial.notes = [note.text for note in process.notes]
        except (GputapError, OSError) as error:
            said = self._errors.read_text(errors="replace").splitlines()[-5:]
            self._trial.checks.append(Check("recording", False, "; ".join([str(error), *said])))

    def _attach(self, target: "subprocess.Popen[str]") -> int:
        command = [*_GPUTAP, "attach", str(target.pid), *self._flags]
        with self._started(command, errors=subprocess.STDOUT) as attach:
            said = ""
            while "recording process" not in said:
                said = self._read(attach, f"the attach failed: {said}")
            wrong = self._launch(target)
            attach.send_signal(signal.SIGINT)
            self._finish(attach, "the attach")
        # It must work as well after the detach.
        return wrong + self._launch(target)

    def _launch(self, target: "subprocess.Popen[str]") -> int:
        print(_SAMPLED_ROUNDS if self._method.samples else _ROUNDS, file=target.stdin, flush=True)
        while not (answer := self._read(target, "the program ended early")).isdigit():
            pass
        return int(answer)

    def _read(self, process: "subprocess.Popen[str]", failure: str) -> str:
        if not (line := process.stdout.readline() if process.stdout else ""):
            raise GputapError(f"{failure} ({_ending(process.wait())})")
        return line.strip()

    def _finish(self, process: "subprocess.Popen[str]", name: str) -> None:
        said = process.communicate()[0].strip()
        if process.returncode:
            raise GputapError(f"{name} failed ({_ending(process.returncode)}) {said}")

    @contextmanager
    def _started(
        self, command: Sequence[str], errors: int | None = None
    ) -> Iterator["subprocess.Popen[str]"]:
        with ExitStack() as stack:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors or stack.enter_context(self._errors.open("a")),
                errors="replace",
                start_new_session=True,
                # So that a `run` that we have to kill leaves nothing outside our folder.
                env=os.environ | {"TMPDIR": str(self._folder)},
            )
            stack.enter_context(process)
            stack.callback(_kill_group, process)
            watchdog = threading.Timer(_TIME_LIMIT_S, _kill_group, [process])
            watchdog.start()
            stack.callback(watchdog.cancel)
            yield process


def _kill_group(process: "subprocess.Popen[str]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)


def _ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return f"killed, as happens after {_TIME_LIMIT_S} s"
    return f"signal {-status}" if status < 0 else f"exit status {status}"
