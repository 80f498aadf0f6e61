"""Chrome's trace event format, which PyTorch, XLA and AMD's older tools each use in their way."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

from gputap.errors import TraceError
from gputap.importers.chrome.repair import RepairedFile
from gputap.importers.files import open_bytes
from gputap.importers.json_stream import JsonStream
from gputap.store.writer import DatabaseWriter

Result = TypeVar("Result")

EVENTS_KEY = "traceEvents"
_HEADER_KEYS = ("distributedInfo", "deviceProperties", "baseTimeNanoseconds", "host_name")


class ChromeTrace:
    def __init__(self, file: BinaryIO | RepairedFile) -> None:
        self._file = file
        self.header: dict[str, Any] = {}
        """Complete only after the last piece, since keys may follow the events."""

    def pieces(self) -> Iterator[bytes]:
        """The events, as JSON arrays of bounded size."""
        stream = JsonStream(self._file)
        # The format also allows the array of events alone.
        for key in [EVENTS_KEY] if stream.peek() == b"[" else stream.keys():
            if key == EVENTS_KEY:
                yield from stream.pieces()
            elif key in _HEADER_KEYS:
                self.header[key] = stream.value(object)
            else:
                stream.skip()
        stream.finish()

    def note_repairs(self, writer: DatabaseWriter) -> None:
        if isinstance(self._file, RepairedFile) and (count := self._file.repaired_events):
            writer.note("import", f"repaired events that were not valid JSON: {count:,}")


def read_trace(path: Path, read: Callable[[ChromeTrace], Result]) -> Result:
    """Repairs are slow and rarely needed, so they get a second pass of their own."""
    try:
        with open_bytes(path) as file:
            return read(ChromeTrace(file))
    except TraceError as first_error:
        try:
            with open_bytes(path) as file:
                return read(ChromeTrace(RepairedFile(file)))
        except TraceError:
            raise first_error from None
