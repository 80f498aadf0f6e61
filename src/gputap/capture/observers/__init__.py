"""What watches a process from outside, with no agent. Each module has a `start` as below."""

import importlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from gputap.capture.options import RecordOptions


class Observer(Protocol):
    """Works on a thread of its own, and writes files of its own into each process's spool.

    It writes as it goes, so that `recover` finds them. A step of ingest reads them.
    """

    def watch(self, pid: int, spool: Path) -> None:
        """Begins to observe a process. It may have ended already."""

    def unwatch(self, pid: int) -> None:
        """Returns once the process's files are complete."""

    def set_paused(self, pid: int, paused: bool) -> None: ...

    def close(self) -> None: ...


Start = Callable[[RecordOptions], Observer | None]


def start_observers(options: RecordOptions) -> list[Observer]:
    starts: list[Start] = [
        importlib.import_module(f"{__name__}.{module.name}").start
        for module in pkgutil.iter_modules(__path__)
    ]
    return [observer for start in starts if (observer := start(options))]
