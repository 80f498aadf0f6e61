"""Yields a spool's markers and calls, ending with those that never ended."""

from collections.abc import Iterator

import numpy as np

from gputap.ingest.context import Context
from gputap.spool.records import Records, Rows

OPEN = 0
"""In the place of the end of a span that had none."""


def completed_and_open(context: Context) -> Iterator[tuple[Rows, Rows]]:
    """Pairs of markers and calls, each in order of their starts."""
    path = context.spool.open_spans
    snapshot = Records(path.read_bytes() if path.exists() else b"")
    still_open = [snapshot.rows("Marker"), snapshot.rows("Call")]
    for records in context.segments():
        markers, calls = spans = [_by_start(records.rows(kind)) for kind in ("Marker", "Call")]
        # The snapshot is older than the last records.
        still_open = [
            rows.take(~np.isin(rows["id"], done["id"])) if len(rows) else rows
            for rows, done in zip(still_open, spans, strict=True)
        ]
        for rows in spans:
            context.saw(rows["start"], rows["end"])
        yield markers, calls

    markers, calls = map(_by_start, still_open)
    for rows in (markers, calls):
        context.saw(rows["start"], rows["start"])
        rows.fields["end"] = OPEN
    pauses = context.pauses()
    if "markers" not in context.facts.options:
        markers = markers.take(np.zeros(len(markers), np.bool_))
    elif pauses and pauses[-1][1] >= context.end_ns:
        markers = markers.take(markers["start"] < pauses[-1][0])
    yield markers, calls


def _by_start(rows: Rows) -> Rows:
    return rows.take(np.argsort(rows.fields["start"], kind="stable"))
