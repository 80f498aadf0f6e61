"""The spans that a stream has passed on, and that later records still need beside them."""

from collections import deque

import numpy as np

from gputap._native.sqlite import Ints
from gputap.ingest.live.spans import UNFINISHED, SpanRecords
from gputap.model import NULL

_MOST_BYTES = 48 << 20
_MOST_PARTS = 256
# An operator's phase and its autograd node can follow from those just before it.
_LOOK_BACK_NS = 50_000_000
_MODEL_RECORDS = ("Operator", "CollectiveCall")


class History:
    """Holds the newest, and for good those that were captured into a graph."""

    def __init__(self) -> None:
        self._parts: deque[SpanRecords] = deque()
        self._captures = SpanRecords.of(b"")
        self._has_model = False

    def add(self, spans: SpanRecords) -> None:
        if len(spans):
            self._parts.append(spans)
        while len(self._parts) > _MOST_PARTS or sum(len(p.data) for p in self._parts) > _MOST_BYTES:
            oldest = self._parts.popleft()
            calls = [(part, part.is_captured == 1) for part in (oldest, self._captures)]
            if (is_kept := oldest.around(*_starts(calls))).any():
                self._captures = SpanRecords.of(self._captures.data + oldest.take(is_kept).data)

    def with_context(self, new: SpanRecords, until_ns: int, vendor_ids: Ints) -> bytes:
        """The new spans that end by then, and what explains them and the work of these calls.

        That is those calls, what was open around them, the forward pass of a backward pass, and
        the neighbours that tell a phase.
        """
        every = [self._captures, *self._parts, new]
        self._has_model |= bool(new.are(*_MODEL_RECORDS).any())
        launches = [(part, part.are("Call") & np.isin(part.key, vendor_ids)) for part in every]
        is_finished = new.are(*_MODEL_RECORDS) & (new.end <= until_ns)
        since = near_since = int(new.start[is_finished].min(initial=UNFINISHED))
        if self._has_model:
            direct = [(part, rows & (part.is_captured == 0)) for part, rows in launches]
            near_since = int(_starts(direct)[1].min(initial=since)) - _LOOK_BACK_NS
        launched = _starts(launches)
        is_needed = [
            (part.end >= since) | (part.end >= near_since) & (part.tells_phase == 1)
            for part in every[:-1]
        ]
        is_needed.append((new.start <= until_ns) | (new.tells_phase == 1))
        needed = [
            (part, rows | part.around(*launched))
            for part, rows in zip(every, is_needed, strict=True)
        ]

        nodes = np.concatenate([part.backward[rows] for part, rows in needed])
        sequences = np.setdiff1d(nodes, [NULL])
        forward = _starts([(part, np.isin(part.forward, sequences)) for part in every])
        return b"".join(part.take(rows | part.around(*forward)).data for part, rows in needed)


def _starts(chosen: list[tuple[SpanRecords, np.ndarray]]) -> tuple[Ints, Ints]:
    """Their threads and times."""
    threads = np.concatenate([part.thread[rows] for part, rows in chosen])
    return threads, np.concatenate([part.start[rows] for part, rows in chosen])
