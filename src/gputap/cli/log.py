"""Warnings, and the log of `--verbose`, on standard error."""

import logging
import os
import resource
import shlex
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from gputap.cli.output import say
from gputap.errors import GputapWarning
from gputap.render.text import printable

_log = logging.getLogger("gputap")


class _Formatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__()
        self._start = time.time()

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"gputap [{record.created - self._start:7.3f} s {record.module}]"
        lines = super().format(record).split("\n")
        return "\n".join(f"{prefix} {printable(line)}" for line in lines)


@contextmanager
def warnings_as_messages() -> Iterator[None]:
    with warnings.catch_warnings(action="always", category=GputapWarning):
        warnings.showwarning = lambda message, *_: say(str(message))
        yield


@contextmanager
def verbose(words: Sequence[str]) -> Iterator[None]:
    """It names no environment variable, since people attach it to public reports."""
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    _log.addHandler(handler)
    _log.setLevel(logging.DEBUG)
    try:
        _describe_machine()
        _log.info("command: gputap %s", shlex.join(words))
        yield
    except BaseException:
        _log.info("the command ended with an exception", exc_info=True)
        raise
    finally:
        used = resource.getrusage(resource.RUSAGE_SELF)
        cpu_s = used.ru_utime + used.ru_stime
        _log.info("used %.2f s of CPU, and at most %d MiB", cpu_s, used.ru_maxrss // 1024)
        _log.removeHandler(handler)
        _log.setLevel(logging.NOTSET)


def _describe_machine() -> None:
    import platform
    import sqlite3
    from importlib.metadata import version

    _log.info("gputap %s on %s", version("gputap"), platform.platform())
    _log.info("Python %s at %s", platform.python_version(), sys.executable)
    _log.info("numpy %s, SQLite %s", version("numpy"), sqlite3.sqlite_version)
    _log.info("user %d, %d usable CPUs", os.geteuid(), len(os.sched_getaffinity(0)))
