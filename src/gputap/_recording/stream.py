"""`gputap.stream`: the records of a program, in batches, while it runs."""

import operator
import os
import weakref
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec
from numpy.typing import NDArray

from gputap._recording import command_words
from gputap._recording.background import Background
from gputap._recording.request import Request
from gputap.analysis.tables import as_dataframe, joined
from gputap.capture.options import DEFAULT_NAME, RecordOptions
from gputap.errors import UsageError
from gputap.ingest.live import TABLES, LiveIngest
from gputap.spool.updates import SpoolUpdate

if TYPE_CHECKING:
    import pandas

_Columns = dict[str, NDArray[Any]]


class Batch:
    """The records that have finished since the batch before, of all recorded processes."""

    def __init__(self, tables: Mapping[str, _Columns], losses: Mapping[str, int]) -> None:
        self._tables = tables
        self.losses: dict[str, int] = dict(losses)
        """What was lost since the batch before, by name."""

    def table(self, name: str) -> dict[str, NDArray[Any]]:
        """With the columns of `Trace.table`. It may have no rows."""
        if name not in self._tables:
            raise UsageError(f"this stream has no table {name!r}, only {', '.join(self._tables)}")
        return self._tables[name]

    def dataframe(self, name: str) -> "pandas.DataFrame":
        """As `table`, for pandas."""
        return as_dataframe(self.table(name))


class Stream:
    """A recording that has begun. Iterate it for a `Batch` about four times a second.

    The recording ends with the process, the duration, the `with` block or this object.
    """

    def __init__(self, request: Request, tables: Collection[str]) -> None:
        self.databases: list[Path] = []
        """Once it has ended, if it was given a directory."""
        self.returncode: int | None = None
        """The exit status of the program that it started, once that has ended."""
        self._tables, self._starts_program = tables, bool(request.command)
        self._processes: dict[str, LiveIngest] = {}
        self._feed, theirs = Pipe()
        with theirs:
            self._collector: Background | None = Background(replace(request, feed=theirs.fileno()))
        self._abandon = weakref.finalize(self, _abandon, self._collector, self._feed)

    def __iter__(self) -> Iterator[Batch]:
        """Ends with the recording. After an attach, `databases` is then complete."""
        while updates := self._receive():
            yield self._decode(updates)
        if not self._starts_program:
            self.wait()

    def stop(self) -> None:
        """Ends the recording, and not the program. Iteration goes on to its last records."""
        if self._collector:
            self._collector.stop()

    def wait(self) -> list[Path]:
        """Ends the recording, drops the unread batches, and returns the databases.

        It waits for the end of a program that it started.
        """
        if self._collector and self._abandon.detach():
            collector, self._collector = self._collector, None
            collector.stop()
            self._feed.close()
            self.databases = collector.wait()
            self.returncode = collector.returncode
        return self.databases

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *details: object) -> None:
        """As `wait`, but an exception is not held up by a program that it started."""
        if failure is not None and self._starts_program:
            self._abandon()
        else:
            self.wait()

    def _receive(self) -> list[SpoolUpdate]:
        # If the collector has died, `wait` says so.
        with suppress(EOFError, OSError):
            self._feed.send_bytes(b"")
            return msgspec.msgpack.decode(self._feed.recv_bytes(), type=list[SpoolUpdate])
        self.wait()
        return []

    def _decode(self, updates: Sequence[SpoolUpdate]) -> Batch:
        pieces, losses = [], Counter[str]()
        for update in updates:
            process = self._processes.pop(update.spool, None) or LiveIngest(self._tables)
            tables, lost = process.add(update)
            pieces.append(tables)
            losses += lost
            if not update.is_last:
                self._processes[update.spool] = process
        return Batch(
            {name: joined([piece[name] for piece in pieces]) for name in pieces[0]}, losses
        )


def stream(
    target: int | Sequence[str | os.PathLike[str]],
    directory: str | os.PathLike[str] | None = None,
    *,
    tables: Collection[str] = TABLES,
    name: str = DEFAULT_NAME,
    children: bool = False,
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> Stream:
    """Attaches to a pid or starts a command, and gives its records while it runs.

    With a `directory` it also keeps the databases. Fewer `tables` take less time to decode.
    `options` are those of `RecordOptions`.
    """
    chosen = RecordOptions.from_keywords(options)
    tables = [tables] if isinstance(tables, str) else list(tables)
    if unknown := [table for table in tables if table not in TABLES]:
        raise UsageError(f"a stream has no table {unknown[0]!r}; choose from {', '.join(TABLES)}")
    if chosen.flight:
        raise UsageError("a stream has no flight window; with no directory it keeps nothing")
    if directory is None and (chosen.cpu_sampling or chosen.pc_sampling or chosen.pmc):
        raise UsageError(
            "CPU samples, PC samples and --pmc go only into a database; give a directory"
        )
    request = Request("" if directory is None else os.fspath(directory) or ".", name, chosen)
    if isinstance(target, Sequence | os.PathLike):
        environment = dict(os.environ if env is None else env)
        return Stream(
            replace(request, command=command_words(target), environment=environment), tables
        )
    if target == os.getpid():
        raise UsageError("a process cannot stream itself, since it would record its own decoding")
    return Stream(replace(request, pid=operator.index(target), children=children), tables)


def _abandon(collector: Background, feed: Connection) -> None:
    feed.close()
    collector.abandon()
