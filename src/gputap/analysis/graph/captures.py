"""Finds the calls that went into a graph capture, and so neither recorded nor waited."""

import numpy as np

from gputap._native.sqlite import Ints
from gputap.analysis.graph.calls import Calls
from gputap.model import NULL
from gputap.runtime_calls import Role
from gputap.store.columns import find_rows
from gputap.store.reader import ProcessTrace


def disarm_captured(process: ProcessTrace, calls: Calls) -> None:
    """A captured record still ends the event's earlier record, as destroying the event does."""
    (flagged,) = process.tables.integers(
        "gputap_call", "id", where="is_captured", events=calls.event_id[calls.role != Role.OTHER]
    )
    rows = np.concatenate([find_rows(calls.event_id, flagged), _follow_captures(calls)])
    rows = rows[rows >= 0]
    calls.role[rows] = np.where(calls.role[rows] == Role.RECORD, Role.EVENT_RESET, Role.OTHER)


def _follow_captures(calls: Calls) -> Ints:
    """A capture spreads to each stream that waits for one of its events."""
    change = (calls.role == Role.BEGIN_CAPTURE).astype(np.int64) - (calls.role == Role.END_CAPTURE)
    depth = np.cumsum(change)
    # A trace may start inside a capture, and so see only its end.
    depth -= np.minimum(np.minimum.accumulate(depth), 0)
    rows = calls.having(Role.BEGIN_CAPTURE, Role.END_CAPTURE, Role.RECORD, Role.STREAM_WAIT)
    rows = rows[(depth[rows] > 0) | (change[rows] < 0)]
    # Without arguments, the capturing thread stands for its streams.
    streams = np.where(calls.stream[rows] == NULL, -1 - calls.thread[rows], calls.stream[rows])
    origin_of_stream: dict[int, int] = {}
    origin_of_event: dict[int, int] = {}
    captured = []
    for row, role, stream, event in zip(
        *(column.tolist() for column in (rows, calls.role[rows], streams, calls.event[rows])),
        strict=True,
    ):
        if role == Role.BEGIN_CAPTURE:
            origin_of_stream[stream] = stream
        elif role == Role.END_CAPTURE:
            origin_of_stream = {s: o for s, o in origin_of_stream.items() if o != stream}
            origin_of_event = {e: o for e, o in origin_of_event.items() if o != stream}
        else:
            if role == Role.STREAM_WAIT and event in origin_of_event:
                origin_of_stream.setdefault(stream, origin_of_event[event])
            if stream in origin_of_stream:
                captured.append(row)
            if role == Role.RECORD and stream in origin_of_stream and event != NULL:
                origin_of_event[event] = origin_of_stream[stream]
            elif role == Role.RECORD:
                origin_of_event.pop(event, None)
    return np.array(captured, np.int64)
