"""The records of what threads did, each with the interval that it belongs to."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from gputap._native.spool import gather
from gputap._native.sqlite import Ints
from gputap.analysis.attribution.autograd import sequence_keys
from gputap.analysis.graph.search import Mask, groups
from gputap.ingest.operators import operator_keys
from gputap.model import NULL
from gputap.spool.records import Records, Rows, constant
from gputap.store.columns import find_rows, look_up, pick

UNFINISHED = 2**62
"""In the place of the end, where the span's other record has not come."""


@dataclass(frozen=True)
class SpanRecords:
    """Calls and markers take one record. Operators and collectives take one more for their end."""

    data: bytes
    offset: Ints
    size: Ints
    kind: Ints
    thread: Ints
    start: Ints
    end: Ints
    key: Ints
    """The vendor's id of a call, or an operator's own."""
    is_captured: Ints
    forward: Ints
    backward: Ints
    """Autograd's sequence number, on the operator that made a node and on the node."""
    tells_phase: Ints
    """All do but the inner operators that have no sequence number, which are the most."""

    @classmethod
    def of(cls, data: bytes) -> Self:
        records = Records(data)
        markers, calls = records.rows("Marker"), records.rows("Call")
        captured = calls.flag("Call.IsCaptured")
        pieces = [
            _columns("Marker", markers, markers["start"], markers["end"]),
            _columns("Call", calls, calls["start"], calls["end"], calls["vendor_id"], captured),
            *_operators(records.rows("Operator"), records.rows("OperatorEnd")),
            *_collectives(records.rows("CollectiveCall"), records.rows("CollectiveGroupEnd")),
        ]
        return cls(data, *np.concatenate(pieces, axis=1))

    def __len__(self) -> int:
        return len(self.offset)

    def are(self, *records: str) -> Mask:
        return np.isin(self.kind, [constant(f"{record}.Kind") for record in records])

    def take(self, rows: Mask | Ints) -> Self:
        """Its data has only these records."""
        offset, size, *rest = (getattr(self, field.name)[rows] for field in fields(self)[1:])
        data = gather(self.data, offset, size).data.tobytes()
        return type(self)(data, np.cumsum(size) - size, size, *rest)

    def around(self, threads: Ints, times: Ints) -> Mask:
        """Those that were open on one of these threads at its time."""
        found = np.zeros(len(self), bool)
        for thread, rows in groups(threads):
            instants = np.sort(times[rows])
            is_near = (self.end >= instants[0]) & (self.start <= instants[-1])
            its = np.flatnonzero(is_near & (self.thread == thread))
            found[its] = instants[np.searchsorted(instants, self.start[its])] <= self.end[its]
        return found


def _operators(starts: Rows, ends: Rows) -> list[Ints]:
    start_keys, end_keys = operator_keys(starts), operator_keys(ends)
    end = look_up(end_keys, ends["time"], start_keys, UNFINISHED)
    sequence = sequence_keys(starts["sequence"], starts["sequence_thread"])
    forward, backward = (np.where(starts["is_backward"] == n, sequence, NULL) for n in (0, 1))
    tells_phase = ((starts["depth"] == 0) | (sequence != NULL)).astype(np.int64)
    own = (start_keys, 0, forward, backward, tells_phase)
    its = find_rows(start_keys, end_keys)
    return [
        _columns("Operator", starts, starts["start"], end, *own),
        _ends("OperatorEnd", ends, pick(starts["start"], its), pick(tells_phase, its, 1)),
    ]


def _collectives(calls: Rows, ends: Rows) -> list[Ints]:
    calls = calls.take(np.argsort(calls["time"], kind="stable"))
    end = look_up(ends["group"], ends["time"], calls["group"], UNFINISHED)
    return [
        _columns("CollectiveCall", calls, calls["time"], end),
        _ends("CollectiveGroupEnd", ends, look_up(calls["group"], calls["time"], ends["group"])),
    ]


def _ends(record: str, rows: Rows, start: Ints, tells_phase: Ints | int = 1) -> Ints:
    is_alone, time = start == NULL, rows["time"]
    start, end = np.where(is_alone, time, start), np.where(is_alone, UNFINISHED, time)
    return _columns(record, rows, start, end, tells_phase=tells_phase)


def _columns(
    record: str,
    rows: Rows,
    start: Ints,
    end: Ints,
    key: Ints | int = NULL,
    is_captured: Mask | int = 0,
    forward: Ints | int = NULL,
    backward: Ints | int = NULL,
    tells_phase: Ints | int = 1,
) -> Ints:
    kind, more = constant(f"{record}.Kind"), (key, is_captured, forward, backward, tells_phase)
    columns = np.broadcast_arrays(*rows.places(), kind, rows["thread"], start, end, *more)
    return np.stack(columns, dtype=np.int64)
