"""The recording side of the Python API. The commands of the same names call it."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol, Self

from gputap._recording.background import Background
from gputap._recording.foreground import collect_attach_until_signal, collect_run, say
from gputap._recording.request import Request
from gputap.capture import proc
from gputap.capture.attach import own_process
from gputap.capture.collect import finishing
from gputap.capture.launch.supervisor import become_on_standby
from gputap.capture.options import DEFAULT_FOLDER, DEFAULT_NAME, RecordOptions, checked, seconds
from gputap.errors import LossError, RecordingError, UsageError
from gputap.model import Loss

if TYPE_CHECKING:
    from gputap.api import Trace
    from gputap.capture.doctor.results import Diagnosis

_Path = str | os.PathLike[str]


class _Source(Protocol):
    returncode: int | None

    def stop(self) -> None: ...

    def wait(self) -> list[Path]: ...


class Recording:
    """A recording that has begun. Use it in a `with` block, or call `stop` or `wait`."""

    def __init__(self, source: _Source, is_timed: bool = False, strict: bool = False) -> None:
        self._source: _Source | None = source
        self._is_timed = is_timed
        self._is_strict = strict
        self._owner = os.getpid()
        self.databases: list[Path] = []
        """One for each process, once the recording has ended."""
        self.returncode = source.returncode
        """The exit status of the program of `run`, or minus the signal that ended it."""

    def stop(self) -> list[Path]:
        """Ends the recording now, and returns its databases."""
        if self._source and self._is_ours():
            self._source.stop()
        return self.wait()

    def wait(self) -> list[Path]:
        """Returns the databases once the duration is over, or the process has ended.

        With `strict`, raises `LossError` if anything was lost. The databases are still written.
        """
        if self._source and self._is_ours():
            source, self._source = self._source, None
            self.databases = source.wait()
            vars(self).pop("losses", None)
            if self._is_strict and self.losses:
                names = ", ".join(sorted({loss.name for loss in self.losses}))
                raise LossError(f"--strict: the recording has losses: {names}")
        return self.databases

    @cached_property
    def losses(self) -> list[Loss]:
        """What the databases lack, by name, added up over the processes."""
        from gputap.store.reader import read_database

        found: dict[str, Loss] = {}
        for path in self.databases:
            for loss in (loss for process in read_database(path) for loss in process.losses):
                first = found.get(loss.name, Loss(loss.name, 0, loss.detail))
                found[loss.name] = Loss(loss.name, first.count + loss.count, first.detail)
        return list(found.values())

    def open(self) -> "Trace":
        """Ends the recording if it still runs, and opens it."""
        from gputap.api import Trace

        if not self.stop():
            raise RecordingError("this recording has no database; under `gputap run` it is a range")
        return Trace(*self.databases)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if failure is not None:
            self._is_strict = False  # The block's own exception matters more.
        if self._is_timed and failure is None:
            self.wait()
        else:
            self.stop()

    def _is_ours(self) -> bool:
        """A forked child must not end its parent's collector."""
        return os.getpid() == self._owner or not isinstance(self._source, Background)


class _RangeUnderRun:
    returncode: int | None = None

    def __init__(self) -> None:
        from gputap._markers import Range

        self._range = Range("record").__enter__()

    def stop(self) -> None:
        pass

    def wait(self) -> list[Path]:
        self._range.__exit__()
        return []


def record(
    directory: _Path = DEFAULT_FOLDER,
    *,
    name: str = DEFAULT_NAME,
    strict: bool = False,
    **options: Any,
) -> Recording:
    """Records this process. Under `gputap run` it is only a range called `record`.

    `options` are those of `RecordOptions`.
    """
    request = _request(directory, name, options, pid=os.getpid())
    if own_process.is_under_run():
        return Recording(_RangeUnderRun())
    own_process.start_agent()
    return Recording(Background(request), strict=strict)


def attach(
    pid: int,
    directory: _Path = DEFAULT_FOLDER,
    *,
    name: str = DEFAULT_NAME,
    children: bool = False,
    strict: bool = False,
    foreground: bool = False,
    **options: Any,
) -> Recording:
    """Records a running process. With a `duration`, the end of a `with` block waits for it.

    With `foreground`, the collector is this process, as in `gputap attach`: the call returns when
    the recording ends or at SIGINT, SIGTERM or SIGHUP, and `wait` then writes the databases.
    """
    if not str(pid).lstrip("-").isdecimal():
        raise UsageError(f"{pid!r} is not a process id")
    request = _request(directory, name, options, pid=int(pid), children=bool(children))
    if foreground:
        return Recording(collect_attach_until_signal(request), strict=strict)
    if request.pid == os.getpid() and not own_process.is_under_run():
        own_process.start_agent()
    return Recording(Background(request), request.options.duration is not None, strict)


def run(
    command: Sequence[_Path],
    directory: _Path = DEFAULT_FOLDER,
    *,
    name: str = DEFAULT_NAME,
    env: Mapping[str, str] | None = None,
    hang_after: float | str | timedelta | None = None,
    strict: bool = False,
    foreground: bool = False,
    **options: Any,
) -> Recording:
    """Runs a program to its end, and records it and its descendants.

    With `foreground`, the collector is this process, as in `gputap run`: it passes its signals to
    the program, `env` defaults to the environment that it started with, and the databases are
    written only by `wait`.
    """
    if hang_after is not None:
        hang_after = checked("hang_after", hang_after, seconds)
        if not isinstance(hang_after, float) or not 0 < hang_after < math.inf:
            raise UsageError("the time of --hang-after must be above zero")
    if env is None:
        env = _initial_environment() if foreground else os.environ
    request = _request(
        directory,
        name,
        options,
        command=command_words(command),
        environment=dict(env),
        hang_after=hang_after,
    )
    if foreground:
        return Recording(collect_run(request), strict=strict)
    recording = Recording(Background(request), strict=strict)
    try:
        recording.wait()
    except RecordingError as error:
        error.add_note(f"the program's exit status was {recording.returncode}")
        raise
    return recording


def standby(
    command: Sequence[_Path], *, env: Mapping[str, str] | None = None, threads: bool = False
) -> NoReturn:
    """Replaces this process with a program that is ready for `attach`, as `gputap run --standby`.

    `threads` starts the agent's threads at once, not when a GPU runtime loads. `env` defaults to
    the environment that this process started with.
    """
    become_on_standby(
        command_words(command), _initial_environment() if env is None else env, say, threads
    )


def recover(directory: _Path) -> list[Path]:
    """Writes the databases of recordings whose collector was killed, and returns them."""
    return finishing.recover(Path(directory), say)


def doctor(*, self_test: bool = False, pc_sampling: bool = False) -> "Diagnosis":
    """Checks what works on this machine. `self_test` also records a tiny kernel by each method."""
    from gputap.capture.doctor.checks import diagnose

    if pc_sampling and not self_test:
        raise UsageError("--pc-sampling belongs to --self-test")
    diagnosis = diagnose()
    if not self_test:
        return diagnosis
    from gputap.capture.doctor.self_test import run_trials

    trials = run_trials(pc_sampling, say)
    passed = bool(trials) and all(trial.passed for trial in trials)
    return replace(diagnosis, self_test=trials, passed=passed)


def _request(directory: _Path, name: str, options: Mapping[str, Any], **target: Any) -> Request:
    chosen = RecordOptions.from_keywords(options)
    return Request(os.fspath(directory), os.fspath(name), chosen, **target)


def command_words(command: Sequence[_Path]) -> list[str]:
    if isinstance(command, str | os.PathLike):
        raise UsageError('give the command as a list, such as ["python", "train.py"]')
    if not command or not command[0]:
        raise UsageError("name the program to record: gputap run -- COMMAND")
    return [str(word) for word in command]


def _initial_environment() -> dict[str, str]:
    # Python adds to its own as it starts.
    return proc.environment(os.getpid())
