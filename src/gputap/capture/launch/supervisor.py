"""Starts a program with the agent in it, and records it and its descendants until it ends."""

import os
import signal
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn, Protocol

from gputap._native.channel import encode_options
from gputap.capture import proc
from gputap.capture.collect.collector import Collector, Say
from gputap.capture.launch import environment as variables
from gputap.capture.launch.listener import Listener
from gputap.capture.launch.signals import SignalRelay
from gputap.capture.options import RecordOptions
from gputap.capture.runtimes import agent_options
from gputap.errors import CannotStartError, RecordingError
from gputap.spool.folder import Spool

# Python ignores these, and a child would inherit that.
_RESTORED = (signal.SIGPIPE, signal.SIGXFSZ)


class Server(Protocol):
    """Answers the listener's questions while the program runs. A step must not block."""

    def step(self) -> None: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Ended:
    exit_code: int
    """Minus the signal, if one ended the program."""
    spools: list[Spool]


def launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    folder: Path,
    name: str,
    options: RecordOptions,
    say: Say,
    make_server: Callable[[Collector, Listener], Server],
) -> Ended:
    if Path(environment.get(variables.COLLECTOR) or "/nonexistent").exists():
        raise RecordingError("this process is already under `gputap run`, which records it")
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # The relay comes first: threads that start later must inherit its blocked signals.
    with closing(SignalRelay()) as relay, closing(Listener()) as listener:
        collector = Collector(folder, name, options, say)
        environment = variables.with_agent(environment, say) | {
            variables.COLLECTOR: str(listener.path),
            variables.OPTIONS: encode_options(agent_options(options), "\n"),
        }
        try:
            pid = os.posix_spawnp(
                command[0],
                list(command),
                environment,
                setsigmask=relay.original_mask,
                setsigdef=_RESTORED,
            )
        except OSError as error:
            collector.finish()
            raise CannotStartError(command[0], error) from error
        collector.start_clock()
        with closing(make_server(collector, listener)) as server:
            status = _supervise(pid, collector, listener, relay, server)
        return Ended(os.waitstatus_to_exitcode(status), collector.finish())


def become_on_standby(command: Sequence[str], environment: Mapping[str, str], say: Say) -> NoReturn:
    environment = variables.with_agent(environment, say) | {variables.STANDBY: "1"}
    for number in _RESTORED:
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], list(command), environment)
    except OSError as error:
        raise CannotStartError(command[0], error) from error


def _supervise(
    pid: int, collector: Collector, listener: Listener, relay: SignalRelay, server: Server
) -> int:
    is_working = True
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        pause = 0.05
        try:
            if is_working:
                _admit(pid, collector, listener)
                pause = collector.step()
                server.step()
        except Exception as error:
            # Whatever went wrong here, the program must keep its parent, signals and exit status.
            collector.say(f"the recording failed, and the program runs on: {error!r}")
            is_working = False
            listener.close()
        if ended:
            return status
        relay.relay(pid)
        listener.wait(pause)


def _admit(root: int, collector: Collector, listener: Listener) -> None:
    for pid, memory in listener.arrivals():
        if memory is None:
            collector.say(f"process {pid} is not recorded: it could make no shared memory")
            continue
        try:
            collector.add(pid, memory, is_attached=False, is_root=pid == root)
        except (RecordingError, OSError) as error:
            collector.say(f"process {pid} is not recorded: {error}")
    if collector.options.cpu_sampling and not (collector.taps or collector.spools):
        _admit_if_static(root, collector)


def _admit_if_static(pid: int, collector: Collector) -> None:
    """It cannot load the agent, but sampling needs none."""
    # The kernel maps the vDSO last, after the program and its loader.
    maps = proc.read(pid, "maps")
    if b"[vdso]" in maps and b"/ld-" not in maps and not collector.has_stopped:
        tap = collector.add(pid, None, is_attached=False, is_root=True)
        tap.lose("agent_refused", "no calls, GPU work or markers: the program is statically linked")
