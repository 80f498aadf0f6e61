"""Finds the call that issued a piece of GPU work, by the vendor's correlation id."""

import numpy as np
from numpy.typing import NDArray

from gputap._native.sqlite import Ints
from gputap.model import NULL
from gputap.store.columns import find_rows, pick

_DEEPEST_NESTING = 64


class Launches:
    def __init__(
        self,
        vendor_id: Ints,
        call_id: Ints,
        parent: Ints,
        thread: Ints,
        stream: Ints,
        expects: Ints,
        expects_copy: Ints,
        launches_graph: Ints,
    ) -> None:
        self._order = np.argsort(vendor_id, kind="stable")
        self._sorted = vendor_id[self._order]
        self.call_id, self.thread, self.stream = call_id, thread, stream
        self._launches_graph = launches_graph
        self._outermost = np.arange(len(call_id))
        above = find_rows(call_id, parent)
        for _ in range(_DEEPEST_NESTING):
            nested = np.flatnonzero(above[self._outermost] >= 0)
            if len(nested) == 0:
                break
            self._outermost[nested] = above[self._outermost[nested]]
        self._awaits_work = np.zeros(len(call_id), np.bool_)
        self._awaits_work[self._outermost[expects != 0]] = True
        self._awaits_copy = np.zeros(len(call_id), np.bool_)
        self._awaits_copy[self._outermost[expects_copy != 0]] = True

    def rows(self, vendor_id: Ints) -> Ints:
        """The row of the outermost call around each id's call, or -1."""
        if len(self._sorted) == 0:
            return np.full(len(vendor_id), -1)
        at = np.minimum(np.searchsorted(self._sorted, vendor_id), len(self._sorted) - 1)
        is_found = (self._sorted[at] == vendor_id) & (vendor_id != 0)
        return np.where(is_found, self._outermost[self._order[at]], -1)

    def stack_ids(self, vendor_id: Ints, missing: int = NULL) -> Ints:
        return pick(self.call_id, self.rows(vendor_id), missing)

    def is_graph_launch(self, rows: Ints) -> NDArray[np.bool_]:
        """Only the CUDA back end says so."""
        return np.equal(pick(self._launches_graph, rows), 1)

    @property
    def has_graph_launches(self) -> bool:
        return bool(self._launches_graph.any())

    def saw_work(self, rows: Ints) -> None:
        self._awaits_work[rows[rows >= 0]] = self._awaits_copy[rows[rows >= 0]] = False

    @property
    def without_work(self) -> int:
        return int(self._awaits_work.sum())

    @property
    def without_copy(self) -> int:
        return int(self._awaits_copy.sum())
