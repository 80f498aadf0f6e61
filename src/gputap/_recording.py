"""`gputap.record` and `gputap.attach`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gputap._markers import Range
from gputap.capture.attach import own_process
from gputap.capture.attach.background import BackgroundAttach
from gputap.capture.collect.facts import DEFAULT_NAME
from gputap.capture.options import DEFAULT_FOLDER, RecordOptions
from gputap.errors import RecordingError, UsageError

if TYPE_CHECKING:
    from gputap.api import Trace


class Recording:
    """A recording that has begun. Use it in a `with` block, or call `stop` or `wait`."""

    def __init__(self, source: BackgroundAttach | Range, is_timed: bool = False) -> None:
        self._source: BackgroundAttach | Range | None = source
        self._is_timed = is_timed
        self._owner = os.getpid()
        self.databases: list[Path] = []
        """One for each process, once the recording has ended."""

    def stop(self) -> list[Path]:
        """Ends the recording now, and returns its databases."""
        if isinstance(self._source, BackgroundAttach) and os.getpid() == self._owner:
            self._source.stop()
        return self.wait()

    def wait(self) -> list[Path]:
        """Returns the databases once the duration is over, or the process has ended."""
        source, self._source = self._source, None
        if isinstance(source, Range):
            source.__exit__()
        elif source and os.getpid() == self._owner:
            self.databases = source.wait()
        return self.databases

    def open(self) -> "Trace":
        """Ends the recording if it still runs, and opens it."""
        from gputap.api import Trace

        if not self.stop():
            raise RecordingError("this recording has no database; under `gputap run` it is a range")
        return Trace(*self.databases)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        if self._is_timed and failure is None:
            self.wait()
        else:
            self.stop()


def record(
    directory: str | os.PathLike[str] = DEFAULT_FOLDER, *, name: str = DEFAULT_NAME, **options: Any
) -> Recording:
    """Records this process. Under `gputap run` it is only a range called `record`."""
    chosen = _options(options)
    if own_process.is_under_run():
        return Recording(Range("record").__enter__())
    own_process.start_agent()
    return Recording(BackgroundAttach(os.getpid(), Path(directory), name, chosen, children=False))


def attach(
    pid: int,
    directory: str | os.PathLike[str] = DEFAULT_FOLDER,
    *,
    name: str = DEFAULT_NAME,
    children: bool = False,
    **options: Any,
) -> Recording:
    """Records a running process. With a `duration`, the end of a `with` block waits for it."""
    chosen = _options(options)
    if pid == os.getpid() and not own_process.is_under_run():
        own_process.start_agent()
    source = BackgroundAttach(pid, Path(directory), name, chosen, children)
    return Recording(source, is_timed=chosen.duration is not None)


def _options(given: dict[str, Any]) -> RecordOptions:
    if unknown := given.keys() - vars(RecordOptions()).keys():
        raise UsageError(f"unknown option: {', '.join(sorted(unknown))}")
    return RecordOptions(**given)
