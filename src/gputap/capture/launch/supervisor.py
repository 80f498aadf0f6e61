"""Starts a program with the agent in it, and records it and its descendants until it ends."""

import errno
import logging
import os
import resource
import shutil
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol, TypeVar

from gputap._native.channel import encode_options
from gputap.capture.collect.collector import Collector, Say
from gputap.capture.launch import environment as variables
from gputap.capture.launch.descendants import Descendants
from gputap.capture.launch.listener import Listener
from gputap.capture.launch.signals import SignalRelay
from gputap.capture.options import RecordOptions
from gputap.capture.runtimes import agent_options
from gputap.errors import CannotStartError, RecordingError
from gputap.model import Loss
from gputap.spool.folder import Spool

logger = logging.getLogger(__name__)

_Started = TypeVar("_Started")
# Python ignores these, and a child would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


class Server(Protocol):
    """Answers the listener's questions while the program runs. A step must not block."""

    def step(self) -> None: ...

    def close(self) -> None: ...


class _NoServer:
    def step(self) -> None:
        pass

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class Ended:
    exit_code: int
    """Minus the signal, if one ended the program."""
    spools: list[Spool]
    unstored: list[Loss]
    """Losses for which there was no spool."""


def launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    name: str,
    options: RecordOptions,
    say: Say,
    make_server: Callable[[Collector, Listener], Server] = lambda *_: _NoServer(),
) -> Ended:
    if Path(environment.get(variables.COLLECTOR) or "/nonexistent").exists():
        raise RecordingError("this process is already under `gputap run`, which records it")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The relay comes first: threads that start later must inherit its blocked signals.
    with closing(SignalRelay()) as relay, closing(Listener()) as listener:
        collector = Collector(folder, name, options, say)
        environment = variables.with_agent(environment, say) | {
            variables.COLLECTOR: str(listener.path),
            variables.RUN_ID: listener.run_id,
            variables.OPTIONS: encode_options(agent_options(options), "\n"),
        }
        listener.count_sandboxed()

        def spawn(words: list[str]) -> int:
            return os.posix_spawnp(
                words[0], words, environment, setsigmask=relay.original_mask, setsigdef=_RESTORED
            )

        try:
            pid = _start(spawn, command)
        except CannotStartError:
            collector.finish()
            raise
        logger.info("started %s as process %d", command[0], pid)
        # Only now, so that the program inherits the limit that the user set.
        _raise_open_file_limit()
        collector.start_clock()
        with closing(make_server(collector, listener)) as server:
            status = _supervise(pid, collector, listener, relay, server)
        exit_code = os.waitstatus_to_exitcode(status)
        logger.info("process %d ended with %d", pid, exit_code)
        try:
            collector.finish()
        except Exception as error:
            collector.report_failure(error)
        return Ended(exit_code, collector.spools, collector.unstored_losses)


def become_on_standby(
    command: Sequence[str], environment: Mapping[str, str], say: Say, with_threads: bool
) -> NoReturn:
    mode = "threads" if with_threads else "1"
    environment = variables.with_agent(environment, say) | {variables.STANDBY: mode}
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    _start(lambda words: os.execvpe(words[0], words, environment), command)
    raise AssertionError("exec returned")


def _start(execute: Callable[[list[str]], _Started], command: Sequence[str]) -> _Started:
    try:
        try:
            return execute(list(command))
        except OSError as error:
            # As a shell does, run a text file with no `#!` line as a script.
            path = shutil.which(command[0]) if error.errno == errno.ENOEXEC else None
            if path is None or _is_binary(Path(path)):
                raise
            return execute(["/bin/sh", path, *command[1:]])
    except OSError as error:
        raise CannotStartError(command[0], error) from error


def _is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" in file.readline(80)


def _raise_open_file_limit() -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _supervise(
    pid: int, collector: Collector, listener: Listener, relay: SignalRelay, server: Server
) -> int:
    descendants = Descendants(pid, collector, listener)
    is_working = True
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        pause = 0.05
        try:
            if is_working:
                descendants.step()
                pause = collector.step()
                server.step()
                if ended:
                    descendants.finish()
        except Exception as error:
            # Whatever went wrong here, the program must keep its parent, signals and exit status.
            collector.report_failure(error)
            is_working = False
            listener.close()
        if ended:
            return status
        relay.relay(pid)
        listener.wait(pause)
