"""The command's own process: its standard streams, its signals and its exit status."""

import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn, TextIO, cast

from gputap.cli.output import say
from gputap.errors import GputapError

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that partial files and child processes are cleaned up."""

    def __init__(self, number: int) -> None:
        self.number = number


class _Unfailing:
    """A message that cannot be written must not change what a command does."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def prepare() -> None:
    # A closed stream's descriptor would go to the next file opened. This one closes on exec, so a
    # program that we start finds it closed too.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode, errors="replace"))  # noqa: PTH123, SIM115
    sys.stderr = cast(TextIO, _Unfailing(sys.stderr))

    pid = os.getpid()

    def terminate(number: int, _: object) -> None:
        if os.getpid() != pid:
            die_by(number)
        signal.signal(number, signal.SIG_DFL)
        raise Terminated(number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, terminate)


def run_isolated(action: Callable[[], None]) -> bool:
    """Returns whether it succeeded. In a child, since the OOM killer must not choose our status."""
    try:
        child = os.fork()
    except OSError:
        return _attempt(action)
    if child == 0:
        succeeded = False
        try:
            _interrupt_only_once()
            succeeded = _attempt(action)
        finally:
            sys.stderr.flush()
            os._exit(0 if succeeded else 1)
    try:
        status = os.waitpid(child, 0)[1]
    except KeyboardInterrupt:
        os.kill(child, signal.SIGTERM)
        os.waitpid(child, 0)
        raise
    if os.WIFSIGNALED(status):
        name = signal.strsignal(os.WTERMSIG(status))
        say(f"gputap failed after the program ended ({name}); `gputap recover` finishes any spools")
    return status == 0


def die_by(number: int) -> NoReturn:
    """Ends this process as the program ended, so that our parent sees the same."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    os.kill(os.getpid(), number)
    os._exit(128 + number)


def _attempt(action: Callable[[], None]) -> bool:
    try:
        action()
    except (GputapError, OSError) as error:
        say(str(error))
    except MemoryError:
        say("gputap ran out of memory after the program ended")
    except Exception:
        import traceback

        traceback.print_exc()
    else:
        return True
    return False


def _interrupt_only_once() -> None:
    """A signal to the group comes twice, since the parent passes it on."""

    def interrupt(number: int, _: object) -> None:
        for other in _STOP_SIGNALS:
            signal.signal(other, lambda *_: None)
        raise Terminated(number)

    for number in _STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
