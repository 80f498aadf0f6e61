"""Chrome events one by one, for the writers that give them no categories."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any, TypeAlias

import msgspec

from gputap.importers.builder import UNUSABLE
from gputap.importers.chrome import ChromeTrace
from gputap.importers.json_stream import decode_each
from gputap.model import NULL
from gputap.store.writer import DatabaseWriter

Id: TypeAlias = int | float | str
"""Of a process, a thread or a flow. A trace that went through pandas has floats."""

LATEST_US = 4 * 10**15


class Span(msgspec.Struct, gc=False):
    """Times may be numbers or strings."""

    ph: str = ""
    name: str = ""
    pid: Id = 0
    tid: Id = 0
    id: Id = 0
    ts: Decimal = Decimal(-1)
    dur: Decimal = Decimal(0)
    args: dict[str, Any] = {}

    @property
    def start(self) -> int:
        return nanoseconds(self.ts)

    @property
    def end(self) -> int:
        start, duration = nanoseconds(self.ts), nanoseconds(self.dur)
        return NULL if NULL in (start, duration) else start + duration


class Spans:
    def __init__(self, trace: ChromeTrace) -> None:
        self._trace = trace
        self._fault_count = 0
        self._first_fault = ""

    def __iter__(self) -> Iterator[Span]:
        for piece in self._trace.pieces():
            spans, faults = decode_each(piece, Span)
            self._fault_count += len(faults)
            self._first_fault = self._first_fault or "".join(faults[:1])
            yield from spans

    def report(self, writer: DatabaseWriter) -> None:
        """Stores what was wrong with the file."""
        writer.lose(UNUSABLE, self._fault_count, self._first_fault)
        self._trace.note_repairs(writer)


def nanoseconds(microseconds: Decimal) -> int:
    is_usable = microseconds.is_finite() and 0 <= microseconds < LATEST_US
    return round(microseconds * 1000) if is_usable else NULL
